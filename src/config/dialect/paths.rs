//! Keeps an entry's relative paths pointing at the same files when it moves to another config.

use std::path::Path;

use serde_json::{Value, json};

use super::raw_entry::RawEntry;
use crate::base::files::canonical;
use crate::config::entry::rewrite_templates;

/// Splits `--option=value` after its `=`. Any other argument is all value.
pub fn split_option(argument: &str) -> (&str, &str) {
    match argument.find('=') {
        Some(at) if argument.starts_with('-') => argument.split_at(at + 1),
        _ => ("", argument),
    }
}

/// Whether an argument is a path that depends on the folder that a server runs in.
///
/// It is one if it starts like one, or exists in `folder`. An empty `folder` is not searched.
pub fn is_relative_path(argument: &str, folder: &Path) -> bool {
    let (_, word) = split_option(argument);
    let prefixes = ["./", "../", ".\\", "..\\"];
    if word == "." || prefixes.iter().any(|prefix| word.starts_with(prefix)) {
        return true;
    }
    if word.is_empty() || folder.as_os_str().is_empty() {
        return false;
    }
    Path::new(word).is_relative() && folder.join(word).exists()
}

pub(super) fn is_home(folder: &Path) -> bool {
    std::env::home_dir().is_some_and(|home| canonical(&home) == canonical(folder))
}

impl RawEntry {
    /// Makes a local server run in `project`, wherever a window is within it.
    pub fn run_in(&mut self, project: &Path) {
        if self.fields.contains_key("command") {
            self.fields
                .entry("cwd")
                .or_insert(json!(project.to_string_lossy()));
        }
    }

    /// Offers the entry only in `project`, where its relative paths start.
    pub fn offer_only_in(&mut self, project: &Path) {
        let folder = project.to_string_lossy();
        let base_name = project.file_name().unwrap_or_default().to_string_lossy();
        rewrite_templates(&mut self.fields, &|_, text| {
            text.replace("${workspaceFolder}", &folder)
                .replace("${workspaceFolderBasename}", &base_name)
        });
        let mut workspaces = vec![folder.to_string()];
        // The home folder stands for itself, and not for the projects below it.
        if is_home(project) {
            workspaces.push("!~/*".to_owned());
        }
        self.fields.insert("workspaces".into(), json!(workspaces));
        self.anchor_paths(&folder);
    }

    /// Puts `base` before the paths that the router would otherwise look for beside its config.
    pub fn anchor_paths(&mut self, base: &str) {
        for key in ["cwd", "envFile"] {
            if let Some(Value::String(path)) = self.fields.get_mut(key) {
                anchor(path, base);
            }
        }
        let cwd = self.fields.get("cwd").and_then(Value::as_str);
        let cwd = cwd.unwrap_or(base).to_owned();
        if let Some(Value::String(command)) = self.fields.get_mut("command")
            && starts_with_path(command)
        {
            anchor(command, &cwd);
        }
    }
}

/// Whether a command line's program is a path, rather than a name to look up on `PATH`.
fn starts_with_path(command: &str) -> bool {
    let program = command.split(' ').next().unwrap_or_default();
    program.contains(['/', '\\'])
}

/// Puts `base` before `path`, unless that is absolute or may become so when it is expanded.
fn anchor(path: &mut String, base: &str) {
    if Path::new(path).is_absolute() || path.starts_with(['~', '$']) {
        return;
    }
    let rest = path.strip_prefix("./").unwrap_or(path);
    *path = if rest == "." {
        base.to_owned()
    } else {
        format!("{base}/{rest}")
    };
}
