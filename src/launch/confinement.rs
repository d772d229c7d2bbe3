//! What a server's `sandbox` key grants it in one window.

use std::path::PathBuf;

use super::variables::{VariableError, VariableSources};
use crate::config::Server;

/// The grants of one instance.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Confinement {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub network: bool,
    /// Whether the entry names a `cwd`. Otherwise a folder that is not granted is no error.
    pub needs_cwd: bool,
}

impl Confinement {
    /// Expands a server's grants for a window. `None` if it has no sandbox.
    pub(super) fn of(
        server: &Server,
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
