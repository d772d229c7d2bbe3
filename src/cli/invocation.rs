//! What every command starts from.

use std::cell::RefCell;
use std::path::PathBuf;

use super::{Outcome, output};
use crate::base::cause;
use crate::base::home::Home;
use crate::config::{self, Config};
use crate::ipc::Keeper;
use crate::secrets::scrub;

pub struct Invocation {
    pub home: Home,
    /// This binary. Looked up once, since an upgrade may replace the file.
    pub program: PathBuf,
    pub json: bool,
    pub has_warned_of_config: bool,
    /// Starts the servers of a command that is confined more than the daemon.
    pub keeper: RefCell<Keeper>,
}

impl Invocation {
    /// Prints `report` as JSON if that was asked for.
    pub fn print(&self, report: &impl serde::Serialize, for_people: impl FnOnce()) {
        if self.json {
            output::json(report)
        } else {
            for_people()
        }
    }

    /// Prints what a command has changed, if JSON was asked for.
    pub fn report_change(&self, report: &impl serde::Serialize) {
        self.print(report, || {});
    }

    /// Says so if the config cannot be loaded, since the user may think that a new rule holds.
    pub fn warn_of_broken_config(&mut self) {
        if let Err(error) = self.config() {
            let warning = format!(
                "the config has an error, so its latest changes and rules are not in force: {error}"
            );
            output::complain("warning", scrub(&warning));
            self.has_warned_of_config = true;
        }
    }

    /// The config as it is on disk. Only the default one may be missing.
    pub fn config(&self) -> Outcome<Config> {
        match Config::load(self.home.config()) {
            Err(config::ConfigError::File(error))
                if error.is_missing() && self.home.named_config().is_none() =>
            {
                Ok(Config::empty(self.home.config()))
            }
            loaded => {
                let mut config = loaded?;
                let hidden = self
                    .home
                    .config_candidates()
                    .iter()
                    .filter(|path| path.exists())
                    .skip(1);
                let warning = |path: &PathBuf| {
                    cause!(
                        "{path} is not read, as {other} exists",
                        path = path.display(),
                        other = config.path.display()
                    )
                };
                config.warnings.extend(hidden.map(warning));
                Ok(config)
            }
        }
    }
}
