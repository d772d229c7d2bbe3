//! Servers' tools that `expose` lists directly, after the five meta-tools.

use crate::support::*;

/// Writes a config with this `expose` setting, the plain server `a`, and `many`, which has 30 tools
/// with short descriptions and then 30 with long ones.
fn expose(scratch: &Scratch, setting: Value) {
    let mut tools = Vec::new();
    for number in 0..60 {
        let length = if number < 30 { 10 } else { 900 };
        tools.push(tool(&format!("t.{number:02}"), &"d".repeat(length)));
    }
    scratch.configure(json!({
        "expose": setting,
        "mcpServers": {
            "a": scratch.fixture("a", json!({})),
            "many": scratch.fixture("many", json!({ "offers": { "tools": tools } })),
        },
    }));
}

#[test]
fn the_most_used_tool_is_exposed_at_the_next_reload() {
    let scratch = Scratch::new();
    expose(&scratch, json!({ "top": 1 }));
    let mut window = scratch.window().settled();
    window.whoami("a");
    assert_eq!(window.tool_names().len(), 5, "`top` waits for a reload");

    expose(&scratch, json!({ "top": 2 }));
    window.hear("notifications/tools/list_changed");
    let listed = &window.request("tools/list", json!({}))["tools"][5];
    assert_eq!(listed["name"], "a__whoami");
    assert_eq!(listed["annotations"]["readOnlyHint"], true);
    assert_eq!(
        parsed(&window.call_text("a__whoami", json!({})))["label"],
        "a"
    );
}

#[test]
fn exposed_tools_keep_within_the_limits_of_editors() {
    let scratch = Scratch::new();
    expose(&scratch, json!({}));
    let mut window = scratch.window().settled();
    assert_eq!(window.tool_names().len(), 5);
    // The first reaches the limit on tools, and the second the limit on descriptions.
    for (pattern, count) in [("many::*", 40), ("many::t.[345]*", 13)] {
        expose(&scratch, json!({ "tools": [pattern] }));
        window.hear("notifications/tools/list_changed");
        let tools = &window.request("tools/list", json!({}))["tools"];
        assert_eq!(tools.as_array().unwrap().len(), count, "{pattern}");
        let length = column(tools, "description").concat().len();
        assert!(
            length <= 8000,
            "{pattern}: descriptions take {length} bytes"
        );
        assert_starts_with(column(tools, "name")[5], "many__t_");
    }
}
