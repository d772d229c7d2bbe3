//! Gives a new session the handler of its mode.

use std::sync::Arc;

use super::changes::Start;
use super::direct::DirectHandler;
use super::outbox::Outbox;
use super::protocol::Protocol;
use super::rpc::Responder;
use super::search::SearchHandler;
use crate::session::Session;
use crate::tools::MetaTools;
use crate::tools::offer::ReadOnlyTool;
use crate::tools::prompts::OwnPrompts;

pub struct Modes {
    pub meta_tools: Arc<MetaTools>,
    pub own_prompts: Arc<OwnPrompts>,
}

impl Modes {
    /// Presents a session's servers through the meta-tools. `outbox` takes the messages that belong
    /// to no request.
    pub fn search(
        &self,
        session: &Arc<Session>,
        read_only_tool: ReadOnlyTool,
        outbox: Outbox,
        start: Start,
    ) -> Arc<dyn Responder> {
        let handler = SearchHandler {
            session: Arc::clone(session),
            meta_tools: Arc::clone(&self.meta_tools),
            own_prompts: Arc::clone(&self.own_prompts),
            read_only_tool,
        };
        Protocol::new(handler, outbox, start)
    }

    /// Presents one server as itself. With `waits`, the handshake waits for it to run.
    pub fn direct(
        &self,
        session: &Arc<Session>,
        server: String,
        waits: bool,
        outbox: Outbox,
        start: Start,
    ) -> Arc<dyn Responder> {
        let handler = DirectHandler {
            session: Arc::clone(session),
            calls: Arc::clone(&self.meta_tools.calls),
            server,
            waits,
        };
        Protocol::new(handler, outbox, start)
    }
}
