//! Gets the user's consent before a tool runs that a `confirm` rule names.

use serde_json::{Value, json};

use super::pending::{Answer, CallKey, PendingCall, PendingCalls};
use crate::base::{CallDigest, ToolId, object, offload, text};
use crate::config::Server;
use crate::downstream::Caller;
use crate::secrets::scrub;
use crate::session::{Denial, Failure, Session};
use crate::wire::{self, ClientMethod, LongNumbers};

const SHOWN_FIELDS: usize = 100;
const SHOWN_CHARS: usize = 20_000;
/// What is shown of each string, where the arguments are too long to show whole.
const SHOWN_STRING_CHARS: usize = 2000;

/// A call that needs the user's consent.
pub struct Confirmation<'a> {
    pub session: &'a Session,
    pub server: &'a Server,
    pub tool_id: ToolId,
    /// As they will be sent.
    pub arguments: &'a str,
}

impl Confirmation<'_> {
    /// Fails unless the user accepts the call: in the client's own dialog if it has one, and
    /// otherwise beforehand, as a pending call.
    pub async fn obtain(&self, caller: &dyn Caller, pending: &PendingCalls) -> Result<(), Failure> {
        offload::if_large(self.arguments.len()).await;
        let shown = describe(self.arguments);
        let question = json!({
            "message": format!("Run {} with these arguments? {shown}", self.tool_id),
            "requestedSchema": { "type": "object", "properties": {} },
        });
        let outcome = match caller.missing_capability(ClientMethod::Elicit.as_str(), &question) {
            None => ask(caller, question).await,
            Some(_) => self.use_earlier_answer(pending, &shown),
        };
        outcome.map_err(|reason| Failure::Denied {
            id: self.tool_id.to_string(),
            reason,
        })
    }

    /// Acts on the user's answer to this same call. Without one, notes the call as pending.
    fn use_earlier_answer(&self, pending: &PendingCalls, shown: &str) -> Result<(), Denial> {
        // The order of keys makes no other call, and every digit does.
        let mut arguments =
            wire::parse_tree(self.arguments).unwrap_or_else(|_| self.arguments.into());
        arguments.sort_all_objects();
        let long_numbers = LongNumbers::of(self.arguments).in_order();
        let call = json!([
            self.server.launch_digest,
            self.tool_id,
            arguments,
            long_numbers
        ]);
        let key = CallKey {
            session: self.session.owner_id(),
            digest: CallDigest::of(call.to_string()),
        };
        match pending.take_answer(&key) {
            Some(Answer::Approved) => Ok(()),
            Some(Answer::Denied) => Err(Denial::DeniedByUser),
            None => {
                let origin = self.session.origin();
                let call = PendingCall {
                    id: PendingCall::new_id(),
                    at: jiff::Timestamp::now(),
                    tool_id: self.tool_id.clone(),
                    arguments: shown.to_owned(),
                    fields: fields_of(self.arguments),
                    client: origin.client.clone(),
                    workspace: origin.workspace.clone(),
                };
                Err(Denial::Pending(pending.add(
                    key,
                    call,
                    self.session.ended.clone(),
                )))
            }
        }
    }
}

/// Puts the question to the user through the client's elicitation.
async fn ask(caller: &dyn Caller, question: Value) -> Result<(), Denial> {
    let method = ClientMethod::Elicit.as_str();
    let questions = object! { "confirm": { "method": method, "params": question } };
    let answers = caller.ask(questions).await.map_err(Denial::NotAsked)?;
    match answers.get("confirm") {
        Some(answer) if answer["action"] == "accept" => Ok(()),
        Some(answer) if answer["action"] == "decline" => Err(Denial::Declined),
        _ => Err(Denial::Unanswered),
    }
}

/// Writes arguments on one line, since some dialogs show only the first few.
fn describe(arguments: &str) -> String {
    let mut written = wire::compact(arguments);
    if written.chars().count() > SHOWN_CHARS
        && let Ok(tree) = wire::parse_tree(arguments)
    {
        written = abridge(&tree).to_string();
    }
    text::escape_invisible(&cut(&written, SHOWN_CHARS))
}

/// Writes each argument by itself, shortest first.
fn fields_of(arguments: &str) -> Vec<(String, String)> {
    let arguments = wire::Payload::parse(arguments).unwrap_or_default();
    let field = |name: &str| {
        (
            text::escape_invisible(&cut(name, 200)),
            describe(&arguments.raw(name).unwrap_or_default()),
        )
    };
    let mut fields = Vec::from_iter(arguments.keys().take(SHOWN_FIELDS).map(field));
    fields.sort_by_key(|(_, value)| value.len());
    let hidden = arguments.keys().count().saturating_sub(SHOWN_FIELDS);
    fields.extend((hidden > 0).then(|| ("…".to_owned(), format!("and {hidden} more"))));
    fields
}

/// Cuts each long string and puts the short fields first, so that a file's content cannot hide its
/// path.
fn abridge(value: &Value) -> Value {
    match value {
        Value::String(text) => cut(text, SHOWN_STRING_CHARS).into(),
        Value::Array(items) => items.iter().map(abridge).collect(),
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields.iter().map(|(name, it)| (name, abridge(it))));
            fields.sort_by_cached_key(|(_, value)| offload::size_of_value(value));
            Value::from_iter(fields)
        }
        other => other.clone(),
    }
}

/// Scrubs `text`, and keeps its start with a count of the rest.
fn cut(text: &str, chars: usize) -> String {
    let whole = scrub(text);
    let start = text::head(&whole, chars);
    match whole[start.len()..].chars().count() {
        0 => start.to_owned(),
        hidden => format!("{start}… and {hidden} more characters"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_arguments_do_not_hide_a_later_one() {
        let long = "x".repeat(25_000);
        let shown = describe(
            &json!({ "edits": vec![&long; 50], "content": long, "path": "a.md" }).to_string(),
        );
        assert!(shown.starts_with(r#"{"path":"a.md","content":"xx"#));
        assert!(shown.contains("… and 23000 more characters"));
    }
}
