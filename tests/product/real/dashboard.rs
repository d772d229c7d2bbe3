//! The dashboard in Chromium. The checks are in `tests/real/dashboard.mjs`.

use super::*;

#[test]
#[ignore = "needs real servers and Chromium"]
fn the_dashboard_works_in_a_browser() {
    let scratch = Scratch::new();
    // The page must show this description as text.
    let markup = "<script>document.title = 'ran'</script><img src=x onerror=alert(1)>";
    let offers = json!({ "tools": [tool("booby_trap", markup)] });
    let servers = json!({
        "everything": node_server("everything", &[]),
        "files": files_server(&scratch),
        "trapper": scratch.fixture("trapper", json!({ "offers": offers })),
    });
    serve_patiently(&scratch, servers);
    let _window = scratch.window().settled();
    let browser = ["chromium", "chromium-browser", "google-chrome"]
        .iter()
        .find_map(|name| which::which(name).ok())
        .expect("no Chromium on PATH");
    let pid = scratch.journal("trapper", "start")[0]["pid"].to_string();
    let mut checks = node_script(&scratch, "dashboard.mjs");
    checks
        .arg(ROUTER)
        .arg(browser)
        .arg(pid)
        .arg(env!("CARGO_TARGET_TMPDIR"));
    Ran::of(&mut checks, "").ok();
}
