//! The handler of search mode: presents all of a session's servers through `tools/`.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use super::backchannel::Unprompted;
use super::handler::Handler;
use super::identity::Identity;
use super::request::Request;
use crate::base::{Json, object};
use crate::call::Subscription;
use crate::downstream::{Caller, ProgressFor, ResourceSink};
use crate::session::{Failure, Purpose, Session};
use crate::tools::offer::{self, ReadOnlyTool};
use crate::tools::prompts::{self, OwnPrompts};
use crate::tools::resources::{self, uris, uris::ResourceList};
use crate::tools::{MetaTools, ToolCall, listed, tasks};
use crate::wire::{
    self, ClientFeatures, Introduction, LongNumbers, Method, Notification, Payload, RpcError,
};

pub(super) struct SearchHandler {
    pub session: Arc<Session>,
    pub meta_tools: Arc<MetaTools>,
    pub own_prompts: Arc<OwnPrompts>,
    pub read_only_tool: ReadOnlyTool,
}

impl Handler for SearchHandler {
    const UNASKED_PROGRESS: ProgressFor = ProgressFor::Router;
    const UNPROMPTED: Unprompted = Unprompted::Solicited;

    fn session(&self) -> &Arc<Session> {
        &self.session
    }

    fn introduction(_: Option<&Value>, declared: &Value) -> Introduction {
        Introduction::of_router(ClientFeatures::of(declared))
    }

    async fn meet_client(&self) {
        self.session.apply_client_rules().await;
    }

    async fn prepare_identity(&self) -> Result<(), RpcError> {
        Ok(())
    }

    fn identity(&self) -> Identity {
        Identity::of_router(offer::instructions(&self.session, self.read_only_tool))
    }

    fn server_info(&self) -> Value {
        wire::implementation()
    }

    fn forwards(&self, _: &Request) -> bool {
        false
    }

    async fn list(&self, method: Method) -> Result<Json, RpcError> {
        let session = &self.session;
        if method == Method::ListTools {
            return Ok(object! { "tools": offer::list_tools(session, self.read_only_tool).await });
        }
        // These wait for listings, since some clients list them only once.
        let view = session.listed_view(None).await;
        let (key, items) = match method {
            Method::ListPrompts => ("prompts", prompts::list(&view)),
            Method::ListResources => ("resources", uris::list(&view, ResourceList::Resources)),
            _ => (
                "resourceTemplates",
                uris::list(&view, ResourceList::Templates),
            ),
        };
        Ok(object! { key: listed::repaired(items) })
    }

    /// Every window does this after every snapshot, so it goes by hashes that the catalog has made.
    async fn list_hash(&self, list: Notification) -> u64 {
        let mut hasher = DefaultHasher::new();
        if list == Notification::ToolsChanged {
            let tools = offer::list_tools(&self.session, self.read_only_tool).await;
            json!(tools).to_string().hash(&mut hasher);
            return hasher.finish();
        }
        let view = self.session.cached_view(Purpose::Listings, None).await;
        for group in view.groups() {
            let Some(listing) = &group.listing else {
                continue;
            };
            if list == Notification::PromptsChanged {
                if !listing.prompts.is_empty() {
                    let prefix = view.server(&group.name).ok().map(|server| server.prefix());
                    (prefix, listing.summary().prompts_hash).hash(&mut hasher);
                }
            } else if !listing.resources.is_empty() || !listing.templates.is_empty() {
                (&group.name, listing.summary().resources_hash).hash(&mut hasher);
            }
        }
        hasher.finish()
    }

    async fn forward(
        &self,
        mut request: Request,
        caller: Arc<dyn Caller>,
    ) -> Result<Payload, RpcError> {
        if request.method != Some(Method::CallTool) {
            // Boxed, so that a tool call's future need not have room for it.
            return Box::pin(self.forward_other(request, &caller)).await;
        }
        let meta = request.take_onward_meta();
        let name = request.required("name")?;
        let text = request.params.raw("arguments").unwrap_or("null".into());
        let (arguments, long_numbers) = (
            wire::parse_tree(&text).map_err(unreadable)?,
            LongNumbers::of(&text),
        );
        drop(request);
        let call = ToolCall {
            name: &name,
            arguments,
            long_numbers,
            meta,
            caller,
        };
        self.meta_tools
            .call_tool(&self.session, self.read_only_tool, call)
            .await
    }

    async fn subscribe(&self, uri: &str, sink: ResourceSink) -> Result<Subscription, RpcError> {
        resources::subscribe(&self.session, uri, sink).await
    }

    async fn set_log_level(&self, _: &str) {}

    fn begin(&self) {}

    async fn pass_on(&self, _: &str, _: &Payload) {}
}

impl SearchHandler {
    async fn forward_other(
        &self,
        mut request: Request,
        caller: &Arc<dyn Caller>,
    ) -> Result<Payload, RpcError> {
        let MetaTools {
            calls, executor, ..
        } = &*self.meta_tools;
        let session = &self.session;
        let params = request.take_onward_params().into_tree();
        match request.method {
            Some(Method::GetPrompt) => {
                prompts::get(calls, &self.own_prompts, session, params, caller)
                    .await
                    .map_err(Failure::into_rpc)
            }
            Some(Method::Complete) => prompts::complete(calls, session, params, caller)
                .await
                .map_err(Failure::into_rpc),
            Some(Method::ReadResource) => resources::read(calls, session, params, caller).await,
            Some(Method::GetTask | Method::UpdateTask | Method::CancelTask) => {
                tasks::forward(
                    calls,
                    executor,
                    session,
                    &request.method_name,
                    params,
                    caller,
                )
                .await
            }
            _ => Err(wire::unknown_method(&request.method_name)),
        }
    }
}

fn unreadable(error: impl std::fmt::Display) -> RpcError {
    wire::rpc_error(ErrorCode::INVALID_REQUEST, error.to_string())
}
