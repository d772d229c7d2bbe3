//! An MCP registry on loopback, which follows the `/v0.1` API and gives two servers to a page.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use parking_lot::{Mutex, MutexGuard};

use super::{Loopback, Value, json, with};

const OFFICIAL: &str = "io.modelcontextprotocol.registry/official";

type Parameters = HashMap<String, String>;
type Shared = State<Arc<Mutex<Contents>>>;

#[derive(Default)]
pub struct Contents {
    records: Vec<Value>,
    /// The parameters of each request so far.
    pub requests: Vec<Parameters>,
    /// Given in place of every reply.
    pub fixed_reply: Option<(u16, String)>,
    pub fails_after_first_page: bool,
}

pub struct Registry {
    server: Loopback,
    contents: Arc<Mutex<Contents>>,
}

impl Registry {
    pub fn start() -> Self {
        let contents = Arc::default();
        let routes = axum::Router::new()
            .route("/v0.1/servers", get(list))
            .route("/v0.1/servers/{name}/versions/{version}", get(one))
            .with_state(Arc::clone(&contents));
        Self {
            server: Loopback::serve(routes),
            contents,
        }
    }

    /// The settings that select this registry.
    pub fn settings(&self) -> Value {
        json!({ "registry": { "url": self.server.origin } })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    /// Adds a server's latest version, as of long ago. `server` has the keys of its `server.json`.
    pub fn publish(&self, name: &str, server: Value) {
        let records = &mut self.contents().records;
        for earlier in records.iter_mut().filter(|it| it["server"]["name"] == name) {
            earlier["_meta"][OFFICIAL]["isLatest"] = json!(false);
        }
        let required = json!({ "name": name, "version": "1.0.0", "description": "A server" });
        let official =
            json!({ "status": "active", "isLatest": true, "updatedAt": "2025-01-01T00:00:00Z" });
        records.push(json!({ "server": with(required, server), "_meta": { OFFICIAL: official } }));
    }

    /// Changes a server's status, as of now.
    pub fn set_status(&self, name: &str, status: &str) {
        for record in &mut self.contents().records {
            if record["server"]["name"] == name {
                record["_meta"][OFFICIAL]["status"] = json!(status);
                record["_meta"][OFFICIAL]["updatedAt"] = json!(jiff::Timestamp::now());
            }
        }
    }
}

fn reply(
    contents: &mut Contents,
    parameters: Parameters,
    status: u16,
    body: Value,
) -> (StatusCode, String) {
    let fails = contents.fails_after_first_page && parameters.contains_key("cursor");
    let status = if fails { 504 } else { status };
    contents.requests.push(parameters);
    let (status, body) = contents
        .fixed_reply
        .clone()
        .unwrap_or((status, body.to_string()));
    (StatusCode::from_u16(status).unwrap(), body)
}

async fn list(
    State(contents): Shared,
    Query(parameters): Query<Parameters>,
) -> (StatusCode, String) {
    let contents = &mut *contents.lock();
    let time = |text: &str| text.parse::<jiff::Timestamp>().unwrap();
    let is_listed = |record: &&Value| {
        let official = &record["_meta"][OFFICIAL];
        let is_changed =
            |since: &String| time(official["updatedAt"].as_str().unwrap()) > time(since);
        (parameters.get("version").is_none_or(|it| it != "latest") || official["isLatest"] == true)
            && parameters.get("updated_since").is_none_or(is_changed)
    };
    let listed = Vec::from_iter(contents.records.iter().filter(is_listed));
    let start = parameters
        .get("cursor")
        .map_or(0, |it| it.strip_prefix("a/b+&").unwrap().parse().unwrap());
    let page = &listed[start..listed.len().min(start + 2)];
    let mut metadata = json!({ "count": page.len() });
    if start + 2 < listed.len() {
        metadata["nextCursor"] = json!(format!("a/b+&{}", start + 2));
    }
    let body = json!({ "servers": page, "metadata": metadata });
    reply(contents, parameters, 200, body)
}

async fn one(
    State(contents): Shared,
    Path((name, version)): Path<(String, String)>,
    Query(parameters): Query<Parameters>,
) -> (StatusCode, String) {
    let contents = &mut *contents.lock();
    let is_wanted = |record: &&Value| {
        record["server"]["name"] == name
            && (version == "latest" || record["server"]["version"] == version)
    };
    match contents.records.iter().rfind(is_wanted).cloned() {
        Some(record) => reply(contents, parameters, 200, record),
        None => reply(
            contents,
            parameters,
            404,
            json!({ "error": "Server not found" }),
        ),
    }
}

/// A package in a `server.json`, with more keys.
pub fn package(kind: &str, identifier: &str, version: &str, more: Value) -> Value {
    let package = json!({
        "registryType": kind,
        "identifier": identifier,
        "version": version,
        "transport": { "type": "stdio" },
    });
    with(package, more)
}
