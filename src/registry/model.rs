//! The parts of the registry's API (`/v0.1`) and of `server.json` that the router reads.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

/// One version of a server, with what the registry says of it.
#[derive(Deserialize)]
pub struct Record {
    pub server: Server,
    #[serde(default, rename = "_meta")]
    meta: Meta,
}

#[derive(Default, Deserialize)]
struct Meta {
    #[serde(default, rename = "io.modelcontextprotocol.registry/official")]
    official: Official,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Official {
    pub status: Status,
    pub status_message: Option<String>,
    pub is_latest: Option<bool>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    #[default]
    Active,
    Deprecated,
    Deleted,
}

impl Record {
    pub fn official(&self) -> &Official {
        &self.meta.official
    }
}

#[derive(Deserialize)]
pub struct Server {
    /// `NAMESPACE/NAME`, where the publisher has proved that the namespace is theirs.
    pub name: String,
    pub version: String,
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub repository: Repository,
    #[serde(default)]
    pub packages: Vec<Package>,
    #[serde(default)]
    pub remotes: Vec<Transport>,
}

impl Server {
    /// Says who has published it: a GitHub account, or the owner of a domain.
    pub fn publisher(&self) -> String {
        let namespace = self.name.split('/').next().unwrap_or_default();
        match namespace.strip_prefix("io.github.") {
            Some(account) => format!("the GitHub account {account}"),
            None => Vec::from_iter(namespace.rsplit('.')).join("."),
        }
    }
}

#[derive(Default, Deserialize)]
pub struct Repository {
    pub url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Package {
    pub registry_type: String,
    pub registry_base_url: Option<String>,
    pub identifier: String,
    pub version: Option<String>,
    pub file_sha256: Option<String>,
    pub transport: Transport,
    pub runtime_arguments: Vec<Input>,
    pub package_arguments: Vec<Input>,
    pub environment_variables: Vec<Input>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Transport {
    #[serde(rename = "type")]
    pub kind: String,
    pub url: String,
    pub headers: Vec<Input>,
    pub variables: IndexMap<String, Input>,
}

/// An argument, an environment variable, a header, or a `{variable}` within one of those.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Input {
    /// For an argument, `named` or `positional`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    /// The label of a positional argument.
    pub value_hint: String,
    pub description: String,
    /// A fixed value, which may have `{variables}` in it.
    pub value: Option<String>,
    pub variables: IndexMap<String, Input>,
    pub default: Option<String>,
    pub choices: Vec<String>,
    /// `string`, `number`, `boolean` or `filepath`.
    pub format: String,
    pub is_required: bool,
    pub is_secret: bool,
    pub is_repeated: bool,
}

impl Input {
    /// Whether it has a value only if the user chooses to give one.
    pub fn is_open(&self) -> bool {
        self.value.is_none() && self.default.is_none() && !self.is_required
    }

    /// Whether it is an option of which nothing is said but its name, and so a flag.
    pub fn is_bare_flag(&self) -> bool {
        let texts = [&self.description, &self.value_hint, &self.format];
        self.kind == "named"
            && self.is_open()
            && !self.is_secret
            && self.choices.is_empty()
            && texts.iter().all(|it| it.is_empty())
    }
}
