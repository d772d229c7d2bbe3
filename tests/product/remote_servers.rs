//! Servers that are reached over Streamable HTTP or HTTP+SSE.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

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

/// Starts a SOCKS5 proxy that leads `mcp.invalid` to `target`, and returns its address.
fn socks_proxy(target: &str) -> std::net::SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, target) = (listener.local_addr().unwrap(), target.to_owned());
    let relay = move |mut client: TcpStream| {
        let read = |mut from: &TcpStream, count: u8| {
            let mut bytes = vec![0; count.into()];
            from.read_exact(&mut bytes).unwrap();
            bytes
        };
        read(&client, read(&client, 2)[1]);
        client.write_all(&[5, 0]).unwrap();
        let name = read(&client, read(&client, 5)[4] + 2);
        assert!(name.starts_with(b"mcp.invalid"));
        client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).unwrap();
        let server = TcpStream::connect(&target).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &server, &mut &client));
            let _ = std::io::copy(&mut &client, &mut &server);
        });
    };
    std::thread::spawn(move || {
        for client in listener.incoming() {
            let relay = relay.clone();
            std::thread::spawn(move || relay(client.unwrap()));
        }
    });
    address
}

#[test]
fn a_server_is_reached_through_a_socks_proxy() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({}));
    scratch.serve(json!({ "a": { "url": "http://mcp.invalid/mcp" } }));
    let proxy = format!(
        "socks5h://{}",
        socks_proxy(origin.trim_start_matches("http://"))
    );
    let mut window = scratch.window_in("project", &[("ALL_PROXY", &proxy)]);
    assert_eq!(window.whoami("a")["label"], "a");
}

#[test]
fn plain_http_needs_no_certificates() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({}));
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
    let (file, folder) = (scratch.write("none.pem", ""), scratch.folder("none"));
    let variables = [
        ("SSL_CERT_FILE", file.to_str().unwrap()),
        ("SSL_CERT_DIR", folder.to_str().unwrap()),
    ];
    assert_eq!(
        scratch.window_in("project", &variables).whoami("a")["label"],
        "a"
    );
}

#[test]
fn the_stream_of_notifications_is_opened_again_after_a_502() {
    let scratch = Scratch::new();
    let (_server, origin) = scratch.remote("a", json!({ "streamStatus": 502 }));
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
    let mut window = scratch.window();
    window.whoami("a");
    let opened = || scratch.journal("a", "stream").len();
    let sessions = scratch.journal("a", "initialize").len();
    eventually("the stream is asked for again", || opened() > sessions);
    assert_eq!(scratch.journal("a", "initialize").len(), sessions);
}

/// Configures as `a` a server that is slow to accept the stream on which it sends all but replies.
fn serve_with_late_stream(scratch: &Scratch, revision: &str, delay_ms: u64) -> Owned {
    let options = json!({
        "revision": revision,
        "streamDelayMs": delay_ms,
        "offers": { "resources": [{ "uri": "x://r", "name": "r" }] },
    });
    let (server, origin) = scratch.remote("a", options);
    scratch.serve(json!({ "a": { "url": format!("{origin}/mcp") } }));
    server
}

#[test]
fn the_first_calls_question_is_not_lost_on_a_stream_that_opens_late() {
    let scratch = Scratch::new();
    let _server = serve_with_late_stream(&scratch, STATEFUL, 300);
    let mut window = scratch.attended_window(STATEFUL);
    window.answers["elicitation/create"] = json!({ "action": "accept" });
    assert_has(&window.ok("a::act", ask_user()), &["accept"]);
}

#[test]
fn the_first_calls_change_of_a_list_is_not_lost_on_a_stream_that_opens_late() {
    for revision in ERAS {
        let scratch = Scratch::new();
        let _server = serve_with_late_stream(&scratch, revision, 300);
        let mut window = scratch.window();
        window.ok("a::act", json!({ "steps": [{ "grow": "prompts" }] }));
        eventually("the new prompt is listed", || {
            let prompts = window.request("prompts/list", json!({}));
            prompts.to_string().contains("grown_0")
        });
    }
}

#[test]
fn an_update_right_after_subscribing_is_not_lost_on_a_stream_that_opens_late() {
    const UPDATED: &str = "notifications/resources/updated";
    let scratch = Scratch::new();
    let _server = serve_with_late_stream(&scratch, STATELESS, 300);
    let mut window = scratch.window().settled();
    window.request("resources/subscribe", json!({ "uri": "x://r" }));
    let update = json!({ "method": UPDATED, "params": { "uri": "x://r" } });
    window.ok("a::act", json!({ "steps": [{ "notify": update }] }));
    assert_eq!(window.hear(UPDATED)["params"]["uri"], "x://r");
}

#[test]
fn calls_work_while_a_request_for_a_stream_stays_unanswered() {
    for revision in ERAS {
        let scratch = Scratch::new();
        let _server = serve_with_late_stream(&scratch, revision, 600_000);
        let reply = scratch.window().ok("a::echo", json!({ "message": "hi" }));
        assert_eq!(reply, "hi", "{revision}");
    }
}
