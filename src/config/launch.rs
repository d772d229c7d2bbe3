//! From a server's entry and a window's variables to exactly what is started.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use url::Url;

use super::env_file::{self, Assignment};
use super::server::InheritEnv;
use super::variables::{Sources, VariableError};
use super::{OAuthEntry, Scope, Server, TransportKind, masking};
use crate::base::files::{self, FileError};
use crate::base::{Env, env_name};
use crate::secrets::{Secret, conceal};

const BASELINE: [&str; 52] = [
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "LANG",
    "LANGUAGE",
    "TZ",
    "TMPDIR",
    "TEMP",
    "TMP",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "DBUS_SESSION_BUS_ADDRESS",
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "PATH",
    "ALLUSERSPROFILE",
    "APPDATA",
    "COMMONPROGRAMFILES",
    "COMMONPROGRAMFILES(X86)",
    "COMMONPROGRAMW6432",
    "COMPUTERNAME",
    "COMSPEC",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "NUMBER_OF_PROCESSORS",
    "OS",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "PROGRAMFILES(X86)",
    "PROGRAMW6432",
    "PSMODULEPATH",
    "PUBLIC",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "USERDOMAIN",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];
/// These differ between two terminals and mean nothing to a server, so they must not keep windows from sharing it.
const SHELL_NOISE: [&str; 4] = ["PWD", "OLDPWD", "SHLVL", "_"];

pub fn is_baseline(name: &str) -> bool {
    let name = name.to_uppercase();
    BASELINE.contains(&name.as_str()) || name.starts_with("LC_") || name.starts_with("XDG_")
}

#[derive(Debug, thiserror::Error)]
pub enum LaunchError {
    #[error("{0}")]
    Entry(String),
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error("envFile {0}")]
    EnvFile(#[from] FileError),
    #[error("envFile {}: line {line} is not NAME=value, or has a quote that does not end it", path.display())]
    EnvFileSyntax { path: PathBuf, line: usize },
    #[error("the command `{command}` was not found; PATH was {path}")]
    NoCommand { command: String, path: String },
    #[error("the command `{}` does not exist or is not executable", .0.display())]
    NotExecutable(PathBuf),
    #[error("its folder {} does not exist", .0.display())]
    NoFolder(PathBuf),
    #[error("its `url` must be a full address that starts with http:// or https://")]
    BadUrl,
}

impl LaunchError {
    /// Whether the login shell's variables could change the outcome.
    pub fn depends_on_environment(&self) -> bool {
        matches!(
            self,
            Self::NoCommand { .. } | Self::Variable(VariableError::Unset(_))
        )
    }
}

/// Two windows share an instance only if this is equal for both.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Target {
    Local(Secret<Local>),
    Remote(Secret<Remote>),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Local {
    pub command: String,
    pub args: Vec<String>,
    pub env: Env,
    pub cwd: PathBuf,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Remote {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    pub kind: Option<TransportKind>,
    pub oauth: OAuthEntry,
}

#[derive(Debug, Clone)]
pub struct Launch {
    pub target: Target,
    /// The one root that the server is given.
    pub workspace: Option<PathBuf>,
    /// The command, as found on this window's PATH.
    pub program: PathBuf,
    pub baseline: Secret<Env>,
}

/// May block on files and the keyring.
pub fn resolve(server: &Server, sources: &Sources) -> Result<Launch, LaunchError> {
    if let Some(fault) = &server.fault {
        return Err(LaunchError::Entry(fault.clone()));
    }
    let workspace = match server.scope {
        Scope::Shared => None,
        Scope::Workspace => Some(sources.workspace()?.to_owned()),
        Scope::Session => sources.workspace.clone(),
    };
    let baseline = baseline(sources);
    let (target, program) = match &server.entry.url {
        Some(url) => (
            Target::Remote(Secret::new(remote(server, url, sources)?)),
            PathBuf::new(),
        ),
        None => {
            let mut local = local(server, sources, workspace.as_deref())?;
            let program = find_program(&mut local, &baseline, &server.folder)?;
            (Target::Local(Secret::new(local)), program)
        }
    };
    Ok(Launch {
        target,
        workspace,
        program,
        baseline: Secret::new(baseline),
    })
}

fn baseline(sources: &Sources) -> Env {
    let both = sources.login_shell.iter().chain(sources.window.iter());
    let mut env: Env = both
        .filter(|(name, _)| is_baseline(name))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect();
    let paths = [&sources.window, &sources.login_shell]
        .into_iter()
        .filter_map(|env| env.get("PATH"));
    let folders: indexmap::IndexSet<_> = paths
        .flat_map(std::env::split_paths)
        .filter(|folder| folder.is_absolute())
        .collect();
    if let Ok(Ok(path)) = std::env::join_paths(folders).map(std::ffi::OsString::into_string) {
        env.insert("PATH".into(), path);
    }
    env.values()
        .for_each(|value| masking::conceal_in_url(value));
    env
}

fn local(
    server: &Server,
    sources: &Sources,
    workspace: Option<&Path>,
) -> Result<Local, LaunchError> {
    let entry = &server.entry;
    let expand = |text: &String| sources.expand(text, &server.folder);
    let mut env = inherited(entry.inherit_env.as_ref(), sources);
    if let Some(path) = &entry.env_file {
        env.extend(read_env_file(&server.folder.join(expand(path)?), sources)?);
    }
    for (name, value) in &entry.env {
        let value = expand(value)?;
        masking::conceal_in_url(&value);
        env.insert(env_name(name), value);
    }
    let cwd = match &entry.cwd {
        Some(cwd) => server.folder.join(expand(cwd)?),
        None => workspace.unwrap_or(&server.folder).to_owned(),
    };
    if !cwd.is_dir() {
        return Err(LaunchError::NoFolder(cwd));
    }
    let command = entry
        .command
        .as_ref()
        .map(expand)
        .transpose()?
        .unwrap_or_default()
        .trim()
        .to_owned();
    let args = entry
        .args
        .iter()
        .map(expand)
        .collect::<Result<Vec<_>, _>>()?;
    masking::conceal_args(&args);
    Ok(Local {
        command,
        args,
        env,
        cwd,
    })
}

fn inherited(wanted: Option<&InheritEnv>, sources: &Sources) -> Env {
    let names: Vec<&String> = match wanted {
        None | Some(InheritEnv::All(false)) => Vec::new(),
        Some(InheritEnv::Named(names)) => names.iter().collect(),
        Some(InheritEnv::All(true)) => sources
            .login_shell
            .keys()
            .chain(sources.window.keys())
            .collect(),
    };
    let names = names
        .into_iter()
        .filter(|name| !is_baseline(name) && !SHELL_NOISE.contains(&name.as_str()));
    let env: Env = names
        .filter_map(|name| Some((env_name(name), sources.variable(name)?.clone())))
        .collect();
    env.iter()
        .for_each(|(name, value)| masking::conceal_env(name, value));
    env
}

fn read_env_file(path: &Path, sources: &Sources) -> Result<Env, LaunchError> {
    let text = files::read_text(path)?;
    let assignments = env_file::parse(&text).map_err(|line| LaunchError::EnvFileSyntax {
        path: path.into(),
        line,
    })?;
    let (mut env, mut sources) = (Env::new(), sources.clone());
    for Assignment {
        name,
        value,
        is_literal,
    } in assignments
    {
        let value = if is_literal {
            value
        } else {
            sources.expand(&value, path.parent().unwrap_or(path))?
        };
        masking::conceal_env(name, &value);
        // Later lines may use it.
        Arc::make_mut(&mut sources.window).insert(env_name(name), value.clone());
        env.insert(env_name(name), value);
    }
    Ok(env)
}

fn find_program(local: &mut Local, baseline: &Env, folder: &Path) -> Result<PathBuf, LaunchError> {
    let path = local
        .env
        .get("PATH")
        .or(baseline.get("PATH"))
        .cloned()
        .unwrap_or_default();
    let find = |command: &str| {
        which::which_in(command, Some(&path), folder)
            .or_else(|_| which::which_in(command, Some(&path), &local.cwd))
    };
    if let Ok(program) = find(&local.command) {
        return Ok(program);
    }
    // Some editors take a whole command line in `command`.
    let words = shlex::split(&if cfg!(windows) {
        local.command.replace('\\', "/")
    } else {
        local.command.clone()
    });
    if let Some([first, rest @ ..]) = words.as_deref()
        && let Ok(program) = find(first)
    {
        local.args.splice(..0, rest.iter().cloned());
        return Ok(program);
    }
    Err(if local.command.contains(['/', '\\']) {
        LaunchError::NotExecutable(folder.join(&local.command))
    } else {
        LaunchError::NoCommand {
            command: local.command.clone(),
            path,
        }
    })
}

fn remote(server: &Server, url: &str, sources: &Sources) -> Result<Remote, LaunchError> {
    let expand = |text: &str| sources.expand(text, &server.folder);
    let url = expand(url)?;
    masking::conceal_in_url(&url);
    let url = Url::parse(&url)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or(LaunchError::BadUrl)?;
    let mut headers = Vec::new();
    for (name, value) in &server.entry.headers {
        let value = expand(value)?.trim().to_owned();
        masking::conceal_header(name, &value);
        headers.extend((!value.is_empty()).then(|| (name.to_lowercase(), value)));
    }
    headers.sort();
    let mut oauth = server.entry.oauth.clone().unwrap_or_default();
    oauth.client_id = oauth.client_id.as_deref().map(expand).transpose()?;
    oauth.client_secret = oauth
        .client_secret
        .as_deref()
        .map(expand)
        .transpose()?
        .inspect(|secret| conceal(secret));
    Ok(Remote {
        url,
        headers,
        kind: server.entry.kind,
        oauth,
    })
}
