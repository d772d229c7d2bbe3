//! Receipts: what `install` changed in each client's file, and how `uninstall` undoes it.
//!
//! They are user data, kept in the home's `installs/`. Every later release must read them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;
use crate::base::{Env, digest};
use crate::clients::error::EditorError;
use crate::clients::plan::router_entry::{self, SEARCH_ENTRY_NAME};
use crate::clients::read::rule::Rule;
use crate::config::Place;
use crate::config::edit::Draft;

#[derive(Clone, Default, Serialize, Deserialize)]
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

fn folder(home: &Home) -> PathBuf {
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

/// Copies a file into the home's `backups/`, and returns the copy. `None` if there is no file.
///
/// The copy is not put beside the file, which may hold credentials and stand in a repository.
pub fn back_up(home: &Home, label: &str, path: &Path) -> Result<Option<PathBuf>, FileError> {
    if !path.exists() {
        return Ok(None);
    }
    let content = std::fs::read(path).at(path)?;
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = format!("{label}-{time}-{}-{name}", &digest(&content)[..6]);
    let backup = home.root().join("backups").join(name);
    files::write_durably(&backup, &content)?;
    Ok(Some(backup))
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
        let empty = || Self {
            client: client.to_owned(),
            path: file.to_owned(),
            ..Self::default()
        };
        Ok(read(&path_for(home, file))?.unwrap_or_else(empty))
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
        }
    }

    /// Names the servers that `uninstall` would give back.
    pub fn restored_names(&self) -> Vec<&str> {
        let entries = self.replaced.iter().filter(|(_, before)| {
            before
                .as_ref()
                .is_some_and(|it| it.is_object() && !router_entry::starts_router(it))
        });
        entries
            .filter_map(|(place, _)| Some(place.last()?.as_str()))
            .collect()
    }

    /// Puts the servers' own entries back into a draft of the file. Returns the places at which
    /// the user has since put something else.
    ///
    /// A direct entry gets its old launch, and keeps the keys and variables added since.
    pub fn restore_entries(&self, draft: &mut Draft) -> Result<Vec<Place>, EditorError> {
        let document = draft.document()?;
        let mut taken = Vec::new();
        for (place, before) in &self.replaced {
            let Some(before @ Value::Object(_)) = before else {
                continue;
            };
            let was_kept = router_entry::starts_router(before)
                || self.moved(place).is_some_and(|moved| moved.is_direct);
            match document.get(place) {
                // The user has removed it.
                None if was_kept => {}
                None => draft.put(place, Some(before))?,
                Some(now) if router_entry::starts_router(now) => {
                    draft.put(place, Some(&router_entry::restored(now, before)))?;
                }
                Some(now) if now == before => {}
                Some(_) => taken.push(place.clone()),
            }
        }
        Ok(taken)
    }

    /// Saves the receipt and then the file, so that an interrupted install can still be undone.
    pub fn save_with(
        mut self,
        home: &Home,
        draft: &Draft,
        is_changed: bool,
    ) -> Result<(), EditorError> {
        let path = path_for(home, &self.path);
        if is_changed {
            let backup = back_up(home, &self.client, &self.path)?;
            let is_first = self.written.is_none()
                && self.backup.is_none()
                && !read(&path)?.is_some_and(|earlier| earlier.has_changes());
            if is_first {
                self.backup = backup;
            }
            let is_untouched = is_first || self.written == draft.original().map(digest);
            self.written = is_untouched.then(|| digest(draft.text()));
        }
        files::write_durably(&path, format!("{:#}", serde_json::json!(self)).as_bytes())?;
        if is_changed {
            draft.save()?;
        }
        Ok(())
    }

    fn has_changes(&self) -> bool {
        !self.replaced.is_empty()
            || self
                .modes
                .as_ref()
                .is_some_and(|it| !it.appended.is_empty())
    }

    /// Undoes the changes: byte for byte if nothing else has changed the file, and otherwise entry
    /// by entry. Returns the places at which the user's own later entry stays.
    pub fn undo(&self, home: &Home) -> Result<Vec<Place>, EditorError> {
        let mut draft = Draft::open(&self.path)?;
        back_up(home, &self.client, &self.path)?;
        let is_untouched = self.written.is_some() && self.written == draft.original().map(digest);
        let mut taken = Vec::new();
        match self.backup.as_ref().map(std::fs::read) {
            Some(Ok(original)) if is_untouched => files::write_durably(&self.path, &original)?,
            None if is_untouched => std::fs::remove_file(&self.path).at(&self.path)?,
            _ if !self.has_changes() => {}
            // The project or the client is gone.
            _ if !self.path.parent().is_some_and(Path::exists) => {}
            _ => {
                taken = self.restore_entries(&mut draft)?;
                self.undo_other_changes(&mut draft)?;
                draft.save()?;
            }
        }
        let receipt = path_for(home, &self.path);
        std::fs::remove_file(&receipt).at(&receipt)?;
        Ok(taken)
    }

    /// Removes what was added, such as the search entry, and restores single keys.
    fn undo_other_changes(&self, draft: &mut Draft) -> Result<(), EditorError> {
        for (place, item) in self.modes.iter().flat_map(|modes| &modes.appended) {
            remove_from_list(draft, place, |other| other == item)?;
        }
        for (place, before) in &self.replaced {
            let exists = draft.document()?.get(place).is_some();
            match before {
                Some(Value::Object(_)) => {}
                // The first release noted the whole list to which it added the router's name.
                Some(Value::Array(names)) => {
                    let is_ours = |name: &Value| self.has_added(name) && !names.contains(name);
                    remove_from_list(draft, place, is_ours)?;
                }
                Some(_) | None if exists => draft.put(place, before.as_ref())?,
                Some(_) | None => {}
            }
        }
        Ok(())
    }

    /// Whether this is the name of a search entry, which `--mode direct` may have removed since.
    fn has_added(&self, name: &Value) -> bool {
        name == SEARCH_ENTRY_NAME
            || self.replaced.iter().any(|(place, before)| {
                before.is_none() && place.last().is_some_and(|last| name == last)
            })
    }
}

fn remove_from_list(
    draft: &mut Draft,
    place: &[String],
    is_ours: impl Fn(&Value) -> bool,
) -> Result<(), EditorError> {
    if let Some(Value::Array(items)) = draft.document()?.get(place) {
        let theirs = items
            .iter()
            .filter(|item| !is_ours(item))
            .cloned()
            .collect();
        draft.put(place, Some(&theirs))?;
    }
    Ok(())
}
