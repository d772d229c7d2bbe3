//! Servers that are reached over Streamable HTTP or HTTP+SSE.

use crate::support::*;

#[test]
fn an_expired_session_is_renewed_once_without_repeating_a_call() {
    for status in [404, 400, 401] {
        let scratch = Scratch::new();
        let (_server, origin) = scratch.remote("a", json!({ "expiredStatus": status }));
        scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
        let mut window = scratch.window();
        window.ok("a::act", json!({ "steps": [{ "forget": true }] }));
        let calls: Vec<_> = (0..10)
            .map(|_| window.start_tool("a::echo", json!({ "message": "again" })))
            .collect();
        for id in calls {
            assert_eq!(text_of(&window.wait(id)["result"]), "again", "{status}");
        }
        assert_eq!(scratch.journal("a", "initialize").len(), 2, "{status}");
        assert_eq!(scratch.journal("a", "tools/call").len(), 11, "{status}");
    }
}

#[test]
fn a_call_that_ran_is_not_sent_again_whatever_status_answers_it() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({}));
    scratch.configure(json!({
        "restart": { "initialMs": 1 },
        "mcpServers": { "a": { "url": format!("{origin}/mcp") } },
    }));
    let mut window = scratch.window();
    let cases = [
        (400, "checkout"),
        (404, "checkout"),
        (303, "redirect"),
        (307, "redirect"),
        (500, "checkout"),
    ];
    for (calls, (status, cause)) in (1..).zip(cases) {
        assert_has(
            &window.refusal("a::act", json!({ "httpStatus": status })),
            &[cause],
        );
        assert_eq!(scratch.journal("a", "tools/call").len(), calls, "{status}");
    }
}

/// Starts an HTTP+SSE server, and configures it as `a` without naming its transport.
fn serve_sse(scratch: &Scratch) -> Owned {
    let (server, origin) = scratch.remote("a", json!({ "revision": "2024-11-05" }));
    scratch.serve(json!({ "a": { "url": format!("{origin}/sse") } }));
    server
}

#[test]
fn a_url_that_refuses_streamable_http_is_tried_as_sse() {
    let scratch = Scratch::new();
    let _server = serve_sse(&scratch);
    scratch.window().until("a | sse | ready");
}

#[test]
fn a_new_sse_stream_gets_a_new_handshake() {
    let scratch = Scratch::new();
    let _server = serve_sse(&scratch);
    let mut window = scratch.window().settled();
    window.refusal(
        "a::act",
        json!({ "steps": [{ "forget": true }, { "sleep": 600_000 }] }),
    );
    assert_eq!(window.ok("a::echo", json!({ "message": "back" })), "back");
    assert_eq!(scratch.journal("a", "initialize").len(), 2);
}

#[test]
fn the_time_to_wait_reaches_the_model() {
    let busy = async || {
        (
            axum::http::StatusCode::TOO_MANY_REQUESTS,
            [("retry-after", "47")],
        )
    };
    let server = Loopback::serve(axum::Router::new().fallback(busy));
    let scratch = Scratch::new();
    scratch.serve(json!({ "a": { "url": format!("{}/mcp", server.origin) } }));
    assert_has(
        &scratch.window().refusal("a::echo", json!({})),
        &["try again after 47 s"],
    );
}
