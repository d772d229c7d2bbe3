//! Stores secrets and OAuth tokens in the system's keyring, or failing that in a private file.
//!
//! The file lists every name either way, because keyrings cannot be listed. All calls block.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Secret;
use crate::base::files::{self, FileError};
use crate::base::home::Home;
use crate::base::{Cause, cause};

/// Why a vault could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum VaultError {
    File(#[from] FileError),
    Damaged { path: PathBuf, line: usize },
    Keyring(#[from] keyring::Error),
}

impl VaultError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::File(error) => Cause::quoting(error),
            Self::Damaged { path, line } => cause!(
                "{path}: damaged at line {line}",
                path = path.display(),
                line
            ),
            Self::Keyring(error) => cause!("the system keyring: {error}", error),
        }
    }
}

/// The content of a vault's file: each name's value, or `None` where the keyring has it.
type Index = BTreeMap<String, Option<String>>;

/// A store of secret values by name. The names are not secret.
#[derive(Debug, Clone)]
pub struct Vault {
    path: PathBuf,
}

/// Windows takes 1,280 UTF-16 units in an entry, which is less than most sign-ins have.
const PART_BYTES: usize = if cfg!(windows) { 1280 } else { usize::MAX };
const MOST_PARTS: usize = if cfg!(windows) { usize::MAX } else { 1 };

/// Splits a value into at least one part, of at most `bytes` each.
fn parts_of(mut value: &str, bytes: usize) -> Vec<&str> {
    let mut parts = Vec::new();
    while value.len() > bytes {
        let (part, rest) = value.split_at(value.floor_char_boundary(bytes));
        parts.push(part);
        value = rest;
    }
    parts.push(value);
    parts
}

impl Vault {
    /// Returns the vault that `${secret:NAME}` reads.
    pub fn secrets(home: &Home) -> Self {
        Self {
            path: home.root().join("secrets.json"),
        }
    }

    /// Returns the vault of OAuth sign-ins, which are named by a digest of the server's URL and name.
    pub fn sign_ins(home: &Home) -> Self {
        Self {
            path: home.root().join("oauth.json"),
        }
    }

    /// Lists the names that have a value, in order.
    pub fn names(&self) -> Result<Vec<String>, VaultError> {
        Ok(self.read()?.into_keys().collect())
    }

    /// Reads the value of `name`, from the file or the keyring.
    pub fn get(&self, name: &str) -> Result<Option<Secret>, VaultError> {
        let value = match self.read()?.remove(name) {
            None => return Ok(None),
            Some(Some(value)) => value,
            Some(None) => self.read_keyring(name)?,
        };
        Ok(Some(Secret::new(value)))
    }

    /// Stores a value in the keyring if that takes it, and otherwise in the file.
    pub fn set(&self, name: &str, value: &Secret) -> Result<(), VaultError> {
        let value = value.expose();
        let value_in_file = if self.try_keyring(name, value) {
            None
        } else {
            Some(value.clone())
        };
        let is_in_file = value_in_file.is_some();
        let earlier = self.update(|index| index.insert(name.to_owned(), value_in_file))?;
        if is_in_file && earlier == Some(None) {
            let _ = self.delete_parts(name, 0);
        }
        Ok(())
    }

    /// Stores a value in the keyring, unless that is switched off. Returns whether it is there.
    fn try_keyring(&self, name: &str, value: &str) -> bool {
        if std::env::var_os("MCP_ROUTER_KEYRING").is_some_and(|choice| choice == "off") {
            return false;
        }
        let parts = parts_of(value, PART_BYTES);
        let store = |(at, part): (usize, &&str)| self.keyring_entry(name, at)?.set_password(part);
        parts.iter().enumerate().try_for_each(store).is_ok()
            && self.delete_parts(name, parts.len()).is_ok()
    }

    fn read_keyring(&self, name: &str) -> keyring::Result<String> {
        let mut value = String::new();
        for at in 0..MOST_PARTS {
            match self.keyring_entry(name, at)?.get_password() {
                Err(keyring::Error::NoEntry) if at > 0 => break,
                part => value += &part?,
            }
        }
        Ok(value)
    }

    fn delete_parts(&self, name: &str, first: usize) -> keyring::Result<()> {
        for at in first..MOST_PARTS {
            match self.keyring_entry(name, at)?.delete_credential() {
                Err(keyring::Error::NoEntry) => break,
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Removes the value of `name`, and returns whether there was one.
    pub fn remove(&self, name: &str) -> Result<bool, VaultError> {
        let removed = self.update(|index| index.remove(name))?;
        let is_in_keyring = removed == Some(None);
        if is_in_keyring {
            self.delete_parts(name, 0)?;
        }
        Ok(removed.is_some())
    }

    /// Waits for the lock on `task`, which all processes of this home share. Drop it to unlock.
    pub fn lock(&self, task: &str) -> Result<std::fs::File, FileError> {
        let run_folder = self.path.with_file_name("run");
        files::lock(&run_folder.join(format!("vault-{task}.lock")))
    }

    fn keyring_entry(&self, name: &str, part: usize) -> keyring::Result<keyring::Entry> {
        let service = match part {
            0 => "mcp-router".to_owned(),
            _ => format!("mcp-router part {part}"),
        };
        keyring::Entry::new(&service, &format!("{}#{name}", self.path.display()))
    }

    fn read(&self) -> Result<Index, VaultError> {
        let Some(text) = files::read_optional(&self.path)?.filter(|it| !it.trim().is_empty())
        else {
            return Ok(Index::new());
        };
        serde_json::from_str(&text).map_err(|error| VaultError::Damaged {
            path: self.path.clone(),
            line: error.line(),
        })
    }

    /// Reads, changes and writes the file, one process at a time.
    fn update<T>(&self, change: impl FnOnce(&mut Index) -> T) -> Result<T, VaultError> {
        let _guard = self.lock("write")?;
        let mut index = self.read()?;
        let outcome = change(&mut index);
        let text = format!("{:#}", serde_json::json!(index));
        files::write_durably(&self.path, text.as_bytes())?;
        Ok(outcome)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(windows)]
    #[test]
    #[ignore = "needs the system's credential store"]
    fn a_long_sign_in_goes_to_the_credential_store_and_no_part_outlasts_it() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::at(folder.path(), None);
        home.create().unwrap();
        let vault = Vault::sign_ins(&home);
        let has_part = |at| vault.keyring_entry("a", at).unwrap().get_password().is_ok();
        for (length, parts) in [(3000, [true; 3]), (1500, [true, true, false])] {
            let value = "t".repeat(length);
            vault.set("a", &Secret::new(value.clone())).unwrap();
            assert_eq!(vault.get("a").unwrap().unwrap().expose(), &value);
            assert_eq!(vault.read().unwrap()["a"], None, "it is in the file");
            assert_eq!([0, 1, 2].map(has_part), parts);
        }
        assert!(vault.remove("a").unwrap());
        assert_eq!([0, 1, 2].map(has_part), [false; 3]);
    }

    #[test]
    fn a_long_value_is_split_between_characters() {
        assert_eq!(parts_of("ab汉字c", 4), ["ab", "汉", "字c"]);
        assert_eq!(parts_of("", 4), [""]);
    }
}
