//! A validated server: its entry, and the rules that follow from it.

use std::path::{Path, PathBuf};

use super::dialect::RawEntry;
use super::document::{ConfigError, Document, Place, child_place};
use super::entry::{Scope, ServerEntry, TransportKind};
use super::facts::Facts;
use super::globs::FolderGlobs;
use super::package::Package;
use super::settings::{RestartSettings, Settings, TimeoutOverrides, Timeouts};
use super::wrapped::Wrapped;
use super::{credentials, unknown_keys};
use crate::base::{Cause, Json, LaunchDigest, ToolId, cause};
use crate::secrets::conceal;

/// The name of the server whose tools the router itself provides.
pub const BUILT_IN: &str = "router";

/// An entry may have only such keys, for the wrapped servers of its name.
const RULE_KEYS: [&str; 15] = [
    "anyFolder",
    "sameTools",
    "serial",
    "stateless",
    "allow",
    "confirm",
    "deny",
    "disabled",
    "protocol",
    "readOnly",
    "sandbox",
    "scope",
    "start",
    "timeouts",
    "tools",
];

/// A server of the config, with the router's settings and defaults applied to its entry.
#[derive(Debug)]
pub struct Server {
    pub name: String,
    pub entry: ServerEntry,
    /// Where the entry stands in the file.
    pub place: Place,
    pub scope: Scope,
    /// Whether its entry ties it to the workspace, which it is then told of as its root.
    pub uses_workspace: bool,
    pub facts: Facts,
    pub timeouts: Timeouts,
    pub restart: RestartSettings,
    /// Equal for two entries that start the same thing in the same way, whatever their rules.
    pub launch_digest: LaunchDigest,
    /// Whether two windows can give it different values, and so be offered different tools.
    pub has_variables: bool,
    /// Why this server cannot run, although the rest of the file can.
    pub fault: Option<Cause>,
    /// Where relative paths start.
    pub folder: PathBuf,
    /// Set if it is defined in a client's file, and not in the config.
    pub wrapped: Option<Wrapped>,
    workspaces: Option<FolderGlobs>,
}

/// A key of a server's entry that can withhold a tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "camelCase")]
pub enum Rule {
    Allow,
    Deny,
    ReadOnly,
}

/// Checks that a server may be called `name`.
pub fn check_name(name: &str) -> Result<(), Cause> {
    // A colon at the end would run into the separator of its tools' ids.
    let breaks_ids = name.contains(ToolId::SEPARATOR) || name.ends_with(':');
    if name == BUILT_IN {
        Err(cause!("the name `router` is reserved; choose another"))
    } else if name.trim().is_empty() || name.contains(char::is_control) || breaks_ids {
        Err(cause!(
            "a server's name must be one line of text, without `::`"
        ))
    } else {
        Ok(())
    }
}

impl Server {
    /// Makes a server of an entry in `document`, and adds to `warnings` what it ignored.
    ///
    /// An error rejects the whole file; a [`Server::fault`] keeps only this server off. The entry's
    /// literal credentials are masked in all output from here on.
    pub(super) fn validate(
        raw: RawEntry,
        document: &Document,
        settings: &Settings,
        warnings: &mut Vec<Cause>,
    ) -> Result<Self, ConfigError> {
        check_name(&raw.name).map_err(|problem| document.error(&raw.place, problem))?;
        let mut fault = report_problems(&raw, document, warnings);
        let name = raw.name;
        let place = raw.place;

        let has_rule = Self::has_rule_key(&raw.fields);
        let entry: ServerEntry = document.deserialize(&place, raw.fields)?;
        if fault.is_none() && !entry.disabled && !(has_rule && entry.has_no_launch()) {
            entry
                .check_transport()
                .map_err(|problem| document.error(&place, problem))?;
        }
        if let Some(oauth) = &entry.oauth {
            if let Some(key) = &oauth.private_key
                && !key.contains("${")
            {
                conceal(key);
            }
            if fault.is_none()
                && let Err(problem) = oauth.check_grant()
            {
                fault = Some(document.remark(&child_place(&place, "oauth"), problem));
            }
        }
        let folder = document.folder().to_owned();
        let workspaces = match &entry.workspaces {
            Some(patterns) => {
                let globs = FolderGlobs::new(patterns, &folder).map_err(|error| {
                    document.error(&child_place(&place, "workspaces"), Cause::quoting(error))
                })?;
                Some(globs)
            }
            None => None,
        };

        credentials::conceal_literals(&entry);
        Ok(Self {
            place,
            fault,
            workspaces,
            ..Self::new(name, entry, settings, folder, None)
        })
    }

    /// Makes the server for an entry in a client's file. `named` is the config's of that name.
    pub(super) fn wrap(
        wrapped: &Wrapped,
        named: Option<&Self>,
        settings: &Settings,
        folder: &Path,
    ) -> Self {
        let entry = wrapped.entry(named.map(|it| &it.entry));
        Self {
            // A rule that is misspelt there would not apply here either.
            fault: named
                .filter(|it| it.entry.has_no_launch())
                .and_then(|it| it.fault.clone()),
            ..Self::new(
                wrapped.name.clone(),
                entry,
                settings,
                folder.to_owned(),
                Some(wrapped.clone()),
            )
        }
    }

    fn new(
        name: String,
        entry: ServerEntry,
        settings: &Settings,
        folder: PathBuf,
        wrapped: Option<Wrapped>,
    ) -> Self {
        let mut launch = entry.launch_as_written();
        if !entry.from_clients.is_empty() {
            launch += " from a client";
        }
        if let Some(wrapped) = &wrapped {
            launch += &format!(" {}", serde_json::json!(wrapped));
        }
        let known = match &wrapped {
            Some(wrapped) => wrapped.facts,
            None if entry.command.is_none() => Facts::default(),
            None => Facts::of_command(&entry.words(), |name| entry.env.contains_key(name)),
        };
        let facts = known.overridden_by(&entry);
        // It decides who may start the process.
        if facts.stateless {
            launch += " stateless";
        }
        let scope = entry.scope.unwrap_or(Scope::Session);
        let uses_workspace = match entry.scope {
            Some(scope) => scope != Scope::Shared,
            None => launch.contains("${workspaceFolder"),
        };
        let launch_digest =
            LaunchDigest::of(format!("{name} {scope:?} {} {launch}", folder.display()));
        let timeouts = Timeouts::DEFAULT
            .with(settings.timeouts)
            .with(entry.timeouts);
        Self {
            has_variables: launch.contains("${") || entry.env_file.is_some(),
            name,
            entry,
            place: Place::new(),
            scope,
            uses_workspace,
            facts,
            timeouts,
            restart: settings.restart,
            launch_digest,
            fault: None,
            folder,
            wrapped,
            workspaces: None,
        }
    }

    /// Whether an entry has a key that applies to the wrapped servers of its name.
    pub fn has_rule_key(fields: &Json) -> bool {
        fields.keys().any(|key| RULE_KEYS.contains(&key.as_str()))
    }

    /// Returns what it runs, if it is local.
    pub fn package(&self) -> Option<Package> {
        match &self.wrapped {
            Some(wrapped) => Some(wrapped.package.clone()),
            None => self
                .entry
                .command
                .is_some()
                .then(|| Package::of(&self.entry.words())),
        }
    }

    /// Returns the name that its tools are pinned under. Two programs may be wrapped under one name.
    pub fn pin_name(&self) -> String {
        match &self.wrapped {
            Some(wrapped) => ToolId::new(&self.name, wrapped.package.portable_name()).to_string(),
            None => self.name.clone(),
        }
    }

    /// Whether it is switched on and has no fault.
    pub fn is_runnable(&self) -> bool {
        !self.entry.disabled && self.fault.is_none()
    }

    /// Whether the user lets windows share a process of it.
    pub fn is_shared(&self) -> bool {
        self.scope != Scope::Session
    }

    /// Whether it was moved from a client, and so starts as a window's client would start it.
    pub fn is_moved(&self) -> bool {
        !self.entry.from_clients.is_empty()
    }

    /// Whether it was moved from the client with this id.
    pub fn is_from(&self, client: &str) -> bool {
        self.entry.from_clients.iter().any(|id| id == client)
    }

    /// Whether a missing variable would change how it starts, rather than fail it.
    pub fn has_optional_variables(&self) -> bool {
        let has_defaults = self.entry.launch_as_written().contains(":-");
        self.entry.inherit_env.is_some() || self.entry.env_file.is_some() || has_defaults
    }

    /// Whether `workspaces` lets a window in `workspace` see this server.
    pub fn is_offered_in(&self, workspace: Option<&Path>) -> bool {
        match &self.workspaces {
            Some(globs) => globs.matches(workspace),
            None => true,
        }
    }

    /// Whether a window's workspace matters to this server at all.
    pub fn depends_on_workspace(&self) -> bool {
        self.scope != Scope::Shared || self.workspaces.is_some()
    }

    /// Returns the rule that hides and refuses this tool, if one does.
    pub fn rule_against(&self, tool: &str, is_read_only: bool) -> Option<Rule> {
        if self.entry.deny.matches(tool) {
            Some(Rule::Deny)
        } else if let Some(allow) = &self.entry.allow
            && !allow.matches(tool)
        {
            Some(Rule::Allow)
        } else if self.entry.read_only && !is_read_only {
            Some(Rule::ReadOnly)
        } else {
            None
        }
    }

    /// Returns a warning for each name in a rule that is none of the server's tools.
    ///
    /// A typo there leaves the tool that was meant unguarded.
    pub fn unknown_tool_warnings(&self, is_tool: impl Fn(&str) -> bool) -> Vec<Cause> {
        let mut rules = vec![("deny", &self.entry.deny), ("confirm", &self.entry.confirm)];
        if let Some(allow) = &self.entry.allow {
            rules.push(("allow", allow));
        }
        let mut warnings = Vec::new();
        for (rule, globs) in rules {
            for name in globs.literal_names() {
                if !is_tool(name) {
                    warnings.push(cause!(
                        "`{rule}` names `{name}`, which is none of its tools",
                        rule,
                        name
                    ));
                }
            }
        }
        warnings
    }

    /// Returns the server's timeouts, with the tool's own `callMs` if it has one.
    pub fn timeouts_for(&self, tool: &str) -> Timeouts {
        let call_ms = self.entry.tools.get(tool).and_then(|tool| tool.call_ms);
        self.timeouts.with(TimeoutOverrides {
            call_ms,
            ..TimeoutOverrides::default()
        })
    }

    /// Returns a tool's timeouts in direct mode, where the client has a clock of its own. Only the
    /// limits that the config sets apply.
    pub fn direct_timeouts_for(&self, tool: &str, settings: &Settings) -> Timeouts {
        let call_ms = self.entry.tools.get(tool).and_then(|tool| tool.call_ms);
        Timeouts::NO_CALL_LIMIT
            .with(settings.timeouts)
            .with(self.entry.timeouts)
            .with(TimeoutOverrides {
                call_ms,
                ..TimeoutOverrides::default()
            })
    }

    /// Returns what is put before the names of its exposed tools and its prompts.
    pub fn prefix(&self) -> String {
        match &self.entry.prefix {
            Some(prefix) => prefix.clone(),
            None => format!("{}__", self.name),
        }
    }

    /// Returns the transport that the entry names, or else the first that is tried.
    pub fn transport(&self) -> TransportKind {
        match self.entry.kind {
            Some(kind) => kind,
            None if self.entry.url.is_some() => TransportKind::Http,
            None => TransportKind::Stdio,
        }
    }
}

/// Adds an entry's notes and unknown keys to `warnings`, and returns the fault that keeps it off.
fn report_problems(
    raw: &RawEntry,
    document: &Document,
    warnings: &mut Vec<Cause>,
) -> Option<Cause> {
    for (key, note) in &raw.notes {
        warnings.push(document.remark(&child_place(&raw.place, key), note.clone()));
    }
    let mut fault = raw
        .fault
        .clone()
        .map(|fault| document.remark(&raw.place, fault));
    for unknown in unknown_keys::in_entry(&raw.fields) {
        let place = [raw.place.as_slice(), unknown.place.as_slice()].concat();
        let remark = document.remark(&place, unknown.advice());
        if !unknown.may_be_rule {
            warnings.push(remark);
        } else if fault.is_none() {
            fault = Some(remark.and(cause!(
                " The server stays off, since that rule would not apply."
            )));
        }
    }
    fault
}
