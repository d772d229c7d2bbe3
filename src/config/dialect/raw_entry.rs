//! A server's entry between being found in a file and being validated.

use std::fmt;

use serde_json::Value;

use crate::base::{Cause, Json};
use crate::config::document::Place;

/// A server's entry in the router's own keys, still as untyped JSON.
#[derive(Clone)]
pub struct RawEntry {
    pub name: String,
    /// Where it stands in the file. Empty if the whole file is this entry.
    pub place: Place,
    pub fields: Json,
    /// Warnings: a key, and what became of it.
    pub notes: Vec<(&'static str, Cause)>,
    /// Why the router cannot run it.
    pub fault: Option<Cause>,
}

impl RawEntry {
    /// Switches the server off.
    pub(super) fn disable(&mut self) {
        self.fields.insert("disabled".into(), true.into());
    }

    /// Appends `more` to the list under `key`, making the list if there is none.
    ///
    /// If either is not a list, that one is kept, so that validation reports it.
    pub(super) fn extend_list(&mut self, key: &str, more: Value) {
        match (self.fields.get_mut(key), more) {
            (Some(Value::Array(list)), Value::Array(more)) => list.extend(more),
            (None | Some(Value::Array(_)), more) => {
                self.fields.insert(key.into(), more);
            }
            (Some(_), _) => {}
        }
    }
}

/// Leaves out the fields, which may hold credentials.
impl fmt::Debug for RawEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RawEntry")
            .field("name", &self.name)
            .field("place", &self.place)
            .field("notes", &self.notes)
            .field("fault", &self.fault)
            .finish_non_exhaustive()
    }
}
