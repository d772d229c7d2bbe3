//! Sends the requests of a sign-in, through the same proxies as the server's own.
//!
//! A server chooses where these requests go. So, as with rmcp's own client, none may go to a
//! link-local address, nor to loopback unless the server is there too.

use std::collections::HashMap;
use std::time::Duration;

use axum::http::Response;
use parking_lot::Mutex;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Client, Request, redirect};
use rmcp::transport::auth::{
    OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRedirectPolicy,
    OAuthHttpRequest,
};
use url::{Origin, Url};

use super::error::SignInError;
use super::replies::{self, Repairs, RequestKind};
use super::request_error::HttpError;
use crate::base::net::Network;
use crate::base::{blocking, cause};
use crate::launch::Remote;

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY_BYTES: usize = 1 << 20;
const MAX_REDIRECT_CHAIN: usize = 10;

/// The HTTP client for one server's issuer.
pub struct IssuerHttp {
    network: Network,
    policy: OAuthAddressPolicy,
    pub repairs: Mutex<Repairs>,
    /// By origin, which decides the proxy, and by whether it follows redirects.
    clients: Mutex<HashMap<(Origin, bool), Client>>,
}

impl IssuerHttp {
    /// Makes the client for the issuer of `remote`.
    pub fn new(remote: &Remote) -> Self {
        let repairs = Repairs {
            needs_no_page: remote.oauth.uses_client_credentials(),
            ..Repairs::default()
        };
        Self {
            network: remote.network.clone(),
            // The user chose this server, and an intranet's issuer has a private address.
            policy: OAuthAddressPolicy::new(&remote.url).allowing_private_addresses(),
            repairs: Mutex::new(repairs),
            clients: Mutex::default(),
        }
    }

    /// Sends a request, and gives its reply with the usual slips repaired.
    pub async fn send(
        &self,
        mut request: Request,
        follows_redirects: bool,
    ) -> Result<Response<Vec<u8>>, SignInError> {
        let kind = RequestKind::of(&request);
        if kind.asks_for_token() {
            let json = HeaderValue::from_static("application/json");
            request.headers_mut().insert(ACCEPT, json);
        }
        let client = self.client(request.url(), follows_redirects).await?;
        let mut response = client.execute(request).await.map_err(request_error)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(request_error)? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_REPLY_BYTES {
                let problem = cause!("the issuer's reply is larger than 1 MiB");
                return Err(SignInError::Request(problem));
            }
        }
        let mut reply = Response::new(body);
        *reply.status_mut() = response.status();
        reply.headers_mut().clone_from(response.headers());
        Ok(self.repairs.lock().apply(kind, reply))
    }

    /// Gives the client for requests to `url`, if that address is allowed.
    pub async fn client(&self, url: &Url, follows_redirects: bool) -> Result<Client, SignInError> {
        let policy = self.policy;
        if !policy.allows_url(url) {
            let origin = url.origin().ascii_serialization();
            let problem = cause!("a sign-in to this server may not use {origin}", origin);
            return Err(SignInError::Request(problem));
        }
        let key = (url.origin(), follows_redirects);
        if let Some(client) = self.clients.lock().get(&key) {
            return Ok(client.clone());
        }

        let redirects = redirect::Policy::custom(move |next| {
            let is_short = next.previous().len() < MAX_REDIRECT_CHAIN;
            if follows_redirects && is_short && policy.allows_url(next.url()) {
                next.follow()
            } else {
                next.stop()
            }
        });
        let (network, url) = (self.network.clone(), url.clone());
        let (resolver, builder) = blocking(move || {
            let network = network.or_system();
            let resolver = Resolver {
                policy,
                proxy_hosts: proxy_hosts(&network),
            };
            (resolver, network.client_for(&url))
        })
        .await;
        let client = builder
            .map_err(request_error)?
            .redirect(redirects)
            .dns_resolver(resolver)
            .timeout(TIMEOUT)
            // A kept connection may be closed by the time that a single-use code is sent on it.
            .pool_max_idle_per_host(0)
            .build()
            .map_err(request_error)?;
        self.clients.lock().insert(key, client.clone());
        Ok(client)
    }
}

impl OAuthHttpClient for IssuerHttp {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let follows_redirects = request.redirect_policy == OAuthHttpRedirectPolicy::Follow;
            let request = Request::try_from(request.request)?;
            let kind = RequestKind::of(&request);
            match self.send(request, follows_redirects).await {
                Ok(reply) => Ok(reply),
                // rmcp would say no more than that the request failed.
                Err(error) if kind.asks_for_token() => Ok(replies::no_reply(&error.to_string())),
                Err(error) => Err(error.into()),
            }
        })
    }
}

fn request_error(error: reqwest::Error) -> SignInError {
    SignInError::Request(HttpError::from(error).cause())
}

fn proxy_hosts(network: &Network) -> Vec<String> {
    let host_of = |address: &str| {
        let authority = address.split_once("://").map_or(address, |(_, rest)| rest);
        Some(
            Url::parse(&format!("http://{authority}"))
                .ok()?
                .host_str()?
                .to_owned(),
        )
    };
    network.proxies().filter_map(host_of).collect()
}

/// Looks up names, and keeps only the addresses that are allowed. A proxy may have any.
struct Resolver {
    policy: OAuthAddressPolicy,
    proxy_hosts: Vec<String>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        let is_proxy = self.proxy_hosts.contains(&host);
        let policy = self.policy;
        Box::pin(async move {
            let found = tokio::net::lookup_host((host.as_str(), 0)).await?;
            let allowed: Vec<_> = found
                .filter(|address| is_proxy || policy.allows_resolved_ip(address.ip()))
                .collect();
            if allowed.is_empty() {
                return Err(format!("a sign-in to this server may not use {host}").into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}
