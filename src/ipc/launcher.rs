//! Gets a daemon running, or stopped. Everything here blocks.
//!
//! The `start` lock lets one process at a time start a daemon. The daemon holds `lock` for life.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use super::client::{ANSWER_WAIT, DaemonClient, IpcError, within};
use super::control::ControlRequest;
use super::hello::Hello;
use crate::base::build::Build;
use crate::base::files::{self, AtPath};
use crate::base::home::Home;
use crate::base::{Json, text};
use crate::config::Config;
use crate::platform;

const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(1);

/// Connects, after starting a daemon if there is none or replacing an older one.
///
/// `program` is this binary.
pub fn reach(home: &Home, program: &Path, hello: &Hello) -> Result<DaemonClient, IpcError> {
    home.create()?;
    if let Some(client) = reach_running(home, hello)? {
        return Ok(client);
    }
    let _turn = files::lock(&home.run_file("start"))?;
    if let Some(client) = reach_running(home, hello)? {
        return Ok(client);
    }
    check_takeover(home)?;
    stop(home)?;
    // Through a process that exits at once, so that the daemon is in no tree that an editor kills.
    let mut launcher = own_command(home, program, "launch");
    platform::prepare_detached(&mut launcher);
    let launched = launcher.stderr(Stdio::piped()).output().at(program)?;
    match DaemonClient::connect_within(home, hello, PATIENCE) {
        Err(IpcError::NotRunning) => {
            Err(IpcError::NotStarted(startup_errors(home, &launched.stderr)))
        }
        outcome => outcome.map(|(client, _)| client),
    }
}

/// Connects to a daemon that is no older than this build, if one is running.
pub(super) fn reach_running(home: &Home, hello: &Hello) -> Result<Option<DaemonClient>, IpcError> {
    match DaemonClient::connect_within(home, hello, PATIENCE) {
        Ok((client, welcome)) => Ok((welcome.build >= Build::own()).then_some(client)),
        Err(IpcError::NotRunning) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Refuses to replace a daemon that serves its last good config, which a new one would not have.
fn check_takeover(home: &Home) -> Result<(), IpcError> {
    let is_running = DaemonClient::connect(home, &Hello::of_probe()).is_ok();
    if is_running && home.config().exists() {
        Config::load(home.config()).map_err(|error| IpcError::BrokenConfig(error.to_string()))?;
    }
    Ok(())
}

fn own_command(home: &Home, program: &Path, name: &str) -> Command {
    let mut command = Command::new(program);
    command.arg(name);
    if let Some(config) = home.named_config() {
        command.arg("--config").arg(config);
    }
    command
        .env("MCP_ROUTER_HOME", home.root())
        .env_remove("MCP_ROUTER_CONFIG")
        .env_remove("MCP_SERVERS_PATH");
    // The root, so that no project folder stays in use.
    command
        .current_dir(home.root().ancestors().last().unwrap_or(home.root()))
        .stdin(Stdio::null())
        .stdout(Stdio::null());
    command
}

fn startup_errors(home: &Home, of_launcher: &[u8]) -> String {
    let of_daemon = files::read_text(&home.run_file("stderr")).unwrap_or_default();
    let words =
        format!("{} {of_daemon}", String::from_utf8_lossy(of_launcher)).replace("error: ", "");
    if words.trim().is_empty() {
        "it gave no reason; see `mcp-router logs`".to_owned()
    } else {
        text::one_line(&words, 1000)
    }
}

/// Runs the launcher process: starts the daemon, and waits until it listens or has given up.
///
/// `is_rerun` is set in the second launcher that Windows may need.
pub fn launch(home: &Home, program: &Path, is_rerun: bool) -> Result<(), IpcError> {
    if !is_rerun && platform::rerun_outside_job("--rerun") {
        return Ok(());
    }
    platform::detach();
    let errors = home.run_file("stderr");
    let mut command = own_command(home, program, "daemon");
    platform::prepare_detached(&mut command);
    let mut daemon = command
        .arg("--on-demand")
        .stderr(File::create(&errors).at(&errors)?)
        .spawn()
        .at(program)?;
    let deadline = Instant::now() + PATIENCE;
    let endpoint = home.endpoint();
    while platform::connect(&endpoint).is_err()
        && daemon.try_wait()?.is_none()
        && Instant::now() < deadline
    {
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// How a daemon was ended, and its process id.
pub enum Stopped {
    Gently(u32),
    /// It did not answer, or did not leave.
    ByForce(u32),
}

/// Stops the daemon, and returns once it has gone. `None` if there was none.
pub fn stop(home: &Home) -> Result<Option<Stopped>, IpcError> {
    // Asked first, since on Windows a frozen daemon takes only one more connection.
    let listener = platform::listener_id(&home.endpoint());
    let id = match DaemonClient::connect(home, &Hello::of_probe()) {
        Ok((mut client, welcome)) => {
            let request = move || client.control::<Json>(ControlRequest::Stop {});
            let is_frozen = matches!(within(ANSWER_WAIT, request), Err(IpcError::Frozen));
            if !is_frozen && wait_for_exit(home, welcome.pid)? {
                return Ok(Some(Stopped::Gently(welcome.pid)));
            }
            listener?
        }
        Err(IpcError::NotRunning) if listener.is_err() || !is_locked(home)? => return Ok(None),
        Err(IpcError::NotRunning) if wait_for_exit(home, 0)? => return Ok(None),
        Err(IpcError::Frozen | IpcError::NotRunning) => listener?,
        Err(error) => return Err(error),
    };
    platform::kill(id)?;
    if !wait_for_exit(home, id)? {
        return Err(IpcError::NotStopped(id));
    }
    Ok(Some(Stopped::ByForce(id)))
}

fn is_locked(home: &Home) -> Result<bool, IpcError> {
    let lock = files::lock_file(&home.run_file("lock"))?;
    Ok(matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
}

/// Waits for the daemon with this process id to give up its lock, and says whether it did in time.
fn wait_for_exit(home: &Home, id: u32) -> Result<bool, IpcError> {
    let deadline = Instant::now() + PATIENCE;
    // A busy window may start a successor before we ever see the lock free.
    let has_successor =
        || DaemonClient::connect(home, &Hello::of_probe()).is_ok_and(|(_, other)| other.pid != id);
    while is_locked(home)? && !has_successor() {
        if Instant::now() > deadline {
            return Ok(false);
        }
        std::thread::sleep(5 * POLL);
    }
    Ok(true)
}
