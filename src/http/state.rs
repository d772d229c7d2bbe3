//! What every route can reach.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::access::{AccessRules, BrowserTokens};
use super::sessions::HttpSessions;
use super::sign_ins::SignIns;
use crate::base::active::ActiveCount;
use crate::daemon::Router;
use crate::tools::Context;

pub struct AppState {
    pub router: Arc<Router>,
    /// Counts the daemon's clients, so that it does not leave as idle while one is served.
    pub clients: ActiveCount,
    pub rules: ArcSwap<AccessRules>,
    pub browser_tokens: BrowserTokens,
    pub sessions: HttpSessions,
    pub sign_ins: SignIns,
}

impl AppState {
    /// Returns the context of callers that have no session.
    pub fn context(&self) -> Context<'_> {
        Context {
            router: &self.router,
            session: self.router.sessions.own(),
        }
    }

    /// Returns the context of the dashboard, which sees every server.
    pub fn dashboard_context(&self) -> Context<'_> {
        Context {
            router: &self.router,
            session: self.router.sessions.observer(),
        }
    }
}
