//! A server's `sandbox` key: what the user grants it, as written and for one window.
//!
//! Doc comments on the types that derive `JsonSchema` become the schema's descriptions.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::launch::variables::{VariableError, VariableSources};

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

/// The grants of one instance.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Confinement {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Whether the entry names a `cwd`. Otherwise a folder that is not granted is no error.
    pub needs_cwd: bool,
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

impl Confinement {
    /// Expands a server's grants for a window. `None` if it has no sandbox.
    pub fn of(
        server: &crate::config::Server,
        sources: &VariableSources,
    ) -> Result<Option<Self>, VariableError> {
        let Some(mut grants) = server.entry.grants() else {
            return Ok(None);
        };
        if server.entry.is_confined_to_workspace() && sources.workspace.is_none() {
            grants.write.clear();
        }
        let expand = |templates: &[String]| {
            let mut paths = Vec::new();
            for template in templates {
                let path = sources.expand(template, &server.folder)?;
                // An empty variable must not grant the config's folder.
                if !path.is_empty() {
                    paths.push(server.folder.join(path));
                }
            }
            Ok::<_, VariableError>(paths)
        };
        Ok(Some(Self {
            read: expand(&grants.read)?,
            write: expand(&grants.write)?,
            network: grants.network,
            needs_cwd: server.entry.cwd.is_some(),
        }))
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
