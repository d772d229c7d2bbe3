//! The program that runs each kind of package, and the words that pin a package's version.

use regex::Regex;

use super::model::Package;
use crate::base::text;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Launcher {
    Npx,
    Uvx,
    Docker,
}

fn matches(pattern: &str, text: &str) -> bool {
    Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|pattern| pattern.is_match(text))
}

impl Launcher {
    /// Chooses by the package's type. Its `runtimeHint` could name any program, and is not used.
    pub fn of(package: &Package) -> Result<Self, String> {
        let launcher = match package.registry_type.as_str() {
            "npm" => Self::Npx,
            "pypi" => Self::Uvx,
            "oci" => Self::Docker,
            _ => return Err("the router cannot run this kind of package".to_owned()),
        };
        if package.transport.kind != "stdio" {
            return Err("it serves HTTP; start it yourself, and add it with --url".to_owned());
        }
        if package.file_sha256.is_some() {
            return Err(
                "it asks for a checksum to be verified, which the router cannot do".to_owned(),
            );
        }
        Ok(launcher)
    }

    /// Returns the program, and the arguments that it always gets.
    pub fn command(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Npx => ("npx", &["-y"]),
            Self::Uvx => ("uvx", &[]),
            Self::Docker => ("docker", &["run", "-i", "--rm"]),
        }
    }

    /// Whether the registry may give the program this option. Most of those of npx and uvx would run
    /// a shell, or another package than the pinned one.
    pub fn takes_option(self, name: &str) -> bool {
        match self {
            Self::Npx => false,
            Self::Uvx => ["--python", "-p", "--with"].contains(&name),
            Self::Docker => name.starts_with('-'),
        }
    }

    /// Whether an option is known to take no value. Any other would take the package's name for one.
    pub fn is_switch(self, name: &str) -> bool {
        self == Self::Docker && ["--init", "--interactive", "--read-only"].contains(&name)
    }

    /// Names the package with its exact version.
    pub fn pinned(self, package: &Package, server_version: &str) -> Result<String, String> {
        let name = &package.identifier;
        let version = package.version.as_deref().unwrap_or(server_version);
        let pinned = match self {
            Self::Npx => format!("{name}@{version}"),
            Self::Uvx => format!("{name}=={version}"),
            Self::Docker => image(package, version),
        };
        let pattern = match self {
            Self::Npx => {
                r"(@[a-z0-9][a-z0-9._-]*/)?[a-z0-9][A-Za-z0-9._-]*@[0-9]+\.[0-9]+\.[0-9]+([-+][A-Za-z0-9.+-]+)?"
            }
            Self::Uvx => {
                r"[A-Za-z0-9][A-Za-z0-9._-]*(\[[A-Za-z0-9,._-]+\])?==[0-9][A-Za-z0-9.!+_-]*"
            }
            Self::Docker => {
                r"[a-z0-9][A-Za-z0-9._/:-]*(:v?[0-9][A-Za-z0-9._-]*|@sha256:[0-9a-f]{64})"
            }
        };
        if matches(pattern, &pinned) && !pinned.ends_with(".x") {
            return Ok(pinned);
        }
        Err(format!(
            "`{}` is no package with an exact version",
            text::one_line(&pinned, 200)
        ))
    }
}

/// Completes an image's name. Older entries give its host and its tag in fields of their own.
fn image(package: &Package, version: &str) -> String {
    let mut image = package.identifier.clone();
    if !image.rsplit('/').next().unwrap_or_default().contains(':') {
        image = format!("{image}:{version}");
    }
    let has_host = image
        .split_once('/')
        .is_some_and(|(first, _)| first.contains(['.', ':']));
    match package
        .registry_base_url
        .as_deref()
        .and_then(|url| url.strip_prefix("https://"))
    {
        Some(host) if !has_host => format!("{}/{image}", host.trim_end_matches('/')),
        _ => image,
    }
}

/// Whether the registry may set this variable. Some would change which program or package runs.
pub(super) fn may_set_variable(name: &str) -> bool {
    let launchers = "(?i-u)PATH|HOME|NODE_OPTIONS|DOCKER_(HOST|CONFIG|CONTEXT)|(LD|DYLD|NPM_CONFIG|UV|PIP)_[a-z0-9_]*";
    matches("[A-Za-z_][A-Za-z0-9_.-]*", name) && !matches(launchers, name)
}
