//! All instances, by the key that decides whether two sessions share one.

use std::collections::HashMap;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::task::TaskTracker;

use crate::base::supervision::Supervisor;
use crate::base::{Env, LaunchDigest, SessionId};
use crate::config::{Config, Scope, Server, Start};
use crate::downstream::{Instance, Message, RunContext, ServerRunner, State, start_instance};
use crate::launch::{Launch, Target};
use crate::secrets::Secret;
use crate::wire::ClientFeatures;

/// The time that calls in flight get when their server is removed. Those of a server that is
/// replaced may run to their end.
const REMOVAL_GRACE: Duration = Duration::from_secs(5);

/// Two sessions share an instance only if this is equal for both, apart from `client_features`.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    launch_digest: LaunchDigest,
    target: Target,
    /// The window's variables that can change what the server acts on.
    variables: Secret<Env>,
    /// The URIs of its roots.
    roots: Option<Vec<String>>,
    /// Set for a server with `session` scope.
    session: Option<SessionId>,
    /// What the server is told that its client can do. A session that can do less shares it.
    client_features: ClientFeatures,
}

impl Key {
    fn has_same_launch(&self, other: &Self) -> bool {
        self.launch_digest == other.launch_digest
            && self.target == other.target
            && self.variables == other.variables
            && self.roots == other.roots
            && self.session == other.session
    }

    /// Names what differs between two keys of one server, without any value.
    fn differences(&self, other: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare_variables = |ours: &Env, theirs: &Env| {
            let names = ours.keys().chain(theirs.keys());
            let differing = names.filter(|name| ours.get(*name) != theirs.get(*name));
            found.extend(differing.map(|name| format!("the variable {name}")));
        };
        compare_variables(self.variables.expose(), other.variables.expose());
        let mut others = vec![
            (self.roots != other.roots, "the roots"),
            (
                self.client_features != other.client_features,
                "what the clients support, such as elicitation",
            ),
            (self.session != other.session, "its session scope"),
        ];
        match (&self.target, &other.target) {
            (Target::Local(ours), Target::Local(theirs)) => {
                let ours = ours.expose();
                let theirs = theirs.expose();
                compare_variables(&ours.env, &theirs.env);
                others.push((ours.cwd != theirs.cwd, "the folder"));
                let has_other_words = ours.command != theirs.command || ours.args != theirs.args;
                others.push((has_other_words, "a variable in its command line"));
            }
            (ours, theirs) => others.push((ours != theirs, "a variable in its URL or headers")),
        }
        let differing = others.into_iter().filter(|(differs, _)| *differs);
        found.extend(differing.map(|(_, what)| what.to_owned()));
        found
    }
}

pub struct Pool {
    supervisor: Supervisor,
    runner: Arc<ServerRunner>,
    runs: TaskTracker,
    instances: Mutex<HashMap<Key, Arc<Instance>>>,
}

impl Pool {
    pub fn new(supervisor: Supervisor, context: RunContext) -> Self {
        Self {
            supervisor,
            runner: Arc::new(ServerRunner::new(context)),
            runs: TaskTracker::new(),
            instances: Mutex::default(),
        }
    }

    /// Finds or makes the instance that `session` gets for `launch`. Starts nothing.
    ///
    /// A new instance also declares `expected`, the features of other sessions that may use it.
    pub fn instance(
        &self,
        server: &Arc<Server>,
        mut launch: Launch,
        session: SessionId,
        expected: ClientFeatures,
    ) -> Arc<Instance> {
        let mut key = Key {
            client_features: launch.client_features,
            launch_digest: server.launch_digest.clone(),
            target: launch.target.clone(),
            variables: launch.decisive.clone(),
            roots: launch
                .roots
                .as_ref()
                .map(|roots| roots.iter().map(|root| root["uri"].to_string()).collect()),
            session: (server.scope == Scope::Session).then_some(session),
        };
        let mut instances = self.instances.lock();
        let fitting = instances.iter().filter(|(other, instance)| {
            other.has_same_launch(&key)
                && (other.client_features.includes(key.client_features) || instance.is_stateless())
        });
        if let Some((found, instance)) = fitting.min_by_key(|(it, _)| it.client_features.count()) {
            launch.client_features = found.client_features;
            instance.launch.store(Arc::new(launch));
            return Arc::clone(instance);
        }
        key.client_features = key.client_features.union(expected);
        launch.client_features = key.client_features;
        let runner = Arc::clone(&self.runner);
        let instance = start_instance(&self.supervisor, runner, self.runs.clone(), server, launch);
        instances.insert(key, Arc::clone(&instance));
        instance
    }

    /// Retires and returns the unused instances that `better` can stand in for, because it has the
    /// same launch and more features.
    pub fn retire_superseded(&self, better: &Arc<Instance>) -> Vec<Arc<Instance>> {
        let mut superseded = Vec::new();
        {
            let instances = self.instances.lock();
            let Some((wider, _)) = instances.iter().find(|(_, it)| Arc::ptr_eq(it, better)) else {
                return superseded;
            };
            for (key, instance) in instances.iter() {
                let is_narrower = key.has_same_launch(wider)
                    && key.client_features != wider.client_features
                    && wider.client_features.includes(key.client_features);
                if is_narrower && instance.is_untouched() {
                    superseded.push(Arc::clone(instance));
                }
            }
        }
        superseded.iter().for_each(|instance| self.retire(instance));
        superseded
    }

    pub fn instances_of(&self, server: &str) -> Vec<Arc<Instance>> {
        let instances = self.instances.lock();
        let of_server = instances
            .values()
            .filter(|instance| instance.server.load().name == server);
        of_server.cloned().collect()
    }

    /// Names what keeps a server's running instances apart, such as "the variable AWS_PROFILE".
    pub fn differences(&self, server: &str) -> Vec<String> {
        let instances = self.instances.lock();
        let mut running = instances.iter().filter(|(_, instance)| {
            instance.server.load().name == server && matches!(instance.state(), State::Ready(_))
        });
        let Some((first, _)) = running.next() else {
            return Vec::new();
        };
        let all: std::collections::BTreeSet<_> = running
            .flat_map(|(key, _)| first.differences(key))
            .collect();
        all.into_iter().collect()
    }

    /// Names the servers that have instances, none of which would take a call now.
    pub fn failing_servers(&self) -> Vec<String> {
        let instances = self.instances.lock();
        let (failing, working): (Vec<_>, Vec<_>) = instances.values().partition(|instance| {
            matches!(instance.state(), State::Failed { .. } | State::NeedsAuth)
        });
        let mut names = Vec::from_iter(failing.iter().map(|it| it.server.load().name.clone()));
        names.retain(|name| working.iter().all(|it| it.server.load().name != *name));
        names
    }

    /// Keeps the instances whose launch is unchanged, under their new rules, and retires the rest.
    pub fn reconcile(&self, config: &Config) {
        self.retire_where(|key, instance| {
            let old = instance.server.load();
            let Some(new) = config
                .servers
                .get(&old.name)
                .filter(|new| new.is_runnable())
            else {
                return Some(REMOVAL_GRACE);
            };
            if new.launch_digest != key.launch_digest {
                return Some(old.timeouts.max_call);
            }
            if !Arc::ptr_eq(&old, new) {
                instance.server.store(Arc::clone(new));
                instance.mailbox.send(Message::Reloaded);
            }
            None
        });
    }

    /// Retires an instance that no session is bound to any more, as after a change of a secret.
    pub fn retire(&self, unwanted: &Arc<Instance>) {
        let grace = unwanted.server.load().timeouts.max_call;
        self.retire_where(|_, instance| Arc::ptr_eq(instance, unwanted).then_some(grace));
    }

    /// Retires a closed session's own instances, and those that are not `in_use` and that no idle
    /// time would stop.
    pub fn session_closed(&self, session: SessionId, in_use: impl Fn(&Arc<Instance>) -> bool) {
        self.retire_where(|key, instance| {
            let is_active = matches!(
                instance.state(),
                State::Starting | State::Ready(_) | State::Backoff { .. }
            );
            let will_go_idle = is_active && instance.server.load().entry.start == Start::Lazy;
            let is_abandoned = !will_go_idle && !in_use(instance);
            (key.session == Some(session) || is_abandoned).then_some(Duration::ZERO)
        });
    }

    /// Retires each instance for which `grace_for` gives the time that its calls still get.
    fn retire_where(&self, mut grace_for: impl FnMut(&Key, &Arc<Instance>) -> Option<Duration>) {
        self.instances.lock().retain(|key, instance| {
            let grace = grace_for(key, instance);
            if let Some(grace) = grace {
                instance.retire(grace);
            }
            grace.is_none()
        });
    }

    /// Stops every server, and returns once every process has ended.
    pub async fn shut_down(&self) {
        self.retire_where(|_, _| Some(Duration::ZERO));
        self.runner.shutdown.cancel();
        self.runs.close();
        self.runs.wait().await;
    }
}
