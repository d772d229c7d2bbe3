//! Each tool's definition as first seen or last approved, and how today's differs from it.

use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::digest;
use crate::config::OnChange;
use crate::stats::recall::{self, PinDigests};
use crate::stats::{Event, History, HistoryError, Pin};

/// The name under which a server itself is pinned, so that one first seen with no tools has still been seen.
const SERVER_MARK: &str = "";

#[derive(Debug, Serialize, Deserialize)]
pub struct ToolChange {
    pub server: String,
    pub tool_id: String,
    pub digest: String,
    /// Unified, from the pinned definition.
    pub diff: String,
}

pub(super) struct Pins {
    /// `None` until the database could be read.
    digests: Mutex<Option<PinDigests>>,
    /// Rises when the same definition could get another verdict.
    version: AtomicU64,
    history: History,
}

/// Key order, icons and `_meta` are no part of what the model is told.
pub(super) fn pin_of(server: &str, tool: &str, mut definition: Value) -> Pin {
    if let Some(fields) = definition.as_object_mut() {
        fields.retain(|key, _| !["_meta", "icons"].contains(&key.as_str()));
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

    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Relaxed)
    }

    pub async fn load(&self) {
        let Ok(stored) = self.history.with(recall::pin_digests).await else {
            return;
        };
        let mut digests = self.digests.lock();
        let mut is_changed = digests.is_none();
        // Merged, since ours may not have been written yet.
        for (server, tools) in stored {
            let ours = digests.get_or_insert_default().entry(server).or_default();
            tools.into_iter().for_each(|(tool, digest)| {
                is_changed |= ours.insert(tool, digest.clone()) != Some(digest)
            });
        }
        digests.get_or_insert_default();
        self.version.fetch_add(is_changed.into(), Ordering::Relaxed);
    }

    /// Pins what may be trusted at first sight, and gives back what needs approval.
    pub fn review(&self, server: &str, listed: Vec<Pin>, on_change: OnChange) -> Vec<Pin> {
        let mut digests = self.digests.lock();
        let Some(digests) = digests.as_mut() else {
            // With nothing to compare against, `block` must not let a change through.
            return if on_change == OnChange::Block {
                listed
            } else {
                Vec::new()
            };
        };
        // After a loss, a server that seems new may have been seen before, with other tools.
        let were_lost = digests.contains_key(recall::LOST_PINS);
        let pinned = digests.entry(server.to_owned()).or_default();
        let mark = pinned
            .is_empty()
            .then(|| pin_of(server, SERVER_MARK, Value::Null));
        let trusts_new = mark.is_some() && !were_lost || on_change == OnChange::Warn;
        let differing = listed
            .into_iter()
            .chain(mark)
            .filter(|pin| pinned.get(&pin.tool) != Some(&pin.digest));
        let (first_seen, unapproved): (Vec<_>, _) = differing.partition(|pin| {
            (trusts_new || pin.tool == SERVER_MARK) && !pinned.contains_key(&pin.tool)
        });
        pinned.extend(
            first_seen
                .iter()
                .map(|pin| (pin.tool.clone(), pin.digest.clone())),
        );
        if !first_seen.is_empty() {
            self.history.record(Event::FirstSeen(first_seen));
        }
        unapproved
    }

    pub async fn describe(&self, unapproved: Vec<Pin>) -> Result<Vec<ToolChange>, HistoryError> {
        let readable = |text: &str| {
            serde_json::from_str::<Value>(text)
                .map(|value| format!("{value:#}\n"))
                .unwrap_or_default()
        };
        let change = move |database: &rusqlite::Connection, pin: Pin| {
            let before = readable(
                &recall::pinned_definition(database, &pin.server, &pin.tool)?.unwrap_or_default(),
            );
            let after = readable(&pin.definition);
            let diff = similar::TextDiff::from_lines(&before, &after)
                .unified_diff()
                .context_radius(2)
                .to_string();
            Ok(ToolChange {
                tool_id: format!("{}::{}", pin.server, pin.tool),
                server: pin.server,
                digest: pin.digest,
                diff,
            })
        };
        self.history
            .with(move |database| {
                unapproved
                    .into_iter()
                    .map(|pin| change(database, pin))
                    .collect()
            })
            .await
    }

    pub async fn approve(&self, pins: Vec<Pin>) -> Result<(), HistoryError> {
        let pins = self
            .history
            .with(move |database| recall::approve(database, &pins).map(|()| pins))
            .await?;
        pins.iter().for_each(|pin| {
            self.history
                .record(Event::server(&pin.server, "approved", &pin.tool))
        });
        self.load().await;
        Ok(())
    }
}
