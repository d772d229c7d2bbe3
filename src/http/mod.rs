//! The way in over TCP: `/mcp`, the REST API and the dashboard. No port is open until something asks for one.

mod error;
mod guard;
mod mcp;
mod pages;
mod rest;
mod sessions;

pub use guard::check_exposure;

use std::future::IntoFuture;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::serve::ListenerExt;
use guard::{Passes, Rules};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::base::files::FileError;
use crate::base::presence::Presence;
use crate::config::variables::VariableError;
use crate::router::Router;

/// How often a port that is taken, or a token that cannot be had, is tried again.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum WebError {
    #[error("cannot listen on {0}: {1}")]
    Bind(SocketAddr, io::Error),
    #[error("`\"token\": false` is accepted on loopback only, and {0} is not")]
    Unguarded(SocketAddr),
    #[error("http.token is empty")]
    EmptyToken,
    #[error("http.token: {0}")]
    Variable(#[from] VariableError),
    #[error(transparent)]
    File(#[from] FileError),
}

struct Listening {
    wanted: SocketAddr,
    address: SocketAddr,
    server: AbortOnDropHandle<io::Result<()>>,
}

pub struct Web {
    router: Arc<Router>,
    clients: Presence,
    /// From `--http`.
    forced: Option<SocketAddr>,
    wants_dashboard: AtomicBool,
    rules: ArcSwap<Rules>,
    passes: Passes,
    sessions: sessions::Sessions,
    listening: tokio::sync::Mutex<Option<Listening>>,
    state: Mutex<Option<String>>,
}

impl Web {
    pub fn new(router: Arc<Router>, forced: Option<SocketAddr>, clients: Presence) -> Arc<Self> {
        Arc::new(Self {
            sessions: sessions::Sessions::new(&router),
            wants_dashboard: AtomicBool::new(false),
            rules: ArcSwap::default(),
            passes: Passes::default(),
            listening: tokio::sync::Mutex::default(),
            state: Mutex::default(),
            router,
            clients,
            forced,
        })
    }

    /// Its URL, or why it is not listening although it should.
    pub fn state(&self) -> Option<String> {
        self.state.lock().clone()
    }

    /// Follows the config. Returns only if the address of `--http` cannot be served at the start.
    pub async fn run(self: &Arc<Self>) -> WebError {
        let (mut snapshots, mut is_first) = (self.router.catalog.subscribe(), true);
        loop {
            let config = Arc::clone(&snapshots.borrow_and_update().config);
            let reloaded = async {
                snapshots
                    .wait_for(|now| !Arc::ptr_eq(&now.config, &config))
                    .await
                    .is_ok()
            };
            match self.apply().await {
                Err(error) if is_first && self.forced.is_some() => return error,
                Err(_) => drop(tokio::time::timeout(RETRY, reloaded).await),
                Ok(_) => drop(reloaded.await),
            }
            is_first = false;
        }
    }

    /// A link that signs a browser in, once.
    pub async fn dashboard_link(self: &Arc<Self>) -> Result<String, WebError> {
        self.wants_dashboard.store(true, Ordering::Relaxed);
        let address = self.apply().await?.map(url_of).unwrap_or_default();
        Ok(format!(
            "{address}{}?code={}",
            guard::SIGN_IN,
            self.passes.new_code()
        ))
    }

    async fn apply(self: &Arc<Self>) -> Result<Option<SocketAddr>, WebError> {
        let mut listening = self.listening.lock().await;
        let outcome = self.listen_as_configured(&mut listening).await;
        if !matches!(outcome, Ok(Some(_))) {
            // Connections that are still open get nothing more.
            self.rules.store(Arc::default());
            self.sessions.end_all();
            *listening = None;
        }
        let state = outcome.as_ref().map_or_else(
            |error| Some(format!("not listening: {error}")),
            |address| address.map(url_of),
        );
        if std::mem::replace(&mut *self.state.lock(), state.clone()) != state {
            tracing::info!(state, "http");
        }
        outcome
    }

    async fn listen_as_configured(
        self: &Arc<Self>,
        listening: &mut Option<Listening>,
    ) -> Result<Option<SocketAddr>, WebError> {
        let config = Arc::clone(&self.router.catalog.snapshot().config);
        let any_port = self
            .wants_dashboard
            .load(Ordering::Relaxed)
            .then_some((Ipv4Addr::LOCALHOST, 0).into());
        let Some(wanted) = self
            .forced
            .or(config.settings.http.listen.map(|listen| listen.0))
            .or(any_port)
        else {
            return Ok(None);
        };
        let rules = Rules::of(&self.router, &config, wanted).await?;
        if let Some(earlier) = listening.take_if(|earlier| earlier.wanted != wanted) {
            // The new address may need the same port.
            earlier.server.abort();
            let _ = earlier.server.await;
        }
        if self
            .rules
            .swap(Arc::new(rules))
            .has_other_token_than(&self.rules.load())
        {
            self.sessions.end_all();
            self.passes.revoke_all();
        }
        if listening.is_none() {
            let listener = TcpListener::bind(wanted)
                .await
                .map_err(|error| WebError::Bind(wanted, error))?;
            let address = listener
                .local_addr()
                .map_err(|error| WebError::Bind(wanted, error))?;
            let server = axum::serve(
                listener.tap_io(|stream| drop(stream.set_nodelay(true))),
                self.routes(),
            );
            *listening = Some(Listening {
                wanted,
                address,
                server: AbortOnDropHandle::new(tokio::spawn(server.into_future())),
            });
        }
        Ok(listening.as_ref().map(|listening| listening.address))
    }

    fn routes(self: &Arc<Self>) -> axum::Router {
        rest::routes()
            .merge(mcp::routes())
            .merge(pages::routes())
            .fallback(async || {
                error::ApiError::new(
                    axum::http::StatusCode::NOT_FOUND,
                    "no such route; /docs lists them",
                )
            })
            .layer(axum::middleware::map_response(error::always_json))
            .layer(axum::middleware::from_fn_with_state(
                Arc::clone(self),
                guard::admit,
            ))
            .with_state(Arc::clone(self))
    }
}

fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            std::net::Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("http://{address}")
}
