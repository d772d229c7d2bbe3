//! `doctor`: looks for the known faults, and gives each one's cause and remedy. It needs no daemon.

use std::sync::Arc;

use futures::{StreamExt, stream};
use serde::Serialize;
use serde_json::json;

use super::output::{self, BAD, BOLD, DOUBTFUL, FAINT, GOOD, PLAIN};
use super::trial::Trial;
use super::{CliError, Context, Outcome};
use crate::base::{VERSION, limits, text};
use crate::catalog::name_in;
use crate::config::launch::LaunchError;
use crate::config::variables::VariableError;
use crate::config::{Config, Server};
use crate::daemon::Status;
use crate::downstream::{Listing, StartError};
use crate::editors::{CLIENTS, ClientFile, Entry, Locations, Request, Role, Survey};
use crate::embedding::missing_model;
use crate::ipc::ControlRequest;
use crate::platform;
use crate::secrets::scrub;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    subject: String,
    verdict: Verdict,
    finding: String,
    remedy: Option<String>,
}

impl Check {
    fn new(verdict: Verdict, subject: &str, finding: impl ToString) -> Self {
        Self {
            subject: subject.to_owned(),
            verdict,
            finding: text::one_line(&scrub(&finding.to_string()), 1500),
            remedy: None,
        }
    }

    fn mend(self, remedy: impl Into<String>) -> Self {
        Self {
            remedy: Some(remedy.into()),
            ..self
        }
    }

    fn show(&self) {
        let mark = match self.verdict {
            Verdict::Ok => (GOOD, "ok    "),
            Verdict::Warning => (DOUBTFUL, "warn  "),
            Verdict::Problem => (BAD, "FAIL  "),
        };
        output::say_styled(&[
            mark,
            (BOLD, &self.subject),
            (PLAIN, &format!(": {}", self.finding)),
        ]);
        self.remedy
            .iter()
            .for_each(|remedy| output::say_styled(&[(FAINT, "      remedy: "), (PLAIN, remedy)]));
    }
}

pub fn run(context: &Context) -> Outcome {
    let mut checks = Vec::new();
    let mut note = |check: Check| {
        (!context.json).then(|| check.show());
        checks.push(check);
    };
    // First, since using the home closes it.
    permissions(context).for_each(&mut note);
    daemon(context).into_iter().for_each(&mut note);
    let locations = Locations::of_command();
    bypassed_rules(context, &locations)
        .into_iter()
        .for_each(&mut note);
    let config = context.config();
    match &config {
        Err(error) => note(
            Check::new(Verdict::Problem, "config", error)
                .mend("correct the file; `mcp-router check` tests it"),
        ),
        Ok(config) => {
            let summary = Check::new(
                Verdict::Ok,
                "config",
                format!(
                    "{} has {}",
                    config.path.display(),
                    text::count(config.servers.len(), "server")
                ),
            );
            note(if config.servers.is_empty() {
                summary.mend("run `mcp-router init` or `mcp-router add`")
            } else {
                summary
            });
            config
                .warnings
                .iter()
                .for_each(|warning| note(Check::new(Verdict::Warning, "config", warning)));
            context.trial(async |trial| {
                model(context, config, trial)
                    .into_iter()
                    .for_each(&mut note);
                let mut servers = stream::iter(config.servers.values())
                    .map(|server| try_server(trial, server))
                    .buffered(limits::CONCURRENT_STARTS);
                while let Some(check) = servers.next().await {
                    note(check);
                }
                for file in CLIENTS
                    .iter()
                    .flat_map(|client| client.user_files(&locations, false))
                {
                    lost_router(trial, &file)
                        .await
                        .into_iter()
                        .for_each(&mut note);
                    editor(trial, config, &file)
                        .await
                        .into_iter()
                        .for_each(&mut note);
                }
            })?;
        }
    }
    let problems = checks
        .iter()
        .filter(|check| check.verdict == Verdict::Problem)
        .count();
    let system = format!("{} {}", std::env::consts::OS, std::env::consts::ARCH);
    context.print(
        &json!({ "version": VERSION, "system": system, "checks": checks }),
        || {
            output::say(format!(
                "\nmcp-router {VERSION} on {system}: {}",
                text::count(problems, "problem")
            ));
        },
    );
    config?;
    if problems == 0 {
        Ok(())
    } else {
        Err(CliError::Reported)
    }
}

fn permissions(context: &Context) -> impl Iterator<Item = Check> {
    let (root, config) = (context.home.root(), context.home.config());
    let private = ["secrets.json", "oauth.json", "http-token"]
        .map(|name| (root.join(name), "600"))
        .into_iter()
        .chain([(root.to_owned(), "700")]);
    let exposed = private
        .filter(|(path, _)| platform::is_open_to_others(path))
        .map(|(path, mode)| (path, "can read", mode));
    let writable = platform::is_writable_by_others(config).then(|| {
        (
            config.to_owned(),
            "can run commands as you by changing",
            "go-w",
        )
    });
    exposed
        .chain(writable)
        .collect::<Vec<_>>()
        .into_iter()
        .map(|(path, risk, mode)| {
            Check::new(
                Verdict::Problem,
                "permissions",
                format!("other users {risk} {}", path.display()),
            )
            .mend(format!("chmod {mode} {path:?}"))
        })
}

fn daemon(context: &Context) -> Vec<Check> {
    let status = match daemon_status(context) {
        Ok(Some(status)) => status,
        Ok(None) => {
            return vec![Check::new(
                Verdict::Ok,
                "daemon",
                "not running; it starts when it is needed",
            )];
        }
        Err(error) => {
            return vec![
                Check::new(Verdict::Problem, "daemon", error).mend("see `mcp-router logs`"),
            ];
        }
    };
    let mut checks = vec![match &status.http {
        Some(http) if !http.starts_with("http") => {
            Check::new(Verdict::Problem, "http", http).mend("correct `http` in the config")
        }
        _ => {
            let finding = format!(
                "version {} is running, with pid {}",
                status.version, status.pid
            );
            Check::new(Verdict::Ok, "daemon", finding)
        }
    }];
    for row in status
        .overview
        .servers
        .iter()
        .filter(|row| !row.kept_apart_by.is_empty())
    {
        let causes = row.kept_apart_by.join(", ");
        let finding = format!(
            "{} instances are running, kept apart by {causes}",
            row.instances
        );
        checks.push(Check::new(Verdict::Ok, &row.name, finding));
    }
    checks
}

fn daemon_status(context: &Context) -> Outcome<Option<Status>> {
    let Some(mut daemon) = context.running_daemon()? else {
        return Ok(None);
    };
    Ok(Some(daemon.control(ControlRequest::Status {})?))
}

/// Finds the clients' rules that name a server which is behind the meta-tools.
fn bypassed_rules(context: &Context, locations: &Locations) -> Vec<Check> {
    let mut checks = Vec::new();
    for client in CLIENTS {
        let files = client.files(locations, false);
        if files.is_empty() {
            continue;
        }
        let survey = Survey::plan(&context.home, locations, &files, Request::default());
        for (server, rule) in survey.bypassed_rules() {
            let finding =
                format!("{rule} does not apply to {server}, which is behind the meta-tools");
            let remedy = format!("mcp-router install {}", client.id);
            checks.push(Check::new(Verdict::Problem, client.name, finding).mend(remedy));
        }
    }
    checks
}

fn model(context: &Context, config: &Config, trial: &Trial) -> Option<Check> {
    let mut settings = config.settings.search.clone();
    settings.model = settings.model.map(|written| {
        trial
            .sources
            .expand(&written, config.folder())
            .unwrap_or(written)
    });
    let (folder, will_download) = missing_model(&settings, config.folder(), &context.home)?;
    let finding = format!(
        "the model is missing from {}, so only keywords are matched",
        folder.display()
    );
    Some(if will_download {
        Check::new(Verdict::Warning, "search", finding).mend(
            "the daemon downloads it; where Hugging Face is out of reach, set search.mirror or HF_ENDPOINT, or \
             a folder in search.model",
        )
    } else {
        Check::new(Verdict::Problem, "search", finding).mend(
            "put config.json, tokenizer.json and model.safetensors there, or remove search.model",
        )
    })
}

async fn try_server(trial: &Trial, server: &Arc<Server>) -> Check {
    let name = &server.name;
    if server.entry.disabled {
        return Check::new(Verdict::Ok, name, "disabled");
    }
    let launch = match trial.resolve(server).await {
        Ok(launch) => launch,
        Err(LaunchError::Variable(VariableError::NoWorkspace)) => {
            return Check::new(Verdict::Warning, name, "not tried, as it needs a workspace")
                .mend("run `mcp-router doctor` in a project folder");
        }
        Err(error) => return Check::new(Verdict::Problem, name, &error).mend(remedy(&error)),
    };
    match trial.start(server, &launch).await {
        Ok(Listing { tools, revision, mut warnings, .. }) => {
            warnings.extend(server.unknown_tool_warnings(|name| tools.iter().filter_map(|it| name_in(it)).any(|it| it == name)));
            let verdict = if warnings.is_empty() { Verdict::Ok } else { Verdict::Warning };
            warnings.insert(0, format!("{}, revision {}", text::count(tools.len(), "tool"), revision.as_str()));
            Check::new(verdict, name, warnings.join("; "))
        }
        Err(error @ StartError::NeedsAuth) => {
            Check::new(Verdict::Problem, name, error).mend(format!("mcp-router login {name}"))
        }
        Err(error) => {
            Check::new(Verdict::Problem, name, format!("no handshake: {error}")).mend(match &server.entry.url {
                Some(_) => "check its `url` and `headers`, and that the server is up",
                None => {
                    "run its command in a terminal, and check its `args` and `env`; give a slow one more \
                     timeouts.connectMs"
                }
            })
        }
    }
}

fn remedy(error: &LaunchError) -> String {
    match error {
        LaunchError::NoCommand { command, .. } if command == "npx" || command == "node" => {
            "install Node.js".into()
        }
        LaunchError::NoCommand { command, .. } if command == "uvx" || command == "uv" => {
            "install uv".into()
        }
        LaunchError::NoCommand { .. } | LaunchError::NotExecutable(_) => {
            "install it, or give its full path in `command`".into()
        }
        LaunchError::Variable(VariableError::Unset(name)) => format!(
            "export {name} in your shell's profile, or use ${{secret:{name}}} and `mcp-router secret set {name}`"
        ),
        LaunchError::Variable(VariableError::NoSecret(name)) => {
            format!("mcp-router secret set {name}")
        }
        _ => "correct its entry in the config".into(),
    }
}

/// An editor's entry for the router names a program that has since been moved or deleted.
async fn lost_router(trial: &Trial, file: &ClientFile) -> Option<Check> {
    let entry = file
        .entries()
        .ok()?
        .into_iter()
        .find(|entry| entry.role != Role::Server)?;
    let error = trial.resolve(&entry.server.ok()?).await.err()?;
    matches!(
        error,
        LaunchError::NoCommand { .. } | LaunchError::NotExecutable(_)
    )
    .then(|| {
        Check::new(
            Verdict::Problem,
            file.client.name,
            format!("cannot start the router: {error}"),
        )
        .mend(format!("mcp-router install {}", file.client.id))
    })
}

/// Counts the tools that an editor with a limit is offered, by starting the servers that it would start itself.
async fn editor(trial: &Trial, config: &Config, file: &ClientFile) -> Option<Check> {
    let (limit, subject) = (file.client.tool_limit?, file.client.name);
    let entries = match file.entries() {
        Ok(entries) => entries,
        Err(error) => return Some(Check::new(Verdict::Warning, subject, error)),
    };
    let count = async |entry: &Entry| {
        if entry.role == Role::Search {
            let expose = &config.settings.expose;
            return Some(
                if expose.tools.is_empty() {
                    5 + expose.top
                } else {
                    expose.max_tools
                }
                .min(expose.max_tools)
                .max(5),
            );
        }
        let server = match &entry.role {
            Role::Direct(name) => config.servers.get(name),
            _ => entry.server.as_ref().ok(),
        };
        let server = server.filter(|server| server.is_runnable())?;
        Some(
            trial
                .start(server, &trial.resolve(server).await.ok()?)
                .await
                .ok()?
                .tools
                .len(),
        )
    };
    let counts: Vec<_> = stream::iter(&entries)
        .map(count)
        .buffered(limits::CONCURRENT_STARTS)
        .collect()
        .await;
    let tools: usize = counts.into_iter().flatten().sum();
    let id = file.client.id;
    Some(if tools > limit {
        Check::new(
            Verdict::Problem,
            subject,
            format!("is offered {tools} tools, over its limit of {limit}"),
        )
        .mend(format!(
            "run `mcp-router import {id}` and `mcp-router install {id}`, or lower expose.maxTools"
        ))
    } else {
        Check::new(
            Verdict::Ok,
            subject,
            format!(
                "is offered {}, within its limit of {limit}",
                text::count(tools, "tool")
            ),
        )
    })
}
