//! Resolving and starting servers inside a command, with no daemon.

use std::sync::Arc;

use super::{Invocation, Outcome};
use crate::base::current_env;
use crate::base::files::as_workspace;
use crate::base::home::Home;
use crate::base::net::Network;
use crate::config::Server;
use crate::daemon::Status;
use crate::downstream::{self, Listing, StartError};
use crate::ipc::ControlRequest;
use crate::launch::variables::VariableSources;
use crate::launch::{Launch, LaunchError, LoginShell};
use crate::platform::Spawner;
use crate::platform::processes;
use crate::reports::servers::ServerRow;
use crate::secrets::Vault;

pub struct Trial {
    home: Home,
    spawner: Spawner,
    shell: LoginShell,
    pub sources: VariableSources,
    /// The servers that the daemon has a process of.
    running: Vec<ServerRow>,
    /// Those of all other processes.
    command_lines: Vec<String>,
}

/// Runs a command's asynchronous work to its end.
pub fn block_on<T>(work: impl Future<Output = T>) -> Outcome<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    Ok(runtime.block_on(work))
}

impl Invocation {
    /// Returns this command's variables and folder, as a window would bring them.
    pub fn variable_sources(&self) -> Outcome<VariableSources> {
        let directory = std::env::current_dir()?;
        Ok(VariableSources {
            workspace: as_workspace(&directory).map(Into::into),
            directory: Some(directory),
            ..VariableSources::new(
                Arc::new(current_env()),
                &self.home,
                Vault::secrets(&self.home),
            )
        })
    }

    /// Returns the proxies and certificates of this command, or else of the login shell.
    pub fn network(&self) -> Outcome<Network> {
        self.trial(async |trial| {
            trial.shell.settled().await;
            trial.shell.behind(trial.sources.clone()).network()
        })
    }

    /// Lets `work` start servers. Nothing that it started is left when this returns.
    pub fn trial<T>(&self, work: impl AsyncFnOnce(&Trial) -> T) -> Outcome<T> {
        self.home.create()?;
        let spawner = Spawner::new(&self.program);
        let sources = self.variable_sources()?;
        let status = self
            .running_daemon()
            .ok()
            .flatten()
            .and_then(|mut it| it.control::<Status>(ControlRequest::Status {}).ok());
        let mut rows = status.map(|it| it.overview.servers).unwrap_or_default();
        rows.retain(|row| !row.process_ids.is_empty());
        let known = Vec::from_iter(rows.iter().flat_map(|row| row.process_ids.clone()));
        let trial = Trial {
            command_lines: processes::command_lines(&known),
            running: rows,
            home: self.home.clone(),
            shell: LoginShell::new(spawner.clone()),
            spawner,
            sources,
        };
        let outcome = block_on(async {
            trial.shell.refresh();
            let outcome = work(&trial).await;
            trial.shell.wait_before_exit().await;
            outcome
        })?;
        trial.spawner.finish();
        Ok(outcome)
    }
}

impl Trial {
    pub async fn resolve(&self, server: &Arc<Server>) -> Result<Launch, LaunchError> {
        self.shell.resolve(server, self.sources.clone()).await
    }

    /// Returns what the daemon says of a server, if it has a process of it.
    pub fn running_row(&self, server: &Server) -> Option<&ServerRow> {
        self.running.iter().find(|row| row.name == server.name)
    }

    /// Whether a copy of a local server runs outside the router.
    pub fn runs_elsewhere(&self, launch: &Launch) -> bool {
        launch.is_among(&self.command_lines)
    }

    pub async fn start(&self, server: &Server, launch: &Launch) -> Result<Listing, StartError> {
        downstream::try_once(server, launch, &self.home, &self.spawner).await
    }
}
