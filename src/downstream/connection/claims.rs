//! What outlasts a request and belongs to its window: a task, its progress, or a visit to a URL.

use std::num::NonZeroUsize;

use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

use crate::base::{Json, SessionId};
use crate::wire::meta;

const REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).expect("not zero");

#[derive(PartialEq, Eq, Hash)]
pub(super) enum Claim {
    Task(String),
    /// The router's token for the call that became a task.
    Progress(i64),
    Elicitation(String),
}

#[derive(Clone)]
pub(super) struct Owner {
    pub window: SessionId,
    /// The window's own token for the task's progress.
    pub progress_token: Option<Value>,
}

pub(super) struct Claims(Mutex<LruCache<Claim, Owner>>);

impl Claim {
    /// Finds what the params of a message say that it is about.
    pub fn in_params(params: &Json) -> Option<Self> {
        let text = |value: Option<&Value>| Some(value?.as_str()?.to_owned());
        let related = params
            .get("_meta")
            .map(|it| &it[meta::RELATED_TASK]["taskId"]);
        let task = text(related).or_else(|| text(params.get("taskId")));
        task.map(Self::Task)
    }
}

impl Default for Claims {
    fn default() -> Self {
        // Bounded afterwards, so that it starts with no memory.
        let mut claims = LruCache::unbounded();
        claims.resize(REMEMBERED);
        Self(Mutex::new(claims))
    }
}

impl Claims {
    pub fn add(&self, claim: Claim, owner: Owner) {
        self.0.lock().put(claim, owner);
    }

    /// Gives `owner` the elicitation that these params open, if they open one.
    pub fn add_elicitation(&self, params: &Value, owner: Owner) {
        if let Some(id) = params["elicitationId"].as_str() {
            self.add(Claim::Elicitation(id.to_owned()), owner);
        }
    }

    pub fn owner(&self, claim: &Claim) -> Option<Owner> {
        self.0.lock().get(claim).cloned()
    }
}
