//! Opens, moves and closes the HTTP port as the config changes.

use std::future::IntoFuture;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arc_swap::ArcSwap;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use tokio::net::TcpListener;

use super::access::{AccessRules, BrowserTokens};
use super::error::{self, ApiError, WebError};
use super::sessions::HttpSessions;
use super::sign_ins::SignIns;
use super::state::{AppState, Backend};
use super::{dashboard, guard, mcp, pages, rest};
use crate::base::offload;
use crate::base::tasks::{self, OwnedTask};

/// How often a port that is taken, or a token that cannot be had, is tried again.
const RETRY: Duration = Duration::from_secs(2);

struct Listening {
    /// As configured, perhaps with port 0.
    wanted: SocketAddr,
    address: SocketAddr,
    server: OwnedTask<io::Result<()>>,
}

/// The daemon's HTTP server.
pub struct Web {
    state: Arc<AppState>,
    /// From `--http`, in place of `http.listen`.
    forced: Option<SocketAddr>,
    /// Once the dashboard has been asked for, some port is open whatever the config says.
    wants_dashboard: AtomicBool,
    listening: tokio::sync::Mutex<Option<Listening>>,
    status: Mutex<Option<String>>,
}

impl Web {
    pub fn new(backend: Backend, forced: Option<SocketAddr>) -> Arc<Self> {
        let state = AppState {
            sessions: HttpSessions::new(&backend.sessions, &backend.modes),
            sign_ins: SignIns::default(),
            rules: ArcSwap::default(),
            browser_tokens: BrowserTokens::default(),
            backend,
        };
        Arc::new(Self {
            state: Arc::new(state),
            forced,
            wants_dashboard: AtomicBool::new(false),
            listening: tokio::sync::Mutex::default(),
            status: Mutex::default(),
        })
    }

    /// Returns its URL, or why it is not listening although it should.
    pub fn status(&self) -> Option<String> {
        self.status.lock().clone()
    }

    /// Follows the config. Returns only if the address of `--http` cannot be served at the start.
    pub async fn run(&self) -> WebError {
        let mut snapshots = self.state.backend.catalog.subscribe();
        let mut is_first = true;
        loop {
            let config = Arc::clone(&snapshots.borrow_and_update().config);
            let reloaded = async {
                let _ = snapshots
                    .wait_for(|now| !Arc::ptr_eq(&now.config, &config))
                    .await;
            };
            match self.apply_config().await {
                Ok(_) => reloaded.await,
                Err(error) if is_first && self.forced.is_some() => return error,
                Err(_) => {
                    let _ = tokio::time::timeout(RETRY, reloaded).await;
                }
            }
            is_first = false;
        }
    }

    /// Makes a link that signs a browser in once, opening a port if none is open.
    pub async fn dashboard_link(&self) -> Result<String, WebError> {
        self.wants_dashboard.store(true, Ordering::Relaxed);
        let origin = self.apply_config().await?.map(url_of).unwrap_or_default();
        let code = self.state.browser_tokens.new_code();
        Ok(format!("{origin}{}?code={code}", guard::SIGN_IN))
    }

    /// Listens as the config says, and returns the address if there is one.
    async fn apply_config(&self) -> Result<Option<SocketAddr>, WebError> {
        let mut listening = self.listening.lock().await;
        let outcome = self.listen(&mut listening).await;
        if !matches!(outcome, Ok(Some(_))) {
            // Connections that are still open get nothing more.
            self.state.rules.store(Arc::default());
            self.state.sessions.end_all();
            *listening = None;
        }
        let state = match &outcome {
            Ok(address) => address.map(url_of),
            Err(error) => Some(format!("not listening: {error}")),
        };
        let mut status = self.status.lock();
        if *status != state {
            tracing::info!(state, "http");
            *status = state;
        }
        outcome
    }

    async fn listen(
        &self,
        listening: &mut Option<Listening>,
    ) -> Result<Option<SocketAddr>, WebError> {
        let state = &self.state;
        let config = state.backend.catalog.config();
        let configured = config.settings.http.listen.map(|listen| listen.0);
        let any_port = self
            .wants_dashboard
            .load(Ordering::Relaxed)
            .then_some((Ipv4Addr::LOCALHOST, 0).into());
        let Some(wanted) = self.forced.or(configured).or(any_port) else {
            return Ok(None);
        };
        let rules = Arc::new(
            AccessRules::resolve(
                &state.backend.home,
                &state.backend.sessions,
                &config,
                wanted,
            )
            .await?,
        );
        if let Some(earlier) = listening.take_if(|earlier| earlier.wanted != wanted) {
            // The new address may need the same port.
            earlier.server.abort();
            let _ = earlier.server.await;
        }
        let earlier_rules = state.rules.swap(Arc::clone(&rules));
        if earlier_rules.access != rules.access {
            state.sessions.end_all();
            state.browser_tokens.revoke_cookies();
        }
        if listening.is_none() {
            let bound = self.bind(wanted).await;
            *listening = Some(bound.map_err(|error| WebError::Bind(wanted, error))?);
        }
        Ok(listening.as_ref().map(|listening| listening.address))
    }

    async fn bind(&self, wanted: SocketAddr) -> io::Result<Listening> {
        let listener = TcpListener::bind(wanted).await?;
        let address = listener.local_addr()?;
        let listener = listener.tap_io(|stream| {
            let _ = stream.set_nodelay(true);
        });
        let server = axum::serve(listener, routes(&self.state)).into_future();
        Ok(Listening {
            wanted,
            address,
            server: tasks::spawn_owned("http", server),
        })
    }
}

fn routes(state: &Arc<AppState>) -> axum::Router {
    rest::routes()
        .merge(mcp::routes())
        .merge(pages::routes())
        .merge(dashboard::routes())
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "no such route; /docs lists them"))
        .layer(middleware::from_fn(|request: Request, next: Next| {
            offload::movable(next.run(request))
        }))
        .layer(middleware::map_response(error::always_json))
        .layer(middleware::from_fn_with_state(
            Arc::clone(state),
            guard::admit,
        ))
        .with_state(Arc::clone(state))
}

/// Writes the URL under which this machine reaches an address.
fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    format!("http://{address}")
}
