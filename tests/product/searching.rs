//! Search from outside: budgets, learning, and what answers when a model cannot.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::support::*;

fn issue_tracker(scratch: &Scratch) -> Value {
    let tools = [
        tool("list_issues", "List the issues of a repository"),
        tool("create_issue", "Open a new issue in a repository"),
        tool("读取", "读取本地文件的内容"),
    ];
    scratch.fixture("tracker", json!({ "offers": { "tools": tools } }))
}

#[test]
fn a_tool_is_found_by_what_its_parameters_say_and_by_an_acronym() {
    let scratch = Scratch::new();
    let action = json!({ "enum": ["pin", "close"], "description": "What happens to the bookmark" });
    let tabs = json!({ "name": "tabs", "inputSchema": { "type": "object", "properties": { "action": action } } });
    let [get, list, merge] =
        ["get", "list", "merge"].map(|verb| tool(&format!("{verb}_pull_request"), ""));
    let tools = [tabs, tool("merge_files", ""), get, list, merge];
    scratch.serve(json!({ "a": scratch.fixture("a", json!({ "offers": { "tools": tools } })) }));
    let mut window = scratch.window().settled();
    for (query, first) in [
        ("pin", "a::tabs"),
        ("bookmarks", "a::tabs"),
        ("merge my PR", "a::merge_pull_request"),
    ] {
        assert_eq!(window.search(query)[0], first);
    }
}

#[test]
fn filters_tags_and_budgets_shape_the_reply() {
    let scratch = Scratch::new();
    scratch.serve(
        json!({ "a": issue_tracker(&scratch), "b": with(issue_tracker(&scratch), json!({ "tags": ["work"] })) }),
    );
    let mut window = scratch.window().settled();
    assert!(
        window
            .search_text(json!({ "query": "list issues", "tags": ["work"] }))
            .starts_with("- [b::list_issues]")
    );
    assert!(
        !window
            .search_text(json!({ "query": "", "server": "b" }))
            .contains("[a::")
    );
    assert_has(
        &window.search_text(json!({ "query": "issue", "schemas": true, "limit": 1 })),
        &["\n  {\"type\":\"object\"}"],
    );
    assert_has(
        &window.search_text(json!({ "query": "issue", "max_tokens": 45 })),
        &["3 more left out by max_tokens (45)"],
    );
    assert_has(
        &window.search_text(json!({ "query": "zebra" })),
        &["No tool matches"],
    );
    assert_has(
        &window.search_text(json!({ "query": "文件" })),
        &["- [a::读取]", "again in English"],
    );
    let schemas = parsed(&text_of(&window.call(
        "get_tool_schema",
        json!({ "ids": ["a::list_issues", "b::list_issues"], "max_tokens": 50 }),
    )));
    assert!(schemas[0]["inputSchema"].is_object() && schemas[1]["omitted"].is_string());

    let parts = |tags: &str| {
        scratch.report(&["search", "repository", "--server", "b", "--tags", tags])["tools"][0]["score"]
            .as_f64()
            .unwrap()
    };
    assert!((parts("work") - parts("play") - 0.2).abs() < 1e-5);
    assert_has(
        &scratch.run(&["search", "--explain", "issue"]).ok(),
        &["score 0.", "keywords 0."],
    );
    assert_has(
        &scratch.run(&["stats"]).ok(),
        &[
            "Tokens saved",
            "Tools never used: 6",
            "Searches that led to no call:",
            "zebra",
        ],
    );
}

#[test]
fn a_choice_teaches_across_restarts_and_being_shown_does_not() {
    for (settings, learns) in [
        (json!({}), true),
        (
            json!({ "search": { "mode": "keyword", "learn": false } }),
            false,
        ),
        (json!({ "history": { "queries": false } }), false),
    ] {
        let scratch = Scratch::new();
        scratch.configure(with(
            settings,
            json!({ "mcpServers": { "a": issue_tracker(&scratch) } }),
        ));
        let (mut window, mut other) = (scratch.window().settled(), scratch.window());
        for _ in 0..3 {
            assert_eq!(
                window.search("repository issues"),
                ["a::list_issues", "a::create_issue"]
            );
            other.ok("a::create_issue", json!({}));
        }
        for _ in 0..3 {
            window.search("repository issues");
            window.ok("a::create_issue", json!({}));
        }
        scratch.run(&["stop"]).ok();
        assert_eq!(
            window.search("repository issues")[0] == "a::create_issue",
            learns
        );
        assert_eq!(window.search("list repository issues")[0], "a::list_issues");
    }
}

/// Serves `routes` on loopback until the runtime is dropped.
fn host(routes: axum::Router) -> (tokio::sync::oneshot::Sender<()>, String) {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (origin, (stop, stopped)) = (
        format!("http://{}", listener.local_addr().unwrap()),
        tokio::sync::oneshot::channel(),
    );
    let serve = async move {
        tokio::spawn(
            axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes).into_future(),
        );
        stopped.await
    };
    std::thread::spawn(move || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .unwrap()
            .block_on(serve)
    });
    (stop, origin)
}

#[test]
fn an_endpoint_embeds_each_tool_once_and_keywords_answer_when_it_fails() {
    let texts = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&texts);
    let embed = async move |axum::Json(request): axum::Json<Value>| {
        let vector = |text: &Value| {
            ["create|report a bug", "list"].map(|words| {
                f32::from(words.split('|').any(|word| text.to_string().contains(word)))
            })
        };
        let inputs = request["input"].as_array().unwrap();
        counter.fetch_add(inputs.len(), Relaxed);
        axum::Json(
            json!({ "data": Value::from_iter(inputs.iter().map(|text| json!({ "embedding": vector(text) }))) }),
        )
    };
    let (endpoint, origin) =
        host(axum::Router::new().route("/v1/embeddings", axum::routing::post(embed)));
    let scratch = Scratch::new();
    let configure = |servers| {
        scratch.configure(json!({ "search": { "endpoint": origin }, "mcpServers": servers }))
    };
    configure(json!({ "a": issue_tracker(&scratch) }));
    let mut window = scratch.window().settled();
    window.until("search: hybrid");
    assert_eq!(window.search("report a bug")[0], "a::create_issue");

    scratch.run(&["stop"]).ok();
    texts.store(0, Relaxed);
    configure(json!({ "a": issue_tracker(&scratch), "b": scratch.fixture("b", json!({})) }));
    window.until("7 tools; search: hybrid");
    assert_eq!(
        texts.load(Relaxed),
        1 + 2 * 4,
        "a probe, and a text and a title for each new tool"
    );
    drop(endpoint);
    eventually("keywords answer", || {
        window.search(&format!("repeat {}", fastrand::u32(..))) == ["b::echo"]
    });
    assert_has(
        &window.servers(),
        &["search: keyword (search.endpoint is unavailable"],
    );
}

// On Windows the cache folder cannot be moved to a scratch home, and may hold the model.
#[cfg(unix)]
#[test]
fn a_bad_download_is_refused_and_keyword_mode_fetches_nothing() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&requests);
    let (_mirror, origin) =
        host(axum::Router::new().fallback(async move || counter.fetch_add(1, Relaxed).to_string()));
    let scratch = Scratch::new();
    let configure = |mode| {
        scratch.configure(
            json!({ "search": { "mode": mode, "mirror": origin }, "mcpServers": { "a": issue_tracker(&scratch) } }),
        )
    };
    configure("keyword");
    let mut window = scratch.window().settled();
    window.search("文件");
    assert_eq!(requests.load(Relaxed), 0);
    configure("hybrid");
    assert_has(&window.until("wrong checksum"), &["search: keyword"]);
    assert_eq!(window.search("list issues")[0], "a::list_issues");
    assert_has(&scratch.run(&["doctor"]).ok(), &["the model is missing"]);
}
