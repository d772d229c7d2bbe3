//! One server's entry, as the user wrote it.
//!
//! Doc comments on the types and their fields become the JSON Schema's descriptions. Notes that are
//! only for readers of the code are therefore plain comments.

use std::fmt;
use std::num::NonZeroU64;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::globs::Globs;
use super::sandbox::{Grants, Sandbox};
use super::settings::TimeoutOverrides;
use crate::base::{Cause, Json, cause, net};
use crate::secrets::Secret;
use crate::wire::Revision;

/// The keys of an entry whose strings are templates, in which variables are expanded.
const TEMPLATE_KEYS: [&str; 9] = [
    "command", "args", "env", "envFile", "cwd", "url", "headers", "oauth", "sandbox",
];

/// The names in `${…}` that are the router's own, and no environment variable's.
const OWN_VARIABLES: [&str; 6] = [
    "workspaceFolder",
    "workspaceFolderBasename",
    "userHome",
    "pathSeparator",
    "secret",
    "file",
];

// A server's entry with its types checked and its variables unexpanded.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerEntry {
    /// The program of a local server.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: IndexMap<String, String>,
    /// A file of NAME=value lines. `env` wins over it.
    pub env_file: Option<String>,
    pub cwd: Option<String>,
    /// true, or the names of the window's variables to pass on besides the baseline.
    pub inherit_env: Option<InheritEnv>,
    /// Confines a local server to these files, or with true to the workspace. Linux only.
    pub sandbox: Option<Sandbox>,
    /// The clients that it was moved from. It starts in a window's folder, with its roots and env.
    pub from_clients: Vec<String>,
    /// The address of a remote server.
    pub url: Option<String>,
    pub headers: IndexMap<String, String>,
    /// With a `url` and no type, Streamable HTTP is tried and then SSE.
    #[serde(rename = "type")]
    pub kind: Option<TransportKind>,
    pub oauth: Option<OAuthEntry>,
    pub disabled: bool,
    pub tags: Vec<String>,
    /// Globs over folders: only windows there see this server. A leading `!` excludes.
    pub workspaces: Option<Vec<String>>,
    /// A revision to use without probing.
    pub protocol: Option<Revision>,
    /// Who shares one process: all windows, those of a workspace, or by default nobody.
    pub scope: Option<Scope>,
    pub start: Start,
    pub timeouts: TimeoutOverrides,
    pub tools: IndexMap<String, ToolEntry>,
    /// Globs over tool names: offer only these.
    pub allow: Option<Globs>,
    /// Globs over tool names: never offer these.
    pub deny: Globs,
    /// Globs over tool names: ask the user before each call.
    pub confirm: Globs,
    /// Offer only tools annotated read-only.
    pub read_only: bool,
    /// No call leaves anything in its process, so it may be stopped when idle, and shared.
    pub stateless: Option<bool>,
    /// It is stateless, and its results do not depend on its folder, so projects may share it.
    pub any_folder: Option<bool>,
    /// It lists the same tools in every folder.
    pub same_tools: Option<bool>,
    /// Its calls run one at a time, across all of its processes.
    pub serial: Option<bool>,
    /// Put before an exposed tool's or a prompt's name. Default: `SERVER__`.
    pub prefix: Option<String>,
}

// Which of a window's variables a local server gets besides the baseline.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or a list of names")]
pub enum InheritEnv {
    All(bool),
    Named(Vec<String>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TransportKind {
    Stdio,
    Http,
    Sse,
}

// How the router identifies itself to a remote server's issuer. Fields that the first release
// lacked are left out when unset, so that launch digests stay the same.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthEntry {
    /// A client registered beforehand. Without it, `login` registers one.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a client ID metadata document, for issuers that take one.
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    /// The port of the redirect URI http://127.0.0.1:PORT/callback. `redirectUri` wins over it.
    pub callback_port: Option<u16>,
    /// The exact redirect URI: http, on localhost or a loopback address. Port 0 is any free port.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redirect_uri: Option<String>,
    /// `client_credentials` gets tokens without a user or `login`. Default: `authorization_code`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_type: Option<GrantType>,
    /// For `client_credentials`, in place of `clientSecret`: an RSA, P-256 or P-384 key as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key: Option<String>,
    /// The issuer's name, as its own metadata has it. No other issuer is accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
}

// How tokens are obtained: by a user in a browser, or by the client alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum GrantType {
    AuthorizationCode,
    ClientCredentials,
}

// Why `oauth.redirectUri` cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub struct BadRedirectUri(String);

impl BadRedirectUri {
    pub fn cause(&self) -> Cause {
        cause!(
            "`oauth.redirectUri` must be a loopback address that `login` can listen on, such as \
             http://localhost:8080/callback, and `{uri}` is not",
            uri = self.0
        )
    }
}

// Which windows share one instance: all, those of one workspace, or none. The variants' names are
// part of a launch digest.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Shared,
    Workspace,
    Session,
}

// When a server starts: once it is needed, or ahead of that.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    #[default]
    Lazy,
    Eager,
}

// Settings for one of a server's tools.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolEntry {
    pub call_ms: Option<NonZeroU64>,
    pub tags: Vec<String>,
    /// Shown and searched in place of the server's own.
    pub description: Option<String>,
}

impl TransportKind {
    /// Returns the name that `type` has for it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
        }
    }
}

impl OAuthEntry {
    /// Whether the router gets its tokens by itself, with the client's own credentials.
    pub fn uses_client_credentials(&self) -> bool {
        self.grant_type == Some(GrantType::ClientCredentials)
    }

    /// Parses a redirect URI, and checks that only this machine can receive what is sent to it.
    pub fn parse_redirect_uri(text: &str) -> Result<Url, BadRedirectUri> {
        let is_usable =
            |url: &Url| url.scheme() == "http" && net::is_loopback(url) && url.fragment().is_none();
        let url = Url::parse(text).ok().filter(is_usable);
        url.ok_or_else(|| BadRedirectUri(text.to_owned()))
    }

    /// Checks that it has the keys that its grant needs.
    pub(super) fn check_grant(&self) -> Result<(), Cause> {
        let has_key = self.private_key.is_some();
        if !self.uses_client_credentials() {
            if has_key {
                return Err(cause!(
                    "`privateKey` works only with the `grantType` client_credentials"
                ));
            }
            return Ok(());
        }
        if self.client_id.is_none() || self.client_secret.is_some() == has_key {
            return Err(cause!(
                "client_credentials needs a `clientId`, and either `clientSecret` or `privateKey`"
            ));
        }
        Ok(())
    }
}

impl ServerEntry {
    /// Returns what its sandbox grants, if it has one.
    pub fn grants(&self) -> Option<Grants> {
        self.sandbox.as_ref()?.grants()
    }

    /// Whether it has `"sandbox": true`. In a window with no workspace, that grants no folder.
    pub fn is_confined_to_workspace(&self) -> bool {
        self.sandbox == Some(Sandbox::Workspace(true))
    }

    /// Returns the names of the environment variables that it refers to or inherits by name.
    pub fn variable_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for reference in self.launch_as_written().split("${").skip(1) {
            let reference = reference.strip_prefix("env:").unwrap_or(reference);
            let name = reference.split(['}', ':']).next().unwrap_or_default();
            let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_alphanumeric() || c == '_');
            if is_name && !OWN_VARIABLES.contains(&name) {
                names.push(name.to_owned());
            }
        }
        if let Some(InheritEnv::Named(inherited)) = &self.inherit_env {
            names.extend_from_slice(inherited);
        }
        names
    }

    /// Whether it refers to this secret.
    pub fn names_secret(&self, name: &str) -> bool {
        self.launch_as_written()
            .contains(&format!("${{secret:{name}}}"))
    }

    /// Whether it says nothing of what to start or reach.
    pub fn has_no_launch(&self) -> bool {
        self.command.is_none()
            && self.url.is_none()
            && self.args.is_empty()
            && self.env.is_empty()
            && self.headers.is_empty()
            && self.kind.is_none()
    }

    /// Returns the keys that go by a server's name, and so hold for a wrapped server too.
    pub fn rules(&self) -> Self {
        Self {
            disabled: self.disabled,
            allow: self.allow.clone(),
            deny: self.deny.clone(),
            confirm: self.confirm.clone(),
            read_only: self.read_only,
            ..Self::default()
        }
    }

    /// Returns its program and arguments as they are written. None for a remote server.
    pub fn words(&self) -> Vec<&str> {
        self.command
            .iter()
            .chain(&self.args)
            .map(String::as_str)
            .collect()
    }

    /// Checks that it has either a `command` or a `url`, and a `type` that fits.
    pub(super) fn check_transport(&self) -> Result<(), Cause> {
        match (&self.command, &self.url, self.kind) {
            (Some(_), Some(_), _) => Err(cause!("has both `command` and `url`; keep one")),
            (None, None, _) => Err(cause!("needs a `command` or a `url`")),
            (Some(command), ..) if command.trim().is_empty() => Err(cause!("`command` is empty")),
            (Some(_), _, Some(TransportKind::Http | TransportKind::Sse)) => {
                Err(cause!("its type needs a `url`, not a `command`"))
            }
            (_, Some(_), Some(TransportKind::Stdio)) => {
                Err(cause!("type stdio needs a `command`, not a `url`"))
            }
            _ => Ok(()),
        }
    }

    /// Returns the fields that decide what is started as canonical JSON, variables unexpanded.
    ///
    /// The text may hold credentials. Its digest is stored, so its form must not change.
    pub(super) fn launch_as_written(&self) -> String {
        let kind = self.kind.filter(|kind| *kind != TransportKind::Stdio);
        let mut launch = json!([
            self.command,
            self.args,
            self.env,
            self.env_file,
            self.cwd,
            self.inherit_env,
            self.url,
            self.headers,
            kind,
            self.oauth,
            self.protocol
        ]);
        if let Some(grants) = self.grants() {
            launch = json!([launch, grants]);
        }
        launch.sort_all_objects();
        launch.to_string()
    }
}

/// Hides the values that may be credentials. `command` is one, as it may be a whole command line.
impl fmt::Debug for ServerEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("ServerEntry")
            .field("command", &self.command.as_ref().map(Secret::new))
            .field("args", &Secret::new(&self.args))
            .field("env", &self.env.keys())
            .field("env_file", &self.env_file)
            .field("cwd", &self.cwd)
            .field("inherit_env", &self.inherit_env)
            .field("sandbox", &self.sandbox)
            .field("from_clients", &self.from_clients)
            .field("url", &self.url.as_ref().map(Secret::new))
            .field("headers", &self.headers.keys())
            .field("kind", &self.kind)
            .field("oauth", &self.oauth)
            .field("disabled", &self.disabled)
            .field("tags", &self.tags)
            .field("workspaces", &self.workspaces)
            .field("protocol", &self.protocol)
            .field("scope", &self.scope)
            .field("start", &self.start)
            .field("timeouts", &self.timeouts)
            .field("tools", &self.tools)
            .field("allow", &self.allow)
            .field("deny", &self.deny)
            .field("confirm", &self.confirm)
            .field("read_only", &self.read_only)
            .field("prefix", &self.prefix)
            .finish()
    }
}

/// Hides the client's secret and its key.
impl fmt::Debug for OAuthEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("OAuthEntry")
            .field("client_id", &self.client_id)
            .field(
                "client_secret",
                &self.client_secret.as_ref().map(Secret::new),
            )
            .field("client_metadata_url", &self.client_metadata_url)
            .field("scopes", &self.scopes)
            .field("callback_port", &self.callback_port)
            .field("redirect_uri", &self.redirect_uri)
            .field("grant_type", &self.grant_type)
            .field("private_key", &self.private_key.as_ref().map(Secret::new))
            .finish()
    }
}

/// Replaces each template in an entry's JSON with `rewrite(key, template)`.
///
/// `key` is the entry's own key that the template stands under, such as `env`.
pub fn rewrite_templates(fields: &mut Json, rewrite: &dyn Fn(&str, &str) -> String) {
    for key in TEMPLATE_KEYS {
        if let Some(value) = fields.get_mut(key) {
            rewrite_strings(value, &|text| rewrite(key, text));
        }
    }
}

fn rewrite_strings(value: &mut Value, rewrite: &dyn Fn(&str) -> String) {
    match value {
        Value::String(text) => *text = rewrite(text),
        Value::Array(items) => {
            for item in items {
                rewrite_strings(item, rewrite);
            }
        }
        Value::Object(map) => {
            for item in map.values_mut() {
                rewrite_strings(item, rewrite);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unset_oauth_keys_that_are_new_leave_the_launch_digest_alone() {
        let first_release = json!({
            "clientId": null,
            "clientSecret": null,
            "clientMetadataUrl": null,
            "scopes": [],
            "callbackPort": null,
        });
        assert_eq!(json!(OAuthEntry::default()), first_release);
    }
}
