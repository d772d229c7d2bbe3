//! The handler of direct mode: presents one server as itself, with nothing renamed.
//!
//! The handshake and the lists come from the cached listing, and start the server only if there is
//! none or the entry waits.

use std::sync::Arc;

use serde_json::Value;
use serde_json::value::RawValue;

use super::backchannel::Unprompted;
use super::handler::Handler;
use super::identity::Identity;
use super::request::Request;
use crate::base::{Json, object, offload};
use crate::call::{self, Calls, Clock, Subscription};
use crate::catalog::name_in;
use crate::downstream::{Caller, Listing, ProgressFor, ResourceSink};
use crate::session::{Failure, Purpose, Session};
use crate::wire::{self, Introduction, Method, Notification, Payload, RpcError};

pub(super) struct DirectHandler {
    pub session: Arc<Session>,
    pub calls: Arc<Calls>,
    pub server: String,
    /// Whether the handshake waits for the server to run, even if its listing is cached.
    pub waits: bool,
}

impl Handler for DirectHandler {
    const UNASKED_PROGRESS: ProgressFor = ProgressFor::Nobody;
    const UNPROMPTED: Unprompted = Unprompted::All;

    fn session(&self) -> &Arc<Session> {
        &self.session
    }

    fn introduction(client_info: Option<&Value>, declared: &Value) -> Introduction {
        Introduction::of_client(client_info, declared)
    }

    /// The client applies its own rules, since it sees the server's own names. But one that goes by
    /// a server's command sees `mcp-router` in its place.
    async fn meet_client(&self) {
        if self.session.wrapped.is_some() {
            self.session.apply_client_rules().await;
        }
    }

    async fn prepare_identity(&self) -> Result<(), RpcError> {
        self.listing().await.map(drop).map_err(Failure::into_rpc)
    }

    fn identity(&self) -> Identity {
        Identity::of_server(&self.server, self.known_listing().as_deref())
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
                request.params.has("cursor") || self.session.open_connection(&self.server).is_some()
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
        let view = self.session.cached_view(Purpose::Listings, None).await;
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
            connection.set_log_level(level).await;
        }
    }

    fn begin(&self) {
        if self.known_listing().is_some_and(|it| it.declares_channel()) {
            self.session.open_channel(&self.server);
        }
    }

    /// A server that does not run has no state for the notification to change.
    async fn pass_on(&self, method: &str, params: &Payload) {
        if let Some(connection) = self.session.open_connection(&self.server) {
            connection.pass_on(method, params).await;
        }
    }
}

impl DirectHandler {
    /// Returns the listing of the session's instance if that runs, and otherwise the cached one.
    fn known_listing(&self) -> Option<Arc<Listing>> {
        match self.session.open_connection(&self.server) {
            Some(connection) => connection.listing.load_full(),
            None => self.session.view_now().group(&self.server)?.listing.clone(),
        }
    }

    /// Returns the server's listing, starting the server if there is none or the client requires it.
    async fn listing(&self) -> Result<Arc<Listing>, Failure> {
        self.session.view_now().runnable_server(&self.server)?;
        let only = Some(self.server.as_str());
        drop(self.session.cached_view(Purpose::Call, only).await);
        if !self.waits
            && let Some(listing) = self.known_listing()
        {
            return Ok(listing);
        }
        let (route, _lease) = self.session.route(&self.server).await?;
        Ok(Arc::clone(&route.listing))
    }

    /// Returns the tools of a listing that the router's own rules leave.
    fn allowed_tools(&self, listing: &Arc<Listing>) -> Vec<Json> {
        let view = self.session.view_now();
        let Ok(server) = view.server(&self.server) else {
            return Vec::new();
        };
        let tools = view.tools_of(server, listing);
        let names = listing
            .tools
            .iter()
            .filter_map(|definition| name_in(definition));
        let allowed = names.filter_map(|name| tools.find_for_app(&name)?.ok());
        allowed.map(|tool| tool.definition()).collect()
    }
}
