//! Discover and provision: search and describe in the shapes of the REST API and of the `relay`
//! toolset.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::searcher::Searcher;
use super::{Reader, SearchRequest, schemas};
use crate::base::offload;
use crate::catalog::Tool;
use crate::search::tokens;
use crate::session::{Failure, Session};
use crate::stats::History;
use crate::wire::str_field;

const DISCOVERED: usize = 10;

#[derive(Deserialize, JsonSchema)]
pub struct DiscoverRequest {
    /// The task, in a few words.
    query: String,
    /// Further text for the query.
    context: Option<String>,
    /// Each that a tool has adds 0.2 to its score.
    tags: Option<Vec<String>>,
    /// 10 unless given; at most 50.
    limit: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct DiscoverReply {
    /// Best first.
    tools: Vec<Discovered>,
    query_id: String,
    /// UTC, ISO 8601.
    timestamp: String,
    /// Why the list may be poor or incomplete.
    #[serde(skip_serializing_if = "Vec::is_empty", default)]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct Discovered {
    tool_id: String,
    name: String,
    description: String,
    /// From 0 to 1.
    score: f32,
    matched_tags: Vec<String>,
    /// What provisioning it costs.
    estimated_tokens: usize,
    server: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub struct ProvisionRequest {
    /// Most wanted first.
    tool_ids: Vec<String>,
    /// `search.maxTools` unless given.
    max_tools: Option<usize>,
    /// The token budget; `search.maxTokens` unless given.
    context_tokens: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct ProvisionReply {
    tools: Vec<Provisioned>,
    metadata: Gating,
}

#[derive(Serialize, JsonSchema)]
struct Provisioned {
    tool_id: String,
    name: String,
    description: String,
    /// A JSON Schema.
    parameters: Value,
    token_count: usize,
    server: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
struct Gating {
    total_tokens: usize,
    /// Whether a limit left a tool out.
    gating_applied: bool,
    /// The ids that a limit left out.
    omitted: Vec<String>,
    /// The ids that name no tool on offer.
    unknown: Vec<String>,
}

fn description(tool: &Tool) -> String {
    str_field(&tool.definition(), "description")
        .unwrap_or_default()
        .to_owned()
}

fn server(tool: &Tool) -> Option<String> {
    (!tool.server.is_empty()).then(|| tool.server.to_string())
}

/// Searches, and describes each tool found with what provisioning it would cost.
pub async fn discover(
    searcher: &Searcher,
    session: &Arc<Session>,
    request: DiscoverRequest,
) -> Result<DiscoverReply, Failure> {
    let query = format!("{} {}", request.query, request.context.unwrap_or_default());
    let request = SearchRequest {
        query: query.trim().to_owned(),
        limit: Some(request.limit.unwrap_or(DISCOVERED)),
        tags: request.tags.unwrap_or_default(),
        max_tokens: Some(usize::MAX),
        ..SearchRequest::default()
    };
    let found = searcher.search(session, &request, Reader::Other).await?;
    tokens::prepare().await;
    offload::if_large(found.tools.iter().map(|tool| tool.bytes()).sum()).await;
    let tools = found
        .tools
        .iter()
        .zip(found.results.tools)
        .map(|(tool, result)| Discovered {
            tool_id: tool.id.to_string(),
            name: tool.name.to_string(),
            description: description(tool),
            score: result.score,
            matched_tags: result.matched_tags,
            estimated_tokens: tool.tokens(),
            server: server(tool),
        });
    Ok(DiscoverReply {
        tools: tools.collect(),
        query_id: found.search_id.to_string(),
        timestamp: format!("{:.3}", jiff::Timestamp::now()),
        notes: found
            .results
            .warning
            .into_iter()
            .chain(found.results.notes)
            .collect(),
    })
}

/// Returns the schemas of as many of the tools as fit the request's limits.
pub async fn provision(
    history: &History,
    session: &Arc<Session>,
    request: ProvisionRequest,
) -> Result<ProvisionReply, Failure> {
    schemas::check_id_count(request.tool_ids.len())?;
    tokens::prepare().await;
    let config = Arc::clone(&session.view_now().snapshot.config);
    let max_tools = request
        .max_tools
        .unwrap_or(config.settings.search.max_tools);
    let max_tokens = request
        .context_tokens
        .unwrap_or(config.settings.search.max_tokens);
    let mut tools = Vec::<Provisioned>::new();
    let mut metadata = Gating::default();
    for id in request.tool_ids {
        let Ok(tool) = session.find_tool(&id).await else {
            metadata.unknown.push(id);
            continue;
        };
        if tools.iter().any(|other| other.tool_id == tool.id.as_str()) {
            continue;
        }
        if tools.len() >= max_tools || metadata.total_tokens + tool.tokens() > max_tokens {
            metadata.omitted.push(id);
            continue;
        }
        schemas::record_view(history, &tool);
        metadata.total_tokens += tool.tokens();
        tools.push(Provisioned {
            tool_id: tool.id.to_string(),
            name: tool.name.to_string(),
            description: description(&tool),
            parameters: tool.input_schema().clone(),
            token_count: tool.tokens(),
            server: server(&tool),
        });
    }
    metadata.gating_applied = !metadata.omitted.is_empty();
    Ok(ProvisionReply { tools, metadata })
}
