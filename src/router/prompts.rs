//! Servers' prompts under their prefixes, and the router's own five, which draw on the live catalog.

use std::sync::Arc;

use rmcp::model::ErrorCode;
use serde_json::{Value, json};

use super::view::View;
use super::{Failure, Router, SearchRequest, Window};
use crate::base::{Json, object, text};
use crate::downstream::Caller;
use crate::wire::{into_object, str_field};

/// Name, description, and each argument with its description. The first argument is required if it is `task` or
/// `query`.
type Own = (
    &'static str,
    &'static str,
    &'static [(&'static str, &'static str)],
);

const TASK: (&str, &str) = ("task", "What you want done");
const OWN: [Own; 5] = [
    (
        "discover_and_execute",
        "Find the tool for a task, read its schema and run it",
        &[TASK],
    ),
    (
        "server_capabilities",
        "An overview of the servers and what they can do",
        &[("server", "Only this server")],
    ),
    (
        "semantic_tool_search",
        "Search for tools, with the ranking explained",
        &[("query", "What to look for"), ("limit", "How many tools")],
    ),
    (
        "execute_with_fallback",
        "Do a task, with alternatives in case a tool fails",
        &[TASK, ("tool_id", "The tool to try first")],
    ),
    (
        "budget_aware_discovery",
        "Find tools within a budget",
        &[
            TASK,
            ("max_tokens", "A budget in tokens"),
            ("max_tools", "A budget in tools"),
        ],
    ),
];

fn is_required(argument: &str) -> bool {
    matches!(argument, "task" | "query")
}

/// The name on offer, the server, and the prompt as the server lists it. The first of two equal names wins.
fn offered(view: &View<'_>) -> indexmap::IndexMap<String, (String, Json)> {
    let mut prompts = indexmap::IndexMap::new();
    for shelf in view.listed_shelves() {
        let prefix = view
            .server(&shelf.name)
            .map(|server| server.prefix())
            .unwrap_or_default();
        for definition in shelf.listing.iter().flat_map(|listing| &listing.prompts) {
            let prompt = into_object(serde_json::from_str::<Value>(definition.get()).ok());
            prompts
                .entry(format!(
                    "{prefix}{}",
                    str_field(&prompt, "name").unwrap_or_default()
                ))
                .or_insert((shelf.name.clone(), prompt));
        }
    }
    prompts.retain(|name, _| OWN.iter().all(|(own, ..)| own != name));
    prompts
}

pub(super) fn no_completions() -> Json {
    object! { "completion": { "values": [] } }
}

impl Router {
    pub async fn list_prompts(&self, window: &Window) -> Vec<Value> {
        let argument = |(name, about): &(&str, &str)| json!({ "name": name, "description": about, "required": is_required(name) });
        let own = OWN.iter().map(|(name, description, all)| {
            let arguments = Value::from_iter(all.iter().map(argument));
            json!({ "name": name, "description": description, "arguments": arguments })
        });
        let renamed =
            offered(&self.view(window).await)
                .into_iter()
                .map(|(name, (_, mut prompt))| {
                    prompt.insert("name".into(), name.into());
                    prompt.into()
                });
        own.chain(renamed).collect()
    }

    /// The server of a prompt, and its name there.
    async fn owner_of_prompt(
        self: &Arc<Self>,
        window: &Arc<Window>,
        name: &str,
    ) -> Result<(String, Value), Failure> {
        let found = match offered(&self.view(window).await).swap_remove(name) {
            None => offered(&self.after_cold_start(window, None).await.0).swap_remove(name),
            found => found,
        };
        let (server, prompt) = found.ok_or_else(|| {
            Failure::Invalid(format!("Unknown prompt `{}`.", text::one_line(name, 100)))
        })?;
        Ok((server, prompt.get("name").cloned().unwrap_or_default()))
    }

    pub async fn get_prompt(
        self: &Arc<Self>,
        window: &Arc<Window>,
        mut params: Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        let name = str_field(&params, "name").unwrap_or_default().to_owned();
        if let Some((_, description, _)) = OWN.iter().find(|(own, ..)| *own == name) {
            let text = self
                .own_prompt(window, &name, &into_object(params.remove("arguments")))
                .await?;
            return Ok(object! {
                "description": description,
                "messages": [{ "role": "user", "content": { "type": "text", "text": text } }],
            });
        }
        let (server, name) = self.owner_of_prompt(window, &name).await?;
        params.insert("name".into(), name);
        self.forward(window, &server, "prompts/get", &params, caller)
            .await
    }

    pub async fn complete(
        self: &Arc<Self>,
        window: &Arc<Window>,
        mut params: Json,
        caller: &Arc<dyn Caller>,
    ) -> Result<Json, Failure> {
        let argument = params.get("argument").cloned().unwrap_or_default();
        let Some(Value::Object(reference)) = params.get_mut("ref") else {
            return Err(Failure::invalid("`ref` is missing."));
        };
        let (key, (server, theirs)) =
            match (str_field(reference, "name"), str_field(reference, "uri")) {
                (Some(name), _) if OWN.iter().any(|(own, ..)| *own == name) => {
                    return Ok(own_completions(&self.view(window).await, &argument));
                }
                (Some(name), _) => ("name", self.owner_of_prompt(window, name).await?),
                (None, uri) => match self
                    .owner_of_resource(window, uri.unwrap_or_default())
                    .await
                {
                    Some((server, uri)) => ("uri", (server, uri.into())),
                    None => return Ok(no_completions()),
                },
            };
        reference.insert(key.into(), theirs);
        match self
            .forward(window, &server, "completion/complete", &params, caller)
            .await
        {
            Err(Failure::Rpc { error, .. }) if error.code == ErrorCode::METHOD_NOT_FOUND => {
                Ok(no_completions())
            }
            outcome => outcome,
        }
    }

    async fn own_prompt(
        self: &Arc<Self>,
        window: &Arc<Window>,
        name: &str,
        arguments: &Json,
    ) -> Result<String, Failure> {
        let given = |key: &str| {
            str_field(arguments, key)
                .map(str::trim)
                .filter(|text| !text.is_empty())
        };
        if name == "server_capabilities" {
            return self.capabilities_prompt(window, given("server")).await;
        }
        let number = |key: &str| {
            given(key)
                .map(str::parse)
                .transpose()
                .map_err(|_| Failure::Invalid(format!("`{key}` must be a whole number.")))
        };
        let needed = if name == "semantic_tool_search" {
            "query"
        } else {
            "task"
        };
        let task = given("task").or(given("query")).ok_or_else(|| {
            Failure::Invalid(format!("The prompt {name} needs the argument `{needed}`."))
        })?;
        let (limit, max_tokens) = (
            number("limit")?.or(number("max_tools")?),
            number("max_tokens")?,
        );
        let findings = self
            .search(
                window,
                &SearchRequest {
                    query: task.to_owned(),
                    limit,
                    max_tokens,
                    ..SearchRequest::default()
                },
            )
            .await?;
        let (found, [search, describe, execute]) = (
            findings.text(),
            super::tools::flow(self.catalog.snapshot().config.settings.toolset),
        );
        Ok(match name {
            "semantic_tool_search" => {
                let explained = findings.tools.iter().map(|tool| {
                    format!("{}\n  score {:.2}: {}", tool.card, tool.score, tool.parts)
                });
                let list = findings
                    .warning
                    .iter()
                    .cloned()
                    .chain(explained)
                    .chain(findings.notes.iter().cloned())
                    .collect::<Vec<_>>()
                    .join("\n");
                format!(
                    "I am looking for: {task}\n\nThe best matches, with what each score is made of:\n{list}\n\nTell \
                     me which fits best, and why."
                )
            }
            "execute_with_fallback" => {
                let first = given("tool_id").unwrap_or("the first that fits");
                format!(
                    "Task: {task}\n\nCandidates, best first:\n{found}\n\nRun {first} with {execute}. If the arguments \
                     are refused, correct them once. If the tool or its server fails, go on to the next candidate \
                     that does the same job. If an outcome is unknown, check whether the call took effect before you \
                     try anything else."
                )
            }
            "budget_aware_discovery" => {
                format!(
                    "Task: {task}\n\nThese tools fit the budget:\n{found}\n\nUse as few as you can. Call {describe} \
                     only for those you will run, then {execute}."
                )
            }
            _ => format!(
                "Task: {task}\n\nTools that may fit, best first:\n{found}\n\nPick one, read its schema with \
                 {describe}, and run it with {execute}. If none fits, call {search} with other words."
            ),
        })
    }

    async fn capabilities_prompt(
        self: &Arc<Self>,
        window: &Arc<Window>,
        only: Option<&str>,
    ) -> Result<String, Failure> {
        let (view, _) = self.after_cold_start(window, only).await;
        let servers = self.list_servers(window, only).await?.text();
        let shelves = view
            .listed_shelves()
            .filter(|shelf| only.is_none_or(|name| name == shelf.name));
        let samples = shelves.map(|shelf| match only {
            Some(_) => shelf
                .tools
                .iter()
                .take(100)
                .map(|tool| &*tool.card)
                .collect::<Vec<_>>()
                .join("\n"),
            None => format!(
                "{}: {}",
                shelf.name,
                text::one_line(
                    &shelf
                        .tools
                        .iter()
                        .take(20)
                        .map(|tool| &*tool.name)
                        .collect::<Vec<_>>()
                        .join(", "),
                    300
                )
            ),
        });
        Ok(format!(
            "These servers are behind the router:\n{servers}\n\nTheir tools include:\n{}\n\nSum up what I can do with \
             them.",
            samples.collect::<Vec<_>>().join("\n")
        ))
    }
}

fn own_completions(view: &View<'_>, argument: &Value) -> Json {
    let candidates: Vec<&str> = match argument["name"].as_str() {
        Some("server") => view.servers().map(|server| &*server.name).collect(),
        Some("tool_id") => view
            .shelves()
            .flat_map(|shelf| &shelf.tools)
            .map(|tool| &*tool.id)
            .collect(),
        _ => Vec::new(),
    };
    let typed = argument["value"].as_str().unwrap_or_default();
    let values: Vec<_> = candidates
        .into_iter()
        .filter(|candidate| candidate.contains(typed))
        .collect();
    let total = values.len();
    object! { "completion": { "values": values[..total.min(100)], "total": total, "hasMore": total > 100 } }
}
