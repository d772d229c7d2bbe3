//! A command's connection to the daemon.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde_json::json;

use super::{CliError, Invocation, Outcome, output, terminal};
use crate::base::{Json, VERSION, current_env, text};
use crate::clients::{self, KeptCopy};
use crate::ipc::{self, ControlRequest, DaemonClient, Hello, IpcError};
use crate::reports::servers::ServerList;
use crate::session::ServerState;
use crate::stats::PERSON;
use crate::wire::{Method, Revision};

const POLL: Duration = Duration::from_millis(40);
/// What a script waits for one more server, once some tools are known. Those that npx must fetch
/// arrive close together.
const UNATTENDED_WAIT: Duration = Duration::from_secs(4);
/// Enough to load a model that is on disk and embed a few hundred tools.
const MODEL_WAIT: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, PartialEq)]
pub enum Awaited {
    Servers,
    /// However long they take, even with nobody watching.
    EveryServer,
    ServersAndModel,
}

impl Invocation {
    /// Starts the daemon if need be.
    pub fn connect(&self) -> Outcome<DaemonClient> {
        // A running daemon has its last good config. A new one would have nothing.
        if self.running_daemon()?.is_none() {
            if self.has_warned_of_config {
                return Err(CliError::Usage(
                    "no daemon can start until the config is fixed".into(),
                ));
            }
            self.config()?;
        }
        let kept = KeptCopy::of(&self.home);
        if kept.path.exists()
            && let Err(error) = kept.update(&self.program)
        {
            output::complain(
                "warning",
                format!("your clients keep an older build: {error}"),
            );
        }
        let mut client = ipc::reach(&self.home, &self.program, &Hello::of_command())?;
        self.keeper.borrow_mut().serve(&self.home, &client)?;
        let capabilities = if terminal::is_attended() {
            json!({ "elicitation": { "form": {}, "url": {} } })
        } else {
            json!({})
        };
        let name = match clients::client_of_shell(&current_env()) {
            Some(agent) => format!("{PERSON}:{agent}"),
            None => PERSON.to_owned(),
        };
        let client_info = json!({ "name": name, "version": VERSION });
        let revision = Revision::LAST_HANDSHAKE;
        let hello = json!({
            "protocolVersion": revision,
            "capabilities": capabilities,
            "clientInfo": client_info,
        });
        client.request::<Json>(Method::Initialize, hello, None)?;
        Ok(client)
    }

    /// Connects if a daemon is running, for requests that start no server here.
    pub fn running_daemon(&self) -> Outcome<Option<DaemonClient>> {
        match DaemonClient::connect(&self.home, &Hello::of_probe()) {
            Err(IpcError::NotRunning) => Ok(None),
            connected => Ok(Some(connected?.0)),
        }
    }

    /// Connects if a daemon is running. One of an older build is replaced first.
    pub fn current_daemon(&self) -> Outcome<Option<DaemonClient>> {
        self.running_daemon()?.map(|_| self.connect()).transpose()
    }

    /// Comes before a change to the config. An older daemon may ignore a new key, such as `sandbox`.
    pub fn replace_older_daemon(&self) -> Outcome {
        match self.current_daemon() {
            // The change may be the one that mends the config.
            Ok(_) | Err(CliError::Link(IpcError::BrokenConfig(_))) => Ok(()),
            Err(error) => Err(error),
        }
    }

    /// Makes the history file ready to be read. Reading may migrate it, which an older daemon
    /// could not follow.
    pub fn flush_history(&self) -> Outcome {
        self.home.create()?;
        if let Some(mut daemon) = self.current_daemon()? {
            daemon.control::<Json>(ControlRequest::Flush {})?;
        }
        Ok(())
    }

    /// Sends a request to the daemon, if one is running.
    pub fn tell_daemon(&self, request: ControlRequest) -> Outcome {
        if let Some(mut daemon) = self.running_daemon()? {
            daemon.control::<Json>(request)?;
        }
        Ok(())
    }
}

/// Waits out a cold start, with a progress bar at a terminal.
pub fn wait_until_ready(
    daemon: &mut DaemonClient,
    only: Option<&str>,
    awaited: Awaited,
) -> Outcome<ServerList> {
    let style = ProgressStyle::with_template("{spinner} {bar:20} {pos}/{len} {wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(0)
        .with_style(style)
        .with_finish(indicatif::ProgressFinish::AndClear);
    let (mut last_arrival, mut last_start, mut tools) = (Instant::now(), Instant::now(), 0);
    loop {
        let list: ServerList = daemon.control(ControlRequest::Servers {
            server: only.map(str::to_owned),
            for_search: awaited == Awaited::ServersAndModel,
        })?;
        if let Some(problem) = list
            .config_error
            .clone()
            .filter(|_| list.servers.is_empty())
        {
            return Err(CliError::Usage(problem));
        }
        // One that has failed before is being tried again, and that may go on.
        let starting = list
            .servers
            .iter()
            .filter(|row| row.state == ServerState::Starting && row.last_error.is_none());
        let names: Vec<_> = starting.map(|row| &*row.name).collect();
        if list.tools > tools {
            (last_arrival, tools) = (Instant::now(), list.tools);
        }
        let is_patient = io::stderr().is_terminal()
            || awaited == Awaited::EveryServer
            || list.tools == 0
            || last_arrival.elapsed() < UNATTENDED_WAIT;
        let model_work = list
            .search
            .detail
            .as_ref()
            .filter(|_| awaited == Awaited::ServersAndModel && list.search.state == "indexing");
        if !names.is_empty() && is_patient {
            last_start = Instant::now();
            bar.set_message(text::one_line(
                &format!("starting {}", names.join(", ")),
                200,
            ));
        } else if let Some(work) = model_work
            .filter(|work| !work.contains("downloading") && last_start.elapsed() < MODEL_WAIT)
        {
            bar.set_message(work.clone());
        } else {
            bar.finish_and_clear();
            model_work.inspect(|work| {
                output::complain("note", format!("search gets better shortly ({work})"))
            });
            return Ok(list);
        }
        bar.set_length(list.servers.len() as u64);
        bar.set_position((list.servers.len() - names.len()) as u64);
        std::thread::sleep(POLL);
    }
}
