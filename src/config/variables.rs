//! Expands `${…}` and a leading `~`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::base::files::{self, FileError};
use crate::base::{Env, env_name};
use crate::secrets::{Vault, VaultError, conceal};

#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    #[error("the variable {0} is not set, in this window or in your login shell")]
    Unset(String),
    #[error("the secret {0} is not set; run `mcp-router secret set {0}`")]
    NoSecret(String),
    #[error(
        "it needs a workspace, and this window has none (`/` and the home folder do not count); open a project folder"
    )]
    NoWorkspace,
    #[error(transparent)]
    Vault(#[from] VaultError),
    #[error(transparent)]
    File(#[from] FileError),
}

/// Where the values of one window's variables come from. Expanding may block on a file or the keyring.
#[derive(Clone)]
pub struct Sources {
    pub window: Arc<Env>,
    pub login_shell: Arc<Env>,
    pub workspace: Option<PathBuf>,
    pub vault: Vault,
}

impl Sources {
    pub fn variable(&self, name: &str) -> Option<&String> {
        let name = env_name(name);
        self.window
            .get(&name)
            .or_else(|| self.login_shell.get(&name))
    }

    pub fn workspace(&self) -> Result<&Path, VariableError> {
        self.workspace.as_deref().ok_or(VariableError::NoWorkspace)
    }

    /// `folder` is where a relative `${file:…}` starts. A value is never expanded again.
    pub fn expand(&self, template: &str, folder: &Path) -> Result<String, VariableError> {
        let template = with_home(template);
        let (mut expanded, mut rest) = (String::new(), template.as_str());
        while let Some((before, opened)) = rest.split_once("${")
            && let Some(end) = closing_brace(opened)
        {
            expanded.push_str(before);
            match self.value_of(&opened[..end], folder)? {
                Some(value) => expanded.push_str(&value),
                None => expanded.extend(["${", &opened[..=end]]),
            }
            rest = &opened[end + 1..];
        }
        Ok(expanded + rest)
    }

    /// `None` for what is no variable, such as `${1}` or `${a.b}` in a script.
    fn value_of(&self, reference: &str, folder: &Path) -> Result<Option<String>, VariableError> {
        let text = |path: &std::ffi::OsStr| path.to_string_lossy().into_owned();
        let value = match reference.split_once(':').unwrap_or((reference, "")) {
            ("$", "") => "$".to_owned(),
            ("/" | "pathSeparator", "") => std::path::MAIN_SEPARATOR.to_string(),
            ("userHome", "") => with_home("~"),
            ("workspaceFolder", "") => text(self.workspace()?.as_os_str()),
            ("workspaceFolderBasename", "") => {
                text(self.workspace()?.file_name().unwrap_or_default())
            }
            ("secret", name) => {
                let secret = self
                    .vault
                    .get(name)?
                    .ok_or_else(|| VariableError::NoSecret(name.to_owned()))?;
                conceal(secret.expose());
                secret.expose().clone()
            }
            ("file", path) => concealed(files::read_text(&folder.join(with_home(path)))?.trim()),
            _ => {
                return self.environment_value(
                    reference.strip_prefix("env:").unwrap_or(reference),
                    folder,
                );
            }
        };
        Ok(Some(value))
    }

    fn environment_value(
        &self,
        reference: &str,
        folder: &Path,
    ) -> Result<Option<String>, VariableError> {
        let (name, default) = reference
            .split_once(":-")
            .map_or((reference, None), |(name, default)| (name, Some(default)));
        let is_name = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
            && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        if !is_name {
            return Ok(None);
        }
        match (
            self.variable(name)
                .filter(|value| default.is_none() || !value.is_empty()),
            default,
        ) {
            (Some(value), _) => Ok(Some(concealed(value))),
            (None, Some(default)) => self.expand(default, folder).map(Some),
            (None, None) => Err(VariableError::Unset(name.to_owned())),
        }
    }
}

fn concealed(value: &str) -> String {
    super::masking::conceal_resolved(value);
    value.to_owned()
}

fn closing_brace(text: &str) -> Option<usize> {
    let mut depth = 1;
    text.bytes().position(|byte| {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        depth == 0
    })
}

pub fn with_home(text: &str) -> String {
    match (text.strip_prefix('~'), std::env::home_dir()) {
        (Some(rest), Some(home)) if rest.is_empty() || rest.starts_with(['/', '\\']) => {
            format!("{}{rest}", home.display())
        }
        _ => text.to_owned(),
    }
}
