//! `search`, `schema` and `call`.

use serde_json::{Value, json};

use super::arguments::Search;
use super::connection::{Awaited, wait_until_ready};
use super::output::{self, BOLD, DOUBTFUL, FAINT, PLAIN};
use super::{CliError, Invocation, Outcome, terminal};
use crate::base::{Json, files, text};
use crate::catalog::MetaTool;
use crate::ipc::{ControlRequest, IpcError};
use crate::tools::{SearchRequest, SearchResults};
use crate::wire::{Method, Payload};

pub fn search(
    invocation: &Invocation,
    Search {
        query,
        limit,
        server,
        tags,
        max_tokens,
        schemas,
        explain,
    }: Search,
) -> Outcome {
    let mut daemon = invocation.connect()?;
    wait_until_ready(&mut daemon, None, Awaited::ServersAndModel)?;
    let results: SearchResults = daemon.control(ControlRequest::Search(SearchRequest {
        query: query.join(" "),
        limit,
        server,
        tags,
        max_tokens,
        schemas,
        offset: 0,
    }))?;
    invocation.print(&results, || {
        results
            .warning
            .iter()
            .for_each(|warning| output::say_styled(&[(DOUBTFUL, warning)]));
        for tool in &results.tools {
            let (before, after) = tool.card.split_once(&*tool.id).unwrap_or_default();
            output::say_styled(&[(PLAIN, before), (BOLD, &tool.id), (PLAIN, after)]);
            if explain {
                output::say_styled(&[(
                    FAINT,
                    &format!("  score {:.2}: {}", tool.score, tool.parts),
                )]);
            }
        }
        results.more.iter().for_each(output::say);
        results
            .notes
            .iter()
            .for_each(|note| output::say_styled(&[(DOUBTFUL, note)]));
    });
    Ok(())
}

pub fn schema(invocation: &Invocation, ids: &[String]) -> Outcome {
    let arguments = if let [id] = ids {
        json!({ "id": id })
    } else {
        json!({ "ids": ids, "max_tokens": u32::MAX })
    };
    let result: Payload = invocation.connect()?.request(
        Method::CallTool,
        json!({ "name": MetaTool::GetToolSchema.as_str(), "arguments": arguments }),
        None,
    )?;
    let text = result.text();
    let Ok(schemas) = serde_json::from_str::<Value>(&text) else {
        return Err(CliError::Failed(text));
    };
    if !result.is_error() {
        output::json(&schemas);
    }
    let errors = Vec::from_iter(
        schemas
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|entry| entry["error"].as_str()),
    );
    if errors.is_empty() {
        Ok(())
    } else {
        Err(CliError::Failed(errors.join("\n")))
    }
}

/// Makes a JSON object of `name=value` words. The values are strings, which the daemon reads as
/// the tool's schema has them.
fn from_words(words: &[String]) -> Outcome<String> {
    let mut arguments = Json::new();
    for word in words {
        let refuse = |problem| CliError::Usage(format!("`{}` {problem}", text::one_line(word, 50)));
        let (name, value) = word
            .split_once('=')
            .ok_or_else(|| refuse("is neither NAME=VALUE nor a JSON object"))?;
        if arguments.insert(name.to_owned(), value.into()).is_some() {
            return Err(refuse(
                r#"repeats a name; write a list as name='["a", "b"]'"#,
            ));
        }
    }
    Ok(Value::from(arguments).to_string())
}

pub fn call(invocation: &Invocation, id: &str, words: &[String]) -> Outcome {
    let text = match words {
        [dash] if dash == "-" => files::decode(std::io::stdin())?,
        [json] if json.trim_start().starts_with('{') || !json.contains('=') => json.clone(),
        words => from_words(words)?,
    };
    // The text is what is sent, since a tree would round long numbers.
    serde_json::from_str::<Payload>(&text).map_err(|error| {
        CliError::Usage(format!(
            r#"the arguments must be a JSON object, such as '{{"name": "value"}}': {error}"#
        ))
    })?;
    let params = json!({ "name": "execute_tool", "arguments": { "id": id, "arguments": text } });
    let result: Payload = invocation
        .connect()?
        .request(Method::CallTool, params, Some(&elicit))
        .map_err(|error| {
            if matches!(error, IpcError::Refused(_)) {
                error.into()
            } else {
                CliError::CallLost(error)
            }
        })?;
    if result.is_error() && !invocation.json {
        return Err(CliError::Failed(result.text()));
    }
    invocation.print(&result, || {
        result.items("content").for_each(|block| show_block(&block))
    });
    if result.is_error() {
        Err(CliError::Reported)
    } else {
        Ok(())
    }
}

fn show_block(block: &Value) {
    if let Some(text) = block["text"]
        .as_str()
        .or(block["resource"]["text"].as_str())
    {
        return output::say(text.strip_suffix('\n').unwrap_or(text));
    }
    let facts = [
        &block["type"],
        &block["mimeType"],
        &block["uri"],
        &block["resource"]["uri"],
    ]
    .into_iter()
    .filter_map(Value::as_str);
    output::say_styled(&[(
        FAINT,
        &format!(
            "[{}; --json gives all of it]",
            facts.collect::<Vec<_>>().join(" ")
        ),
    )]);
}

/// Puts a server's question, or the router's, to the user.
fn elicit(question: &Value) -> Value {
    output::complain(
        "question",
        [&question["message"], &question["url"]]
            .into_iter()
            .filter_map(Value::as_str)
            .collect::<Vec<_>>()
            .join("\n"),
    );
    let fields = question["requestedSchema"]["properties"]
        .as_object()
        .filter(|fields| !fields.is_empty());
    let opening = if fields.is_some() {
        "Fill in its form? [y/N]"
    } else {
        "Go ahead? [y/N]"
    };
    if !terminal::ask(opening).is_some_and(|answer| terminal::is_yes(&answer)) {
        return json!({ "action": "decline" });
    }
    let mut content = Json::new();
    for (name, field) in fields.into_iter().flatten() {
        let hint = field["enum"].as_array().map_or_else(
            || field["type"].to_string(),
            |choices| json!(choices).to_string(),
        );
        let Some(answer) = terminal::ask(&text::one_line(&format!("{name} ({hint}):"), 300)) else {
            return json!({ "action": "cancel" });
        };
        let typed = serde_json::from_str(&answer)
            .ok()
            .filter(|_| field["type"] != "string");
        let value = if answer.is_empty() {
            field.get("default").cloned()
        } else {
            Some(typed.unwrap_or(answer.into()))
        };
        content.extend(value.map(|value| (name.clone(), value)));
    }
    json!({ "action": "accept", "content": content })
}
