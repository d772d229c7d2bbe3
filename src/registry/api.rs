//! Requests to a registry.

use std::time::Duration;

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::model::Record;
use crate::base::{limits, net, text};

const REQUEST_TIME: Duration = Duration::from_secs(60);
const RETRY_WAITS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(1)];
/// The most that the official registry gives.
const PAGE_SIZE: &str = "100";

#[derive(Debug, thiserror::Error)]
pub enum RegistryError {
    #[error("`registry.url` must be an https address, or an http one on this machine")]
    BadUrl,
    #[error("cannot reach the registry: {0}")]
    Unreachable(String),
    #[error("the registry answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
    #[error("the registry has no server {0}; `mcp-router registry WORDS` finds the full name")]
    NotFound(String),
    #[error("the registry's reply cannot be read: {0}")]
    Unreadable(String),
    #[error("the registry's list of servers does not end")]
    Endless,
}

impl RegistryError {
    /// Whether the same request may succeed later.
    pub(super) fn may_pass(&self) -> bool {
        match self {
            Self::Refused { status, .. } => {
                status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
            }
            other => matches!(other, Self::Unreachable(_)),
        }
    }
}

impl From<reqwest::Error> for RegistryError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(net::cause(error))
    }
}

/// One page of the list of servers.
pub(super) struct Page {
    /// Without those that do not follow the schema.
    pub records: Vec<Record>,
    pub next_cursor: Option<String>,
}

pub struct Api {
    client: reqwest::Client,
    /// The address of the list of servers.
    servers: Url,
}

impl Api {
    /// Makes a client for the registry at `base`, which may already end in `/v0.1`.
    pub fn new(base: &str, network: &net::Network) -> Result<Self, RegistryError> {
        let servers = list_url(base)?;
        let client = network
            .client_for(&servers)?
            .https_only(servers.scheme() == "https")
            .timeout(REQUEST_TIME);
        Ok(Self {
            client: client.build()?,
            servers,
        })
    }

    /// Fetches a server by `NAME` or `NAME@VERSION`, even one that has been deleted.
    pub async fn server(&self, reference: &str) -> Result<Record, RegistryError> {
        let (name, version) = reference.split_once('@').unwrap_or((reference, "latest"));
        let mut url = self.servers.clone();
        url.path_segments_mut()
            .map_err(|()| RegistryError::BadUrl)?
            .extend([name, "versions", version]);
        url.set_query(Some("include_deleted=true"));
        let reply = match self.get(url).await {
            Err(RegistryError::Refused {
                status: StatusCode::NOT_FOUND,
                ..
            }) => {
                return Err(RegistryError::NotFound(reference.to_owned()));
            }
            other => other?,
        };
        let record: Record = serde_path_to_error::deserialize(reply).map_err(unreadable)?;
        if record.server.name != name || !["latest", &record.server.version].contains(&version) {
            return Err(unreadable("it describes another server or version"));
        }
        Ok(record)
    }

    /// Fetches a page of the servers' latest versions: of all, or of those changed since a time.
    pub(super) async fn page(
        &self,
        updated_since: Option<jiff::Timestamp>,
        cursor: Option<&str>,
    ) -> Result<Page, RegistryError> {
        let mut url = self.servers.clone();
        url.query_pairs_mut()
            .extend_pairs([("version", "latest"), ("limit", PAGE_SIZE)])
            .extend_pairs(updated_since.map(|time| ("updated_since", format!("{time:.0}"))))
            .extend_pairs(cursor.map(|cursor| ("cursor", cursor)));
        let mut outcome = self.get(url.clone()).await;
        for wait in RETRY_WAITS {
            if outcome.as_ref().is_err_and(RegistryError::may_pass) {
                tokio::time::sleep(wait).await;
                outcome = self.get(url.clone()).await;
            }
        }
        let reply = outcome?;
        if reply.get("servers").or(reply.get("metadata")).is_none() {
            return Err(unreadable("it has no list of servers"));
        }
        let listed = reply["servers"].as_array().into_iter().flatten();
        let next_cursor = reply["metadata"]["nextCursor"].as_str();
        Ok(Page {
            records: listed
                .filter_map(|it| Record::deserialize(it).ok())
                .collect(),
            next_cursor: next_cursor.filter(|it| !it.is_empty()).map(str::to_owned),
        })
    }

    async fn get(&self, url: Url) -> Result<Value, RegistryError> {
        let mut response = self.client.get(url).send().await?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            body.extend(chunk);
            if body.len() > limits::REGISTRY_REPLY_BYTES {
                let limit = limits::REGISTRY_REPLY_BYTES >> 20;
                return Err(unreadable(format!("it is larger than {limit} MiB")));
            }
        }
        let parsed = serde_json::from_slice::<Value>(&body);
        if !response.status().is_success() {
            let reply = parsed.unwrap_or_default();
            let message = reply["error"].as_str().or(reply["detail"].as_str());
            return Err(RegistryError::Refused {
                status: response.status(),
                message: text::one_line(message.unwrap_or("it gave no reason"), 300),
            });
        }
        let mut reply = parsed.map_err(|_| unreadable("it is empty, or no JSON"))?;
        drop_nulls(&mut reply);
        Ok(reply)
    }
}

/// Returns the address of the list of servers in the registry at `base`.
pub(super) fn list_url(base: &str) -> Result<Url, RegistryError> {
    let base = base.trim_end_matches('/').trim_end_matches("/v0.1");
    let url = Url::parse(&format!("{base}/v0.1/servers")).ok();
    url.filter(net::is_secure).ok_or(RegistryError::BadUrl)
}

fn unreadable(cause: impl ToString) -> RegistryError {
    RegistryError::Unreadable(text::one_line(&cause.to_string(), 300))
}

/// Removes the fields that are null, which a registry may send for an empty list.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
