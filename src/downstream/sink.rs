//! Where servers' listings go. The catalog implements this from the layer above.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::listing::Listing;
use crate::config::Server;
use crate::wire::Revision;

/// A listing could not be put in force.
#[derive(Debug, thiserror::Error)]
#[error("an internal error kept its tools from being indexed; see `mcp-router logs`")]
pub struct NotIndexed;

pub trait ListingSink: Send + Sync {
    /// Puts a listing in force, and returns it. Equal listings come back as one allocation.
    ///
    /// An instance takes calls only after this, so none runs on an unchecked definition.
    fn listed(
        &self,
        server: Arc<Server>,
        listing: Arc<Listing>,
    ) -> BoxFuture<'static, Result<Arc<Listing>, NotIndexed>>;

    /// Returns the revision that the server spoke when it was last listed.
    fn last_revision(&self, server: &Server) -> Option<Revision>;
}
