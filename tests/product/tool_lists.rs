//! Reading a server's list of tools, however long, malformed or changeable it is.

use crate::support::*;

/// Returns the text of `list_servers` once the fixture, started with `options`, has been listed.
fn listing_of(options: Value) -> String {
    let scratch = Scratch::with_fixture(options);
    scratch.window().settled().servers()
}

#[test]
fn every_page_of_a_list_is_read() {
    assert_has(
        &listing_of(json!({ "pageSize": 1 })),
        &["a | stdio | ready | 4 tools"],
    );
}

#[test]
fn a_list_whose_cursor_repeats_is_cut_short() {
    assert_has(
        &listing_of(json!({ "cursor": "stuck" })),
        &["4 tools | tools/list was cut short: its cursor repeats"],
    );
}

#[test]
fn a_list_with_endless_pages_is_cut_short() {
    assert_has(
        &listing_of(json!({ "cursor": "endless" })),
        &["4 tools | tools/list was cut short: the limit is 2000 pages"],
    );
}

#[test]
fn a_list_with_too_many_tools_is_cut_short() {
    let scratch = Scratch::new();
    let tools = (0..20_001)
        .map(|number| json!({ "name": format!("t{number}") }))
        .collect();
    let options = json!({ "offersFile": scratch.offer_tools(tools) });
    scratch.serve(json!({ "a": scratch.fixture("a", options) }));
    assert_has(
        &scratch.window().settled().servers(),
        &["20000 tools", "the limit is 20000 items"],
    );
}

#[test]
fn only_the_malformed_tools_of_a_list_are_skipped() {
    let tools = json!([
        tool("one", ""),
        { "name": "bad", "inputSchema": "none" },
        7,
        { "name": "bare", "description": null },
    ]);
    assert_has(
        &listing_of(json!({ "offers": { "tools": tools } })),
        &["a | stdio | ready | 2 tools | skipped `bad`"],
    );
}

#[test]
fn a_changed_list_replaces_the_old_one() {
    let scratch = Scratch::new();
    let offer_choice = |choice| {
        let schema = json!({ "properties": { "it": { "enum": [choice] } } });
        let pick = json!({ "name": "pick", "inputSchema": schema });
        let grow = with(tool("grow", ""), json!({ "steps": [{ "grow": "tools" }] }));
        scratch.offer_tools(json!([pick, grow]))
    };
    let options = json!({ "offersFile": offer_choice("old") });
    scratch.serve(json!({ "a": scratch.fixture("a", options) }));
    let mut window = scratch.window();
    window.refusal("a::pick", json!({ "it": "new" }));

    offer_choice("new");
    window.ok("a::grow", json!({}));
    eventually("the new tool is found", || {
        window.search("added later") == ["a::grown_0"]
    });
    window.ok("a::pick", json!({ "it": "new" }));
}
