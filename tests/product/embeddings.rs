//! Where search gets its embeddings, and what it does when it cannot.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Json;
use axum::http::StatusCode;

use crate::search::issue_tracker;
use crate::support::*;

/// An HTTP server on loopback, which stops when it is dropped.
struct MockServer {
    server: Loopback,
    /// How many texts it embedded, or how many downloads it served.
    count: Arc<AtomicUsize>,
}

impl MockServer {
    fn start(routes: axum::Router, count: Arc<AtomicUsize>) -> Self {
        Self {
            server: Loopback::serve(routes),
            count,
        }
    }

    /// Starts an embedding endpoint for which "report a bug" means the same as "create".
    ///
    /// Like DashScope, it refuses more than 10 texts at a time, and a long one.
    fn endpoint() -> Self {
        let count = Arc::new(AtomicUsize::new(0));
        let texts = Arc::clone(&count);
        let embed = async move |Json(request): Json<Value>| {
            let inputs = request["input"].as_array().unwrap();
            if inputs.len() > 10 {
                return Err(StatusCode::PAYLOAD_TOO_LARGE);
            }
            if inputs.iter().any(|input| input.to_string().len() > 300) {
                return Err(StatusCode::BAD_REQUEST);
            }
            let mut data = Vec::new();
            for input in inputs {
                texts.fetch_add(1, Relaxed);
                let text = input.to_string();
                let creates = text.contains("create") || text.contains("report a bug");
                let lists = text.contains("list");
                data.push(json!({ "embedding": [f32::from(creates), f32::from(lists)] }));
            }
            Ok(Json(json!({ "data": data })))
        };
        let routes = axum::Router::new().route("/v1/embeddings", axum::routing::post(embed));
        Self::start(routes, count)
    }

    /// Starts a service that gives one answer to every request.
    fn answering(status: StatusCode, body: String) -> Self {
        let routes = axum::Router::new().fallback(async move || (status, body));
        Self::start(routes, Arc::default())
    }

    /// Starts a model mirror that serves wrong bytes for every file.
    #[cfg(unix)]
    fn bad_mirror() -> Self {
        let count = Arc::new(AtomicUsize::new(0));
        let downloads = Arc::clone(&count);
        let serve = async move || downloads.fetch_add(1, Relaxed).to_string();
        Self::start(axum::Router::new().fallback(serve), count)
    }
}

fn use_endpoint(scratch: &Scratch, endpoint: &MockServer, servers: Value) {
    scratch.configure(
        json!({ "search": { "endpoint": endpoint.server.origin }, "mcpServers": servers }),
    );
}

#[test]
fn an_endpoint_finds_a_tool_by_its_meaning() {
    let endpoint = MockServer::endpoint();
    let scratch = Scratch::new();
    use_endpoint(&scratch, &endpoint, json!({ "a": issue_tracker(&scratch) }));
    let mut window = scratch.window().settled();
    window.until("search: hybrid");
    assert_eq!(window.search("report a bug")[0], "a::create_issue");
}

#[test]
fn a_query_that_the_endpoint_refuses_does_not_switch_it_off() {
    let endpoint = MockServer::endpoint();
    let scratch = Scratch::new();
    use_endpoint(&scratch, &endpoint, json!({ "a": issue_tracker(&scratch) }));
    let mut window = scratch.window().settled();
    window.until("search: hybrid");
    let embedded = endpoint.count.load(Relaxed);
    assert_eq!(
        window.search(&"list issues ".repeat(40))[0],
        "a::list_issues"
    );
    assert_eq!(endpoint.count.load(Relaxed), embedded);
    assert_eq!(window.search("report a bug")[0], "a::create_issue");
    scratch.run(&["stop"]).ok();
    window.until("search: hybrid");
    assert_eq!(window.search("report a bug now")[0], "a::create_issue");
}

#[test]
fn only_new_tools_are_embedded_after_a_restart() {
    let endpoint = MockServer::endpoint();
    let scratch = Scratch::new();
    let mut servers = json!({ "a": issue_tracker(&scratch) });
    use_endpoint(&scratch, &endpoint, servers.clone());
    let mut window = scratch.window().settled();
    window.until("search: hybrid");
    scratch.run(&["stop"]).ok();

    endpoint.count.store(0, Relaxed);
    servers["b"] = scratch.fixture("b", json!({}));
    use_endpoint(&scratch, &endpoint, servers);
    window.until("7 tools; search: hybrid");
    assert_eq!(
        endpoint.count.load(Relaxed),
        1 + 2 * 4,
        "a probe, and a text and a title for each new tool"
    );
}

#[test]
fn keywords_answer_when_the_endpoint_fails() {
    let endpoint = MockServer::endpoint();
    let scratch = Scratch::new();
    let servers = json!({ "a": issue_tracker(&scratch), "b": scratch.fixture("b", json!({})) });
    use_endpoint(&scratch, &endpoint, servers);
    let mut window = scratch.window().settled();
    window.until("7 tools; search: hybrid");

    drop(endpoint);
    eventually("keywords answer", || {
        // A new query each time, so that no cached embedding answers.
        window.search(&format!("repeat {}", fastrand::u32(..))) == ["b::echo"]
    });
    assert_has(
        &window.servers(),
        &["search: keyword (search.endpoint is unavailable"],
    );
}

#[test]
fn many_tools_are_embedded_in_small_requests() {
    let endpoint = MockServer::endpoint();
    let scratch = Scratch::new();
    let mut tools: Vec<_> = (0..70)
        .map(|number| tool(&format!("list_{number}"), "Shows things"))
        .collect();
    tools.insert(50, tool("create_issue", "Opens an issue"));
    let offers = scratch.offer_tools(json!(tools));
    let server = scratch.fixture("a", json!({ "offersFile": offers }));
    use_endpoint(&scratch, &endpoint, json!({ "a": server }));
    let mut window = scratch.window().settled();
    window.until("71 tools; search: hybrid");
    assert_eq!(window.search("report a bug")[0], "a::create_issue");
}

#[test]
fn a_failure_shows_the_endpoints_reason_without_the_key() {
    let key = "sk-4f1c9a7be2d04c58a6b3";
    let reason = format!("no credit is left on {key}");
    for (status, body) in [
        (
            StatusCode::TOO_MANY_REQUESTS,
            json!({ "error": { "message": reason } }).to_string(),
        ),
        (StatusCode::OK, json!({ "error": reason }).to_string()),
        (StatusCode::BAD_GATEWAY, reason.clone()),
    ] {
        let endpoint = MockServer::answering(status, body);
        let scratch = Scratch::new();
        scratch.configure(json!({
            "search": { "endpoint": endpoint.server.origin, "apiKey": key },
            "mcpServers": { "a": issue_tracker(&scratch) },
        }));
        let report = scratch.window().until("search.endpoint is unavailable");
        assert_has(
            &report,
            &[&format!("{status}: no credit is left on [redacted]")],
        );
    }
}

// On Windows the cache folder cannot be moved to a scratch home, and may hold the model.
#[cfg(unix)]
mod downloads {
    use super::*;

    fn use_mirror(scratch: &Scratch, mirror: &MockServer, mode: &str) {
        scratch.configure(json!({
            "search": { "mode": mode, "mirror": mirror.server.origin },
            "mcpServers": { "a": issue_tracker(scratch) },
        }));
    }

    #[test]
    fn keyword_mode_downloads_nothing() {
        let mirror = MockServer::bad_mirror();
        let scratch = Scratch::new();
        use_mirror(&scratch, &mirror, "keyword");
        scratch.window().settled().search("文件");
        assert_eq!(mirror.count.load(Relaxed), 0);
    }

    #[test]
    fn a_model_is_fetched_through_the_proxy_of_the_window_that_searches() {
        let proxy = MockServer::bad_mirror();
        let scratch = Scratch::new();
        let search = json!({ "mode": "hybrid", "mirror": "http://models.invalid" });
        scratch
            .configure(json!({ "search": search, "mcpServers": { "a": issue_tracker(&scratch) } }));
        let unreachable = [("HTTP_PROXY", "http://127.0.0.1:1")];
        scratch
            .window_in("project", &unreachable)
            .until("is unavailable");
        let mut window = scratch.window_in("project", &[("HTTP_PROXY", &proxy.server.origin)]);
        window.search("list issues");
        window.until("wrong checksum");
    }

    #[test]
    fn nothing_is_downloaded_offline() {
        let mirror = MockServer::bad_mirror();
        let scratch = Scratch::new();
        use_mirror(&scratch, &mirror, "hybrid");
        let mut window = scratch.window_in("project", &[("HF_HUB_OFFLINE", "1")]);
        assert_has(&window.until("HF_HUB_OFFLINE"), &["search: keyword"]);
        assert_eq!(mirror.count.load(Relaxed), 0);
    }

    #[test]
    fn a_damaged_model_in_the_cache_is_fetched_again() {
        let mirror = MockServer::bad_mirror();
        let scratch = Scratch::new();
        let cache = if cfg!(target_os = "macos") {
            "Library/Caches"
        } else {
            ".cache"
        };
        for name in ["config.json", "tokenizer.json", "model.safetensors"] {
            let path = format!("{cache}/mcp-router/models/all-MiniLM-L6-v2/{name}");
            scratch.write(&path, "damaged");
        }
        use_mirror(&scratch, &mirror, "hybrid");
        scratch.window().until("the downloaded config.json");
    }

    #[test]
    fn a_model_with_a_wrong_checksum_is_not_used() {
        let mirror = MockServer::bad_mirror();
        let scratch = Scratch::new();
        use_mirror(&scratch, &mirror, "keyword");
        let mut window = scratch.window().settled();
        use_mirror(&scratch, &mirror, "hybrid");
        assert_has(&window.until("wrong checksum"), &["search: keyword"]);
        assert_eq!(window.search("list issues")[0], "a::list_issues");
        assert_has(&scratch.run(&["doctor"]).ok(), &["the model is missing"]);
    }
}
