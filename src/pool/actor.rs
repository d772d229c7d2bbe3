//! The pool actor: gives sessions their instances, and carries out the plan.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::RwLock;
use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::key::Key;
use super::plan::{Entry, Step, plan};
use super::table::{Member, Need, Table, Wish};
use crate::base::SessionId;
use crate::base::supervision::{Mailbox, Supervisor};
use crate::base::tasks::{self, OwnedTask};
use crate::catalog::Catalog;
use crate::downstream::{Blueprint, Instance, ServerRunner, State, Stop, start_instance};

pub(super) enum Message {
    Wish(Box<Wish>, oneshot::Sender<Option<Arc<Instance>>>),
    SessionEnded(SessionId),
    /// The config, a status or the time has changed.
    Plan,
}

/// Asks the actor to plan. Requests that arrive before it does count as one.
#[derive(Clone, Default)]
pub(super) struct Planner {
    pub mailbox: Mailbox<Message>,
    is_asked: Arc<AtomicBool>,
}

impl Planner {
    pub fn ask(&self) {
        if !self.is_asked.swap(true, Ordering::AcqRel) {
            self.mailbox.send(Message::Plan);
        }
    }
}

#[derive(Clone)]
pub(super) struct PoolActor {
    /// Only this actor writes it. It outlasts a failure of the actor, as the instances do.
    pub table: Arc<RwLock<Table>>,
    pub catalog: Catalog,
    pub instances: Supervisor,
    pub runner: Arc<ServerRunner>,
    pub planner: Planner,
}

/// A plan looks at every instance. So that thousands of changes do not cost thousands of plans, the
/// actor rests this many times as long as one has taken.
const REST_FACTOR: u32 = 10;
/// A rest that is shorter than this is not worth a timer.
const SHORTEST_REST: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(super) struct Schedule {
    /// Asks for the next plan.
    timer: Option<OwnedTask>,
    rests_until: Option<Instant>,
}

impl Actor for PoolActor {
    type Msg = Message;
    type State = Schedule;
    type Arguments = ();

    async fn pre_start(
        &self,
        myself: ActorRef<Message>,
        (): (),
    ) -> Result<Self::State, ActorProcessingErr> {
        // A request to plan may have been lost with a failed predecessor.
        myself.cast(Message::Plan)?;
        Ok(Schedule::default())
    }

    async fn handle(
        &self,
        _: ActorRef<Message>,
        message: Message,
        schedule: &mut Schedule,
    ) -> Result<(), ActorProcessingErr> {
        let table = &mut *self.table.write();
        match message {
            Message::Wish(wish, reply) => {
                let is_needless = self.is_listed_for_another(table, &wish);
                let _ = reply.send((!is_needless).then(|| self.grant(table, *wish)));
                self.planner.ask();
            }
            Message::SessionEnded(session) => {
                for member in table.members.values_mut().flatten() {
                    member.sessions.remove(&session);
                }
                self.planner.ask();
            }
            Message::Plan => self.plan_unless_resting(table, schedule),
        }
        Ok(())
    }
}

impl PoolActor {
    fn plan_unless_resting(&self, table: &mut Table, schedule: &mut Schedule) {
        let began = Instant::now();
        let mut next = schedule
            .rests_until
            .filter(|until| *until > began + SHORTEST_REST);
        if next.is_none() {
            self.planner.is_asked.store(false, Ordering::Release);
            next = self.carry_out_plan(table, None);
            schedule.rests_until = Some(began + began.elapsed() * REST_FACTOR);
        }
        let planner = self.planner.clone();
        schedule.timer = next.map(|at| {
            tasks::spawn_owned("pool timer", async move {
                tokio::time::sleep_until(at).await;
                planner.mailbox.send(Message::Plan);
            })
        });
    }

    /// Whether a wish is only for a listing that another session's instance gives.
    ///
    /// So a reload starts a new server once, and not once for each window.
    fn is_listed_for_another(&self, table: &Table, wish: &Wish) -> bool {
        let Blueprint { server, launch, .. } = &wish.blueprint;
        let members = table
            .members
            .get(&server.name)
            .map_or(&[][..], Vec::as_slice);
        let is_listed = || {
            let snapshot = self.catalog.snapshot();
            let fresh_for = snapshot.fresh_for(server, Some(&launch.listing_key));
            fresh_for.is_some_and(|it| !it.is_zero())
        };
        matches!(wish.need, Need::ListingOnly | Need::Listing)
            && !launch.is_shared
            && !members
                .iter()
                .any(|it| it.sessions.contains_key(&wish.session))
            // In this order, since a start may end between the two.
            && (members.iter().any(|it| it.is_listing(&launch.listing_key)) || is_listed())
    }

    /// Finds or makes the instance for a wish, in place of the one that its session had.
    fn grant(&self, table: &mut Table, wish: Wish) -> Arc<Instance> {
        let Wish {
            session,
            window,
            quota,
            need,
            blueprint,
        } = wish;
        let name = blueprint.server.name.clone();
        let key = Key::new(&blueprint.server, &blueprint.launch, window);
        // An instance that does not run yet can still take what its window has said since.
        let fits = |member: &Member| {
            member.key == key
                && (member.instance.is_live()
                    || member.instance.listing_owner.key == blueprint.launch.listing_key)
        };
        let members = table.members.entry(name.clone()).or_default();
        let wants_listing = matches!(need, Need::ListingOnly | Need::Listing | Need::Takeover);
        let found = members.iter().position(fits);
        if let Some(member) = found.map(|at| &mut members[at]) {
            if !member.sessions.contains_key(&session)
                && !member.instance.is_live()
                && member.instance.resolution_fresh_until().is_none()
            {
                member.instance.forget_resolution();
            }
            let known = member.sessions.entry(session).or_insert(need);
            *known = need.max(*known);
            member.greatest_need = need.max(member.greatest_need);
            member.wants_listing |= wants_listing;
        }
        let instance = found.map(|at| Arc::clone(&members[at].instance));
        let mut moved = Vec::new();
        for (at, member) in members.iter_mut().enumerate() {
            if found != Some(at) && member.key == key {
                // All of its sessions go on with the new instance.
                moved.extend(member.sessions.drain());
            } else if found != Some(at) {
                member.sessions.remove(&session);
            }
        }
        if let Some(instance) = instance {
            instance.renew_launch(blueprint.launch);
            return instance;
        }

        // What it replaces is retired first, so that it can wait for that to end.
        self.carry_out_plan(table, Some(&name));
        let replaced = table
            .ending
            .iter()
            .filter(|(owner, it)| *owner == key.owner && it.server.load().name == name);
        let predecessors = replaced.map(|(_, it)| it.runs.clone()).collect();
        let instance = start_instance(
            &self.instances,
            self.runner.clone(),
            blueprint,
            predecessors,
        );
        moved.push((session, need));
        moved.sort();
        table.members.entry(name).or_default().push(Member {
            quota: quota.filter(|_| key.owner.is_some()),
            key,
            instance: Arc::clone(&instance),
            sessions: moved.into_iter().collect(),
            greatest_need: need,
            wants_listing,
        });
        instance
    }

    /// Plans for every server or `only` one, and acts. Returns when to plan next.
    fn carry_out_plan(&self, table: &mut Table, only: Option<&str>) -> Option<Instant> {
        let snapshot = self.catalog.snapshot();
        let servers = table
            .members
            .iter_mut()
            .filter(|(name, _)| only.is_none_or(|it| it == *name));
        let mut members = Vec::from_iter(servers.flat_map(|(_, members)| members));
        let mut all_facts = Vec::new();
        for member in &mut members {
            let known = member.instance.server.load();
            if let Some(server) = snapshot.server(&known.name, known.wrapped.as_ref())
                && !Arc::ptr_eq(server, &known)
                && member.facts(&snapshot).entry == Entry::Unchanged
            {
                member.instance.reload(Arc::clone(server));
            }
            all_facts.push(member.facts(&snapshot));
            member.wants_listing &= matches!(member.instance.state(), State::Idle);
        }
        let budget = snapshot
            .config
            .settings
            .max_memory_mb
            .map(|it| it.get().saturating_mul(1 << 20));
        let (mut times, mut retiring) = (Vec::new(), Vec::new());
        for (at, step) in plan(&all_facts, budget, Instant::now()) {
            let Member { instance, key, .. } = &*members[at];
            match step {
                Step::Start => instance.wake(),
                Step::Stop(reason) => instance.stop(reason),
                Step::Retire(grace, reason) => {
                    retiring.push((Arc::clone(instance), Stop { grace, reason }));
                    table.ending.push((key.owner, Arc::clone(instance)));
                }
                Step::Wait(until) => times.push(until),
            }
        }
        Instance::retire_all(retiring);
        table.members.retain(|_, members| {
            members.retain(|member| !member.instance.is_retired());
            !members.is_empty()
        });
        table
            .ending
            .retain(|(_, instance)| !instance.runs.is_empty());
        times.into_iter().min()
    }
}
