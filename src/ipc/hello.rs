//! The first request of a shim or a command, and the daemon's answer.
//!
//! Different releases meet here, so fields may be added but never changed.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::base::build::Build;
use crate::base::{Env, VERSION, current_env};
use crate::config::Scope;
use crate::downstream::keeper::protocol::Kept;
use crate::platform::{Restrictions, processes};
use crate::session::{SessionKind, SessionOptions, WrappedCommand};

pub(super) const HELLO: &str = "router/hello";

/// What a shim or a command says of itself.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Hello {
    version: String,
    directory: Option<PathBuf>,
    env: Env,
    /// The only servers that the session may see.
    servers: Option<Vec<String>>,
    pub(super) is_command: bool,
    /// What it has from earlier daemons, if it can start its own processes.
    pub(super) kept: Option<Kept>,
    /// Whether its client has been served by an earlier daemon.
    pub(super) is_resumed: bool,
    /// The process id of the shell or agent that a command runs for.
    terminal: Option<u32>,
    restrictions: Option<Restrictions>,
    /// Set on the second connection of a shim, to the token in the [`Welcome`] of its first.
    pub(super) keeper_of: Option<String>,
    #[serde(flatten)]
    pub(super) entry: EntryOptions,
}

/// What an editor's entry for the router asks for, besides `--servers`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EntryOptions {
    /// The one server to present as itself.
    pub direct: Option<String>,
    /// Whether the handshake waits for that server to run.
    pub waits: bool,
    /// The id of the client that the entry is in.
    pub client: Option<String>,
    pub has_read_only_tool: bool,
    /// The server to present, if the entry itself defines it.
    pub wrapped: Option<WrappedCommand>,
}

/// The daemon's answer to a [`Hello`].
#[derive(Serialize, Deserialize)]
pub struct Welcome {
    #[serde(flatten)]
    pub(super) build: Build,
    pub pid: u32,
    /// Set if the daemon wants the session's processes started for it.
    #[serde(default)]
    pub(super) keeper_token: Option<String>,
}

impl Hello {
    /// Describes this process as an editor's shim.
    pub fn of_editor(servers: Option<Vec<String>>, entry: EntryOptions) -> Self {
        Self {
            version: VERSION.to_owned(),
            directory: std::env::current_dir()
                .ok()
                .filter(|folder| folder.to_str().is_some()),
            env: current_env(),
            servers,
            entry,
            ..Self::default()
        }
    }

    /// Describes this process as the shim of a wrapped server, which gets the variables `env`.
    pub fn of_wrapper(env: Env, entry: EntryOptions) -> Self {
        Self {
            env,
            ..Self::of_editor(None, entry)
        }
    }

    /// Describes this process as a command.
    pub fn of_command() -> Self {
        Self {
            is_command: true,
            kept: Some(Kept::default()),
            terminal: processes::own_terminal(),
            restrictions: Some(Restrictions::own()),
            ..Self::of_editor(None, EntryOptions::default())
        }
    }

    /// Describes this process as one that only makes control requests, which start no server.
    pub fn of_probe() -> Self {
        Self {
            version: VERSION.to_owned(),
            is_command: true,
            ..Self::default()
        }
    }

    pub(super) fn of_keeper(token: String) -> Self {
        Self {
            keeper_of: Some(token),
            ..Self::default()
        }
    }

    /// `peer` is what the system says of the process at the other end, if it says anything.
    pub(super) fn into_session_options(self, peer: Option<Restrictions>) -> SessionOptions {
        static DAEMON: LazyLock<Restrictions> = LazyLock::new(Restrictions::own);
        // A command that may do less than the daemon starts its own processes, as a shim would.
        let is_confined = self.restrictions.is_some_and(|it| it.exceed(&DAEMON));
        let mut wrapped = self.entry.wrapped;
        // The daemon would run a shared server outside the sandbox of whoever asks.
        if let Some(wrapped) = &mut wrapped
            && (self.is_command || peer.as_ref().is_none_or(|it| it.exceed(&DAEMON)))
        {
            wrapped.server.options.scope = Some(Scope::Session);
        }
        let direct = self.entry.direct.map(|server| vec![server]);
        SessionOptions {
            kind: if self.is_command {
                SessionKind::Commands
            } else {
                SessionKind::Window
            },
            wrapped,
            is_like_daemon: peer.is_some_and(|it| it == *DAEMON),
            env: self.env,
            directory: self.directory,
            only: direct.or(self.servers),
            client: self.entry.client,
            kept: self.kept.filter(|_| is_confined || !self.is_command),
            terminal: self.terminal.filter(|_| !is_confined && self.is_command),
        }
    }
}
