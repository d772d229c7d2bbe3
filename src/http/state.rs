//! What the routes can reach.

use std::sync::Arc;

use arc_swap::ArcSwap;

use super::access::{AccessRules, BrowserTokens};
use super::sessions::HttpSessions;
use super::sign_ins::SignIns;
use crate::base::active::ActiveCount;
use crate::base::home::Home;
use crate::catalog::{Catalog, ConfigFile};
use crate::mcp::Modes;
use crate::session::Sessions;
use crate::tools::MetaTools;

/// The parts of the daemon that HTTP is a way in to.
pub struct Backend {
    pub home: Home,
    pub catalog: Catalog,
    pub config_file: ConfigFile,
    pub sessions: Arc<Sessions>,
    pub modes: Arc<Modes>,
    /// The REST API does what the meta-tools do.
    pub tools: Arc<MetaTools>,
    /// Counts the daemon's clients, so that it does not leave as idle while one is served.
    pub clients: ActiveCount,
}

pub struct AppState {
    pub backend: Backend,
    pub rules: ArcSwap<AccessRules>,
    pub browser_tokens: BrowserTokens,
    pub sessions: HttpSessions,
    pub sign_ins: SignIns,
}
