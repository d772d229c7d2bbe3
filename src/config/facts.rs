//! What is known of how a server behaves: from its entry, or else from `known_servers.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use super::entry::ServerEntry;
use super::package::Package;

#[derive(Debug, Clone, Copy, Default, PartialEq, serde::Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Facts {
    pub stateless: bool,
    pub any_folder: bool,
    pub same_tools: bool,
    pub serial: bool,
}

#[derive(Deserialize)]
struct Known {
    packages: Vec<String>,
    /// The options and variables under which it keeps state after all.
    #[serde(default)]
    unless: Vec<String>,
    reads: Option<Vec<String>>,
    #[serde(flatten)]
    facts: Facts,
}

#[derive(Deserialize)]
struct KnownServers {
    server: Vec<Known>,
}

static KNOWN: LazyLock<Vec<Known>> = LazyLock::new(|| {
    let parsed = toml_edit::de::from_str::<KnownServers>(include_str!("known_servers.toml"));
    parsed.expect("a test reads this file").server
});

fn known(package: &Package) -> Option<&'static Known> {
    KNOWN
        .iter()
        .find(|it| it.packages.iter().any(|name| name == package.as_str()))
}

/// Returns the one name of a package that is known under several.
pub fn main_name(package: &Package) -> &str {
    known(package)
        .and_then(|it| it.packages.first())
        .map_or(package.as_str(), String::as_str)
}

/// Returns all variables that a package's own code reads, if they are known.
pub fn variables_read(package: &Package) -> Option<&'static [String]> {
    known(package)?.reads.as_deref()
}

impl Facts {
    /// Looks up a command line. `has_variable` says whether the server gets a variable.
    pub fn of_command(words: &[impl AsRef<str>], has_variable: impl Fn(&str) -> bool) -> Self {
        let Some(known) = known(&Package::of(words)) else {
            return Self::default();
        };
        let has_option = |name: &str| {
            words
                .iter()
                .any(|word| word.as_ref().split('=').next() == Some(name))
        };
        if known
            .unless
            .iter()
            .any(|name| has_option(name) || has_variable(name))
        {
            return Self {
                serial: known.facts.serial,
                ..Self::default()
            };
        }
        known.facts
    }

    /// Puts what an entry says in place of what is known.
    pub(super) fn overridden_by(self, entry: &ServerEntry) -> Self {
        let stateless = entry.stateless.unwrap_or(self.stateless);
        Self {
            stateless,
            any_folder: stateless && entry.any_folder.unwrap_or(self.any_folder),
            same_tools: entry.same_tools.unwrap_or(self.same_tools),
            serial: entry.serial.unwrap_or(self.serial),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(line: &str) -> Facts {
        Facts::of_command(&Vec::from_iter(line.split(' ')), |_| false)
    }

    #[test]
    fn each_known_server_has_its_evidence_and_its_own_names() {
        let file: serde_json::Value =
            toml_edit::de::from_str(include_str!("known_servers.toml")).unwrap();
        assert!(KNOWN.len() >= 40);
        for server in file["server"].as_array().unwrap() {
            assert!(
                server["version"].is_string() && server["reason"].is_string(),
                "{server}"
            );
        }
        let mut seen = std::collections::HashSet::new();
        for name in KNOWN.iter().flat_map(|it| &it.packages) {
            assert!(seen.insert(name), "{name}");
        }
    }

    #[test]
    fn facts_go_by_the_package_and_its_options() {
        assert!(of("npx -y @modelcontextprotocol/server-memory@latest").serial);
        assert!(of("/venv/bin/mcp-server-time").any_folder);
        assert!(!of("npx @playwright/mcp").stateless);
        assert_eq!(of("npx nobody-knows-it"), Facts::default());
        for known in KNOWN.iter().filter(|it| !it.unless.is_empty()) {
            let words = ["npx", &known.packages[0]];
            assert!(!Facts::of_command(&words, |name| name == known.unless[0]).stateless);
        }
    }
}
