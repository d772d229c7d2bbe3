//! `update`: moves pinned entries to the registry's latest release, if that starts.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::arguments::Consent;
use super::trial::Trial;
use super::{CliError, Invocation, Outcome, config_edits, output, registry};
use crate::base::text;
use crate::config::Server;
use crate::config::edit::{Draft, EditError};
use crate::registry::Update;

/// A server's tool definitions by name, or why it did not start.
type Tools = Result<BTreeMap<String, Value>, String>;

pub fn run(invocation: &Invocation, only: Option<&str>, consent: Consent) -> Outcome {
    let config = invocation.config()?;
    if let Some(name) = only.filter(|it| !config.servers.contains_key(*it)) {
        return Err(EditError::Missing(name.to_owned()).into());
    }
    let catalog = registry::catalog(invocation, &config, true)?;
    let servers = config
        .servers
        .values()
        .filter(|it| only.is_none_or(|name| name == it.name));
    let updates = Vec::from_iter(servers.filter_map(|server| {
        let entry = &server.entry;
        Some((
            server,
            catalog.update_for(entry.command.as_ref()?, &entry.args)?,
        ))
    }));
    for (server, Update { from, to, .. }) in &updates {
        output::say(format!("{}: {from} -> {to}", server.name));
    }
    let mut updated = Vec::new();
    let mut has_failed = false;
    if updates.is_empty() {
        output::say("The registry has no newer release of a pinned entry.");
    } else if consent.obtain("Start the new releases, to compare their tools?")? {
        for (server, update) in &updates {
            if !compare(invocation, server, update)? {
                has_failed = true;
            } else if consent.obtain(&format!("Update {}?", server.name))? {
                config_edits::save(invocation, |draft| {
                    draft.replace_version(&server.name, update.position, &update.from, &update.to)
                })?;
                output::say(format!("Updated {} to {}.", server.name, update.to));
                updated.push(&server.name);
            }
        }
    }
    let newer = BTreeMap::from_iter(
        updates
            .iter()
            .map(|(server, update)| (&server.name, update)),
    );
    invocation.report_change(&json!({ "newer": newer, "updated": updated }));
    if has_failed {
        return Err(CliError::Failed("a new release did not start".into()));
    }
    Ok(())
}

/// Starts both releases in turn, and shows how their tools differ. False if the new one fails.
fn compare(invocation: &Invocation, old: &Arc<Server>, update: &Update) -> Outcome<bool> {
    let name = &old.name;
    let mut draft = Draft::open(invocation.home.config())?;
    draft.replace_version(name, update.position, &update.from, &update.to)?;
    let new = draft
        .config()?
        .servers
        .shift_remove(name)
        .ok_or_else(|| EditError::Missing(name.clone()))?;
    let (before, after) = invocation
        .trial(async |trial| (tools_of(trial, old).await, tools_of(trial, &new).await))?;
    match (before, after) {
        (_, Err(cause)) => {
            output::complain(
                "warning",
                format!("{name} stays at {}: {cause}", update.from),
            );
            return Ok(false);
        }
        (Err(_), Ok(after)) => output::say(format!(
            "{name}: the old release does not start, and the new one has {}",
            text::count(after.len(), "tool")
        )),
        (Ok(before), Ok(after)) => show_differences(name, &before, &after),
    }
    Ok(true)
}

async fn tools_of(trial: &Trial, server: &Arc<Server>) -> Tools {
    let launch = trial.resolve(server).await.map_err(|it| it.to_string())?;
    let listing = trial
        .start(server, &launch)
        .await
        .map_err(|it| it.to_string())?;
    let tools = listing
        .tools
        .iter()
        .filter_map(|it| serde_json::from_str::<Value>(it.get()).ok());
    Ok(tools
        .map(|it| (it["name"].as_str().unwrap_or_default().to_owned(), it))
        .collect())
}

fn show_differences(
    server: &str,
    before: &BTreeMap<String, Value>,
    after: &BTreeMap<String, Value>,
) {
    if before == after {
        output::say(format!("{server}: its tools stay the same"));
    }
    let show = |fate: &str, tool: &str| {
        output::say(format!(
            "  {fate:<8}{server}::{}",
            text::one_line(tool, 200)
        ))
    };
    for tool in before.keys().filter(|it| !after.contains_key(*it)) {
        show("removed", tool);
    }
    for (tool, definition) in after {
        match before.get(tool) {
            None => show("added", tool),
            Some(earlier) if earlier != definition => show("changed", tool),
            Some(_) => {}
        }
    }
}
