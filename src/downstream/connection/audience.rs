//! The windows that an instance serves, as far as its server can reach them between requests.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::caller::{Caller, Pace};
use crate::base::SessionId;
use crate::launch::Launch;
use crate::wire::Introduction;

/// It outlasts the instance's runs.
pub struct Audience {
    /// Whether its callers may be strangers to each other.
    pub is_shared: bool,
    pub(super) introduction: Arc<Introduction>,
    /// `None` if the server is told that its client has no roots.
    pub(super) roots: watch::Sender<Option<Arc<[Value]>>>,
    listeners: Mutex<HashMap<SessionId, Weak<dyn Caller>>>,
}

impl Audience {
    pub fn new(launch: &Launch, is_shared: bool) -> Arc<Self> {
        Arc::new(Self {
            is_shared,
            introduction: Arc::clone(&launch.introduction),
            roots: watch::Sender::new(launch.roots.clone()),
            listeners: Mutex::default(),
        })
    }

    /// Adds a window, for as long as its listener exists.
    pub fn join(&self, window: SessionId, listener: Weak<dyn Caller>) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|_, it| it.strong_count() > 0);
        listeners.insert(window, listener);
    }

    /// Changes the roots of a server that has some. A running one is told.
    pub fn set_roots(&self, roots: &Arc<[Value]>) {
        self.roots.send_if_modified(|known| match known {
            Some(known) if known != roots => {
                *known = Arc::clone(roots);
                true
            }
            _ => false,
        });
    }

    /// Returns the result of `roots/list`.
    pub(super) fn roots(&self) -> Value {
        json!({ "roots": self.roots.borrow().as_deref().unwrap_or_default() })
    }

    pub(super) fn pace(&self) -> Pace {
        if self.is_shared {
            Pace::Brief
        } else {
            Pace::Wait
        }
    }

    pub(super) fn listener(&self, window: SessionId) -> Option<Arc<dyn Caller>> {
        self.listeners.lock().get(&window)?.upgrade()
    }

    pub(super) fn listeners(&self) -> Vec<Arc<dyn Caller>> {
        self.listeners
            .lock()
            .values()
            .filter_map(Weak::upgrade)
            .collect()
    }
}
