//! What a search's reply holds: cards with signatures, more tools by name, and the directory.

use crate::support::*;

/// A home with the servers `a` and `b`, which each have `count` tools about widgets.
fn widget_servers(count: usize) -> Scratch {
    let scratch = Scratch::new();
    let widget = |number| tool(&format!("widget_{number}"), "Polish a widget");
    let file = scratch.offer_tools((0..count).map(widget).collect());
    let entry = scratch.fixture("a", json!({ "offersFile": file }));
    scratch.serve(json!({ "a": entry, "b": entry }));
    scratch
}

fn count_cards(reply: &str) -> usize {
    reply.lines().filter(|line| line.starts_with("- [")).count()
}

/// Returns the ids of the widgets that a reply names without a card.
fn named_ids(reply: &str) -> Vec<String> {
    let mut ids = Vec::new();
    for (server, names) in reply.lines().filter_map(|line| line.split_once(": ")) {
        if ["a", "b"].contains(&server) {
            ids.extend(names.split(", ").map(|name| format!("{server}::{name}")));
        }
    }
    ids
}

#[test]
fn a_few_cards_are_followed_by_dozens_of_names() {
    let scratch = widget_servers(30);
    let mut window = scratch.window().settled();
    let reply = window.search_text(json!({ "query": "polish" }));
    assert_eq!((count_cards(&reply), named_ids(&reply).len()), (3 + 5, 40));
    assert!(reply.len() < 2000, "{reply}");
    window.ok(named_ids(&reply).last().unwrap(), json!({}));
}

#[test]
fn a_limit_gives_that_many_cards_and_no_names() {
    let scratch = widget_servers(30);
    let request = json!({ "query": "polish", "limit": 12 });
    let reply = scratch.window().settled().search_text(request);
    assert_eq!((count_cards(&reply), named_ids(&reply).len()), (12, 0));
}

#[test]
fn a_top_card_has_its_typed_arguments_under_it() {
    let edit = json!({ "properties": { "old": { "type": "string" } }, "required": ["old"] });
    let properties = json!({
        "edits": { "type": "array", "items": edit },
        "mode": { "enum": ["dry", "real"], "default": "dry" },
    });
    let schema = json!({ "type": "object", "properties": properties, "required": ["edits"] });
    let tool = json!({ "name": "patch", "description": "Patch it", "inputSchema": schema });
    let scratch = Scratch::with_fixture(json!({ "offers": { "tools": [tool] } }));
    assert_eq!(
        scratch
            .window()
            .settled()
            .search_text(json!({ "query": "patch" })),
        "- [a::patch] (edits*, mode) Patch it\n  \
         {edits*: [{old*: string}], mode: \"dry\"|\"real\" = \"dry\"}"
    );
}

#[test]
fn an_empty_query_names_every_tool() {
    let scratch = widget_servers(30);
    let reply = scratch.window().settled().search_text(json!({}));
    assert_has(&reply, &["All 62 tools", "router: read_result, run_script"]);
    assert_eq!(named_ids(&reply).len(), 60);
}

#[test]
fn a_long_directory_is_read_in_pages() {
    let scratch = widget_servers(600);
    let mut window = scratch.window().settled();
    let mut reply = window.search_text(json!({}));
    assert_has(&reply, &["Servers: a (600), b (600)"]);
    let mut ids = named_ids(&reply);
    while let Some((_, rest)) = reply.split_once("Search with ") {
        reply = window.search_text(parsed(rest.split_once(" to go on").unwrap().0));
        ids.extend(named_ids(&reply));
    }
    let all = ["a", "b"].map(|server| (0..600).map(move |n| format!("{server}::widget_{n}")));
    assert_eq!(ids, Vec::from_iter(all.into_iter().flatten()));
}

#[test]
fn browsing_with_a_limit_says_that_there_is_more() {
    let scratch = widget_servers(30);
    let reply = scratch
        .window()
        .settled()
        .search_text(json!({ "limit": 5 }));
    assert_has(&reply, &["5 of 62 tools"]);
}

#[test]
fn no_tool_is_ruled_out_while_a_server_has_not_been_listed() {
    let scratch = Scratch::new();
    let slow = scratch.fixture("slow", json!({ "startDelayMs": 50_000 }));
    scratch.serve(json!({ "slow": slow }));
    let reply = scratch.window().search_text(json!({ "query": "zebra" }));
    assert_has(&reply, &["Still starting"]);
    assert_lacks(&reply, &["No tool matches", "unlikely to find more"]);
}

#[test]
fn the_words_of_the_trade_find_tools_in_both_languages() {
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": crate::search::issue_tracker(&scratch) }));
    let mut window = scratch.window().settled();
    assert_eq!(window.search("file a ticket")[0], "a::create_issue");
    assert_eq!(window.search("新建一个工单")[0], "a::create_issue");
}

#[test]
fn a_users_own_synonyms_apply() {
    let scratch = Scratch::new();
    let search = json!({ "mode": "keyword", "synonyms": { "gripe": ["issue"] } });
    let servers = json!({ "a": crate::search::issue_tracker(&scratch) });
    scratch.configure(json!({ "search": search, "mcpServers": servers }));
    assert_eq!(scratch.window().settled().search("gripes").len(), 2);
}

#[test]
fn interleaved_searches_each_record_their_own_choice() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window().settled();
    window.search("repeat a message");
    assert!(
        window
            .search("report this process environment message")
            .contains(&"a::echo".into())
    );
    window.ok("a::echo", json!({ "message": "x" }));
    assert_eq!(
        scratch.sql("SELECT chosen_id FROM searches ORDER BY query"),
        json!([{ "chosen_id": "a::echo" }, { "chosen_id": null }])
    );
}

#[test]
fn the_next_few_tools_have_their_required_parameters_and_their_mark() {
    let schema = json!({ "properties": { "id": {}, "depth": {} }, "required": ["id"] });
    let more = json!({ "inputSchema": schema, "annotations": { "readOnlyHint": true } });
    let tools =
        Vec::from_iter((0..4).map(|n| with(tool(&format!("w{n}"), "Polish it"), more.clone())));
    let scratch = Scratch::with_fixture(json!({ "offers": { "tools": tools } }));
    let reply = scratch
        .window()
        .settled()
        .search_text(json!({ "query": "polish" }));
    assert!(reply.ends_with("] (id*, …) [read-only]"), "{reply}");
}
