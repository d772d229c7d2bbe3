//! Asks the user before a tool runs that a `confirm` rule names.

use serde_json::{Value, json};

use super::failure::{Denial, Failure};
use crate::base::{object, text};
use crate::catalog::Tool;
use crate::downstream::Caller;
use crate::wire::ClientMethod;

const SHOWN_CHARS: usize = 20_000;

/// Shows the user a call through the client's elicitation, and fails unless they accept it.
pub(super) async fn confirm(
    tool: &Tool,
    arguments: &Value,
    caller: &dyn Caller,
) -> Result<(), Failure> {
    let deny = |reason| Failure::Denied {
        id: tool.id.to_string(),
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
        _ => Err(deny(Denial::Declined)),
    }
}

fn question(tool: &Tool, arguments: &Value) -> String {
    let whole = format!("{arguments:#}");
    let shown = text::head(&whole, SHOWN_CHARS);
    let mut question = format!("Run {} with these arguments?\n{shown}", tool.id);
    let hidden = whole[shown.len()..].chars().count();
    if hidden > 0 {
        question += &format!("\n… and {hidden} more characters");
    }
    question
}
