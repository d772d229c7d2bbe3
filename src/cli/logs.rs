//! `logs`: reads the daemon's log files, and so works with the daemon down.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use super::output::{self, BAD, DOUBTFUL, FAINT, PLAIN};
use super::{Context, Outcome};
use crate::base::{Json, text};
use crate::daemon::logging;
use crate::wire::str_field;

const POLL: Duration = Duration::from_millis(200);

/// One file, read as far as its last whole line.
struct Tail {
    reader: BufReader<File>,
    partial: Vec<u8>,
    read: u64,
}

impl Tail {
    fn open(path: &Path) -> Option<Self> {
        Some(Self {
            reader: BufReader::new(File::open(path).ok()?),
            partial: Vec::new(),
            read: 0,
        })
    }

    fn new_records(&mut self, server: Option<&str>) -> Vec<Json> {
        let mut records = Vec::new();
        while let Ok(length @ 1..) = self.reader.read_until(b'\n', &mut self.partial) {
            self.read += length as u64;
            if self.partial.ends_with(b"\n") {
                let record = serde_json::from_slice(&std::mem::take(&mut self.partial)).ok();
                records.extend(
                    record.filter(|record| server.is_none_or(|server| is_about(record, server))),
                );
            }
        }
        records
    }
}

fn is_about(record: &Json, server: &str) -> bool {
    let of_tool = str_field(record, "tool").and_then(|id| Some(id.split_once("::")?.0));
    [
        str_field(record, "server"),
        of_tool,
        record.get("span").and_then(|span| span["server"].as_str()),
    ]
    .contains(&Some(server))
}

pub fn run(context: &Context, server: Option<&str>, follow: bool, lines: usize) -> Outcome {
    let mut paths = logging::files(&context.home);
    let current = paths.pop().unwrap_or_default();
    let mut tail = Tail::open(&current);
    let mut records = tail
        .as_mut()
        .map(|tail| tail.new_records(server))
        .unwrap_or_default();
    while records.len() < lines
        && let Some(older) = paths.pop()
    {
        records.splice(
            ..0,
            Tail::open(&older)
                .map(|mut older| older.new_records(server))
                .unwrap_or_default(),
        );
    }
    if records.is_empty() && !follow {
        output::complain(
            "note",
            format!(
                "nothing is logged{} yet",
                server
                    .map(|name| format!(" about {name}"))
                    .unwrap_or_default()
            ),
        );
    }
    records
        .drain(records.len().saturating_sub(lines)..)
        .for_each(|record| show(context, record));
    if !follow {
        return Ok(());
    }
    loop {
        std::thread::sleep(POLL);
        let is_rotated = tail
            .as_ref()
            .is_none_or(|tail| current.metadata().is_ok_and(|file| file.len() < tail.read));
        tail.iter_mut()
            .flat_map(|tail| tail.new_records(server))
            .for_each(|record| show(context, record));
        if is_rotated {
            tail = Tail::open(&current);
        }
    }
}

fn show(context: &Context, mut record: Json) {
    if context.json {
        return output::say(Value::Object(record));
    }
    let plain = |value: Value| {
        text::one_line(
            &value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned),
            2000,
        )
    };
    let [time, level, message] = ["timestamp", "level", "message"]
        .map(|key| record.shift_remove(key).map(plain).unwrap_or_default());
    let style = match level.as_str() {
        "ERROR" => BAD,
        "WARN" => DOUBTFUL,
        _ => PLAIN,
    };
    let fields: String = record
        .into_iter()
        .filter(|(_, value)| value != "")
        .map(|(key, value)| format!(" {key}={}", plain(value)))
        .collect();
    output::say_styled(&[
        (FAINT, &format!("{}Z ", text::head(&time, 23))),
        (style, &format!("{level:5} {message}")),
        (PLAIN, &fields),
    ]);
}
