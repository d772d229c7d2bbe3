//! A temporary home directory, and ways to run the router in it.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Owned, STATEFUL, Value, Window, eventually, json, parsed, with};

/// The path of the binary under test.
pub const ROUTER: &str = env!("CARGO_BIN_EXE_mcp-router");

/// The path of the MCP server built from `tests/fixture/`.
pub fn fixture_program() -> PathBuf {
    let path = Path::new(ROUTER)
        .with_file_name("examples")
        .join(format!("fixture{}", std::env::consts::EXE_SUFFIX));
    assert!(
        path.exists(),
        "plain `cargo test` builds the fixture; with --test, first run `cargo build --examples`"
    );
    // Under Wine, cargo's path has no drive.
    dunce::canonicalize(path).unwrap()
}

/// A temporary home directory with a `project` folder. Dropping it stops its daemon.
pub struct Scratch {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

/// The exit code and output of a finished command.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    /// Runs a command to its end, with `input` on its stdin.
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Asserts that the command succeeded, and returns its stdout.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.out, self.err);
        self.out
    }
}

impl Scratch {
    /// Creates a home with no config.
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Self {
            root: dunce::canonicalize(folder.path()).unwrap(),
            _folder: folder,
        };
        scratch.folder("project");
        scratch
    }

    /// Creates a home whose config has `settings` and one server: the fixture, named `a`, with the
    /// keys of `entry` added to its entry.
    pub fn with_server(settings: Value, entry: Value) -> Self {
        let scratch = Self::new();
        let entry = with(scratch.fixture("a", json!({})), entry);
        scratch.configure(with(settings, json!({ "mcpServers": { "a": entry } })));
        scratch
    }

    /// Creates a home with the fixture as server `a`, and default settings.
    pub fn with_plain_server() -> Self {
        Self::with_server(json!({}), json!({}))
    }

    /// A home whose one server, `a`, has one process for all windows.
    pub fn with_shared_server() -> Self {
        Self::with_server(json!({}), json!({ "scope": "shared" }))
    }

    /// Creates a home with the fixture as server `a`, started with `options`.
    pub fn with_fixture(options: Value) -> Self {
        let scratch = Self::new();
        scratch.serve(json!({ "a": scratch.fixture("a", options) }));
        scratch
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// Creates a folder, and returns its path.
    pub fn folder(&self, relative: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(relative)).unwrap();
        self.path(relative)
    }

    /// Writes a file by renaming it into place, as most editors do, and returns its path.
    pub fn write(&self, relative: &str, content: impl ToString) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path.with_extension("new"), content.to_string()).unwrap();
        std::fs::rename(path.with_extension("new"), &path).unwrap();
        path
    }

    /// Reads a file. One that is missing reads as empty.
    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    /// Writes the config, and returns its path. Search is by keyword unless `config` has `search`.
    pub fn configure(&self, config: Value) -> PathBuf {
        let config = with(json!({ "search": { "mode": "keyword" } }), config);
        self.write(".mcp-router/config.json", format!("{config:#}"))
    }

    /// Writes a config that has only these servers.
    pub fn serve(&self, servers: Value) {
        self.configure(json!({ "mcpServers": servers }));
    }

    /// A config entry for the fixture, which keeps a journal under `label`.
    pub fn fixture(&self, label: &str, options: Value) -> Value {
        let options = with(
            json!({ "label": label, "journal": self.path(&format!("{label}.journal")) }),
            options,
        );
        json!({ "command": fixture_program(), "args": [options.to_string()] })
    }

    /// Writes a list of tools for the fixture's `offersFile` option, and returns its path.
    pub fn offer_tools(&self, tools: Value) -> PathBuf {
        self.write("offers.json", json!({ "tools": tools }))
    }

    /// Starts the fixture as an HTTP server on loopback, and returns its process and origin.
    pub fn remote(&self, label: &str, options: Value) -> (Owned, String) {
        let entry = self.fixture(label, with(json!({ "port": 0 }), options));
        let mut child = Command::new(fixture_program())
            .arg(entry["args"][0].as_str().unwrap())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let port = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        (Owned(child), format!("http://127.0.0.1:{port}"))
    }

    /// The entries for `event` in the journal of the fixture with this label.
    pub fn journal(&self, label: &str, event: &str) -> Vec<Value> {
        let text = self.read(&format!("{label}.journal"));
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(parsed)
            .filter(|entry| entry["event"] == event)
            .collect()
    }

    /// Waits until the fixture with this label has received exactly `count` such messages.
    #[track_caller]
    pub fn wait_for_journal(&self, label: &str, event: &str, count: usize) {
        eventually(
            &format!("`{label}` has received {count} of {event}"),
            || self.journal(label, event).len() == count,
        );
    }

    /// Prepares a command that runs in `project`, with nothing of the developer's environment but
    /// PATH. The keyring and model downloads are turned off.
    pub fn environment(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("project"));
        command.env_clear();
        for (name, value) in std::env::vars() {
            if ["PATH", "SYSTEMROOT"].contains(&name.to_uppercase().as_str()) {
                command.env(name, value);
            }
        }
        command.env("HOME", &self.root);
        command.env("USERPROFILE", &self.root);
        command.envs([
            ("SHELL", "/bin/sh"),
            ("MCP_ROUTER_KEYRING", "off"),
            ("HF_ENDPOINT", "http://127.0.0.1:9"),
        ]);
        command
    }

    /// Prepares a command that runs the router.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.environment(ROUTER);
        command.args(arguments);
        command
    }

    /// Runs the router to its end.
    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), "")
    }

    /// Runs the router with `--json`, asserts that it succeeded, and parses its output.
    #[track_caller]
    pub fn report(&self, arguments: &[&str]) -> Value {
        parsed(&self.run(&[&["--json"], arguments].concat()).ok())
    }

    /// Queries the history database, and returns a list of rows.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Value {
        self.report(&["sql", query])
    }

    /// The process id of the running daemon.
    #[cfg(unix)]
    #[track_caller]
    pub fn daemon_pid(&self) -> Value {
        self.report(&["status"])["pid"].clone()
    }

    /// Opens an editor window that has no client capabilities.
    pub fn window(&self) -> Window {
        Window::open(self.command(&[]), STATEFUL, json!({}))
    }

    /// Opens a window that is limited to a comma-separated list of servers.
    pub fn limited_window(&self, servers: &str) -> Window {
        let command = self.command(&["connect", "--servers", servers]);
        Window::open(command, STATEFUL, json!({}))
    }

    /// Opens a window in `folder`, with more environment variables.
    pub fn window_in(&self, folder: &str, variables: &[(&str, &str)]) -> Window {
        let mut command = self.command(&[]);
        command.current_dir(self.folder(folder));
        command.envs(variables.iter().copied());
        Window::open(command, STATEFUL, json!({}))
    }

    /// Opens a window that supports elicitation and sampling.
    pub fn attended_window(&self, revision: &str) -> Window {
        Window::open(
            self.command(&[]),
            revision,
            json!({ "elicitation": {}, "sampling": {} }),
        )
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.run(&["stop"]);
    }
}
