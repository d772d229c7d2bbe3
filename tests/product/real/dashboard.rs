//! The dashboard in Chromium. Each test prepares a home, and runs the checks of the same name in
//! `tests/real/dashboard/`.

use super::*;

const LONG_NAME: &str = "atlassian_confluence_production";

/// Runs a file of checks, which gets the home's details as JSON.
fn check_in_browser(scratch: &Scratch, checks: &str, details: Value) {
    let browser = ["chromium", "chromium-browser", "google-chrome"]
        .iter()
        .find_map(|name| which::which(name).ok())
        .expect("no Chromium on PATH");
    let context = json!({
        "router": ROUTER,
        "browser": browser,
        "home": scratch.root,
        "screenshots": env!("CARGO_TARGET_TMPDIR"),
    });
    let mut command = node_script(scratch, &format!("dashboard/{checks}.mjs"));
    Ran::of(command.arg(with(context, details).to_string()), "").ok();
}

#[test]
#[ignore = "needs Chromium"]
fn each_action_works() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("send", "Send a memo")]));
    let (_server, origin) = scratch.remote("remote", json!({ "oauth": true }));
    scratch.configure(json!({
        "history": { "arguments": true },
        "mcpServers": {
            "a": with(scratch.fixture("a", json!({})), json!({ "confirm": ["echo"] })),
            "mail": scratch.fixture("mail", json!({ "offersFile": offers })),
            "remote": { "url": format!("{origin}/mcp") },
        },
    }));
    check_in_browser(&scratch, "actions", json!({}));
}

#[test]
#[ignore = "needs Chromium"]
fn what_runs_and_what_is_approved_is_what_is_seen() {
    let scratch = Scratch::new();
    let offers = scratch.offer_tools(json!([tool("send", "A memo"), tool("read", "A memo")]));
    scratch.serve(json!({
        "a": with(scratch.fixture("a", json!({})), json!({ "confirm": ["echo"] })),
        "mail": scratch.fixture("mail", json!({ "offersFile": offers })),
        "missing": { "command": "no-such-program" },
        "misspelt": { "command": "no-such-program", "denny": ["*"] },
        "unreachable": { "url": "http://127.0.0.1:1/mcp", "hedders": {} },
    }));
    let search = json!({ "command": ROUTER, "args": ["connect", "--client", "cursor"] });
    let entries = json!({ "mcp-router": search, "latecomer": scratch.fixture("late", json!({})) });
    scratch.write(".cursor/mcp.json", json!({ "mcpServers": entries }));
    check_in_browser(&scratch, "oversight", json!({}));
}

#[test]
#[ignore = "needs Chromium"]
fn the_figures_are_right() {
    let scratch = Scratch::new();
    let names = Vec::from_iter((0..30).map(|number| format!("tool_{number}")));
    let tools = Vec::from_iter(names.iter().map(|name| tool(name, "")));
    let ids = Vec::from_iter(names.iter().map(|name| format!("many::{name}")));
    scratch.serve(json!({ "a": scratch.fixture("a", json!({})), "many": scratch.fixture("many", json!({ "offers": { "tools": tools } })) }));
    let other = scratch.write("other.json", scratch.read(".mcp-router/config.json"));
    let other = other.to_str().unwrap();
    scratch.run(&["--config", other, "call", "a::whoami"]).ok();
    scratch.run(&["--config", other, "stop"]).ok();
    // A call every 10 minutes for 31 days, and one server's many retries after another's crash.
    let database = rusqlite::Connection::open(scratch.path(".mcp-router/router.db")).unwrap();
    let rows = "
        CREATE TEMP VIEW ages AS WITH RECURSIVE ages(n) AS
            (SELECT 6 UNION ALL SELECT n + 1 FROM ages WHERE n < 31 * 144) SELECT n FROM ages;
        INSERT INTO tool_minutes
            SELECT (unixepoch() / 60 - 10 * n + 5) * 60000, 'a::echo', 'a', 0, 0, 1, 0, 2, '' FROM ages;
        INSERT INTO server_log VALUES (unixepoch() * 1000, 'quiet', 'crashed', '', '', NULL);
        INSERT INTO server_log
            SELECT unixepoch() * 1000, 'noisy', 'start_failed', '', '', NULL FROM ages LIMIT 100";
    database.execute_batch(rows).unwrap();
    check_in_browser(&scratch, "figures", json!({ "tools": ids }));
}

#[test]
#[ignore = "needs Chromium"]
fn stale_data_looks_stale() {
    check_in_browser(&Scratch::with_plain_server(), "stale", json!({}));
}

/// A home with real servers, a long name, markup in a description, and a server that cannot start.
fn crowded_home() -> Scratch {
    let scratch = Scratch::new();
    let markup = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>";
    let mut tools = Vec::from_iter((0..60).map(|at| tool(&format!("get_page_children_{at}"), "")));
    tools.push(tool("booby_trap", markup));
    let many = scratch.fixture("many", json!({ "offers": { "tools": tools } }));
    let script = scratch.write("project/server.cjs", "require('left-out');");
    scratch.configure(json!({
        "history": { "arguments": true },
        "timeouts": { "connectMs": 120_000 },
        "restart": { "initialMs": 50, "breakAfter": 2 },
        "mcpServers": {
            "everything": node_server("everything", &[]),
            "files": with(files_server(&scratch), json!({ "confirm": ["write_file"] })),
            LONG_NAME: many,
            "confined": { "command": fixture_program(), "sandbox": { "network": false } },
            "broken": { "command": node(), "args": [script] },
        },
    }));
    scratch
}

#[test]
#[ignore = "needs real servers and Chromium"]
fn the_catalog_follows_the_servers() {
    let memory = script("node_modules/.bin/mcp-server-memory");
    let details = json!({ "memory": memory, "fixture": fixture_program() });
    check_in_browser(&crowded_home(), "catalog", details);
}

#[test]
#[ignore = "needs real servers and Chromium"]
fn the_page_reads_well_on_every_screen() {
    let scratch = crowded_home();
    let _window = scratch.window();
    check_in_browser(&scratch, "appearance", json!({ "longName": LONG_NAME }));
}
