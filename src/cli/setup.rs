//! `init`, and its steps `import` and `install`. Each shows its plan, asks, and keeps
//! a backup.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::Consent;
use super::{CliError, Invocation, Outcome, account, output, terminal, tokens};
use crate::base::{files, text};
use crate::clients::{
    self, CLIENTS, ClientFile, ClientFilters, Copies, FileEdit, Importer, Installer, KeptCopy,
    Locations, Mode, ModeChoice, Survey, back_up, client_named, lasting_path,
};
use crate::config::edit::{self, Draft};
use crate::config::{self, Config, Format, Server};
use crate::embedding::planned_downloads;
use crate::ipc::ControlRequest;
use crate::secrets::{NewSecrets, Vault, scrub};
use crate::stats;
use crate::wire::into_object;

const SCHEMA_FILE: &str = "config.schema.json";

/// What a command would write.
struct Plan<'a> {
    invocation: &'a Invocation,
    /// What clients are to start. `None` if that must be a kept copy of this binary.
    program: Option<PathBuf>,
    /// Whether any client is being set up, or has been already.
    has_clients: bool,
    locations: Locations,
    copies: Copies,
    called_by_others: HashSet<String>,
    filters: ClientFilters,
    installations: Vec<FileEdit>,
    moves: Vec<account::ClientMoves>,
    report: Report,
}

/// A plan as `--json` prints it.
#[derive(Default, Serialize)]
struct Report {
    /// Whether any file was written.
    changed: bool,
    /// The servers that are new in the router's config.
    imported: Vec<String>,
    /// Each client's entries, with the mode of each and the reason.
    entries: Vec<Value>,
}

impl<'a> Plan<'a> {
    fn new(invocation: &'a Invocation) -> Outcome<Self> {
        let copies = Copies::new(Draft::open(invocation.home.config())?)?;
        Ok(Self {
            invocation,
            program: lasting_path(&invocation.program),
            has_clients: false,
            locations: Locations::of_command(),
            called_by_others: called_by_others(invocation, &copies.config),
            copies,
            filters: ClientFilters::default(),
            installations: Vec::new(),
            moves: Vec::new(),
            report: Report::default(),
        })
    }

    /// Returns the files of each client that is installed.
    fn every_client(&self) -> Vec<Vec<ClientFile>> {
        CLIENTS
            .iter()
            .map(|client| client.files(&self.locations, false))
            .collect()
    }

    /// Surveys each client's files. One that cannot be read is left alone, and is an error only if
    /// it is the only one or the user has named it.
    fn survey(
        &mut self,
        mut clients: Vec<Vec<ClientFile>>,
        request: ModeChoice<'_>,
    ) -> Outcome<Vec<Survey>> {
        for files in &mut clients {
            files.retain(|file| !file.is(self.copies.draft.path()));
        }
        clients.retain(|files| !files.is_empty());
        let is_alone = clients.iter().map(Vec::len).sum::<usize>() == 1;
        let mut surveys = Vec::new();
        for files in clients {
            let mut survey = Survey::plan(&self.invocation.home, &self.locations, &files, request);
            for (file, error) in survey.unreadable.drain(..) {
                if is_alone || request.named_file.is_some_and(|path| file.is(path)) {
                    return Err(error.into());
                }
                output::complain(
                    "warning",
                    format!("{} is left alone: {error}", file.client.name),
                );
            }
            surveys.push(survey);
        }
        self.filters = ClientFilters::collect(&self.invocation.home, &self.locations, &surveys);
        Ok(surveys)
    }

    /// Copies the surveyed servers into the config, and shows what becomes of each.
    ///
    /// With `will_move`, only those are copied that are about to move.
    fn import(&mut self, surveys: &[Survey], will_move: bool) -> Outcome {
        let mut importer = Importer::new(&mut self.copies, &self.filters);
        for file in surveys.iter().flat_map(|survey| &survey.files) {
            let mut rows = Vec::new();
            for server in &file.servers {
                let is_wanted = if will_move {
                    server.needs_import()
                } else {
                    !server.has_copy()
                };
                if is_wanted {
                    rows.push((server, importer.import(file, server, will_move)?));
                }
            }
            if !rows.is_empty() || (!will_move && file.file.path.exists()) {
                account::show_imports(&file.file, &rows);
            }
        }
        let added = importer.added.len();
        self.report.imported = importer.added.clone();
        if self.changes_config() {
            let servers = text::count(added, "new server");
            output::say(format!(
                "Write {servers} to {}\n",
                self.copies.draft.path().display()
            ));
        }
        Ok(())
    }

    /// Plans the changes to each client's files, and shows them.
    fn install(&mut self, surveys: &[Survey]) -> Outcome {
        self.has_clients |= !surveys.is_empty();
        let kept_copy = KeptCopy::of(&self.invocation.home).path;
        let program = self.program.as_ref().unwrap_or(&kept_copy);
        for survey in surveys {
            let mut installer = Installer {
                home: &self.invocation.home,
                program,
                locations: &self.locations,
                survey,
                filters: &self.filters,
                copies: &mut self.copies,
                called_by_others: &self.called_by_others,
            };
            let installations = installer.plan()?;
            let moves = account::show_installations(program, survey, &installations);
            self.moves.push(moves);
            for installation in &installations {
                self.report
                    .entries
                    .extend(installation.outcomes.iter().map(|entry| {
                        json!({
                            "client": survey.client.id,
                            "file": installation.path().to_string_lossy(),
                            "name": entry.name,
                            "mode": entry.placement,
                            "reason": entry.reason,
                            "warnings": entry.warnings,
                        })
                    }));
            }
            self.installations
                .extend(installations.into_iter().filter(FileEdit::changes_anything));
        }
        if !self.installations.is_empty() {
            account::show_general_differences(&self.moves);
            if self.program.is_none() {
                output::say(format!(
                    "\nAn upgrade may remove or replace this program where it is, so your clients \
                     will start a copy of it at {}.",
                    program.display()
                ));
            }
        }
        Ok(())
    }

    fn changes_config(&self) -> bool {
        self.copies.draft.is_changed() || !self.copies.released.is_empty()
    }

    /// Writes the copy of this binary that clients start, if it is missing or older.
    fn renew_kept_copy(&self) -> Outcome {
        if self.program.is_none() && self.has_clients {
            KeptCopy::of(&self.invocation.home).update(&self.invocation.program)?;
        }
        Ok(())
    }

    /// Asks, and writes the changes. Returns false if the user declined.
    fn carry_out(&mut self, consent: Consent) -> Outcome<bool> {
        let is_accepted = self.ask_and_write(consent)?;
        self.invocation.report_change(&self.report);
        Ok(is_accepted)
    }

    fn ask_and_write(&mut self, consent: Consent) -> Outcome<bool> {
        let home = &self.invocation.home;
        if !self.changes_config() && self.installations.is_empty() {
            if !consent.dry_run {
                self.renew_kept_copy()?;
            }
            output::say("Nothing to change.");
            return Ok(!consent.dry_run);
        }
        if !consent.obtain("Go ahead?")? {
            return Ok(false);
        }
        home.create()?;
        self.protect_tokens(consent)?;
        self.renew_kept_copy()?;
        if self.changes_config() {
            self.invocation.replace_older_daemon()?;
        }
        let mut done = format!(
            "Done. Backups are in {}.",
            home.root().join("backups").display()
        );
        if !self.installations.is_empty() {
            done += " Restart your editors; `mcp-router uninstall` gives them their servers back.";
        }
        let is_whole = self.write()?;
        self.report.changed = true;
        if self.changes_config() {
            self.invocation.tell_daemon(ControlRequest::Reload {})?;
        }
        if !is_whole {
            return Err(CliError::Reported);
        }
        output::say(done);
        Ok(true)
    }

    /// Offers to keep the tokens of the new copies as secrets.
    fn protect_tokens(&mut self, consent: Consent) -> Outcome {
        if consent.yes || !terminal::is_attended() {
            return Ok(());
        }
        let mut secrets = NewSecrets::new(Vault::secrets(&self.invocation.home))?;
        for name in &self.report.imported {
            let place = &self.copies.config.servers[name].place;
            let mut entry = into_object(self.copies.draft.document().get(place).cloned());
            tokens::protect(name, &mut entry, &mut secrets, true);
            self.copies.set(name, entry)?;
        }
        Ok(secrets.store()?)
    }

    /// Writes the config and the clients' files. Returns false if one of those could not be written.
    ///
    /// No server is ever in neither: new copies are saved before the files, and released ones are
    /// removed after them.
    fn write(&mut self) -> Outcome<bool> {
        let home = &self.invocation.home;
        let _turn = edit::lock(home)?;
        let mut draft = self.copies.draft.clone();
        if self.changes_config() {
            back_up(home, "router", draft.path())?;
        }
        if draft.is_changed() {
            let is_new_default = !draft.path().exists() && home.named_config().is_none();
            if is_new_default && Format::of(draft.path()) == Format::Json {
                draft.put(
                    &["$schema".to_owned()],
                    Some(&format!("./{SCHEMA_FILE}").into()),
                )?;
            }
            let schema = format!("{:#}\n", config::json_schema());
            files::write_durably(&home.root().join(SCHEMA_FILE), schema.as_bytes())?;
            draft.save()?;
        }
        let mut is_whole = true;
        for installation in self.installations.drain(..) {
            if let Err(error) = clients::apply(home, installation) {
                output::complain("error", scrub(&format!("left as it was: {error}")));
                is_whole = false;
            }
        }
        if is_whole && !self.copies.released.is_empty() {
            let mut copies = Copies::new(Draft::open(home.config())?)?;
            for (name, keys) in &self.copies.released {
                copies.reduce_to_rules(name, keys)?;
            }
            copies.draft.save()?;
        }
        Ok(is_whole)
    }
}

/// Names the config's servers that a command, or a client that they did not come from, has called.
fn called_by_others(invocation: &Invocation, config: &Config) -> HashSet<String> {
    let Ok(callers) = stats::callers_by_server(&invocation.home.database()) else {
        return config.servers.keys().cloned().collect();
    };
    let has_others = |server: &&Arc<Server>| {
        let clients = server
            .entry
            .from_clients
            .iter()
            .filter_map(|id| client_named(id).ok());
        let starts = Vec::from_iter(clients.map(|client| client.handshake_name));
        let callers = callers.get(&server.name).into_iter().flatten();
        let unknown = Vec::from_iter(
            callers.filter(|it| !starts.iter().flatten().any(|start| it.starts_with(start))),
        );
        // A client whose name in a handshake is not known accounts for one of them.
        unknown
            .iter()
            .any(|it| it.split(':').next() == Some(stats::PERSON))
            || unknown.len() > starts.iter().filter(|it| it.is_none()).count()
    };
    config
        .servers
        .values()
        .filter(has_others)
        .map(|it| it.name.clone())
        .collect()
}

/// Takes a command's argument for a file if it is one or looks like one, and names no client.
pub fn as_file(argument: &str) -> Outcome<Option<&Path>> {
    let path = Path::new(argument);
    if client_named(argument).is_ok() {
        Ok(None)
    } else if path.is_file() {
        Ok(Some(path))
    } else if argument.contains(['/', '\\', '.']) {
        Err(CliError::Usage(format!("there is no file {argument}")))
    } else {
        Ok(None)
    }
}

/// Returns a file with the other files of its client, whose entries and rules bear on it.
fn with_its_clients_files(path: &Path, locations: &mut Locations) -> Vec<ClientFile> {
    let named = ClientFile::at(path, locations);
    if let Some(project) = &named.project {
        locations.move_to(project);
    }
    let mut files = named.client.files(locations, false);
    if !files.iter().any(|file| file.is(path)) {
        files.push(named);
    }
    files
}

/// Copies the servers of one client or file, or of every client, into the config.
pub fn import(invocation: &Invocation, source: Option<&str>, consent: Consent) -> Outcome {
    let mut plan = Plan::new(invocation)?;
    let named_file = source.map(as_file).transpose()?.flatten();
    let clients = match (named_file, source) {
        (Some(path), _) => {
            let files = with_its_clients_files(path, &mut plan.locations);
            vec![files.into_iter().filter(|file| file.is(path)).collect()]
        }
        (None, Some(name)) => vec![client_named(name)?.files(&plan.locations, false)],
        (None, None) => plan.every_client(),
    };
    if clients.iter().all(Vec::is_empty) {
        let source = source.unwrap_or("any client");
        return Err(CliError::Failed(format!(
            "found no config of {source}; name its file"
        )));
    }
    let request = ModeChoice {
        named_file,
        ..ModeChoice::default()
    };
    let surveys = plan.survey(clients, request)?;
    plan.import(&surveys, false)?;
    plan.carry_out(consent)?;
    Ok(())
}

/// Makes one client, or one file, use the router.
pub fn install(
    invocation: &Invocation,
    target: &str,
    mode: Option<Mode>,
    consent: Consent,
) -> Outcome {
    let mut plan = Plan::new(invocation)?;
    let named_file = as_file(target)?;
    let files = match named_file {
        Some(path) => with_its_clients_files(path, &mut plan.locations),
        None => client_named(target)?.files(&plan.locations, true),
    };
    let config = plan.copies.draft.config()?;
    let request = ModeChoice {
        mode,
        named_file,
        only_servers_of: named_file.is_none().then_some(&config),
    };
    let surveys = plan.survey(vec![files], request)?;
    plan.import(&surveys, true)?;
    plan.install(&surveys)?;
    plan.carry_out(consent)?;
    Ok(())
}

/// Imports and installs every client, and shows what that saves.
pub fn init(invocation: &Invocation, mode: Option<Mode>, consent: Consent) -> Outcome {
    let mut plan = Plan::new(invocation)?;
    let request = ModeChoice {
        mode,
        ..ModeChoice::default()
    };
    let surveys = plan.survey(plan.every_client(), request)?;
    if surveys.iter().all(|survey| survey.files.is_empty()) {
        output::say(
            "Found no client. `mcp-router add` adds a server, and `mcp-router install CLIENT` \
             connects an editor.",
        );
    }
    plan.import(&surveys, true)?;
    plan.install(&surveys)?;
    let config = &plan.copies.config;
    for download in planned_downloads(&config.settings.search, config.folder(), &invocation.home) {
        output::say(download);
    }
    if plan.carry_out(consent)?
        && (!plan.copies.config.servers.is_empty() || !plan.report.entries.is_empty())
    {
        account::show_savings(invocation, &invocation.config()?, &plan.moves)?;
    }
    Ok(())
}
