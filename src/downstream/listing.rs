//! What a server offers: its tools, prompts and resources, and what it says of itself.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::config::TransportKind;
use crate::wire::Revision;

/// What a server offers. Definitions stay text, which takes a fraction of the memory of a tree.
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub revision: Revision,
    pub transport: TransportKind,
    /// `None` in a listing that the first release cached.
    #[serde(default)]
    pub server_info: Option<Value>,
    pub capabilities: Value,
    pub instructions: Option<String>,
    pub tools: Vec<Arc<RawValue>>,
    pub prompts: Vec<Arc<RawValue>>,
    pub resources: Vec<Arc<RawValue>>,
    pub templates: Vec<Arc<RawValue>>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

impl Listing {
    /// Makes the listing of a server that offers nothing.
    pub fn empty(revision: Revision, transport: TransportKind) -> Self {
        Self {
            revision,
            transport,
            server_info: None,
            capabilities: Value::Null,
            instructions: None,
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            warnings: Vec::new(),
        }
    }
}
