//! `restart`, `stop` and `dashboard`.

use serde_json::json;

use super::arguments::Browser;
use super::{Invocation, Outcome, output, terminal};
use crate::base::Json;
use crate::ipc::{self, ControlRequest, Stopped};
use crate::wire;

pub fn restart(invocation: &Invocation, server: &str) -> Outcome {
    let request = ControlRequest::Restart {
        server: server.to_owned(),
        if_running: false,
    };
    invocation.connect()?.control::<Json>(request)?;
    output::say(format!("Restarted {server}."));
    invocation.report_change(&json!({ "restarted": server }));
    Ok(())
}

pub fn stop(invocation: &Invocation) -> Outcome {
    let (pid, message) = match ipc::stop(&invocation.home)? {
        Some(Stopped::Gently(pid)) => (Some(pid), format!("Stopped the daemon (pid {pid}).")),
        Some(Stopped::ByForce(pid)) => (
            Some(pid),
            format!("Killed the daemon (pid {pid}), which did not answer."),
        ),
        None => (None, "No daemon is running.".to_owned()),
    };
    output::say(message);
    invocation.report_change(&json!({ "stopped": pid.is_some(), "pid": pid }));
    Ok(())
}

pub fn dashboard(invocation: &Invocation, browser: Browser) -> Outcome {
    let link = invocation
        .connect()?
        .control(ControlRequest::Dashboard {})?;
    let url = wire::str_field(&link, "url").unwrap_or_default();
    invocation.print(&link, || output::say(url));
    terminal::open_in_browser(url, browser);
    Ok(())
}
