//! Asks the user before a tool runs that a `confirm` rule names.

use serde_json::{Value, json};

use super::failure::{Denial, Failure};
use crate::base::{ToolId, object, text};
use crate::downstream::Caller;
use crate::wire::ClientMethod;

const SHOWN_CHARS: usize = 20_000;

/// Shows the user a call through the client's elicitation, and fails unless they accept it.
pub(super) async fn confirm(
    tool: &ToolId,
    arguments: &Value,
    caller: &dyn Caller,
) -> Result<(), Failure> {
    let deny = |reason| Failure::Denied {
        id: tool.to_string(),
        reason,
    };
    let method = ClientMethod::Elicit.as_str();
    let params = json!({
        "message": question(tool, arguments),
        "requestedSchema": { "type": "object", "properties": {} },
    });
    if caller.missing_capability(method, &params).is_some() {
        return Err(deny(Denial::CannotConfirm));
    }
    let questions = object! { "confirm": { "method": method, "params": params } };
    let answers = caller
        .ask(questions)
        .await
        .map_err(|error| deny(Denial::NotAsked(error)))?;
    match answers.get("confirm") {
        Some(answer) if answer["action"] == "accept" => Ok(()),
        Some(answer) if answer["action"] == "decline" => Err(deny(Denial::Declined)),
        _ => Err(deny(Denial::Unanswered)),
    }
}

fn question(tool: &ToolId, arguments: &Value) -> String {
    // On one line, since some dialogs show only the first few.
    let whole = arguments.to_string();
    let shown = text::head(&whole, SHOWN_CHARS);
    let mut question = format!("Run {tool} with these arguments? {shown}");
    let hidden = whole[shown.len()..].chars().count();
    if hidden > 0 {
        question += &format!("… and {hidden} more characters");
    }
    question
}
