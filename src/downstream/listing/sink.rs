//! Where listings go: the seam between running servers and the catalog above them.

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;

use super::content::Listing;
use crate::base::{Cause, ListingKey, cause};
use crate::config::Server;
use crate::wire::Revision;

/// The catalog could not take a listing.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub struct NotIndexed;

impl NotIndexed {
    pub fn cause(&self) -> Cause {
        cause!("an internal error kept its tools from being indexed; see `mcp-router logs`")
    }
}

/// Says whose a listing is. Two instances of one server can list different tools.
#[derive(Clone)]
pub struct ListingOwner {
    /// What the instance was started with.
    pub key: ListingKey,
    /// Stands for one instance, whose listing is kept for as long as this exists.
    instance: Arc<()>,
}

/// Who may be shown a listing.
#[derive(Clone, Copy, PartialEq)]
pub enum Validity {
    /// Any window that would start the same thing.
    ForTheKey,
    /// Calls may have changed it, so it says nothing of a new process.
    ForTheInstance,
}

impl ListingOwner {
    pub fn new(key: ListingKey) -> Self {
        Self {
            key,
            instance: Arc::default(),
        }
    }

    /// Returns a reference to the instance that does not keep its listing.
    pub fn downgrade(&self) -> Weak<()> {
        Arc::downgrade(&self.instance)
    }

    pub fn is(&self, instance: &Weak<()>) -> bool {
        std::ptr::eq(Arc::as_ptr(&self.instance), instance.as_ptr())
    }
}

pub trait ListingSink: Send + Sync + 'static {
    /// Takes a listing. Resolves, once searches see it, to the equal listing that is in force.
    fn listed(
        &self,
        server: Arc<Server>,
        owner: ListingOwner,
        listing: Arc<Listing>,
        validity: Validity,
    ) -> BoxFuture<'static, Result<Arc<Listing>, NotIndexed>>;

    /// Returns what a new process with this key listed last, if that has been loaded.
    fn cached(&self, server: &Server, key: &ListingKey) -> Option<Arc<Listing>>;

    /// Returns the revision that the server spoke when it was last listed.
    fn last_revision(&self, server: &Server) -> Option<Revision>;
}
