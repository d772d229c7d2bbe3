//! Where listings go: the seam between running servers and the catalog above them.

use std::sync::{Arc, Weak};

use futures::future::BoxFuture;

use super::content::Listing;
use crate::config::Server;
use crate::wire::Revision;

/// The catalog could not take a listing.
#[derive(Debug, thiserror::Error)]
#[error("an internal error kept its tools from being indexed; see `mcp-router logs`")]
pub struct NotIndexed;

/// Says whose a listing is. Two instances of one server can list different tools.
#[derive(Clone, Default)]
pub struct ListingOwner {
    /// Stands for one instance, whose listing is kept for as long as this exists.
    instance: Arc<()>,
    /// Equal for instances that were given the same tokens and other values.
    pub credentials: u64,
}

impl ListingOwner {
    pub fn new(credentials: u64) -> Self {
        Self {
            instance: Arc::default(),
            credentials,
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
    ) -> BoxFuture<'static, Result<Arc<Listing>, NotIndexed>>;

    /// Returns the revision that the server spoke when it was last listed.
    fn last_revision(&self, server: &Server) -> Option<Revision>;
}
