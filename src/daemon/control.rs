//! The requests that commands make of the daemon, beside MCP.

use std::path::PathBuf;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use rmcp::model::ErrorCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Daemon;
use crate::base::{Json, VERSION, object};
use crate::ipc::{self, Control};
use crate::router::{Failure, ServerList, Window};
use crate::wire::{self, RpcError, rpc_error, str_field, to_object};

pub const STATUS: &str = "router/status";
pub const SEARCH: &str = "router/search";
pub const SERVERS: &str = "router/servers";
pub const USAGE: &str = "router/usage";
pub const RESTART: &str = "router/restart";
/// Reads the config, variables and secrets again.
pub const RELOAD: &str = "router/reload";
pub const FLUSH: &str = "router/flush";
pub const CHANGES: &str = "router/changes";
pub const APPROVE: &str = "router/approve";
pub const DASHBOARD: &str = "router/dashboard";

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

fn typed<T: DeserializeOwned>(params: Json) -> Result<T, Failure> {
    serde_json::from_value(params.into()).map_err(|error| Failure::Invalid(error.to_string()))
}

impl Control for Daemon {
    fn answer<'a>(
        &'a self,
        window: &'a Arc<Window>,
        method: &'a str,
        params: Json,
    ) -> BoxFuture<'a, Result<Json, RpcError>> {
        async move {
            if method == DASHBOARD {
                let url = self
                    .web
                    .dashboard_link()
                    .await
                    .map_err(|error| rpc_error(ErrorCode::INTERNAL_ERROR, error.to_string()))?;
                return Ok(object! { "url": url });
            }
            self.obey(window, method, params)
                .await
                .map_err(Failure::into_rpc)?
                .ok_or_else(|| wire::unknown_method(method))
        }
        .boxed()
    }
}

impl Daemon {
    /// `None` for an unknown method.
    async fn obey(
        &self,
        window: &Arc<Window>,
        method: &str,
        mut params: Json,
    ) -> Result<Option<Json>, Failure> {
        let router = &self.router;
        match method {
            STATUS => return Ok(Some(to_object(&self.status()))),
            SEARCH => {
                return Ok(Some(to_object(
                    &router.search(window, &typed(params)?).await?,
                )));
            }
            SERVERS => {
                return Ok(Some(to_object(
                    &router
                        .list_servers(window, str_field(&params, "server"))
                        .await?,
                )));
            }
            USAGE => {
                return Ok(Some(to_object(
                    &router.usage(window, &typed(params)?).await?,
                )));
            }
            CHANGES => return Ok(Some(object! { "changes": router.catalog.changes().await? })),
            APPROVE => {
                let digests: Vec<String> = params
                    .remove("digests")
                    .and_then(|list| serde_json::from_value(list).ok())
                    .unwrap_or_default();
                return Ok(Some(
                    object! { "approved": router.catalog.approve(&digests).await? },
                ));
            }
            RESTART => {
                router
                    .restart(window, str_field(&params, "server").unwrap_or_default())
                    .await?
            }
            RELOAD => {
                // In a task of its own, so that a command that is interrupted cannot leave it half done.
                let router = Arc::clone(router);
                let _ = tokio::spawn(async move { router.reload(true).await }).await;
            }
            FLUSH => router.history.flush().await,
            ipc::STOP => self.stop.cancel(),
            _ => return Ok(None),
        }
        Ok(Some(Json::new()))
    }

    fn status(&self) -> Status {
        let router = &self.router;
        Status {
            pid: std::process::id(),
            version: VERSION.to_owned(),
            socket: router.home.endpoint(),
            clients: router.sessions().len(),
            uptime_seconds: router.uptime().as_secs(),
            config: router.home.config().to_owned(),
            http: self.web.state(),
            overview: router.overview(),
        }
    }
}
