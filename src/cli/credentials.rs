//! `secret`, `login` and `logout`.

use std::io::IsTerminal;
use std::sync::Arc;

use serde_json::json;

use super::arguments::{Browser, SecretCommand};
use super::{CliError, Invocation, Outcome, output, terminal};
use crate::base::{Json, files};
use crate::config::Server;
use crate::config::edit::EditError;
use crate::ipc::ControlRequest;
use crate::launch::{Launch, Remote, Target};
use crate::oauth::{self, PendingSignIn};
use crate::secrets::{Secret, Vault, is_name_character};

pub fn secret(invocation: &Invocation, command: SecretCommand) -> Outcome {
    invocation.home.create()?;
    let vault = Vault::secrets(&invocation.home);
    let name = match command {
        SecretCommand::List => {
            let names = vault.names()?;
            invocation.print(&names, || names.iter().for_each(output::say));
            return Ok(());
        }
        SecretCommand::Set { name } => {
            if name.is_empty() || !name.chars().all(is_name_character) {
                return Err(CliError::Usage(
                    "a secret's name takes letters, digits and _ - . /; \
                     its value is asked for, or read from stdin"
                        .into(),
                ));
            }
            vault.set(&name, &read_secret(&name)?)?;
            output::say(format!("Stored. In the config, write ${{secret:{name}}}"));
            invocation.report_change(&json!({ "stored": name }));
            name
        }
        SecretCommand::Remove { name } if vault.remove(&name)? => {
            output::say(format!("Removed {name}."));
            invocation.report_change(&json!({ "removed": name }));
            name
        }
        SecretCommand::Remove { name } => {
            return Err(CliError::Failed(format!(
                "there is no secret named `{name}`"
            )));
        }
    };
    invocation.tell_daemon(ControlRequest::Reload {})?;
    // A secret is part of how a server is started, so this is an edit of those that name it.
    let servers = invocation.config().map(|it| it.servers).unwrap_or_default();
    let mut users = servers
        .values()
        .filter(|server| server.entry.names_secret(&name));
    users.try_for_each(|server| renew(invocation, &server.name))
}

fn read_secret(name: &str) -> Outcome<Secret> {
    let stdin = std::io::stdin();
    let value = if stdin.is_terminal() {
        rpassword::prompt_password(format!("Value of {name}: "))?
    } else {
        files::decode(stdin)?
    };
    match value.trim_end_matches(['\r', '\n']) {
        "" => Err(CliError::Usage(
            "the value is empty, so nothing was stored".into(),
        )),
        value => Ok(Secret::new(value.to_owned())),
    }
}

fn server_named(invocation: &Invocation, name: &str) -> Outcome<Arc<Server>> {
    Ok(invocation
        .config()?
        .servers
        .get(name)
        .cloned()
        .ok_or_else(|| EditError::Missing(name.to_owned()))?)
}

fn remote_of<'a>(launch: &'a Launch, name: &str) -> Outcome<&'a Remote> {
    match &launch.target {
        Target::Remote(remote) => Ok(remote.expose()),
        Target::Local(_) => Err(CliError::Usage(format!(
            "{name} is a local server; only one with a `url` has a sign-in"
        ))),
    }
}

pub fn login(invocation: &Invocation, name: &str, browser: Browser) -> Outcome {
    sign_in_to(invocation, name, browser)?;
    invocation.report_change(&json!({ "signed_in": name }));
    Ok(())
}

/// Signs the user in to a server. For one with client credentials, it only tries those.
pub fn sign_in_to(invocation: &Invocation, name: &str, browser: Browser) -> Outcome {
    let server = server_named(invocation, name)?;
    let message = invocation.trial(async |trial| -> Outcome<String> {
        let launch = trial.resolve(&server).await?;
        let remote = remote_of(&launch, name)?;
        // Its refusal names the issuer and the scopes.
        let started = trial.start(&server, &launch).await;
        if remote.oauth.uses_client_credentials() {
            started.map_err(|error| CliError::Failed(format!("{name}: {error}")))?;
            return Ok(format!("{name} needs no login: it has client credentials."));
        }
        sign_in(invocation, remote, browser).await?;
        Ok(format!("Signed in to {name}."))
    })??;
    output::say(message);
    renew(invocation, name)
}

async fn sign_in(invocation: &Invocation, remote: &Remote, browser: Browser) -> Outcome {
    let pending = PendingSignIn::begin(&invocation.home, remote).await?;
    for warning in &pending.warnings {
        output::complain("warning", warning);
    }
    output::say(format!("Sign in at:\n{}", pending.authorization_url));
    terminal::open_in_browser(&pending.authorization_url, browser);
    Ok(pending.finish().await?)
}

pub fn logout(invocation: &Invocation, name: &str) -> Outcome {
    let server = server_named(invocation, name)?;
    let launch = invocation.trial(async |trial| trial.resolve(&server).await)??;
    let was_signed_in = oauth::sign_out(&invocation.home, remote_of(&launch, name)?)?;
    output::say(if was_signed_in {
        format!("Signed out of {name}.")
    } else {
        format!("There was no sign-in to {name}.")
    });
    invocation.report_change(&json!({ "signed_out": name, "was_signed_in": was_signed_in }));
    renew(invocation, name)
}

/// A running instance has the earlier token, or has given up for lack of one.
fn renew(invocation: &Invocation, name: &str) -> Outcome {
    if let Some(mut daemon) = invocation.running_daemon()? {
        // After a logout it is meant to fail.
        let _ = daemon.control::<Json>(ControlRequest::Restart {
            server: name.to_owned(),
            if_running: true,
        });
    }
    Ok(())
}
