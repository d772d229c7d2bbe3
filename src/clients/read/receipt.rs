//! Receipts: what `install` changed in each client's file, and how `uninstall` undoes it.
//!
//! They are user data, kept in the home's `installs/`. Every later release must read them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::form;
use crate::base::files::{self};
use crate::base::home::Home;
use crate::base::{Env, digest};
use crate::clients::error::EditorError;
use crate::clients::rules::rule::Rule;
use crate::config::edit::Draft;
use crate::config::{Package, Place};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The id of the client.
    pub client: String,
    pub path: PathBuf,
    /// Each place that was changed, with what stood there.
    pub replaced: Vec<(Place, Option<Value>)>,
    /// The digest of the text that was written, while nothing but `install` has changed the file.
    written: Option<String>,
    /// The file before the first `install`; `None` if there was none.
    backup: Option<PathBuf>,
    /// Missing from the receipts of the first release, which had no modes.
    #[serde(default)]
    pub modes: Option<Modes>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Modes {
    pub moved: Vec<Moved>,
    /// The entries that were put behind `mcp-router run`, each with what it ran.
    pub wrapped: Vec<(Place, Package)>,
    /// The rules that the user has given up with `--mode search`, each as its file and its text.
    pub waived: BTreeSet<(PathBuf, String)>,
    /// The items that were added to lists.
    pub appended: Vec<(Place, Value)>,
    /// The variables that moved the client's files when it was installed.
    pub variables: Env,
}

/// An entry that now goes through the router.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Moved {
    pub place: Place,
    /// Its name in the router's config.
    pub server: String,
    pub is_direct: bool,
}

pub fn folder(home: &Home) -> PathBuf {
    home.root().join("installs")
}

fn path_for(home: &Home, file: &Path) -> PathBuf {
    folder(home).join(format!(
        "{}.json",
        digest(file.as_os_str().as_encoded_bytes())
    ))
}

fn read(path: &Path) -> Result<Option<Receipt>, EditorError> {
    let Some(text) = files::read_optional(path)? else {
        return Ok(None);
    };
    serde_json::from_str(&text).map_err(|_| EditorError::DamagedReceipt(path.to_owned()))
}

impl Receipt {
    /// Reads every receipt of a home. One that is damaged does not hide the others.
    pub fn all(home: &Home) -> Vec<Result<Self, EditorError>> {
        let entries = std::fs::read_dir(folder(home)).into_iter().flatten();
        let mut paths = BTreeSet::from_iter(entries.flatten().map(|entry| entry.path()));
        paths.retain(|path| path.extension().is_some_and(|it| it == "json"));
        let receipts = paths.iter().map(|path| read(path));
        receipts.filter_map(Result::transpose).collect()
    }

    /// Reads the receipt for a file, or makes an empty one.
    pub fn for_file(home: &Home, client: &str, file: &Path) -> Result<Self, EditorError> {
        Ok(read(&path_for(home, file))?.unwrap_or_else(|| Self::empty(client, file)))
    }

    pub fn empty(client: &str, file: &Path) -> Self {
        Self {
            client: client.to_owned(),
            path: file.to_owned(),
            ..Self::default()
        }
    }

    pub fn moved(&self, place: &[String]) -> Option<&Moved> {
        self.modes
            .as_ref()?
            .moved
            .iter()
            .find(|moved| moved.place == place)
    }

    /// Notes that an entry has moved, and how it was written before.
    pub fn note_move(&mut self, moved: Moved, original: &Value) {
        self.forget(&moved.place);
        let change = (moved.place.clone(), Some(original.clone()));
        self.replaced.push(change);
        self.modes.get_or_insert_default().moved.push(moved);
    }

    /// Whether the user has given up a rule with `--mode search`.
    pub fn waives(&self, rule: &Rule) -> bool {
        let key = (rule.file.clone(), rule.text.clone());
        let modes = self.modes.as_ref();
        modes.is_some_and(|modes| modes.waived.contains(&key))
    }

    /// Whether a change at `place`, or at a key above it, has been noted.
    pub fn covers(&self, place: &[String]) -> bool {
        self.replaced
            .iter()
            .any(|(earlier, _)| place.starts_with(earlier))
    }

    /// Forgets the change at a place.
    pub fn forget(&mut self, place: &[String]) {
        self.replaced
            .retain(|(earlier, _)| !earlier.starts_with(place));
        if let Some(modes) = &mut self.modes {
            modes.moved.retain(|moved| moved.place != place);
            modes.wrapped.retain(|(wrapped, _)| wrapped != place);
        }
    }

    /// Puts the servers' own entries back into a draft of the file. Returns the places at which
    /// the user has since put something else.
    ///
    /// A direct entry gets its old launch, and keeps the keys and variables added since.
    pub fn restore_entries(&self, draft: &mut Draft) -> Result<Vec<Place>, EditorError> {
        let mut taken = Vec::new();
        for (place, before) in &self.replaced {
            let Some(before @ Value::Object(_)) = before else {
                continue;
            };
            let was_kept = form::starts_router(before)
                || self.moved(place).is_some_and(|moved| moved.is_direct);
            match &draft.document().get(place).cloned() {
                // The user has removed it.
                None if was_kept => {}
                None => draft.put(place, Some(before))?,
                Some(now) if form::starts_router(now) => {
                    draft.put(place, Some(&form::restored(now, before)))?;
                }
                Some(now) if now == before => {}
                Some(_) => taken.push(place.clone()),
            }
        }
        Ok(taken)
    }

    /// Notes that the file is to go from `original` to `text`, and where `original` is kept.
    pub fn note_write(
        &mut self,
        earlier: &Self,
        original: Option<&str>,
        text: &str,
        backup: Option<PathBuf>,
    ) {
        let is_first =
            earlier.written.is_none() && earlier.backup.is_none() && !earlier.has_changes();
        if is_first {
            self.backup = backup;
        }
        let is_untouched =
            is_first || (self.written.is_some() && self.written == original.map(digest));
        self.written = is_untouched.then(|| digest(text));
    }

    /// Notes that the first backup no longer has the servers' current definitions.
    pub fn outdate_backup(&mut self) {
        self.written = None;
    }

    /// Returns the file before the first change, if nothing else has changed it since: where it is
    /// kept, or `None` if there was no file.
    pub fn exact_original(&self, text: Option<&str>) -> Option<Option<&Path>> {
        (self.written.is_some() && self.written == text.map(digest))
            .then_some(self.backup.as_deref())
    }

    /// Returns where it is kept.
    pub fn location(&self, home: &Home) -> PathBuf {
        path_for(home, &self.path)
    }

    pub fn has_changes(&self) -> bool {
        !self.replaced.is_empty()
            || self
                .modes
                .as_ref()
                .is_some_and(|it| !it.appended.is_empty() || !it.wrapped.is_empty())
    }
}
