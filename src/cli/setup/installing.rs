//! Puts the router in place of a client's entries, and keeps a receipt that can undo it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::entries::{Entry, is_same_server};
use super::{ClientFile, back_up};
use crate::base::files::{self, AtPath};
use crate::base::home::Home;
use crate::base::{digest, object};
use crate::cli::output::{self, BOLD, DOUBTFUL, FAINT, PLAIN};
use crate::cli::{CliError, Context, Outcome};
use crate::config::dialect::{Dialect, free_name};
use crate::config::edit::Draft;
use crate::config::{Config, Server};

const ENTRY_NAME: &str = "mcp-router";

/// Kept in the home. It is user data: every later release must read it.
#[derive(Default, Serialize, Deserialize)]
pub struct Receipt {
    pub client: String,
    pub path: PathBuf,
    /// Each place that was changed, with what stood there.
    replaced: Vec<(Vec<String>, Option<Value>)>,
    /// The digest of the text that was written, as long as nothing but `install` has changed the file.
    written: Option<String>,
    /// The file before the first `install`; `None` if there was none.
    backup: Option<PathBuf>,
}

pub struct Installation {
    draft: Draft,
    receipt: Receipt,
}

fn receipts_folder(home: &Home) -> PathBuf {
    home.root().join("installs")
}

fn receipt_path(home: &Home, file: &Path) -> PathBuf {
    receipts_folder(home).join(format!(
        "{}.json",
        digest(file.as_os_str().as_encoded_bytes())
    ))
}

fn read_receipt(path: &Path) -> Outcome<Option<Receipt>> {
    let parse = |text: String| {
        serde_json::from_str(&text).map_err(|_| {
            CliError::Failed(format!(
                "{}: damaged; the backups folder has the original",
                path.display()
            ))
        })
    };
    files::read_optional(path)?.map(parse).transpose()
}

pub fn receipts(home: &Home) -> Outcome<Vec<Receipt>> {
    let paths: BTreeSet<_> = std::fs::read_dir(receipts_folder(home))
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    paths
        .iter()
        .filter(|path| path.extension().is_some_and(|it| it == "json"))
        .filter_map(|path| read_receipt(path).transpose())
        .collect()
}

/// The server of the router's that does all that `entry` did, and nothing that it forbade.
fn served_by<'a>(config: &'a Config, entry: &Entry) -> Option<&'a Server> {
    let theirs = &entry
        .server
        .as_ref()
        .ok()
        .filter(|_| !entry.is_router)?
        .entry;
    let does = |ours: &&Server| {
        is_same_server(&ours.entry, theirs)
            && ours.entry.deny.includes(&theirs.deny)
            && ours.entry.confirm.includes(&theirs.confirm)
            && (ours.is_runnable() || theirs.disabled)
    };
    config.servers.values().map(|server| &**server).find(does)
}

/// Prints what would change. `None` if nothing would.
pub fn plan(
    context: &Context,
    config: &Config,
    file: &ClientFile,
) -> Outcome<Option<Installation>> {
    let (mut draft, entries) = (Draft::open(&file.path)?, file.entries()?);
    let document = draft.document()?;
    let served: Vec<_> = entries
        .iter()
        .filter_map(|entry| Some((entry, served_by(config, entry)?)))
        .collect();
    let mut changes: Vec<_> = served
        .iter()
        .map(|(entry, _)| (entry.found.place.clone(), None))
        .collect();

    let is_old_settings = file.client.id == "vscode" && file.path.ends_with("settings.json");
    let is_needed = !is_old_settings && (file.project.is_none() || !served.is_empty());
    let existing = entries.iter().find(|entry| {
        entry.is_router
            && entry
                .found
                .place
                .first()
                .is_some_and(|key| key != "projects")
    });
    let has_moved = |entry: &Entry| {
        entry
            .found
            .fields
            .get("command")
            .and_then(Value::as_str)
            .is_some_and(|it| Path::new(it).is_absolute() && !Path::new(it).exists())
    };
    match existing {
        Some(entry)
            if has_moved(entry)
                && document
                    .get(&entry.found.place)
                    .is_some_and(|it| it["command"].is_string()) =>
        {
            changes.push((
                [&entry.found.place[..], &["command".to_owned()]].concat(),
                Some(json!(context.program)),
            ));
        }
        None if is_needed => {
            let is_nested = file.client.dialect == Dialect::OpenCode
                && document.get(&["mcp", "servers"]).is_some();
            let name = free_name(ENTRY_NAME, "shared", |name| {
                entries.iter().any(|entry| entry.found.name == name)
            });
            let place = [file.client.map]
                .into_iter()
                .chain(is_nested.then_some("servers"))
                .chain([&*name])
                .map(str::to_owned)
                .collect();
            changes.push((
                place,
                Some(router_entry(
                    context,
                    file,
                    &served.iter().map(|(_, server)| *server).collect::<Vec<_>>(),
                )),
            ));
            if let Some(Value::Array(allowed)) = document.get(&["mcp", "allowed"]) {
                changes.push((
                    vec!["mcp".into(), "allowed".into()],
                    Some(allowed.iter().cloned().chain([name.into()]).collect()),
                ));
            }
        }
        _ => {}
    }
    if changes.is_empty() {
        return Ok(None);
    }

    let fresh = || Receipt {
        client: file.client.id.to_owned(),
        path: file.path.clone(),
        written: Some(String::new()),
        ..Receipt::default()
    };
    let mut receipt = read_receipt(&receipt_path(&context.home, &file.path))?.unwrap_or_else(fresh);
    let is_untouched =
        receipt.replaced.is_empty() || receipt.written == draft.original().map(digest);
    for (place, value) in &changes {
        let before = document.get(place).cloned();
        // An entry that the user has put back since is theirs to get back; one of ours is not.
        receipt
            .replaced
            .retain(|(earlier, _)| earlier != place || value.is_some());
        if receipt
            .replaced
            .iter()
            .all(|(earlier, _)| !place.starts_with(earlier))
        {
            receipt.replaced.push((place.clone(), before));
        }
        draft.put(place, value.as_ref())?;
    }
    receipt.written = is_untouched.then(|| digest(draft.text()));

    let names = served
        .iter()
        .map(|(entry, _)| &*entry.found.name)
        .collect::<Vec<_>>()
        .join(", ");
    let what = if names.is_empty() {
        "add the router".to_owned()
    } else {
        format!("put the router in place of {names}")
    };
    output::say_styled(&[
        (BOLD, file.client.name),
        (PLAIN, &format!(": {what}")),
        (FAINT, &format!("  {}", file.path.display())),
    ]);
    if file.project.is_some() {
        output::say_styled(&[(
            DOUBTFUL,
            "  The change works for you alone; if others share this file, do not commit it",
        )]);
    }
    if file.client.id == "trae" && context.program.to_string_lossy().contains(' ') {
        output::say_styled(&[(
            DOUBTFUL,
            "  Trae cannot run a command with a space in its path; move mcp-router and install again",
        )]);
    }
    Ok(Some(Installation { draft, receipt }))
}

fn router_entry(context: &Context, file: &ClientFile, served: &[&Server]) -> Value {
    let home = &context.home;
    let config = home
        .named_config()
        .into_iter()
        .flat_map(|config| [json!("--config"), json!(config)]);
    let args: Vec<_> = [json!("connect")].into_iter().chain(config).collect();
    let (mut entry, env_key) = match file.client.dialect {
        Dialect::OpenCode => (
            object! { "type": "local", "command": Value::from_iter([json!(context.program)].into_iter().chain(args)) },
            "environment",
        ),
        _ if file.client.id == "vscode" => (
            object! { "type": "stdio", "command": context.program, "args": args },
            "env",
        ),
        _ => (object! { "command": context.program, "args": args }, "env"),
    };
    entry.extend((!home.is_default()).then(|| {
        (
            env_key.to_owned(),
            json!({ "MCP_ROUTER_HOME": home.root() }),
        )
    }));

    // The client's own clock now runs around the router's.
    let longest = served
        .iter()
        .filter_map(|server| server.entry.timeouts.call_ms)
        .max()
        .map(|millis| millis.get().div_ceil(1000));
    let timeout_key = match file.client.dialect {
        Dialect::Codex => Some("tool_timeout_sec"),
        Dialect::Cline | Dialect::Roo | Dialect::Zed => Some("timeout"),
        _ => None,
    };
    entry.extend(
        timeout_key
            .zip(longest.filter(|&seconds| seconds > 60))
            .map(|(key, seconds)| (key.to_owned(), seconds.min(3600).into())),
    );
    // Codex passes on only the variables that an entry names.
    let variables: BTreeSet<_> = served
        .iter()
        .flat_map(|server| server.entry.variable_names())
        .collect();
    entry.extend(
        (file.client.dialect == Dialect::Codex && !variables.is_empty())
            .then(|| ("env_vars".to_owned(), json!(variables))),
    );
    entry.into()
}

impl Installation {
    pub fn apply(mut self, home: &Home) -> Outcome {
        let path = receipt_path(home, self.draft.path());
        let backup = back_up(home, &self.receipt.client, self.draft.path())?;
        if !path.exists() {
            self.receipt.backup = backup;
        }
        // The receipt first: with it, an interrupted install can still be undone.
        files::write_durably(
            &path,
            serde_json::to_string_pretty(&self.receipt)
                .map_err(std::io::Error::from)?
                .as_bytes(),
        )?;
        Ok(self.draft.save()?)
    }
}

impl Receipt {
    pub fn show(&self) {
        let names = self
            .replaced
            .iter()
            .filter(|(_, before)| before.as_ref().is_some_and(Value::is_object))
            .filter_map(|(place, _)| place.last());
        let names = names.map(String::as_str).collect::<Vec<_>>().join(", ");
        let what = if names.is_empty() {
            "remove the router".to_owned()
        } else {
            format!("remove the router, and restore {names}")
        };
        output::say_styled(&[
            (BOLD, &self.client),
            (PLAIN, &format!(": {what}")),
            (FAINT, &format!("  {}", self.path.display())),
        ]);
    }

    fn has_added(&self, name: &Value) -> bool {
        self.replaced.iter().any(|(place, before)| {
            before.is_none() && place.last().is_some_and(|last| name == last)
        })
    }

    /// Byte for byte if nothing else has changed the file, and otherwise entry by entry.
    pub fn undo(&self, home: &Home) -> Outcome {
        let mut draft = Draft::open(&self.path)?;
        back_up(home, &self.client, &self.path)?;
        let is_untouched = self.written.is_some() && self.written == draft.original().map(digest);
        match self.backup.as_ref().map(std::fs::read) {
            Some(Ok(original)) if is_untouched => files::write_durably(&self.path, &original)?,
            None if is_untouched => std::fs::remove_file(&self.path).at(&self.path)?,
            _ => {
                for (place, before) in &self.replaced {
                    match (before, draft.document()?.get(place)) {
                        (Some(Value::Object(_)), Some(now)) if Some(now) != before.as_ref() => {
                            output::complain(
                                "note",
                                format!(
                                    "{} has been added again since, and stays as it is now",
                                    place.join(".")
                                ),
                            );
                        }
                        (Some(Value::Array(_)), Some(Value::Array(names))) => {
                            let theirs = names
                                .iter()
                                .filter(|name| !self.has_added(name))
                                .cloned()
                                .collect();
                            draft.put(place, Some(&theirs))?;
                        }
                        (None | Some(Value::Array(_)), None) => {}
                        _ => draft.put(place, before.as_ref())?,
                    }
                }
                draft.save()?;
            }
        }
        let receipt = receipt_path(home, &self.path);
        Ok(std::fs::remove_file(&receipt).at(&receipt)?)
    }
}
