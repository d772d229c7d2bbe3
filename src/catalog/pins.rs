//! Pins: each tool's definition as first seen or last approved, and how today's differs from it.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::{Cause, DefinitionDigest, ToolId, offload, tasks, text};
use crate::config::{OnChange, Server, ServerEntry};
use crate::downstream::{comparable_text, definition_digest};
use crate::secrets::MASK;
use crate::stats::{
    Event, History, HistoryError, LOST_PINS, Pin, ServerEventKind, StoredPin, StoredPins,
};

/// The tool name under which a server itself is pinned, so that one that had no tools at first
/// still counts as seen.
const SERVER_MARK: &str = "";

/// After this long, a diff is finished roughly.
const DIFF_TIME: std::time::Duration = std::time::Duration::from_millis(200);

/// How a tool's definition differs from its pin.
#[derive(Debug, Serialize, Deserialize)]
pub struct ToolChange {
    pub server: String,
    pub tool_id: ToolId,
    /// Of the new definition.
    pub digest: DefinitionDigest,
    /// A unified diff from the pinned definition.
    pub diff: String,
}

/// The digests of all pins, as a cache in front of the history.
pub(super) struct Pins {
    /// `None` until the database could be read.
    digests: Mutex<Option<StoredPins>>,
    version: AtomicU64,
    history: History,
}

/// Makes the pin of a definition. If a secret is masked in it, `unmasked_digest` is the digest of
/// what the server sent.
pub(super) fn pin_of(
    server: &str,
    tool: &str,
    definition: Value,
    unmasked_digest: Option<&DefinitionDigest>,
) -> Pin {
    let definition = comparable_text(definition);
    Pin {
        server: server.to_owned(),
        tool: tool.to_owned(),
        digest: unmasked_digest
            .cloned()
            .unwrap_or_else(|| definition_digest(server, &definition)),
        definition,
    }
}

/// Returns the name of a pin's server, without the package that a wrapped one is pinned with.
pub(super) fn server_of(pin: &Pin) -> &str {
    ToolId::split(&pin.server).map_or(&pin.server, |(name, _)| name)
}

fn digest_of(pin: &Pin) -> StoredPin {
    StoredPin {
        digest: pin.digest.clone(),
        masked_definition: pin
            .definition
            .contains(MASK)
            .then(|| pin.definition.clone()),
    }
}

/// Whether a definition is the pinned one, apart from a secret in it that has been replaced.
fn is_unchanged(pinned: &StoredPin, listed: &Pin) -> bool {
    pinned.digest == listed.digest || pinned.masked_definition.as_ref() == Some(&listed.definition)
}

/// Whether a definition is the one that version 0.1.0 pinned with ordinary values masked.
///
/// Those values are not stored. A mask can stand for one word, or for a value in the entry.
fn fits_overmasked_pin(pinned: &StoredPin, listed: &Pin, entry: &ServerEntry) -> bool {
    let Some(masked) = &pinned.masked_definition else {
        return false;
    };
    if pinned.digest != DefinitionDigest::of(format!("{}::{masked}", listed.server)) {
        return false;
    }
    let mut fillers = vec![r#"[^\s"]+"#.to_owned()];
    for value in entry.env.values().chain(entry.headers.values()) {
        fillers.push(regex::escape(
            Value::from(value.as_str()).to_string().trim_matches('"'),
        ));
    }
    let pieces = Vec::from_iter(masked.split(MASK).map(regex::escape));
    let pattern = format!("^{}$", pieces.join(&format!("(?:{})", fillers.join("|"))));
    Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(&listed.definition))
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

    /// Whether the stored pins have been read.
    pub fn are_loaded(&self) -> bool {
        self.version() > 0
    }

    /// Reads the stored pins. They are merged with ours, which may not have been written yet.
    pub async fn load(&self) {
        let Ok(stored) = self.history.pin_digests().await else {
            return;
        };
        // A build may hold the lock, and there may be many pins to merge.
        offload::leave_shared_thread().await;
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
    pub fn pin_or_flag(&self, server: &Server, listed: Vec<Pin>, on_change: OnChange) -> Vec<Pin> {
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
        let pinned = digests.entry(server.pin_name()).or_default();
        let is_new_server = pinned.is_empty();
        let trusts_new_tools = (is_new_server && !were_lost) || on_change == OnChange::Warn;

        let mut first_seen = Vec::new();
        let mut renewed = Vec::new();
        let mut unapproved = Vec::new();
        for pin in listed {
            match pinned.get(&pin.tool) {
                Some(earlier) if is_unchanged(earlier, &pin) => {}
                Some(earlier) if fits_overmasked_pin(earlier, &pin, &server.entry) => {
                    renewed.push(pin)
                }
                None if trusts_new_tools => first_seen.push(pin),
                Some(_) | None => unapproved.push(pin),
            }
        }
        if is_new_server {
            first_seen.push(pin_of(&server.pin_name(), SERVER_MARK, Value::Null, None));
        }
        for pin in first_seen.iter().chain(&renewed) {
            pinned.insert(pin.tool.clone(), digest_of(pin));
        }
        if !renewed.is_empty() {
            let history = self.history.clone();
            tasks::spawn(
                "pin renewal",
                async move { history.replace_pins(renewed).await },
            );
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
            tool_id: ToolId::new(server_of(&pin), &pin.tool),
            server: server_of(&pin).to_owned(),
            digest: pin.digest,
        };
        Ok(crate::base::blocking(move || pairs.into_iter().map(compare).collect()).await)
    }

    /// Stores these definitions as the approved ones.
    pub async fn approve(&self, pins: Vec<Pin>) -> Result<(), HistoryError> {
        self.history.replace_pins(pins.clone()).await?;
        for pin in &pins {
            self.history.record(Event::server(
                server_of(pin),
                ServerEventKind::Approved,
                Cause::quoting(&pin.tool),
            ));
        }
        self.load().await;
        Ok(())
    }
}

/// Makes a unified diff of two JSON texts, each laid out on many lines.
fn diff(before: &str, after: &str) -> String {
    let pretty = |text: &str| match serde_json::from_str::<Value>(text) {
        Ok(value) => text::escape_invisible(&format!("{value:#}\n")),
        Err(_) => String::new(),
    };
    similar::TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(pretty(before), pretty(after))
        .unified_diff()
        .context_radius(2)
        .to_string()
}
