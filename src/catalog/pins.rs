//! Pins: each tool's definition as first seen or last approved, and how today's differs from it.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{ToolId, digest};
use crate::config::OnChange;
use crate::stats::{Event, History, HistoryError, LOST_PINS, Pin, PinDigests, ServerEventKind};

/// The tool name under which a server itself is pinned, so that one that had no tools at first
/// still counts as seen.
const SERVER_MARK: &str = "";

/// How a tool's definition differs from its pin.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolChange {
    pub server: String,
    pub tool_id: ToolId,
    /// Of the new definition.
    pub digest: String,
    /// A unified diff from the pinned definition.
    pub diff: String,
}

/// The digests of all pins, as a cache in front of the history.
pub(super) struct Pins {
    /// `None` until the database could be read.
    digests: Mutex<Option<PinDigests>>,
    version: AtomicU64,
    history: History,
}

/// Makes the pin of a definition. Key order, icons and `_meta` do not count, since the model is
/// not told them.
pub(super) fn pin_of(server: &str, tool: &str, mut definition: Value) -> Pin {
    if let Some(fields) = definition.as_object_mut() {
        fields.remove("_meta");
        fields.remove("icons");
    }
    definition.sort_all_objects();
    let definition = definition.to_string();
    Pin {
        server: server.to_owned(),
        tool: tool.to_owned(),
        digest: digest(format!("{server}::{definition}")),
        definition,
    }
}

impl Pins {
    pub fn new(history: History) -> Self {
        Self {
            digests: Mutex::default(),
            version: AtomicU64::new(0),
            history,
        }
    }

    /// Returns a number that rises whenever the same definition could get another verdict.
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    /// Reads the stored pins. They are merged with ours, which may not have been written yet.
    pub async fn load(&self) {
        let Ok(stored) = self.history.pin_digests().await else {
            return;
        };
        let mut digests = self.digests.lock();
        let mut is_changed = digests.is_none();
        let digests = digests.get_or_insert_default();
        for (server, tools) in stored {
            let ours = digests.entry(server).or_default();
            for (tool, digest) in tools {
                if ours.get(&tool) != Some(&digest) {
                    ours.insert(tool, digest);
                    is_changed = true;
                }
            }
        }
        if is_changed {
            self.version.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Pins what may be trusted at first sight, and returns what needs approval.
    pub fn pin_or_flag(&self, server: &str, listed: Vec<Pin>, on_change: OnChange) -> Vec<Pin> {
        let mut digests = self.digests.lock();
        let Some(digests) = digests.as_mut() else {
            // With nothing to compare against, `block` must not let a change through.
            return match on_change {
                OnChange::Block => listed,
                OnChange::Warn => Vec::new(),
            };
        };
        // If the pins were lost with a corrupt database, a server that seems new may not be.
        let were_lost = digests.contains_key(LOST_PINS);
        let pinned = digests.entry(server.to_owned()).or_default();
        let is_new_server = pinned.is_empty();
        let trusts_new_tools = (is_new_server && !were_lost) || on_change == OnChange::Warn;

        let mut first_seen = Vec::new();
        let mut unapproved = Vec::new();
        for pin in listed {
            match pinned.get(&pin.tool) {
                Some(digest) if *digest == pin.digest => {}
                None if trusts_new_tools => first_seen.push(pin),
                Some(_) | None => unapproved.push(pin),
            }
        }
        if is_new_server {
            first_seen.push(pin_of(server, SERVER_MARK, Value::Null));
        }
        for pin in &first_seen {
            pinned.insert(pin.tool.clone(), pin.digest.clone());
        }
        if !first_seen.is_empty() {
            self.history.pin_first_seen(first_seen);
        }
        unapproved
    }

    /// Compares each of these definitions with its pin.
    pub async fn describe(&self, unapproved: Vec<Pin>) -> Result<Vec<ToolChange>, HistoryError> {
        let pairs = self.history.with_pinned_definitions(unapproved).await?;
        let compare = |(pin, pinned): (Pin, Option<String>)| ToolChange {
            diff: diff(&pinned.unwrap_or_default(), &pin.definition),
            tool_id: ToolId::new(&pin.server, &pin.tool),
            server: pin.server,
            digest: pin.digest,
        };
        Ok(crate::base::blocking(move || pairs.into_iter().map(compare).collect()).await)
    }

    /// Stores these definitions as the approved ones.
    pub async fn approve(&self, pins: Vec<Pin>) -> Result<(), HistoryError> {
        self.history.replace_pins(pins.clone()).await?;
        for pin in &pins {
            self.history.record(Event::server(
                &pin.server,
                ServerEventKind::Approved,
                &pin.tool,
            ));
        }
        self.load().await;
        Ok(())
    }
}

/// Makes a unified diff of two JSON texts, each laid out on many lines.
fn diff(before: &str, after: &str) -> String {
    let pretty = |text: &str| match serde_json::from_str::<Value>(text) {
        Ok(value) => format!("{value:#}\n"),
        Err(_) => String::new(),
    };
    similar::TextDiff::from_lines(pretty(before), pretty(after))
        .unified_diff()
        .context_radius(2)
        .to_string()
}
