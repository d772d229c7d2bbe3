//! The paths of the router's files. Every process that serves or reaches one config works out the
//! same ones here.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::digest;
use super::files::{self, AtPath, FileError};
use crate::platform;

/// Where a config is looked for within the home, in order.
const DEFAULT_CONFIGS: [&str; 3] = ["config.json", "config.toml", "config/mcp-servers.toml"];

/// Names the machine that `router.db` belongs to, in a home that several share.
const DATABASE_CLAIM: &str = "router.db.machine";

/// The router's own folder, usually `~/.mcp-router`, and the config that this process uses.
#[derive(Debug, Clone)]
pub struct Home {
    root: PathBuf,
    /// Where the config may be. The first that exists is read; the first of all names the daemon.
    configs: Vec<PathBuf>,
    /// Set where other machines may use the home too. A socket and SQLite's log work on only one.
    machine: Option<String>,
    /// Programs that run as administrator have a daemon of their own. Ordinary ones cannot open its
    /// pipe, and must not have it start servers for them.
    is_elevated: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot find your home folder; set MCP_ROUTER_HOME")]
pub struct NoHome;

/// Returns the value of the first of these environment variables that is set and not empty.
fn path_from_env(names: &[&str]) -> Option<PathBuf> {
    names
        .iter()
        .filter_map(std::env::var_os)
        .find(|value| !value.is_empty())
        .map(PathBuf::from)
}

/// Expands a leading `~`, which arrives as it is because editors start commands without a shell.
fn expand_tilde(path: PathBuf) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path,
    }
}

impl Home {
    /// The name of the default one, in the user's home.
    pub const DEFAULT_NAME: &str = ".mcp-router";

    /// Finds the home and the config from `--config`, the environment and the defaults.
    pub fn locate(config_flag: Option<PathBuf>) -> Result<Self, NoHome> {
        let root = path_from_env(&["MCP_ROUTER_HOME", "MCP_DATA_DIR"])
            .or_else(|| Some(std::env::home_dir()?.join(Self::DEFAULT_NAME)))
            .ok_or(NoHome)?;
        let config =
            config_flag.or_else(|| path_from_env(&["MCP_ROUTER_CONFIG", "MCP_SERVERS_PATH"]));
        let config = config.map(expand_tilde);
        Ok(Self::at(&expand_tilde(root), config.as_deref()))
    }

    /// Makes the home at `root`, with `config` in place of its default configs. Creates nothing.
    pub fn at(root: &Path, config: Option<&Path>) -> Self {
        let root = files::canonical(root);
        let mut home = Self {
            configs: DEFAULT_CONFIGS.iter().map(|name| root.join(name)).collect(),
            machine: platform::machine_sharing(&root).map(|id| digest(id)[..8].to_owned()),
            is_elevated: platform::is_elevated(),
            root,
        };
        // Naming the default config must reach the same daemon as naming none.
        if let Some(config) = config.map(files::in_canonical_folder)
            && config != home.config()
        {
            home.configs = vec![config];
        }
        home
    }

    /// Creates the home and its `run` folder, and closes them to other users.
    pub fn create(&self) -> Result<(), FileError> {
        for folder in [&self.root, &self.root.join("run")] {
            platform::create_private_dir(folder).at(folder)?;
            platform::make_private(folder).at(folder)?;
        }
        if let Some(machine) = &self.machine {
            // The first machine keeps the database that is there.
            let claim = self.root.join(DATABASE_CLAIM);
            match std::fs::File::create_new(&claim) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                created => created
                    .and_then(|mut it| it.write_all(machine.as_bytes()))
                    .at(&claim)?,
            }
        }
        Ok(())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether a process with no router variables and no flags finds this home.
    pub fn is_default(&self) -> bool {
        std::env::home_dir()
            .is_some_and(|home| files::canonical(&home.join(Self::DEFAULT_NAME)) == self.root)
    }

    /// Returns the folder with a note for each wrapped server that has run lately.
    pub fn wrapped_notes(&self) -> PathBuf {
        self.cache().join("wrapped")
    }

    /// Returns the config's path: the first candidate that exists, or else the first.
    pub fn config(&self) -> &Path {
        self.configs
            .iter()
            .find(|path| path.exists())
            .unwrap_or(&self.configs[0])
    }

    /// Returns every path at which the config may appear.
    pub fn config_candidates(&self) -> &[PathBuf] {
        &self.configs
    }

    /// Returns the config's path, if it is not the home's default.
    pub fn named_config(&self) -> Option<&Path> {
        (self.configs.len() == 1).then(|| self.config())
    }

    pub fn database(&self) -> PathBuf {
        let is_claimed_by_other = |machine: &&String| {
            files::read_text(&self.root.join(DATABASE_CLAIM)).is_ok_and(|owner| owner != **machine)
        };
        match self.machine.as_ref().filter(is_claimed_by_other) {
            Some(machine) => self.root.join(format!("router.db.{machine}")),
            None => self.root.join("router.db"),
        }
    }

    /// Returns the path of the cache of vectors, which is a database too.
    pub fn vectors(&self) -> PathBuf {
        self.cache()
            .join(format!("vectors{}.db", self.machine_suffix()))
    }

    fn machine_suffix(&self) -> String {
        self.machine
            .as_ref()
            .map(|it| format!("-{it}"))
            .unwrap_or_default()
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn logs(&self) -> PathBuf {
        self.root.join("logs")
    }

    /// Returns the path of a sandboxed server's caches, less the extension that names the package.
    pub fn sandbox_cache(&self, server: &str) -> PathBuf {
        let owner = digest(format!("{} {server}", self.daemon_id()));
        self.root.join("sandboxes").join(owner)
    }

    /// Deletes a sandboxed server's caches. Blocks.
    pub fn clear_sandbox_caches(&self, server: &str) {
        let own = self.sandbox_cache(server);
        let all = own.parent().into_iter().flat_map(Path::read_dir).flatten();
        for cache in all
            .flatten()
            .map(|it| it.path())
            .filter(|it| it.with_extension("") == own)
        {
            let _ = std::fs::remove_dir_all(cache);
        }
    }

    /// Returns the path of this daemon's log. Its earlier parts have `.1`, `.2` and so on appended.
    pub fn log_file(&self) -> PathBuf {
        self.logs()
            .join(format!("router-{}.log", self.daemon_name()))
    }

    /// Returns the folder of downloaded models, which all homes share.
    pub fn models(&self) -> PathBuf {
        let cache = match dirs::cache_dir() {
            Some(user_cache) => user_cache.join("mcp-router"),
            None => self.cache(),
        };
        cache.join("models")
    }

    /// Returns the id that tells apart the daemons of one home, one for each config.
    pub fn daemon_id(&self) -> String {
        digest(self.configs[0].as_os_str().as_encoded_bytes())[..12].to_owned()
    }

    /// Returns the path of one of this daemon's run-time files: a lock, its socket, its errors.
    pub fn run_file(&self, extension: &str) -> PathBuf {
        self.root
            .join("run")
            .join(format!("{}.{extension}", self.daemon_name()))
    }

    /// Returns what tells apart the files of daemons that may run at the same time.
    fn daemon_name(&self) -> String {
        let rank = if self.is_elevated { "-admin" } else { "" };
        format!("{}{}{rank}", self.daemon_id(), self.machine_suffix())
    }

    /// Returns the path of the daemon's socket, or the name of its pipe.
    pub fn endpoint(&self) -> PathBuf {
        platform::endpoint(self.run_file("sock"), |path| digest(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn machines_that_share_a_home_keep_their_databases_and_sockets_apart() {
        let folder = tempfile::tempdir().unwrap();
        let local = Home::at(folder.path(), None);
        let [first, second] = ["one", "two"].map(|name| {
            let home = Home {
                machine: Some(name.to_owned()),
                ..local.clone()
            };
            home.create().unwrap();
            home
        });
        assert_eq!(first.database(), local.database());
        assert_ne!(first.database(), second.database());
        assert_ne!(first.run_file("lock"), second.run_file("lock"));
        assert_eq!(first.config(), second.config());
    }

    #[test]
    fn an_administrators_daemon_shares_the_data_and_nothing_else() {
        let folder = tempfile::tempdir().unwrap();
        let [ordinary, elevated] = [false, true].map(|is_elevated| Home {
            is_elevated,
            ..Home::at(folder.path(), None)
        });
        assert_eq!(ordinary.database(), elevated.database());
        assert_ne!(ordinary.endpoint(), elevated.endpoint());
        assert_ne!(ordinary.run_file("lock"), elevated.run_file("lock"));
        assert_ne!(ordinary.log_file(), elevated.log_file());
    }
}
