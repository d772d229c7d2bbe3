//! `uninstall`: shows what each client gets back, asks, and restores its files.

use serde_json::{Value, json};

use super::arguments::Consent;
use super::output::{self, BOLD, DOUBTFUL, FAINT, PLAIN};
use super::setup::as_file;
use super::{CliError, Invocation, Outcome, skill};
use crate::base::text;
use crate::clients::{self, ClientFile, Locations, Receipt, Restoration, client_named};
use crate::config::{Config, edit};
use crate::secrets::scrub;

/// Gives one client or file, or every client, its own entries back.
///
/// A file that cannot be restored fails the command, once the others are.
pub fn run(invocation: &Invocation, target: Option<&str>, consent: Consent) -> Outcome {
    let mut restored = Vec::new();
    let outcome = restore(invocation, target, consent, &mut restored);
    if outcome.is_ok() || !restored.is_empty() {
        invocation.report_change(&json!({ "changed": !restored.is_empty(), "restored": restored }));
    }
    outcome
}

/// Adds the client and the file of each change to `restored`.
fn restore(
    invocation: &Invocation,
    target: Option<&str>,
    consent: Consent,
    restored: &mut Vec<Value>,
) -> Outcome {
    let home = &invocation.home;
    let config = invocation
        .config()
        .unwrap_or_else(|_| Config::empty(home.config()));
    let locations = Locations::of_command();
    let mut outcome = Ok(());
    let mut fail = |error: &dyn std::error::Error| {
        output::complain("error", scrub(&format!("not restored: {error}")));
        outcome = Err(CliError::Reported);
    };
    let mut plans = Vec::new();
    for file in files_for(invocation, target, &locations)? {
        match Restoration::plan(home, &config, &file, &locations) {
            Ok(plan) => plans.extend(plan),
            Err(error) => fail(&error),
        }
    }
    let has_skill = target.is_none() && !skill::installed().is_empty();
    let is_idle = plans.is_empty() && !has_skill;
    if !is_idle {
        if has_skill {
            output::say("Remove the skill mcp-router");
        }
        plans.iter().for_each(show);
        show_servers_left_behind(&config, &plans);
        if !consent.obtain("Go ahead?")? {
            return outcome;
        }
        home.create()?;
    }
    if has_skill {
        skill::remove(invocation)?;
    }
    for plan in plans {
        let _turn = edit::lock(home)?;
        let entry =
            json!({ "client": plan.receipt.client, "file": plan.receipt.path.to_string_lossy() });
        match clients::apply_restoration(home, plan) {
            Ok(()) => restored.push(entry),
            Err(error) => fail(&error),
        }
    }
    if target.is_none() {
        // Those of the files above are gone by now.
        Receipt::all(home)
            .iter()
            .filter_map(|it| it.as_ref().err())
            .for_each(|error| fail(error));
        if !is_idle {
            let _ = std::fs::remove_dir_all(home.wrapped_notes());
        }
    }
    outcome?;
    output::say(if is_idle {
        "Nothing to change: `install` has left no entry there."
    } else {
        "Done."
    });
    Ok(())
}

/// Finds the files of the client or the file that a command's argument names.
fn files_for(
    invocation: &Invocation,
    target: Option<&str>,
    locations: &Locations,
) -> Outcome<Vec<ClientFile>> {
    let mut files = clients::files_to_restore(&invocation.home, locations);
    let Some(target) = target else {
        return Ok(files);
    };
    if let Some(path) = as_file(target)? {
        let known = files.into_iter().find(|file| file.is(path));
        return Ok(vec![
            known.unwrap_or_else(|| ClientFile::at(path, locations)),
        ]);
    }
    let client = client_named(target)?;
    let is_its = |file: &ClientFile| {
        let receipt = Receipt::for_file(&invocation.home, &file.client_id(), &file.path);
        receipt.map_or(file.client_id(), |it| it.client) == client.id
    };
    files.retain(is_its);
    Ok(files)
}

fn show(plan: &Restoration) {
    let what = match plan.names.join(", ") {
        names if names.is_empty() => ": remove the router".to_owned(),
        names => format!(": remove the router, and restore {names}"),
    };
    let file = format!("  {}", plan.receipt.path.display());
    output::say_styled(&[(BOLD, &plan.receipt.client), (PLAIN, &what), (FAINT, &file)]);
    for warning in &plan.warnings {
        output::say_styled(&[(DOUBTFUL, &format!("  {warning}"))]);
    }
}

fn show_servers_left_behind(config: &Config, plans: &[Restoration]) {
    let is_restored = |name| plans.iter().any(|plan| plan.names.contains(name));
    let added = config
        .servers
        .values()
        .filter(|it| !it.is_moved() && it.is_runnable() && !is_restored(&it.name));
    let names = text::one_line(
        &Vec::from_iter(added.map(|it| it.name.as_str())).join(", "),
        1000,
    );
    if !names.is_empty() {
        output::say(format!(
            "No client gets the servers that only {} defines: {names}.",
            config.path.display()
        ));
    }
}
