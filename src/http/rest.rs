//! The JSON routes, and the OpenAPI document that is generated from their types.

use std::sync::Arc;

use aide::axum::ApiRouter;
use aide::axum::routing::{get_with, post_with};
use aide::openapi::{OpenApi, SecurityScheme};
use aide::transform::{TransformOpenApi, TransformOperation};
use axum::Json;
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::header;
use axum::routing::get;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Web;
use super::error::ApiError;
use crate::base::{self, VERSION, limits};
use crate::catalog::Registration;
use crate::router::{
    Call, DiscoverReply, DiscoverRequest, Failure, Findings, ProvisionReply, ProvisionRequest,
    SearchRequest, Summary, Unattended, UsageRequest,
};

type Reply<T> = Result<Json<T>, ApiError>;
type Shared = State<Arc<Web>>;

#[derive(Deserialize, JsonSchema)]
struct ExecuteRequest {
    /// `SERVER::TOOL`, or `SERVER_TOOL` where that is unambiguous.
    tool_id: String,
    #[serde(default)]
    #[schemars(with = "base::Json")]
    arguments: Value,
}

#[derive(Serialize, JsonSchema)]
struct ExecuteReply {
    /// The tool's MCP result. A tool's own failure has `isError`.
    result: base::Json,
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
struct ToolId {
    id: String,
}

fn about(summary: &'static str) -> impl FnOnce(TransformOperation<'_>) -> TransformOperation<'_> {
    move |operation| operation.summary(summary).security_requirement("token")
}

fn describe(api: TransformOpenApi<'_>) -> TransformOpenApi<'_> {
    let description = Some("`http.token`, or the file http-token in the router's home".to_owned());
    let scheme = SecurityScheme::Http {
        scheme: "bearer".into(),
        bearer_format: None,
        description,
        extensions: Default::default(),
    };
    api.title("mcp-router")
        .version(VERSION)
        .security_scheme("token", scheme)
}

pub fn routes() -> axum::Router<Arc<Web>> {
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
            "/health",
            get_with(
                async || Json(Health { status: "healthy" }),
                |it| it.summary("Whether the daemon is up"),
            ),
        )
        .finish_api_with(&mut api, describe);
    let api = Arc::new(api);
    let format = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    routes
        .route("/openapi.json", get(async move || Json(api)))
        .route(
            "/metrics",
            get(async move |State(web): Shared| (format, web.router.metrics())),
        )
        .layer(DefaultBodyLimit::max(limits::REST_BODY_BYTES))
}

async fn discover(
    State(web): Shared,
    Json(request): Json<DiscoverRequest>,
) -> Reply<DiscoverReply> {
    Ok(Json(
        web.router.discover(&web.router.own_window, request).await?,
    ))
}

async fn provision(
    State(web): Shared,
    Json(request): Json<ProvisionRequest>,
) -> Reply<ProvisionReply> {
    Ok(Json(
        web.router
            .provision(&web.router.own_window, request)
            .await?,
    ))
}

async fn register(State(web): Shared, Json(registration): Json<Registration>) -> Reply<Registered> {
    let tool_id = registration.id.clone();
    web.router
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
    State(web): Shared,
    Json(ExecuteRequest { tool_id, arguments }): Json<ExecuteRequest>,
) -> Reply<ExecuteReply> {
    let window = &web.router.own_window;
    let call = Call {
        id: tool_id,
        arguments,
        meta: base::Json::new(),
        caller: Arc::new(Unattended::new()),
    };
    Ok(Json(ExecuteReply {
        result: web.router.execute(window, call).await?,
    }))
}

async fn summary(State(web): Shared, Query(request): Query<UsageRequest>) -> Reply<Summary> {
    Ok(Json(web.router.summary(&request).await?))
}

async fn preview(
    State(web): Shared,
    Query(Browse {
        query,
        server,
        limit,
    }): Query<Browse>,
) -> Reply<Findings> {
    let request = SearchRequest {
        query,
        server,
        limit,
        max_tokens: Some(usize::MAX),
        ..SearchRequest::default()
    };
    Ok(Json(
        web.router
            .preview(&web.router.all_seeing_window, &request)
            .await?,
    ))
}

async fn definition(State(web): Shared, Query(ToolId { id }): Query<ToolId>) -> Reply<base::Json> {
    Ok(Json(
        web.router
            .preview_schema(&web.router.all_seeing_window, &id)?,
    ))
}
