//! `remove`, `enable` and `disable`.

use serde_json::json;

use super::connection::{Awaited, wait_until_ready};
use super::{CliError, Invocation, Outcome, output};
use crate::base::{ToolId, text};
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

pub fn remove(invocation: &Invocation, name: &str) -> Outcome {
    save(invocation, |draft| draft.remove_server(name))?;
    output::say(format!("Removed {name}."));
    invocation.report_change(&json!({ "removed": name }));
    Ok(())
}

/// Switches a server, or a tool that is written `SERVER::TOOL`, on or off.
pub fn switch(invocation: &Invocation, target: &str, is_on: bool) -> Outcome {
    // This also says what is wrong with a config that cannot be edited.
    Draft::open(invocation.home.config())?.switch(target, is_on)?;
    if let Some((server, _)) = ToolId::split(target) {
        check_tool(invocation, server, target, is_on)?;
    }
    save(invocation, |draft| draft.switch(target, is_on))?;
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
        limit: None,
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
