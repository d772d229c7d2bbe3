//! What differs between the two modes. A session gets its handler at the hello, and keeps it.

use std::sync::Arc;

use super::identity::Identity;
use super::outbox::Outbox;
use super::request::Request;
use crate::base::Json;
use crate::call::Subscription;
use crate::downstream::{Caller, ProgressFor, ResourceSink};
use crate::session::Session;
use crate::wire::{Method, Notification, Payload, RpcError};

/// Presents servers to one client. `protocol.rs` does all that is the same in both modes.
pub(super) trait Handler: Send + Sync + 'static {
    /// Who wants the progress of a request that has no token.
    const UNASKED_PROGRESS: ProgressFor;
    /// The lowest level of log messages for a client that has set none.
    const DEFAULT_LOG_LEVEL: Option<&str>;

    fn session(&self) -> &Arc<Session>;

    /// Takes the capabilities that the client has declared.
    fn note_capabilities(&self, declared: &serde_json::Value);

    /// Applies what is known of the client, before it sees any server.
    fn meet_client(&self) -> impl Future<Output = ()> + Send;

    /// Finds out all that [`Self::identity`] needs.
    fn prepare_identity(&self) -> impl Future<Output = Result<(), RpcError>> + Send;

    /// Returns what to say in a handshake, as far as that is known now.
    fn identity(&self) -> Identity;

    /// Returns the name and version that go with each stateless result.
    fn server_info(&self) -> serde_json::Value;

    /// Whether a list request, or one that MCP does not define, goes to a server.
    fn forwards(&self, request: &Request) -> bool;

    /// Answers one of the four list requests.
    fn list(&self, method: Method) -> impl Future<Output = Result<Json, RpcError>> + Send;

    /// Hashes the list that a notification is about, so that a change of it can be noticed.
    fn list_hash(&self, list: Notification) -> impl Future<Output = u64> + Send;

    /// Answers a request that a server may have to work on.
    fn forward(
        &self,
        request: Request,
        caller: Arc<dyn Caller>,
    ) -> impl Future<Output = Result<Payload, RpcError>> + Send;

    fn subscribe(
        &self,
        uri: &str,
        sink: ResourceSink,
    ) -> impl Future<Output = Result<Subscription, RpcError>> + Send;

    fn set_log_level(&self, level: &str) -> impl Future<Output = ()> + Send;

    /// Passes on what servers say outside any request, for as long as it runs.
    fn pass_on_unprompted(&self, outbox: &Outbox) -> impl Future<Output = ()> + Send;
}
