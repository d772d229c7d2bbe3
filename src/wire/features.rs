//! The optional features of a client that a server is told of in its handshake.

use serde_json::{Value, json};

use super::{extension, into_object};
use crate::base::Json;

/// Where each feature stands in a client's capabilities.
const PLACES: [&[&str]; 6] = [
    &["elicitation", "form"],
    &["elicitation", "url"],
    &["sampling"],
    &["sampling", "tools"],
    &["sampling", "context"],
    &["extensions", extension::APPS],
];
const FORMS: u8 = 1 << 0;
const APPS: u8 = 1 << 5;

/// A set of features, with one bit for each of [`PLACES`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ClientFeatures(u8);

impl ClientFeatures {
    /// Reads the capabilities that a client has declared.
    pub fn of(declared: &Value) -> Self {
        let mut bits = 0;
        for (position, place) in PLACES.iter().enumerate() {
            if place
                .iter()
                .fold(declared, |value, key| &value[key])
                .is_object()
            {
                bits |= 1 << position;
            }
        }
        // Elicitation with no mode means forms.
        if declared["elicitation"].is_object() && declared["elicitation"].get("url").is_none() {
            bits |= FORMS;
        }
        Self(bits)
    }

    /// Returns the capabilities that declare these features.
    pub fn capabilities(self) -> Json {
        let mut declared = json!({});
        for (position, place) in PLACES.iter().enumerate() {
            if self.0 & (1 << position) != 0 {
                *place
                    .iter()
                    .fold(&mut declared, |value, key| &mut value[key]) = json!({});
            }
        }
        if self.has_apps() {
            declared["extensions"][extension::APPS]["mimeTypes"] =
                json!(["text/html;profile=mcp-app"]);
        }
        into_object(declared)
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub fn includes(self, other: Self) -> bool {
        self.union(other) == self
    }

    pub fn count(self) -> u32 {
        self.0.count_ones()
    }

    /// Whether the client shows MCP Apps.
    pub fn has_apps(self) -> bool {
        self.0 & APPS != 0
    }
}
