//! Starts a server under bubblewrap.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use super::layout::{Layout, LayoutError, Mount};
use super::{Sandboxed, syscalls};
use crate::base::digest;
use crate::base::files::{AtPath, FileError, canonical};
use crate::base::{Cause, Env, cause, text};
use crate::config::Package;
use crate::platform::{self, Program};

/// Where the server finds its own cache, the one folder that outlasts it without a grant.
const CACHE: &str = "/var/cache/mcp-server";
/// New namespaces for everything, and no privileges in them.
const ISOLATION: [&str; 4] = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL"];
/// The window's variables that lead to things which the server cannot reach. So do `XDG_*`.
const UNREACHABLE: [&str; 8] = [
    "DBUS_SESSION_BUS_ADDRESS",
    "DISPLAY",
    "DOCKER_HOST",
    "SSH_AUTH_SOCK",
    "TEMP",
    "TMP",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
];

#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum SandboxError {
    NotInstalled,
    /// Holds bubblewrap's own message.
    Refused(String),
    Layout(#[from] LayoutError),
    Filter(#[from] seccompiler::BackendError),
    Nul,
    File(#[from] FileError),
    Io(#[from] io::Error),
}

impl SandboxError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::NotInstalled => cause!("`bwrap` was not found; install the package bubblewrap"),
            Self::Refused(reason) => cause!("this system does not allow one ({reason})", reason),
            Self::Layout(error) => error.cause(),
            Self::Filter(error) => cause!("cannot filter system calls: {error}", error),
            Self::Nul => cause!("a variable or a path has a NUL character in it"),
            Self::File(error) => Cause::quoting(error),
            Self::Io(error) => cause!("cannot run bubblewrap: {error}", error),
        }
    }
}

/// Tries an empty sandbox. Blocks.
pub fn check_support() -> Result<(), SandboxError> {
    let program = which::which("bwrap").map_err(|_| SandboxError::NotInstalled)?;
    let output = std::process::Command::new(program)
        .args(ISOLATION)
        .args(["--ro-bind", "/", "/", "--proc", "/proc", "true"])
        .stdin(Stdio::null())
        .output()?;
    if output.status.success() {
        return Ok(());
    }
    let message = String::from_utf8_lossy(&output.stderr);
    Err(SandboxError::Refused(text::one_line(&message, 300)))
}

/// Returns what starts a server confined. If bubblewrap cannot confine it, bubblewrap exits and says
/// why on stderr, and the server never runs. Blocks.
pub fn program(sandboxed: &Sandboxed<'_>) -> Result<Program, SandboxError> {
    let inherited = sandboxed.launch.inherited.expose();
    let user_home = inherited
        .get("HOME")
        .map(PathBuf::from)
        .or_else(std::env::home_dir);
    let layout = Layout::plan(sandboxed, &user_home.unwrap_or_default())?;
    let program = find_bubblewrap(inherited, &layout).ok_or(SandboxError::NotInstalled)?;
    let cache = make_cache(sandboxed)?;

    let mut options = Options::default();
    options.add(ISOLATION)?;
    if sandboxed.grants.network {
        options.add(["--share-net"])?;
    }
    options.add_layout(&layout, &cache)?;
    for (name, value) in variables(sandboxed) {
        options.add(["--setenv", &name, &value])?;
    }

    // The options go through a file, because other users can read a command line. Nor may they be
    // bubblewrap's own variables: `LD_PRELOAD` would run code before the sandbox is there.
    let mut args = vec!["--".into(), sandboxed.launch.program.clone().into()];
    args.extend(sandboxed.local.args.iter().map(Into::into));
    Ok(Program {
        path: program.into(),
        file_options: vec![
            ("--args".into(), options.0),
            ("--seccomp".into(), syscalls::filter()?),
        ],
        args,
        cwd: "/".into(),
        env: Env::new(),
    })
}

/// Finds bubblewrap on the window's `PATH`, but not where the server could have put one.
fn find_bubblewrap(inherited: &Env, layout: &Layout) -> Option<PathBuf> {
    let mut found = which::which_in_all("bwrap", inherited.get("PATH"), Path::new("/")).ok()?;
    found.find(|path| {
        let spellings = [
            crate::base::files::in_canonical_folder(path),
            canonical(path),
        ];
        spellings
            .iter()
            .all(|it| layout.write_grant_over(it).is_none())
    })
}

/// Makes the server's cache. Another package under the same name gets another.
fn make_cache(sandboxed: &Sandboxed<'_>) -> Result<PathBuf, FileError> {
    let words = std::iter::once(&sandboxed.local.command).chain(&sandboxed.local.args);
    let package = Package::of(&Vec::from_iter(words.map(String::as_str)));
    let earlier = sandboxed.home.sandbox_cache(sandboxed.server);
    let cache = earlier.with_extension(digest(package.as_str()));
    platform::create_private_dir(&cache).at(&cache)?;
    // Version 0.2.0 kept one cache, which a server without the network could not fill again.
    let _ = std::fs::rename(earlier, &cache);
    Ok(cache)
}

/// Returns the server's variables. Package managers are pointed at its own cache.
fn variables(sandboxed: &Sandboxed<'_>) -> Env {
    let mut env = sandboxed.launch.inherited.expose().clone();
    env.retain(|name, _| !UNREACHABLE.contains(&name.as_str()) && !name.starts_with("XDG_"));
    env.insert("TMPDIR".into(), "/tmp".into());
    env.insert("XDG_CACHE_HOME".into(), CACHE.into());
    for (name, folder) in [
        ("npm_config_cache", "npm"),
        ("UV_CACHE_DIR", "uv"),
        ("UV_PYTHON_INSTALL_DIR", "python"),
    ] {
        env.insert(name.into(), format!("{CACHE}/{folder}"));
    }
    if !sandboxed.grants.network {
        env.insert("npm_config_offline".into(), "true".into());
        env.insert("UV_OFFLINE".into(), "1".into());
    }
    env.extend(sandboxed.local.env.clone());
    env
}

/// bubblewrap's options, each ended by a NUL.
#[derive(Default)]
struct Options(Vec<u8>);

impl Options {
    fn add(&mut self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<(), SandboxError> {
        for word in words {
            let word = word.as_ref().as_bytes();
            // The rest of the word would count as further options.
            if word.contains(&0) {
                return Err(SandboxError::Nul);
            }
            self.0.extend(word);
            self.0.push(0);
        }
        Ok(())
    }

    fn add_paths(&mut self, option: &str, paths: &[&Path]) -> Result<(), SandboxError> {
        self.add([option])?;
        self.add(paths)
    }

    fn add_layout(&mut self, layout: &Layout, cache: &Path) -> Result<(), SandboxError> {
        for (path, mount) in &layout.mounts {
            match mount {
                Mount::Read => self.add_paths("--ro-bind", &[path, path])?,
                Mount::Write => self.add_paths("--bind", &[path, path])?,
                Mount::EmptyFolder => self.add_paths("--tmpfs", &[path])?,
                Mount::EmptyFile => self.add_paths("--ro-bind", &["/dev/null".as_ref(), path])?,
            }
        }
        for (link, target) in &layout.links {
            self.add_paths("--symlink", &[target, link])?;
        }
        self.add(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/var/cache"])?;
        self.add_paths("--bind", &[cache, CACHE.as_ref()])?;
        self.add_paths("--chdir", &[&layout.cwd])
    }
}
