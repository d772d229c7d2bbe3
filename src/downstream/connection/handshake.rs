//! Finds out which revision a server speaks, and opens the session.

use std::pin::pin;
use std::time::Duration;

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::time::timeout;

use super::error::CallError;
use super::peer::Connection;
use crate::base::{Json, object};
use crate::wire::{self, Method, Notification, Revision, RpcError, rpc_error};

/// How long a process's silence after `server/discover` holds up `initialize`.
pub const PROBE_WAIT: Duration = Duration::from_millis(1500);

/// How to open a session.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Opening {
    /// Try `server/discover`, and fall back to `initialize`.
    Probe,
    Use(Revision),
}

/// What the server says of itself.
#[derive(Serialize, Deserialize)]
pub struct Handshake {
    pub revision: Revision,
    pub capabilities: Value,
    pub instructions: Option<String>,
    /// Its name, version and the like. Empty if it gave none.
    pub server_info: Json,
}

impl Handshake {
    fn new(revision: Revision, mut reply: Json) -> Self {
        let instructions = wire::str_field(&reply, "instructions").map(str::to_owned);
        let in_meta = reply
            .get("_meta")
            .and_then(|it| it.get(wire::meta::SERVER_INFO));
        let server_info = wire::into_object(reply.get("serverInfo").or(in_meta).cloned());
        Self {
            server_info,
            revision,
            capabilities: reply.remove("capabilities").unwrap_or_default(),
            instructions,
        }
    }
}

/// Opens the session. `patience` is how long a probe may go unanswered.
pub async fn open(
    connection: &Connection,
    opening: Opening,
    patience: Duration,
) -> Result<Handshake, CallError> {
    let handshake = match opening {
        Opening::Probe => probe(connection, patience).await?,
        Opening::Use(revision) if revision.is_stateless() => discover(connection).await?,
        Opening::Use(revision) => initialize(connection, revision).await?,
    };
    if !handshake.revision.is_stateless() {
        connection.notify(Notification::Initialized).await?;
    }
    let _ = connection.revision.set(handshake.revision);
    Ok(handshake)
}

async fn probe(connection: &Connection, patience: Duration) -> Result<Handshake, CallError> {
    let mut discovery = pin!(discover(connection));
    let mut fallback = pin!(initialize(connection, Revision::LAST_HANDSHAKE));
    match timeout(patience, &mut discovery).await {
        Ok(Err(CallError::Rpc(_) | CallError::Lost(_))) if connection.is_open() => {
            return fallback.await;
        }
        // Some servers answer every method that they do not know with 401.
        Ok(Err(CallError::NeedsAuth)) => return fallback.await.map_err(|_| CallError::NeedsAuth),
        Ok(outcome) => return outcome,
        Err(_silence) => {}
    }
    // The server ignores the probe, or is still starting and will see both requests. If it accepts
    // `initialize` it has committed to it. One that speaks only the stateless revision refuses it.
    tokio::select! {
        initialized = &mut fallback => match initialized {
            Err(failed @ CallError::Rpc(_)) => {
                timeout(PROBE_WAIT, discovery).await.ok().and_then(Result::ok).ok_or(failed)
            }
            outcome => outcome,
        },
        discovered = &mut discovery => match discovered {
            Ok(stateless) => match timeout(PROBE_WAIT, fallback).await {
                Ok(Ok(initialized)) => Ok(initialized),
                Ok(Err(_)) | Err(_) => Ok(stateless),
            },
            Err(_) => fallback.await,
        },
    }
}

async fn discover(connection: &Connection) -> Result<Handshake, CallError> {
    let offers_ours = |versions: Option<&Value>| {
        versions
            .and_then(Value::as_array)
            .is_some_and(|versions| versions.iter().any(|it| it == Revision::STATELESS.as_str()))
    };
    let reply = match connection.request(Method::Discover, Json::new()).await {
        // The specification asks for one more try with a revision from the server's list.
        Err(CallError::Rpc(error))
            if offers_ours(error.data.as_ref().and_then(|data| data.get("supported"))) =>
        {
            connection.request(Method::Discover, Json::new()).await?
        }
        reply => reply?,
    };
    let reply = reply.into_tree();
    if !offers_ours(reply.get("supportedVersions")) {
        return Err(unsupported(reply.get("supportedVersions")));
    }
    Ok(Handshake::new(Revision::STATELESS, reply))
}

/// Returns the revision to offer next to a server that has refused `offered`, where it should have
/// answered with its own. `None` if the refusal is about something else.
fn older_revision(offered: Revision, refusal: &RpcError) -> Option<Revision> {
    let said = format!(
        "{} {}",
        refusal.message,
        refusal.data.as_ref().unwrap_or(&Value::Null)
    );
    let mut older = Revision::NEWEST_FIRST
        .into_iter()
        .filter(|it| *it < offered);
    let named = older.clone().find(|it| said.contains(it.as_str()));
    let is_about_revision = said.to_lowercase().contains("version");
    named.or(older.next().filter(|_| is_about_revision))
}

async fn initialize(
    connection: &Connection,
    mut offered: Revision,
) -> Result<Handshake, CallError> {
    let reply = loop {
        let hello = object! {
            "protocolVersion": offered,
            "capabilities": connection.capabilities(None),
            "clientInfo": connection.client_info(),
        };
        match connection.request(Method::Initialize, hello).await {
            Err(CallError::Rpc(refusal)) if let Some(older) = older_revision(offered, &refusal) => {
                offered = older
            }
            reply => break reply?.into_tree(),
        }
    };
    let revision = match wire::str_field(&reply, "protocolVersion") {
        // A draft that early SDKs still name; on the wire it is the first revision.
        Some("2024-10-07") => Some(Revision::November2024),
        chosen => chosen.and_then(Revision::parse),
    };
    Ok(Handshake::new(
        revision.ok_or_else(|| unsupported(reply.get("protocolVersion")))?,
        reply,
    ))
}

fn unsupported(theirs: Option<&Value>) -> CallError {
    let reason = format!(
        "no protocol revision in common; it offers {}",
        theirs.unwrap_or(&Value::Null)
    );
    CallError::Rpc(rpc_error(ErrorCode::UNSUPPORTED_PROTOCOL_VERSION, reason))
}
