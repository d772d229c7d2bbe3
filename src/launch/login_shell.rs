//! Reads the environment of the user's terminal, which an editor started from a dock or menu lacks.
//!
//! The user's shell reads its profile and runs `mcp-router environment`, which prints the result.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::watch;
use tokio::time::timeout;

use super::variables::{VariableError, VariableSources};
use super::{Launch, LaunchError, baseline, resolve};
use crate::base::{Env, blocking, current_env, tasks};
use crate::config::Server;
use crate::platform::Spawner;

/// Tells our line from whatever the profile prints.
const MARKER: &str = "mcp-router-environment:";
/// How much of the shell's output is searched for our line.
const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// How long the shell may take to print our line.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a slow profile may hold up a server that can start without it.
const START_WAIT: Duration = Duration::from_millis(1500);
/// How long a slow profile may hold up our exit. It is within the time that `stop` may take.
const EXIT_WAIT: Duration = Duration::from_secs(3);

/// Prints this process's environment on one marked line. This is what the shell is asked to run.
pub fn print_environment() {
    println!("\n{MARKER}{}", serde_json::json!(current_env()));
}

#[derive(Clone, Default)]
struct State {
    /// `None` until the first reading ends.
    env: Option<Arc<Env>>,
    is_reading: bool,
}

/// The login shell's environment, read in the background. Clones share it.
#[derive(Clone)]
pub struct LoginShell {
    spawner: Spawner,
    state: watch::Sender<State>,
}

impl LoginShell {
    /// Makes one that has read nothing; [`refresh`](Self::refresh) starts the first reading.
    pub fn new(spawner: Spawner) -> Self {
        Self {
            spawner,
            state: watch::Sender::default(),
        }
    }

    /// Reads the environment in the background, unless a reading is under way.
    pub fn refresh(&self) {
        self.start_reading(run_shell(self.spawner.clone()));
    }

    /// Runs `reading` in a task and stores its result. A panic counts as a reading that failed.
    fn start_reading(&self, reading: impl Future<Output = Option<Env>> + Send + 'static) {
        let was_idle = self.state.send_if_modified(|state| {
            let was_idle = !state.is_reading;
            state.is_reading = true;
            was_idle
        });
        if !was_idle {
            return;
        }
        let this = self.clone();
        tasks::spawn("login shell", async move {
            let outcome = tasks::watch("login shell", reading).await;
            this.finish_reading(outcome.unwrap_or(None));
        });
    }

    /// Stores a reading and wakes those who wait for it. A failed one leaves the last in place.
    fn finish_reading(&self, env: Option<Env>) {
        if env.is_none() && cfg!(unix) {
            tracing::warn!(
                "the login shell gave no environment; only windows' own variables apply"
            );
        }
        self.state.send_modify(|state| {
            state.is_reading = false;
            if let Some(env) = env
                && state.env.as_deref() != Some(&env)
            {
                state.env = Some(Arc::new(env));
            }
            if state.env.is_none() {
                state.env = Some(Arc::default());
            }
        });
    }

    /// Returns the latest reading, which stays the same allocation until its content changes.
    pub fn latest(&self) -> Option<Arc<Env>> {
        self.state.borrow().env.clone()
    }

    /// Waits until no reading is under way, and returns the environment.
    pub async fn settled(&self) -> Arc<Env> {
        let mut changes = self.state.subscribe();
        let _ = changes.wait_for(|state| !state.is_reading).await;
        self.latest().unwrap_or_default()
    }

    /// Gives a reading that is under way a short time to end. Await this before exiting.
    ///
    /// A profile that is cut off may leave a lock, as pyenv's does, and hang the next terminal.
    pub async fn wait_before_exit(&self) {
        let _ = timeout(EXIT_WAIT, self.settled()).await;
    }

    pub fn is_reading(&self) -> bool {
        self.state.borrow().is_reading
    }

    /// Gives the first reading a moment, if any of these servers gets variables from it.
    pub async fn wait_if_needed(&self, servers: &[Arc<Server>], sources: &VariableSources) {
        let needs_shell = |server: &&Arc<Server>| {
            let is_from_this_client = sources
                .client
                .as_ref()
                .is_some_and(|it| server.is_from(&it.id));
            !(is_from_this_client || server.wrapped.is_some())
                || server.entry.url.is_some()
                || server.is_shared()
        };
        let mut needy = servers.iter().filter(needs_shell).peekable();
        if self.latest().is_some() || needy.peek().is_none() {
            return;
        }
        if needy.any(|server| server.has_optional_variables()) {
            // Without the shell it would start wrongly, rather than fail and be tried again.
            self.settled().await;
        } else {
            let _ = timeout(START_WAIT, self.settled()).await;
        }
    }

    /// Runs [`resolve`] with this shell's variables behind those of `sources`.
    ///
    /// It waits out a slow shell only if the server needs it.
    pub async fn resolve(
        &self,
        server: &Arc<Server>,
        sources: VariableSources,
    ) -> Result<Launch, LaunchError> {
        self.wait_if_needed(std::slice::from_ref(server), &sources)
            .await;
        let may_change = self.is_reading();
        let attempt = || {
            let server = Arc::clone(server);
            let sources = self.behind(sources.clone());
            blocking(move || resolve(&server, &sources))
        };
        match attempt().await {
            Err(error) if may_change && error.depends_on_environment() => {
                self.settled().await;
                attempt().await
            }
            outcome => outcome,
        }
    }

    /// Expands the variables in a setting, waiting for the shell if one is missing.
    pub async fn expand(
        &self,
        template: &str,
        folder: &Path,
        sources: &VariableSources,
    ) -> Result<String, VariableError> {
        let attempt = || {
            let sources = self.behind(sources.clone());
            let (template, folder) = (template.to_owned(), folder.to_owned());
            blocking(move || sources.expand(&template, &folder))
        };
        match attempt().await {
            Err(VariableError::Unset(_)) => {
                self.settled().await;
                attempt().await
            }
            outcome => outcome,
        }
    }

    /// Puts the latest reading behind a window's own variables.
    pub fn behind(&self, sources: VariableSources) -> VariableSources {
        VariableSources {
            login_shell: self.latest().unwrap_or_default(),
            ..sources
        }
    }
}

/// Starts the login shell and returns its environment, or `None` if it gives none in time.
async fn run_shell(spawner: Spawner) -> Option<Env> {
    // The daemon has the variables of the window that started it, and they must not reach other
    // windows this way.
    let mut shell_env = current_env();
    shell_env.retain(|name, _| baseline::describes_the_login(name) || name == "ZDOTDIR");
    let (tree, pipes) = spawner.spawn_login_shell(&shell_env, "environment").ok()?;
    drop(pipes.stdin);
    let mut stderr = pipes.stderr;
    tasks::spawn("login shell stderr", async move {
        let _ = tokio::io::copy(&mut stderr, &mut tokio::io::sink()).await;
    });
    let mut stdout = pipes.stdout;
    let env = timeout(READ_TIMEOUT, read_marked_line(&mut stdout)).await;
    // Not dropped, which kills at once: a stuck profile gets the chance to clean up.
    tasks::spawn("login shell exit", tree.end());
    env.ok()?
}

/// Skips what the profile prints, and parses the line of [`print_environment`].
async fn read_marked_line(stdout: &mut ChildStdout) -> Option<Env> {
    let mut lines = BufReader::new(stdout.take(MAX_OUTPUT_BYTES)).split(b'\n');
    while let Some(line) = lines.next_segment().await.ok()? {
        if let Some(json) = line.strip_prefix(MARKER.as_bytes()) {
            return serde_json::from_slice(json).ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_panic_while_reading_releases_those_who_wait() {
        let shell = LoginShell::new(Spawner::new(Path::new("unused")));
        shell.start_reading(async { panic!("on purpose") });
        let env = timeout(READ_TIMEOUT, shell.settled()).await;
        assert_eq!(env, Ok(Arc::default()));
    }
}
