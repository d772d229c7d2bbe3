//! Finds the authorization server that issues a remote server's tokens.

use rmcp::transport::auth::{AuthError, AuthorizationManager};
use serde_json::Value;
use url::Url;

/// An authorization server whose metadata has been read.
pub struct Issuer {
    /// rmcp's client for it.
    pub manager: AuthorizationManager,
    /// Whether it takes the URL of a client ID metadata document as a client's id.
    pub takes_metadata_url: bool,
}

impl Issuer {
    /// Discovers the issuer for the server at `url`, starting from its `challenge` if there is one.
    pub async fn discover(url: &Url, challenge: Option<&str>) -> Result<Self, AuthError> {
        // The user chose this URL, and an intranet's issuer has a private address.
        let mut manager = AuthorizationManager::new_allowing_private_addresses(url.clone()).await?;
        let resolved = manager.resolve_metadata_from_challenge(challenge).await?;
        let metadata = resolved.metadata;
        let support = metadata
            .additional_fields
            .get("client_id_metadata_document_supported");
        let takes_metadata_url = support == Some(&Value::Bool(true));
        manager.set_metadata(metadata);
        Ok(Self {
            manager,
            takes_metadata_url,
        })
    }
}
