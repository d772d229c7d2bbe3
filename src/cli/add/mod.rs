//! `add`: makes a server's entry, keeps its tokens out of the config, tries it, and saves it.

mod entries;
mod from_registry;

use std::sync::Arc;

use serde_json::{Value, json};

use self::entries::{Entries, may_ask};
use super::arguments::{Addition, Browser};
use super::doctor::{Attempt, Verdict, try_server};
use super::{CliError, Invocation, Outcome, config_edits, credentials, output, terminal, tokens};
use crate::base::{Json, text};
use crate::config::Server;
use crate::config::edit::{Draft, EditError};
use crate::launch::LaunchError;
use crate::secrets::{NewSecrets, Vault};

pub fn run(invocation: &Invocation, addition: Addition) -> Outcome {
    let mut secrets = NewSecrets::new(Vault::secrets(&invocation.home))?;
    let mut entries = match &addition.from {
        Some(reference) => from_registry::entries(invocation, &addition, reference, &mut secrets)?,
        None => entries::given(&addition)?,
    };
    for (_, entry) in &mut entries {
        apply_options(entry, &addition);
    }
    // This also learns which of the entries' values are credentials.
    servers_of(invocation, &addition, &entries)?;
    let is_accepted = match addition.from {
        Some(_) => addition.consent.obtain("Add it?")?,
        None if addition.consent.dry_run => addition.consent.obtain("")?,
        None => true,
    };
    if !is_accepted {
        invocation.report_change(&json!({ "added": [] }));
        return Ok(());
    }
    for (name, entry) in &mut entries {
        tokens::protect(name, entry, &mut secrets, may_ask(&addition));
    }

    invocation.home.create()?;
    secrets.store()?;
    let attempts = try_and_save(invocation, &addition, &entries).inspect_err(|_| {
        let _ = secrets.discard();
    })?;
    let added = Vec::from_iter(entries.iter().map(|(name, _)| name.as_str()));
    show_added(invocation, &added, &secrets, attempts.is_empty())?;
    let checks = Vec::from_iter(
        attempts
            .iter()
            .map(|it| json!({ "check": it.check, "tools": it.tools })),
    );
    invocation
        .report_change(&json!({ "added": added, "secrets": secrets.names(), "tried": checks }));

    for (name, attempt) in added.iter().zip(&attempts) {
        if attempt.needs_sign_in
            && may_ask(&addition)
            && terminal::agrees(&format!("Sign in to {name} now?"))
        {
            credentials::sign_in_to(invocation, name, Browser { no_open: false })?;
        }
    }
    Ok(())
}

fn apply_options(entry: &mut Json, addition: &Addition) {
    if let Some(scope) = &addition.scope {
        entry.insert("scope".into(), json!(scope));
    }
    if addition.sandbox && !entry.get("sandbox").is_some_and(Value::is_object) {
        entry.insert("sandbox".into(), Value::Bool(true));
    }
}

fn add_to(draft: &mut Draft, addition: &Addition, entries: &Entries) -> Result<(), EditError> {
    let add = if addition.replace {
        Draft::replace_server
    } else {
        Draft::add_server
    };
    entries
        .iter()
        .try_for_each(|(name, entry)| add(draft, name, entry.clone()))
}

/// Validates the entries as part of the config, without saving it.
fn servers_of(
    invocation: &Invocation,
    addition: &Addition,
    entries: &Entries,
) -> Outcome<Vec<Arc<Server>>> {
    let mut draft = Draft::open(invocation.home.config())?;
    add_to(&mut draft, addition, entries)?;
    let mut servers = draft.config()?.servers;
    Ok(entries
        .iter()
        .filter_map(|(name, _)| servers.shift_remove(name))
        .collect())
}

/// Saves the entries, unless one is tried and fails. Returns how each try went.
fn try_and_save(
    invocation: &Invocation,
    addition: &Addition,
    entries: &Entries,
) -> Outcome<Vec<Attempt>> {
    let servers = servers_of(invocation, addition, entries)?;
    let mut attempts = Vec::new();
    if addition.check || (terminal::is_attended() && !addition.no_check) {
        attempts = try_each(invocation, &servers)?;
    } else {
        warn_of_missing_commands(invocation, &servers)?;
    }
    let has_failed = |it: &Attempt| it.check.verdict == Verdict::Problem && !it.needs_sign_in;
    let wants_it_anyway = || {
        may_ask(addition)
            && terminal::ask("Add it anyway? [y/N]").is_some_and(|it| terminal::is_yes(&it))
    };
    if attempts.iter().any(has_failed) && !wants_it_anyway() {
        return Err(CliError::Failed(
            "nothing was added; --no-check adds a server without trying it".into(),
        ));
    }
    config_edits::save(invocation, |draft| add_to(draft, addition, entries))?;
    Ok(attempts)
}

fn try_each(invocation: &Invocation, servers: &[Arc<Server>]) -> Outcome<Vec<Attempt>> {
    invocation.trial(async |trial| {
        let mut attempts = Vec::new();
        for server in servers {
            output::say(format!("Starting {}…", server.name));
            let attempt = try_server(trial, server).await;
            attempt.check.show();
            if !attempt.tools.is_empty() {
                output::say(format!(
                    "      {}",
                    text::one_line(&attempt.tools.join(", "), 2000)
                ));
            }
            attempts.push(attempt);
        }
        attempts
    })
}

fn warn_of_missing_commands(invocation: &Invocation, servers: &[Arc<Server>]) -> Outcome {
    let sources = invocation.variable_sources()?;
    for server in servers
        .iter()
        .filter(|server| server.entry.command.is_some())
    {
        if let Err(error @ (LaunchError::NoCommand { .. } | LaunchError::NotExecutable(_))) =
            crate::launch::resolve(server, &sources)
        {
            output::complain("warning", format!("{}: {error}", server.name));
        }
    }
    Ok(())
}

fn show_added(
    invocation: &Invocation,
    added: &[&str],
    secrets: &NewSecrets,
    is_untried: bool,
) -> Outcome {
    let config = invocation.config()?;
    let faults = added
        .iter()
        .filter_map(|name| config.servers.get(*name)?.fault.as_ref());
    for problem in faults.chain(&config.warnings) {
        output::complain("warning", problem);
    }
    for name in secrets.names() {
        output::say(format!("Stored the secret {name}."));
    }
    let next_step = if is_untried {
        " `mcp-router servers` shows its state."
    } else {
        ""
    };
    output::say(format!(
        "Added {} to {}.{next_step}",
        added.join(", "),
        config.path.display()
    ));
    Ok(())
}
