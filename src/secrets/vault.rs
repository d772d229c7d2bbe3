//! Stores secrets and OAuth tokens in the OS keyring, or in a private file where no keyring takes them.
//!
//! The file lists every name either way, because keyrings cannot be listed. All calls block.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Secret;
use crate::base::files::{self, FileError};
use crate::base::home::Home;

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}: damaged at line {line}", path.display())]
    Damaged { path: PathBuf, line: usize },
    #[error("the system keyring: {0}")]
    Keyring(#[from] keyring::Error),
}

/// Name to value; `None` where the keyring has the value.
type Index = BTreeMap<String, Option<String>>;

#[derive(Debug, Clone)]
pub struct Vault {
    path: PathBuf,
}

impl Vault {
    /// What `${secret:NAME}` reads.
    pub fn secrets(home: &Home) -> Self {
        Self {
            path: home.root().join("secrets.json"),
        }
    }

    /// Sign-ins, by server URL.
    pub fn sign_ins(home: &Home) -> Self {
        Self {
            path: home.root().join("oauth.json"),
        }
    }

    pub fn names(&self) -> Result<Vec<String>, VaultError> {
        Ok(self.read()?.into_keys().collect())
    }

    pub fn get(&self, name: &str) -> Result<Option<Secret>, VaultError> {
        let value = match self.read()?.remove(name) {
            None => return Ok(None),
            Some(Some(value)) => value,
            Some(None) => self.entry(name)?.get_password()?,
        };
        Ok(Some(Secret::new(value)))
    }

    pub fn set(&self, name: &str, value: &Secret) -> Result<(), VaultError> {
        let wants_file =
            std::env::var_os("MCP_ROUTER_KEYRING").is_some_and(|choice| choice == "off");
        let in_keyring = !wants_file
            && self
                .entry(name)
                .and_then(|entry| entry.set_password(value.expose()))
                .is_ok();
        self.update(|index| {
            drop(index.insert(
                name.to_owned(),
                (!in_keyring).then(|| value.expose().clone()),
            ))
        })
    }

    /// Whether there was anything to remove.
    pub fn remove(&self, name: &str) -> Result<bool, VaultError> {
        let removed = self.update(|index| index.remove(name))?;
        if removed == Some(None) {
            match self.entry(name)?.delete_credential() {
                Ok(()) | Err(keyring::Error::NoEntry) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(removed.is_some())
    }

    /// Keeps other processes of this home from doing `task` at the same time.
    pub fn lock(&self, task: &str) -> Result<std::fs::File, FileError> {
        files::lock(
            &self
                .path
                .with_file_name("run")
                .join(format!("vault-{task}.lock")),
        )
    }

    fn entry(&self, name: &str) -> keyring::Result<keyring::Entry> {
        keyring::Entry::new("mcp-router", &format!("{}#{name}", self.path.display()))
    }

    fn read(&self) -> Result<Index, VaultError> {
        let Some(text) = files::read_optional(&self.path)? else {
            return Ok(Index::new());
        };
        serde_json::from_str(&text).map_err(|error| VaultError::Damaged {
            path: self.path.clone(),
            line: error.line(),
        })
    }

    fn update<T>(&self, change: impl FnOnce(&mut Index) -> T) -> Result<T, VaultError> {
        let _guard = self.lock("write")?;
        let mut index = self.read()?;
        let outcome = change(&mut index);
        files::write_durably(
            &self.path,
            format!("{:#}", serde_json::json!(index)).as_bytes(),
        )?;
        Ok(outcome)
    }
}
