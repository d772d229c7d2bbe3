//! Clients' servers into a draft of the router's config, each one once.

use serde_json::{Value, json};

use super::ClientFile;
use super::entries::{Entry, is_same_server};
use crate::base::text;
use crate::cli::Outcome;
use crate::cli::output::{self, BOLD, DOUBTFUL, FAINT, GOOD, PLAIN};
use crate::config::dialect::free_name;
use crate::config::edit::Draft;
use crate::config::{Server, check_name};
use crate::wire::to_object;

/// Two windows that drive one browser would get in each other's way.
const BROWSERS: [&str; 6] = [
    "playwright",
    "puppeteer",
    "chrome-devtools",
    "selenium",
    "browsermcp",
    "browser-use",
];

/// Prints what becomes of each entry.
pub fn import_file(config: &mut Draft, file: &ClientFile, added: &mut Vec<String>) -> Outcome {
    let entries = file.entries()?;
    if entries.is_empty() && !file.path.exists() {
        return Ok(());
    }
    output::say_styled(&[
        (BOLD, file.client.name),
        (FAINT, &format!("  {}", file.path.display())),
    ]);
    if entries.is_empty() {
        output::say("  no servers");
    }
    for entry in entries {
        let name = entry.found.name.clone();
        let notes = entry
            .found
            .notes
            .iter()
            .map(|(key, note)| format!("    `{key}` {note}"))
            .collect::<Vec<_>>();
        let fate = match entry.server.clone() {
            _ if entry.is_router => (FAINT, "is the router itself".to_owned()),
            Err(reason) => (DOUBTFUL, format!("stays where it is: {reason}")),
            Ok(server) => {
                match config
                    .config()?
                    .servers
                    .values()
                    .find(|ours| is_same_server(&ours.entry, &server.entry))
                {
                    Some(ours) => (
                        PLAIN,
                        merge(config, ours, &server, added.contains(&ours.name))?,
                    ),
                    None => (GOOD, add(config, file, entry, added)?),
                }
            }
        };
        output::say_styled(&[
            (PLAIN, &format!("  {}: ", text::one_line(&name, 100))),
            (fate.0, &fate.1),
        ]);
        notes
            .iter()
            .for_each(|note| output::say_styled(&[(DOUBTFUL, note)]));
    }
    Ok(())
}

fn add(
    config: &mut Draft,
    file: &ClientFile,
    entry: Entry,
    added: &mut Vec<String>,
) -> Outcome<String> {
    let (servers, mut fields) = (config.config()?.servers, entry.found.fields);
    let label = file
        .project
        .as_ref()
        .and_then(|project| project.file_name())
        .map_or(file.client.id.into(), |name| name.to_string_lossy());
    let wanted = text::one_line(&entry.found.name.replace(':', "-"), 100);
    let name = free_name(&wanted, &label.replace(':', "-"), |name| {
        servers.contains_key(name) || check_name(name).is_err()
    });

    let shown = entry
        .server
        .map(|server| crate::config::credentials::masked(&server.entry))
        .unwrap_or_default();
    let words = ["url", "command", "args"]
        .into_iter()
        .filter_map(|key| shown.get(key));
    let words = words
        .flat_map(|value| {
            value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice)
        })
        .filter_map(Value::as_str);
    let launch = words.collect::<Vec<_>>().join(" ");
    let mut fate = if name == entry.found.name {
        "new".to_owned()
    } else {
        format!("new, as {name}")
    };
    if fields.contains_key("command") && BROWSERS.iter().any(|browser| launch.contains(browser)) {
        fields.insert("scope".into(), "session".into());
        fate += ", with session scope so that each window has its own browser";
    }
    if fields.get("disabled") == Some(&json!(true)) {
        fate += ", switched off";
    }
    config.add_server(&name, fields)?;
    added.push(name);
    Ok(format!("{fate} ({})", text::one_line(&launch, 300)))
}

/// What either side switched off stays off, and the longer timeout holds.
fn merge(config: &mut Draft, ours: &Server, theirs: &Server, is_new: bool) -> Outcome<String> {
    let at = |keys: &[&str]| {
        ours.place
            .iter()
            .cloned()
            .chain(keys.iter().map(|&key| key.to_owned()))
            .collect::<Vec<_>>()
    };
    for (key, have, more) in [
        ("deny", &ours.entry.deny, &theirs.entry.deny),
        ("confirm", &ours.entry.confirm, &theirs.entry.confirm),
    ] {
        if !have.includes(more) {
            let both: indexmap::IndexSet<String> = [have, more]
                .into_iter()
                .cloned()
                .flat_map(Vec::from)
                .collect();
            config.put(&at(&[key]), Some(&json!(both)))?;
        }
    }
    // What was in the config before is the user's own choice.
    if is_new {
        let have = to_object(&ours.entry.timeouts);
        for (key, millis) in to_object(&theirs.entry.timeouts)
            .iter()
            .filter(|(key, millis)| millis.as_u64() > have.get(*key).and_then(Value::as_u64))
        {
            config.put(&at(&["timeouts", key]), Some(millis))?;
        }
        if ours.entry.disabled && !theirs.entry.disabled {
            config.set_disabled(&ours.name, false)?;
        }
    }
    Ok(format!(
        "the same as {}{}",
        ours.name,
        if is_new { " above" } else { " in the config" }
    ))
}
