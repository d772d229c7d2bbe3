//! Checks the router itself: its files' permissions, its daemon, its config and its model.

use super::check::{Check, Verdict};
use crate::base::{Json, text};
use crate::cli::trial::Trial;
use crate::cli::{Invocation, Outcome};
use crate::config::Config;
use crate::config::OnChange;
use crate::daemon::Status;
use crate::embedding::missing_model;
use crate::ipc::ControlRequest;
use crate::platform;
use crate::secrets::Vault;

/// Finds the files that other users can read or change.
pub fn permissions(invocation: &Invocation) -> Vec<Check> {
    let root = invocation.home.root();
    let config = invocation.home.config();
    let private = [
        (root.join("secrets.json"), "600"),
        (root.join("oauth.json"), "600"),
        (root.join("http-token"), "600"),
        (root.to_owned(), "700"),
    ];
    let mut exposed = Vec::new();
    for (path, mode) in private {
        if platform::is_open_to_others(&path) {
            exposed.push((path, "can read", mode));
        }
    }
    if platform::is_writable_by_others(config) {
        let risk = "can run commands as you by changing";
        exposed.push((config.to_owned(), risk, "go-w"));
    }
    let mut checks = Vec::new();
    for (path, risk, mode) in exposed {
        let finding = format!("other users {risk} {}", path.display());
        let check = Check::new(Verdict::Problem, "permissions", finding);
        checks.push(check.with_remedy(format!("chmod {mode} {path:?}")));
    }
    checks
}

/// Finds the router's own files that are damaged.
pub fn stores(invocation: &Invocation) -> Vec<Check> {
    let home = &invocation.home;
    let mut checks = Vec::new();
    for (vault, again) in [
        (Vault::secrets(home), "secret set NAME"),
        (Vault::sign_ins(home), "login SERVER"),
    ] {
        if let Err(error) = vault.names() {
            let remedy =
                format!("correct the file, or delete it and run `mcp-router {again}` again");
            checks.push(Check::new(Verdict::Problem, "credentials", error).with_remedy(remedy));
        }
    }
    checks
}

/// Reports the tools that `trust.onChange` has blocked.
pub fn blocked_tools(invocation: &Invocation, config: &Config) -> Option<Check> {
    if config.settings.trust.on_change != OnChange::Block {
        return None;
    }
    let mut daemon = invocation.current_daemon().ok()??;
    let reply: Json = daemon.control(ControlRequest::Changes {}).ok()?;
    let count = reply.get("changes")?.as_array()?.len();
    (count > 0).then(|| {
        let finding = format!(
            "{} blocked, having changed or lost the approval to a corrupt router.db",
            text::count(count, "tool")
        );
        Check::new(Verdict::Problem, "tools", finding).with_remedy("mcp-router approve")
    })
}

/// Says whether the daemon runs, and what keeps its servers' instances apart.
pub fn daemon(invocation: &Invocation) -> Vec<Check> {
    let status = match daemon_status(invocation) {
        Ok(Some(status)) => status,
        Ok(None) => {
            let finding = "not running; it starts when it is needed";
            return vec![Check::new(Verdict::Ok, "daemon", finding)];
        }
        Err(error) => {
            let check = Check::new(Verdict::Problem, "daemon", error);
            return vec![check.with_remedy("see `mcp-router logs`")];
        }
    };
    let mut checks = vec![running_daemon(&status)];
    for row in &status.overview.servers {
        if !row.kept_apart_by.is_empty() {
            let count = row.instances;
            let causes = row.kept_apart_by.join(", and by ");
            let finding = format!("{count} instances are running, kept apart by {causes}");
            checks.push(Check::new(Verdict::Ok, &row.name, finding));
        }
    }
    checks
}

fn daemon_status(invocation: &Invocation) -> Outcome<Option<Status>> {
    let Some(mut daemon) = invocation.running_daemon()? else {
        return Ok(None);
    };
    Ok(Some(daemon.control(ControlRequest::Status {})?))
}

fn running_daemon(status: &Status) -> Check {
    if let Some(http) = &status.http
        && !http.starts_with("http")
    {
        let check = Check::new(Verdict::Problem, "http", http);
        return check.with_remedy("correct `http` in the config");
    }
    let version = &status.version;
    let finding = format!("version {version} is running, with pid {}", status.pid);
    Check::new(Verdict::Ok, "daemon", finding)
}

/// Reports the config's error, or else its size and its warnings.
pub fn config(loaded: &Outcome<Config>) -> Vec<Check> {
    let config = match loaded {
        Ok(config) => config,
        Err(error) => {
            let check = Check::new(Verdict::Problem, "config", error);
            return vec![check.with_remedy("correct the file; `mcp-router check` tests it")];
        }
    };
    let servers = text::count(config.servers.len(), "server");
    let finding = format!("{} has {servers}", config.path.display());
    let mut summary = Check::new(Verdict::Ok, "config", finding);
    if config.servers.is_empty() {
        summary = summary.with_remedy("run `mcp-router init` or `mcp-router add`");
    }
    let mut checks = vec![summary];
    for warning in &config.warnings {
        checks.push(Check::new(Verdict::Warning, "config", warning));
    }
    checks
}

/// Reports the search model if it is missing.
pub fn model(invocation: &Invocation, config: &Config, trial: &Trial) -> Option<Check> {
    let mut settings = config.settings.search.clone();
    if let Some(written) = &settings.model
        && let Ok(expanded) = trial.sources.expand(written, config.folder())
    {
        settings.model = Some(expanded);
    }
    let (folder, will_download) = missing_model(&settings, config.folder(), &invocation.home)?;
    let folder = folder.display();
    let finding = format!("the model is missing from {folder}, so only keywords are matched");
    Some(if will_download {
        Check::new(Verdict::Warning, "search", finding).with_remedy(
            "the daemon downloads it; where Hugging Face is out of reach, set search.mirror or \
             HF_ENDPOINT, or a folder in search.model",
        )
    } else {
        Check::new(Verdict::Problem, "search", finding).with_remedy(
            "put config.json, tokenizer.json and model.safetensors there, or remove search.model",
        )
    })
}
