//! Where things live. Every process that serves or reaches one config works out the same paths here.

use std::path::{Path, PathBuf};

use super::digest;
use super::files::{self, AtPath, FileError};
use crate::platform;

const DEFAULT_CONFIGS: [&str; 3] = ["config.json", "config.toml", "config/mcp-servers.toml"];

#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
    /// Where the config may be: the first that exists is read, and the first of all names the daemon.
    configs: Vec<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot find your home folder; set MCP_ROUTER_HOME")]
pub struct NoHome;

fn first_set(names: &[&str]) -> Option<PathBuf> {
    names
        .iter()
        .filter_map(std::env::var_os)
        .find(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Editors start commands without a shell, so a leading `~` arrives as it is.
fn without_tilde(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

impl Home {
    pub fn locate(config_flag: Option<PathBuf>) -> Result<Self, NoHome> {
        let root = first_set(&["MCP_ROUTER_HOME", "MCP_DATA_DIR"])
            .or_else(|| Some(std::env::home_dir()?.join(".mcp-router")))
            .ok_or(NoHome)?;
        let config = config_flag.or_else(|| first_set(&["MCP_ROUTER_CONFIG", "MCP_SERVERS_PATH"]));
        Ok(Self::at(
            &without_tilde(root),
            config.map(without_tilde).as_deref(),
        ))
    }

    pub fn at(root: &Path, config: Option<&Path>) -> Self {
        let root = files::canonical(root);
        let mut home = Self {
            configs: DEFAULT_CONFIGS.iter().map(|name| root.join(name)).collect(),
            root,
        };
        // Naming the default config must reach the same daemon as naming none.
        if let Some(config) = config
            .map(files::in_canonical_folder)
            .filter(|config| config != home.config())
        {
            home.configs = vec![config];
        }
        home
    }

    pub fn create(&self) -> Result<(), FileError> {
        for folder in [&self.root, &self.root.join("run")] {
            platform::create_private_dir(folder)
                .and_then(|()| platform::make_private(folder))
                .at(folder)?;
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether a process with no router variables and no flags finds this home.
    pub fn is_default(&self) -> bool {
        std::env::home_dir()
            .is_some_and(|home| files::canonical(&home.join(".mcp-router")) == self.root)
    }

    pub fn config(&self) -> &Path {
        self.configs
            .iter()
            .find(|path| path.exists())
            .unwrap_or(&self.configs[0])
    }

    pub fn config_candidates(&self) -> &[PathBuf] {
        &self.configs
    }

    /// The config, where it is not the home's default.
    pub fn named_config(&self) -> Option<&Path> {
        (self.configs.len() == 1).then(|| self.config())
    }

    pub fn database(&self) -> PathBuf {
        self.root.join("router.db")
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Downloaded models, shared by all homes.
    pub fn models(&self) -> PathBuf {
        dirs::cache_dir()
            .map_or_else(|| self.cache(), |cache| cache.join("mcp-router"))
            .join("models")
    }

    /// Tells apart the daemons of one home.
    pub fn daemon_id(&self) -> String {
        digest(self.configs[0].as_os_str().as_encoded_bytes())[..12].to_owned()
    }

    /// One of this daemon's run-time files: its locks, its socket, its start-up errors.
    pub fn run_file(&self, extension: &str) -> PathBuf {
        self.root
            .join("run")
            .join(format!("{}.{extension}", self.daemon_id()))
    }

    /// The socket or pipe.
    pub fn endpoint(&self) -> PathBuf {
        platform::endpoint(self.run_file("sock"), |path| digest(path))
    }
}
