//! The JSON routes, and the OpenAPI document that is generated from their types.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use aide::openapi::OpenApi;
use aide::transform::TransformOperation;
use axum::Json;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::header;
use axum::routing::get;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::error::ApiError;
use super::openapi;
use super::state::AppState;
use crate::base::{self, limits, offload};
use crate::catalog::Registration;
use crate::downstream::Unattended;
use crate::reports::metrics;
use crate::reports::summary::{self, Summary};
use crate::reports::tool_list::{self, ToolList, ToolListRequest};
use crate::reports::usage::UsageRequest;
use crate::session::Failure;
use crate::tools::discovery::{
    self, DiscoverReply, DiscoverRequest, ProvisionReply, ProvisionRequest,
};
use crate::tools::offer::{self, ReadOnlyTool};
use crate::tools::{Execution, SearchRequest, SearchResults, schemas};
use crate::wire::{self, LongNumbers, Payload};

type Reply<T> = Result<Json<T>, ApiError>;
type App = State<Arc<AppState>>;

#[derive(Deserialize, JsonSchema)]
struct ExecuteRequest {
    /// `SERVER::TOOL`, or `SERVER_TOOL` where that is unambiguous.
    tool_id: String,
    #[serde(default)]
    #[schemars(with = "base::Json")]
    arguments: Option<Box<RawValue>>,
}

#[derive(Serialize, JsonSchema)]
struct ExecuteReply {
    /// The tool's MCP result. A tool's own failure has `isError`.
    #[schemars(with = "base::Json")]
    result: Payload,
}

#[derive(Serialize, JsonSchema)]
struct Registered {
    status: &'static str,
    tool_id: String,
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

#[derive(Deserialize, JsonSchema)]
struct Browse {
    #[serde(default)]
    query: String,
    server: Option<String>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
struct OfTool {
    id: String,
}

fn about(summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.summary(summary).security_requirement("token")
}

pub fn routes() -> axum::Router<Arc<AppState>> {
    let mut api = OpenApi::default();
    let routes = ApiRouter::new()
        .api_route(
            "/api/tools/discover",
            post_with(discover, about("Find tools for a task")),
        )
        .api_route(
            "/api/tools/provision",
            post_with(provision, about("Get tools' schemas, within a budget")),
        )
        .api_route(
            "/api/tools/register",
            post_with(register, about("Describe a tool, so that searches find it")),
        )
        .api_route(
            "/api/proxy/execute",
            post_with(execute, about("Run a tool")),
        )
        .api_route(
            "/api/admin/summary",
            get_with(summary, about("All that the dashboard shows")),
        )
        .api_route(
            "/api/admin/search",
            get_with(
                preview,
                about("Search, with the ranking's reasons and no trace in the history"),
            ),
        )
        .api_route(
            "/api/admin/tool",
            get_with(definition, about("A tool's definition")),
        )
        .api_route(
            "/api/admin/tools",
            get_with(
                list_tools,
                about("The tools, with those that a rule withholds"),
            ),
        )
        .api_route(
            "/health",
            get_with(
                async || Json(Health { status: "healthy" }),
                |it| it.summary("Whether the daemon is up"),
            ),
        )
        .finish_api_with(&mut api, openapi::describe);
    let api = Arc::new(openapi::complete(&api));
    let format = [(header::CONTENT_TYPE, openapi::METRICS_TYPE)];
    routes
        .route("/openapi.json", get(async move || Json(api)))
        .route(
            "/metrics",
            get(async move |State(state): App| {
                state
                    .backend
                    .sessions
                    .observer()
                    .leave_shared_thread_if_many()
                    .await;
                (format, metrics::render(&state.backend.tools.reports))
            }),
        )
        .layer(DefaultBodyLimit::max(limits::REST_BODY_BYTES))
}

async fn discover(State(state): App, Json(request): Json<DiscoverRequest>) -> Reply<DiscoverReply> {
    Ok(Json(
        discovery::discover(
            &state.backend.tools.searcher,
            state.backend.sessions.own(),
            request,
        )
        .await?,
    ))
}

async fn provision(
    State(state): App,
    Json(request): Json<ProvisionRequest>,
) -> Reply<ProvisionReply> {
    Ok(Json(
        discovery::provision(
            &state.backend.tools.history,
            state.backend.sessions.own(),
            request,
        )
        .await?,
    ))
}

async fn register(State(state): App, Json(registration): Json<Registration>) -> Reply<Registered> {
    let tool_id = registration.id.clone();
    state
        .backend
        .catalog
        .register(registration)
        .await
        .map_err(Failure::from)?;
    Ok(Json(Registered {
        status: "success",
        tool_id,
    }))
}

async fn execute(
    State(state): App,
    Json(ExecuteRequest { tool_id, arguments }): Json<ExecuteRequest>,
) -> Reply<ExecuteReply> {
    let text = arguments.as_deref().map_or("null", RawValue::get);
    offload::if_large(text.len()).await;
    let arguments = wire::parse_tree(text).map_err(Failure::invalid)?;
    let call = Execution {
        long_numbers: LongNumbers::of(text),
        ..Execution::new(tool_id, arguments, Arc::new(Unattended::new()))
    };
    Ok(Json(ExecuteReply {
        result: state
            .backend
            .tools
            .executor
            .execute(state.backend.sessions.own(), call)
            .await?,
    }))
}

async fn summary(State(state): App, Query(request): Query<UsageRequest>) -> Reply<Summary> {
    let listed = offer::list_tools(state.backend.sessions.observer(), ReadOnlyTool::Hidden).await;
    Ok(Json(
        summary::summary(&state.backend.tools.reports, &listed, &request).await?,
    ))
}

async fn preview(
    State(state): App,
    Query(Browse {
        query,
        server,
        limit,
    }): Query<Browse>,
) -> Reply<SearchResults> {
    let request = SearchRequest {
        query,
        server,
        limit,
        max_tokens: Some(usize::MAX),
        ..SearchRequest::default()
    };
    let session = state.backend.sessions.observer();
    Ok(Json(
        state
            .backend
            .tools
            .searcher
            .preview(session, &request)
            .await?,
    ))
}

async fn list_tools(State(state): App, Query(request): Query<ToolListRequest>) -> Reply<ToolList> {
    Ok(Json(
        tool_list::page(&state.backend.tools.reports, &request).await?,
    ))
}

async fn definition(State(state): App, Query(OfTool { id }): Query<OfTool>) -> Reply<base::Json> {
    let view = state.backend.sessions.observer().view_now();
    let tool = view.tool(&id)?;
    offload::if_large(tool.bytes()).await;
    Ok(Json(schemas::schema_of(tool)))
}
