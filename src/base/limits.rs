//! Every fixed limit that a user can meet. docs/limits.md repeats them.

use std::time::Duration;

/// One JSON-RPC message, from a window or a server.
pub const MESSAGE_BYTES: usize = 64 << 20;
/// A server's notification.
pub const NOTIFICATION_BYTES: usize = 1 << 20;
pub const MESSAGES_PER_BATCH: usize = 1024;
/// Values in JSON that has to be parsed, such as a call's arguments. A result need not be.
pub const VALUES_PER_TREE: usize = 2_000_000;
/// Blocks of a result in search mode. More become one block of text.
pub const BLOCKS_PER_RESULT: usize = 10_000;
/// A config, an editor's config or an `envFile`.
pub const TEXT_FILE_BYTES: u64 = 64 << 20;
/// The first line of a connection, where it carries a shim's environment.
pub const HELLO_BYTES: u64 = 8 << 20;
/// The body of a request to the REST API.
pub const REST_BODY_BYTES: usize = 4 << 20;

/// One reply of the MCP registry.
pub const REGISTRY_REPLY_BYTES: usize = 16 << 20;

pub const QUERY_CHARS: usize = 4000;
/// A search that asks for more gets this many.
pub const SEARCH_RESULTS: usize = 50;
pub const IDS_PER_REQUEST: usize = 100;

/// Tools of one server; likewise its prompts, resources and templates.
pub const ITEMS_PER_SERVER: usize = 20_000;
/// Pages of one server's list of tools, prompts, resources or templates.
pub const PAGES_PER_LIST: usize = 2000;
/// The name of a tool or a prompt.
pub const NAME_BYTES: usize = 4096;
pub const REGISTERED_TOOLS: usize = 10_000;

/// One registered tool, as JSON.
pub const REGISTRATION_BYTES: usize = 256 << 10;

/// Clients connected at once.
pub const WINDOWS: usize = 512;
/// Sessions of `/mcp`. One more ends the longest unused.
pub const HTTP_SESSIONS: usize = 256;
/// Running instances that belong to sessions of `/mcp`. One more stops the longest unused.
pub const INSTANCES_OF_HTTP_SESSIONS: usize = 32;
/// The same for those that belong to commands.
pub const INSTANCES_OF_COMMANDS: usize = 64;
/// Calls in flight, as is the next.
pub const CALLS_PER_WINDOW: usize = 128;
pub const CALLS_PER_SERVER: usize = 256;
/// Requests of any kind in flight.
pub const REQUESTS_PER_WINDOW: usize = 4096;
/// A server's questions that wait for a client's answer.
pub const QUESTIONS_PER_SERVER: usize = 256;
/// Replies that a server has not read. Further ones are dropped.
pub const UNREAD_REPLIES: usize = 1024;
pub const SUBSCRIPTIONS_PER_WINDOW: usize = 1024;
/// Messages that a window has not read. Past it, the router stops reading from that window.
pub const UNSENT_MESSAGES: usize = 256;
pub const UNSENT_BYTES: usize = 64 << 20;
/// How often one call may ask for input.
pub const INPUT_ROUNDS: usize = 32;
/// How long a call waits for a stateless client to come back with answers.
pub const PARKED_CALL_TIME: Duration = Duration::from_secs(10 * 60);
pub const HTTP_SESSION_IDLE_TIME: Duration = Duration::from_secs(30 * 60);
/// Servers starting at once. The others wait.
pub const CONCURRENT_STARTS: usize = 8;

/// Results that were cut, and whose rest is kept: how many, how large in all, and for how long.
pub const KEPT_RESULTS: usize = 1000;
pub const KEPT_RESULT_BYTES: usize = 128 << 20;
pub const KEPT_RESULT_TIME: Duration = Duration::from_secs(30 * 60);

/// How long a script or a filter may compute, not counting a script's waits for calls.
pub const WORKER_TIME: Duration = Duration::from_secs(5);
pub const WORKER_MEMORY_BYTES: u64 = 1 << 30;
/// Filters of results at once. The others wait.
pub const CONCURRENT_FILTERS: usize = 4;
pub const SCRIPT_MEMORY_BYTES: usize = 128 << 20;
pub const SCRIPT_STACK_BYTES: usize = 512 << 10;
pub const SCRIPT_CALLS: usize = 100;
pub const CONCURRENT_SCRIPTS: usize = 8;

/// Events waiting for a database that cannot be written.
pub const UNWRITTEN_EVENTS: usize = 100_000;
/// Of those, how many keep a call's arguments and result.
pub const UNWRITTEN_DETAILS: usize = 5000;
/// What `history.arguments` keeps of a call: of its arguments, of each string in them, and of its
/// result.
pub const RECORDED_ARGUMENT_CHARS: usize = 4000;
pub const RECORDED_STRING_CHARS: usize = 500;
pub const RECORDED_RESULT_CHARS: usize = 1000;

/// Calls that wait for the user's answer. One more drops the window's oldest.
pub const PENDING_CALLS_PER_WINDOW: usize = 20;
pub const PENDING_CALL_TIME: Duration = Duration::from_secs(15 * 60);
/// How long the answer waits for the call to be repeated.
pub const ANSWER_TIME: Duration = Duration::from_secs(5 * 60);
