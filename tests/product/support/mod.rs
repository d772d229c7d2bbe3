//! What all tests share.

mod http;
mod scratch;
mod window;

use std::process::Child;
use std::time::{Duration, Instant};

pub use http::{Http, fetch};
#[cfg(unix)]
pub use scratch::ROUTER;
pub use scratch::{Ran, Scratch, fixture_program};
pub use serde_json::{Value, json};
pub use window::Window;

/// Only ever reached by a test that fails.
pub const PATIENCE: Duration = Duration::from_secs(60);
pub const STATELESS: &str = "2026-07-28";

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in: {text}");
    }
}

pub fn text_of(result: &Value) -> String {
    result["content"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|block| block["text"].as_str())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

/// The value of `key` in each item of a list.
pub fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].as_str().unwrap())
        .collect()
}

/// `base` with the keys of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

pub fn tool(name: &str, description: &str) -> Value {
    json!({ "name": name, "description": description, "inputSchema": { "type": "object" } })
}

pub fn elicitation() -> Value {
    json!({ "method": "elicitation/create", "params": { "message": "Which?", "requestedSchema": { "type": "object", "properties": {} } } })
}

/// A process that ends with the test.
pub struct Owned(pub Child);

impl Drop for Owned {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(unix)]
pub use signals::*;

#[cfg(unix)]
mod signals {
    pub use rustix::process::Signal;
    use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

    use super::Value;

    pub fn signal(pid: &Value, signal: Signal) {
        let _ = rustix::process::kill_process(
            rustix::process::Pid::from_raw(pid.as_i64().unwrap() as i32).unwrap(),
            signal,
        );
    }

    /// A zombie has ended: in a container nobody may be there to collect it.
    pub fn is_alive(pid: &Value) -> bool {
        let (mut system, pid) = (
            System::new().unwrap(),
            sysinfo::Pid::from_u32(pid.as_u64().unwrap() as u32),
        );
        system.refresh_processes_specifics(
            ProcessesToUpdate::Some(&[pid]),
            true,
            ProcessRefreshKind::nothing(),
        );
        system
            .process(pid)
            .is_some_and(|process| process.status() != ProcessStatus::Zombie)
    }
}
