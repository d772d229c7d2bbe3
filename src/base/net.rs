//! The HTTP client that all outgoing requests start from.

use std::error::Error;
use std::time::Duration;

use url::{Host, Url};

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

/// Returns the innermost cause of an error, such as "Connection refused".
///
/// The outer ones only repeat the URL, which may hold credentials.
pub fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
