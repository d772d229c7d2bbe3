//! The handle through which the rest of the daemon asks the pool for instances, and looks at them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use tokio::sync::oneshot;

use super::actor::{Message, Planner, PoolActor};
use super::table::{Member, Table, Wish};
use crate::base::supervision::Supervisor;
use crate::base::{ListingKey, SessionId, blocking};
use crate::catalog::Catalog;
use crate::config::{Server, facts};
use crate::downstream::{
    CloseReason, Instance, RunContext, ServerRunner, State, Stop, Unavailable,
};
use crate::platform::processes;

#[derive(Clone)]
pub struct Pool {
    planner: Planner,
    table: Arc<RwLock<Table>>,
    runner: Arc<ServerRunner>,
    /// By package, for the servers that take one call at a time.
    queues: Arc<Mutex<HashMap<String, Queue>>>,
}

type Queue = Arc<tokio::sync::Mutex<()>>;

impl Pool {
    /// Starts the pool actor under `supervisor`, and beside it the supervisor of the instances.
    pub async fn start(
        supervisor: &Supervisor,
        catalog: Catalog,
        context: RunContext,
    ) -> Result<Self, ractor::SpawnErr> {
        let planner = Planner::default();
        let on_change = planner.clone();
        let pool = Self {
            runner: Arc::new(ServerRunner::new(context, move || on_change.ask())),
            table: Arc::default(),
            queues: Arc::default(),
            planner,
        };
        let actor = PoolActor {
            table: Arc::clone(&pool.table),
            catalog,
            instances: supervisor.branch().await?,
            runner: Arc::clone(&pool.runner),
            planner: pool.planner.clone(),
        };
        supervisor.supervise("pool", &pool.planner.mailbox, actor);
        Ok(pool)
    }

    /// Returns a session's instance of a server, in place of any that it had.
    ///
    /// It fails if the wish is only for a listing, and another instance gives that.
    pub async fn instance(&self, wish: Wish) -> Result<Arc<Instance>, Unavailable> {
        let (reply, instance) = oneshot::channel();
        self.planner
            .mailbox
            .send(Message::Wish(Box::new(wish), reply));
        instance.await.ok().flatten().ok_or(Unavailable::Retired)
    }

    /// Ends the instances that only this session used.
    pub fn session_ended(&self, session: SessionId) {
        self.planner.mailbox.send(Message::SessionEnded(session));
    }

    /// Retires the instances whose entries a new config has changed or removed.
    pub fn config_changed(&self) {
        self.planner.ask();
    }

    fn read<T>(&self, server: &str, read: impl FnOnce(&[Member]) -> T) -> T {
        read(
            self.table
                .read()
                .members
                .get(server)
                .map_or(&[], Vec::as_slice),
        )
    }

    pub fn instances_of(&self, server: &str) -> Vec<Arc<Instance>> {
        self.read(server, |members| {
            members.iter().map(|it| Arc::clone(&it.instance)).collect()
        })
    }

    /// Waits until the instances that are about to give this listing have given it, or never will.
    pub async fn await_listing(&self, server: &str, key: &ListingKey) {
        let starts = self.read(server, |members| {
            Vec::from_iter(members.iter().filter_map(|member| {
                // Taken first, so that it sees a start that ends during the check.
                let end = member.instance.end_of_start();
                member.is_listing(key).then_some(end)
            }))
        });
        join_all(starts).await;
    }

    /// Returns what a server's calls wait for, if it takes one at a time. Entries of one package may
    /// have the same files, whatever their names.
    pub fn queue_of(&self, server: &Server) -> Option<Queue> {
        let package = server.facts.serial.then(|| server.package())?;
        let name = package.as_ref().map_or(&*server.name, facts::main_name);
        Some(Arc::clone(
            self.queues.lock().entry(name.to_owned()).or_default(),
        ))
    }

    pub fn instances(&self) -> Vec<Arc<Instance>> {
        self.table
            .read()
            .members
            .values()
            .flatten()
            .map(|it| Arc::clone(&it.instance))
            .collect()
    }

    /// Measures the memory of each process, and stops servers if that is over the budget.
    pub async fn measure(&self) {
        let running = self
            .instances()
            .into_iter()
            .filter_map(|it| Some((it.process_id()?, it)));
        let (ids, instances): (Vec<_>, Vec<_>) = running.unzip();
        if !ids.is_empty() {
            let sizes = blocking(move || processes::memory_of(&ids)).await;
            instances
                .iter()
                .zip(sizes)
                .for_each(|(instance, bytes)| instance.note_memory(bytes));
            self.planner.ask();
        }
    }

    /// Returns the ids of all servers' processes.
    pub fn process_ids(&self) -> Vec<u32> {
        let table = self.table.read();
        table
            .members
            .values()
            .flatten()
            .filter_map(|it| it.instance.process_id())
            .collect()
    }

    /// Names what keeps a shared server's running instances apart, such as "the variable TZ".
    pub fn differences(&self, server: &str) -> Vec<String> {
        self.read(server, |members| {
            let is_running =
                |it: &&Member| it.key.owner.is_none() && it.instance.open_connection().is_some();
            let mut running = members.iter().filter(is_running);
            let Some(first) = running.next() else {
                return Vec::new();
            };
            let all = BTreeSet::from_iter(running.flat_map(|it| first.key.differences(&it.key)));
            all.into_iter().collect()
        })
    }

    /// Names the servers that have instances, none of which would take a call now.
    pub fn failing_servers(&self) -> Vec<String> {
        let is_failing =
            |it: &Member| matches!(it.instance.state(), State::Failed { .. } | State::NeedsAuth);
        let table = self.table.read();
        let failing = table
            .members
            .iter()
            .filter(|(_, members)| members.iter().all(is_failing));
        failing.map(|(name, _)| name.clone()).collect()
    }

    /// Stops every process of a server and fails its calls, and forgets its failures.
    pub async fn reset(&self, server: &str, reason: CloseReason) {
        let mut instances = self.instances_of(server);
        let ending = Vec::from_iter(
            self.table
                .read()
                .ending
                .iter()
                .map(|(_, it)| Arc::clone(it)),
        );
        instances.extend(
            ending
                .into_iter()
                .filter(|it| it.server.load().name == server),
        );
        join_all(
            instances
                .iter()
                .map(|instance| instance.reset(reason.clone())),
        )
        .await;
    }

    /// Stops every server, and returns once those that the daemon started have ended.
    pub async fn shut_down(&self) {
        self.runner.shutdown.cancel();
        let instances = {
            let table = self.table.read();
            let members = table.members.values().flatten().map(|it| &it.instance);
            Vec::from_iter(
                members
                    .chain(table.ending.iter().map(|(_, it)| it))
                    .cloned(),
            )
        };
        let at_once = |it| (Arc::clone(it), Stop::at_once(CloseReason::Closed));
        Instance::retire_all(instances.iter().map(at_once).collect());
        join_all(instances.iter().map(|instance| instance.runs.wait())).await;
    }
}
