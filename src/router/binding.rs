//! Which instance of a server a window gets, and which servers are started before anyone calls them.

use std::sync::Arc;

use tokio::time::Instant;

use super::{Router, Window, WindowKind};
use crate::base::Env;
use crate::config::variables::Sources;
use crate::config::{Scope, Server, Start};
use crate::downstream::{Instance, Lease, State};
use crate::secrets::{Vault, scrub};

/// The instance, or why the window can have none.
pub(super) type Bound = Result<Arc<Instance>, Arc<str>>;

pub(super) struct Binding {
    basis: Basis,
    bound: Bound,
    /// Held from the window's first call, since the server may have its state from then on.
    lease: Option<Lease>,
}

/// Whatever a binding was resolved from.
struct Basis {
    server: Arc<Server>,
    env: Arc<Env>,
    login_shell: Option<Arc<Env>>,
    workspace: Option<String>,
}

impl Window {
    /// As last resolved, perhaps for an earlier config.
    pub(super) fn bound(&self, server: &str) -> Option<Bound> {
        Some(self.bindings.lock().as_ref()?.get(server)?.bound.clone())
    }

    pub(super) fn is_bound_to(&self, instance: &Arc<Instance>) -> bool {
        let is_it = |binding: &Binding| {
            binding
                .bound
                .as_ref()
                .is_ok_and(|bound| Arc::ptr_eq(bound, instance))
        };
        self.bindings
            .lock()
            .iter()
            .flat_map(|all| all.values())
            .any(is_it)
    }

    /// Keeps `server` from being stopped as idle for as long as this window is open.
    pub(super) fn hold(&self, server: &str) {
        let mut bindings = self.bindings.lock();
        if let Some(Binding {
            bound: Ok(instance),
            lease: lease @ None,
            ..
        }) = bindings.as_mut().and_then(|all| all.get_mut(server))
            && self.kind == WindowKind::Session
        {
            *lease = Some(instance.lease());
        }
    }
}

impl Router {
    pub(super) fn sources(&self, window: &Window) -> Sources {
        Sources {
            window: window.env.load_full(),
            login_shell: self.login_shell.latest().unwrap_or_default(),
            workspace: window.origin().workspace.as_ref().map(Into::into),
            vault: Vault::secrets(&self.home),
        }
    }

    fn current_instance(&self, window: &Window, server: &Arc<Server>) -> Option<Arc<Instance>> {
        let bindings = window.bindings.lock();
        let Binding {
            basis,
            bound: Ok(instance),
            ..
        } = bindings.as_ref()?.get(&server.name)?
        else {
            return None;
        };
        let is_current = Arc::ptr_eq(&basis.server, server)
            && Arc::ptr_eq(&basis.env, &window.env.load())
            && basis.login_shell == self.login_shell.latest()
            && basis.workspace == window.origin().workspace;
        (is_current && !instance.is_retired()).then(|| Arc::clone(instance))
    }

    /// Starts nothing.
    pub(super) async fn bind(&self, window: &Window, server: &Arc<Server>) -> Bound {
        match self.current_instance(window, server) {
            Some(instance) => Ok(instance),
            None => Box::pin(self.bind_afresh(window, server)).await,
        }
    }

    /// Reads the server's variables, files and secrets again.
    pub(super) async fn bind_afresh(&self, window: &Window, server: &Arc<Server>) -> Bound {
        if server.heeds_workspace() && window.is_awaiting_roots() {
            window.roots_known().await;
        }
        let (env, login_shell, workspace) = (
            window.env.load_full(),
            self.login_shell.latest(),
            window.origin().workspace.clone(),
        );
        let basis = Basis {
            server: Arc::clone(server),
            env,
            login_shell,
            workspace,
        };
        let launch = self.login_shell.resolve(server, self.sources(window)).await;

        // A reload or the window's end may have overtaken us, and nothing would retire an instance made now.
        let snapshot = self.catalog.snapshot();
        let in_force = snapshot
            .config
            .servers
            .get(&server.name)
            .filter(|it| it.launch_digest == server.launch_digest && it.is_runnable());
        let mut guard = window.bindings.lock();
        let (Some(server), Some(bindings)) = (in_force, guard.as_mut()) else {
            return Err("the config has just changed. Try again".into());
        };
        let bound: Bound = launch
            .map(|launch| self.pool.instance(server, launch, window.session))
            .map_err(|error| scrub(&error.to_string()).into());
        let earlier = bindings
            .remove(&server.name)
            .and_then(|earlier| Some((earlier.bound.ok()?, earlier.lease)));
        let (lease, replaced) = match earlier {
            Some((earlier, lease))
                if bound
                    .as_ref()
                    .is_ok_and(|instance| Arc::ptr_eq(instance, &earlier)) =>
            {
                (lease, None)
            }
            other => (None, other.map(|(earlier, _)| earlier)),
        };
        bindings.insert(
            server.name.clone(),
            Binding {
                basis,
                bound: bound.clone(),
                lease,
            },
        );
        drop(guard);
        if let Some(replaced) = replaced.filter(|it| {
            !self
                .all_windows()
                .iter()
                .any(|window| window.is_bound_to(it))
        }) {
            self.pool.retire(&replaced);
        }
        bound
    }

    /// In the background, starts what is eager or has no fresh listing, and renews the window's bindings.
    pub fn warm(self: &Arc<Self>, window: &Arc<Window>) {
        let snapshot = self.catalog.snapshot();
        window
            .bindings
            .lock()
            .iter_mut()
            .for_each(|all| all.retain(|name, _| snapshot.shelf(name).is_some()));
        for server in snapshot
            .config
            .servers
            .values()
            .filter(|server| server.is_runnable() && window.admits(&server.name))
        {
            let is_eager = server.entry.start == Start::Eager
                && (window.kind == WindowKind::Session || server.scope == Scope::Shared);
            let is_wanted = is_eager || !snapshot.is_freshly_listed(server);
            let is_for_others = window.kind == WindowKind::Shared && server.scope != Scope::Shared;
            if (is_wanted && !is_for_others || window.bound(&server.name).is_some())
                && window.sees(server)
            {
                if !snapshot.is_listed(server) {
                    self.wanted_since
                        .lock()
                        .entry(server.launch_digest.clone())
                        .or_insert_with(Instant::now);
                }
                tokio::spawn(Arc::clone(self).warm_one(
                    Arc::clone(window),
                    Arc::clone(server),
                    is_eager,
                ));
            }
        }
    }

    pub(super) async fn warm_one(
        self: Arc<Self>,
        window: Arc<Window>,
        server: Arc<Server>,
        is_eager: bool,
    ) {
        let Ok(instance) = self.bind(&window, &server).await else {
            return;
        };
        let is_under_way = |other: &Arc<Instance>| {
            matches!(other.status().state, State::Starting | State::Ready(_))
        };
        let needs_listing = || {
            !self.catalog.snapshot().is_freshly_listed(&server)
                && !self
                    .pool
                    .instances_of(&server.name)
                    .iter()
                    .any(is_under_way)
        };
        if matches!(instance.status().state, State::Idle)
            && window.sees(&server)
            && (is_eager || needs_listing())
        {
            instance.wake();
        }
    }
}
