//! A client's entries, as they would stand in the router's config.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use super::ClientFile;
use crate::cli::Outcome;
use crate::config::dialect::{self, Dialect, RawEntry};
use crate::config::edit::Draft;
use crate::config::{Config, Server, ServerEntry};
use crate::wire::into_object;

const WORKSPACE: &str = "${workspaceFolder}";

pub struct Entry {
    pub found: RawEntry,
    pub is_router: bool,
    /// What the router would run, or why it cannot.
    pub server: Result<Arc<Server>, String>,
}

fn is_router(found: &RawEntry) -> bool {
    let command = found
        .fields
        .get("command")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let words = found
        .fields
        .get("args")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    // Behind a wrapper such as `env` or `cmd /c`, it is an argument; a folder of that name is not it.
    let wrapped = words
        .flat_map(str::split_whitespace)
        .filter(|word| !Path::new(&crate::base::files::with_home(word)).is_dir());
    let is_named_so = |word: &str| {
        ["mcp-router", "mcp-router.exe"]
            .contains(&word.rsplit(['/', '\\']).next().unwrap_or_default())
    };
    let is_this_binary = std::env::current_exe().is_ok_and(|this| this == Path::new(command));
    is_this_binary
        || [command]
            .into_iter()
            .chain(command.split_whitespace())
            .chain(wrapped)
            .any(is_named_so)
}

/// Whether two entries start the same thing for the same windows, and offer the same of it.
pub fn is_same_server(a: &ServerEntry, b: &ServerEntry) -> bool {
    let identity = |it: &ServerEntry| {
        json!([
            it.command,
            it.args,
            it.env,
            it.env_file,
            it.cwd,
            it.url,
            it.headers,
            it.oauth,
            it.workspaces,
            it.allow,
            it.read_only,
            it.inherit_env
        ])
    };
    identity(a) == identity(b)
}

impl ClientFile {
    pub fn entries(&self) -> Outcome<Vec<Entry>> {
        let document = Draft::open(&self.path)?.document()?;
        let switched_off = self.switched_off_elsewhere()?;
        let entry = |mut found: RawEntry| {
            self.carry_over(&mut found);
            if switched_off
                .iter()
                .any(|name| name.eq_ignore_ascii_case(&found.name))
            {
                found.fields.insert("disabled".into(), true.into());
            }
            let alone = json!({ "mcpServers": { "entry": found.fields } }).to_string();
            let server = match (
                &found.fault,
                Config::parse(&self.path.with_extension("json"), alone),
            ) {
                _ if document.is_ambiguous(&found.place) => {
                    Err("its key is given twice; keep one".to_owned())
                }
                (Some(fault), _) => Err(fault.clone()),
                (None, Err(error)) => Err(error.to_string()),
                (None, Ok(config)) => config.servers[0]
                    .fault
                    .clone()
                    .map_or_else(|| Ok(Arc::clone(&config.servers[0])), Err),
            };
            // The place is in a file that was never written.
            let without_place = |reason: String| {
                reason
                    .split_once("mcpServers.entry")
                    .map_or(&*reason, |(_, rest)| {
                        rest.trim_start_matches(['.', ':', ' '])
                    })
                    .to_owned()
            };
            Entry {
                is_router: is_router(&found),
                server: server.map_err(without_place),
                found,
            }
        };
        Ok(dialect::find_servers(&document, self.client.dialect)?
            .into_iter()
            .map(entry)
            .collect())
    }

    /// The names of this file's servers that the client's other files switch off.
    fn switched_off_elsewhere(&self) -> Outcome<Vec<String>> {
        let read = |path: PathBuf| {
            Outcome::Ok(Value::from(Draft::open(&path)?.document()?.root().clone()))
        };
        let home = std::env::home_dir().unwrap_or_default();
        let mut names = Vec::new();
        match (self.client.dialect, &self.project) {
            (Dialect::ClaudeCode, Some(project)) => {
                let settings = [
                    (&home, "settings.json"),
                    (project, "settings.json"),
                    (project, "settings.local.json"),
                ];
                let settings =
                    settings.map(|(folder, name)| read(folder.join(".claude").join(name)));
                let of_project = |file: ClientFile| {
                    Ok(read(file.path)?["projects"][&*project.to_string_lossy()].clone())
                };
                for switches in settings
                    .into_iter()
                    .chain(self.client.user_files(false).into_iter().map(of_project))
                {
                    let switches = switches?;
                    let lists = ["disabledMcpjsonServers", "disabledMcpServers"]
                        .map(|key| switches[key].as_array());
                    names.extend(
                        lists
                            .into_iter()
                            .flatten()
                            .flatten()
                            .filter_map(Value::as_str)
                            .map(str::to_owned),
                    );
                }
            }
            (Dialect::Gemini, _) => {
                let states = into_object(read(
                    home.join(".gemini").join("mcp-server-enablement.json"),
                )?);
                names.extend(
                    states
                        .into_iter()
                        .filter(|(_, state)| state["enabled"] == false)
                        .map(|(name, _)| name),
                );
            }
            _ => {}
        }
        Ok(names)
    }

    /// Makes relative paths mean from the router's config what they meant here.
    fn carry_over(&self, found: &mut RawEntry) {
        if let Some(project) = &self.project {
            return found.confine_to(project);
        }
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let beside_file = folder.to_string_lossy();
        // Editors run a server in the open project. Claude Desktop has none, and a loose file means its own folder.
        let base = if self.is_of_a_client() && self.client.id != "claude-desktop" {
            WORKSPACE
        } else {
            &beside_file
        };
        let words = found
            .fields
            .get("args")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str);
        let looked_for_in = if base == WORKSPACE {
            Path::new("")
        } else {
            folder
        };
        if words
            .into_iter()
            .any(|word| dialect::is_relative_path(word, looked_for_in))
        {
            found.fields.entry("cwd").or_insert_with(|| base.into());
        }
        found.anchor_paths(base);
    }
}
