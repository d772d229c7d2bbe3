//! Edits a config, ours or a client's, and leaves its comments, layout and other keys as they are.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use super::dialect::{self, Dialect};
use super::document::{ConfigError, Document, Format, Place, child_place};
use super::loader::Config;
use super::patch::{self, Change, ListChange, Patch};
use super::server::{Rule, check_name};
use crate::base::home::Home;
use crate::base::{Cause, Json, ToolId, cause, files};

const NO_SERVERS: &str = "# No servers yet.\n";
const SAVE_TRIES: u32 = 5;

/// Why an edit was refused.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum EditError {
    Config(#[from] ConfigError),
    BadName(Cause),
    Exists(String),
    Missing(String),
    KeptOff { id: ToolId, rule: Rule },
    Shape { path: PathBuf, reason: Cause },
}

impl EditError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Config(error) => error.cause(),
            Self::BadName(problem) => problem.clone(),
            Self::Exists(name) => cause!(
                "a server named `{name}` already exists; choose another name, or change it with --replace",
                name
            ),
            Self::Missing(name) => cause!("the config has no server named `{name}`", name),
            Self::KeptOff { id, rule } => cause!(
                "{id} stays off, because a pattern in `{rule}` covers it; change that in the config",
                id,
                rule
            ),
            Self::Shape { path, reason } => {
                cause!("{path}: cannot edit this file", path = path.display())
                    .because(reason.clone())
            }
        }
    }
}

/// A file, with edits that are not saved yet.
#[derive(Clone)]
pub struct Draft {
    path: PathBuf,
    original: Option<Arc<String>>,
    /// With the edits so far.
    document: Document,
    patches: Vec<Patch>,
    /// What stood at each edited place when the file was read.
    before: HashMap<Place, Option<Value>>,
}

/// Leaves out the text, which may hold credentials.
impl fmt::Debug for Draft {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Draft")
            .field("path", &self.path)
            .finish_non_exhaustive()
    }
}

/// Returns the text to start from, which is never blank: a reader takes a blank file for a save in
/// progress.
fn or_empty(path: &Path, text: Option<&Arc<String>>) -> Arc<String> {
    match text.filter(|text| !text.trim().is_empty()) {
        Some(text) => Arc::clone(text),
        None if Format::of(path) == Format::Json => Arc::new("{\n}\n".to_owned()),
        None => Arc::new(NO_SERVERS.to_owned()),
    }
}

impl Draft {
    /// Reads and parses the file at `path`. One that is missing or blank gives a draft with no keys.
    pub fn open(path: &Path) -> Result<Self, EditError> {
        let original = files::read_optional(path)
            .map_err(ConfigError::from)?
            .map(Arc::new);
        Ok(Self {
            path: path.to_owned(),
            document: Document::parse(path, or_empty(path, original.as_ref()))?,
            original,
            patches: Vec::new(),
            before: HashMap::new(),
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the text that was opened, or `None` if the file did not exist.
    pub fn original(&self) -> Option<&str> {
        self.original.as_ref().map(|text| text.as_str())
    }

    pub fn is_changed(&self) -> bool {
        self.before
            .iter()
            .any(|(place, before)| self.document.get(place) != before.as_ref())
    }

    /// Writes the text with the edits so far.
    pub fn text(&self) -> Result<String, EditError> {
        let original = self.original().filter(|text| !text.trim().is_empty());
        let patched = match Format::of(&self.path) {
            _ if self.patches.is_empty() => {
                return Ok(or_empty(&self.path, self.original.as_ref()).to_string());
            }
            Format::Json => patch::json(original.unwrap_or("{\n}\n"), &self.patches),
            Format::Toml => patch::toml(original.unwrap_or_default(), &self.patches),
        };
        let text = patched.map_err(|reason| self.cannot_edit(reason))?;
        Ok(if text.trim().is_empty() {
            NO_SERVERS.to_owned()
        } else {
            text
        })
    }

    /// Returns the values with the edits so far.
    pub fn document(&self) -> &Document {
        &self.document
    }

    pub fn into_document(self) -> Document {
        self.document
    }

    /// Validates the edited text as the router's config.
    pub fn config(&self) -> Result<Config, EditError> {
        Ok(Config::parse(&self.path, self.text()?)?)
    }

    /// Moves the edits onto the file as it is now. Refuses if another program has changed a value
    /// that they change.
    pub fn catch_up(&mut self) -> Result<(), EditError> {
        if self.is_current()? {
            return Ok(());
        }
        let mut fresh = Self::open(&self.path)?;
        if self
            .before
            .iter()
            .any(|(place, before)| fresh.document.get(place) != before.as_ref())
        {
            return Err(self.changed_meanwhile());
        }
        for patch in &self.patches {
            fresh.apply(patch.clone())?;
        }
        *self = fresh;
        Ok(())
    }

    /// Whether the file is still as it was read.
    pub fn is_current(&self) -> Result<bool, ConfigError> {
        Ok(files::read_optional(&self.path)?.as_deref() == self.original())
    }

    /// Replaces the file with `text`, unless another program has written it since it was read.
    /// Returns whether it did.
    pub fn replace_with(&self, text: &[u8]) -> Result<bool, EditError> {
        let is_current = |path: &Path| {
            files::read_optional(path).is_ok_and(|now| now.as_deref() == self.original())
        };
        Ok(files::write_durably_if(&self.path, text, is_current).map_err(ConfigError::from)?)
    }

    /// Writes the file, with what other programs have saved meanwhile.
    pub fn save(&mut self) -> Result<(), EditError> {
        self.save_with(|_, _| Ok(()))
    }

    /// Like `save`, and runs `prepare` with the new text before each try.
    pub fn save_with<E: From<EditError>>(
        &mut self,
        mut prepare: impl FnMut(&Self, &str) -> Result<(), E>,
    ) -> Result<(), E> {
        for _ in 0..SAVE_TRIES {
            self.catch_up()?;
            let text = self.text()?;
            prepare(self, &text)?;
            if self.replace_with(text.as_bytes())? {
                return Ok(());
            }
        }
        Err(self.changed_meanwhile().into())
    }

    /// Sets the value at `place`, making its parents; `None` removes it.
    pub fn put(&mut self, place: &[String], value: Option<&Value>) -> Result<(), EditError> {
        if !place.is_empty() && self.document.get(place) == value {
            return Ok(());
        }
        self.change(place, value.cloned().map_or(Change::Remove, Change::Set))
    }

    /// Adds a string to the list at `place`, or removes one.
    pub(super) fn change_list(
        &mut self,
        place: &[String],
        change: ListChange,
    ) -> Result<(), EditError> {
        self.change(place, Change::List(change))
    }

    fn change(&mut self, place: &[String], change: Change) -> Result<(), EditError> {
        let Some((key, parents)) = place.split_last() else {
            return Err(self.cannot_edit(cause!("its server has no name to be found by")));
        };
        self.apply(Patch {
            parents: parents.to_vec(),
            key: key.clone(),
            change,
        })
    }

    fn apply(&mut self, patch: Patch) -> Result<(), EditError> {
        let place = child_place(&patch.parents, &patch.key);
        let is_noted = (1..=place.len()).any(|length| self.before.contains_key(&place[..length]));
        if !is_noted {
            let before = self.document.get(&place).cloned();
            self.before.insert(place, before);
        }
        patch::tree(&mut self.document.root, &patch).map_err(|reason| self.cannot_edit(reason))?;
        self.patches.push(patch);
        Ok(())
    }

    /// Returns where a new server of this name goes.
    pub fn place_for(&self, name: &str) -> Place {
        // Only these two maps will do. Those of other clients would give our keys another meaning,
        // and at the top level the name may be a setting's.
        let servers = self.document.get(&["servers"]).and_then(Value::as_object);
        let map = if servers.is_some_and(|it| !it.is_empty()) {
            "servers"
        } else {
            "mcpServers"
        };
        vec![map.to_owned(), name.to_owned()]
    }

    /// Fails if the file is one entry with no name, which a second server would hide.
    pub fn check_room(&self) -> Result<(), EditError> {
        let entries = dialect::find_servers(&self.document, Dialect::Unknown)?;
        if entries.iter().any(|entry| entry.place.is_empty()) {
            return Err(self.cannot_edit(cause!(
                "it holds one server with no name; put that under \"mcpServers\" first"
            )));
        }
        Ok(())
    }

    /// Adds a server whose `entry` is in the router's own keys. Rules that the config has for the
    /// name are kept.
    pub fn add_server(&mut self, name: &str, entry: Json) -> Result<(), EditError> {
        check_name(name).map_err(EditError::BadName)?;
        if self.config()?.servers.contains_key(name) {
            return Err(EditError::Exists(name.to_owned()));
        }
        self.replace_server(name, entry)
    }

    /// Changes how a server is started, or adds it. Its other keys stay, unless `entry` has them.
    pub fn replace_server(&mut self, name: &str, entry: Json) -> Result<(), EditError> {
        check_name(name).map_err(EditError::BadName)?;
        self.check_room()?;
        match self.place_of(name) {
            Ok(place) => self.replace_launch(&place, entry)?,
            Err(_) => self.put(&self.place_for(name), Some(&entry.into()))?,
        }
        self.config().map(drop)
    }

    /// Gives the entry at `place` the keys of `entry`, and no other that says what to start.
    pub fn replace_launch(&mut self, place: &[String], entry: Json) -> Result<(), EditError> {
        for key in dialect::LAUNCH_KEYS
            .into_iter()
            .filter(|key| !entry.contains_key(*key))
        {
            self.put(&child_place(place, key), None)?;
        }
        entry
            .iter()
            .try_for_each(|(key, value)| self.put(&child_place(place, key), Some(value)))
    }

    /// Replaces the version at the end of one of a server's arguments.
    pub fn replace_version(
        &mut self,
        name: &str,
        position: usize,
        from: &str,
        to: &str,
    ) -> Result<(), EditError> {
        let place = child_place(&self.place_of(name)?, "args");
        let mut args = self.document.get(&place).cloned().unwrap_or_default();
        let Some(package) = args
            .get(position)
            .and_then(Value::as_str)
            .and_then(|it| it.strip_suffix(from))
        else {
            return Err(self.cannot_edit(cause!(
                "the `args` of `{name}` do not have {from}",
                name,
                from
            )));
        };
        args[position] = format!("{package}{to}").into();
        self.put(&place, Some(&args))
    }

    /// Removes a server's entry, wherever it stands.
    pub fn remove_server(&mut self, name: &str) -> Result<(), EditError> {
        self.put(&self.place_of(name)?, None)
    }

    /// Switches a server off or on. Fails if a list outside its entry keeps it off.
    pub fn set_disabled(&mut self, name: &str, disabled: bool) -> Result<(), EditError> {
        let place = self.place_of(name)?;
        let has = |key: &Place| self.document.get(key).is_some();
        let enabled_keys = dialect::ENABLED_KEYS.map(|key| child_place(&place, key));
        let enabled_keys = Vec::from_iter(enabled_keys.into_iter().filter(has));
        let disabled_key = child_place(&place, "disabled");
        let (has_enabled, has_disabled) = (!enabled_keys.is_empty(), has(&disabled_key));
        // A switch is flipped rather than removed, so that the comments on it stay.
        for key in &enabled_keys {
            self.put(key, Some(&Value::Bool(!disabled)))?;
        }
        if has_disabled || (disabled && !has_enabled) {
            self.put(&disabled_key, Some(&Value::Bool(disabled)))?;
        }
        if let Some(server) = self.config()?.entry_named(name)
            && server.entry.disabled != disabled
        {
            return Err(self.cannot_edit(cause!("a list in it switches `{name}` off", name)));
        }
        Ok(())
    }

    /// Finds a server's entry without validating it, so that a broken one can be removed.
    pub(super) fn place_of(&self, name: &str) -> Result<Place, EditError> {
        let entries = dialect::find_servers(&self.document, Dialect::Unknown)?;
        match entries.into_iter().find(|entry| entry.name == name) {
            Some(entry) => Ok(entry.place),
            None => Err(EditError::Missing(name.to_owned())),
        }
    }

    fn changed_meanwhile(&self) -> EditError {
        self.cannot_edit(cause!("another program changed it just now; try again"))
    }

    fn cannot_edit(&self, reason: Cause) -> EditError {
        EditError::Shape {
            path: self.path.clone(),
            reason,
        }
    }
}

/// Opens, changes and saves the router's config. Blocks while another writer does the same.
pub fn update(
    home: &Home,
    change: impl FnOnce(&mut Draft) -> Result<(), EditError>,
) -> Result<(), EditError> {
    let _turn = lock(home)?;
    let mut draft = Draft::open(home.config())?;
    let names = |draft: &Draft| {
        let entries = dialect::find_servers(draft.document(), Dialect::Unknown).unwrap_or_default();
        HashSet::<_>::from_iter(
            entries
                .into_iter()
                .filter(|it| it.fields.contains_key("command"))
                .map(|it| it.name),
        )
    };
    let before = names(&draft);
    change(&mut draft)?;
    draft.save()?;
    // What a sandboxed server kept is not for the next of its name.
    for removed in before.difference(&names(&draft)) {
        home.clear_sandbox_caches(removed);
    }
    Ok(())
}

/// Waits until no other command edits the router's config or a client's file.
pub fn lock(home: &Home) -> Result<std::fs::File, EditError> {
    Ok(files::lock(&home.run_file("edit")).map_err(ConfigError::from)?)
}
