//! One server's entry, and the rules that follow from it. Doc comments here become the JSON Schema's descriptions.

use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::dialect::Found;
use super::patterns::Folders;
use super::{
    BUILT_IN, ConfigError, Document, Globs, RestartSettings, Settings, TimeoutOverrides, Timeouts,
    keys,
};
use crate::base::digest;
use crate::wire::Revision;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    /// Who shares one instance. Default: shared, or workspace where `${workspaceFolder}` is used.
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
    /// Put before an exposed tool's or a prompt's name. Default: `SERVER__`.
    pub prefix: Option<String>,
}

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

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct OAuthEntry {
    /// A client registered beforehand. Without it, `login` registers one.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a client ID metadata document, for issuers that take one.
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    /// The loopback port of the redirect URI, where the registration fixes it.
    pub callback_port: Option<u16>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    Shared,
    Workspace,
    Session,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Start {
    #[default]
    Lazy,
    Eager,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolEntry {
    pub call_ms: Option<NonZeroU64>,
    pub tags: Vec<String>,
    /// Shown and searched in place of the server's own.
    pub description: Option<String>,
}

#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub entry: ServerEntry,
    /// Where the entry stands in the file.
    pub place: Vec<String>,
    pub scope: Scope,
    pub timeouts: Timeouts,
    pub restart: RestartSettings,
    /// Equal for two entries that start the same thing in the same way, whatever their rules.
    pub launch_digest: String,
    /// Why this server cannot run, although the rest of the file can.
    pub fault: Option<String>,
    /// Where relative paths start.
    pub folder: PathBuf,
    workspaces: Option<Folders>,
}

/// A key of a server's entry that can withhold a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "camelCase")]
pub enum Rule {
    Allow,
    Deny,
    ReadOnly,
}

pub fn check_name(name: &str) -> Result<(), &'static str> {
    if name == BUILT_IN {
        Err("the name `router` is reserved; choose another")
    } else if name.trim().is_empty()
        || name.contains("::")
        || name.ends_with(':')
        || name.contains(char::is_control)
    {
        Err("a server's name must be one line of text, without `::`")
    } else {
        Ok(())
    }
}

impl Server {
    /// The server, and warnings about its entry.
    pub fn validate(
        found: Found,
        document: &Document,
        settings: &Settings,
    ) -> Result<(Self, Vec<String>), ConfigError> {
        let Found {
            name,
            place,
            fields,
            notes,
            fault,
            ..
        } = found;
        check_name(&name).map_err(|problem| document.error(&place, problem))?;
        let inside = |keys: &[String]| [&place[..], keys].concat();
        let mut fault = fault.map(|fault| document.remark(&place, fault));
        let mut warnings: Vec<_> = notes
            .iter()
            .map(|(key, note)| document.remark(&inside(&[key.to_string()]), note))
            .collect();
        for unknown in keys::unknown_server_keys(&fields) {
            let remark = document.remark(&inside(&unknown.place), &unknown);
            if unknown.may_be_policy {
                fault.get_or_insert(format!(
                    "{remark} The server stays off, since that rule would not apply."
                ));
            } else {
                warnings.push(remark);
            }
        }

        let entry: ServerEntry = document.typed(&place, fields)?;
        if fault.is_none() && !entry.disabled {
            entry
                .check_transport()
                .map_err(|problem| document.error(&place, problem))?;
        }
        let folder = document
            .path()
            .parent()
            .unwrap_or(Path::new("."))
            .to_owned();
        let workspaces = entry
            .workspaces
            .as_deref()
            .map(|patterns| Folders::new(patterns, &folder))
            .transpose();
        let workspaces =
            workspaces.map_err(|error| document.error(&inside(&["workspaces".into()]), error))?;

        let launch = entry.launch_as_written();
        let scope = entry
            .scope
            .unwrap_or(if launch.contains("${workspaceFolder") {
                Scope::Workspace
            } else {
                Scope::Shared
            });
        let server = Self {
            launch_digest: digest(format!("{name} {scope:?} {} {launch}", folder.display())),
            timeouts: Timeouts::DEFAULT
                .with(settings.timeouts)
                .with(entry.timeouts),
            restart: settings.restart,
            name,
            entry,
            place,
            scope,
            fault,
            folder,
            workspaces,
        };
        super::masking::conceal_literals(&server.entry);
        Ok((server, warnings))
    }

    pub fn is_runnable(&self) -> bool {
        !self.entry.disabled && self.fault.is_none()
    }

    /// Whether a missing variable would change how it starts, rather than fail it.
    pub fn has_optional_variables(&self) -> bool {
        let ServerEntry {
            inherit_env,
            env_file,
            ..
        } = &self.entry;
        inherit_env.is_some() || env_file.is_some() || self.entry.launch_as_written().contains(":-")
    }

    pub fn is_offered_in(&self, workspace: Option<&Path>) -> bool {
        self.workspaces
            .as_ref()
            .is_none_or(|folders| folders.contain(workspace))
    }

    /// Whether a window's workspace matters to this server at all.
    pub fn heeds_workspace(&self) -> bool {
        self.scope != Scope::Shared || self.workspaces.is_some()
    }

    /// The key of the rule that hides and refuses this tool, if one does.
    pub fn rule_against(&self, tool: &str, is_read_only: bool) -> Option<Rule> {
        if self.entry.deny.matches(tool) {
            Some(Rule::Deny)
        } else if self
            .entry
            .allow
            .as_ref()
            .is_some_and(|allow| !allow.matches(tool))
        {
            Some(Rule::Allow)
        } else if self.entry.read_only && !is_read_only {
            Some(Rule::ReadOnly)
        } else {
            None
        }
    }

    /// A warning for each name in a rule that is no tool's: a slip there leaves the tool that was meant unguarded.
    pub fn stray_rules(&self, is_tool: impl Fn(&str) -> bool) -> Vec<String> {
        let ServerEntry {
            allow,
            deny,
            confirm,
            ..
        } = &self.entry;
        let rules = [("deny", deny), ("confirm", confirm)]
            .into_iter()
            .chain(allow.iter().map(|it| ("allow", it)));
        let names = rules.flat_map(|(rule, globs)| globs.names().map(move |name| (rule, name)));
        let strays = names.filter(|(_, name)| !is_tool(name));
        strays
            .map(|(rule, name)| format!("`{rule}` names `{name}`, which is none of its tools"))
            .collect()
    }

    pub fn timeouts_for(&self, tool: &str) -> Timeouts {
        let call_ms = self.entry.tools.get(tool).and_then(|tool| tool.call_ms);
        self.timeouts.with(TimeoutOverrides {
            call_ms,
            ..TimeoutOverrides::default()
        })
    }

    pub fn prefix(&self) -> String {
        self.entry
            .prefix
            .clone()
            .unwrap_or_else(|| format!("{}__", self.name))
    }

    pub fn transport(&self) -> TransportKind {
        self.entry.kind.unwrap_or(if self.entry.url.is_some() {
            TransportKind::Http
        } else {
            TransportKind::Stdio
        })
    }
}

impl TransportKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stdio => "stdio",
            Self::Http => "http",
            Self::Sse => "sse",
        }
    }
}

impl ServerEntry {
    /// The variables of a window that it reads.
    pub fn variable_names(&self) -> Vec<String> {
        let launch = self.launch_as_written();
        let references = launch
            .split("${")
            .skip(1)
            .map(|rest| rest.strip_prefix("env:").unwrap_or(rest));
        let names = references
            .filter_map(|rest| rest.split(['}', ':']).next())
            .filter(|name| name.starts_with(char::is_uppercase));
        let inherited = if let Some(InheritEnv::Named(names)) = &self.inherit_env {
            names.clone()
        } else {
            Vec::new()
        };
        names.map(str::to_owned).chain(inherited).collect()
    }

    fn check_transport(&self) -> Result<(), &'static str> {
        match (&self.command, &self.url, self.kind) {
            (Some(_), Some(_), _) => Err("has both `command` and `url`; keep one"),
            (None, None, _) => Err("needs a `command` or a `url`"),
            (Some(command), ..) if command.trim().is_empty() => Err("`command` is empty"),
            (Some(_), _, Some(TransportKind::Http | TransportKind::Sse)) => {
                Err("its type needs a `url`, not a `command`")
            }
            (_, Some(_), Some(TransportKind::Stdio)) => {
                Err("type stdio needs a `command`, not a `url`")
            }
            _ => Ok(()),
        }
    }

    fn launch_as_written(&self) -> String {
        let Self {
            command,
            args,
            env,
            env_file,
            cwd,
            inherit_env,
            url,
            headers,
            kind,
            oauth,
            protocol,
            ..
        } = self;
        let kind = kind.filter(|kind| *kind != TransportKind::Stdio);
        let mut launch = json!([
            command,
            args,
            env,
            env_file,
            cwd,
            inherit_env,
            url,
            headers,
            kind,
            oauth,
            protocol
        ]);
        launch.sort_all_objects();
        launch.to_string()
    }
}
