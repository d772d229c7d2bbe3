//! Says what will differ for a server after its move, before anything is changed.

use crate::clients::known::Client;
use crate::clients::read::survey::Placement;
use crate::clients::read::survey::Surveyed;
use crate::clients::rules::identity::has_filters;
use crate::clients::rules::rule::Effect;
use crate::config::Server;

/// Describes what changes for one server. `server` is what the router will run for it.
pub fn for_server(client: &Client, surveyed: &Surveyed, server: &Server) -> Vec<String> {
    let mut warnings = Vec::new();
    if surveyed.wanted == Placement::Search {
        warnings.extend(lost_rules(client, surveyed));
    } else if has_filters(&server.entry) {
        warnings.push(format!(
            "the router's own rules for {} apply to it too",
            server.name
        ));
    }
    if surveyed.wanted == Placement::Search {
        for name in surveyed.added_variables.keys() {
            warnings.push(format!(
                "{name}, which you added to its entry, does not follow; add it to `env` of {} in \
                 the router's config",
                server.name
            ));
        }
    }
    let has_credentials = server
        .entry
        .headers
        .keys()
        .any(|name| name.eq_ignore_ascii_case("authorization"));
    if server.entry.url.is_some() && !has_credentials {
        warnings.push(format!(
            "a sign-in does not move with it; if it needs one, run `mcp-router login {}`",
            server.name
        ));
    }
    warnings
}

/// Describes each rule that names a server by what the meta-tools hide.
pub fn lost_rules(client: &Client, surveyed: &Surveyed) -> Vec<String> {
    let own_key = format!("{}.", surveyed.entry.name());
    let mut warnings = Vec::new();
    for rule in &surveyed.rules {
        let warning = if rule.effect == Effect::Approves && !rule.is_catch_all() {
            format!(
                "the approval {rule} does not follow, so {} will ask again",
                client.name
            )
        } else if rule.effect == Effect::Approves {
            continue;
        } else if rule.text.starts_with(&own_key) && surveyed.has_filters() {
            format!("{rule} becomes a rule in the router's config")
        } else if rule.is_catch_all() {
            format!("{rule} will see execute_tool, and no longer the tool that it runs")
        } else {
            format!("{rule} stops applying")
        };
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    warnings
}
