//! Decides which instance of a server each session gets, and starts servers when they are needed.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::bindings::{Binding, BindingInputs, Bindings, Bound};
use super::failure::{Failure, Outage};
use super::handle::{Session, SessionKind};
use super::server_state::{ServerState, StateReport};
use super::view::View;
use crate::base::home::Home;
use crate::base::{LaunchDigest, SessionId, blocking, tasks};
use crate::catalog::{Catalog, Snapshot};
use crate::config::{Config, Scope, Server, Start};
use crate::downstream::{Connection, Instance, Lease, State, Unavailable};
use crate::launch::LoginShell;
use crate::launch::variables::{VariableError, VariableSources};
use crate::platform::Spawner;
use crate::pool::Pool;
use crate::secrets::{Vault, scrub};
use crate::wire::ClientFeatures;

/// How often a connection is sought again after a reload has replaced its server.
const ATTEMPTS: u32 = 3;
const RELOAD_PAUSE: Duration = Duration::from_millis(10);
/// How many bindings are resolved at once in the background.
const CONCURRENT_BINDINGS: usize = 2;
/// One that takes longer is waiting, as for the login shell, and lets the next one begin.
const BINDING_TURN: Duration = Duration::from_millis(10);

/// An open connection to a server, which is not stopped as idle while this exists.
pub struct Connected {
    pub server: Arc<Server>,
    pub connection: Arc<Connection>,
    pub lease: Lease,
}

pub struct Binder {
    pub pool: Pool,
    pub login_shell: LoginShell,
    pub catalog: Catalog,
    vault: Vault,
    bindings: Mutex<Bindings>,
    /// The features of each open session in search mode, which may come to use any shared server.
    expected_features: Mutex<HashMap<SessionId, ClientFeatures>>,
    /// By launch digest, when a server that had never been listed was first needed.
    wanted_since: Mutex<HashMap<LaunchDigest, Instant>>,
    binding_turns: Semaphore,
    /// Held while deciding to start a server for its listing, so that only one session does.
    waking: tokio::sync::Mutex<()>,
}

impl Binder {
    pub fn new(home: &Home, catalog: Catalog, pool: Pool, spawner: Spawner) -> Self {
        Self {
            pool,
            login_shell: LoginShell::new(spawner),
            catalog,
            vault: Vault::secrets(home),
            bindings: Mutex::default(),
            expected_features: Mutex::default(),
            wanted_since: Mutex::default(),
            binding_turns: Semaphore::new(CONCURRENT_BINDINGS),
            waking: tokio::sync::Mutex::default(),
        }
    }

    pub fn add_session(&self, session: &Session) {
        self.bindings.lock().0.entry(session.id).or_default();
    }

    /// Notes a session's features, for the shared servers that start from now on to be told.
    pub(super) fn expect_features(&self, session: &Session) {
        let features = session.context().features;
        self.expected_features.lock().insert(session.id, features);
    }

    /// Returns the features of the other sessions that may use a new instance of a server.
    fn features_expected_for(&self, server: &Server) -> ClientFeatures {
        let expected = self.expected_features.lock();
        let of_others = expected.values().filter(|_| server.scope == Scope::Shared);
        of_others.fold(ClientFeatures::default(), |all, it| all.union(*it))
    }

    /// Drops a closed session's bindings, and stops the instances that only it needed.
    pub fn remove_session(&self, session: SessionId) {
        self.expected_features.lock().remove(&session);
        let mut bindings = self.bindings.lock();
        bindings.0.remove(&session);
        self.pool
            .session_closed(session, |instance| bindings.uses(instance));
    }

    /// Retires the instances that a new config has changed or removed.
    pub fn apply_config(&self, config: &Config) {
        self.pool.reconcile(config);
        self.wanted_since.lock().retain(|digest, _| {
            config
                .servers
                .values()
                .any(|server| server.launch_digest == *digest)
        });
    }

    /// Returns where a session's variables and secrets come from.
    pub fn sources(&self, session: &Session) -> VariableSources {
        let context = session.context();
        VariableSources {
            login_shell: self.login_shell.latest().unwrap_or_default(),
            directory: context.directory.clone(),
            roots: context.roots.clone(),
            client: context.client.clone(),
            workspace: context.origin.workspace.as_ref().map(Into::into),
            ..VariableSources::new(Arc::clone(&context.env), self.vault.clone())
        }
    }

    /// Expands the variables in a setting, waiting for the login shell if one is missing.
    pub async fn expand(
        &self,
        session: &Session,
        template: &str,
        folder: &Path,
    ) -> Result<String, VariableError> {
        let attempt = || {
            let sources = self.sources(session);
            let template = template.to_owned();
            let folder = folder.to_owned();
            blocking(move || sources.expand(&template, &folder))
        };
        match attempt().await {
            Err(VariableError::Unset(_)) => {
                self.login_shell.settled().await;
                attempt().await
            }
            outcome => outcome,
        }
    }

    /// Returns a session's binding as it was last resolved, perhaps for an earlier config.
    pub fn last_bound(&self, session: &Session, server: &str) -> Option<Bound> {
        Some(self.bindings.lock().get(session.id, server)?.bound.clone())
    }

    /// Returns the connection of the session's instance of a server, if that is running.
    pub fn open_connection(&self, session: &Session, server: &str) -> Option<Arc<Connection>> {
        match self.last_bound(session, server)?.ok()?.state() {
            State::Ready(connection) if connection.is_open() => Some(connection),
            _ => None,
        }
    }

    /// Returns the state of a server's worst instance, whichever session has it.
    fn overall_state(&self, snapshot: &Snapshot, server: &Server) -> StateReport {
        let instances = self.pool.instances_of(&server.name);
        let states = instances
            .iter()
            .map(|it| StateReport::of(snapshot, server, Some(it)));
        if let Some(worst) = states.min() {
            return worst;
        }
        if server.is_runnable()
            && let Some(cause) = self.bindings.lock().any_error(&server.name)
        {
            return StateReport::failed(&cause);
        }
        let report = StateReport::of(snapshot, server, None);
        if report.state == ServerState::Starting && server.depends_on_workspace() {
            return StateReport::new(ServerState::Idle, "waits for a window");
        }
        report
    }

    /// Returns the state of the session's own instance of a server. The dashboard's session has
    /// none, and gets the state of the worst.
    pub fn state_for(&self, view: &View<'_>, server: &Server) -> StateReport {
        if view.session.kind == SessionKind::Observer {
            return self.overall_state(&view.snapshot, server);
        }
        match self.last_bound(view.session, &server.name) {
            Some(Err(cause)) if server.is_runnable() => StateReport::failed(&cause),
            Some(Ok(instance)) => StateReport::of(&view.snapshot, server, Some(&instance)),
            Some(Err(_)) | None => StateReport::of(&view.snapshot, server, None),
        }
    }

    /// Returns when a server that has never been listed was first needed.
    pub fn wanted_since(&self, server: &Server) -> Option<Instant> {
        self.wanted_since.lock().get(&server.launch_digest).copied()
    }

    fn inputs(&self, session: &Session, server: &Arc<Server>) -> BindingInputs {
        let context = session.context();
        BindingInputs {
            server: Arc::clone(server),
            env: Arc::clone(&context.env),
            login_shell: self.login_shell.latest(),
            workspace: context.origin.workspace.clone(),
            roots: context.roots.clone(),
            client_features: context.features,
        }
    }

    /// Returns the session's instance of a server. Starts nothing.
    pub async fn bind(&self, session: &Session, server: &Arc<Server>) -> Bound {
        if session.context().awaits_roots && server.depends_on_workspace() {
            Box::pin(session.wait_for_roots()).await;
        }
        if let Some(binding) = self.bindings.lock().get(session.id, &server.name)
            && let Ok(instance) = &binding.bound
            && binding.inputs.is_same_as(&self.inputs(session, server))
            && !instance.is_retired()
        {
            return Ok(Arc::clone(instance));
        }
        // Boxed, so that every call's future need not have room for it.
        Box::pin(self.bind_afresh(session, server)).await
    }

    /// Binds a session after reading the server's variables, files and secrets again.
    async fn bind_afresh(&self, session: &Session, server: &Arc<Server>) -> Bound {
        let inputs = self.inputs(session, server);
        let launch = self
            .login_shell
            .resolve(server, self.sources(session))
            .await;

        // A reload or the session's end may have come first, and then nothing would ever retire
        // an instance that is made now.
        let config = self.catalog.config();
        let in_force = config
            .servers
            .get(&server.name)
            .filter(|now| now.launch_digest == server.launch_digest && now.is_runnable());
        let mut bindings = self.bindings.lock();
        let (Some(server), Some(of_session)) = (in_force, bindings.0.get_mut(&session.id)) else {
            return Err("the config has just changed. Try again".into());
        };

        let bound: Bound = match launch {
            Ok(mut launch) => {
                launch.client_features = inputs.client_features;
                let expected = self.features_expected_for(server);
                Ok(self
                    .pool
                    .instance(server, launch, session.scope_id, expected))
            }
            Err(error) => Err(scrub(&error.to_string()).into()),
        };
        let mut binding = Binding {
            inputs,
            bound: bound.clone(),
            lease: None,
        };
        let mut replaced = None;
        if let Some(Binding {
            bound: Ok(earlier),
            lease,
            ..
        }) = of_session.remove(&server.name)
        {
            if bound
                .as_ref()
                .is_ok_and(|instance| Arc::ptr_eq(instance, &earlier))
            {
                binding.lease = lease;
            } else {
                replaced = Some(earlier);
            }
        }
        of_session.insert(server.name.clone(), binding);
        if let Ok(instance) = &bound {
            session.note_instance(&server.name, &instance.owner);
            for superseded in self.pool.retire_superseded(instance) {
                bindings.replace(&superseded, instance);
            }
        }
        if let Some(replaced) = replaced
            && !bindings.uses(&replaced)
        {
            self.pool.retire(&replaced);
        }
        bound
    }

    /// Returns the session's connection to a server, starting the server if need be.
    pub async fn connect(&self, session: &Session, name: &str) -> Result<Connected, Failure> {
        let mut tries = 0;
        loop {
            let server = Arc::clone(session.view_now().server(name)?);
            let outcome = match self.bind(session, &server).await {
                Ok(instance) => {
                    session.note_instance(name, &instance.owner);
                    connect_to(&instance, server).await
                }
                Err(_) if self.is_replaced(&server) => Err(Unavailable::Retired),
                Err(cause) => return Err(Failure::unavailable(name, Outage::Unresolved(cause))),
            };
            tries += 1;
            match outcome {
                Ok(connected) => {
                    self.hold(session, name);
                    attach(session, &connected.connection).await;
                    return Ok(connected);
                }
                Err(Unavailable::Retired) if tries < ATTEMPTS => {
                    tokio::time::sleep(RELOAD_PAUSE).await
                }
                Err(cause) => return Err(Failure::unavailable(name, cause.into())),
            }
        }
    }

    /// Whether a reload has brought a new entry for this server.
    fn is_replaced(&self, server: &Arc<Server>) -> bool {
        let config = self.catalog.config();
        config
            .servers
            .get(&server.name)
            .is_some_and(|now| !Arc::ptr_eq(now, server))
    }

    /// Keeps a server from being stopped as idle for as long as a client's session is open.
    fn hold(&self, session: &Session, server: &str) {
        if session.is_client()
            && let Some(of_session) = self.bindings.lock().0.get_mut(&session.id)
            && let Some(binding) = of_session.get_mut(server)
            && let Ok(instance) = &binding.bound
        {
            binding.lease.get_or_insert_with(|| instance.lease());
        }
    }

    /// In the background, renews a session's bindings and starts the servers that are eager or
    /// have no fresh listing.
    pub fn warm(self: &Arc<Self>, session: &Arc<Session>) {
        let view = session.view_now();
        let snapshot = &view.snapshot;
        if let Some(of_session) = self.bindings.lock().0.get_mut(&session.id) {
            of_session.retain(|name, _| snapshot.group(name).is_some());
        }
        let mut wanted = Vec::new();
        for server in snapshot.config.servers.values() {
            if !server.is_runnable() || !view.sees(server) {
                continue;
            }
            let is_shared = server.scope == Scope::Shared;
            let is_eager = server.entry.start == Start::Eager && (session.is_client() || is_shared);
            let is_wanted = is_eager || !snapshot.is_freshly_listed(server);
            // The daemon has no workspace, so a client has to start the others.
            let may_start = is_shared || session.kind != SessionKind::Daemon;
            if (is_wanted && may_start) || self.last_bound(session, &server.name).is_some() {
                if !snapshot.is_listed(server) {
                    let mut wanted_since = self.wanted_since.lock();
                    wanted_since
                        .entry(server.launch_digest.clone())
                        .or_insert_with(Instant::now);
                }
                wanted.push((Arc::clone(server), is_eager));
            }
        }
        tasks::spawn(
            "binding",
            Arc::clone(self).warm_each(Arc::clone(session), wanted),
        );
    }

    /// Binds a session to some servers, each with whether to start it eagerly.
    ///
    /// A reload binds every server for every window. They take turns, so that a call need not queue
    /// behind them all.
    pub async fn warm_each(
        self: Arc<Self>,
        session: Arc<Session>,
        servers: Vec<(Arc<Server>, bool)>,
    ) {
        let mut bindings = Vec::new();
        for (server, is_eager) in servers {
            let turn = self.binding_turns.acquire().await;
            let warming = Arc::clone(&self).warm_one(Arc::clone(&session), server, is_eager);
            let mut binding = tasks::spawn("binding", warming);
            if tokio::time::timeout(BINDING_TURN, &mut binding)
                .await
                .is_err()
            {
                bindings.push(binding);
            }
            drop(turn);
        }
        futures::future::join_all(bindings).await;
    }

    /// Binds a session to one server, and starts that if it is eager or nobody has listed it.
    async fn warm_one(self: Arc<Self>, session: Arc<Session>, server: Arc<Server>, is_eager: bool) {
        let Ok(instance) = self.bind(&session, &server).await else {
            return;
        };
        let _turn = self.waking.lock().await;
        let is_idle = matches!(instance.state(), State::Idle);
        if is_idle && session.view_now().sees(&server) && (is_eager || self.needs_listing(&server))
        {
            instance.wake().await;
        }
    }

    fn needs_listing(&self, server: &Server) -> bool {
        let is_running = |instance: &Arc<Instance>| {
            matches!(instance.state(), State::Starting | State::Ready(_))
        };
        !self.catalog.snapshot().is_freshly_listed(server)
            && !self.pool.instances_of(&server.name).iter().any(is_running)
    }

    /// Restarts every instance of a server that is not idle, or else starts the session's own.
    ///
    /// `everyone` is bound afresh first, so that changed variables and secrets take effect.
    pub async fn restart(
        &self,
        session: &Session,
        everyone: &[Arc<Session>],
        name: &str,
    ) -> Result<(), Failure> {
        let view = session.view_now();
        let server = match view.snapshot.config.servers.get(name) {
            Some(server) => server,
            None => view.server(name)?,
        };
        if server.entry.disabled {
            return Err(Failure::unavailable(name, Outage::Disabled));
        }
        if let Some(fault) = &server.fault {
            return Err(Failure::unavailable(
                name,
                Outage::Misconfigured(fault.clone()),
            ));
        }
        self.login_shell.refresh();
        self.login_shell.settled().await;
        for other in everyone {
            if self.last_bound(other, name).is_some() {
                let _ = self.bind_afresh(other, server).await;
            }
        }

        let mut active = self.pool.instances_of(name);
        active.retain(|instance| !matches!(instance.state(), State::Idle));
        if active.is_empty() {
            let own = self.bind(session, server).await;
            active
                .push(own.map_err(|cause| Failure::unavailable(name, Outage::Unresolved(cause)))?);
        }
        futures::future::join_all(active.iter().map(|instance| instance.restart())).await;
        for instance in active {
            instance
                .connection()
                .await
                .map_err(|cause| Failure::unavailable(name, cause.into()))?;
        }
        Ok(())
    }
}

/// Makes a connection the one whose notifications a direct session gets, at its log level.
async fn attach(session: &Session, connection: &Arc<Connection>) {
    let current = Arc::downgrade(connection);
    if !session.connection.borrow().ptr_eq(&current) {
        session.connection.send_replace(current);
    }
    if let Some(level) = session.server_log_level.load_full() {
        connection.lower_log_level(&level).await;
    }
}

async fn connect_to(
    instance: &Arc<Instance>,
    server: Arc<Server>,
) -> Result<Connected, Unavailable> {
    let lease = instance.lease_for_call()?;
    let connection = instance.connection().await?;
    Ok(Connected {
        server,
        connection,
        lease,
    })
}
