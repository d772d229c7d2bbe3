//! The daemon's log, as the `logs` command shows it.

use crate::support::*;

/// A home whose log has one call to `a`, and what `a` wrote to stderr during it.
fn logged_call() -> Scratch {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    window.ok("a::act", json!({ "steps": [{ "stderr": "a remark" }] }));
    eventually("the log has the call and the server's stderr", || {
        let log = scratch.run(&["logs", "a"]).ok();
        log.contains("a remark") && log.contains("outcome=ok")
    });
    scratch
}

#[test]
fn the_records_of_one_call_share_a_request_number() {
    let scratch = logged_call();
    let log = scratch.run(&["logs", "--json"]).ok();
    let records: Vec<_> = log.lines().map(parsed).collect();
    let request_of = |message| {
        let record = records.iter().find(|record| record["message"] == message);
        &record.unwrap()["request"]
    };
    assert!(request_of("sent").is_u64(), "{log}");
    assert_eq!(request_of("sent"), request_of("call"), "{log}");
}

#[test]
fn a_servers_log_has_only_its_own_records() {
    let scratch = logged_call();
    assert_eq!(scratch.run(&["logs", "b"]).ok(), "");
}
