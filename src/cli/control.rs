//! `ps`, `restart`, `kill`, `stop` and `dashboard`.

use serde_json::json;

use super::arguments::Browser;
use super::{Invocation, Outcome, output, terminal};
use crate::base::Json;
use crate::ipc::{self, ControlRequest, Stopped};
use crate::reports::instances::InstanceRow;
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

#[derive(Default, serde::Serialize, serde::Deserialize)]
struct Instances {
    instances: Vec<InstanceRow>,
}

pub fn ps(invocation: &Invocation) -> Outcome {
    let list: Instances = match invocation.current_daemon()? {
        Some(mut daemon) => daemon.control(ControlRequest::Instances {})?,
        None => Instances::default(),
    };
    invocation.print(&list, || match &list.instances[..] {
        [] => output::say("No server is running."),
        rows => output::table(
            &["ID", "SERVER", "PID", "CLIENT", "PROJECT", "MB", "DOING"],
            rows.iter().map(|row| (output::PLAIN, cells(row))).collect(),
        ),
    });
    Ok(())
}

fn cells(row: &InstanceRow) -> Vec<String> {
    let span = |seconds: u64| {
        format!(
            "{:#}",
            jiff::SignedDuration::from_secs(seconds.cast_signed())
        )
    };
    let doing = match &row.calls[..] {
        [] if row.is_starting => "starting".to_owned(),
        [] => format!("idle for {}", span(row.idle_seconds)),
        [call] => format!("{} for {}", call.tool, span(call.seconds)),
        [call, more @ ..] => format!(
            "{} for {}, and {} more",
            call.tool,
            span(call.seconds),
            more.len()
        ),
    };
    let client = row.client.as_ref().map(|it| {
        if row.is_shared {
            format!("{it} (shared)")
        } else {
            it.clone()
        }
    });
    let optional = [
        row.pid.map(|it| it.to_string()),
        client,
        row.project.clone(),
        row.memory_mb.map(|it| it.to_string()),
    ];
    let optional = optional.map(|cell| cell.unwrap_or_else(|| "-".into()));
    [
        &[row.id.to_string(), row.server.clone()],
        &optional[..],
        &[doing],
    ]
    .concat()
}

pub fn kill(invocation: &Invocation, target: &str) -> Outcome {
    invocation
        .connect()?
        .control::<Json>(ControlRequest::Kill {
            target: target.to_owned(),
        })?;
    output::say(format!("Stopped {target}."));
    invocation.report_change(&json!({ "killed": target }));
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
