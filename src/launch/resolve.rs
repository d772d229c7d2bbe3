//! From a server's entry and a window's variables to exactly what is started.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use url::Url;

use super::confinement::Confinement;
use super::inheritance::Inheritance;
use super::variables::{VariableError, VariableSources};
use super::{env_file, folder, sharing};
use crate::base::files::{self, FileError};
use crate::base::net::Network;
use crate::base::{Cause, Env, ListingKey, cause, env_name};
use crate::config::{InheritEnv, OAuthEntry, Server, ServerEntry, TransportKind, credentials};
use crate::secrets::{Secret, conceal, scrub};
use crate::wire::{ClientFeatures, Introduction};

/// Why a server cannot be started for a window.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum LaunchError {
    /// The entry has a fault of its own, whatever the window.
    Entry(Cause),
    Variable(#[from] VariableError),
    EnvFile(#[from] FileError),
    EnvFileSyntax {
        path: PathBuf,
        line: usize,
    },
    NoCommand {
        command: String,
        path: String,
    },
    NotExecutable(PathBuf),
    NoFolder(PathBuf),
    BadUrl,
}

impl LaunchError {
    pub fn cause(&self) -> Cause {
        let cause = match self {
            Self::NoCommand { command, path } => cause!(
                "the command `{command}` was not found; PATH was {path}",
                command,
                path
            ),
            Self::NotExecutable(path) => cause!(
                "the command `{path}` does not exist or is not executable",
                path = path.display()
            ),
            Self::NoFolder(path) => {
                cause!("its folder {path} does not exist", path = path.display())
            }
            Self::BadUrl => {
                cause!("its `url` must be a full address that starts with http:// or https://")
            }
            Self::Entry(fault) => fault.clone(),
            Self::Variable(error) => error.cause(),
            Self::EnvFile(error) => Cause::quoting(format!("envFile {error}")),
            Self::EnvFileSyntax { path, line } => cause!(
                "envFile {path}: line {line} is not NAME=value, or has a quote that does not end it",
                path = path.display(),
                line
            ),
        };
        cause.with_values(|it| scrub(it).into_owned())
    }

    /// Whether the login shell's variables could change the outcome.
    pub fn depends_on_environment(&self) -> bool {
        matches!(
            self,
            Self::NoCommand { .. } | Self::Variable(VariableError::Unset(_))
        )
    }
}

/// The process to run or the URL to reach.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Local(Secret<Local>),
    Remote(Secret<Remote>),
}

/// A local server's process, with every variable expanded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    /// What it gets on top of [`Launch::inherited`].
    pub env: Env,
    pub cwd: PathBuf,
    pub sandbox: Option<Confinement>,
}

/// A remote server's address and credentials, with every variable expanded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub url: Url,
    /// Sorted, with names in lower case and no empty values.
    pub headers: Vec<(String, String)>,
    pub kind: Option<TransportKind>,
    pub oauth: OAuthEntry,
    pub network: Network,
    /// The entry's name. Entries with one URL sign in apart.
    pub account: String,
}

/// Everything needed to start a server for one window.
#[derive(Debug, Clone)]
pub struct Launch {
    pub target: Target,
    /// What `roots/list` is answered with, or `None` if the server is told of no roots.
    pub roots: Option<Arc<[serde_json::Value]>>,
    /// The command, as found on this window's `PATH`. Empty for a remote server.
    pub program: PathBuf,
    /// The variables that a local server gets from the window, beneath its entry's own.
    pub inherited: Secret<Env>,
    /// The window's variables that must be equal for another window to share the process.
    pub chosen: Secret<Env>,
    pub introduction: Arc<Introduction>,
    pub listing_key: ListingKey,
    /// Whether windows that would start the same thing get one instance.
    pub is_shared: bool,
}

impl Launch {
    /// Whether one of these command lines looks like a running copy of its program.
    pub fn is_among(&self, command_lines: &[String]) -> bool {
        let Target::Local(local) = &self.target else {
            return false;
        };
        let name = self
            .program
            .file_stem()
            .unwrap_or_default()
            .to_string_lossy();
        // Launchers rename themselves, and leave out their own options.
        let args = local
            .expose()
            .args
            .iter()
            .skip_while(|it| it.starts_with('-'));
        let ending = Vec::from_iter(args.map(String::as_str)).join(" ");
        let whole = [&*name, &local.expose().args.join(" ")].join(" ");
        command_lines.iter().any(|line| match ending.as_str() {
            "" => line.ends_with(&format!("/{}", whole.trim())) || line == whole.trim(),
            ending => {
                line.ends_with(ending) && (line.contains(&*name) || line.starts_with("npm exec"))
            }
        })
    }
}

/// Digests all that can change what a server lists: its words, folder and variables, and what it is
/// told about its client.
fn listing_key(
    server: &Server,
    started: serde_json::Value,
    has_roots: bool,
    introduction: &Introduction,
) -> ListingKey {
    let client = (
        &introduction.client_info["name"],
        &introduction.capabilities,
        has_roots,
    );
    ListingKey::of(json!([server.launch_digest, started, client]).to_string())
}

/// Works out what to start for a window: expands the entry's variables and finds its program.
///
/// Credentials that it comes across are concealed. May block on files and the keyring.
pub fn resolve(server: &Server, sources: &VariableSources) -> Result<Launch, LaunchError> {
    if let Some(fault) = &server.fault {
        return Err(LaunchError::Entry(fault.clone()));
    }
    // A client that reached a remote server itself had a proxy that it may not pass on to the shim.
    let network = sources.network();
    // Before the defaults of a moved server apply, which could widen a grant.
    let sandbox = Confinement::of(server, sources)?;
    let login_shell = Arc::clone(&sources.login_shell);
    let is_shared = server.is_shared() || sharing::is_harmless(server, sources);
    // Whichever window starts a shared server, it may come to ask any other.
    let introduction = if is_shared {
        Arc::new(Introduction::of_router(ClientFeatures::ALL))
    } else {
        Arc::clone(&sources.introduction)
    };
    let mut sources = sources.clone();
    if let Some(sandbox) = &sandbox {
        sources.writable.clone_from(&sandbox.write);
    }
    let own_client = sources
        .client
        .clone()
        .filter(|client| server.is_from(&client.id));
    if let Some(client) = &own_client {
        sources.login_shell = Arc::default();
        sources.unset = client.unset;
    }
    let mut inherited = if server.wrapped.is_some() {
        Inheritance::of_wrapped(server, &sources)
    } else if server.is_moved() {
        Inheritance::as_in_client(server, &sources, own_client.is_some())
    } else {
        Inheritance::by_default(server, &sources)?
    };
    if server.is_moved() && sources.workspace.is_none() {
        // In a window with no project, `${workspaceFolder}` is where the client runs.
        sources.workspace = Some(inherited.folder.clone());
    }

    let has_facts = server.facts.any_folder || server.facts.same_tools;
    let is_usual_release = has_facts && !folder::may_have_own_release(server, &inherited.folder);
    if is_shared && is_usual_release && server.facts.any_folder && sandbox.is_none() {
        inherited.leave_project(server, &sources);
    }
    let has_roots = inherited.roots.is_some();
    if let Some(url) = &server.entry.url {
        let remote = resolve_remote(server, url, &sources, network)?;
        let reached = json!([remote.url.as_str(), remote.headers, remote.oauth]);
        return Ok(Launch {
            listing_key: listing_key(server, reached, has_roots, &introduction),
            target: Target::Remote(Secret::new(remote)),
            roots: inherited.roots,
            program: PathBuf::new(),
            inherited: Secret::new(Env::new()),
            chosen: Secret::new(Env::new()),
            is_shared,
            introduction,
        });
    }
    if let Some(wanted) = &server.entry.inherit_env {
        inherited.add_wanted(wanted, &sources);
    }
    let (mut local, base) = match server.wrapped {
        Some(_) => (
            as_given(&sources.command, inherited.folder.clone(), sandbox),
            inherited.folder,
        ),
        None => (
            resolve_local(server, &sources, inherited.folder, sandbox)?,
            server.folder.clone(),
        ),
    };
    let program = find_program(&mut local, &inherited.env, &base)?;
    inherited
        .env
        .retain(|name, _| name == "PATH" || !local.env.contains_key(name));

    let mut chosen = if server.is_shared() {
        sharing::chosen(&inherited.env, &login_shell)
    } else {
        sharing::effective(server, &inherited.env)
    };
    if let Some(InheritEnv::Named(names)) = &server.entry.inherit_env {
        let named = names
            .iter()
            .filter_map(|it| inherited.env.get_key_value(&env_name(it)));
        chosen.extend(named.map(|(name, value)| (name.clone(), value.clone())));
    }
    let variables = inherited.env.iter();
    let variables = variables.filter(|(name, _)| *name != "PATH" && !sharing::is_incidental(name));
    // fnm gives each shell its own link to Node's folder.
    let places = [files::in_canonical_folder(&program), local.cwd.clone()];
    let places = places.each_ref().map(|path| path.to_string_lossy());
    let started = if is_usual_release && server.facts.same_tools {
        json!([
            places[0],
            local.args,
            local.env,
            sharing::effective(server, &inherited.env)
        ])
    } else {
        json!([places, local.args, local.env, Vec::from_iter(variables)])
    };
    Ok(Launch {
        listing_key: listing_key(server, started, has_roots, &introduction),
        program,
        target: Target::Local(Secret::new(local)),
        roots: inherited.roots,
        inherited: Secret::new(inherited.env),
        chosen: Secret::new(chosen),
        is_shared,
        introduction,
    })
}

/// Takes a wrapped server's words as they are, since its client has expanded them.
fn as_given(words: &[String], cwd: PathBuf, sandbox: Option<Confinement>) -> Local {
    credentials::conceal_args(words);
    let mut words = words.iter().cloned();
    Local {
        command: words.next().unwrap_or_default(),
        args: words.collect(),
        env: Env::new(),
        cwd,
        sandbox,
    }
}

/// Expands the entry of a local server, and checks that the folder it runs in exists.
fn resolve_local(
    server: &Server,
    sources: &VariableSources,
    default_folder: PathBuf,
    sandbox: Option<Confinement>,
) -> Result<Local, LaunchError> {
    let entry = &server.entry;
    let checkout = folder::Checkout::of(server, sources);
    let expand_plainly = |template: &str| sources.expand(template, &server.folder);
    let expand = |template: &str| expand_plainly(template).map(|word| checkout.own(word));
    let mut env = Env::new();
    if let Some(path) = &entry.env_file {
        let path = server
            .folder
            .join(checkout.own_if_present(expand_plainly(path)?));
        env.extend(read_env_file(&path, sources)?);
    }
    for (name, value) in &entry.env {
        let value = expand(value)?;
        credentials::conceal_named(name, &value);
        env.insert(env_name(name), value);
    }

    let cwd = match &entry.cwd {
        Some(cwd) => server.folder.join(expand(cwd)?),
        None => default_folder,
    };
    if !cwd.is_dir() {
        return Err(LaunchError::NoFolder(cwd));
    }

    let command = checkout.own_if_present(expand_plainly(
        entry.command.as_deref().unwrap_or_default(),
    )?);
    let for_args = with_own_variables(sources, entry, &env);
    let mut args = Vec::new();
    for argument in &entry.args {
        args.push(checkout.own(for_args.expand(argument, &server.folder)?));
    }
    credentials::conceal_args(&args);
    folder::anchor_data(server, &mut args, &mut env, &sources.router_home);
    Ok(Local {
        command: command.trim().to_owned(),
        args,
        env,
        cwd,
        sandbox,
    })
}

/// Lets arguments name the variables of their own entry, where the window has none of that name.
fn with_own_variables(
    sources: &VariableSources,
    entry: &ServerEntry,
    env: &Env,
) -> VariableSources {
    // mcp-remote expands such a reference itself, which keeps a token off the command line.
    let expands_them = entry
        .command
        .iter()
        .chain(&entry.args)
        .any(|it| it.contains("mcp-remote"));
    let mut sources = sources.clone();
    for (name, value) in env {
        if sources.variable(name).is_none() {
            let value = if expands_them {
                format!("${{{name}}}")
            } else {
                value.clone()
            };
            Arc::make_mut(&mut sources.window).insert(name.clone(), value);
        }
    }
    sources
}

/// Reads an `envFile` and expands its values. A line may use the variables of earlier ones.
fn read_env_file(path: &Path, sources: &VariableSources) -> Result<Env, LaunchError> {
    sources.check_not_writable(path)?;
    let text = files::read_text(path)?;
    let assignments = env_file::parse(&text).map_err(|line| LaunchError::EnvFileSyntax {
        path: path.into(),
        line,
    })?;
    let folder = path.parent().unwrap_or(path);
    let mut sources = sources.clone();
    let mut env = Env::new();
    for assignment in assignments {
        let name = env_name(assignment.name);
        let value = if assignment.is_literal {
            assignment.value
        } else {
            sources.expand(&assignment.value, folder)?
        };
        credentials::conceal_named(assignment.name, &value);
        Arc::make_mut(&mut sources.window).insert(name.clone(), value.clone());
        env.insert(name, value);
    }
    Ok(env)
}

/// Finds the file to run: on the server's `PATH`, or relative to `folder` or to its `cwd`.
///
/// Some editors take a whole command line in `command`. Its further words then go to the front of
/// `local.args`.
fn find_program(local: &mut Local, inherited: &Env, folder: &Path) -> Result<PathBuf, LaunchError> {
    let path = local.env.get("PATH").or(inherited.get("PATH"));
    let path = path.cloned().unwrap_or_default();
    let find = |command: &str| {
        which::which_in(command, Some(&path), folder)
            .or_else(|_| which::which_in(command, Some(&path), &local.cwd))
    };
    if let Ok(program) = find(&local.command) {
        return Ok(program);
    }
    let words = split_command_line(&local.command);
    if let Some((first, rest)) = words.split_first()
        && let Ok(program) = find(first)
    {
        local.args = [rest, &local.args].concat();
        return Ok(program);
    }
    if local.command.contains(['/', '\\']) {
        return Err(LaunchError::NotExecutable(folder.join(&local.command)));
    }
    Err(LaunchError::NoCommand {
        command: local.command.clone(),
        path,
    })
}

/// Splits a line into words as a shell would. A line with an open quote has none.
fn split_command_line(line: &str) -> Vec<String> {
    let words = if cfg!(windows) {
        // A backslash separates folders there, and escapes nothing.
        // A path has no NUL, so that stands in for it.
        let restore = |word: &String| word.replace('\0', "\\");
        let words = shlex::split(&line.replace('\\', "\0"));
        words.map(|words| words.iter().map(restore).collect())
    } else {
        shlex::split(line)
    };
    words.unwrap_or_default()
}

/// Expands the entry of a remote server, and checks its URL.
fn resolve_remote(
    server: &Server,
    url: &str,
    sources: &VariableSources,
    network: Network,
) -> Result<Remote, LaunchError> {
    let expand = |template: &str| sources.expand(template, &server.folder);

    let url = expand(url)?;
    credentials::conceal_in_url(&url);
    let url = Url::parse(&url).map_err(|_| LaunchError::BadUrl)?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err(LaunchError::BadUrl);
    }

    let mut headers = Vec::new();
    for (name, value) in &server.entry.headers {
        let value = expand(value)?.trim().to_owned();
        credentials::conceal_named(name, &value);
        if !value.is_empty() {
            headers.push((name.to_lowercase(), value));
        }
    }
    headers.sort();

    let mut oauth = server.entry.oauth.clone().unwrap_or_default();
    for text in [
        &mut oauth.client_id,
        &mut oauth.redirect_uri,
        &mut oauth.issuer,
    ]
    .into_iter()
    .flatten()
    {
        *text = expand(text)?;
    }
    for secret in [&mut oauth.client_secret, &mut oauth.private_key]
        .into_iter()
        .flatten()
    {
        *secret = expand(secret)?;
        conceal(secret);
    }
    Ok(Remote {
        url,
        headers,
        kind: server.entry.kind,
        oauth,
        network,
        account: server.name.to_string(),
    })
}
