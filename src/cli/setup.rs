//! `init`, and its steps `import`, `install` and `uninstall`. Each shows its plan, asks, and keeps
//! a backup.

use std::path::Path;

use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::Consent;
use super::{CliError, Invocation, Outcome, account, output};
use crate::base::{files, text};
use crate::clients::{
    CLIENTS, ClientFile, ClientFilters, FileEdit, Importer, Installer, KeptCopy, Locations, Mode,
    ModeChoice, Placement, Receipt, Survey, back_up, client_named,
};
use crate::config::edit::Draft;
use crate::config::{self, Format};
use crate::embedding::planned_downloads;
use crate::ipc::ControlRequest;
use crate::secrets::scrub;

const SCHEMA_FILE: &str = "config.schema.json";

/// What a command would write.
struct Plan<'a> {
    invocation: &'a Invocation,
    /// What clients are to start, if that cannot be this binary where it is.
    kept_copy: Option<KeptCopy>,
    /// Whether any client is being set up, or has been already.
    has_clients: bool,
    locations: Locations,
    config: Draft,
    /// The config's text before any change.
    unchanged: String,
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
        let mut config = Draft::open(invocation.home.config())?;
        config.config()?;
        let is_new_default =
            config.original().is_none() && invocation.home.named_config().is_none();
        if is_new_default && Format::of(config.path()) == Format::Json {
            config.put(
                &["$schema".to_owned()],
                Some(&format!("./{SCHEMA_FILE}").into()),
            )?;
        }
        Ok(Self {
            invocation,
            kept_copy: KeptCopy::in_place_of(&invocation.home, &invocation.program),
            has_clients: false,
            locations: Locations::of_command(),
            unchanged: config.text().to_owned(),
            config,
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
            files.retain(|file| !file.is(self.config.path()));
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
        let mut importer = Importer::new(&mut self.config, &self.filters);
        for file in surveys.iter().flat_map(|survey| &survey.files) {
            let mut rows = Vec::new();
            for server in &file.servers {
                let is_wanted = if will_move {
                    server.needs_import()
                } else {
                    server.current == Placement::InPlace
                };
                if is_wanted {
                    rows.push((server, importer.import(&file.file, server, will_move)?));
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
                self.config.path().display()
            ));
        }
        Ok(())
    }

    /// Plans the changes to each client's files, and shows them.
    fn install(&mut self, surveys: &[Survey]) -> Outcome {
        self.has_clients |= !surveys.is_empty();
        let program = self
            .kept_copy
            .as_ref()
            .map_or(&self.invocation.program, |copy| &copy.path);
        for survey in surveys {
            let mut installer = Installer {
                home: &self.invocation.home,
                program,
                locations: &self.locations,
                survey,
                filters: &self.filters,
                config: &mut self.config,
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
            if self.kept_copy.is_some() {
                output::say(format!(
                    "\nThis program runs from a package manager's temporary folder, so your clients \
                     will start a copy of it at {}.",
                    program.display()
                ));
            }
        }
        Ok(())
    }

    fn changes_config(&self) -> bool {
        self.config.text() != self.unchanged
    }

    /// Writes the copy of this binary that clients start, if it is missing or older.
    fn renew_kept_copy(&self) -> Outcome {
        if let Some(copy) = self.kept_copy.as_ref().filter(|_| self.has_clients) {
            copy.update(&self.invocation.program)?;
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
        // The config first, so that no entry leaves a client before the router has it.
        if self.changes_config() {
            self.invocation.replace_older_daemon()?;
            back_up(home, "router", self.config.path())?;
            let schema = format!("{:#}\n", config::json_schema());
            files::write_durably(&home.root().join(SCHEMA_FILE), schema.as_bytes())?;
            self.config.save()?;
            self.invocation.tell_daemon(ControlRequest::Reload {})?;
        }
        let mut done = format!(
            "Done. Backups are in {}.",
            home.root().join("backups").display()
        );
        self.renew_kept_copy()?;
        if !self.installations.is_empty() {
            done += " Restart your editors; `mcp-router uninstall` gives them their servers back.";
        }
        for installation in self.installations.drain(..) {
            installation.apply(home)?;
        }
        output::say(done);
        self.report.changed = true;
        Ok(true)
    }
}

/// Takes a command's argument for a file if it is one or looks like one, and names no client.
fn as_file(argument: &str) -> Outcome<Option<&Path>> {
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
    let config = plan.config.config()?;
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

/// Gives one client or file, or every client, its own entries back.
///
/// A file or a receipt that cannot be read fails the command, once the others are restored.
pub fn uninstall(invocation: &Invocation, target: Option<&str>, consent: Consent) -> Outcome {
    let mut restored = Vec::new();
    let outcome = restore(invocation, target, consent, &mut restored);
    if outcome.is_ok() || !restored.is_empty() {
        invocation.report_change(&json!({ "changed": !restored.is_empty(), "restored": restored }));
    }
    outcome
}

/// Undoes the receipts for `target`, and adds each one's client and file to `restored`.
fn restore(
    invocation: &Invocation,
    target: Option<&str>,
    consent: Consent,
    restored: &mut Vec<Value>,
) -> Outcome {
    let mut outcome = Ok(());
    let mut receipts = Vec::new();
    for receipt in Receipt::all(&invocation.home) {
        match receipt {
            Ok(receipt) => receipts.push(receipt),
            Err(error) => {
                output::complain("error", error.to_string());
                outcome = Err(CliError::Reported);
            }
        }
    }
    if let Some(target) = target {
        keep_receipts_for(target, &mut receipts)?;
    }
    if receipts.is_empty() {
        if outcome.is_ok() {
            output::say("Nothing to change: `install` has left no entry there.");
        }
        return outcome;
    }
    receipts.iter().for_each(account::show_receipt);
    if !consent.obtain("Go ahead?")? {
        return outcome;
    }
    for receipt in receipts {
        match receipt.undo(&invocation.home) {
            Ok(taken) => {
                taken.iter().for_each(|place| account::show_kept(place));
                let file = receipt.path.to_string_lossy();
                restored.push(json!({ "client": receipt.client, "file": file }));
            }
            Err(error) => {
                let error = scrub(&error.to_string()).to_string();
                output::complain("error", format!("not restored: {error}"));
                outcome = Err(CliError::Reported);
            }
        }
    }
    outcome?;
    output::say(format!(
        "Done. Servers that you added or changed in {} were not copied back to your clients.",
        invocation.home.config().display()
    ));
    Ok(())
}

/// Keeps the receipts for the client or file that a command's argument names.
fn keep_receipts_for(target: &str, receipts: &mut Vec<Receipt>) -> Outcome {
    if let Some(path) = as_file(target)? {
        let path = files::canonical(path);
        receipts.retain(|receipt| files::canonical(&receipt.path) == path);
    } else {
        let client = client_named(target)?;
        receipts.retain(|receipt| receipt.client == client.id);
    }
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
    let config = plan.config.config()?;
    for download in planned_downloads(&config.settings.search, config.folder(), &invocation.home) {
        output::say(download);
    }
    if plan.carry_out(consent)? && !config.servers.is_empty() {
        account::show_savings(invocation, &config, &plan.moves)?;
    }
    Ok(())
}
