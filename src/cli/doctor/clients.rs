//! Checks the clients' files: their rules, their entries for the router, and their tool limits.

use std::sync::Arc;

use futures::{StreamExt, stream};

use super::check::{Check, Verdict};
use crate::base::{limits, text};
use crate::cli::trial::Trial;
use crate::clients::{ClientFile, Entry, Fault, Finding, Role, Survey};
use crate::config::{Config, Server};
use crate::launch::LaunchError;

/// How many meta-tools a search entry lists, unless it asks for `execute_read_only` too.
const META_TOOLS: usize = 5;

/// Checks the files of one client.
pub async fn check(trial: &Trial, config: &Config, survey: &Survey) -> Vec<Check> {
    let subject = survey.client.name;
    let mut checks = Vec::new();
    for (_, error) in &survey.unreadable {
        checks.push(Check::new(Verdict::Warning, subject, error));
    }
    for finding in survey.audit(config) {
        checks.push(describe(subject, finding));
    }
    let mut uses_router = false;
    for file in &survey.files {
        let entries = file.file.entries().unwrap_or_default();
        uses_router |= entries.iter().any(|entry| entry.role != Role::Server);
        if let Some(error) = lost_router(trial, &entries).await {
            let finding = format!("cannot start the router: {error}");
            let remedy = format!("mcp-router install {}", file.install_target());
            checks.push(Check::new(Verdict::Problem, subject, finding).with_remedy(remedy));
        }
        if file.file.project.is_none() {
            checks.extend(
                tool_limit(
                    trial,
                    config,
                    &survey.wrapped_servers(|it| it.wrapper.is_some()),
                    &file.file,
                    &entries,
                )
                .await,
            );
        }
    }
    if survey.unreadable.is_empty() && !survey.files.is_empty() {
        let finding = if uses_router {
            "has an entry for the router"
        } else {
            "does not use the router; `mcp-router init` would connect it"
        };
        checks.insert(0, Check::new(Verdict::Ok, subject, finding));
    }
    checks
}

fn describe(subject: &str, finding: Finding) -> Check {
    let verdict = match finding.fault {
        Fault::BypassedRule { .. } | Fault::MissingServer(_) => Verdict::Problem,
        Fault::Unmoved(_) | Fault::NoClient { .. } => Verdict::Warning,
    };
    Check::new(verdict, subject, finding.cause()).with_remedy(finding.remedy())
}

/// Finds an entry for the router whose program has been moved or deleted.
async fn lost_router(trial: &Trial, entries: &[Entry]) -> Option<LaunchError> {
    for entry in entries.iter().filter(|entry| entry.role != Role::Server) {
        if let Ok(server) = &entry.server
            && let Err(error @ (LaunchError::NoCommand { .. } | LaunchError::NotExecutable(_))) =
                trial.resolve(server).await
        {
            return Some(error);
        }
    }
    None
}

/// Compares the number of tools that a client is offered with its limit, if it has one.
async fn tool_limit(
    trial: &Trial,
    config: &Config,
    wrapped: &[Arc<Server>],
    file: &ClientFile,
    entries: &[Entry],
) -> Option<Check> {
    let client = file.client;
    let limit = client.tool_limit?;
    let counts = stream::iter(entries)
        .map(|entry| count_tools(trial, config, wrapped, entry))
        .buffered(limits::CONCURRENT_STARTS);
    let counts: Vec<_> = counts.collect().await;
    let count: usize = counts.into_iter().flatten().sum();
    let tools = text::count(count, "tool");
    if count <= limit {
        let finding = format!("is offered {tools}, within its limit of {limit}");
        return Some(Check::new(Verdict::Ok, client.name, finding));
    }
    let id = client.id;
    let mut remedy = format!(
        "run `mcp-router import {id}` and `mcp-router install {id}`, or lower expose.maxTools"
    );
    if entries
        .iter()
        .any(|it| matches!(it.role, Role::Direct(_) | Role::Wrapped(_)))
    {
        remedy += "; `--mode search` hides direct servers' tools too, and gives up their rules";
    }
    let finding = format!("is offered {tools}, over its limit of {limit}");
    Some(Check::new(Verdict::Problem, client.name, finding).with_remedy(remedy))
}

/// Counts the tools of one entry, by starting its server. `None` if it does not start.
async fn count_tools(
    trial: &Trial,
    config: &Config,
    wrapped: &[Arc<Server>],
    entry: &Entry,
) -> Option<usize> {
    let own = entry.server.as_ref().ok().filter(|it| it.is_runnable())?;
    let server = match &entry.role {
        Role::Server => own,
        Role::Wrapped(_) => wrapped.iter().find(|it| it.name == entry.server_name())?,
        Role::Direct(name) => config.servers.get(name).filter(|it| it.is_runnable())?,
        Role::Search => {
            let has_read_only_tool = own.entry.args.iter().any(|it| it == "--read-only-tool");
            let meta_tools = META_TOOLS + usize::from(has_read_only_tool);
            let expose = &config.settings.expose;
            let mut most = expose.max_tools;
            if expose.tools.is_empty() {
                most = most.min(meta_tools + expose.top);
            }
            return Some(most.max(meta_tools));
        }
    };
    let launch = trial.resolve(server).await.ok()?;
    if let Some(row) = trial.running_row(server) {
        return Some(row.tools);
    }
    if trial.runs_elsewhere(&launch) {
        return None;
    }
    let listing = trial.start(server, &launch).await.ok()?;
    Some(listing.tools.len())
}
