//! The record of which instance of each server each session has.

use std::collections::HashMap;
use std::sync::Arc;

use crate::base::{Env, SessionId};
use crate::config::Server;
use crate::downstream::{Instance, Lease};
use crate::wire::ClientFeatures;

/// A session's instance of a server, or why it can have none.
pub type Bound = Result<Arc<Instance>, Arc<str>>;

/// Ties one session to one instance of a server.
pub struct Binding {
    pub inputs: BindingInputs,
    pub bound: Bound,
    /// Held from the session's first call, since the server may have its state from then on.
    pub lease: Option<Lease>,
}

/// What a binding was resolved from. It is resolved again when any of these changes.
pub struct BindingInputs {
    pub server: Arc<Server>,
    pub env: Arc<Env>,
    pub login_shell: Option<Arc<Env>>,
    pub workspace: Option<String>,
    pub roots: Option<Arc<[serde_json::Value]>>,
    pub client_features: ClientFeatures,
}

impl BindingInputs {
    pub fn is_same_as(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.server, &other.server)
            && Arc::ptr_eq(&self.env, &other.env)
            && self.login_shell == other.login_shell
            && self.workspace == other.workspace
            && self.client_features == other.client_features
            && self.roots.as_ref().map(Arc::as_ptr) == other.roots.as_ref().map(Arc::as_ptr)
    }
}

/// Each open session's bindings, by server name.
#[derive(Default)]
pub struct Bindings(pub HashMap<SessionId, HashMap<String, Binding>>);

impl Bindings {
    pub fn get(&self, session: SessionId, server: &str) -> Option<&Binding> {
        self.0.get(&session)?.get(server)
    }

    /// Returns why some session can have no instance of a server, if that is so.
    pub fn any_error(&self, server: &str) -> Option<Arc<str>> {
        let mut all = self.0.values().filter_map(|servers| servers.get(server));
        all.find_map(|binding| binding.bound.clone().err())
    }

    /// Returns every instance that some session is bound to.
    pub fn instances(&self) -> impl Iterator<Item = &Arc<Instance>> {
        let all = self.0.values().flat_map(HashMap::values);
        all.filter_map(|binding| binding.bound.as_ref().ok())
    }

    /// Binds to `new` each session that is bound to `old`.
    pub fn replace(&mut self, old: &Arc<Instance>, new: &Arc<Instance>) {
        for binding in self.0.values_mut().flat_map(HashMap::values_mut) {
            if binding.bound.as_ref().is_ok_and(|it| Arc::ptr_eq(it, old)) {
                binding.bound = Ok(Arc::clone(new));
            }
        }
    }

    pub fn uses(&self, instance: &Arc<Instance>) -> bool {
        self.instances().any(|bound| Arc::ptr_eq(bound, instance))
    }
}
