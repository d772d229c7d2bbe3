//! Decides whether a call may be sent: by the config's rules, the pins and the user's consent.

use std::sync::Arc;

use serde_json::json;

use super::confirmation::Confirmation;
use super::pending::PendingCalls;
use crate::base::ToolId;
use crate::catalog::{Tool, Withheld};
use crate::config::{OnChange, Server, Timeouts};
use crate::downstream::Unavailable;
use crate::downstream::{Caller, Lease};
use crate::session::{Denial, Failure, Route, Session};
use crate::wire::Payload;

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
    pub(super) route: Arc<Route>,
    lease: Lease,
    pub(super) terms: Terms,
}

/// A call that may be sent. Only [`authorize`] makes one.
pub struct Allowed<'a> {
    pub(super) target: Target<'a>,
    pub(super) params: Payload,
    pub(super) caller: &'a Arc<dyn Caller>,
    /// Whether the user has approved it, which is good for one run.
    pub(super) is_approved: bool,
    _sealed: (),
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
        let (route, lease) = session.route(server).await?;
        let withheld = |reason| Failure::withheld(&ToolId::new(server, name), reason);
        let tool = match route.tools.find_for_app(name) {
            Some(found) => Arc::clone(found.map_err(withheld)?),
            None if terms.unlisted == Unlisted::Refuse => {
                session.view_now().tool(&ToolId::new(server, name))?;
                return Err(Failure::invalid(format!(
                    "This window's instance of `{server}` has no tool `{name}`."
                )));
            }
            None if let Some(rule) = route.server.rule_against(name, false) => {
                return Err(withheld(Withheld::Rule(rule)));
            }
            None if session.view_now().settings().trust.on_change == OnChange::Block => {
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
            route,
            lease,
            terms,
        })
    }

    /// Finds the same tool again after a wait. Consent holds for the server as it was started then.
    pub(super) async fn again(self, is_approved: bool) -> Result<Self, Failure> {
        let before = Arc::clone(&self.route.server);
        drop(self.lease);
        let target = Box::pin(Self::find(
            self.session,
            &before.name,
            &self.tool.name,
            self.terms,
        ))
        .await?;
        let now = &target.route.server;
        let has_consent = is_approved && now.launch_digest == before.launch_digest;
        if now.entry.confirm.matches(&target.tool.name) && !has_consent {
            return Err(Failure::unavailable(&now.name, Unavailable::Retired.into()));
        }
        Ok(target)
    }
}

pub(super) async fn authorize<'a>(
    mut target: Target<'a>,
    params: Payload,
    caller: &'a Arc<dyn Caller>,
    pending: &PendingCalls,
) -> Result<Allowed<'a>, Failure> {
    let server = &target.route.server;
    let is_approved = server.entry.confirm.matches(&target.tool.name);
    if is_approved {
        let confirmation = Confirmation {
            session: target.session,
            server,
            tool_id: ToolId::new(&server.name, &target.tool.name),
            arguments: &params.raw("arguments").unwrap_or("null".into()),
        };
        Box::pin(confirmation.obtain(caller.as_ref(), pending)).await?;
        // The rules may have changed while the user was thinking.
        target = target.again(true).await?;
    }
    Ok(Allowed {
        target,
        params,
        caller,
        is_approved,
        _sealed: (),
    })
}
