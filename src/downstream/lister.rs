//! Fetches a server's lists page by page, within limits.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;

use super::connection::{CallError, Connection};
use super::handshake::Handshake;
use super::listing::Listing;
use crate::base::{Json, limits, object, text};
use crate::config::TransportKind;
use crate::secrets::{scrub, scrub_json};
use crate::wire::Method;

/// A server whose prompts or resources are slow to list still gets to offer its tools.
const OPTIONAL_LIST_WAIT: Duration = Duration::from_secs(5);
const MAX_WARNINGS: usize = 5;

/// Accepts an item, perhaps after fixing it, or says what is wrong with it.
pub(super) type Check<'a> = &'a (dyn Fn(&mut Value) -> Result<(), String> + Sync);

/// One of the four lists that a server can have.
#[derive(Clone, Copy)]
struct ListKind {
    capability: &'static str,
    method: Method,
    /// The key of the items in a page.
    field: &'static str,
    /// The key that identifies an item.
    key: &'static str,
}

const TOOLS: ListKind = ListKind {
    capability: "tools",
    method: Method::ListTools,
    field: "tools",
    key: "name",
};
const PROMPTS: ListKind = ListKind {
    capability: "prompts",
    method: Method::ListPrompts,
    field: "prompts",
    key: "name",
};
const RESOURCES: ListKind = ListKind {
    capability: "resources",
    method: Method::ListResources,
    field: "resources",
    key: "uri",
};
const TEMPLATES: ListKind = ListKind {
    capability: "resources",
    method: Method::ListTemplates,
    field: "resourceTemplates",
    key: "uriTemplate",
};

/// The items of one list so far.
#[derive(Default)]
struct List {
    items: Vec<Arc<RawValue>>,
    names: HashSet<String>,
    bytes: usize,
    warnings: Vec<String>,
}

/// Fetches all four lists at once. Only a failure of the tool list is an error.
pub(super) async fn fetch(
    connection: &Connection,
    handshake: &Handshake,
    transport: TransportKind,
    check: Check<'_>,
) -> Result<Listing, CallError> {
    let declares = |kind: ListKind| handshake.capabilities.get(kind.capability).is_some();
    let check_tool = |tool: &mut Value| match tool.get("inputSchema") {
        Some(Value::Object(_)) => check(tool),
        None | Some(Value::Null) => {
            tool["inputSchema"] = json!({ "type": "object" });
            Ok(())
        }
        Some(_) => Err("its inputSchema is not an object".to_owned()),
    };
    let tools = async {
        let fetching = fetch_pages(connection, TOOLS, &check_tool);
        if declares(TOOLS) {
            return fetching.await;
        }
        // Some servers have tools and forget to say so.
        match timeout(OPTIONAL_LIST_WAIT, fetching).await {
            Ok(Ok(list)) => Ok(list),
            Ok(Err(_)) | Err(_) => Ok(List::default()),
        }
    };
    let optional = async |kind: ListKind| {
        if !declares(kind) {
            return List::default();
        }
        match timeout(
            OPTIONAL_LIST_WAIT,
            fetch_pages(connection, kind, &|_| Ok(())),
        )
        .await
        {
            Ok(list) => list.unwrap_or_default(),
            Err(_) => List {
                warnings: vec![format!("{} got no reply in time", kind.method)],
                ..List::default()
            },
        }
    };
    let (tools, prompts, resources, templates) = tokio::join!(
        tools,
        optional(PROMPTS),
        optional(RESOURCES),
        optional(TEMPLATES)
    );
    let tools = tools?;
    let mut server_info = Value::Object(handshake.server_info.clone());
    scrub_definition(&mut server_info);
    Ok(Listing {
        server_info: Some(server_info),
        capabilities: handshake.capabilities.clone(),
        instructions: handshake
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
        ..Listing::empty(handshake.revision, transport)
    })
}

async fn fetch_pages(
    connection: &Connection,
    kind: ListKind,
    check: Check<'_>,
) -> Result<List, CallError> {
    let mut list = List::default();
    let mut cursors = HashSet::new();
    let mut params = Json::new();
    let why_cut_short = 'pages: loop {
        let mut page = connection.request(kind.method, params).await?;
        if let Some(Value::Array(items)) = page.remove(kind.field) {
            for item in items {
                if let Err(limit) = list.add(item, kind, check) {
                    break 'pages limit;
                }
            }
        }
        let cursor = page.remove("nextCursor").unwrap_or_default();
        if cursor.is_null() || cursor == "" {
            return Ok(list);
        }
        if !cursors.insert(cursor.to_string()) {
            break "its cursor repeats".to_owned();
        }
        if cursors.len() >= limits::PAGES_PER_LIST {
            break format!("the limit is {} pages", limits::PAGES_PER_LIST);
        }
        params = object! { "cursor": cursor };
    };
    list.warnings
        .push(format!("{} was cut short: {why_cut_short}", kind.method));
    Ok(list)
}

impl List {
    /// Adds an item, unless it is unusable or a repeat. An error says which limit is reached.
    fn add(&mut self, mut item: Value, kind: ListKind, check: Check<'_>) -> Result<(), String> {
        scrub_definition(&mut item);
        let name = item[kind.key].as_str().unwrap_or_default().to_owned();
        let verdict = if name.is_empty() || name.contains(char::is_control) {
            Err(format!("it has no usable {}", kind.key))
        } else {
            check(&mut item)
        };
        if let Err(problem) = verdict {
            if self.warnings.len() < MAX_WARNINGS {
                let name = text::one_line(&name, 60);
                self.warnings
                    .push(format!("skipped `{name}` in {}: {problem}", kind.method));
            }
            return Ok(());
        }
        let Ok(raw) = serde_json::value::to_raw_value(&item) else {
            return Ok(());
        };
        if !self.names.insert(name) {
            return Ok(());
        }
        self.bytes += raw.get().len();
        if self.items.len() == limits::ITEMS_PER_SERVER || self.bytes > limits::MESSAGE_BYTES {
            let mebibytes = limits::MESSAGE_BYTES >> 20;
            return Err(format!(
                "the limit is {} items or {mebibytes} MiB",
                limits::ITEMS_PER_SERVER
            ));
        }
        self.items.push(raw.into());
        Ok(())
    }
}

/// Masks secrets in a definition, except in its identifiers.
///
/// A concealed variable may be a word such as `postgres`, and masking it in an identifier would
/// break the tool.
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
        let items = match field {
            Value::Array(items) => items,
            single => std::slice::from_mut(single),
        };
        for item in items {
            if !is_identifier(key, item) {
                scrub_definition(item);
            }
        }
    }
}
