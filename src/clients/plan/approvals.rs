//! Approves the meta-tools that run nothing, in a client where the user had approved tools.
//!
//! `execute_tool` and `execute_read_only` are never approved, since that would approve tools that
//! the user had not.

use serde_json::{Value, json};

use crate::base::Json;
use crate::clients::known::Approvals;
use crate::clients::rules::values::items;
use crate::config::{Place, Toolset};

/// A change to a settings file, outside the search entry.
pub enum SettingsChange {
    Append(Place, Value),
    Set(Place, Value),
}

/// Names a toolset's meta-tools that only read the router's own data.
fn harmless_tools(toolset: Toolset) -> &'static [&'static str] {
    match toolset {
        Toolset::Router => &[
            "search_tools",
            "get_tool_schema",
            "list_servers",
            "tool_stats",
        ],
        Toolset::Relay => &["discover_tools", "provision_tools", "list_mcp_servers"],
    }
}

impl Approvals {
    /// Approves the tools within the search entry, if that is where the client keeps approvals.
    pub fn add_to_entry(self, entry: &mut Json, toolset: Toolset) {
        for tool in harmless_tools(toolset) {
            match self {
                Self::EntryList(key) => {
                    let list = entry.entry(key).or_insert_with(|| json!([]));
                    if !items(list).any(|other| other == tool)
                        && let Value::Array(list) = list
                    {
                        list.push(json!(tool));
                    }
                }
                Self::EntryTable => {
                    if let Value::Object(tools) = entry.entry("tools").or_insert_with(|| json!({}))
                    {
                        tools
                            .entry(*tool)
                            .or_insert(json!({ "approval_mode": "approve" }));
                    }
                }
                Self::Unknown | Self::SettingsList { .. } | Self::SettingsMap(_) => {}
            }
        }
    }

    /// Returns the changes that approve the tools in a settings file.
    pub fn settings_changes(self, entry_name: &str, toolset: Toolset) -> Vec<SettingsChange> {
        let change = |tool: &&str| match self {
            Self::SettingsList {
                place,
                prefix,
                separator,
                ..
            } => Some(SettingsChange::Append(
                place.map(str::to_owned).into(),
                json!(format!("{prefix}{entry_name}{separator}{tool}")),
            )),
            Self::SettingsMap(key) => Some(SettingsChange::Set(
                vec![key.to_owned(), format!("{entry_name}_{tool}")],
                json!("allow"),
            )),
            Self::Unknown | Self::EntryList(_) | Self::EntryTable => None,
        };
        harmless_tools(toolset).iter().filter_map(change).collect()
    }
}
