//! `run`: the shim of a server that stays defined in its client's file.

use std::path::{Path, PathBuf};

use super::arguments::Run;
use super::{CliError, Outcome};
use crate::base::home::Home;
use crate::base::{Env, current_env};
use crate::config::facts::Facts;
use crate::config::{Package, Wrapped, check_name};
use crate::ipc::{self, EntryOptions, Hello};
use crate::session::WrappedCommand;
use crate::{clients, launch, platform};

const HOME_VARIABLE: &str = if cfg!(windows) { "USERPROFILE" } else { "HOME" };

pub fn run(run: Run, config: Option<PathBuf>) -> Outcome {
    let package = Package::of(&run.command);
    let name = run
        .name
        .unwrap_or_else(|| package.portable_name().replace(':', "-"));
    check_name(&name).map_err(|problem| CliError::Usage(format!("--name: {problem}")))?;
    let client = run.client.map(clients::checked_client_id).transpose()?;
    let client_name = client
        .as_deref()
        .and_then(|id| clients::client_named(id).ok());
    let server = Wrapped {
        name: name.clone(),
        package,
        client: client_name.map(|it| it.name.to_owned()),
        facts: Facts::of_command(&run.command, |name| std::env::var_os(name).is_some()),
        options: run.options,
    };
    let entry = EntryOptions {
        direct: Some(name),
        waits: run.wait,
        client,
        has_read_only_tool: false,
        wrapped: Some(WrappedCommand {
            server,
            words: run.command.into(),
        }),
    };
    let hello = Hello::of_wrapper(current_env(), entry);
    adopt_routers_environment(run.home.as_deref());
    ipc::shim::run(&Home::locate(config)?, &std::env::current_exe()?, hello);
    Ok(())
}

/// Drops the variables that the entry may have set for its server, so that they neither choose the
/// router's config nor reach a daemon that this process starts.
fn adopt_routers_environment(router_home: Option<&Path>) {
    let mut env = launch::for_router(current_env());
    let has_router = |home: &Path| home.join(Home::DEFAULT_NAME).is_dir();
    let users_home = match router_home {
        Some(named) => {
            env.remove("MCP_ROUTER_CONFIG");
            env.insert(
                "MCP_ROUTER_HOME".into(),
                named.to_string_lossy().into_owned(),
            );
            named
                .parent()
                .filter(|_| named.ends_with(Home::DEFAULT_NAME))
                .map(Path::to_owned)
        }
        None if env.contains_key("MCP_ROUTER_HOME")
            || std::env::home_dir().is_some_and(|it| has_router(&it)) =>
        {
            None
        }
        None => account_home().filter(|it| has_router(it)),
    };
    if let Some(home) = users_home {
        env.insert(HOME_VARIABLE.into(), home.to_string_lossy().into_owned());
    }
    platform::replace_environment(&env);
}

/// Asks the system for the user's home, which it does when no variable names one.
fn account_home() -> Option<PathBuf> {
    platform::replace_environment(&Env::new());
    std::env::home_dir()
}
