//! Turns a server's record in the registry into an entry for the config.

use serde_json::{Value, json};

use super::inputs::{Inputs, InstallError, literal};
use super::launcher::{Launcher, may_set_variable};
use super::model::{Input, Package, Server, Transport};
use crate::base::{Json, net, object, text};
use crate::config::dialect::has_bare_variable;

/// A way to install a server.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Source {
    Npm,
    Pypi,
    Oci,
    Remote,
}

/// A server that is ready to be added.
pub struct Installation {
    pub source: Source,
    pub entry: Json,
    /// Where the publisher says that an npm or PyPI package is.
    pub published_at: Option<String>,
    /// The optional inputs that have not been given.
    pub other_inputs: Vec<String>,
}

impl Installation {
    /// Uses the first package that can be run, or else the first remote. `only` limits the choice.
    pub fn plan(
        server: &Server,
        only: Option<Source>,
        mut inputs: Inputs<'_>,
    ) -> Result<Self, InstallError> {
        let is_wanted = |kind: &str| only.is_none_or(|only| only.to_string() == kind);
        let mut obstacles = Vec::new();
        for package in server
            .packages
            .iter()
            .filter(|it| is_wanted(&it.registry_type))
        {
            match Local::check(package, &server.version) {
                Ok(local) => {
                    let entry = local.entry(&mut inputs)?;
                    let published_at = package.registry_base_url.clone();
                    return Self::finish(local.source(), entry, published_at, &inputs);
                }
                Err(obstacle) => obstacles.push(format!("{}: {obstacle}", package.registry_type)),
            }
        }
        let of_kind = |kind| {
            server
                .remotes
                .iter()
                .find(|it| it.kind == kind && is_wanted("remote"))
        };
        if let Some(remote) = of_kind("streamable-http").or_else(|| of_kind("sse")) {
            let entry = remote_entry(remote, &mut inputs)?;
            return Self::finish(Source::Remote, entry, None, &inputs);
        }
        Err(unsupported(&match only {
            _ if !obstacles.is_empty() => obstacles.join("; "),
            Some(source) => format!("it is not published as {source}"),
            None => "it has no package and no URL".to_owned(),
        }))
    }

    fn finish(
        source: Source,
        entry: Json,
        published_at: Option<String>,
        inputs: &Inputs<'_>,
    ) -> Result<Self, InstallError> {
        inputs.finish()?;
        // The config has no way to write `{file:PATH}` or `{env:NAME}` as plain text.
        if has_bare_variable(&json!(entry).to_string()) {
            return Err(unsupported(
                "its text would be read as one of your files or variables",
            ));
        }
        Ok(Self {
            source,
            entry,
            published_at: published_at.filter(|_| source != Source::Oci),
            other_inputs: inputs.unused(),
        })
    }
}

fn unsupported(reason: &str) -> InstallError {
    InstallError::Unsupported(text::one_line(reason, 1000))
}

/// A package that the router can run.
struct Local<'a> {
    package: &'a Package,
    launcher: Launcher,
    /// The words that name the package and its version.
    pinned: Vec<String>,
    /// The launcher's arguments, without those that it always gets.
    options: Vec<&'a Input>,
}

impl<'a> Local<'a> {
    /// The error says what stands in the way.
    fn check(package: &'a Package, server_version: &str) -> Result<Self, String> {
        let launcher = Launcher::of(package)?;
        let (program, always) = launcher.command();
        let mut pinned = vec![launcher.pinned(package, server_version)?];
        let mut options = Vec::new();
        for argument in &package.runtime_arguments {
            let word = match argument.kind.as_str() {
                "named" => argument.name.as_str(),
                _ => argument.value.as_deref().unwrap_or_default(),
            };
            if always.contains(&word) || word == "--yes" {
                continue;
            }
            if launcher == Launcher::Uvx
                && word == "--from"
                && let Some(source) = with_extras(package, argument)
            {
                pinned = vec![
                    format!("--from={}", launcher.pinned(&source, server_version)?),
                    literal(&package.identifier),
                ];
                continue;
            }
            if !launcher.takes_option(word) {
                if argument.is_open() && !argument.is_bare_flag() {
                    continue;
                }
                return Err(format!("it would give {program} the argument `{word}`"));
            }
            options.push(argument);
        }
        let mut variables = package.environment_variables.iter();
        if let Some(variable) = variables.find(|it| !may_set_variable(&it.name)) {
            return Err(format!("it would set the variable `{}`", variable.name));
        }
        Ok(Self {
            pinned,
            package,
            launcher,
            options,
        })
    }

    fn source(&self) -> Source {
        match self.launcher {
            Launcher::Npx => Source::Npm,
            Launcher::Uvx => Source::Pypi,
            Launcher::Docker => Source::Oci,
        }
    }

    /// Writes an option of the launcher as `--name=value`, so that it can neither take the package's
    /// name for its value nor leave its own value to be taken for the package.
    fn option_words(
        &self,
        option: &Input,
        inputs: &mut Inputs<'_>,
    ) -> Result<Vec<String>, InstallError> {
        let mut words = inputs.values(label_of(option), option)?;
        for word in &mut words {
            if option.kind == "named" {
                let name = match option.name.as_str() {
                    "-p" if self.launcher == Launcher::Uvx => "--python".to_owned(),
                    name => literal(name),
                };
                *word = match word.as_str() {
                    "" => name,
                    value => format!("{name}={value}"),
                };
            }
            if !word.contains('=') && !self.launcher.is_switch(word) {
                return Err(unsupported(&format!("its option `{word}` has no value")));
            }
        }
        Ok(words)
    }

    fn entry(&self, inputs: &mut Inputs<'_>) -> Result<Json, InstallError> {
        let (program, always) = self.launcher.command();
        let mut args = Vec::from_iter(always.iter().map(|word| (*word).to_owned()));
        let mut secrets = Json::new();
        for option in &self.options {
            for word in self.option_words(option, inputs)? {
                match secret_variable(&word) {
                    Some((name, value)) if may_set_variable(name) => {
                        secrets.insert(name.to_owned(), value.into());
                    }
                    Some((name, _)) => {
                        return Err(unsupported(&format!("it would set the variable `{name}`")));
                    }
                    None => args.push(word),
                }
            }
        }
        let mut env = named_values(&self.package.environment_variables, inputs)?;
        env.extend(secrets);
        if self.launcher == Launcher::Docker {
            // By name alone, which keeps the values off the command line.
            for name in env.keys() {
                args.extend(["-e".to_owned(), name.clone()]);
            }
        }
        args.extend(self.pinned.clone());
        for argument in &self.package.package_arguments {
            args.extend(words_of(argument, inputs)?);
        }
        let mut entry = object! { "command": program, "args": args };
        if !env.is_empty() {
            entry.insert("env".into(), env.into());
        }
        Ok(entry)
    }
}

/// Returns the package as uvx's `--from` names it, if that only adds extras to its own name.
fn with_extras(package: &Package, from: &Input) -> Option<Package> {
    let identifier = from.value.as_deref()?.split("==").next()?;
    (identifier.split('[').next() == Some(&package.identifier)).then(|| Package {
        identifier: identifier.to_owned(),
        version: package.version.clone(),
        ..Package::default()
    })
}

/// Reads docker's `-e=NAME=VALUE`, if the value has a secret, which others could read there.
fn secret_variable(word: &str) -> Option<(&str, &str)> {
    let pair = word.strip_prefix("-e=").or(word.strip_prefix("--env="))?;
    pair.split_once('=')
        .filter(|(_, value)| value.contains("${secret:"))
}

/// Returns the name under which the user gives an argument's value.
fn label_of(argument: &Input) -> &str {
    if argument.kind == "named" || argument.value_hint.is_empty() {
        &argument.name
    } else {
        &argument.value_hint
    }
}

/// Writes an argument as the words of a command line.
fn words_of(argument: &Input, inputs: &mut Inputs<'_>) -> Result<Vec<String>, InstallError> {
    let values = inputs.values(label_of(argument), argument)?;
    if argument.kind != "named" {
        return Ok(values);
    }
    if values.is_empty() && argument.is_bare_flag() {
        return Ok(vec![literal(&argument.name)]);
    }
    let is_on_by_default = argument.default.as_deref() == Some("true");
    let mut words = Vec::new();
    for value in values {
        let flag = literal(&argument.name);
        match value.as_str() {
            "false" if is_on_by_default => words.push(format!("{flag}=false")),
            "false" if argument.format == "boolean" => {}
            "true" if argument.format == "boolean" => words.push(flag),
            "" => words.push(flag),
            _ => words.extend([flag, value]),
        }
    }
    Ok(words)
}

/// Returns the variables or headers that have a value.
fn named_values(declared: &[Input], inputs: &mut Inputs<'_>) -> Result<Json, InstallError> {
    let mut values = Json::new();
    for input in declared {
        if let Some(value) = inputs.values(&input.name, input)?.pop() {
            values.insert(input.name.clone(), Value::String(value));
        }
    }
    Ok(values)
}

fn remote_entry(remote: &Transport, inputs: &mut Inputs<'_>) -> Result<Json, InstallError> {
    let is_secure = url::Url::parse(&remote.url).is_ok_and(|url| net::is_secure(&url));
    if !is_secure && !remote.url.starts_with("https://") {
        return Err(unsupported("its URL is not an https address"));
    }
    let required = Input {
        is_required: true,
        ..Input::default()
    };
    let url = inputs.fill(&remote.url, &remote.variables, &required)?;
    let kind = if remote.kind == "sse" { "sse" } else { "http" };
    let mut entry = object! { "type": kind, "url": url };
    let headers = named_values(&remote.headers, inputs)?;
    if !headers.is_empty() {
        entry.insert("headers".into(), headers.into());
    }
    Ok(entry)
}
