//! Expands the entry of a remote server.

use url::Url;

use super::error::LaunchError;
use super::target::Remote;
use super::variables::VariableSources;
use crate::base::net::Network;
use crate::config::{Server, credentials};
use crate::secrets::conceal;

/// Expands the entry of a remote server, and checks its URL.
pub(super) fn resolve_remote(
    server: &Server,
    url: &str,
    sources: &VariableSources,
    network: Network,
) -> Result<Remote, LaunchError> {
    let expand = |template: &str| sources.expand(template, &server.folder);

    let url = expand(url)?;
    credentials::conceal_in_url(&url);
    let url = Url::parse(&url).map_err(|_| LaunchError::BadUrl)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(LaunchError::BadUrl);
    }

    let mut headers = Vec::new();
    for (name, value) in &server.entry.headers {
        let value = expand(value)?.trim().to_owned();
        credentials::conceal_named(name, &value);
        if !value.is_empty() {
            headers.push((name.to_lowercase(), value));
        }
    }
    headers.sort();

    let mut oauth = server.entry.oauth.clone().unwrap_or_default();
    for text in [
        &mut oauth.client_id,
        &mut oauth.redirect_uri,
        &mut oauth.issuer,
    ]
    .into_iter()
    .flatten()
    {
        *text = expand(text)?;
    }
    for secret in [&mut oauth.client_secret, &mut oauth.private_key]
        .into_iter()
        .flatten()
    {
        *secret = expand(secret)?;
        conceal(secret);
    }
    Ok(Remote {
        url,
        headers,
        kind: server.entry.kind,
        oauth,
        network,
        account: server.name.to_string(),
    })
}
