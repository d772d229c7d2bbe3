//! Parses the command line, and runs its command.

use std::cell::RefCell;
use std::io::{self, IsTerminal};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::arguments::{self, Arguments, Command};
use super::{
    CliError, Invocation, Outcome, add, approve, config_edits, control, credentials, doctor,
    history, logs, output, pending, registry, reports, setup, sql, tools,
};
use crate::base::home::Home;
use crate::config;
use crate::ipc::{self, Hello, Keeper};
use crate::{clients, daemon, platform};

/// Runs the command line of this process.
pub fn run() -> ExitCode {
    if let Some(status) = crate::launch::launcher::stand_in_for_shell() {
        return ExitCode::from(u8::try_from(status).unwrap_or(1));
    }
    platform::complete_environment();
    execute(Arguments::parse()).map_or_else(CliError::report, |()| ExitCode::SUCCESS)
}

fn execute(
    Arguments {
        config,
        json,
        command,
    }: Arguments,
) -> Outcome {
    let command = match command {
        None if io::stdin().is_terminal() => return Ok(Arguments::command().print_help()?),
        None => Command::Connect(arguments::Connect::default()),
        Some(command) => command,
    };
    if json {
        output::keep_stdout_for_json();
    }
    let checks_config = !command.handles_a_broken_config();
    // The helpers run with next to no environment, and so have no home.
    let invocation = || {
        let program = std::env::current_exe()?;
        let mut invocation = Invocation {
            keeper: RefCell::new(Keeper::new(&program)),
            home: Home::locate(config.clone())?,
            program,
            json,
            has_warned_of_config: false,
        };
        if checks_config {
            invocation.warn_of_broken_config();
        }
        Ok::<_, CliError>(invocation)
    };
    match command {
        Command::Reaper => platform::reap(),
        Command::Worker => crate::worker::run()?,
        Command::Environment => crate::launch::print_environment(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "mcp-router", &mut script);
            output::raw(script);
        }
        Command::Connect(connection) => {
            let Invocation { home, program, .. } = invocation()?;
            let entry = ipc::EntryOptions {
                direct: connection.direct,
                waits: connection.wait,
                client: connection
                    .client
                    .map(clients::checked_client_id)
                    .transpose()?,
                has_read_only_tool: connection.read_only_tool,
                wrapped: None,
            };
            ipc::shim::run(&home, &program, Hello::of_editor(connection.servers, entry));
        }
        Command::Run(options) => super::run::run(options, config)?,
        Command::Launch { rerun } => {
            let Invocation { home, program, .. } = invocation()?;
            ipc::launch(&home, &program, rerun)?;
        }
        Command::Daemon { http, on_demand } => {
            let invocation = invocation()?;
            // One that an editor started runs on, so that the model can tell what is wrong.
            if !on_demand && invocation.home.config().exists() {
                invocation.config()?;
            }
            daemon::run(
                &invocation.home,
                &invocation.program,
                &daemon::Options {
                    http: http.map(|address| address.0),
                    is_on_demand: on_demand,
                },
            )?;
        }
        Command::Init { choice, consent } => setup::init(&invocation()?, choice.mode, consent)?,
        Command::Import { source, consent } => {
            setup::import(&invocation()?, source.as_deref(), consent)?
        }
        Command::Install {
            client,
            choice,
            consent,
        } => setup::install(&invocation()?, &client, choice.mode, consent)?,
        Command::Uninstall { client, consent } => {
            super::uninstall::run(&invocation()?, client.as_deref(), consent)?
        }
        Command::Add(addition) => add::run(&invocation()?, *addition)?,
        Command::Registry(search) => registry::search(&invocation()?, search)?,
        Command::Update { server, consent } => {
            super::update::run(&invocation()?, server.as_deref(), consent)?
        }
        Command::Remove { server } => config_edits::remove(&invocation()?, &server)?,
        Command::Enable { target } => config_edits::switch(&invocation()?, &target, true)?,
        Command::Disable { target } => config_edits::switch(&invocation()?, &target, false)?,
        Command::History(options) => history::run(&invocation()?, options)?,
        Command::Pending { command } => pending::run(&invocation()?, command)?,
        Command::Search(search) => tools::search(&invocation()?, search)?,
        Command::Schema { ids } => tools::schema(&invocation()?, &ids)?,
        Command::Call { id, arguments } => tools::call(&invocation()?, &id, &arguments)?,
        Command::Servers { server } => reports::servers(&invocation()?, server.as_deref())?,
        Command::Stats { since, server } => reports::stats(&invocation()?, since, server)?,
        Command::Status => reports::status(&invocation()?)?,
        Command::Check { schema: true } => output::json(config::json_schema()),
        Command::Check { schema: false } => reports::check(&invocation()?)?,
        Command::Sql { query, csv } => sql::run(&invocation()?, &query, csv)?,
        Command::Doctor => doctor::run(&invocation()?)?,
        Command::Logs {
            server,
            follow,
            lines,
        } => logs::run(&invocation()?, server.as_deref(), follow, lines)?,
        Command::Login { server, browser } => credentials::login(&invocation()?, &server, browser)?,
        Command::Logout { server } => credentials::logout(&invocation()?, &server)?,
        Command::Secret(command) => credentials::secret(&invocation()?, command)?,
        Command::Approve { only, consent } => {
            approve::run(&invocation()?, only.as_deref(), consent)?
        }
        Command::Ps => control::ps(&invocation()?)?,
        Command::Kill { server } => control::kill(&invocation()?, &server)?,
        Command::Skill(command) => super::skill::run(&invocation()?, command)?,
        Command::Restart { server } => control::restart(&invocation()?, &server)?,
        Command::Dashboard(browser) => control::dashboard(&invocation()?, browser)?,
        Command::Stop => control::stop(&invocation()?)?,
    }
    Ok(())
}
