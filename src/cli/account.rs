//! What `init` and its steps tell the user: each server's mode, what will differ, and the savings.

use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, stream};

use super::connection::{Awaited, wait_until_ready};
use super::doctor::{Verdict, try_server};
use super::output::{self, BOLD, DOUBTFUL, FAINT, GOOD, PLAIN};
use super::{Invocation, Outcome, reports};
use crate::base::{limits, text};
use crate::clients::{Client, ClientFile, FileEdit, Imported, Placement, Survey, Surveyed};
use crate::config::{Config, Server};
use crate::downstream::LastStart;
use crate::ipc::ControlRequest;
use crate::reports::usage::{Usage, UsageRequest};

/// Where one client's servers have gone.
pub struct ClientMoves {
    client: &'static Client,
    /// The router's names for the servers that are behind the meta-tools.
    searched: Vec<String>,
    direct: usize,
    /// The servers that stay defined in its files.
    wrapped: Vec<Arc<Server>>,
    has_search_entry: bool,
}

fn show_heading(name: &str, path: &Path) {
    output::say_styled(&[(BOLD, name), (FAINT, &format!("  {}", path.display()))]);
}

fn show_warning(indent: &str, warning: &str) {
    output::say_styled(&[(DOUBTFUL, &format!("{indent}{warning}"))]);
}

/// Shows what becomes of each of a file's servers in the router's config.
pub fn show_imports(file: &ClientFile, rows: &[(&Surveyed, Imported)]) {
    show_heading(file.client.name, &file.path);
    if rows.is_empty() {
        output::say("  no servers");
    }
    for (server, imported) in rows {
        let raw = &server.entry.raw;
        let (style, fate) = match imported {
            Imported::Skipped(reason) => (DOUBTFUL, format!("stays where it is: {reason}")),
            Imported::Replaced { name, launch } => {
                (GOOD, format!("replaces the earlier {name} ({launch})"))
            }
            Imported::Same { name, is_new: true } => (PLAIN, format!("the same as {name} above")),
            Imported::Same { name, .. } => (PLAIN, format!("the same as {name} in the config")),
            Imported::New {
                name,
                launch,
                is_off,
            } => {
                let mut fate = "new".to_owned();
                if *name != raw.name {
                    fate += &format!(", as {name}");
                }

                if *is_off {
                    fate += ", switched off";
                }
                (GOOD, format!("{fate} ({launch})"))
            }
        };
        let name = text::one_line(&raw.name, 100);
        output::say_styled(&[(PLAIN, &format!("  {name}: ")), (style, &fate)]);
        for (key, note) in &raw.notes {
            show_warning("    ", &format!("`{key}` {note}"));
        }
    }
}

/// Shows the mode that each of a client's servers gets, and why.
pub fn show_installations(
    program: &Path,
    survey: &Survey,
    installations: &[FileEdit],
) -> ClientMoves {
    let client = survey.client;
    let mut moves = ClientMoves {
        client,
        searched: Vec::new(),
        direct: 0,
        wrapped: survey.wrapped_servers(Surveyed::is_to_be_wrapped),
        has_search_entry: installations.iter().any(|it| it.has_search_entry),
    };
    for installation in installations {
        if installation.outcomes.is_empty() && installation.notes.is_empty() {
            continue;
        }
        show_heading(client.name, installation.path());
        for outcome in &installation.outcomes {
            let (style, mode) = match outcome.placement {
                Placement::InPlace => (DOUBTFUL, "stays where it is"),
                Placement::Direct => (GOOD, "direct"),
                Placement::Search => (GOOD, "search"),
            };
            let name = format!("  {}: ", text::one_line(&outcome.name, 100));
            output::say_styled(&[
                (PLAIN, &name),
                (style, mode),
                (PLAIN, &format!(": {}", outcome.reason)),
            ]);
            for warning in &outcome.warnings {
                show_warning("    ", warning);
            }
            match outcome.placement {
                Placement::InPlace => {}
                Placement::Direct => moves.direct += 1,
                Placement::Search => moves.searched.extend(outcome.server.clone()),
            }
        }
        for note in &installation.notes {
            output::say(format!("  {note}"));
        }
        let is_of_project = survey.files.iter().any(|it| {
            it.file.project.is_some() && !it.is_shared && it.file.path == installation.path()
        });
        if is_of_project && installation.changes_anything() {
            show_warning(
                "  ",
                "The change works for you alone; if others share this file, do not commit it",
            );
        }
    }
    if installations.iter().any(FileEdit::changes_anything) {
        show_client_differences(program, &moves);
    }
    moves
}

fn show_client_differences(program: &Path, moves: &ClientMoves) {
    if moves.client.id == "trae" && program.to_string_lossy().contains(' ') {
        show_warning(
            "  ",
            "Trae cannot run a command with a space in its path; move mcp-router and install again",
        );
    }
}

/// Says what differs for every server that has moved.
pub fn show_general_differences(moves: &[ClientMoves]) {
    if moves.iter().any(|it| !it.searched.is_empty()) {
        show_warning(
            "\n",
            "In search mode a client asks about execute_tool as a whole. Rules that it keeps \
             outside its config files, as in its own dialogs or on its command line, stop \
             applying; `--mode direct` keeps them.",
        );
    }
    if moves
        .iter()
        .any(|it| it.direct > 0 || !it.searched.is_empty())
    {
        output::say(
            "\nEach window gets its own process of a server, started when it is first needed. \
             Version 0.2.0 shared it between the windows of a project: for that, give the server \
             \"scope\": \"workspace\" in the router's config, or \"shared\" for all projects.",
        );
    }
}

/// Starts the servers, and shows their state and the tokens that each client will save.
pub fn show_savings(invocation: &Invocation, config: &Config, moves: &[ClientMoves]) -> Outcome {
    let mut daemon = invocation.connect()?;
    let list = wait_until_ready(&mut daemon, None, Awaited::EveryServer)?;
    output::say("");
    reports::show_servers(&list);
    measure_wrapped(invocation, moves)?;
    output::say("");

    let meta_tokens = daemon
        .control::<Usage>(ControlRequest::Usage(UsageRequest::default()))?
        .tokens_listed;
    for moves in moves {
        if moves.direct == 0 && moves.searched.is_empty() {
            continue;
        }
        let mut hidden = Hidden::default();
        for row in &list.servers {
            if !moves.searched.contains(&row.name) {
                continue;
            }
            let request = UsageRequest {
                since: None,
                server: Some(row.name.clone()),
            };
            let usage: Usage = daemon.control(ControlRequest::Usage(request))?;
            hidden.tools += row.tools;
            hidden.tokens += usage.tokens_of_all_tools;
            if row.tools == 0 {
                hidden.unlisted.push(row.name.clone());
            }
        }
        let saving = describe_saving(moves, &hidden, meta_tokens);
        output::say_styled(&[(BOLD, moves.client.name), (PLAIN, &format!(": {saving}"))]);
        let searched = moves
            .searched
            .iter()
            .filter_map(|name| config.servers.get(name));
        let starts = searched
            .chain(&moves.wrapped)
            .filter_map(|it| LastStart::of(&invocation.home, it));
        let sizes = Vec::from_iter(starts.map(|it| it.memory_bytes));
        if !sizes.is_empty() {
            let (servers, megabytes) = (
                text::count(sizes.len(), "server"),
                sizes.iter().sum::<u64>() >> 20,
            );
            output::say(format!(
                "  Each window starts {servers} fewer, and saves {megabytes} MB, until it uses them."
            ));
        }
    }
    Ok(())
}

/// Starts each wrapped server once whose size is not known, and says if one fails.
fn measure_wrapped(invocation: &Invocation, moves: &[ClientMoves]) -> Outcome {
    let mut packages = std::collections::HashSet::new();
    let is_new = |it: &&Arc<Server>| {
        packages.insert(it.package()) && LastStart::of(&invocation.home, it).is_none()
    };
    let unknown = Vec::from_iter(moves.iter().flat_map(|it| &it.wrapped).filter(is_new));
    if unknown.is_empty() {
        return Ok(());
    }
    invocation.trial(async |trial| {
        let mut tried = stream::iter(unknown)
            .map(|it| try_server(trial, it))
            .buffered(limits::CONCURRENT_STARTS);
        while let Some(attempt) = tried.next().await {
            if attempt.check.verdict == Verdict::Problem {
                attempt.check.show();
            }
        }
    })
}

/// What a client no longer lists.
#[derive(Default)]
struct Hidden {
    tools: usize,
    tokens: usize,
    /// The servers that have listed no tools, as when they did not start.
    unlisted: Vec<String>,
}

/// Compares the tokens of the tools that a client no longer lists with those of the meta-tools.
fn describe_saving(moves: &ClientMoves, hidden: &Hidden, added: usize) -> String {
    let remedy = format!("`mcp-router install {} --mode direct`", moves.client.id);
    if !moves.has_search_entry && moves.searched.is_empty() {
        return "saves no tokens; its servers run only when they are used.".into();
    }
    if moves.searched.is_empty() || moves.client.defers_tools {
        let cause = if moves.client.defers_tools {
            "it defers tools itself"
        } else {
            "none of its servers is searched"
        };
        return format!(
            "saves no tokens, as {cause}. The meta-tools add {added} to each request; {remedy} \
             leaves them out."
        );
    }
    let tools = text::count(hidden.tools, "tool");
    let tokens = hidden.tokens;
    let figures = format!("{tools} took {tokens} tokens, and the meta-tools take {added}");
    if tokens > added {
        format!(
            "saves {} tokens on each request: {figures}.",
            tokens - added
        )
    } else if hidden.unlisted.is_empty() {
        format!("search costs more than it saves: {figures}. {remedy} would suit it better.")
    } else {
        let names = hidden.unlisted.join(", ");
        format!("the saving is not known yet, as no tools were listed by {names}.")
    }
}
