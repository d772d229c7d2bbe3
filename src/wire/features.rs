//! What a server is told about its client.

use serde_json::{Value, json};

use super::{extension, implementation, into_object};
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

/// Who a server's client is, and what it can do apart from roots.
#[derive(Debug, Clone, PartialEq)]
pub struct Introduction {
    pub client_info: Value,
    pub capabilities: Json,
    /// Whether the server talks to the client itself, so that all that it may send is passed on.
    pub is_verbatim: bool,
}

impl Introduction {
    /// Introduces the router, with the features that it can pass on.
    pub fn of_router(features: ClientFeatures) -> Self {
        Self {
            client_info: implementation(),
            capabilities: features.capabilities(),
            is_verbatim: false,
        }
    }

    /// Introduces a client in its own words.
    pub fn of_client(client_info: Option<&Value>, declared: &Value) -> Self {
        let mut capabilities = into_object(declared.clone());
        capabilities.shift_remove("roots");
        Self {
            client_info: client_info.cloned().unwrap_or_else(implementation),
            capabilities,
            is_verbatim: true,
        }
    }
}

impl Default for Introduction {
    fn default() -> Self {
        Self::of_router(ClientFeatures::default())
    }
}

/// A set of features, with one bit for each of [`PLACES`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct ClientFeatures(u8);

impl ClientFeatures {
    pub const ALL: Self = Self((1 << PLACES.len()) - 1);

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

    /// Whether the client shows MCP Apps.
    pub fn has_apps(self) -> bool {
        self.0 & APPS != 0
    }
}
