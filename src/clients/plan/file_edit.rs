//! The planned changes to one of a client's files, and the receipt that will undo them.

use std::path::Path;

use serde_json::{Value, json};

use super::approvals::SettingsChange;
use crate::clients::error::EditorError;
use crate::clients::read::receipt::Receipt;
use crate::clients::read::survey::Placement;
use crate::config::Place;
use crate::config::edit::Draft;

/// What becomes of one server's entry.
pub struct Outcome {
    /// As its client knows it.
    pub name: String,
    pub placement: Placement,
    pub reason: String,
    /// Its name in the router's config, unless it stays in place.
    pub server: Option<String>,
    /// What will differ from before.
    pub warnings: Vec<String>,
}

/// The planned changes to one file.
pub struct FileEdit {
    pub outcomes: Vec<Outcome>,
    /// What else changes in the file, or needs to be known.
    pub notes: Vec<String>,
    /// Whether the file will have a search entry.
    pub has_search_entry: bool,
    pub draft: Draft,
    pub receipt: Receipt,
    /// The receipt as it was read.
    pub earlier: Receipt,
}

impl FileEdit {
    /// Opens the file that a receipt is for. Fails if it cannot be parsed.
    pub fn new(receipt: Receipt) -> Result<Self, EditorError> {
        let draft = Draft::open(&receipt.path)?;
        Ok(Self {
            outcomes: Vec::new(),
            notes: Vec::new(),
            has_search_entry: false,
            draft,
            earlier: receipt.clone(),
            receipt,
        })
    }

    pub fn path(&self) -> &Path {
        self.draft.path()
    }

    pub fn changes_anything(&self) -> bool {
        self.draft.is_changed() || self.receipt != self.earlier
    }

    /// Returns the value at a place, with the changes so far.
    pub fn get(&self, place: &[String]) -> Option<Value> {
        self.draft.document().get(place).cloned()
    }

    /// Sets or removes a value without a note in the receipt.
    pub fn write(&mut self, place: &[String], value: Option<&Value>) -> Result<(), EditorError> {
        Ok(self.draft.put(place, value)?)
    }

    /// Sets a value, and notes what stood there unless an earlier change has.
    pub fn set(&mut self, place: &[String], value: &Value) -> Result<(), EditorError> {
        let before = self.get(place);
        if before.as_ref() != Some(value) && !self.receipt.covers(place) {
            self.receipt.replaced.push((place.to_vec(), before));
        }
        self.write(place, Some(value))
    }

    /// Adds an item to a list, making the list if there is none.
    pub fn append(&mut self, place: &Place, item: Value) -> Result<(), EditorError> {
        let Value::Array(mut items) = self.get(place).unwrap_or(json!([])) else {
            return Ok(());
        };
        if !items.contains(&item) {
            items.push(item.clone());
            self.write(place, Some(&items.into()))?;
            let modes = self.receipt.modes.get_or_insert_default();
            modes.appended.push((place.clone(), item));
        }
        Ok(())
    }

    /// Makes changes outside the entries. A value that the user has set stays. Returns false if
    /// the file has no room for one.
    pub fn change_settings(&mut self, changes: Vec<SettingsChange>) -> Result<bool, EditorError> {
        for change in changes {
            let (SettingsChange::Append(place, _) | SettingsChange::Set(place, _)) = &change;
            if self.get(&place[..1]).is_some_and(|it| !it.is_object()) {
                return Ok(false);
            }
            match change {
                SettingsChange::Append(place, item) => self.append(&place, item)?,
                SettingsChange::Set(place, value) => {
                    if self.get(&place).is_none() {
                        self.set(&place, &value)?;
                    }
                }
            }
        }
        Ok(true)
    }
}
