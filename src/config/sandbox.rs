//! A server's `sandbox` key: what the user grants it.
//!
//! Doc comments on the types that derive `JsonSchema` become the schema's descriptions.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const WORKSPACE: &str = "${workspaceFolder}";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Sandbox {
    /// true grants the window's workspace and the network.
    Workspace(bool),
    Custom(Grants),
}

// What a sandboxed server may reach, with variables unexpanded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// Files and folders that it may read.
    pub read: Vec<String>,
    /// Files and folders that it may read and change.
    pub write: Vec<String>,
    /// false cuts it off from every network, this machine's own ports included.
    pub network: bool,
}

impl Default for Grants {
    fn default() -> Self {
        Self {
            read: Vec::new(),
            write: Vec::new(),
            network: true,
        }
    }
}

impl Sandbox {
    /// Returns what it grants, or `None` if it is switched off.
    pub fn grants(&self) -> Option<Grants> {
        match self {
            Self::Workspace(false) => None,
            Self::Workspace(true) => Some(Grants {
                write: vec![WORKSPACE.to_owned()],
                ..Grants::default()
            }),
            Self::Custom(grants) => Some(grants.clone()),
        }
    }
}

impl fmt::Display for Grants {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        for (verb, paths) in [("reads", &self.read), ("writes", &self.write)] {
            if !paths.is_empty() {
                parts.push(format!("{verb} {}", paths.join(", ")));
            }
        }
        if parts.is_empty() {
            parts.push("no files".to_owned());
        }
        let network = if self.network { "on" } else { "off" };
        write!(
            formatter,
            "sandboxed ({}; network {network})",
            parts.join("; ")
        )
    }
}
