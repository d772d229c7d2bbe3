//! Listens on loopback for the browser to come back from the issuer.

use std::future::IntoFuture;
use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use axum::http::{StatusCode, Uri};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use url::{Host, Url, form_urlencoded};

use super::error::SignInError;
use crate::base::tasks;
use crate::config::OAuthEntry;

const SIGN_IN_WAIT: Duration = Duration::from_secs(10 * 60);
/// How long the last page may take to reach the browser.
const CLOSING_WAIT: Duration = Duration::from_secs(1);

/// The sockets behind a redirect URI.
pub struct CallbackListener {
    /// The URI as it was written, since issuers compare it as text. Only a port 0 is replaced.
    pub redirect_uri: String,
    url: Url,
    sockets: Vec<TcpListener>,
}

/// A browser that has come back, and waits for its page.
struct Arrival {
    query: String,
    page: oneshot::Sender<&'static str>,
}

impl CallbackListener {
    /// Starts to listen at `redirect_uri`, which must be on loopback.
    pub async fn bind(redirect_uri: &str) -> Result<Self, SignInError> {
        let mut url = OAuthEntry::parse_redirect_uri(redirect_uri)?;
        let ip: IpAddr = match url.host() {
            Some(Host::Ipv4(ip)) => ip.into(),
            Some(Host::Ipv6(ip)) => ip.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let address = SocketAddr::new(ip, url.port_or_known_default().unwrap_or_default());
        let cannot_listen = |error| SignInError::Listen { address, error };
        let socket = TcpListener::bind(address).await.map_err(cannot_listen)?;
        let port = socket.local_addr().map_err(cannot_listen)?.port();
        let mut sockets = vec![socket];

        // A browser may take `localhost` to mean either address.
        if url.domain().is_some() {
            let address = SocketAddr::new(Ipv6Addr::LOCALHOST.into(), port);
            match TcpListener::bind(address).await {
                Ok(socket) => sockets.push(socket),
                Err(error) if error.kind() == ErrorKind::AddrInUse => {
                    return Err(SignInError::Listen { address, error });
                }
                // This machine has no IPv6.
                Err(_) => {}
            }
        }
        let mut redirect_uri = redirect_uri.to_owned();
        if url.port() == Some(0) && url.set_port(Some(port)).is_ok() {
            redirect_uri = url.to_string();
        }
        Ok(Self {
            redirect_uri,
            url,
            sockets,
        })
    }

    /// Waits for the browser, gives `finish` the URL that it came to, and shows it the outcome.
    pub async fn serve(
        self,
        finish: impl AsyncFnOnce(Url) -> Result<(), SignInError>,
    ) -> Result<(), SignInError> {
        let (arrivals, mut arrived) = mpsc::channel(1);
        let routes = routes(self.url.path().to_owned(), arrivals);
        let stop = CancellationToken::new();
        let mut servers = Vec::new();
        for socket in self.sockets {
            let server = axum::serve(socket, routes.clone())
                .with_graceful_shutdown(stop.clone().cancelled_owned());
            servers.push(tasks::spawn_owned("sign-in callback", server.into_future()));
        }

        let Ok(Some(arrival)) = tokio::time::timeout(SIGN_IN_WAIT, arrived.recv()).await else {
            return Err(SignInError::NoCallback);
        };
        let mut url = self.url;
        url.set_query(Some(&arrival.query));
        let outcome = finish(url).await;
        let page = match outcome {
            Ok(()) => "Signed in. You can close this tab.",
            Err(_) => "The sign-in failed. The terminal says why.",
        };
        let _ = arrival.page.send(page);
        stop.cancel();
        let _ = tokio::time::timeout(CLOSING_WAIT, futures::future::join_all(servers)).await;
        outcome
    }
}

/// Makes the routes that pass on an issuer's answer at `path`, and turn all else away.
fn routes(path: String, arrivals: mpsc::Sender<Arrival>) -> axum::Router {
    // Not a route of its own, since axum gives some characters of a path a meaning.
    let callback = async move |uri: Uri| {
        let query = uri.query().unwrap_or_default().to_owned();
        let is_answer = form_urlencoded::parse(query.as_bytes())
            .any(|(name, _)| name == "code" || name == "error");
        if uri.path() != path || !is_answer {
            return Err(StatusCode::NOT_FOUND);
        }
        let (page, shown) = oneshot::channel();
        let _ = arrivals.send(Arrival { query, page }).await;
        Ok(shown.await.unwrap_or_default())
    };
    axum::Router::new().fallback(callback)
}
