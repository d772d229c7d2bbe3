//! The pool's state: each instance, and which sessions need it for what.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::key::Key;
use super::plan::{Entry, Facts, Quota, Run};
use crate::base::{ListingKey, SessionId};
use crate::catalog::Snapshot;
use crate::config::{Server, Start};
use crate::downstream::{Blueprint, Connection, Instance, State};

/// How long a window's server stays after it was started only for its listing.
const LISTING_LINGER: Duration = Duration::from_secs(30);

/// The same for a server whose listing serves every project. It is seldom started for that, and
/// most windows never call it.
const BRIEF_LINGER: Duration = Duration::from_secs(1);

/// Why a session asks for an instance. A later one includes the earlier ones.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It has one already, and what it would start may have changed.
    Nothing,
    /// It needs the listing, and is unlikely to call the server soon.
    ListingOnly,
    Listing,
    /// Its shim has a process from an earlier daemon.
    Takeover,
    /// It is about to send a request, which starts the server.
    Call,
    /// The entry is `eager`.
    Eager,
    /// The server speaks unasked.
    Channel,
}

/// A session's request for an instance.
pub struct Wish {
    pub session: SessionId,
    /// The window that the session is part of. A terminal has one for each set of variables.
    pub window: SessionId,
    pub quota: Option<Quota>,
    pub need: Need,
    /// What to make, if no instance fits.
    pub blueprint: Blueprint,
}

pub(super) struct Member {
    pub key: Key,
    pub instance: Arc<Instance>,
    pub quota: Option<Quota>,
    /// The greatest need of each session that uses it.
    pub sessions: HashMap<SessionId, Need>,
    /// The greatest need that any session has had.
    pub greatest_need: Need,
    /// Set until a plan sees that its start has begun. A start that fails is not repeated unasked.
    pub wants_listing: bool,
}

/// By server name.
#[derive(Default)]
pub(super) struct Table {
    pub members: HashMap<String, Vec<Member>>,
    /// Retired instances whose processes may not have ended yet, each with its owner.
    pub ending: Vec<(Option<SessionId>, Arc<Instance>)>,
}

impl Member {
    pub fn facts(&self, snapshot: &Snapshot) -> Facts {
        let server = self.instance.server.load();
        let entry = match snapshot
            .server(&server.name, server.wrapped.as_ref())
            .filter(|now| now.is_runnable())
        {
            None => Entry::Removed,
            Some(now) if now.launch_digest == self.key.launch_digest => Entry::Unchanged,
            Some(_) => Entry::Edited(server.timeouts.max_call),
        };
        let run = match self.instance.state() {
            State::Idle | State::Retired => Run::Stopped,
            State::Backoff { until } => Run::Failed(until),
            State::Failed { next_try } => Run::Broken(next_try),
            State::NeedsAuth => Run::NeedsSignIn,
            State::Starting => Run::Starting,
            State::Ready(_) => Run::Ready,
        };
        let must_run = |need: &Need| {
            *need == Need::Channel || (*need == Need::Eager && server.entry.start == Start::Eager)
        };
        Facts {
            entry,
            run,
            usage: self.instance.usage(),
            has_sessions: !self.sessions.is_empty(),
            is_shared: self.key.owner.is_none(),
            quota: self.quota,
            must_run: self.sessions.values().any(must_run),
            wants_listing: self.wants_listing,
            linger: self.linger(&server),
            resolution_fresh_until: self.instance.resolution_fresh_until(),
        }
    }

    /// Whether it is about to give the listing that has this key.
    pub fn is_listing(&self, key: &ListingKey) -> bool {
        self.instance.listing_owner.key == *key
            && match self.instance.state() {
                State::Idle => self.wants_listing,
                state => matches!(state, State::Starting),
            }
    }

    fn linger(&self, server: &Server) -> Duration {
        let is_called = |it: Arc<Connection>| it.was_called.load(Ordering::Relaxed);
        let longest = match self.greatest_need {
            Need::Nothing | Need::ListingOnly => Duration::ZERO,
            _ if self.instance.open_connection().is_some_and(is_called) => Duration::MAX,
            _ if server.facts.same_tools => BRIEF_LINGER,
            _ => LISTING_LINGER,
        };
        server.timeouts.idle.min(longest)
    }
}
