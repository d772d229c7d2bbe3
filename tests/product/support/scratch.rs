//! A user with a home of their own, who runs the router.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::{Owned, Value, Window, json, parsed, with};

pub const ROUTER: &str = env!("CARGO_BIN_EXE_mcp-router");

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

pub struct Scratch {
    pub root: PathBuf,
    _folder: tempfile::TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            code: output.status.code().unwrap_or(-1),
            out,
            err,
        }
    }

    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.out, self.err);
        self.out
    }
}

impl Scratch {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Self {
            root: dunce::canonicalize(folder.path()).unwrap(),
            _folder: folder,
        };
        scratch.folder("project");
        scratch
    }

    /// With one well-behaved server, `a`.
    pub fn with_server(settings: Value, entry: Value) -> Self {
        let scratch = Self::new();
        scratch.configure(with(
            settings,
            json!({ "mcpServers": { "a": with(scratch.fixture("a", json!({})), entry) } }),
        ));
        scratch
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    pub fn folder(&self, relative: &str) -> PathBuf {
        std::fs::create_dir_all(self.path(relative)).unwrap();
        self.path(relative)
    }

    /// Saves by rename, as most editors do.
    pub fn write(&self, relative: &str, content: impl ToString) -> PathBuf {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path.with_extension("new"), content.to_string()).unwrap();
        std::fs::rename(path.with_extension("new"), &path).unwrap();
        path
    }

    pub fn read(&self, relative: &str) -> String {
        std::fs::read_to_string(self.path(relative)).unwrap_or_default()
    }

    pub fn configure(&self, config: Value) -> PathBuf {
        self.write(
            ".mcp-router/config.json",
            format!(
                "{:#}",
                with(json!({ "search": { "mode": "keyword" } }), config)
            ),
        )
    }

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

    /// The fixture as a remote server, and its origin.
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

    pub fn journal(&self, label: &str, event: &str) -> Vec<Value> {
        let text = self.read(&format!("{label}.journal"));
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(parsed)
            .filter(|entry| entry["event"] == event)
            .collect()
    }

    /// Runs in `project`, with nothing of the developer's but PATH, and no way to the network.
    pub fn environment(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .envs(std::env::vars().filter(|(name, _)| {
                ["PATH", "SYSTEMROOT", "PATHEXT"].contains(&&*name.to_uppercase())
            }));
        command
            .envs(["HOME", "USERPROFILE"].map(|name| (name, &self.root)))
            .current_dir(self.path("project"));
        command.envs([
            ("SHELL", "/bin/sh"),
            ("MCP_ROUTER_KEYRING", "off"),
            ("HF_ENDPOINT", "http://127.0.0.1:9"),
        ]);
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.environment(ROUTER);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        Ran::of(&mut self.command(arguments), "")
    }

    #[track_caller]
    pub fn report(&self, arguments: &[&str]) -> Value {
        parsed(&self.run(&[&["--json"], arguments].concat()).ok())
    }

    #[track_caller]
    pub fn sql(&self, query: &str) -> Value {
        self.report(&["sql", query])
    }

    pub fn window(&self) -> Window {
        Window::open(self.command(&[]), "2025-11-25", json!({}))
    }

    /// One that can be asked questions.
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
