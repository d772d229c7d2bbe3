//! A client's entries, as they would stand in the router's config.

use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::files::ClientFile;
use super::form::{self, Wrapper};
use crate::base::files::with_home;
use crate::base::text;
use crate::clients::error::EditorError;
use crate::clients::known::ServerFolder;
use crate::clients::rules::identity::CommandOrUrl;
use crate::clients::rules::values::strings;
use crate::config::dialect::{self, RawEntry};
use crate::config::edit::Draft;
use crate::config::{Config, Document, Package, Server};
use crate::wire::str_field;

const WORKSPACE: &str = "${workspaceFolder}";

/// One entry in a client's file.
#[derive(Clone)]
pub struct Entry {
    /// In the router's keys, with its paths made to hold from the router's config.
    pub raw: RawEntry,
    /// As it stands in the file.
    pub written: Value,
    pub role: Role,
    /// What it starts or reaches, even if the router could not run it.
    pub launch: Option<CommandOrUrl>,
    /// What the router would run, or why it cannot.
    pub server: Result<Arc<Server>, String>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Role {
    /// It starts a server of its own.
    Server,
    /// It starts the router, with the meta-tools.
    Search,
    /// It starts the router as this one of its servers.
    Direct(String),
    /// It starts a server of its own through `mcp-router run`, under this name.
    Wrapped(String),
}

impl Entry {
    /// Returns the name that its client knows it by.
    pub fn name(&self) -> &str {
        self.raw.place.last().unwrap_or(&self.raw.name)
    }

    /// Whether it stands in the user's file and is for one project, as Claude Code allows.
    pub fn is_under_projects(&self) -> bool {
        self.raw.place.first().is_some_and(|key| key == "projects")
    }

    /// Returns the name for its server in the router.
    pub fn server_name(&self) -> String {
        text::one_line(&self.raw.name.replace(':', "-"), 100)
    }
}

fn role_of(raw: &RawEntry, written: &Value) -> Role {
    if let Some((mut wrapper, own)) = Wrapper::of(written) {
        let of_package = || {
            Package::of(&form::command_line(&own))
                .portable_name()
                .to_owned()
        };
        return Role::Wrapped(
            wrapper
                .option("--name")
                .map_or_else(of_package, |it| it.clone()),
        );
    }
    let command = str_field(&raw.fields, "command").unwrap_or_default();
    let args = Vec::from_iter(raw.fields.get("args").into_iter().flat_map(strings));
    let is_named_router = |word: &str| {
        let name = word.rsplit(['/', '\\']).next().unwrap_or_default();
        name == "mcp-router" || name == "mcp-router.exe"
    };
    // Behind a wrapper such as `env` or `cmd /c` it is an argument. A folder of that name is not.
    let wrapped = args.iter().flat_map(|argument| argument.split_whitespace());
    let is_router = std::env::current_exe().is_ok_and(|this| this == Path::new(command))
        || is_named_router(command)
        || command.split_whitespace().any(is_named_router)
        || wrapped
            .into_iter()
            .any(|word| is_named_router(word) && !Path::new(&with_home(word)).is_dir());
    if !is_router {
        return Role::Server;
    }
    let joined = args
        .iter()
        .find_map(|argument| argument.strip_prefix("--direct="));
    let separate = args
        .windows(2)
        .find(|pair| pair[0] == "--direct")
        .map(|pair| pair[1]);
    joined
        .or(separate)
        .map_or(Role::Search, |server| Role::Direct(server.to_owned()))
}

impl ClientFile {
    /// Reads the file's entries as they are now.
    pub fn entries(&self) -> Result<Vec<Entry>, EditorError> {
        self.entries_in(Draft::open(&self.path)?.document())
    }

    pub fn entries_in(&self, document: &Document) -> Result<Vec<Entry>, EditorError> {
        let mut entries = Vec::new();
        for mut raw in dialect::find_servers(document, self.client.dialect)? {
            self.anchor(&mut raw);
            let server = if document.is_ambiguous(&raw.place) {
                Err("its key is given twice; keep one".to_owned())
            } else {
                self.validate(&raw)
            };
            let written = document.get(&raw.place).cloned().unwrap_or_default();
            entries.push(Entry {
                role: role_of(&raw, &written),
                launch: match &server {
                    Ok(server) => Some(CommandOrUrl::of(&server.entry)),
                    Err(_) => CommandOrUrl::of_fields(&raw.fields),
                },
                written,
                server,
                raw,
            });
        }
        Ok(entries)
    }

    /// Validates an entry as the only one of a config beside this file.
    pub fn validate(&self, raw: &RawEntry) -> Result<Arc<Server>, String> {
        if let Some(fault) = &raw.fault {
            return Err(fault.to_string());
        }
        let alone = json!({ "mcpServers": { "entry": raw.fields } }).to_string();
        let reason = match Config::parse(&self.path.with_extension("json"), alone) {
            Err(error) => error.to_string(),
            Ok(config) => match config.servers.first().map(|(_, it)| (it, &it.fault)) {
                Some((_, Some(fault))) => fault.to_string(),
                Some((server, None)) => return Ok(Arc::clone(server)),
                None => "needs a `command` or a `url`".to_owned(),
            },
        };
        // The place that the reason starts with is in a file that was never written.
        Err(match reason.split_once("mcpServers.entry") {
            Some((_, rest)) => rest.trim_start_matches(['.', ':', ' ']).to_owned(),
            None => reason,
        })
    }

    /// Makes relative paths mean from the router's config what they meant here.
    fn anchor(&self, raw: &mut RawEntry) {
        let server_folder = self.client.server_folder;
        if let Some(project) = &self.project {
            raw.offer_only_in(project);
            if server_folder != ServerFolder::Current {
                raw.run_in(project);
            }
            return;
        }
        // An entry for one project in the user's file has been anchored there.
        if raw.place.first().is_some_and(|key| key == "projects") {
            return;
        }
        let beside_file = self.path.parent().unwrap_or(Path::new("."));
        let (base, searched) = match server_folder {
            ServerFolder::BesideFile => (beside_file.to_string_lossy(), beside_file),
            ServerFolder::OpenProject | ServerFolder::Current => (WORKSPACE.into(), Path::new("")),
        };
        let args = raw.fields.get("args").cloned().unwrap_or_default();
        if strings(&args).any(|word| dialect::is_relative_path(word, searched)) {
            raw.fields.entry("cwd").or_insert_with(|| json!(base));
        }
        raw.anchor_paths(&base);
    }
}
