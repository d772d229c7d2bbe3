//! Long results are cut into pages, to keep bulk data out of a model's context.

use crate::support::*;

/// The two text blocks of a result that was cut: its first page, and the note on how to read on.
#[track_caller]
fn page_and_note(result: &Value) -> (&str, &str) {
    let [page, note] = column(&result["content"], "text")[..] else {
        panic!("not a page and a note: {result}")
    };
    (page, note)
}

#[test]
fn a_long_result_is_read_in_pages_without_running_again() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    let result = window.execute("a::lines", json!({ "count": 300_000 }));
    let (page, note) = page_and_note(&result);
    assert!(page.chars().count() <= 24_000);
    assert!(page.ends_with("数据\n"), "the page ends within a line");

    let read_on = parsed(&note[note.find('{').unwrap()..=note.rfind('}').unwrap()]);
    let next_page = window.ok("router::read_result", read_on.clone());
    assert_starts_with(&next_page, &format!("line {} ", page.lines().count()));
    let filtered = with(read_on, json!({ "pattern": "299999" }));
    assert_eq!(
        window.ok("router::read_result", filtered),
        "line 299999 数据\n"
    );
    assert_eq!(scratch.journal("a", "tools/call").len(), 1);
}

#[test]
fn an_unknown_handle_is_refused() {
    let scratch = Scratch::with_plain_server();
    let mut window = scratch.window();
    // Leaves a stored result that a guess must not reach.
    window.ok("a::lines", json!({ "count": 5000 }));
    assert_has(
        &window.refusal("router::read_result", json!({ "handle": "guess" })),
        &["unknown or has expired"],
    );
}

#[test]
fn long_structured_content_is_paged() {
    let scratch = Scratch::with_plain_server();
    let long = json!({
        "content": [{ "type": "text", "text": "brief" }],
        "structuredContent": { "it": "x".repeat(50_000) },
    });
    let result = scratch
        .window()
        .execute("a::act", json!({ "result": long }));
    let bytes = result.to_string().len();
    assert!(bytes < 25_000, "the result takes {bytes} bytes");
    assert_has(&text_of(&result), &["router::read_result"]);
}

#[test]
fn a_long_list_of_links_is_paged() {
    let scratch = Scratch::with_plain_server();
    let links = vec![json!({ "type": "resource_link", "uri": "x://far", "name": "far" }); 2000];
    let result = scratch
        .window()
        .execute("a::act", json!({ "result": { "content": links } }));
    let (page, note) = page_and_note(&result);
    assert!(page.len() <= 24_000, "the page takes {} bytes", page.len());
    assert_has(page, &["x://far"]);
    assert_has(note, &["router::read_result"]);
    assert_eq!(result["content"].as_array().unwrap().len(), 2);
}
