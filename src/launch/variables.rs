//! Expands `${…}` and a leading `~`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::files::{self, AtPath, FileError, Links, canonical, follow_links, with_home};
use crate::base::home::Home;
use crate::base::net::Network;
use crate::base::{Cause, Env, cause, env_name};
use crate::config::credentials;
use crate::secrets::{Vault, VaultError, conceal};
use crate::wire::Introduction;

/// Why a variable has no value.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum VariableError {
    Unset(String),
    NoSecret(String),
    NoWorkspace,
    WritableFile(PathBuf),
    Vault(#[from] VaultError),
    File(#[from] FileError),
}

impl VariableError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Unset(name) => cause!(
                "the variable {name} is not set, in this window or in your login shell",
                name
            ),
            Self::NoSecret(name) => cause!(
                "the secret {name} is not set; run `mcp-router secret set {name}`",
                name
            ),
            Self::NoWorkspace => cause!(
                "it needs a workspace, and this window has none \
                 (`/` and the home folder do not count); open a project folder"
            ),
            Self::WritableFile(path) => cause!(
                "its sandbox lets it change {path}, which the router reads for it outside the \
                 sandbox; move that file out of the folders that it may write",
                path = path.display()
            ),
            Self::Vault(error) => error.cause(),
            Self::File(error) => Cause::quoting(error),
        }
    }
}

/// Starts the name of a variable that a client's entry passes to the shim only so that `${NAME}`
/// can be expanded. No server inherits it.
pub const FORWARDED_PREFIX: &str = "MCP_ROUTER_VAR_";

/// What becomes of a reference to a variable that is not set.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unset {
    /// The server is not started.
    Error,
    Empty,
    /// The reference stays as it is written.
    Literal,
}

/// The client that a window belongs to.
#[derive(Debug, Clone, PartialEq)]
pub struct WindowClient {
    /// As in `fromClients`.
    pub id: String,
    /// What this client does with an unset variable.
    pub unset: Unset,
}

/// What a window brings to the launch of a server, and where its variables come from.
#[derive(Clone)]
pub struct VariableSources {
    pub window: Arc<Env>,
    pub login_shell: Arc<Env>,
    pub workspace: Option<PathBuf>,
    /// The folder that the shim or the command runs in.
    pub directory: Option<PathBuf>,
    /// The client's roots as it gave them, or `None` if it does not support roots.
    pub roots: Option<Arc<[serde_json::Value]>>,
    pub client: Option<WindowClient>,
    /// The command line of the window's wrapped server, as its client gave it.
    pub command: Arc<[String]>,
    /// Whether a process that the daemon starts may do just what one of this window's may.
    pub is_like_daemon: bool,
    pub unset: Unset,
    pub vault: Vault,
    pub router_home: PathBuf,
    /// What a server of this window alone is told about its client.
    pub introduction: Arc<Introduction>,
    /// What the server may write, if it is sandboxed.
    pub writable: Vec<PathBuf>,
}

impl VariableSources {
    /// Returns the proxies and certificates of the window, or else of the login shell.
    pub fn network(&self) -> Network {
        let network = Network::of(&[&self.window, &self.login_shell]);
        network
            .proxies()
            .for_each(crate::config::credentials::conceal_in_url);
        network
    }

    /// Makes the sources of a window that has only variables.
    pub fn new(window: Arc<Env>, home: &Home, vault: Vault) -> Self {
        Self {
            window,
            login_shell: Arc::default(),
            workspace: None,
            directory: None,
            roots: None,
            client: None,
            is_like_daemon: false,
            command: Arc::default(),
            unset: Unset::Error,
            vault,
            router_home: home.root().to_owned(),
            introduction: Arc::default(),
            writable: Vec::new(),
        }
    }

    /// Looks up an environment variable in the window, and then in the login shell.
    pub fn variable(&self, name: &str) -> Option<&String> {
        let name = env_name(name);
        // A client may forward an unset variable as an empty one.
        let forwarded = self
            .window
            .get(&format!("{FORWARDED_PREFIX}{name}"))
            .filter(|value| !value.is_empty() || self.unset != Unset::Literal);
        self.window
            .get(&name)
            .or(forwarded)
            .or_else(|| self.login_shell.get(&name))
    }

    /// Returns the window's workspace, or the error for a server that needs one.
    pub fn workspace(&self) -> Result<&Path, VariableError> {
        self.workspace.as_deref().ok_or(VariableError::NoWorkspace)
    }

    /// Refuses a file that a sandboxed server could change, or replace with a link. It could
    /// otherwise have the router fetch any file or secret for it.
    pub fn check_not_writable(&self, path: &Path) -> Result<(), VariableError> {
        if self.writable.is_empty() {
            return Ok(());
        }
        let mut links = Links::new();
        let real = follow_links(path, &mut links).at(path)?;
        for grant in self.writable.iter().map(|it| canonical(it)) {
            if links.keys().chain([&real]).any(|it| it.starts_with(&grant)) {
                return Err(VariableError::WritableFile(path.to_owned()));
            }
        }
        Ok(())
    }

    /// Replaces the variables in `template` with their values, which are not expanded again.
    ///
    /// A relative `${file:…}` starts at `folder`. May block on a file or the keyring.
    pub fn expand(&self, template: &str, folder: &Path) -> Result<String, VariableError> {
        let template = with_home(template);
        let mut expanded = String::new();
        let mut rest = template.as_str();
        while let Some((before, opened)) = rest.split_once("${")
            && let Some(end) = closing_brace(opened)
        {
            let reference = &opened[..end];
            expanded.push_str(before);
            match self.value_of(reference, folder)? {
                Some(value) => expanded.push_str(&value),
                None => expanded.push_str(&format!("${{{reference}}}")),
            }
            rest = &opened[end + 1..];
        }
        expanded.push_str(rest);
        Ok(expanded)
    }

    /// Returns the value of `${reference}`, and conceals it if it may be a credential.
    ///
    /// `None` for what is no variable, such as `${1}` or `${a.b}` in a script.
    fn value_of(&self, reference: &str, folder: &Path) -> Result<Option<String>, VariableError> {
        let value = match reference.split_once(':').unwrap_or((reference, "")) {
            ("$", "") => "$".to_owned(),
            ("/" | "pathSeparator", "") => std::path::MAIN_SEPARATOR.to_string(),
            ("userHome", "") => with_home("~"),
            ("workspaceFolder", "") => self.workspace()?.to_string_lossy().into_owned(),
            ("workspaceFolderBasename", "") => {
                let name = self.workspace()?.file_name().unwrap_or_default();
                name.to_string_lossy().into_owned()
            }
            ("secret", name) => self.secret_value(name)?,
            ("file", path) => self.file_value(&folder.join(with_home(path)))?,
            _ => return self.environment_value(reference, folder),
        };
        Ok(Some(value))
    }

    fn file_value(&self, path: &Path) -> Result<String, VariableError> {
        self.check_not_writable(path)?;
        let value = files::read_text(path)?.trim().to_owned();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        credentials::conceal_named(&name, &value);
        Ok(value)
    }

    fn secret_value(&self, name: &str) -> Result<String, VariableError> {
        let Some(secret) = self.vault.get(name)? else {
            return Err(VariableError::NoSecret(name.to_owned()));
        };
        conceal(secret.expose());
        Ok(secret.expose().clone())
    }

    /// Returns the value of `NAME`, `env:NAME` or `NAME:-default`; `None` if it is none of these.
    fn environment_value(
        &self,
        reference: &str,
        folder: &Path,
    ) -> Result<Option<String>, VariableError> {
        let reference = reference.strip_prefix("env:").unwrap_or(reference);
        let (name, default) = match reference.split_once(":-") {
            Some((name, default)) => (name, Some(default)),
            None => (reference, None),
        };
        if !is_variable_name(name) {
            return Ok(None);
        }
        let value = self.variable(name);
        // As in a shell, the default also stands in for an empty value.
        if let Some(default) = default
            && value.is_none_or(String::is_empty)
        {
            return self.expand(default, folder).map(Some);
        }
        let Some(value) = value else {
            return match self.unset {
                Unset::Error => Err(VariableError::Unset(name.to_owned())),
                Unset::Empty => Ok(Some(String::new())),
                Unset::Literal => Ok(None),
            };
        };
        credentials::conceal_named(name, value);
        Ok(Some(value.clone()))
    }
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns the offset of the `}` that closes a brace opened just before `text`.
fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    for (offset, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(offset),
            b'}' => depth -= 1,
            _ => {}
        }
    }
    None
}
