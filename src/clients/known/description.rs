//! What the router knows of one client. Each file in `clients/` fills this in.

use std::path::Path;

use crate::base::Json;
use crate::clients::rules::scanner::Scanner;
use crate::config::dialect::Dialect;
use crate::launch::variables::Unset;

pub struct Client {
    /// As in `install ID`, `connect --client ID` and `fromClients`.
    pub id: &'static str,
    pub name: &'static str,
    /// The most tools that it offers its model.
    pub tool_limit: Option<usize>,
    /// Whether it hides tools from the model until they are searched for, so that the meta-tools
    /// save next to nothing.
    pub defers_tools: bool,
    /// How the name that it gives in a handshake starts.
    pub handshake_name: Option<&'static str>,
    /// A variable that it sets for the commands that its model runs.
    pub shell_variable: Option<&'static str>,
    /// Whether a git worktree has the main checkout's private entries and rules.
    pub shares_with_worktrees: bool,
    pub dialect: Dialect,
    /// The key of its map of servers.
    pub map: &'static str,
    /// As patterns for `Locations`. The first is made if there is none.
    pub user_files: &'static [&'static str],
    /// A file that may hold servers from older releases, and is no place for a new entry.
    pub old_file_name: Option<&'static str>,
    pub project_files: &'static [&'static str],
    pub shape: EntryShape,
    pub server_folder: ServerFolder,
    pub unset: Unset,
    pub forwarding: Forwarding,
    /// The timeouts that it gives a server whose entry sets none, where they exceed ours.
    pub default_timeouts: &'static [(&'static str, u64)],
    pub call_timeout: Option<CallTimeout>,
    pub approvals: Approvals,
    /// Adds its own keys to the search entry.
    pub complete_search_entry: fn(&mut Json),
    /// Collects the rules, hooks, profiles and agents that may name a server.
    pub read_rules: fn(&mut Scanner<'_>),
    /// Says whether it would run the entry with this name from a project's file.
    pub project_entry_state: fn(&Scanner<'_>, &Path, &str) -> ProjectEntry,
}

impl Client {
    /// The values of a client that has nothing special.
    pub const PLAIN: Self = Self {
        id: "",
        name: "",
        tool_limit: None,
        defers_tools: false,
        handshake_name: None,
        shell_variable: None,
        shares_with_worktrees: false,
        dialect: Dialect::Plain,
        map: "mcpServers",
        user_files: &[],
        old_file_name: None,
        project_files: &[],
        shape: EntryShape::Plain,
        server_folder: ServerFolder::OpenProject,
        unset: Unset::Error,
        forwarding: Forwarding::Nothing,
        default_timeouts: &[],
        call_timeout: None,
        approvals: Approvals::Unknown,
        complete_search_entry: |_| {},
        read_rules: |_| {},
        project_entry_state: |_, _, _| ProjectEntry::Runs,
    };
}

/// How an entry says what to start.
#[derive(Clone, Copy, PartialEq)]
pub enum EntryShape {
    /// `command`, `args` and `env`.
    Plain,
    /// The same, with `"type": "stdio"`.
    Typed,
    /// `"type": "local"`, one list in `command`, and `environment`.
    CommandList,
}

/// Where a client runs a server, and so where its relative paths start.
#[derive(Clone, Copy, PartialEq)]
pub enum ServerFolder {
    /// The project that is open in the editor.
    OpenProject,
    /// Wherever the user started the client, as in a terminal.
    Current,
    /// Nowhere dependable, so relative paths are taken to start beside the file.
    BesideFile,
}

/// How the variables that a server's entry refers to reach the shim.
#[derive(Clone, Copy)]
pub enum Forwarding {
    /// The client passes on its whole environment, or expands no variables.
    Nothing,
    /// The entry sets a variable to a reference, which is the name between these two.
    Reference(&'static str, &'static str),
    /// The entry lists the names under this key.
    List(&'static str),
}

/// How an entry sets the client's time limit for a call.
#[derive(Clone, Copy)]
pub struct CallTimeout {
    /// The keys that lead to it within the entry.
    pub place: &'static [&'static str],
    pub unit_ms: u64,
    pub default_ms: u64,
    pub max_ms: u64,
}

impl CallTimeout {
    /// A limit in seconds that is a minute unless it is set.
    pub const fn seconds(place: &'static [&'static str]) -> Self {
        Self {
            place,
            unit_ms: 1000,
            default_ms: 60_000,
            max_ms: 3_600_000,
        }
    }

    pub const fn millis(place: &'static [&'static str], default_ms: u64) -> Self {
        Self {
            place,
            unit_ms: 1,
            default_ms,
            max_ms: i32::MAX as u64,
        }
    }
}

/// How to let a client run one of the search entry's tools without asking.
#[derive(Clone, Copy)]
pub enum Approvals {
    /// It keeps approvals where the router cannot write them.
    Unknown,
    /// A list of tool names under this key of the entry.
    EntryList(&'static str),
    /// `tools.TOOL.approval_mode` in the entry.
    EntryTable,
    /// A list in a settings file, whose items are `prefix`, the entry, `separator` and the tool.
    SettingsList {
        /// `None` for the file that has the entry.
        file: Option<&'static str>,
        place: [&'static str; 2],
        prefix: &'static str,
        separator: &'static str,
    },
    /// `"ENTRY_TOOL": "allow"` under this key of the file.
    SettingsMap(&'static str),
}

/// What a client does with an entry in a project's file.
#[derive(Clone, Copy, PartialEq)]
pub enum ProjectEntry {
    Runs,
    /// The user has not approved the entry, or has not trusted the project.
    AwaitsApproval,
    /// Its approval is tied to the entry's content, so a changed one would be asked about again.
    ApprovedByContent,
    SwitchedOff,
}
