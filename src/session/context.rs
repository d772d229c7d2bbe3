//! What is known of a session's client at one moment. A change replaces it whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value;

use crate::base::Env;
use crate::base::files::as_workspace;
use crate::base::worktree::Worktree;
use crate::clients::Exclusions;
use crate::config::Server;
use crate::launch::variables::WindowClient;
use crate::stats::Origin;
use crate::wire::{ClientFeatures, Introduction};

#[derive(Clone, Default)]
pub struct Context {
    /// Which of the known clients it is.
    pub client: Option<WindowClient>,
    /// The name that the client gives itself, and its workspace.
    pub origin: Arc<Origin>,
    /// The folder that the shim or the command runs in.
    pub directory: Option<PathBuf>,
    /// `None` if the client does not support roots.
    pub roots: Option<Arc<[Value]>>,
    /// Whether the client has been asked for its roots, and has not answered.
    pub awaits_roots: bool,
    pub env: Arc<Env>,
    /// Whether the client has said who it is, and its rules apply.
    pub is_introduced: bool,
    pub features: ClientFeatures,
    /// What its own servers are told about it.
    pub introduction: Arc<Introduction>,
    /// The linked git worktree that its workspace is in.
    pub worktree: Option<Worktree>,
    /// What the client's own files keep from it.
    pub exclusions: Option<Arc<Exclusions>>,
}

impl Context {
    pub(super) fn new(client: Option<WindowClient>, directory: Option<PathBuf>, env: Env) -> Self {
        let origin = Origin {
            client: None,
            workspace: directory.as_deref().and_then(as_workspace),
        };
        Self {
            client,
            worktree: directory.as_deref().and_then(Worktree::of),
            origin: Arc::new(origin),
            directory,
            env: Arc::new(env),
            ..Self::default()
        }
    }

    /// Whether a server would be started in the same way in both.
    pub(super) fn launches_like(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
            || (self.client == other.client
                && self.origin.workspace == other.origin.workspace
                && self.roots == other.roots
                && self.introduction == other.introduction)
    }

    /// Returns the workspace that these roots give: the first root, or else the client's folder.
    pub(super) fn workspace_for(&self, roots: &[Value]) -> Option<String> {
        let first = roots
            .iter()
            .find_map(|root| folder_of(root["uri"].as_str()?));
        first
            .as_deref()
            .and_then(as_workspace)
            .or_else(|| self.directory.as_deref().and_then(as_workspace))
    }

    /// Whether the server's `workspaces` allow it here.
    pub(super) fn is_in_workspaces_of(&self, server: &Server) -> bool {
        // The home folder is no workspace, and a server can still be tied to it.
        let workspace = self.origin.workspace.as_deref().map(Path::new);
        let folder = workspace.or(self.directory.as_deref());
        let in_main = || {
            self.worktree
                .as_ref()?
                .in_main(folder?)
                .filter(|_| server.is_moved())
        };
        server.is_offered_in(folder) || in_main().is_some_and(|it| server.is_offered_in(Some(&it)))
    }
}

fn folder_of(uri: &str) -> Option<PathBuf> {
    let from_url = url::Url::parse(uri)
        .ok()
        .and_then(|url| url.to_file_path().ok());
    // Some editors send a plain path.
    from_url.or_else(|| Some(PathBuf::from(uri)).filter(|path| path.is_absolute()))
}
