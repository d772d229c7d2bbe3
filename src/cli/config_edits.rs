//! `remove`, `enable` and `disable`.

use serde_json::json;

use super::connection::{Awaited, wait_until_ready};
use super::{CliError, Invocation, Outcome, output};
use crate::base::{ToolId, object, text};
use crate::clients::{self, ClientFile, Entry, FileEdit, Locations, Receipt, Role};
use crate::config::ConfigError;
use crate::config::edit::{self, Draft, EditError};
use crate::ipc::ControlRequest;
use crate::reports::tool_list::{ToolList, ToolListRequest};

/// Changes the config file, and has a running daemon apply it.
pub fn save(
    invocation: &Invocation,
    change: impl FnOnce(&mut Draft) -> Result<(), EditError>,
) -> Outcome {
    invocation.home.create()?;
    invocation.replace_older_daemon()?;
    edit::update(&invocation.home, change)?;
    // The watcher would notice too, but the next command may come first.
    invocation.tell_daemon(ControlRequest::Reload {})
}

/// Finds the entries in clients' files that run the server of this name through the router.
fn entries_for(invocation: &Invocation, name: &str) -> Vec<(ClientFile, Entry)> {
    let mut found = Vec::new();
    for file in ClientFile::of_every_client(&invocation.home, &Locations::of_command()).concat() {
        let runs_it = |entry: &Entry| matches!(&entry.role, Role::Direct(it) | Role::Wrapped(it) if it == name);
        let entries = file
            .entries()
            .unwrap_or_default()
            .into_iter()
            .filter(runs_it);
        found.extend(entries.map(|entry| (file.clone(), entry)));
    }
    found
}

/// Removes a server from the config, and the direct entries that `install` wrote for it.
pub fn remove(invocation: &Invocation, name: &str) -> Outcome {
    let home = &invocation.home;
    let entries = entries_for(invocation, name);
    let describe = |file: &ClientFile, entry: &Entry| {
        format!(
            "{}'s entry {} in {}",
            file.client.name,
            entry.name(),
            file.path.display()
        )
    };
    if let (Err(EditError::Missing(_)), Some((file, entry))) = (
        Draft::open(home.config())?.remove_server(name),
        entries.first(),
    ) {
        let entry = describe(file, entry);
        return Err(CliError::Usage(format!(
            "{name} is defined by {entry}. Delete it there, or switch it off with `mcp-router disable`"
        )));
    }
    let mut backup = None;
    save(invocation, |draft| {
        draft.remove_server(name)?;
        backup = clients::back_up(home, "router", draft.path()).map_err(ConfigError::from)?;
        Ok(())
    })?;
    output::say(format!("Removed {name}."));
    if let Some(backup) = backup {
        output::say(format!("Its entry is kept in {}.", backup.display()));
    }
    for (file, entry) in &entries {
        let _turn = edit::lock(home)?;
        let receipt = Receipt::for_file(home, &file.client_id(), &file.path)?;
        let fate = match entry.role {
            Role::Direct(_) if receipt.moved(&entry.raw.place).is_some() => {
                let mut edit = FileEdit::new(receipt)?;
                edit.write(&entry.raw.place, None)?;
                clients::apply(home, edit)?;
                "is removed too"
            }
            Role::Direct(_) => "no longer works; delete it",
            _ => "has its own definition, and stays",
        };
        output::say(format!("{} {fate}.", describe(file, entry)));
    }
    invocation.report_change(&json!({ "removed": name }));
    Ok(())
}

/// Whether some client runs a server of this name behind `mcp-router run`.
fn is_wrapped(invocation: &Invocation, name: &str) -> bool {
    let has_run = || {
        let request = ToolListRequest {
            server: Some(name.to_owned()),
            ..ToolListRequest::default()
        };
        invocation.connect().is_ok_and(|mut it| {
            it.control::<ToolList>(ControlRequest::Tools(request))
                .is_ok()
        })
    };
    entries_for(invocation, name)
        .iter()
        .any(|(_, it)| matches!(it.role, Role::Wrapped(_)))
        || (invocation.home.wrapped_notes().exists() && has_run())
}

/// Switches a server, or a tool that is written `SERVER::TOOL`, on or off.
pub fn switch(invocation: &Invocation, target: &str, is_on: bool) -> Outcome {
    let name = ToolId::split(target).map_or(target, |(server, _)| server);
    let mut draft = Draft::open(invocation.home.config())?;
    let needs_entry = draft.config()?.entry_named(name).is_none() && is_wrapped(invocation, name);
    let change = |draft: &mut Draft| {
        if needs_entry {
            draft.replace_server(name, object! { "disabled": false })?;
        }
        draft.switch(target, is_on)
    };
    // This also says what is wrong with a config that cannot be edited.
    change(&mut draft)?;
    if let Some((server, _)) = ToolId::split(target) {
        check_tool(invocation, server, target, is_on)?;
    }
    save(invocation, change)?;
    let verb = if is_on { "Enabled" } else { "Disabled" };
    output::say(format!("{verb} {target}."));
    invocation.report_change(&json!({ verb.to_lowercase(): target }));
    Ok(())
}

/// Refuses to switch a tool that its server does not list, since the tool that was meant would stay
/// as it is. Also refuses to switch on one that something else keeps off.
fn check_tool(invocation: &Invocation, server: &str, id: &str, is_on: bool) -> Outcome {
    let mut daemon = invocation.connect()?;
    let request = ToolListRequest {
        server: Some(server.to_owned()),
        ..ToolListRequest::default()
    };
    let listed = wait_until_ready(&mut daemon, Some(server), Awaited::Servers)
        .and_then(|_| Ok(daemon.control::<ToolList>(ControlRequest::Tools(request))?));
    let tools = listed.map(|list| list.tools).unwrap_or_default();
    let Some(tool) = tools.iter().find(|tool| tool.id.as_str() == id) else {
        if tools.is_empty() {
            let doubt = format!("{server} has listed no tools, so the name could not be checked");
            output::complain("warning", doubt);
            return Ok(());
        }
        let ids = tools.iter().map(|tool| tool.id.as_str());
        let nearest = text::nearest(id, ids, 3).join(", ");
        return Err(CliError::Usage(format!(
            "there is no tool {id}. Nearest ids: {nearest}"
        )));
    };
    match tool.withheld_by.as_deref() {
        Some("readOnly") if is_on => Err(CliError::Failed(format!(
            "{id} stays off, because its server has `readOnly`; change that in the config"
        ))),
        Some("unapproved") if is_on => Err(CliError::Failed(format!(
            "{id} stays off until you accept its new definition with `mcp-router approve`"
        ))),
        _ => Ok(()),
    }
}
