//! Finds the authorization server that issues a remote server's tokens.

use std::sync::Arc;

use rmcp::transport::auth::{AuthError, AuthorizationManager, AuthorizationMetadata};
use serde_json::Value;
use url::{Host, Url};

use super::error::SignInError;
use super::http::IssuerHttp;
use super::replies::IssuerAlias;
use crate::base::net;
use crate::launch::Remote;

/// An authorization server whose metadata has been read.
pub struct Issuer {
    /// rmcp's client for it.
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    pub http: Arc<IssuerHttp>,
}

impl Issuer {
    /// Discovers the issuer of `remote`, starting from the server's `challenge` if there is one.
    pub async fn discover(remote: &Remote, challenge: Option<&str>) -> Result<Self, SignInError> {
        let http = Arc::new(IssuerHttp::new(remote));
        let mut manager =
            AuthorizationManager::new_with_oauth_http_client(remote.url.clone(), http.clone())
                .await?;
        let metadata = match manager.resolve_metadata_from_challenge(challenge).await {
            Ok(resolved) => resolved.metadata,
            Err(AuthError::AuthorizationServerMismatch {
                expected_issuer: expected,
                received_issuer: own,
            }) if expected.trim_end_matches('/') == own.trim_end_matches('/') => {
                let alias = IssuerAlias { own, expected };
                discover_under_alias(&manager, &http, challenge, alias).await?
            }
            Err(AuthError::AuthorizationServersUnavailable {
                authorization_servers: issuers,
                ..
            }) if issuers.iter().any(|issuer| is_at_numeric_address(issuer)) => {
                discover_in_intranet(&remote.url, &http, challenge).await?
            }
            Err(error) => return Err(error.into()),
        };
        manager.set_metadata(metadata.clone());
        Ok(Self {
            manager,
            metadata,
            http,
        })
    }

    /// Whether it takes the URL of a client ID metadata document as a client's id.
    pub fn takes_metadata_url(&self) -> bool {
        let fields = &self.metadata.additional_fields;
        fields.get("client_id_metadata_document_supported") == Some(&Value::Bool(true))
    }

    /// Whether the list under `key` in its metadata has `item`.
    pub fn lists(&self, key: &str, item: &str) -> bool {
        match self.metadata.additional_fields.get(key) {
            Some(Value::Array(items)) => items.iter().any(|listed| listed == item),
            _ => false,
        }
    }
}

/// Discovers an issuer whose name the server spells otherwise, as rmcp would not.
///
/// The result has the issuer's own spelling, which is the one that its callbacks carry.
async fn discover_under_alias(
    manager: &AuthorizationManager,
    http: &IssuerHttp,
    challenge: Option<&str>,
    alias: IssuerAlias,
) -> Result<AuthorizationMetadata, SignInError> {
    let own = alias.own.clone();
    let expected = alias.expected.clone();
    http.repairs.lock().issuer_alias = Some(alias);
    let resolved = manager.resolve_metadata_from_challenge(challenge).await?;
    let mut metadata = resolved.metadata;
    if metadata.issuer == Some(expected) {
        metadata.issuer = Some(own);
    }
    Ok(metadata)
}

/// Discovers an issuer that is named by a private IP address.
///
/// rmcp accepts one only in a manager that has a plain HTTP client, so no reply is repaired here.
async fn discover_in_intranet(
    url: &Url,
    http: &IssuerHttp,
    challenge: Option<&str>,
) -> Result<AuthorizationMetadata, SignInError> {
    let mut manager = AuthorizationManager::new_allowing_private_addresses(url.clone()).await?;
    manager.with_client(http.client(url, false).await?)?;
    let resolved = manager.resolve_metadata_from_challenge(challenge).await?;
    Ok(resolved.metadata)
}

/// Whether `issuer` is a URL whose host is an IP address other than loopback.
fn is_at_numeric_address(issuer: &str) -> bool {
    let Ok(url) = Url::parse(issuer) else {
        return false;
    };
    matches!(url.host(), Some(Host::Ipv4(_) | Host::Ipv6(_))) && !net::is_loopback(&url)
}
