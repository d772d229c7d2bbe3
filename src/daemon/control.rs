//! Answers the requests that commands make of the daemon, beside MCP.

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Router;
use crate::base::{Json, VERSION, object};
use crate::http::Web;
use crate::ipc::{Control, ControlRequest};
use crate::reports::servers::{self, ServerList};
use crate::reports::tool_list;
use crate::session::Failure;
use crate::tools::{self, Context, Reader};
use crate::wire::{RpcError, to_object};

/// The reply to [`ControlRequest::Status`].
#[derive(Serialize, Deserialize)]
pub struct Status {
    pub pid: u32,
    pub version: String,
    pub socket: PathBuf,
    /// Editors and HTTP sessions.
    pub clients: usize,
    pub uptime_seconds: u64,
    pub config: PathBuf,
    /// Where it listens, or why it does not although it should.
    pub http: Option<String>,
    #[serde(flatten)]
    pub overview: ServerList,
}

pub(super) struct Controller {
    pub web: Arc<Web>,
    /// Cancelled when a command asks the daemon to stop.
    pub stop: CancellationToken,
}

impl Control for Controller {
    fn answer<'a>(
        &'a self,
        context: Context<'a>,
        request: ControlRequest,
    ) -> BoxFuture<'a, Result<Json, RpcError>> {
        async move {
            self.handle(context, request)
                .await
                .map_err(Failure::into_rpc)
        }
        .boxed()
    }
}

impl Controller {
    async fn handle(&self, context: Context<'_>, request: ControlRequest) -> Result<Json, Failure> {
        let Context { router, session } = context;
        Ok(match request {
            ControlRequest::Status {} => {
                servers::leave_shared_thread_if_many(router).await;
                to_object(&self.status(router))
            }
            ControlRequest::Search(request) => to_object(
                &router
                    .searcher
                    .search(session, &request, Reader::Other)
                    .await?
                    .results,
            ),
            ControlRequest::Servers { server } => {
                to_object(&servers::for_session(router, session, server.as_deref()).await?)
            }
            ControlRequest::Usage(request) => {
                to_object(&tools::meta::usage(context, &request).await?)
            }
            ControlRequest::Changes {} => object! { "changes": router.catalog.changes().await? },
            ControlRequest::Approve { digests } => {
                object! { "approved": router.catalog.approve(&digests).await? }
            }
            ControlRequest::Tools(request) => to_object(&tool_list::page(router, &request).await?),
            ControlRequest::Pending {} => object! { "calls": router.executor.pending.unanswered() },
            ControlRequest::Answer { id, answer } => {
                to_object(&router.executor.pending.answer(&id, answer)?)
            }
            ControlRequest::Dashboard {} => {
                let link = self.web.dashboard_link().await;
                object! { "url": link.map_err(|error| Failure::Internal(error.to_string()))? }
            }
            ControlRequest::Restart { server } => {
                router
                    .binder
                    .restart(session, &router.sessions.all(), &server)
                    .await?;
                Json::new()
            }
            ControlRequest::Reload {} => {
                router.reload(true).await;
                Json::new()
            }
            ControlRequest::Flush {} => {
                router.history.flush().await;
                Json::new()
            }
            ControlRequest::Stop {} => {
                self.stop.cancel();
                Json::new()
            }
        })
    }

    fn status(&self, router: &Router) -> Status {
        Status {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            socket: router.home.endpoint(),
            clients: router.sessions.clients().len(),
            uptime_seconds: router.uptime().as_secs(),
            config: router.home.config().to_owned(),
            http: self.web.status(),
            overview: servers::overview(router),
        }
    }
}
