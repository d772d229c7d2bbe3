//! The handler of direct mode: presents one server as itself, with nothing renamed.
//!
//! The handshake and the lists come from the cached listing, so they start nothing.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;
use tokio::sync::broadcast::error::RecvError;

use super::handler::Handler;
use super::identity::Identity;
use super::outbox::Outbox;
use super::request::Request;
use crate::base::{Json, object, offload};
use crate::call::{self, Calls, Clock, Subscription};
use crate::catalog::{ToolGroup, name_in};
use crate::downstream::{Caller, Connection, Listing, ProgressFor, ResourceSink};
use crate::session::cold_start::wait_for_own_listings;
use crate::session::{Failure, Outage, Session};
use crate::wire::{self, LOG_LEVELS, Method, Notification, Payload, RpcError};

pub(super) struct DirectHandler {
    pub session: Arc<Session>,
    pub calls: Arc<Calls>,
    pub server: String,
    /// Whether the handshake waits for the server to run, even if its listing is cached.
    pub waits: bool,
}

impl Handler for DirectHandler {
    const UNASKED_PROGRESS: ProgressFor = ProgressFor::Nobody;
    const DEFAULT_LOG_LEVEL: Option<&str> = Some(LOG_LEVELS[0]);

    fn session(&self) -> &Arc<Session> {
        &self.session
    }

    fn note_capabilities(&self, declared: &Value) {
        self.session.note_capabilities(declared);
    }

    /// The client applies its own rules, since it sees the server's own names.
    async fn meet_client(&self) {}

    async fn prepare_identity(&self) -> Result<(), RpcError> {
        self.listing().await.map(drop).map_err(Failure::into_rpc)
    }

    fn identity(&self) -> Identity {
        let view = self.session.view_now();
        let listing = view
            .group(&self.server)
            .and_then(|it| it.listing.as_deref());
        Identity::of_server(&self.server, listing)
    }

    fn server_info(&self) -> Value {
        self.identity().server_info
    }

    /// A running server is asked for its prompts and resources, which it may change without notice.
    /// Tools always come from a listing, since the router's rules apply to them.
    fn forwards(&self, request: &Request) -> bool {
        match request.method {
            None => true,
            Some(Method::ListTools) => false,
            Some(_) => {
                request.params.contains_key("cursor")
                    || self.session.open_connection(&self.server).is_some()
            }
        }
    }

    async fn list(&self, method: Method) -> Result<Json, RpcError> {
        let listing = self.listing().await.map_err(Failure::into_rpc)?;
        offload::if_large(listing.summary().bytes).await;
        let (capability, key, items) = match method {
            Method::ListTools => return Ok(object! { "tools": self.allowed_tools(&listing) }),
            Method::ListPrompts => ("prompts", "prompts", &listing.prompts),
            Method::ListResources => ("resources", "resources", &listing.resources),
            _ => ("resources", "resourceTemplates", &listing.templates),
        };
        if listing.capabilities.get(capability).is_none() {
            return Err(wire::unknown_method(method.as_str()));
        }
        let parse = |item: &Arc<RawValue>| serde_json::from_str::<Value>(item.get()).ok();
        Ok(object! { key: Vec::from_iter(items.iter().filter_map(parse)) })
    }

    async fn list_hash(&self, list: Notification) -> u64 {
        let view = self.session.view_now();
        let Some(group) = view.group(&self.server).filter(|it| view.shows(it)) else {
            return 0;
        };
        match (list, &group.listing) {
            (Notification::ToolsChanged, _) => group.tools_hash,
            (Notification::PromptsChanged, Some(listing)) if !listing.prompts.is_empty() => {
                listing.summary().prompts_hash
            }
            (Notification::ResourcesChanged, Some(listing))
                if !listing.resources.is_empty() || !listing.templates.is_empty() =>
            {
                listing.summary().resources_hash
            }
            _ => 0,
        }
    }

    /// Passes a request to the server, and returns its result or its error as they are.
    async fn forward(
        &self,
        mut request: Request,
        caller: Arc<dyn Caller>,
    ) -> Result<Payload, RpcError> {
        let Self {
            session,
            calls,
            server,
            ..
        } = self;
        let params = request.take_onward_params();
        if request.method == Some(Method::CallTool) {
            return match calls.pass_through(session, server, params, &caller).await {
                Ok(result) => Ok(result),
                Err(Failure::Rpc { error, .. }) => Err(error),
                Err(failure) => Ok(failure.into_result().into()),
            };
        }
        let method = &request.method_name;
        let forwarding = calls.forward(session, server, method, &params, &caller, Clock::Client);
        // Boxed, so that a tool call's future need not have room for it.
        match Box::pin(forwarding).await {
            Ok(mut list) if request.method.is_some_and(Method::is_list) => {
                list.scrub();
                Ok(list)
            }
            Ok(result) => Ok(result),
            Err(Failure::Rpc { error, .. }) => Err(error),
            Err(failure) => Err(failure.into_rpc()),
        }
    }

    async fn subscribe(&self, uri: &str, sink: ResourceSink) -> Result<Subscription, RpcError> {
        let subscribing = call::subscribe(&self.session, &self.server, uri, sink);
        subscribing.await.map_err(Failure::into_rpc)
    }

    async fn set_log_level(&self, level: &str) {
        self.session
            .server_log_level
            .store(Some(Arc::new(level.to_owned())));
        if let Some(connection) = self.session.open_connection(&self.server) {
            connection.lower_log_level(level).await;
        }
    }

    /// Follows whichever connection the session used last.
    async fn pass_on_unprompted(&self, outbox: &Outbox) {
        let mut connections = self.session.connections();
        loop {
            let connection = connections.borrow_and_update().upgrade();
            tokio::select! {
                () = self.pass_on_from(connection, outbox) => {}
                _ = connections.changed() => continue,
            }
            let _ = connections.changed().await;
        }
    }
}

impl DirectHandler {
    /// Returns the listing of the session's instance if that runs, and otherwise the catalog's.
    fn known_listing(&self) -> Option<Arc<Listing>> {
        if let Some(connection) = self.session.open_connection(&self.server) {
            return connection.listing();
        }
        let listing = self
            .session
            .view_now()
            .group(&self.server)?
            .listing
            .clone()?;
        // The first release cached listings without the server's info.
        listing.server_info.is_some().then_some(listing)
    }

    /// Returns the server's listing, starting the server if there is none or the client requires it.
    async fn listing(&self) -> Result<Arc<Listing>, Failure> {
        self.session.view_now().runnable_server(&self.server)?;
        wait_for_own_listings(&self.session, Some(&self.server)).await;
        if !self.waits
            && let Some(listing) = self.known_listing()
        {
            return Ok(listing);
        }
        self.session.connect(&self.server).await?;
        self.known_listing()
            .ok_or_else(|| Failure::unavailable(&self.server, Outage::JustDisabled))
    }

    /// Returns the tools of a listing that the router's own rules leave.
    fn allowed_tools(&self, listing: &Arc<Listing>) -> Vec<Json> {
        let view = self.session.view_now();
        let (Ok(server), Some(group)) = (view.server(&self.server), view.group(&self.server))
        else {
            return Vec::new();
        };
        let definitions = |group: &ToolGroup| {
            let names = listing
                .tools
                .iter()
                .filter_map(|definition| name_in(definition));
            let allowed = names.filter_map(|name| group.find_for_app(&name)?.ok());
            allowed.map(|tool| tool.definition()).collect()
        };
        if group.is_made_from(listing) {
            return definitions(group);
        }
        definitions(&view.review_all(server, listing))
    }

    /// Passes on one connection's notifications until it ends.
    async fn pass_on_from(&self, connection: Option<Arc<Connection>>, outbox: &Outbox) {
        let Some(mut notifications) = connection.map(|it| it.unprompted_notifications()) else {
            return;
        };
        loop {
            let (method, params) = match notifications.recv().await {
                Ok(notification) => notification,
                Err(RecvError::Lagged(_)) => continue,
                Err(RecvError::Closed) => return,
            };
            let is_log = method.parse() == Ok(Notification::Log);
            let level = wire::str_field(&params, "level");
            let set = self.session.server_log_level.load_full();
            let lowest = set
                .as_deref()
                .map(String::as_str)
                .or(Self::DEFAULT_LOG_LEVEL);
            if !is_log || wire::is_log_wanted(level, lowest) {
                outbox.notify(&method, params).await;
            }
        }
    }
}
