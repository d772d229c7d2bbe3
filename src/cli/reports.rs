//! `status`, `servers`, `stats` and `check`.

use serde_json::json;

use super::connection::{Awaited, wait_until_ready};
use super::output::{self, BAD, BOLD, DOUBTFUL, FAINT, GOOD, PLAIN};
use super::{CliError, Invocation, Outcome};
use crate::base::{Json, text};
use crate::config::credentials::masked;
use crate::daemon::Status;
use crate::ipc::ControlRequest;
use crate::reports::servers::ServerList;
use crate::reports::usage::{ServerUsage, TOP_TOOLS};
use crate::reports::usage::{Usage, UsageRequest};
use crate::secrets::scrub;
use crate::session::ServerState;
use crate::stats::Step;

pub fn status(invocation: &Invocation) -> Outcome {
    let Some(mut daemon) = invocation.running_daemon()? else {
        invocation.print(
            &json!({ "running": false, "socket": invocation.home.endpoint() }),
            || output::say("No daemon is running."),
        );
        return Err(CliError::Reported);
    };
    let status: Status = daemon.control(ControlRequest::Status {})?;
    invocation.print(&status, || {
        let Status {
            pid,
            version,
            socket,
            clients,
            uptime_seconds,
            config,
            http,
            overview,
        } = &status;
        let uptime = jiff::SignedDuration::from_secs(uptime_seconds.cast_signed());
        output::say_styled(&[
            (GOOD, "Running"),
            (
                PLAIN,
                &format!(
                    ": version {version}, pid {pid}, up {uptime:#}, {}",
                    text::count(*clients, "client")
                ),
            ),
        ]);
        output::say(format!(
            "{}\nconfig: {}\nsocket: {}",
            overview.header(),
            config.display(),
            socket.display()
        ));
        http.iter()
            .for_each(|http| output::say(format!("http:   {http}")));
        show_notices(overview);
    });
    Ok(())
}

fn show_notices(list: &ServerList) {
    list.notices
        .iter()
        .for_each(|notice| output::say_styled(&[(DOUBTFUL, notice)]));
}

pub fn servers(invocation: &Invocation, only: Option<&str>) -> Outcome {
    let list = wait_until_ready(&mut invocation.connect()?, only, Awaited::Servers)?;
    invocation.print(&list, || show_servers(&list));
    Ok(())
}

pub fn show_servers(list: &ServerList) {
    output::say(list.header());
    let rows = list.servers.iter().map(|row| {
        let style = match row.state {
            ServerState::Failed => BAD,
            ServerState::Backoff | ServerState::NeedsAuth | ServerState::Starting => DOUBTFUL,
            ServerState::Ready | ServerState::Idle => PLAIN,
            ServerState::Disabled => FAINT,
        };
        (
            style,
            vec![
                row.name.clone(),
                row.transport.clone(),
                row.state.to_string(),
                row.tools.to_string(),
                row.remarks(),
            ],
        )
    });
    if !list.servers.is_empty() {
        output::table(
            &["SERVER", "TRANSPORT", "STATE", "TOOLS", "DETAIL"],
            rows.collect(),
        );
    }
    list.servers
        .iter()
        .filter_map(|row| row.instructions.as_ref())
        .for_each(|own| output::say(format!("\n{own}")));
    show_notices(list);
}

fn sparkline(timeline: &[Step]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let peak = timeline.iter().map(|step| step.calls).max().unwrap_or(0);
    timeline
        .iter()
        .map(|step| {
            if step.calls > 0 {
                BARS[(step.calls * 7 / peak) as usize]
            } else {
                '·'
            }
        })
        .collect()
}

pub fn stats(invocation: &Invocation, since: Option<String>, server: Option<String>) -> Outcome {
    let period = since.as_ref().map_or_else(
        || "the last 24h".to_owned(),
        |since| format!("since {since}"),
    );
    let mut daemon = invocation.connect()?;
    wait_until_ready(&mut daemon, None, Awaited::Servers)?;
    let usage: Usage = daemon.control(ControlRequest::Usage(UsageRequest { since, server }))?;
    invocation.print(&usage, || {
        output::say(usage.totals());
        output::say(usage.savings.line());
        output::say_styled(&[
            (PLAIN, &format!("Calls, {period}: ")),
            (GOOD, &sparkline(&usage.timeline)),
        ]);
        if !usage.servers.is_empty() {
            let row = |it: &ServerUsage| {
                (
                    if it.calls == 0 { FAINT } else { PLAIN },
                    vec![
                        it.server.clone(),
                        it.calls.to_string(),
                        it.errors.to_string(),
                    ],
                )
            };
            output::say("");
            output::table(
                &["SERVER", "CALLS", "ERRORS"],
                usage.servers.iter().map(row).collect(),
            );
        }
        if !usage.top_tools.is_empty() {
            let rows = usage.top_tools.iter().take(TOP_TOOLS).map(|tool| {
                let counts = [tool.calls, tool.errors, tool.search_hits, tool.schema_views]
                    .map(|count| count.to_string());
                (
                    PLAIN,
                    [tool.tool_id.clone()]
                        .into_iter()
                        .chain(counts)
                        .chain([format!("{:.1}", tool.mean_ms)])
                        .collect(),
                )
            });
            output::say("");
            output::table(
                &["TOOL", "CALLS", "ERRORS", "HITS", "SCHEMA VIEWS", "MEAN MS"],
                rows.collect(),
            );
        }
        if usage.unknown_calls > 0 {
            let ids = Vec::from_iter(usage.unknown_ids.iter().map(|id| id.tool_id.as_str()));
            output::say_styled(&[
                (
                    BOLD,
                    &format!("\nCalls of unknown tools: {}", usage.unknown_calls),
                ),
                (
                    FAINT,
                    &format!("  {}", text::one_line(&ids.join(", "), 400)),
                ),
            ]);
        }
        let named = &usage.never_used_ids[..usage.never_used_ids.len().min(10)];
        let more = if usage.never_used > named.len() {
            ", …"
        } else {
            ""
        };
        output::say_styled(&[
            (BOLD, &format!("\nTools never used: {}", usage.never_used)),
            (FAINT, &format!("  {}{more}", named.join(", "))),
        ]);
        if !usage.fruitless_searches.is_empty() {
            output::say_styled(&[(BOLD, "\nSearches that led to no call:")]);
        }
        usage
            .fruitless_searches
            .iter()
            .filter_map(|search| search.query.as_ref())
            .for_each(|query| output::say(format!("  {}", text::one_line(query, 100))));
    });
    Ok(())
}

pub fn check(invocation: &Invocation) -> Outcome {
    let config = invocation.config()?;
    let faults: Vec<_> = config
        .servers
        .values()
        .filter(|server| !server.entry.disabled)
        .filter_map(|server| Some(server.fault.as_ref()?.to_string()))
        .collect();
    let warnings: Vec<_> = config
        .warnings
        .iter()
        .map(|warning| scrub(&warning.to_string()).into_owned())
        .collect();
    warnings
        .iter()
        .for_each(|warning| output::complain("warning", warning));
    faults
        .iter()
        .for_each(|fault| output::complain("error", scrub(fault)));
    let servers: Json = config
        .servers
        .iter()
        .map(|(name, server)| (name.clone(), masked(&server.entry).into()))
        .collect();
    invocation.print(&json!({ "servers": servers }), || {
        let existence = if config.path.exists() {
            ""
        } else {
            " (no file yet; `mcp-router init` or `mcp-router add` makes it)"
        };
        output::say(format!(
            "{}: {}{existence}",
            config.path.display(),
            text::count(servers.len(), "server")
        ));
    });
    if faults.is_empty() {
        let http = &config.settings.http;
        let unguarded = http
            .listen
            .and_then(|address| crate::http::check_exposure(http, address.0).err());
        unguarded.map_or(Ok(()), |error| {
            Err(CliError::Usage(format!("http: {error}")))
        })
    } else {
        Err(CliError::Usage(format!(
            "{} cannot run",
            text::count(faults.len(), "server")
        )))
    }
}
