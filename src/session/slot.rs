//! What a session knows and has of one server.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::context::Context;
use crate::base::{Cause, ListingKey, RunId};
use crate::catalog::{Snapshot, ToolGroup};
use crate::config::Server;
use crate::downstream::{Connection, Instance, Lease, Listing};

/// How soon a server that failed or has no listing may be looked at again.
pub(super) const RETRY: Duration = Duration::from_secs(1);

/// How one session reaches one server. It never changes, and is dropped when the snapshot, the
/// session's context, the connection or its listing does.
pub struct Route {
    /// With the rules and timeouts in force.
    pub server: Arc<Server>,
    pub instance: Arc<Instance>,
    pub connection: Arc<Connection>,
    /// What the connection listed, after the rules and the pins.
    pub tools: Arc<ToolGroup>,
    pub listing: Arc<Listing>,
    /// Held during each call, if the server takes one at a time.
    pub queue: Option<Arc<tokio::sync::Mutex<()>>>,
    pub(super) snapshot: std::sync::Weak<Snapshot>,
    pub(super) context: Arc<Context>,
}

impl Route {
    /// Whether one call can leave something behind for the next.
    pub fn can_keep_state(&self) -> bool {
        !self.server.facts.stateless && self.connection.can_keep_state()
    }

    pub(super) fn is_current(&self, snapshot: &Arc<Snapshot>, context: &Arc<Context>) -> bool {
        let listing = self.connection.listing.load();
        std::ptr::eq(self.snapshot.as_ptr(), Arc::as_ptr(snapshot))
            && Arc::ptr_eq(&self.context, context)
            && self.connection.is_open()
            && listing
                .as_ref()
                .is_some_and(|it| Arc::ptr_eq(it, &self.listing))
    }
}

#[derive(Default)]
pub(super) struct Slot {
    pub resolution: Option<Resolution>,
    pub instance: Option<Arc<Instance>>,
    pub route: Option<Arc<Route>>,
    pub called: Option<Called>,
    /// When the window was last told that the server's state is lost.
    pub told_at: Option<Instant>,
    /// Whether the server has declared that it speaks unasked, to a client that hears it.
    pub has_channel: bool,
}

/// What a session's servers are prepared for, from the least demanding to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    /// Starting the eager ones that are shared.
    Eager,
    /// Finding the session's listings in the cache, for a call that starts its server anyway.
    Call,
    /// A report, for which any window's listing will do. No copy starts beside a live one.
    Overview,
    /// Having the session's own listings ready.
    Listings,
    /// The same for a request, which is a reason to try a server again that has failed.
    Request,
}

/// What the session would start, as of one entry and one context.
pub(super) struct Resolution {
    pub server: Arc<Server>,
    pub context: Arc<Context>,
    /// The key of its listing, or why it cannot be started. `None` until that is worked out.
    pub outcome: Option<Result<ListingKey, Cause>>,
    pub began: Instant,
    /// When to work it out again, and see whether its server needs to be listed.
    pub renew_at: Instant,
    pub purpose: Purpose,
    /// Whether a listing was left out, because a copy of the server runs already.
    pub spares_a_copy: bool,
}

/// The run of the server that may hold the window's state.
pub(super) struct Called {
    pub run: RunId,
    /// `None` if the call went through an earlier daemon.
    pub connection: Option<Arc<Connection>>,
    pub hold: Option<Lease>,
}

impl Slot {
    /// Returns its resolution, if that is for this way of starting the server.
    pub fn resolution_of(&self, server: &Server) -> Option<&Resolution> {
        self.resolution
            .as_ref()
            .filter(|it| it.server.launch_digest == server.launch_digest)
    }

    pub fn key(&self, server: &Server) -> Option<&ListingKey> {
        self.resolution_of(server)?.outcome.as_ref()?.as_ref().ok()
    }

    /// Returns its instance, unless an edit has ended that.
    pub fn instance_of(&self, server: &Server) -> Option<&Arc<Instance>> {
        let instance = self.instance.as_ref().filter(|it| !it.is_retired())?;
        (instance.server.load().launch_digest == server.launch_digest).then_some(instance)
    }

    /// Returns its instance, if that may have the window's state and so must not be replaced.
    pub fn instance_with_state(&self, server: &Server) -> Option<&Arc<Instance>> {
        let instance = self.instance_of(server).filter(|it| it.is_live())?;
        (!server.is_shared() && instance.usage().holds > 0).then_some(instance)
    }
}

/// Notes that a slot is being worked out. Until then it keeps what it had for the same launch.
pub(super) fn begin_resolution(
    slot: &mut Slot,
    server: &Arc<Server>,
    context: &Arc<Context>,
    purpose: Purpose,
) {
    let is_same = |it: &Resolution| {
        it.server.launch_digest == server.launch_digest && it.context.launches_like(context)
    };
    let earlier = slot.resolution.take().filter(is_same);
    let earlier_start = earlier
        .as_ref()
        .filter(|it| it.purpose >= purpose.min(Purpose::Listings))
        .map(|it| it.began);
    slot.resolution = Some(Resolution {
        server: Arc::clone(server),
        context: Arc::clone(context),
        began: earlier_start.unwrap_or_else(Instant::now),
        outcome: earlier.and_then(|it| it.outcome).filter(Result::is_ok),
        renew_at: Instant::now() + RETRY,
        purpose,
        spares_a_copy: false,
    });
}
