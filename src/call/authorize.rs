//! Decides whether a call may be sent: by the config's rules, the pins and the user's consent.

use std::sync::Arc;

use serde_json::{Value, json};

use super::confirmation::Confirmation;
use super::pending::PendingCalls;
use crate::base::{Json, ToolId};
use crate::catalog::{Tool, Withheld};
use crate::config::{OnChange, Server, Timeouts};
use crate::downstream::Caller;
use crate::session::{Connected, Denial, Failure, Session};

/// What a handler asks of its calls.
#[derive(Clone, Copy)]
pub struct Terms {
    pub unlisted: Unlisted,
    pub clock: Clock,
    /// Whether to refuse a tool that is not annotated as read-only.
    pub must_be_read_only: bool,
}

/// What to do about a tool that its server does not list.
#[derive(Clone, Copy, PartialEq)]
pub enum Unlisted {
    /// Some servers run such tools. The rules go for those too.
    Run,
    Refuse,
}

/// Who keeps a request from waiting for ever.
#[derive(Clone, Copy)]
pub enum Clock {
    Router,
    /// Only the limits that the config sets apply.
    Client,
}

impl Clock {
    pub(super) fn timeouts(self, session: &Session, server: &Server, tool: &str) -> Timeouts {
        match self {
            Self::Router => server.timeouts_for(tool),
            Self::Client => server.direct_timeouts_for(tool, session.view_now().settings()),
        }
    }
}

/// A tool that the rules and pins let through, on the connection that will run it.
pub struct Target<'a> {
    /// As this very connection listed it, which may differ from the catalog's.
    pub tool: Arc<Tool>,
    pub(super) session: &'a Session,
    pub(super) connected: Connected,
    pub(super) terms: Terms,
}

/// A call that may be sent. Only [`authorize`] makes one.
pub struct Allowed<'a> {
    target: Target<'a>,
    params: Json,
    caller: &'a Arc<dyn Caller>,
}

impl<'a> Allowed<'a> {
    pub(super) fn into_parts(self) -> (Target<'a>, Json, &'a Arc<dyn Caller>) {
        (self.target, self.params, self.caller)
    }
}

impl<'a> Target<'a> {
    /// Reaches a server, starting it if need be, and checks one of its tools against the rules in
    /// force now.
    pub async fn find(
        session: &'a Session,
        server: &str,
        name: &str,
        terms: Terms,
    ) -> Result<Self, Failure> {
        let mut connected = session.connect(server).await?;
        let view = session.view_now();
        connected.server = Arc::clone(view.server(server)?);
        let withheld = |reason| Failure::withheld(&ToolId::new(server, name), reason);
        let tool = match view.review(&connected, name).await? {
            Some(found) => found.map_err(withheld)?,
            None if terms.unlisted == Unlisted::Refuse => {
                view.tool(&ToolId::new(server, name))?;
                return Err(Failure::Invalid(format!(
                    "This window's instance of `{server}` has no tool `{name}`."
                )));
            }
            None if let Some(rule) = connected.server.rule_against(name, false) => {
                return Err(withheld(Withheld::Rule(rule)));
            }
            None if view.settings().trust.on_change == OnChange::Block => {
                return Err(withheld(Withheld::Unapproved));
            }
            None => Arc::new(Tool::standalone(&json!({ "name": name }))),
        };
        if terms.must_be_read_only && !tool.is_read_only {
            return Err(Failure::denied(&tool.id, Denial::NotReadOnly));
        }
        Ok(Self {
            tool,
            session,
            connected,
            terms,
        })
    }

    /// Finds the same tool again, as after a wait.
    pub(super) async fn again(self) -> Result<Self, Failure> {
        let server = Arc::clone(&self.connected.server);
        drop(self.connected);
        Box::pin(Self::find(
            self.session,
            &server.name,
            &self.tool.name,
            self.terms,
        ))
        .await
    }
}

pub(super) async fn authorize<'a>(
    mut target: Target<'a>,
    params: Json,
    caller: &'a Arc<dyn Caller>,
    pending: &PendingCalls,
) -> Result<Allowed<'a>, Failure> {
    let server = &target.connected.server;
    if server.entry.confirm.matches(&target.tool.name) {
        let confirmation = Confirmation {
            session: target.session,
            server,
            tool_id: ToolId::new(&server.name, &target.tool.name),
            arguments: params.get("arguments").unwrap_or(&Value::Null),
        };
        Box::pin(confirmation.obtain(caller.as_ref(), pending)).await?;
        // The rules may have changed while the user was thinking.
        target = target.again().await?;
    }
    Ok(Allowed {
        target,
        params,
        caller,
    })
}
