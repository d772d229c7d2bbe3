//! The command line. Doc comments here are its help.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand};

use crate::base::time::{BadTime, parse_time};
use crate::clients::Mode;
use crate::config::ListenAddress;
use crate::config::RunOptions;
use crate::registry::Source;
use crate::stats::{Outcome, UnknownOutcome};

const EXAMPLES: &str = r#"Examples:
  mcp-router init
  mcp-router add memory -- npx -y @modelcontextprotocol/server-memory
  mcp-router search "remember a fact"
  mcp-router call memory::read_graph

With no command, and stdin not a terminal, it serves MCP as `connect` does."#;

/// One local daemon that puts any number of MCP servers behind five tools
#[derive(Parser)]
#[command(name = "mcp-router", version, after_help = EXAMPLES)]
pub struct Arguments {
    /// The config file [default: config.json in ~/.mcp-router]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
    #[command(subcommand)]
    pub command: Option<Command>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Move your editors' servers behind the router
    Init {
        #[command(flatten)]
        choice: ModeChoice,
        #[command(flatten)]
        consent: Consent,
    },
    /// Copy servers from a client or a file into the config
    #[command(
        after_help = "Examples:\n  mcp-router import\n  mcp-router import cursor\n  \
                            mcp-router import .vscode/mcp.json --dry-run"
    )]
    Import {
        /// Every client that is installed, unless given
        #[arg(value_name = "CLIENT or FILE")]
        source: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Make a client use the router in place of the servers that the router serves
    Install {
        /// Such as cursor, vscode, trae, claude-code or codex, or any client's file
        #[arg(value_name = "CLIENT or FILE")]
        client: String,
        #[command(flatten)]
        choice: ModeChoice,
        #[command(flatten)]
        consent: Consent,
    },
    /// Give a client its own servers back
    Uninstall {
        /// Every client that was connected, unless given
        #[arg(value_name = "CLIENT or FILE")]
        client: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Add a server
    #[command(after_help = r#"Examples:
  mcp-router add files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  mcp-router add docs --url https://example.com/mcp --header 'Authorization: Bearer ${secret:docs}'
  mcp-router add '{"mcpServers": {"time": {"command": "uvx", "args": ["mcp-server-time"]}}}'
  mcp-router add < block.json
  mcp-router add weather --from io.github.example/weather --sandbox"#)]
    Add(Box<Addition>),
    /// Find servers in the MCP registry
    Registry(RegistrySearch),
    /// Move pinned servers to their latest release in the MCP registry
    Update {
        server: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Remove a server
    Remove { server: String },
    /// Switch a server or a tool on
    Enable {
        #[arg(value_name = "SERVER or SERVER::TOOL")]
        target: String,
    },
    /// Switch a server or a tool off
    Disable {
        #[arg(value_name = "SERVER or SERVER::TOOL")]
        target: String,
    },
    /// Find tools
    #[command(
        after_help = "Examples:\n  mcp-router search \"open a pull request\"\n  \
                            mcp-router search 读取文件 --explain\n  mcp-router search --server git"
    )]
    Search(Search),
    /// Show a tool's description and schema
    Schema {
        /// SERVER::TOOL
        #[arg(required = true, value_name = "ID")]
        ids: Vec<String>,
    },
    /// Run a tool
    #[command(after_help = "Example:\n  mcp-router call git::git_log repo_path=. max_count=5")]
    Call {
        /// SERVER::TOOL
        id: String,
        /// Its arguments, or one JSON object with them; - reads that from stdin
        #[arg(value_name = "NAME=VALUE")]
        arguments: Vec<String>,
    },
    /// List the servers and their state
    Servers {
        /// Only this one, with its own instructions
        server: Option<String>,
    },
    /// Show usage
    Stats {
        /// A span such as 7d, 24h or 30m, or a date
        #[arg(long)]
        since: Option<String>,
        /// Only this server's tools
        #[arg(long)]
        server: Option<String>,
    },
    /// List calls and searches
    #[command(after_help = "Examples:
  mcp-router history --since yesterday --until today --server files
  mcp-router history --outcome failed -f")]
    History(History),
    /// Show the calls that wait for your approval, and answer them
    Pending {
        #[command(subcommand)]
        command: Option<PendingCommand>,
    },
    /// Query the history: the views calls, call_details, searches, tool_usage, servers and server_events
    #[command(
        after_help = "Example:\n  mcp-router sql \"SELECT tool_id, calls FROM tool_usage ORDER BY calls DESC\""
    )]
    Sql {
        #[arg(allow_hyphen_values = true)]
        query: String,
        /// Print CSV
        #[arg(long, conflicts_with = "json")]
        csv: bool,
    },
    /// Open the dashboard in a browser
    Dashboard(Browser),
    /// Validate the config, and start nothing
    Check {
        /// Print the config's JSON Schema instead
        #[arg(long)]
        schema: bool,
    },
    /// Try each server, and say what is wrong and how to mend it
    Doctor,
    /// Show the log, with servers' stderr
    Logs {
        /// Only the lines about this server
        server: Option<String>,
        /// Keep printing new lines
        #[arg(short, long)]
        follow: bool,
        /// How many of the last lines to print
        #[arg(short = 'n', long, default_value_t = 200)]
        lines: usize,
    },
    /// List the servers' running instances
    Ps,
    /// Start a server afresh
    Restart {
        /// A server, or one instance's ID or PID from `ps`
        server: String,
    },
    /// Stop a server's processes, and fail their calls
    Kill {
        /// A server, or one instance's ID or PID from `ps`
        server: String,
    },
    /// Teach agents to find and run tools from their shell
    #[command(subcommand)]
    Skill(SkillCommand),
    /// Sign in to a remote server with OAuth
    Login {
        server: String,
        #[command(flatten)]
        browser: Browser,
    },
    /// Forget a server's sign-in
    Logout { server: String },
    /// Manage the values of ${secret:NAME}
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Show the tools whose definitions have changed, and accept them
    Approve {
        /// Only this server or tool
        #[arg(value_name = "SERVER or ID")]
        only: Option<String>,
        #[command(flatten)]
        consent: Consent,
    },
    /// Serve MCP on stdio for an editor, through the shared daemon
    Connect(Connect),
    /// Run a server behind the router, from its entry in a client's own file
    Run(Run),
    /// Run the daemon in the foreground
    Daemon {
        /// Also serve HTTP, such as on 127.0.0.1:8000
        #[arg(long, value_name = "ADDR")]
        http: Option<ListenAddress>,
        #[arg(long, hide = true)]
        on_demand: bool,
    },
    /// Say whether the daemon runs
    Status,
    /// Stop the daemon and shared servers. A window's own keep running
    Stop,
    /// Print a completion script
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Launch {
        #[arg(long)]
        rerun: bool,
    },
    #[command(hide = true)]
    Reaper,
    #[command(hide = true)]
    Environment,
    #[command(hide = true)]
    Worker,
}

impl Command {
    /// Whether the command itself says that the config is broken, or is not run by a person.
    pub fn handles_a_broken_config(&self) -> bool {
        matches!(
            self,
            Self::Init { .. }
                | Self::Import { .. }
                | Self::Install { .. }
                | Self::Add(_)
                | Self::Registry(_)
                | Self::Enable { .. }
                | Self::Disable { .. }
                | Self::Servers { .. }
                | Self::Check { .. }
                | Self::Doctor
                | Self::Login { .. }
                | Self::Logout { .. }
                | Self::Connect(_)
                | Self::Run(_)
                | Self::Daemon { .. }
                | Self::Launch { .. }
        )
    }
}

#[derive(Args)]
pub struct History {
    /// A span such as 7d or 30m, today, yesterday, or a local date and time
    #[arg(long, value_name = "TIME", value_parser = local_time)]
    pub since: Option<jiff::Timestamp>,
    /// Only what came before this time
    #[arg(long, value_name = "TIME", value_parser = local_time)]
    pub until: Option<jiff::Timestamp>,
    /// Only this server's calls, and the searches that led to them
    #[arg(long)]
    pub server: Option<String>,
    /// Only clients whose name contains this
    #[arg(long)]
    pub client: Option<String>,
    /// Only what happened in this folder or below it
    #[arg(long, value_name = "FOLDER")]
    pub workspace: Option<PathBuf>,
    /// Only calls that ended so: ok, failed (any error), tool_error, timeout, unavailable,
    /// cancelled, denied, invalid or pending
    #[arg(long, value_delimiter = ',', value_name = "A,B", value_parser = outcomes)]
    pub outcome: Vec<Outcomes>,
    /// Keep printing new entries
    #[arg(short, long)]
    pub follow: bool,
    /// How many of the last entries to print
    #[arg(short = 'n', long, default_value_t = 50)]
    pub lines: u32,
}

/// The outcomes that one word of `--outcome` stands for.
#[derive(Clone)]
pub struct Outcomes(pub Vec<Outcome>);

fn outcomes(name: &str) -> Result<Outcomes, UnknownOutcome> {
    Outcome::all_named(name).map(Outcomes)
}

fn local_time(written: &str) -> Result<jiff::Timestamp, BadTime> {
    parse_time(written, &jiff::tz::TimeZone::system())
}

#[derive(Subcommand)]
pub enum PendingCommand {
    /// Let the caller make this call once
    Approve { id: String },
    /// Refuse this call
    Deny { id: String },
}

#[derive(Args, Default)]
pub struct Connect {
    /// Offer only these servers
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub servers: Option<Vec<String>>,
    /// Present this one server as itself, with no meta-tools
    #[arg(long, value_name = "SERVER", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["servers", "read_only_tool"])]
    pub direct: Option<String>,
    /// With --direct, answer the handshake only once the server runs
    #[arg(long, requires = "direct")]
    pub wait: bool,
    /// The client that this entry is in, so that its rules hold
    #[arg(long, value_name = "CLIENT")]
    pub client: Option<String>,
    /// Also list execute_read_only
    #[arg(long)]
    pub read_only_tool: bool,
}

#[derive(clap::Args)]
pub struct Run {
    /// The name that the router's rules and history know it by [default: its package's]
    #[arg(long, allow_hyphen_values = true)]
    pub name: Option<String>,
    /// The client that this entry is in, so that its rules hold
    #[arg(long, value_name = "CLIENT")]
    pub client: Option<String>,
    #[command(flatten)]
    pub options: RunOptions,
    /// Answer the handshake only once the server runs
    #[arg(long)]
    pub wait: bool,
    /// The router's home, whatever the entry's variables say
    #[arg(long, value_name = "FOLDER")]
    pub home: Option<PathBuf>,
    /// The server's program and arguments
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

#[derive(Args, Clone, Copy)]
pub struct ModeChoice {
    /// How clients reach their servers [default: auto, and a moved server keeps its mode]
    #[arg(long)]
    pub mode: Option<Mode>,
}

#[derive(Args, Clone, Copy)]
pub struct Consent {
    /// Do not ask
    #[arg(short, long)]
    pub yes: bool,
    /// Show what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args, Clone, Copy)]
pub struct Browser {
    /// Only print the link
    #[arg(long)]
    pub no_open: bool,
}

#[derive(Args)]
pub struct Search {
    /// The task, in a few words. Without it, tools are browsed
    pub query: Vec<String>,
    /// At most 50
    #[arg(long)]
    pub limit: Option<usize>,
    /// Only this server's tools
    #[arg(long)]
    pub server: Option<String>,
    /// Favour tools with these tags
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    pub tags: Vec<String>,
    /// A budget for the reply
    #[arg(long)]
    pub max_tokens: Option<usize>,
    /// Include input schemas
    #[arg(long)]
    pub schemas: bool,
    /// Show each part of a score
    #[arg(long)]
    pub explain: bool,
}

#[derive(Args)]
pub struct Addition {
    /// The server's name, or a JSON block that names its servers
    pub name: Option<String>,
    /// The server's entry as JSON. Read from stdin where there is no command or URL
    #[arg(value_name = "JSON", conflicts_with_all = ["url", "command"])]
    pub block: Option<String>,
    /// The address of a remote server
    #[arg(long, requires = "name", conflicts_with = "command")]
    pub url: Option<String>,
    /// A header for --url; may be repeated
    #[arg(long, value_name = "NAME: VALUE", requires = "url")]
    pub header: Vec<String>,
    /// A variable for the command; may be repeated
    #[arg(short, long, value_name = "NAME=VALUE", requires = "command")]
    pub env: Vec<String>,
    /// Who shares one instance
    #[arg(long, value_parser = ["shared", "workspace", "session"])]
    pub scope: Option<String>,
    /// Confine it to the workspace and the network (Linux)
    #[arg(long, conflicts_with = "url")]
    pub sandbox: bool,
    /// If the name exists, change how it is started, and keep its rules
    #[arg(long)]
    pub replace: bool,
    /// Start it first, and add it only if that works [default at a terminal]
    #[arg(long)]
    pub check: bool,
    /// Do not start it
    #[arg(long, conflicts_with = "check")]
    pub no_check: bool,
    /// Take it from the MCP registry
    #[arg(long, value_name = "FULL_NAME[@VERSION]", requires = "name")]
    #[arg(conflicts_with_all = ["url", "command", "block"])]
    pub from: Option<String>,
    /// With --from, which of its packages to use [default: the first that can be run]
    #[arg(long, requires = "from")]
    pub via: Option<Source>,
    /// With --from, the value of one of its inputs; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "from", value_parser = name_and_value)]
    pub input: Vec<(String, String)>,
    #[command(flatten)]
    pub consent: Consent,
    /// The command of a local server
    #[arg(last = true, requires = "name")]
    pub command: Vec<String>,
}

fn name_and_value(pair: &str) -> Result<(String, String), &'static str> {
    let (name, value) = pair.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(Args)]
pub struct RegistrySearch {
    /// What the server should do, or its name
    #[arg(required = true)]
    pub query: Vec<String>,
    /// At most 50
    #[arg(long, default_value_t = 10)]
    pub limit: usize,
    /// Ask the registry for changes, even if the local copy is less than an hour old
    #[arg(long)]
    pub refresh: bool,
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Store a value, from a prompt or stdin
    Set { name: String },
    /// List the names
    List,
    /// Delete one
    Remove { name: String },
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_definitions_are_consistent() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}

#[derive(Clone, Copy, clap::Subcommand)]
pub enum SkillCommand {
    /// Write the skill where agents look for skills
    Install,
    /// Remove it again
    Remove,
}
