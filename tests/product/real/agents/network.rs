//! Keeps the agents off the network.

use std::process::Command;

use crate::support::*;

const IS_ISOLATED: &str = "MCP_ROUTER_TEST_IS_ISOLATED";

/// Runs the calling test again, in a network namespace that has only loopback, and `test` there.
pub fn with_loopback_only(test: impl FnOnce()) {
    if std::env::var_os(IS_ISOLATED).is_some() {
        return test();
    }
    let thread = std::thread::current();
    let mut command = Command::new("unshare");
    command
        .args(["--map-root-user", "--net"])
        .args([
            "sh",
            "-c",
            r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#,
            "sh",
        ])
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", thread.name().unwrap()])
        .env(IS_ISOLATED, "1");
    assert_has(&Ran::of(&mut command, "").ok(), &["1 passed"]);
}
