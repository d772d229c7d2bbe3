//! The package behind a local server: resolves it without its launcher, and remembers the version
//! that worked.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::carrier::Host;
use crate::base::home::Home;
use crate::base::{Cause, blocking, cause};
use crate::config::Server;
use crate::downstream::last_start::{self, LastStart};
use crate::launch::launcher::{Launcher, Resolved};
use crate::platform::{Program, processes};

const LONG_READING: Duration = Duration::from_millis(20);

pub(super) struct Resolver<'a> {
    pub server: &'a Server,
    pub home: &'a Home,
    pub host: &'a Host,
    /// What an earlier start of this instance has resolved.
    pub resolution: &'a Mutex<Option<Resolved>>,
}

impl Resolver<'_> {
    /// Returns what a launcher would run, or else `program` itself.
    pub async fn without_launcher(&self, program: Program) -> Program {
        let known = self.resolution.lock().clone();
        let resolved = match known.filter(|it| it.executable.exists()) {
            Some(known) => Some(known),
            None => self.resolve(program.clone()).await,
        };
        self.resolution.lock().clone_from(&resolved);
        resolved.map_or(program, |it| it.program)
    }

    async fn resolve(&self, program: Program) -> Option<Resolved> {
        let question = Launcher::of(&program)?
            .question(&std::env::current_exe().ok().filter(|it| it.exists())?);
        let output = self
            .host
            .output_of(&self.server.name, question)
            .await
            .ok()?;
        blocking(move || Launcher::of(&program)?.answer(&output)).await
    }

    /// Returns the work of noting that the server has started as this process.
    pub fn note_start(&self, process_id: Option<u32>) -> impl Future<Output = ()> + use<> {
        let version = self
            .resolution
            .lock()
            .as_ref()
            .and_then(|it| it.version.clone());
        let path = last_start::path_for(self.home, self.server);
        async move {
            if let (Some(id), Some(path)) = (process_id, path) {
                store_with_size(Start { id, version, path }).await;
            }
        }
    }

    /// After a failed start, returns a clause about a version that has changed since it worked.
    pub fn blame_new_version(&self) -> Option<Cause> {
        let Resolved {
            version, package, ..
        } = self.resolution.lock().take()?;
        let (now, before) = (version?, LastStart::of(self.home, self.server)?.version?);
        let package = package.as_str();
        (now != before).then(|| cause!("{package} worked at version {before}, and is now {now}. To keep the old one, write `{package}@{before}` in its entry", package, before, now))
    }
}

struct Start {
    id: u32,
    version: Option<String>,
    path: PathBuf,
}

/// Measures a process, and stores its note. That reads the whole table of processes, so starts that
/// come together share one reading.
async fn store_with_size(start: Start) {
    static WAITING: Mutex<Vec<Start>> = Mutex::new(Vec::new());
    static TURN: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
    WAITING.lock().push(start);
    let _turn = TURN.lock().await;
    let starts = std::mem::take(&mut *WAITING.lock());
    if starts.is_empty() {
        return;
    }
    let began = Instant::now();
    blocking(move || {
        let sizes = processes::memory_of(&Vec::from_iter(starts.iter().map(|it| it.id)));
        for (Start { version, path, .. }, memory_bytes) in starts.into_iter().zip(sizes) {
            LastStart {
                version,
                memory_bytes,
            }
            .store(&path);
        }
    })
    .await;
    // A long table is read for only a tenth of the time while starts keep coming.
    if began.elapsed() > LONG_READING && !WAITING.lock().is_empty() {
        tokio::time::sleep(began.elapsed() * 9).await;
    }
}
