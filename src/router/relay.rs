//! Discover and provision: search and describe in the shapes of the REST API and the `relay` toolset.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Failure, Router, SearchRequest, Window, describing};
use crate::catalog::Tool;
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

impl Router {
    pub async fn discover(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: DiscoverRequest,
    ) -> Result<DiscoverReply, Failure> {
        let query = format!("{} {}", request.query, request.context.unwrap_or_default())
            .trim()
            .to_owned();
        let (limit, tags) = (
            Some(request.limit.unwrap_or(DISCOVERED)),
            request.tags.unwrap_or_default(),
        );
        let request = SearchRequest {
            query,
            limit,
            tags,
            max_tokens: Some(usize::MAX),
            ..SearchRequest::default()
        };
        let ranked = self.rank(window, &request).await?;
        let query_id = self
            .record_search(window, &request.query, &ranked)
            .to_string();
        let tools = ranked
            .tools
            .iter()
            .zip(ranked.findings.tools)
            .map(|(tool, finding)| Discovered {
                tool_id: tool.id.to_string(),
                name: tool.name.to_string(),
                description: description(tool),
                score: finding.score,
                matched_tags: finding.matched_tags,
                estimated_tokens: tool.tokens(),
                server: server(tool),
            });
        let notes = ranked
            .findings
            .warning
            .into_iter()
            .chain(ranked.findings.notes)
            .collect();
        Ok(DiscoverReply {
            tools: tools.collect(),
            query_id,
            timestamp: format!("{:.3}", jiff::Timestamp::now()),
            notes,
        })
    }

    pub async fn provision(
        self: &Arc<Self>,
        window: &Arc<Window>,
        request: ProvisionRequest,
    ) -> Result<ProvisionReply, Failure> {
        describing::check_id_count(request.tool_ids.len())?;
        let config = Arc::clone(&self.catalog.snapshot().config);
        let max_tools = request
            .max_tools
            .unwrap_or(config.settings.search.max_tools);
        let max_tokens = request
            .context_tokens
            .unwrap_or(config.settings.search.max_tokens);
        let (mut tools, mut metadata) = (Vec::<Provisioned>::new(), Gating::default());
        for id in request.tool_ids {
            match self.tool_once_listed(window, &id).await {
                Err(_) => metadata.unknown.push(id),
                Ok(tool) if tools.iter().any(|other| *other.tool_id == *tool.id) => {}
                Ok(tool)
                    if tools.len() >= max_tools
                        || metadata.total_tokens + tool.tokens() > max_tokens =>
                {
                    metadata.omitted.push(id)
                }
                Ok(tool) => {
                    self.record_view(&tool);
                    metadata.total_tokens += tool.tokens();
                    tools.push(Provisioned {
                        tool_id: tool.id.to_string(),
                        name: tool.name.to_string(),
                        description: description(&tool),
                        parameters: tool.input_schema(),
                        token_count: tool.tokens(),
                        server: server(&tool),
                    });
                }
            }
        }
        metadata.gating_applied = !metadata.omitted.is_empty();
        Ok(ProvisionReply { tools, metadata })
    }
}
