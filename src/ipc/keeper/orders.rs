//! Takes the daemon's orders, and remembers what the next daemon will need.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufRead};
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio_util::task::TaskTracker;

use super::run::{Events, Instruction, keep};
use crate::base::home::Home;
use crate::base::{RunId, tasks};
use crate::downstream::keeper::protocol::{Event, Kept, KeptRun, Order};
use crate::ipc::client::{DaemonClient, IpcError, Streams};
use crate::ipc::hello::Hello;
use crate::platform::{Program, Spawner};

/// Longer than ending a process takes. After it, the reaper has the rest.
const LEAVING_TIME: Duration = Duration::from_secs(4);

/// Dropping it ends its processes, and waits for that.
pub struct Keeper {
    shared: Arc<Shared>,
    /// Reads the orders of the current daemon.
    reader: Option<JoinHandle<()>>,
}

struct Shared {
    spawner: Spawner,
    events: Events,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// Made for the first process, so that a window that runs none does not pay for it.
    runtime: Option<Handle>,
    /// By server, since a window has one process of each.
    runs: HashMap<String, Run>,
    called: BTreeMap<String, RunId>,
    has_left: bool,
}

struct Run {
    id: RunId,
    /// Dropping it ends the process.
    instructions: Option<mpsc::UnboundedSender<Instruction>>,
    memo: Option<Value>,
    loans: u32,
    task: TaskTracker,
}

impl Run {
    fn is_running(&self) -> bool {
        self.instructions.as_ref().is_some_and(|it| !it.is_closed())
    }
}

impl Keeper {
    /// `program` is this binary.
    pub fn new(program: &Path) -> Self {
        let shared = Shared {
            spawner: Spawner::new(program),
            events: Events::default(),
            state: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            reader: None,
        }
    }

    pub(in crate::ipc) fn has_processes(&self) -> bool {
        self.shared.state.lock().runs.values().any(Run::is_running)
    }

    /// Returns what to tell the next daemon, once the last orders of the one before are carried out.
    pub(in crate::ipc) fn kept(&mut self) -> Kept {
        if let Some(reader) = self.reader.take() {
            let _ = reader.join();
        }
        let state = self.shared.state.lock();
        let running = state.runs.iter().filter(|(_, run)| run.is_running());
        let running = running.filter_map(|(server, run)| {
            Some(KeptRun {
                run: run.id,
                server: server.clone(),
                memo: run.memo.clone()?,
                loans: run.loans,
            })
        });
        Kept {
            running: running.collect(),
            called: state.called.clone(),
        }
    }

    /// Takes orders from the daemon that `session` is connected to, if that has any.
    pub fn serve(&mut self, home: &Home, session: &DaemonClient) -> Result<(), IpcError> {
        let Some(token) = session.keeper_token.clone() else {
            return Ok(());
        };
        let (client, _) = DaemonClient::connect(home, &Hello::of_keeper(token))?;
        let Streams { reader, writer } = client.streams;
        self.shared.events.connect(Some(writer));
        let shared = Arc::clone(&self.shared);
        let read = move || {
            for line in reader.lines().map_while(Result::ok) {
                if let Ok(order) = serde_json::from_str(&line) {
                    shared.carry_out(order);
                }
            }
            shared.events.connect(None);
            // The next daemon could not go on with a handshake that is half done.
            for run in shared
                .state
                .lock()
                .runs
                .values_mut()
                .filter(|run| run.memo.is_none())
            {
                run.instructions = None;
            }
        };
        self.reader = Some(std::thread::Builder::new().spawn(read)?);
        Ok(())
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let mut state = self.shared.state.lock();
        state.has_left = true;
        let tasks = Vec::from_iter(state.runs.drain().map(|(_, run)| run.task));
        let Some(runtime) = state.runtime.clone() else {
            return;
        };
        drop(state);
        // The daemon has copies of the pipes, and a process sees its input end only after those.
        self.shared.events.send(&Event::Leaving);
        runtime.block_on(async {
            let all_ended = futures::future::join_all(tasks.iter().map(TaskTracker::wait));
            let _ = tokio::time::timeout(LEAVING_TIME, all_ended).await;
        });
    }
}

impl Shared {
    fn carry_out(&self, order: Order) {
        let mut state = self.state.lock();
        match order {
            Order::Start {
                run,
                server,
                program,
            } => {
                if let Err(error) = self.start(&mut state, run, server, program) {
                    self.events.send(&Event::NotStarted {
                        run,
                        cause: error.to_string(),
                    });
                }
            }
            Order::Lend { run: id } => {
                let is_lent = state.run(id).is_some_and(|run| {
                    run.loans += 1;
                    run.instructions
                        .as_ref()
                        .is_some_and(|it| it.send(Instruction::Lend).is_ok())
                });
                if !is_lent {
                    self.events.send(&Event::NotStarted {
                        run: id,
                        cause: "it has ended".into(),
                    });
                }
            }
            Order::Remember { run, memo } => {
                if let Some(run) = state.run(run) {
                    run.memo = Some(memo);
                }
            }
            Order::Called { server, run } => drop(state.called.insert(server, run)),
            Order::End { run: id } => match state.run(id) {
                Some(run) if !run.task.is_empty() => run.instructions = None,
                _ => self.events.send(&Event::Ended { run: id }),
            },
        }
    }

    fn start(
        &self,
        state: &mut State,
        id: RunId,
        server: String,
        program: Program,
    ) -> io::Result<()> {
        if state.has_left {
            return Err(io::Error::other("its window has closed"));
        }
        let runtime = match &state.runtime {
            Some(runtime) => runtime,
            None => state.runtime.insert(start_runtime()?),
        };
        let _entered = runtime.enter();
        let predecessor = state.runs.remove(&server).map(|run| run.task);
        let (instructions, orders) = mpsc::unbounded_channel();
        let (spawner, events) = (self.spawner.clone(), self.events.clone());
        let task = TaskTracker::new();
        let keeping = task.track_future(async move {
            if let Some(predecessor) = predecessor {
                predecessor.wait().await;
            }
            keep(id, &program, &spawner, &events, orders).await;
        });
        task.close();
        tasks::spawn("keeper", keeping);
        let run = Run {
            id,
            instructions: Some(instructions),
            memo: None,
            loans: 1,
            task,
        };
        state.runs.insert(server, run);
        Ok(())
    }
}

impl State {
    fn run(&mut self, id: RunId) -> Option<&mut Run> {
        self.runs.values_mut().find(|run| run.id == id)
    }
}

/// Starts a runtime on a thread of its own, for the life of the process.
fn start_runtime() -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    std::thread::Builder::new().spawn(move || runtime.block_on(std::future::pending::<()>()))?;
    Ok(handle)
}
