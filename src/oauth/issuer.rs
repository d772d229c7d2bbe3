//! Finds the authorization server that issues a remote server's tokens.

use std::sync::Arc;

use rmcp::transport::auth::{
    AuthError, AuthorizationManager, AuthorizationMetadata, AuthorizationMetadataSource as Source,
};
use serde_json::Value;
use url::{Host, Url};

use super::error::SignInError;
use super::http::IssuerHttp;
use super::replies::IssuerAlias;
use super::store::SignIn;
use crate::base::net;
use crate::launch::Remote;

pub const AUTH_METHODS_KEY: &str = "token_endpoint_auth_methods_supported";

/// An authorization server whose metadata has been read.
pub struct Issuer {
    /// rmcp's client for it.
    pub manager: AuthorizationManager,
    pub metadata: AuthorizationMetadata,
    pub http: Arc<IssuerHttp>,
    /// No metadata was found, so the endpoints are the defaults at the server's own origin.
    pub is_guessed: bool,
}

impl Issuer {
    /// Discovers the issuer of `remote`, starting from the server's `challenge` if there is one.
    pub async fn discover(remote: &Remote, challenge: Option<&str>) -> Result<Self, SignInError> {
        let http = Arc::new(IssuerHttp::new(remote));
        let mut manager =
            AuthorizationManager::new_with_oauth_http_client(remote.url.clone(), http.clone())
                .await?;
        let configured = remote.oauth.issuer.as_deref();
        let mut is_guessed = false;
        let metadata = match manager.resolve_metadata_from_challenge(challenge).await {
            Ok(resolved) => {
                is_guessed = !matches!(
                    resolved.source,
                    Source::ProtectedResourceMetadata | Source::AuthorizationServerMetadata
                );
                resolved.metadata
            }
            Err(AuthError::AuthorizationServerMismatch {
                expected_issuer: expected,
                received_issuer: own,
            }) if is_respelling(&own, &expected) || configured == Some(&own) => {
                let (is_respelt, home) = (is_respelling(&own, &expected), origin_of(&own));
                let alias = IssuerAlias { own, expected };
                let metadata = discover_under_alias(&manager, &http, challenge, alias).await?;
                // Anyone can write the configured name into a document of their own.
                if !is_respelt && origin_of(&metadata.token_endpoint) != home {
                    return Err(unexpected(&metadata.token_endpoint, configured));
                }
                metadata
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
        let issuer = Self {
            manager,
            metadata,
            http,
            is_guessed,
        };
        match configured {
            Some(name) if !is_respelling(issuer.name(), name) => {
                Err(unexpected(issuer.name(), configured))
            }
            _ => Ok(issuer),
        }
    }

    /// Returns what tells it from other issuers.
    pub fn name(&self) -> &str {
        self.metadata
            .issuer
            .as_ref()
            .unwrap_or(&self.metadata.token_endpoint)
    }

    /// Has rmcp act as the client of a sign-in.
    pub fn use_client(&mut self, sign_in: &SignIn) -> Result<(), AuthError> {
        if let Some(method) = &sign_in.auth_method {
            let mut metadata = self.metadata.clone();
            metadata
                .additional_fields
                .insert(AUTH_METHODS_KEY.into(), serde_json::json!([method]));
            self.manager.set_metadata(metadata);
        }
        self.manager.configure_client(sign_in.client())
    }

    /// Adds to a sign-in page's address what this issuer needs in order to give a refresh token.
    pub fn ask_for_lasting_access(&self, page: &mut Url, scopes: &[&str]) {
        let is_google = page.host_str() == Some("accounts.google.com");
        // There, the prompt would shut out users who may not consent by themselves.
        let is_entra = self
            .metadata
            .additional_fields
            .contains_key("cloud_instance_name");
        if is_google {
            page.query_pairs_mut().append_pair("access_type", "offline");
        }
        // OpenID Connect has an issuer ignore that scope without the prompt.
        if is_google || (scopes.contains(&"offline_access") && !is_entra) {
            page.query_pairs_mut().append_pair("prompt", "consent");
        }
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

/// Whether an issuer's `own` name is `listed` but for a trailing slash, or Entra's placeholder.
fn is_respelling(own: &str, listed: &str) -> bool {
    let [own, listed] = [own, listed].map(|it| Vec::from_iter(it.trim_end_matches('/').split('/')));
    // The first three are the scheme and the host.
    let is_same =
        |(at, part): (usize, &&str)| *part == listed[at] || (at > 2 && *part == "{tenantid}");
    own.len() == listed.len() && own.iter().enumerate().all(is_same)
}

fn origin_of(url: &str) -> Option<url::Origin> {
    Url::parse(url).ok().map(|url| url.origin())
}

fn unexpected(found: &str, configured: Option<&str>) -> SignInError {
    SignInError::UnexpectedIssuer {
        found: crate::base::text::one_line(found, 200),
        expected: configured.unwrap_or_default().to_owned(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_placeholder_stands_for_one_part_of_the_path() {
        let listed = "https://id.test/common/v2.0";
        assert!(is_respelling("https://id.test/{tenantid}/v2.0/", listed));
        assert!(!is_respelling("https://{tenantid}/common/v2.0", listed));
        assert!(!is_respelling("https://id.test/{tenantid}", listed));
    }
}
