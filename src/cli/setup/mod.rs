//! `init`, and its steps `import`, `install` and `uninstall`. Each shows its plan, asks, and keeps a backup.

mod clients;
mod entries;
mod importing;
mod installing;

use std::path::{Path, PathBuf};

use clients::CLIENTS;
pub use clients::ClientFile;
pub use entries::Entry;
use installing::Installation;

use super::arguments::Consent;
use super::connection::{Awaited, wait_until_ready};
use super::{CliError, Context, Outcome, output, reports};
use crate::base::files::{self, AtPath};
use crate::base::home::Home;
use crate::base::{digest, text};
use crate::config::edit::Draft;
use crate::config::{self, Format};
use crate::embedding::planned_downloads;
use crate::ipc::ControlRequest;
use crate::reports::usage::{Usage, UsageRequest};

const SCHEMA_FILE: &str = "config.schema.json";

/// The files of every installed client, without those of projects.
pub fn user_files() -> Vec<ClientFile> {
    CLIENTS
        .iter()
        .flat_map(|client| client.user_files(false))
        .collect()
}

fn all_files() -> Vec<ClientFile> {
    CLIENTS
        .iter()
        .flat_map(|client| client.files(false))
        .collect()
}

/// Into the home, since a client's file may hold credentials and stand in a repository. `None` if there is no file.
fn back_up(home: &Home, label: &str, path: &Path) -> Outcome<Option<PathBuf>> {
    if !path.exists() {
        return Ok(None);
    }
    let content = std::fs::read(path).at(path)?;
    let (time, name) = (
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S"),
        path.file_name().unwrap_or_default().to_string_lossy(),
    );
    let backup = home
        .root()
        .join("backups")
        .join(format!("{label}-{time}-{}-{name}", &digest(&content)[..6]));
    files::write_durably(&backup, &content)?;
    Ok(Some(backup))
}

/// What a command would write.
struct Plan<'a> {
    context: &'a Context,
    config: Draft,
    /// The config's text before any import.
    unchanged: String,
    installations: Vec<Installation>,
}

impl<'a> Plan<'a> {
    fn new(context: &'a Context) -> Outcome<Self> {
        let mut config = Draft::open(context.home.config())?;
        config.config()?;
        if config.original().is_none()
            && Format::of(config.path()) == Format::Json
            && context.home.named_config().is_none()
        {
            config.put(
                &["$schema".to_owned()],
                Some(&format!("./{SCHEMA_FILE}").into()),
            )?;
        }
        Ok(Self {
            context,
            unchanged: config.text().to_owned(),
            config,
            installations: Vec::new(),
        })
    }

    /// Of several files, one that cannot be read is left alone. Gives those that could be.
    fn import(&mut self, mut files: Vec<ClientFile>) -> Outcome<Vec<ClientFile>> {
        files.retain(|file| files::canonical(&file.path) != files::canonical(self.config.path()));
        let (is_alone, mut added, mut read) = (files.len() == 1, Vec::new(), Vec::new());
        for file in files {
            match importing::import_file(&mut self.config, &file, &mut added) {
                Ok(()) => read.push(file),
                Err(error) if is_alone => return Err(error),
                Err(error) => output::complain(
                    "warning",
                    format!("{} is left alone: {error}", file.client.name),
                ),
            }
        }
        if self.changes_config() {
            output::say(format!(
                "\nWrite {} to {}",
                text::count(added.len(), "new server"),
                self.config.path().display()
            ));
        }
        Ok(read)
    }

    fn install(&mut self, files: &[ClientFile]) -> Outcome {
        let config = self.config.config()?;
        for file in files
            .iter()
            .filter(|file| files::canonical(&file.path) != files::canonical(&config.path))
        {
            self.installations
                .extend(installing::plan(self.context, &config, file)?);
        }
        Ok(())
    }

    fn changes_config(&self) -> bool {
        self.config.text() != self.unchanged
    }

    /// False if the user declined.
    fn carry_out(self, consent: Consent) -> Outcome<bool> {
        let home = &self.context.home;
        if !self.changes_config() && self.installations.is_empty() {
            output::say("Nothing to change.");
            return Ok(!consent.dry_run);
        }
        if !consent.obtain("Go ahead?")? {
            return Ok(false);
        }
        home.create()?;
        // The config first, so that no entry leaves a client before the router has it.
        if self.changes_config() {
            back_up(home, "router", self.config.path())?;
            files::write_durably(
                &home.root().join(SCHEMA_FILE),
                format!("{:#}\n", config::json_schema()).as_bytes(),
            )?;
            self.config.save()?;
            self.context.tell_daemon(ControlRequest::Reload {})?;
        }
        let undoing = if self.installations.is_empty() {
            ""
        } else {
            " Restart your editors; `mcp-router uninstall` gives them their servers back."
        };
        self.installations
            .into_iter()
            .try_for_each(|installation| installation.apply(home))?;
        output::say(format!(
            "Done. Backups are in {}.{undoing}",
            home.root().join("backups").display()
        ));
        Ok(true)
    }
}

pub fn import(context: &Context, source: Option<&str>, consent: Consent) -> Outcome {
    let files = match source {
        None => all_files(),
        Some(path) if Path::new(path).is_file() => vec![ClientFile::at(Path::new(path))],
        Some(path) if path.contains(['/', '\\', '.']) => {
            return Err(CliError::Usage(format!("there is no file {path}")));
        }
        Some(name) => clients::named(name)?.files(false),
    };
    if files.is_empty() {
        return Err(CliError::Failed(format!(
            "found no config of {}; name its file",
            source.unwrap_or("any client")
        )));
    }
    let mut plan = Plan::new(context)?;
    plan.import(files)?;
    plan.carry_out(consent).map(drop)
}

pub fn install(context: &Context, client: &str, consent: Consent) -> Outcome {
    let mut plan = Plan::new(context)?;
    plan.install(&clients::named(client)?.files(true))?;
    plan.carry_out(consent).map(drop)
}

pub fn uninstall(context: &Context, client: Option<&str>, consent: Consent) -> Outcome {
    let client = client.map(clients::named).transpose()?;
    let mut receipts = installing::receipts(&context.home)?;
    receipts.retain(|receipt| client.is_none_or(|client| client.id == receipt.client));
    receipts.iter().for_each(installing::Receipt::show);
    if receipts.is_empty() {
        output::say("Nothing to change: `install` has left no entry there.");
    } else if consent.obtain("Go ahead?")? {
        receipts
            .iter()
            .try_for_each(|receipt| receipt.undo(&context.home))?;
        let config = context.home.config().display();
        output::say(format!(
            "Done. What you have added or changed in {config} since `install` stays there alone."
        ));
    }
    Ok(())
}

pub fn init(context: &Context, consent: Consent) -> Outcome {
    let mut plan = Plan::new(context)?;
    let files = plan.import(all_files())?;
    if files.is_empty() {
        output::say(
            "RawEntry no client. `mcp-router add` adds a server, and `mcp-router install CLIENT` connects an editor.",
        );
    }
    plan.install(&files)?;
    let config = plan.config.config()?;
    planned_downloads(&config.settings.search, config.folder(), &context.home)
        .iter()
        .for_each(output::say);
    if !plan.carry_out(consent)? || config.servers.is_empty() {
        return Ok(());
    }

    let mut daemon = context.connect()?;
    let list = wait_until_ready(&mut daemon, None, Awaited::EveryServer)?;
    output::say("");
    reports::show_servers(&list);
    let Usage {
        tokens_of_all_tools,
        tokens_listed,
        tools_listed,
        ..
    } = daemon.control(ControlRequest::Usage(UsageRequest::default()))?;
    output::say(format!(
        "\nBefore: {}, {tokens_of_all_tools} tokens on each request",
        text::count(list.tools, "tool")
    ));
    output::say(format!(
        "After:  {tools_listed} tools, {tokens_listed} tokens"
    ));
    Ok(())
}
