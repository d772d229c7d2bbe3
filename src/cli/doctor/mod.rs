//! `doctor`: looks for the known faults, and gives each one's cause and remedy. It needs no daemon.

mod check;
mod clients;
mod router;
mod servers;

use check::Check;
pub use check::Verdict;
use futures::{StreamExt, stream};
use serde_json::json;
pub use servers::{Attempt, try_server};

use super::trial::Trial;
use super::{CliError, Invocation, Outcome, output};
use crate::base::{VERSION, limits, text};
use crate::clients::{Locations, survey_all};
use crate::config::Config;

/// The checks so far. Each is shown as it comes, unless the report is to be JSON.
struct Report {
    checks: Vec<Check>,
    is_json: bool,
}

impl Report {
    fn add(&mut self, checks: impl IntoIterator<Item = Check>) {
        for check in checks {
            if !self.is_json {
                check.show();
            }
            self.checks.push(check);
        }
    }
}

/// Runs every check, and fails if one finds a problem.
pub fn run(invocation: &Invocation) -> Outcome {
    let mut report = Report {
        checks: Vec::new(),
        is_json: invocation.json,
    };
    // First, since using the home closes it.
    report.add(router::permissions(invocation));
    report.add(router::daemon(invocation));
    report.add(router::stores(invocation));
    let config = invocation.config();
    report.add(router::config(&config));
    if let Ok(config) = &config {
        report.add(router::blocked_tools(invocation, config));
        invocation
            .trial(async |trial| try_everything(invocation, config, trial, &mut report).await)?;
    }

    let checks = report.checks;
    let is_problem = |check: &&Check| check.verdict == Verdict::Problem;
    let problems = checks.iter().filter(is_problem).count();
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    let whole = json!({ "version": VERSION, "system": system, "checks": checks });
    invocation.print(&whole, || {
        let problems = text::count(problems, "problem");
        output::say(format!("\nmcp-router {VERSION} on {system}: {problems}"));
    });
    config?;
    if problems > 0 {
        return Err(CliError::Reported);
    }
    Ok(())
}

/// Runs the checks that need a valid config.
async fn try_everything(
    invocation: &Invocation,
    config: &Config,
    trial: &Trial,
    report: &mut Report,
) {
    report.add(router::model(invocation, config, trial));
    let surveys = survey_all(&invocation.home, &Locations::of_command());
    let wrapped = Vec::from_iter(
        surveys
            .iter()
            .flat_map(|survey| survey.wrapped_servers(|it| it.wrapper.is_some())),
    );
    let mut seen = std::collections::HashSet::new();
    let servers = config
        .servers
        .values()
        .chain(&wrapped)
        .filter(|it| seen.insert((&it.name, it.entry.words())));
    let mut tried = stream::iter(servers)
        .map(|server| servers::try_server(trial, server))
        .buffered(limits::CONCURRENT_STARTS);
    while let Some(attempt) = tried.next().await {
        report.add([attempt.check]);
    }
    for survey in surveys {
        report.add(clients::check(trial, config, &survey).await);
    }
}
