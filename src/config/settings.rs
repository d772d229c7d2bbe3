//! The settings that apply to the whole router.
//!
//! Doc comments on the types that derive `JsonSchema`, and on their fields, become the schema's
//! descriptions. Notes that are only for readers of the code are plain comments there.

use std::fmt;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroU64, NonZeroUsize};
use std::time::Duration;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::globs::Globs;
use crate::base::backoff::Backoff;
use crate::secrets::Secret;

// Every top-level key of the config but those that hold servers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub timeouts: TimeoutOverrides,
    pub restart: RestartSettings,
    /// The most memory that all servers may take together. Past it, the longest unused are stopped.
    pub max_memory_mb: Option<NonZeroU64>,
    /// A longer result is cut, and the rest is kept for `router::read_result`.
    pub max_result_chars: NonZeroUsize,
    pub search: SearchSettings,
    /// Which tools the model is shown.
    pub toolset: Toolset,
    pub expose: ExposeSettings,
    pub history: HistorySettings,
    pub trust: TrustSettings,
    /// Opens the HTTP endpoint, the REST API and the dashboard.
    pub http: HttpSettings,
    pub registry: RegistrySettings,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            timeouts: TimeoutOverrides::default(),
            restart: RestartSettings::default(),
            max_memory_mb: None,
            max_result_chars: const { NonZeroUsize::new(24_000).expect("not zero") },
            search: SearchSettings::default(),
            toolset: Toolset::Router,
            expose: ExposeSettings::default(),
            history: HistorySettings::default(),
            trust: TrustSettings::default(),
            http: HttpSettings::default(),
            registry: RegistrySettings::default(),
        }
    }
}

/// In milliseconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TimeoutOverrides {
    /// From a server's spawn to its tool list. Default 30000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connect_ms: Option<NonZeroU64>,
    /// How long a call may go without a reply or progress. Default 90000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub call_ms: Option<NonZeroU64>,
    /// How long a call may take in all. Default 1800000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_call_ms: Option<NonZeroU64>,
    /// How long an unused server keeps running. Default 600000.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idle_ms: Option<u64>,
}

/// A server's timeouts, once its own and the router's overrides are applied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timeouts {
    pub connect: Duration,
    pub call: Duration,
    pub max_call: Duration,
    pub idle: Duration,
}

impl Timeouts {
    pub const DEFAULT: Self = Self {
        connect: Duration::from_secs(30),
        call: Duration::from_secs(90),
        max_call: Duration::from_secs(1800),
        idle: Duration::from_secs(120),
    };

    /// The defaults, with call limits that are never reached.
    pub const NO_CALL_LIMIT: Self = Self {
        call: Duration::from_millis(u32::MAX as u64),
        max_call: Duration::from_millis(u32::MAX as u64),
        ..Self::DEFAULT
    };

    /// Returns these timeouts, with those that `overrides` sets replaced.
    pub fn with(self, overrides: TimeoutOverrides) -> Self {
        let pick = |millis: Option<NonZeroU64>, inherited| match millis {
            Some(millis) => capped_duration(millis.get()),
            None => inherited,
        };
        Self {
            connect: pick(overrides.connect_ms, self.connect),
            call: pick(overrides.call_ms, self.call),
            max_call: pick(overrides.max_call_ms, self.max_call),
            idle: overrides.idle_ms.map_or(self.idle, capped_duration),
        }
    }
}

/// Converts milliseconds, up to 49 days, so that adding the result to a clock cannot overflow.
fn capped_duration(millis: u64) -> Duration {
    Duration::from_millis(millis.min(u32::MAX.into()))
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RestartSettings {
    /// The wait before the first restart; it doubles with each failure.
    pub initial_ms: u32,
    /// The longest wait.
    pub max_ms: u32,
    /// Failures in a row that open a server's circuit.
    pub break_after: NonZeroU32,
}

impl Default for RestartSettings {
    fn default() -> Self {
        Self {
            initial_ms: 500,
            max_ms: 30_000,
            break_after: const { NonZeroU32::new(5).expect("not zero") },
        }
    }
}

impl RestartSettings {
    /// Returns the policy for waiting between restarts.
    pub fn backoff(self) -> Backoff {
        Backoff::from_millis(self.initial_ms.max(1).into(), self.max_ms.max(1).into())
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SearchSettings {
    pub mode: SearchMode,
    #[schemars(
        description = "When to fetch the model for queries in other languages: \
                       \"auto\" (on the first one), true (at start) or false."
    )]
    pub multilingual: Multilingual,
    /// Rank by what was chosen and called before.
    pub learn: bool,
    /// A local folder that holds the English model; with `endpoint`, the model's name there.
    pub model: Option<String>,
    /// A local folder that holds the multilingual model.
    pub multilingual_model: Option<String>,
    /// Where to download models from, in place of Hugging Face.
    pub mirror: Option<String>,
    /// An OpenAI-compatible embeddings URL to use in place of the built-in models.
    pub endpoint: Option<String>,
    /// A bearer token for `endpoint`.
    pub api_key: Option<String>,
    /// The cards in the reply to a search that names no limit.
    pub limit: Option<usize>,
    /// Words of your own that a query may have, each with the words that tools have for it.
    pub synonyms: IndexMap<String, Vec<String>>,
    /// The token budget of a search or provision that names none.
    pub max_tokens: usize,
    /// Tools of a provision that names no limit.
    pub max_tools: usize,
}

impl Default for SearchSettings {
    fn default() -> Self {
        Self {
            mode: SearchMode::Hybrid,
            multilingual: Multilingual::Auto(Auto::Auto),
            learn: true,
            model: None,
            multilingual_model: None,
            mirror: None,
            endpoint: None,
            api_key: None,
            limit: None,
            synonyms: IndexMap::new(),
            max_tokens: 2000,
            max_tools: 10,
        }
    }
}

/// Hides the API key, and the URLs, which may hold credentials.
impl fmt::Debug for SearchSettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("SearchSettings")
            .field("mode", &self.mode)
            .field("multilingual", &self.multilingual)
            .field("learn", &self.learn)
            .field("model", &self.model)
            .field("multilingual_model", &self.multilingual_model)
            .field("mirror", &self.mirror.as_ref().map(Secret::new))
            .field("endpoint", &self.endpoint.as_ref().map(Secret::new))
            .field("api_key", &self.api_key.as_ref().map(Secret::new))
            .field("limit", &self.limit)
            .field("synonyms", &self.synonyms)
            .field("max_tokens", &self.max_tokens)
            .field("max_tools", &self.max_tools)
            .finish()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchMode {
    Hybrid,
    Keyword,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = r#"expected true, false or "auto""#)]
pub enum Multilingual {
    Always(bool),
    Auto(Auto),
}

// The word "auto". In an untagged enum, a unit variant would stand for null.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Auto {
    Auto,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Toolset {
    Router,
    Relay,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ExposeSettings {
    /// Globs over ids (`SERVER::TOOL`) of tools to list directly.
    pub tools: Globs,
    /// List this many of the most used tools directly.
    pub top: usize,
    /// A limit on all listed tools, the meta-tools included.
    pub max_tools: usize,
    /// A limit on the descriptions of all listed tools together.
    pub max_description_chars: usize,
}

impl Default for ExposeSettings {
    fn default() -> Self {
        Self {
            tools: Globs::default(),
            top: 0,
            max_tools: 40,
            max_description_chars: 8000,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HistorySettings {
    /// Calls, searches and server events older than this are deleted. Totals stay.
    pub keep_days: u32,
    /// Store the text of queries.
    pub queries: bool,
    /// Store each call's arguments and the start of its result, shortened and without secrets.
    pub arguments: bool,
    /// Keep the start of each failed call's error.
    pub errors: bool,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            keep_days: 90,
            queries: true,
            errors: true,
            arguments: false,
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TrustSettings {
    /// What happens when a tool's definition changes.
    pub on_change: OnChange,
    /// Let agents add and remove servers, and so run any command.
    pub agents_may_manage: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnChange {
    #[default]
    Warn,
    Block,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HttpSettings {
    /// An address and port, such as "127.0.0.1:8000".
    #[schemars(with = "Option<String>")]
    pub listen: Option<ListenAddress>,
    /// Names to accept in `Host` and `Origin`, besides loopback.
    pub allowed_hosts: Vec<String>,
    #[schemars(
        description = "The bearer token. Unset, one is generated in the home. \
                              false, on loopback only, asks for none."
    )]
    pub token: Option<HttpToken>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegistrySettings {
    /// The MCP registry that `registry` and `add --from` use.
    pub url: String,
}

impl Default for RegistrySettings {
    fn default() -> Self {
        Self {
            url: "https://registry.modelcontextprotocol.io".to_owned(),
        }
    }
}

/// Hides the URL, which may hold credentials.
impl fmt::Debug for RegistrySettings {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("RegistrySettings")
            .finish_non_exhaustive()
    }
}

// What `http.token` may be: whether to ask for a generated token, or the token itself.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a token or false")]
pub enum HttpToken {
    Required(bool),
    Given(String),
}

/// Hides the token.
impl fmt::Debug for HttpToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Required(is_required) => write!(formatter, "Required({is_required})"),
            Self::Given(token) => write!(formatter, "Given({:?})", Secret::new(token)),
        }
    }
}

/// The address of the HTTP endpoint. A port alone, or `localhost:PORT`, means 127.0.0.1.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ListenAddress(pub SocketAddr);

#[derive(Debug, thiserror::Error)]
#[error("expected an address and port, such as 127.0.0.1:8000")]
pub struct BadAddress;

impl std::str::FromStr for ListenAddress {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Self, BadAddress> {
        let port = text.strip_prefix("localhost:").unwrap_or(text);
        match port.parse::<u16>() {
            Ok(port) => Ok(Self(([127, 0, 0, 1], port).into())),
            Err(_) => text.parse().map(Self).map_err(|_| BadAddress),
        }
    }
}

impl TryFrom<String> for ListenAddress {
    type Error = BadAddress;

    fn try_from(text: String) -> Result<Self, BadAddress> {
        text.parse()
    }
}
