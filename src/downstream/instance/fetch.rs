//! Fetches a server's lists page by page, within limits.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::masking::Masker;
use crate::base::{Cause, Json, cause, limits, object, offload, text};
use crate::config::TransportKind;
use crate::downstream::connection::handshake::Handshake;
use crate::downstream::connection::{CallError, Connection};
use crate::downstream::listing::{Listing, comparable_text, definition_digest};
use crate::wire::Method;

/// A server whose prompts or resources are slow to list still gets to offer its tools.
const OPTIONAL_LIST_WAIT: Duration = Duration::from_secs(5);
const MAX_WARNINGS: usize = 5;

/// Accepts an item, perhaps after fixing it, or says what is wrong with it.
pub type Check<'a> = &'a (dyn Fn(&mut Value) -> Result<(), Cause> + Sync);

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
    warnings: Vec<Cause>,
    /// By name, the items in which a secret was masked, as the server sent them.
    unmasked: Vec<(String, Value)>,
    /// The shortest time to live of its pages.
    ttl_ms: Option<u64>,
}

/// Fetches all four lists at once. Only a failure of the tool list is an error.
pub async fn fetch(
    connection: &Connection,
    handshake: &Handshake,
    transport: TransportKind,
    masker: Masker<'_>,
    check: Check<'_>,
) -> Result<Listing, CallError> {
    let declares = |kind: ListKind| handshake.capabilities.get(kind.capability).is_some();
    let check_tool = |tool: &mut Value| match tool.get("inputSchema") {
        Some(Value::Object(_)) => check(tool),
        Some(odd) if !odd.is_null() && *odd != json!([]) => {
            Err(cause!("its inputSchema is not an object"))
        }
        // The tool takes no arguments, or leaves them to the server to judge.
        _ => {
            tool["inputSchema"] = json!({ "type": "object" });
            Ok(())
        }
    };
    let tools = async {
        let fetching = fetch_pages(connection, TOOLS, masker, &check_tool);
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
            fetch_pages(connection, kind, masker, &|_| Ok(())),
        )
        .await
        {
            Ok(list) => list.unwrap_or_default(),
            Err(_) => List {
                warnings: vec![cause!(
                    "{method} got no reply in time",
                    method = kind.method
                )],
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
    masker.mask(&mut server_info);
    let mut unmasked_digests = BTreeMap::new();
    for (name, definition) in tools.unmasked {
        let text = comparable_text(definition);
        unmasked_digests.insert(name, definition_digest(&connection.server, &text));
    }
    let ttls = [
        tools.ttl_ms,
        prompts.ttl_ms,
        resources.ttl_ms,
        templates.ttl_ms,
    ];
    Ok(Listing {
        unmasked_digests,
        ttl_ms: ttls.into_iter().flatten().min(),
        server_info: Some(server_info),
        capabilities: handshake.capabilities.clone(),
        instructions: handshake
            .instructions
            .as_deref()
            .map(|text| masker.mask_text(text, false).into_owned()),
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
    masker: Masker<'_>,
    check: Check<'_>,
) -> Result<List, CallError> {
    let mut list = List::default();
    let mut cursors = HashSet::new();
    let mut params = Json::new();
    let why_cut_short = 'pages: loop {
        // An empty cursor is a cursor, but some servers write it on their last page.
        let may_have_ended = params.get("cursor").is_some_and(|cursor| cursor == "");
        let mut page = match connection.request(kind.method, params).await {
            Err(CallError::Rpc(_)) if may_have_ended => return Ok(list),
            page => page?,
        };
        let ttl_ms = page
            .take("ttlMs")
            .and_then(|ms| ms.as_u64())
            .filter(|ms| *ms > 0);
        list.ttl_ms = list.ttl_ms.into_iter().chain(ttl_ms).min();
        for item in page.items(kind.field) {
            if let Err(limit) = list.add(item.into_owned(), kind, masker, check) {
                break 'pages limit;
            }
        }
        offload::if_large(list.bytes).await;
        let cursor = page.take("nextCursor").unwrap_or_default();
        let is_repeat_of_empty = cursor == "" && cursors.contains(&cursor.to_string());
        if cursor.is_null() || cursor == false || is_repeat_of_empty {
            return Ok(list);
        }
        if !cursors.insert(cursor.to_string()) {
            break cause!("its cursor repeats");
        }
        if cursors.len() >= limits::PAGES_PER_LIST {
            break cause!("the limit is {pages} pages", pages = limits::PAGES_PER_LIST);
        }
        params = object! { "cursor": cursor };
    };
    list.warnings
        .push(cause!("{method} was cut short", method = kind.method).because(why_cut_short));
    Ok(list)
}

impl List {
    /// Adds an item, unless it is unusable or a repeat. An error says which limit is reached.
    fn add(
        &mut self,
        mut item: Value,
        kind: ListKind,
        masker: Masker<'_>,
        check: Check<'_>,
    ) -> Result<(), Cause> {
        let name = item[kind.key].as_str().unwrap_or_default().to_owned();
        let is_too_long = kind.key == "name" && name.len() > limits::NAME_BYTES;
        let verdict = if name.is_empty() || is_too_long || name.contains(char::is_control) {
            Err(cause!("it has no usable {key}", key = kind.key))
        } else {
            check(&mut item)
        };
        if let Err(problem) = verdict {
            if self.warnings.len() < MAX_WARNINGS {
                let name = text::one_line(&name, 60);
                self.warnings.push(
                    cause!("skipped `{name}` in {method}", name, method = kind.method)
                        .because(problem),
                );
            }
            return Ok(());
        }
        if !self.names.insert(name.clone()) {
            return Ok(());
        }
        let Ok(mut raw) = to_raw_value(&item) else {
            return Ok(());
        };
        if masker.mask(&mut item) {
            let unmasked = serde_json::from_str(raw.get()).unwrap_or_default();
            self.unmasked.push((name, unmasked));
            raw = to_raw_value(&item).unwrap_or_default();
        }
        self.bytes += raw.get().len();
        if self.items.len() == limits::ITEMS_PER_SERVER || self.bytes > limits::MESSAGE_BYTES {
            let mebibytes = limits::MESSAGE_BYTES >> 20;
            return Err(cause!(
                "the limit is {items} items or {mebibytes} MiB",
                items = limits::ITEMS_PER_SERVER,
                mebibytes
            ));
        }
        self.items.push(raw.into());
        Ok(())
    }
}
