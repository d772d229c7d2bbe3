//! What the history records.

use std::sync::Arc;
use std::time::Duration;

use strum::{EnumString, IntoStaticStr, VariantArray};

use crate::base::{Cause, DefinitionDigest, ToolId};
use crate::secrets::scrub_cause;

/// Returns the time as the history stores it: milliseconds since 1970, UTC.
pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// The client's name for a person's commands, which teach the ranking nothing. An agent's commands
/// have its id after a colon.
pub const PERSON: &str = "cli";

/// Which client did something, and where.
#[derive(Debug, Default)]
pub struct Origin {
    pub client: Option<String>,
    pub workspace: Option<String>,
}

/// How a call ended. The names are the values of `calls.outcome`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, IntoStaticStr, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    ToolError,
    Timeout,
    Unavailable,
    Cancelled,
    Denied,
    Invalid,
    /// It was not run, and waits for the user's approval.
    Pending,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "expected ok, failed, tool_error, timeout, unavailable, cancelled, denied, invalid or pending"
)]
pub struct UnknownOutcome;

impl Outcome {
    /// Reads an outcome's name, or `failed`, which stands for every kind of error.
    pub fn all_named(name: &str) -> Result<Vec<Self>, UnknownOutcome> {
        if name == "failed" {
            return Ok(Self::VARIANTS
                .iter()
                .copied()
                .filter(|it| it.is_error())
                .collect());
        }
        Ok(vec![name.parse().map_err(|_| UnknownOutcome)?])
    }

    pub fn is_error(self) -> bool {
        !matches!(self, Self::Ok | Self::Cancelled | Self::Pending)
    }
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// What happened to a server. The names are the values of `server_events.event`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ServerEventKind {
    Ready,
    Stopped,
    Idle,
    Crashed,
    StartFailed,
    CircuitOpen,
    SessionExpired,
    NeedsAuth,
    ToolChanged,
    Approved,
}

impl ServerEventKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// One call of a tool.
#[derive(Debug)]
pub struct CallRecord {
    pub at: i64,
    pub tool_id: ToolId,
    /// False for an id that names no tool, which is logged but gets no totals.
    pub is_known: bool,
    pub outcome: Outcome,
    pub duration: Duration,
    pub result_chars: usize,
    pub origin: Arc<Origin>,
    pub details: Option<Box<CallDetails>>,
}

/// What `history.arguments` keeps of a call.
#[derive(Debug)]
pub struct CallDetails {
    /// As JSON, if the user has asked for them to be kept.
    pub arguments: Option<String>,
    /// The start of the result or the error. A cancelled call has none.
    pub result: Option<String>,
}

/// One search, and the tools that it showed.
#[derive(Debug)]
pub struct SearchRecord {
    pub id: i64,
    pub at: i64,
    /// `None` where the config forbids storing queries.
    pub query: Option<String>,
    pub shown: Arc<[ToolId]>,
    pub origin: Arc<Origin>,
}

/// A tool's definition, as first seen or as approved.
#[derive(Debug, Clone)]
pub struct Pin {
    pub server: String,
    pub tool: String,
    pub digest: DefinitionDigest,
    pub definition: String,
}

/// Something to add to the history. Events may be dropped if the database stays unwritable.
#[derive(Debug)]
pub enum Event {
    Call(CallRecord),
    Search(SearchRecord),
    /// A search led to a successful call of this tool.
    Chosen {
        search: i64,
        tool_id: ToolId,
    },
    /// The reply to a search took about this many tokens of a model's context.
    Replied {
        search: i64,
        tokens: usize,
    },
    /// These are all the servers that there are now.
    Servers(Vec<String>),
    SchemaView {
        at: i64,
        tool_id: ToolId,
    },
    Server {
        at: i64,
        server: String,
        kind: ServerEventKind,
        cause: Cause,
    },
}

impl Event {
    /// Makes an event about a server, and also logs it.
    pub fn server(server: &str, kind: ServerEventKind, cause: Cause) -> Self {
        tracing::info!(server, detail = %cause, "{}", kind.as_str());
        Self::Server {
            at: now_ms(),
            server: server.to_owned(),
            kind,
            cause: scrub_cause(cause),
        }
    }
}
