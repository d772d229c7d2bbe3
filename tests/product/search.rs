//! Keyword search: what it matches, its filters and budgets, and what it learns.

use crate::support::*;

/// A config entry for a server with two tools for issues, and one described in Chinese.
pub fn issue_tracker(scratch: &Scratch) -> Value {
    let tools = [
        tool("list_issues", "List the issues of a repository"),
        tool("create_issue", "Open a new issue in a repository"),
        tool("读取", "读取本地文件的内容"),
    ];
    scratch.fixture("tracker", json!({ "offers": { "tools": tools } }))
}

/// A home with two issue trackers: `a`, and `b`, which has the tag `work`.
fn two_trackers() -> Scratch {
    let scratch = Scratch::new();
    let tagged = with(issue_tracker(&scratch), json!({ "tags": ["work"] }));
    scratch.serve(json!({ "a": issue_tracker(&scratch), "b": tagged }));
    scratch
}

/// Returns the text of one search of [`two_trackers`].
fn search_two_trackers(arguments: Value) -> String {
    let scratch = two_trackers();
    scratch.window().settled().search_text(arguments)
}

/// A home whose tools have no descriptions.
fn undescribed_tools() -> Scratch {
    let action = json!({ "enum": ["pin", "close"], "description": "What happens to the bookmark" });
    let tabs = json!({
        "name": "tabs",
        "inputSchema": { "type": "object", "properties": { "action": action } },
    });
    let tools = [
        tabs,
        tool("merge_files", ""),
        tool("get_pull_request", ""),
        tool("list_pull_request", ""),
        tool("merge_pull_request", ""),
    ];
    Scratch::with_fixture(json!({ "offers": { "tools": tools } }))
}

#[test]
fn a_tool_is_found_by_its_parameters() {
    let scratch = undescribed_tools();
    let mut window = scratch.window().settled();
    assert_eq!(window.search("pin")[0], "a::tabs");
    assert_eq!(window.search("bookmarks")[0], "a::tabs");
}

#[test]
fn a_tool_is_found_by_an_acronym() {
    let scratch = undescribed_tools();
    let mut window = scratch.window().settled();
    assert_eq!(window.search("merge my PR")[0], "a::merge_pull_request");
}

#[test]
fn a_matching_tag_raises_a_tools_score() {
    let scratch = two_trackers();
    let mut window = scratch.window().settled();
    let found = window.search_text(json!({ "query": "list issues", "tags": ["work"] }));
    assert_starts_with(&found, "- [b::list_issues]");

    let score = |tags| {
        let found = scratch.report(&["search", "repository", "--server", "b", "--tags", tags]);
        found["tools"][0]["score"].as_f64().unwrap()
    };
    let bonus = score("work") - score("play");
    assert!((bonus - 0.2).abs() < 1e-5, "the tag adds {bonus}");
}

#[test]
fn a_server_filter_leaves_out_other_servers() {
    let found = search_two_trackers(json!({ "query": "", "server": "b" }));
    assert_lacks(&found, &["[a::"]);
}

#[test]
fn schemas_are_included_on_request() {
    let found = search_two_trackers(json!({ "query": "issue", "schemas": true, "limit": 1 }));
    assert_has(&found, &["\n  {\"type\":\"object\"}"]);
}

#[test]
fn max_tokens_leaves_out_search_results() {
    let found = search_two_trackers(json!({ "query": "issue", "limit": 4, "max_tokens": 45 }));
    assert_has(&found, &["3 more left out by max_tokens (45)"]);
}

#[test]
fn max_tokens_leaves_out_schemas() {
    let scratch = two_trackers();
    let mut window = scratch.window().settled();
    let request = json!({ "ids": ["a::list_issues", "b::list_issues"], "max_tokens": 50 });
    let schemas = parsed(&window.call_text("get_tool_schema", request));
    assert!(schemas[0]["inputSchema"].is_object(), "{schemas}");
    assert!(schemas[1]["omitted"].is_string(), "{schemas}");
}

#[test]
fn a_search_that_finds_nothing_says_so() {
    let found = search_two_trackers(json!({ "query": "zebra" }));
    assert_has(&found, &["No tool matches"]);
}

#[test]
fn a_chinese_query_matches_with_a_hint_to_try_english() {
    let found = search_two_trackers(json!({ "query": "文件" }));
    assert_has(&found, &["- [a::读取]", "again in English"]);
}

#[test]
fn explain_shows_the_parts_of_a_score() {
    let scratch = two_trackers();
    assert_has(
        &scratch.run(&["search", "--explain", "issue"]).ok(),
        &["score 0.", "keywords 0."],
    );
}

#[test]
fn stats_reports_searches_that_led_to_no_call() {
    let scratch = two_trackers();
    let mut window = scratch.window().settled();
    window.search("list issues");
    window.search("zebra");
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

/// Chooses the second result of a query three times, restarts the daemon, and returns the query's
/// first result. Asserts on the way that nothing else changes a ranking.
fn first_result_after_choosing_the_second(settings: Value) -> String {
    let scratch = Scratch::new();
    let servers = json!({ "a": issue_tracker(&scratch) });
    scratch.configure(with(settings, json!({ "mcpServers": servers })));
    let mut window = scratch.window().settled();
    let mut other = scratch.window();
    for _ in 0..3 {
        assert_eq!(
            window.search("repository issues"),
            ["a::list_issues", "a::create_issue"],
            "neither being shown nor another window's call is a choice"
        );
        other.ok("a::create_issue", json!({}));
    }
    for _ in 0..3 {
        window.search("repository issues");
        window.ok("a::create_issue", json!({}));
    }
    scratch.run(&["stop"]).ok();
    let first = window.search("repository issues").remove(0);
    assert_eq!(
        window.search("list repository issues")[0],
        "a::list_issues",
        "a choice does not outweigh a clear match"
    );
    first
}

#[test]
fn a_chosen_tool_ranks_higher_even_after_a_restart() {
    assert_eq!(
        first_result_after_choosing_the_second(json!({})),
        "a::create_issue"
    );
}

#[test]
fn nothing_is_learned_when_learning_is_off() {
    let settings = json!({ "search": { "mode": "keyword", "learn": false } });
    assert_ne!(
        first_result_after_choosing_the_second(settings),
        "a::create_issue"
    );
}

#[test]
fn nothing_is_learned_when_queries_are_not_recorded() {
    let settings = json!({ "history": { "queries": false } });
    assert_ne!(
        first_result_after_choosing_the_second(settings),
        "a::create_issue"
    );
}
