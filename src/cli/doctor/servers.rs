//! Starts each server once, and says why one fails.

use std::sync::Arc;

use super::check::{Check, Verdict};
use crate::base::text;
use crate::catalog::name_in;
use crate::cli::trial::Trial;
use crate::config::Server;
use crate::downstream::{Listing, StartError};
use crate::launch::LaunchError;
use crate::launch::variables::VariableError;

/// How a server's start went.
pub struct Attempt {
    pub check: Check,
    /// The names of the tools that it listed.
    pub tools: Vec<String>,
    pub needs_sign_in: bool,
}

impl From<Check> for Attempt {
    fn from(check: Check) -> Self {
        Self {
            check,
            tools: Vec::new(),
            needs_sign_in: false,
        }
    }
}

/// Starts a server, and reports its tools or its failure.
pub async fn try_server(trial: &Trial, server: &Arc<Server>) -> Attempt {
    let name = &server.name;
    if server.entry.disabled {
        return Check::new(Verdict::Ok, name, "disabled").into();
    }
    let launch = match trial.resolve(server).await {
        Ok(launch) => launch,
        Err(LaunchError::Variable(VariableError::NoWorkspace)) => {
            let check = Check::new(Verdict::Warning, name, "not tried, as it needs a workspace");
            return check
                .with_remedy("run `mcp-router doctor` in a project folder")
                .into();
        }
        Err(error) => {
            return Check::new(Verdict::Problem, name, &error)
                .with_remedy(launch_remedy(&error))
                .into();
        }
    };
    // Some servers end whoever holds their port, so none is started beside a live copy.
    if let Some(row) = trial.running_row(server) {
        let verdict = if row.detail.is_empty() {
            Verdict::Ok
        } else {
            Verdict::Warning
        };
        let facts = format!(
            "{}, running; {}",
            text::count(row.tools, "tool"),
            row.remarks()
        );
        return Check::new(verdict, name, facts.trim_end_matches("; ")).into();
    }
    if trial.runs_elsewhere(&launch) {
        return Check::new(
            Verdict::Ok,
            name,
            "not tried, as a copy runs outside the router",
        )
        .into();
    }
    match trial.start(server, &launch).await {
        Ok(listing) => {
            let names = listing.tools.iter().filter_map(|tool| name_in(tool));
            let tools = Vec::from_iter(names.map(String::from));
            Attempt {
                check: describe_listing(server, &listing, &tools),
                tools,
                needs_sign_in: false,
            }
        }
        Err(error @ StartError::NeedsAuth) => {
            let check = Check::new(Verdict::Problem, name, error);
            Attempt {
                needs_sign_in: true,
                ..check.with_remedy(format!("mcp-router login {name}")).into()
            }
        }
        Err(error) => {
            let check = Check::new(Verdict::Problem, name, format!("no handshake: {error}"));
            check.with_remedy(handshake_remedy(server)).into()
        }
    }
}

fn describe_listing(server: &Server, listing: &Listing, tools: &[String]) -> Check {
    let is_tool = |name: &str| tools.iter().any(|tool| tool == name);
    let count = text::count(tools.len(), "tool");
    let mut facts = format!("{count}, revision {}", listing.revision.as_str());
    if let Some(grants) = server.entry.grants() {
        facts += &format!(", {grants}");
    }
    let mut remarks = vec![facts];
    remarks.extend(listing.warnings.iter().map(ToString::to_string));
    remarks.extend(
        server
            .unknown_tool_warnings(is_tool)
            .iter()
            .map(ToString::to_string),
    );
    let verdict = if remarks.len() == 1 {
        Verdict::Ok
    } else {
        Verdict::Warning
    };
    Check::new(verdict, &server.name, remarks.join("; "))
}

fn handshake_remedy(server: &Server) -> &'static str {
    if server.entry.url.is_some() {
        return "check its `url` and `headers`, and that the server is up";
    }
    if let Some(grants) = server.entry.grants() {
        return if grants.network {
            "check its `args` and `env`, and that its `sandbox` grants the files that it needs"
        } else {
            "check that its `sandbox` grants the files that it needs; npx and uvx need \
             \"network\": true until they have fetched the package"
        };
    }
    "run its command in a terminal, and check its `args` and `env`; give a slow one more \
     timeouts.connectMs"
}

fn launch_remedy(error: &LaunchError) -> String {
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
            "export {name} in your shell's profile, or use ${{secret:{name}}} and `mcp-router \
             secret set {name}`"
        ),
        LaunchError::Variable(VariableError::NoSecret(name)) => {
            format!("mcp-router secret set {name}")
        }
        _ => "correct its entry in the config".into(),
    }
}
