//! What the router says of itself in a handshake: its own name, or in direct mode the server's.

use serde_json::{Value, json};

use crate::base::{Json, object};
use crate::downstream::Listing;
use crate::wire::{self, Revision, RpcError, extension};

pub(super) struct Identity {
    /// The newest revision to offer.
    pub revision: Revision,
    pub server_info: Value,
    capabilities: Value,
    instructions: Option<String>,
}

impl Identity {
    /// Describes a server as it described itself, if it has been listed.
    pub fn of_server(name: &str, listing: Option<&Listing>) -> Self {
        let mut server_info = wire::into_object(listing.and_then(|it| it.server_info.clone()));
        // Clients insist on both, and some servers give neither.
        server_info.entry("name").or_insert_with(|| json!(name));
        server_info.entry("version").or_insert_with(|| json!(""));
        Self {
            revision: listing.map_or(Revision::LAST_HANDSHAKE, |listing| listing.revision),
            server_info: server_info.into(),
            capabilities: wire::into_object(listing.map(|it| it.capabilities.clone())).into(),
            instructions: listing.and_then(|listing| listing.instructions.clone()),
        }
    }

    pub fn of_router(instructions: String) -> Self {
        Self {
            revision: Revision::STATELESS,
            server_info: wire::implementation(),
            capabilities: json!({
                "tools": { "listChanged": true },
                "prompts": { "listChanged": true },
                "resources": { "listChanged": true, "subscribe": true },
                "completions": {},
                "logging": {},
                "extensions": { extension::TASKS: {} },
            }),
            instructions: Some(instructions),
        }
    }

    /// Picks the revision for a handshake in which the client offers `offered`.
    pub fn agreed_revision(&self, offered: Option<Revision>) -> Revision {
        let newest = self.revision.min(Revision::LAST_HANDSHAKE);
        offered.map_or(newest, |offered| offered.min(newest))
    }

    /// Answers `initialize`.
    pub fn initialize_result(mut self, agreed: Revision) -> Json {
        // That extension needs the stateless revision.
        if let Value::Object(capabilities) = &mut self.capabilities
            && let Some(Value::Object(extensions)) = capabilities.get_mut("extensions")
            && extensions.shift_remove(extension::TASKS).is_some()
            && extensions.is_empty()
        {
            capabilities.shift_remove("extensions");
        }
        let result = object! {
            "protocolVersion": agreed,
            "capabilities": self.capabilities,
            "serverInfo": self.server_info,
        };
        self.with_instructions(result)
    }

    /// Answers `server/discover`. A server that needs a handshake refuses it, as it would without
    /// the router, and the client falls back to `initialize`.
    pub fn discover_result(self) -> Result<Json, RpcError> {
        if !self.revision.is_stateless() {
            return Err(wire::unknown_method(wire::Method::Discover.as_str()));
        }
        let result = object! {
            "supportedVersions": Revision::NEWEST_FIRST,
            "capabilities": self.capabilities,
        };
        Ok(self.with_instructions(result))
    }

    fn with_instructions(self, mut result: Json) -> Json {
        if let Some(instructions) = self.instructions {
            result.insert("instructions".into(), instructions.into());
        }
        result
    }
}
