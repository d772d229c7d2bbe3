//! `logs`: prints the daemon's log.

use std::time::Duration;

use serde_json::Value;

use super::output::{self, BAD, DOUBTFUL, FAINT, PLAIN};
use super::{Invocation, Outcome};
use crate::base::{Json, text};
use crate::reports::log::LogReader;

const POLL: Duration = Duration::from_millis(200);

pub fn run(invocation: &Invocation, server: Option<&str>, follow: bool, lines: usize) -> Outcome {
    let mut reader = LogReader::new(&invocation.home, server.map(str::to_owned));
    let records = reader.read_last(lines);
    if records.is_empty() && !follow {
        let subject = server
            .map(|name| format!(" about {name}"))
            .unwrap_or_default();
        output::complain("note", format!("nothing is logged{subject} yet"));
    }
    records
        .into_iter()
        .for_each(|record| show(invocation, record));
    if !follow {
        return Ok(());
    }
    loop {
        std::thread::sleep(POLL);
        for record in reader.read_new() {
            show(invocation, record);
        }
    }
}

fn show(invocation: &Invocation, mut record: Json) {
    if invocation.json {
        return output::json_line(&record);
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
