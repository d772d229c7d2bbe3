//! The HTTP client that all outgoing requests start from.

use std::error::Error;
use std::time::Duration;

use url::{Host, Url};

/// The variables that choose a proxy. Programs also read them in lower case.
pub const PROXY_VARIABLES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

/// Starts a client for requests to `url` that uses a window's proxy variables, and never this
/// process's. Where neither has any, the system's settings apply.
pub fn client_with_proxies(
    url: &Url,
    proxies: &super::Env,
) -> reqwest::Result<reqwest::ClientBuilder> {
    let is_set_here = |name: &&str| {
        std::env::var_os(name)
            .or_else(|| std::env::var_os(name.to_lowercase()))
            .is_some()
    };
    let builder = client_for(url);
    if is_loopback(url) || (proxies.is_empty() && !PROXY_VARIABLES.iter().any(is_set_here)) {
        return Ok(builder);
    }
    let of_scheme = format!("{}_PROXY", url.scheme().to_uppercase());
    let Some(address) = proxies.get(&of_scheme).or(proxies.get("ALL_PROXY")) else {
        return Ok(builder.no_proxy());
    };
    let exceptions = proxies
        .get("NO_PROXY")
        .and_then(|list| reqwest::NoProxy::from_string(list));
    Ok(builder.proxy(reqwest::Proxy::all(address)?.no_proxy(exceptions)))
}

/// Starts a client for requests to `url`, with the router's user agent and connect timeout.
pub fn client_for(url: &Url) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder()
        .user_agent(format!("mcp-router/{}", super::VERSION))
        .connect_timeout(Duration::from_secs(20));
    // A proxy cannot reach this machine's loopback.
    if is_loopback(url) {
        builder.no_proxy()
    } else {
        builder
    }
}

/// Whether `url` names this machine: `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// Whether nobody on the network can read or change what goes to `url`.
pub fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

/// Returns the innermost cause of an error, such as "Connection refused".
///
/// The outer ones only repeat the URL, which may hold credentials.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
