//! The commands, and all that is printed for people.

mod account;
mod approve;
mod arguments;
mod config_edits;
mod connection;
mod credentials;
mod doctor;
mod error;
mod logs;
mod output;
mod reports;
mod setup;
mod sql;
mod terminal;
mod tools;
mod trial;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use error::{CliError, Outcome};

use crate::base::home::Home;
use crate::config::{self, Config};
use crate::daemon;
use crate::ipc::{self, ControlRequest, Hello, Stopped};
use crate::wire;
use crate::{editors, platform};

/// What every command starts from.
struct Context {
    home: Home,
    /// This binary. Looked up once, since an upgrade may replace the file.
    program: PathBuf,
    json: bool,
}

/// Runs the command line of this process.
pub fn run() -> ExitCode {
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
        None => Command::Connect(arguments::Connection::default()),
        Some(command) => command,
    };
    // The helpers run with next to no environment, and so have no home.
    let context = || {
        Ok::<_, CliError>(Context {
            home: Home::locate(config)?,
            program: std::env::current_exe()?,
            json,
        })
    };
    match command {
        Command::Reaper => platform::reap(),
        Command::Worker => crate::worker::run()?,
        Command::Environment => config::print_environment(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "mcp-router", &mut script);
            output::raw(script);
        }
        Command::Connect(connection) => {
            let Context { home, program, .. } = context()?;
            let entry = ipc::EntryOptions {
                direct: connection.direct,
                waits: connection.wait,
                client: connection
                    .client
                    .map(editors::checked_client_id)
                    .transpose()?,
                has_read_only_tool: connection.read_only_tool,
            };
            ipc::shim::run(&home, &program, Hello::of_editor(connection.servers, entry));
        }
        Command::Launch => {
            let Context { home, program, .. } = context()?;
            ipc::launch(&home, &program)?;
        }
        Command::Daemon { http, on_demand } => {
            let context = context()?;
            // One that an editor started runs on, so that the model can tell what is wrong.
            if !on_demand && context.home.config().exists() {
                context.config()?;
            }
            daemon::run(
                &context.home,
                &context.program,
                &daemon::Options {
                    http: http.map(|address| address.0),
                    is_on_demand: on_demand,
                },
            )?;
        }
        Command::Init { choice, consent } => setup::init(&context()?, choice.mode, consent)?,
        Command::Import { source, consent } => {
            setup::import(&context()?, source.as_deref(), consent)?
        }
        Command::Install {
            client,
            choice,
            consent,
        } => setup::install(&context()?, &client, choice.mode, consent)?,
        Command::Uninstall { client, consent } => {
            setup::uninstall(&context()?, client.as_deref(), consent)?
        }
        Command::Add(addition) => config_edits::add(&context()?, addition)?,
        Command::Remove { server } => config_edits::remove(&context()?, &server)?,
        Command::Enable { server } => config_edits::switch(&context()?, &server, true)?,
        Command::Disable { server } => config_edits::switch(&context()?, &server, false)?,
        Command::Search(search) => tools::search(&context()?, search)?,
        Command::Schema { ids } => tools::schema(&context()?, &ids)?,
        Command::Call { id, arguments } => tools::call(&context()?, &id, arguments)?,
        Command::Servers { server } => reports::servers(&context()?, server.as_deref())?,
        Command::Stats { since, server } => reports::stats(&context()?, since, server)?,
        Command::Status => reports::status(&context()?)?,
        Command::Check { schema: true } => output::json(config::json_schema()),
        Command::Check { schema: false } => reports::check(&context()?)?,
        Command::Sql { query, csv } => sql::run(&context()?, &query, csv)?,
        Command::Doctor => doctor::run(&context()?)?,
        Command::Logs {
            server,
            follow,
            lines,
        } => logs::run(&context()?, server.as_deref(), follow, lines)?,
        Command::Login { server, browser } => credentials::login(&context()?, &server, browser)?,
        Command::Logout { server } => credentials::logout(&context()?, &server)?,
        Command::Secret(command) => credentials::secret(&context()?, command)?,
        Command::Approve { only, consent } => approve::run(&context()?, only.as_deref(), consent)?,
        Command::Restart { server } => {
            context()?
                .connect()?
                .control::<crate::base::Json>(ControlRequest::Restart {
                    server: server.clone(),
                })?;
            output::say(format!("Restarted {server}."));
        }
        Command::Dashboard(browser) => {
            let context = context()?;
            let link = context.connect()?.control(ControlRequest::Dashboard {})?;
            let url = wire::str_field(&link, "url").unwrap_or_default();
            context.print(&link, || output::say(url));
            terminal::open_in_browser(url, browser);
        }
        Command::Stop => match ipc::stop(&context()?.home)? {
            Some(Stopped::Gently(id)) => output::say(format!("Stopped the daemon (pid {id}).")),
            Some(Stopped::ByForce(id)) => output::say(format!(
                "Killed the daemon (pid {id}), which did not answer."
            )),
            None => output::say("No daemon is running."),
        },
    }
    Ok(())
}

impl Context {
    /// Prints `report` as JSON if that was asked for.
    fn print(&self, report: &impl serde::Serialize, for_people: impl FnOnce()) {
        if self.json {
            output::json(report)
        } else {
            for_people()
        }
    }

    /// The config as it is on disk. Only the default one may be missing.
    fn config(&self) -> Outcome<Config> {
        match Config::load(self.home.config()) {
            Err(config::ConfigError::File(error))
                if error.is_missing() && self.home.named_config().is_none() =>
            {
                Ok(Config::empty(self.home.config()))
            }
            loaded => {
                let mut config = loaded?;
                let hidden = self
                    .home
                    .config_candidates()
                    .iter()
                    .filter(|path| path.exists())
                    .skip(1);
                let warning = |path: &PathBuf| {
                    format!(
                        "{} is not read, as {} exists",
                        path.display(),
                        config.path.display()
                    )
                };
                config.warnings.extend(hidden.map(warning));
                Ok(config)
            }
        }
    }
}
