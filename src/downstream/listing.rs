//! Everything that a server offers, fetched page by page and within limits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::connection::{CallError, Connection};
use super::handshake::Greeting;
use crate::base::{Json, limits, object, text};
use crate::config::TransportKind;
use crate::secrets::{scrub, scrub_json};
use crate::wire::Revision;

/// A server whose prompts or resources are slow to list still gets to offer its tools.
const SIDE_LIST_WAIT: Duration = Duration::from_secs(5);
const MAX_WARNINGS: usize = 5;

#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub revision: Revision,
    pub transport: TransportKind,
    pub capabilities: Value,
    pub instructions: Option<String>,
    /// As text, which takes a fraction of the memory of a tree.
    pub tools: Vec<Arc<RawValue>>,
    pub prompts: Vec<Arc<RawValue>>,
    pub resources: Vec<Arc<RawValue>>,
    pub templates: Vec<Arc<RawValue>>,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

/// Accepts an item, perhaps mended, or says what is wrong with it.
pub(super) type Check<'a> = &'a (dyn Fn(&mut Value) -> Result<(), String> + Sync);

#[derive(Default)]
struct List {
    items: Vec<Arc<RawValue>>,
    warnings: Vec<String>,
}

pub(super) async fn fetch(
    connection: &Connection,
    greeting: &Greeting,
    transport: TransportKind,
    check: Check<'_>,
) -> Result<Listing, CallError> {
    let declares = |capability: &str| greeting.capabilities.get(capability).is_some();
    let check_tool = |tool: &mut Value| match tool.get("inputSchema") {
        Some(Value::Object(_)) => check(tool),
        None | Some(Value::Null) => {
            tool["inputSchema"] = json!({ "type": "object" });
            Ok(())
        }
        Some(_) => Err("its inputSchema is not an object".to_owned()),
    };
    let tools = async {
        let listed = pages(connection, "tools/list", "tools", "name", &check_tool);
        if declares("tools") {
            return listed.await;
        }
        // Some servers have tools and forget to say so.
        Ok(tokio::time::timeout(SIDE_LIST_WAIT, listed)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_default())
    };
    let side_list = async |capability, method, field, key| {
        if !declares(capability) {
            return List::default();
        }
        match tokio::time::timeout(
            SIDE_LIST_WAIT,
            pages(connection, method, field, key, &|_| Ok(())),
        )
        .await
        {
            Ok(listed) => listed.unwrap_or_default(),
            Err(_) => List {
                items: Vec::new(),
                warnings: vec![format!("{method} got no reply in time")],
            },
        }
    };
    let (tools, prompts, resources, templates) = tokio::join!(
        tools,
        side_list("prompts", "prompts/list", "prompts", "name"),
        side_list("resources", "resources/list", "resources", "uri"),
        side_list(
            "resources",
            "resources/templates/list",
            "resourceTemplates",
            "uriTemplate"
        ),
    );
    let tools = tools?;
    Ok(Listing {
        revision: greeting.revision,
        transport,
        capabilities: greeting.capabilities.clone(),
        instructions: greeting
            .instructions
            .as_deref()
            .map(|text| scrub(text).into_owned()),
        warnings: [
            tools.warnings,
            prompts.warnings,
            resources.warnings,
            templates.warnings,
        ]
        .concat(),
        tools: tools.items,
        prompts: prompts.items,
        resources: resources.items,
        templates: templates.items,
    })
}

/// A concealed variable may be a word such as `postgres`, and masking it in an identifier would break the tool.
fn scrub_definition(value: &mut Value) {
    let is_word = |text: &str| {
        text.chars()
            .all(|c| c.is_ascii_alphabetic() || "_-".contains(c))
    };
    let is_identifier = |key: &str, value: &Value| match (key, value) {
        ("name" | "required" | "type" | "$ref", Value::String(_)) => true,
        ("enum" | "const", Value::String(text)) => is_word(text),
        _ => false,
    };
    let Value::Object(fields) = value else {
        return scrub_json(value);
    };
    for (key, field) in fields {
        let items = if let Value::Array(items) = field {
            items
        } else {
            std::slice::from_mut(field)
        };
        items
            .iter_mut()
            .filter(|item| !is_identifier(key, item))
            .for_each(scrub_definition);
    }
}

async fn pages(
    connection: &Connection,
    method: &str,
    field: &str,
    key: &str,
    check: Check<'_>,
) -> Result<List, CallError> {
    let mut list = List::default();
    let (mut names, mut cursors, mut bytes) = (HashSet::new(), HashSet::new(), 0);
    let mut params = Json::new();
    let cut_short = 'pages: loop {
        let mut page = connection.request(method, params).await?;
        let items = if let Some(Value::Array(items)) = page.remove(field) {
            items
        } else {
            Vec::new()
        };
        for mut item in items {
            scrub_definition(&mut item);
            let name = item[key].as_str().unwrap_or_default().to_owned();
            let is_usable = !name.is_empty() && !name.contains(char::is_control);
            let verdict = if is_usable {
                check(&mut item)
            } else {
                Err(format!("it has no usable {key}"))
            };
            match (verdict, serde_json::value::to_raw_value(&item)) {
                (Err(problem), _) if list.warnings.len() < MAX_WARNINGS => {
                    list.warnings.push(format!(
                        "skipped `{}` in {method}: {problem}",
                        text::one_line(&name, 60)
                    ));
                }
                (Ok(()), Ok(raw)) if names.insert(name) => {
                    bytes += raw.get().len();
                    if list.items.len() == limits::ITEMS_PER_SERVER || bytes > limits::MESSAGE_BYTES
                    {
                        break 'pages format!(
                            "the limit is {} items or {} MiB",
                            limits::ITEMS_PER_SERVER,
                            limits::MESSAGE_BYTES >> 20
                        );
                    }
                    list.items.push(raw.into());
                }
                _ => {}
            }
        }
        match page.remove("nextCursor") {
            None | Some(Value::Null) => return Ok(list),
            Some(cursor) if cursor == "" => return Ok(list),
            Some(cursor) if !cursors.insert(cursor.to_string()) => {
                break "its cursor repeats".to_owned();
            }
            Some(_) if cursors.len() >= limits::PAGES_PER_LIST => {
                break format!("the limit is {} pages", limits::PAGES_PER_LIST);
            }
            Some(cursor) => params = object! { "cursor": cursor },
        }
    };
    list.warnings
        .push(format!("{method} was cut short: {cut_short}"));
    Ok(list)
}
