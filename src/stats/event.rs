//! What the history records. Arguments and results have no place here.

use std::sync::Arc;
use std::time::Duration;

use crate::secrets::scrub;

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

/// Which client did something, and where.
#[derive(Debug, Default)]
pub struct Origin {
    pub client: Option<String>,
    pub workspace: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    Ok,
    ToolError,
    Timeout,
    Unavailable,
    Cancelled,
    Denied,
    Invalid,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::ToolError => "tool_error",
            Self::Timeout => "timeout",
            Self::Unavailable => "unavailable",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Invalid => "invalid",
        }
    }
}

#[derive(Debug)]
pub struct CallRecord {
    pub at: i64,
    pub tool_id: Arc<str>,
    /// False for an id that names no tool, which is logged but gets no totals.
    pub is_known: bool,
    pub outcome: Outcome,
    pub duration: Duration,
    pub result_chars: usize,
    pub origin: Arc<Origin>,
}

#[derive(Debug, Clone)]
pub struct Pin {
    pub server: String,
    pub tool: String,
    pub digest: String,
    pub definition: String,
}

#[derive(Debug)]
pub enum Event {
    Call(CallRecord),
    Search {
        id: i64,
        at: i64,
        query: Option<String>,
        shown: Arc<[Arc<str>]>,
        origin: Arc<Origin>,
    },
    Chosen {
        search: i64,
        tool_id: Arc<str>,
    },
    SchemaView {
        at: i64,
        tool_id: Arc<str>,
    },
    Server {
        at: i64,
        server: String,
        event: &'static str,
        detail: String,
    },
    /// Never replace a pin: only an approval does.
    FirstSeen(Vec<Pin>),
}

impl Event {
    /// Also logs it.
    pub fn server(server: &str, event: &'static str, detail: &str) -> Self {
        tracing::info!(server, detail, "{event}");
        Self::Server {
            at: now_ms(),
            server: server.to_owned(),
            event,
            detail: scrub(detail).into_owned(),
        }
    }
}
