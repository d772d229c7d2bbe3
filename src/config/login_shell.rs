//! The environment of the user's terminal, which editors started from a dock or menu do not have.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::watch;

use super::Server;
use super::launch::{self, Launch, LaunchError};
use super::variables::Sources;
use crate::base::{Env, blocking, current_env};
use crate::platform::Spawner;

/// Tells our line from whatever the profile prints.
const MARKER: &str = "mcp-router-environment:";
const GIVE_UP_AFTER: Duration = Duration::from_secs(10);
/// How long a slow profile may hold up a server that can start without it.
const COURTESY: Duration = Duration::from_millis(1500);
/// Within the time that `stop` may take.
const FAREWELL: Duration = Duration::from_secs(3);

/// What the shell is asked to run.
pub fn print_environment() {
    println!("\n{MARKER}{}", serde_json::json!(current_env()));
}

#[derive(Clone, Default)]
struct Reading {
    env: Option<Arc<Env>>,
    under_way: bool,
}

#[derive(Clone)]
pub struct LoginShell {
    spawner: Spawner,
    reading: watch::Sender<Reading>,
}

impl LoginShell {
    pub fn new(spawner: Spawner) -> Self {
        Self {
            spawner,
            reading: watch::Sender::default(),
        }
    }

    /// Reads the environment again, in the background.
    pub fn refresh(&self) {
        if !self
            .reading
            .send_if_modified(|reading| !std::mem::replace(&mut reading.under_way, true))
        {
            return;
        }
        let this = self.clone();
        tokio::spawn(async move {
            let read = read(&this.spawner).await;
            if read.is_none() && cfg!(unix) {
                tracing::warn!(
                    "the login shell gave no environment; only windows' own variables apply"
                );
            }
            this.reading.send_modify(|reading| {
                reading.under_way = false;
                if let Some(env) = read.filter(|env| reading.env.as_deref() != Some(env)) {
                    reading.env = Some(Arc::new(env));
                }
                reading.env.get_or_insert_default();
            });
        });
    }

    /// The latest reading, which stays the same allocation until its content changes.
    pub fn latest(&self) -> Option<Arc<Env>> {
        self.reading.borrow().env.clone()
    }

    /// The environment once no reading is under way.
    pub async fn settled(&self) -> Arc<Env> {
        let _ = self
            .reading
            .subscribe()
            .wait_for(|reading| !reading.under_way)
            .await;
        self.latest().unwrap_or_default()
    }

    /// To be awaited before leaving. A profile that is cut off may leave a lock, as pyenv's does, and hang the user's
    /// next terminal.
    pub async fn let_finish(&self) {
        let _ = tokio::time::timeout(FAREWELL, self.settled()).await;
    }

    /// Resolves `server` with this shell behind `sources`, waiting out a slow shell only if the server needs it.
    pub async fn resolve(
        &self,
        server: &Arc<Server>,
        sources: Sources,
    ) -> Result<Launch, LaunchError> {
        let attempt = |login_shell| {
            let (server, sources) = (
                Arc::clone(server),
                Sources {
                    login_shell,
                    ..sources.clone()
                },
            );
            blocking(move || launch::resolve(&server, &sources))
        };
        if self.latest().is_none() {
            let patience = if server.has_optional_variables() {
                Duration::MAX
            } else {
                COURTESY
            };
            let _ = tokio::time::timeout(patience, self.settled()).await;
        }
        let may_change = self.reading.borrow().under_way;
        match attempt(self.latest().unwrap_or_default()).await {
            Err(error) if may_change && error.depends_on_environment() => {
                attempt(self.settled().await).await
            }
            outcome => outcome,
        }
    }
}

async fn read(spawner: &Spawner) -> Option<Env> {
    // The daemon has the variables of the window that started it, and they must not reach other windows this way.
    let mut env = current_env();
    env.retain(|name, _| launch::is_baseline(name) || name == "ZDOTDIR");
    let (tree, mut pipes) = spawner.spawn_login_shell(&env, "environment").ok()?;
    drop(pipes.stdin);
    tokio::spawn(async move { tokio::io::copy(&mut pipes.stderr, &mut tokio::io::sink()).await });
    let mut lines = BufReader::new(pipes.stdout.take(16 << 20)).split(b'\n');
    let reading = async {
        while let Some(line) = lines.next_segment().await.ok()? {
            if let Some(json) = line.strip_prefix(MARKER.as_bytes()) {
                return serde_json::from_slice(json).ok();
            }
        }
        None
    };
    let env = tokio::time::timeout(GIVE_UP_AFTER, reading).await;
    // Not dropped, which kills at once: a stuck profile gets the chance to clean up.
    tokio::spawn(tree.end(async {}));
    env.ok()?
}
