//! The router's own five prompts, which draw on the live catalog.

use std::sync::Arc;

use serde_json::{Value, json};
use strum::{Display, EnumString, VariantArray};

use crate::base::{Json, object, text};
use crate::catalog::MetaTool;
use crate::reports::{Reports, servers};
use crate::session::{Failure, Purpose, Session, View};
use crate::tools::searcher::Searcher;
use crate::tools::{Reader, SearchRequest, SearchResults};
use crate::wire::str_field;

const COMPLETIONS: usize = 100;

#[derive(Clone, Copy, PartialEq, Display, EnumString, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum OwnPrompt {
    DiscoverAndExecute,
    ServerCapabilities,
    SemanticToolSearch,
    ExecuteWithFallback,
    BudgetAwareDiscovery,
}

impl OwnPrompt {
    fn description(self) -> &'static str {
        match self {
            Self::DiscoverAndExecute => "Find the tool for a task, read its schema and run it",
            Self::ServerCapabilities => "An overview of the servers and what they can do",
            Self::SemanticToolSearch => "Search for tools, with the ranking explained",
            Self::ExecuteWithFallback => "Do a task, with alternatives in case a tool fails",
            Self::BudgetAwareDiscovery => "Find tools within a budget",
        }
    }

    /// Returns the name and the description of each argument.
    fn arguments(self) -> &'static [(&'static str, &'static str)] {
        const TASK: (&str, &str) = ("task", "What you want done");
        match self {
            Self::DiscoverAndExecute => &[TASK],
            Self::ServerCapabilities => &[("server", "Only this server")],
            Self::SemanticToolSearch => {
                &[("query", "What to look for"), ("limit", "How many tools")]
            }
            Self::ExecuteWithFallback => &[TASK, ("tool_id", "The tool to try first")],
            Self::BudgetAwareDiscovery => &[
                TASK,
                ("max_tokens", "A budget in tokens"),
                ("max_tools", "A budget in tools"),
            ],
        }
    }

    /// Returns its item in `prompts/list`.
    pub fn definition(self) -> Value {
        let argument = |&(name, description): &(&str, &str)| {
            let is_required = matches!(name, "task" | "query");
            json!({ "name": name, "description": description, "required": is_required })
        };
        json!({
            "name": self.to_string(),
            "description": self.description(),
            "arguments": Value::from_iter(self.arguments().iter().map(argument)),
        })
    }
}

/// Returns an argument, unless it is missing or blank.
fn given<'a>(arguments: &'a Json, key: &str) -> Option<&'a str> {
    str_field(arguments, key)
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn given_number(arguments: &Json, key: &str) -> Result<Option<usize>, Failure> {
    given(arguments, key)
        .map(str::parse)
        .transpose()
        .map_err(|_| Failure::invalid(format!("`{key}` must be a whole number.")))
}

/// Writes the router's own prompts.
pub struct OwnPrompts {
    pub searcher: Arc<Searcher>,
    pub reports: Arc<Reports>,
}

impl OwnPrompts {
    /// Answers `prompts/get` for one of the router's own prompts.
    pub async fn get(
        &self,
        session: &Arc<Session>,
        prompt: OwnPrompt,
        arguments: &Json,
    ) -> Result<Json, Failure> {
        let roles = MetaTool::roles(session.view_now().settings().toolset);
        let text = match prompt {
            OwnPrompt::ServerCapabilities => {
                capabilities(&self.reports, session, given(arguments, "server")).await?
            }
            OwnPrompt::DiscoverAndExecute => {
                let (task, results) = search(&self.searcher, session, prompt, arguments).await?;
                format!(
                    "Task: {task}\n\nTools that may fit, best first:\n{}\n\nPick one, read its schema \
                 with {}, and run it with {}. If none fits, call {} with other words.",
                    results.text(),
                    roles.describe,
                    roles.execute,
                    roles.search
                )
            }
            OwnPrompt::SemanticToolSearch => {
                let (task, results) = search(&self.searcher, session, prompt, arguments).await?;
                let explained = results.text_with(|tool| {
                    format!("{}\n  score {:.2}: {}", tool.card, tool.score, tool.parts)
                });
                format!(
                    "I am looking for: {task}\n\nThe best matches, with what each score is made of:\n\
                 {explained}\n\nTell me which fits best, and why."
                )
            }
            OwnPrompt::ExecuteWithFallback => {
                let (task, results) = search(&self.searcher, session, prompt, arguments).await?;
                let first = given(arguments, "tool_id").unwrap_or("the first that fits");
                format!(
                    "Task: {task}\n\nCandidates, best first:\n{}\n\nRun {first} with {}. If the \
                 arguments are refused, correct them once. If the tool or its server fails, go on \
                 to the next candidate that does the same job. If an outcome is unknown, check \
                 whether the call took effect before you try anything else.",
                    results.text(),
                    roles.execute
                )
            }
            OwnPrompt::BudgetAwareDiscovery => {
                let (task, results) = search(&self.searcher, session, prompt, arguments).await?;
                format!(
                    "Task: {task}\n\nThese tools fit the budget:\n{}\n\nUse as few as you can. Call {} \
                 only for those you will run, then {}.",
                    results.text(),
                    roles.describe,
                    roles.execute
                )
            }
        };
        Ok(object! {
            "description": prompt.description(),
            "messages": [{ "role": "user", "content": { "type": "text", "text": text } }],
        })
    }
}

/// Searches for a prompt's task, and returns the task with the results.
async fn search<'a>(
    searcher: &Searcher,
    session: &Arc<Session>,
    prompt: OwnPrompt,
    arguments: &'a Json,
) -> Result<(&'a str, SearchResults), Failure> {
    let Some(task) = given(arguments, "task").or(given(arguments, "query")) else {
        let (needed, _) = prompt.arguments()[0];
        return Err(Failure::invalid(format!(
            "The prompt {prompt} needs the argument `{needed}`."
        )));
    };
    let request = SearchRequest {
        query: task.to_owned(),
        limit: given_number(arguments, "limit")?.or(given_number(arguments, "max_tools")?),
        max_tokens: given_number(arguments, "max_tokens")?,
        ..SearchRequest::default()
    };
    let found = searcher.search(session, &request, Reader::Other).await?;
    Ok((task, found.results))
}

async fn capabilities(
    reports: &Reports,
    session: &Arc<Session>,
    only: Option<&str>,
) -> Result<String, Failure> {
    let view = session.listed_view(only).await;
    let servers = servers::for_session(reports, session, only, Purpose::Request)
        .await?
        .text();
    let mut samples = Vec::new();
    for group in view.listed_groups() {
        if only.is_none() {
            let names = Vec::from_iter(group.tools.iter().take(20).map(|tool| &*tool.name));
            samples.push(format!(
                "{}: {}",
                group.name,
                text::one_line(&names.join(", "), 300)
            ));
        } else if only == Some(&group.name) {
            samples.extend(
                group
                    .tools
                    .iter()
                    .take(100)
                    .map(|tool| tool.card.to_string()),
            );
        }
    }
    Ok(format!(
        "These servers are behind the router:\n{servers}\n\nTheir tools include:\n{}\n\nSum up \
         what I can do with them.",
        samples.join("\n")
    ))
}

/// Completes the `server` or `tool_id` argument of one of the router's own prompts.
pub fn complete(view: &View<'_>, argument: &Value) -> Json {
    let mut values: Vec<&str> = match argument["name"].as_str() {
        Some("server") => view.servers().map(|server| &*server.name).collect(),
        Some("tool_id") => view
            .groups()
            .flat_map(|group| &group.tools)
            .map(|tool| tool.id.as_str())
            .collect(),
        _ => Vec::new(),
    };
    let typed = argument["value"].as_str().unwrap_or_default();
    values.retain(|value| value.contains(typed));
    let total = values.len();
    values.truncate(COMPLETIONS);
    object! { "completion": { "values": values, "total": total, "hasMore": total > COMPLETIONS } }
}
