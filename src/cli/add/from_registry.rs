//! `add --from`: fetches a server from the registry, asks for its inputs, and shows what would run.

use serde_json::Value;

use super::entries::{Entries, may_ask};
use crate::base::{Json, text};
use crate::cli::arguments::Addition;
use crate::cli::output::{self, BOLD, FAINT, PLAIN};
use crate::cli::{CliError, Invocation, Outcome, registry, terminal, trial};
use crate::config::edit::EditError;
use crate::registry::{Inputs, Installation, Question, Record, Source, Status};
use crate::sandbox;
use crate::secrets::NewSecrets;

pub fn entries(
    invocation: &Invocation,
    addition: &Addition,
    reference: &str,
    secrets: &mut NewSecrets,
) -> Outcome<Entries> {
    let name = addition.name.clone().unwrap_or_default();
    let config = invocation.config()?;
    if config.servers.contains_key(&name) {
        return Err(EditError::Exists(name).into());
    }
    let api = registry::api(invocation, &config)?;
    let record = trial::block_on(api.server(reference))??;
    check_status(&record)?;
    show_record(&record);

    let ask = |question: Question<'_>| may_ask(addition).then(|| ask_for(&question)).flatten();
    let inputs = Inputs::new(&name, addition.input.clone(), &ask, secrets);
    let mut installation = Installation::plan(&record.server, addition.via, inputs)
        .map_err(|error| CliError::Usage(format!("cannot add {reference}: {error}")))?;
    show_installation(&installation);
    if wants_sandbox(addition, installation.source)? {
        installation
            .entry
            .insert("sandbox".into(), Value::Bool(true));
    }
    Ok(vec![(name, installation.entry)])
}

fn check_status(record: &Record) -> Outcome {
    let official = record.official();
    let reason = official.status_message.as_ref().map(|it| format!(": {it}"));
    let subject = format!("{} {}", record.server.name, record.server.version);
    let sentence = |fate| {
        text::one_line(
            &format!("{subject} {fate}{}", reason.unwrap_or_default()),
            600,
        )
    };
    match official.status {
        Status::Active => {}
        Status::Deprecated => output::complain("warning", sentence("is deprecated")),
        Status::Deleted => {
            return Err(CliError::Failed(sentence(
                "has been deleted from the registry",
            )));
        }
    }
    Ok(())
}

/// Shows one fact on one line, whole, so that none can hide or pose as another.
fn show_fact(label: &str, value: &str) {
    let value = text::escape_invisible(value).replace('\n', "\\n");
    output::say_styled(&[(FAINT, &format!("  {label:<12}")), (PLAIN, &value)]);
}

fn show_record(Record { server, .. }: &Record) {
    let title = format!("{} {}", server.name, server.version);
    output::say_styled(&[(BOLD, &text::one_line(&title, 300))]);
    show_fact("description", &text::one_line(&server.description, 300));
    show_fact("publisher", &server.publisher());
    show_fact(
        "repository",
        server.repository.url.as_deref().unwrap_or("none is given"),
    );
}

fn show_installation(installation: &Installation) {
    let entry = &installation.entry;
    if let Some(url) = entry.get("url").and_then(Value::as_str) {
        show_fact("url", url);
        show_fact(
            "version",
            "not pinned: a remote server can change at any time",
        );
    } else {
        show_fact("command", &command_line(entry));
    }
    for (key, label) in [("env", "variable"), ("headers", "header")] {
        for (name, value) in entry
            .get(key)
            .and_then(Value::as_object)
            .into_iter()
            .flatten()
        {
            show_fact(
                label,
                &format!("{name}={}", value.as_str().unwrap_or_default()),
            );
        }
    }
    if let Some(address) = &installation.published_at {
        show_fact(
            "package",
            &format!("published at {address}; fetched from the index that you have set up"),
        );
    }
    if !installation.other_inputs.is_empty() {
        let names = installation.other_inputs.join(", ");
        show_fact(
            "optional",
            &format!("{names} (give one with --input NAME=VALUE)"),
        );
    }
}

/// Writes an entry's command as one would type it. No shell ever gets this text.
fn command_line(entry: &Json) -> String {
    let arguments = entry["args"].as_array().into_iter().flatten();
    let words = [&entry["command"]].into_iter().chain(arguments);
    let quote = |word: &str| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "@%+=:,./_-".contains(c);
        if !word.is_empty() && word.chars().all(is_plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    Vec::from_iter(words.filter_map(Value::as_str).map(quote)).join(" ")
}

fn ask_for(Question { name, input }: &Question<'_>) -> Option<String> {
    let mut prompt = format!("{name} {}", text::one_line(&input.description, 200));
    if !input.choices.is_empty() {
        prompt += &format!(" ({})", input.choices.join(", "));
    }
    if let Some(default) = &input.default {
        prompt += &format!(" [{default}]");
    }
    let prompt = format!("{}:", text::one_line(&prompt, 500));
    if input.is_secret {
        rpassword::prompt_password(format!("{} ", text::printable(&prompt))).ok()
    } else {
        terminal::ask(&prompt)
    }
}

/// Offers a sandbox where one would work, and says how the server will run.
fn wants_sandbox(addition: &Addition, source: Source) -> Outcome<bool> {
    if matches!(source, Source::Oci | Source::Remote) {
        if addition.sandbox {
            return Err(CliError::Usage(
                "only an npm or PyPI package can be sandboxed".into(),
            ));
        }
        return Ok(false);
    }
    const CONFINED: &str =
        "on: it can use your project's folder and the network, and no other file of yours";
    const UNCONFINED: &str = "off: it runs with all of your files";
    let (is_wanted, state) = match sandbox::check_support() {
        _ if addition.sandbox => (true, CONFINED.to_owned()),
        Err(error) => (false, format!("{UNCONFINED} ({error})")),
        Ok(()) if may_ask(addition) && terminal::agrees("Run it in a sandbox?") => {
            (true, CONFINED.to_owned())
        }
        Ok(()) => (false, format!("{UNCONFINED}; --sandbox confines it")),
    };
    show_fact("sandbox", &state);
    Ok(is_wanted)
}
