//! Who follows which of a server's resources.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::sync::DropGuard;

use super::caller::Pace;
use crate::base::Json;

/// Takes the params of each update of a resource.
pub type ResourceSink = Arc<dyn Fn(Json, Pace) -> BoxFuture<'static, ()> + Send + Sync>;

/// The clients that follow one resource.
#[derive(Default)]
pub(super) struct Followers {
    pub sinks: BTreeMap<u64, ResourceSink>,
    /// Set once the server has agreed. Dropping the guard ends the subscription there.
    pub subscription: Arc<OnceCell<DropGuard>>,
}

/// The followers of each resource, by its URI.
#[derive(Default)]
pub(super) struct Subscriptions(pub Mutex<HashMap<String, Followers>>);

impl Subscriptions {
    /// Returns the sinks of those whom an update of `uri` concerns.
    pub fn sinks_for(&self, uri: &str) -> Vec<ResourceSink> {
        // An update may name a part of what was subscribed to.
        let covers = |followed: &str| {
            uri.strip_prefix(followed).is_some_and(|rest| {
                rest.is_empty() || rest.starts_with(['/', '#', '?']) || followed.ends_with('/')
            })
        };
        let all = self.0.lock();
        let concerned = all.iter().filter(|(followed, _)| covers(followed));
        concerned
            .flat_map(|(_, it)| it.sinks.values())
            .cloned()
            .collect()
    }
}
