//! Answers the requests that commands make of the daemon, beside MCP.

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::parts::Parts;
use crate::base::{Json, VERSION, object};
use crate::http::Web;
use crate::ipc::{Control, ControlRequest};
use crate::reports::instances;
use crate::reports::servers::{self, ServerList};
use crate::reports::tool_list;
use crate::session::{Failure, Purpose, Session};
use crate::tools::Reader;
use crate::tools::offer::ReadOnlyTool;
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
    pub parts: Arc<Parts>,
    pub web: Arc<Web>,
    /// Cancelled when a command asks the daemon to stop.
    pub stop: CancellationToken,
}

impl Control for Controller {
    fn answer<'a>(
        &'a self,
        session: &'a Arc<Session>,
        request: ControlRequest,
    ) -> BoxFuture<'a, Result<Json, RpcError>> {
        async move {
            self.handle(session, request)
                .await
                .map_err(Failure::into_rpc)
        }
        .boxed()
    }
}

impl Controller {
    async fn handle(
        &self,
        session: &Arc<Session>,
        request: ControlRequest,
    ) -> Result<Json, Failure> {
        let parts = &*self.parts;
        let reports = &parts.tools.reports;
        Ok(match request {
            ControlRequest::Status {} => {
                session.leave_shared_thread_if_many().await;
                to_object(&self.status(parts))
            }
            ControlRequest::Search(request) => to_object(
                &parts
                    .tools
                    .searcher
                    .search(session, &request, Reader::Other)
                    .await?
                    .results,
            ),
            ControlRequest::Servers { server, for_search } => {
                let purpose = if for_search {
                    Purpose::Request
                } else {
                    Purpose::Overview
                };
                to_object(
                    &servers::for_session(reports, session, server.as_deref(), purpose).await?,
                )
            }
            ControlRequest::Usage(request) => to_object(
                &parts
                    .tools
                    .usage(session, ReadOnlyTool::Listed, &request)
                    .await?,
            ),
            ControlRequest::Changes {} => object! { "changes": parts.catalog.changes().await? },
            ControlRequest::Approve { digests } => {
                object! { "approved": parts.catalog.approve(&digests).await? }
            }
            ControlRequest::Tools(request) => to_object(&tool_list::page(reports, &request).await?),
            ControlRequest::Pending {} => {
                object! { "calls": parts.tools.calls.pending.unanswered() }
            }
            ControlRequest::Answer { id, answer } => {
                to_object(&parts.tools.calls.pending.answer(&id, answer)?)
            }
            ControlRequest::Dashboard {} => {
                session.prepare(Purpose::Overview, None);
                let link = self.web.dashboard_link().await;
                object! { "url": link.map_err(|error| Failure::Internal(error.to_string()))? }
            }
            ControlRequest::Restart { server, if_running } => {
                parts
                    .sessions
                    .restart(Some(session).filter(|_| !if_running), &server)
                    .await?;
                Json::new()
            }
            ControlRequest::Instances {} => object! { "instances": instances::list(reports).await },
            ControlRequest::Kill { target } => {
                parts.sessions.kill(&target).await?;
                Json::new()
            }
            ControlRequest::Reload {} => {
                parts.config_file.reload(true).await;
                Json::new()
            }
            ControlRequest::Flush {} => {
                parts.history.flush().await;
                Json::new()
            }
            ControlRequest::Stop {} => {
                self.stop.cancel();
                Json::new()
            }
        })
    }

    fn status(&self, parts: &Parts) -> Status {
        Status {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            socket: parts.home.endpoint(),
            clients: parts.sessions.clients().len(),
            uptime_seconds: parts.tools.reports.uptime().as_secs(),
            config: parts.home.config().to_owned(),
            http: self.web.status(),
            overview: servers::overview(&parts.tools.reports),
        }
    }
}
