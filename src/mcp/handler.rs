//! What differs between the two modes. A session gets its handler at the hello, and keeps it.

use std::sync::Arc;

use serde_json::Value;

use super::backchannel::Unprompted;
use super::identity::Identity;
use super::request::Request;
use crate::base::Json;
use crate::call::Subscription;
use crate::downstream::{Caller, ProgressFor, ResourceSink};
use crate::session::Session;
use crate::wire::{Introduction, Method, Notification, Payload, RpcError};

/// Presents servers to one client. `protocol.rs` does all that is the same in both modes.
pub(super) trait Handler: Send + Sync + 'static {
    /// Who wants the progress of a request that has no token.
    const UNASKED_PROGRESS: ProgressFor;
    const UNPROMPTED: Unprompted;

    fn session(&self) -> &Arc<Session>;

    /// Says what the client's own servers are told about it.
    fn introduction(client_info: Option<&Value>, declared: &Value) -> Introduction;

    /// Applies what is known of the client, before it sees any server.
    fn meet_client(&self) -> impl Future<Output = ()> + Send;

    /// Finds out all that [`Self::identity`] needs.
    fn prepare_identity(&self) -> impl Future<Output = Result<(), RpcError>> + Send;

    /// Returns what to say in a handshake, as far as that is known now.
    fn identity(&self) -> Identity;

    /// Returns the name and version that go with each stateless result.
    fn server_info(&self) -> Value;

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

    /// Starts what needs the handshake to have ended.
    fn begin(&self);

    /// Takes a notification of the client's that MCP does not define.
    fn pass_on(&self, method: &str, params: &Payload) -> impl Future<Output = ()> + Send;
}
