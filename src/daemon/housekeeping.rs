//! The work that the daemon does by itself, for as long as it runs.

use std::sync::Arc;
use std::time::Duration;

use super::parts::Parts;
use super::wary_clock::WaryClock;
use crate::base::blocking;
use crate::platform;
use crate::session::Purpose;
use crate::stats::{Event, now_ms};

const HOUR: Duration = Duration::from_secs(3600);
const TERMINAL_CHECK: Duration = Duration::from_secs(1);
const MEMORY_CHECK: Duration = Duration::from_secs(2);
const HISTORY_RETRY: Duration = Duration::from_millis(500);
/// Lets a burst of listings end before memory is given back.
const TRIM_DELAY: Duration = Duration::from_millis(500);

/// Runs all housekeeping. Never returns.
pub(super) async fn run(parts: &Parts, own_purpose: Purpose) {
    parts.sessions.prepare_all(own_purpose);
    tokio::join!(
        end_closed_terminals(parts),
        read_history_once_it_is_back(parts),
        embed_new_tools(parts),
        release_memory(parts),
        watch_memory_budget(parts),
        note_servers(parts),
        tidy_hourly(parts)
    );
}

/// Ends the servers of terminals that have closed.
async fn end_closed_terminals(parts: &Parts) {
    loop {
        tokio::time::sleep(TERMINAL_CHECK).await;
        parts.sessions.end_unused().await;
    }
}

async fn watch_memory_budget(parts: &Parts) {
    loop {
        tokio::time::sleep(MEMORY_CHECK).await;
        if parts.catalog.config().settings.max_memory_mb.is_some() {
            parts.sessions.around.pool.measure().await;
        }
    }
}

/// Reads the pins and the rest, if the database was locked or unreadable at the start.
async fn read_history_once_it_is_back(parts: &Parts) {
    while !parts.catalog.has_read_history() {
        tokio::time::sleep(HISTORY_RETRY).await;
        if parts.catalog.read_history().await.is_ok() {
            let config = parts.catalog.config();
            parts.choices.recall(&config.settings).await;
        }
    }
}

/// Shows the embedder each new index, so that it makes vectors for the new tools.
async fn embed_new_tools(parts: &Parts) {
    let mut snapshots = parts.catalog.subscribe();
    loop {
        parts
            .embedder
            .set_index(Arc::clone(&snapshots.borrow_and_update().index));
        let _ = snapshots.changed().await;
    }
}

/// Gives memory back after each snapshot: reading a listing takes many times what is kept of it.
async fn release_memory(parts: &Parts) {
    let mut snapshots = parts.catalog.subscribe();
    loop {
        tokio::time::sleep(TRIM_DELAY).await;
        blocking(platform::release_free_memory).await;
        let _ = snapshots.changed().await;
    }
}

/// Tells the history which servers there are.
async fn note_servers(parts: &Parts) {
    let mut snapshots = parts.catalog.subscribe();
    let mut noted = None;
    loop {
        let snapshot = Arc::clone(&snapshots.borrow_and_update());
        let servers = snapshot
            .config
            .servers
            .values()
            .chain(snapshot.wrapped_servers());
        let names = Vec::from_iter(servers.map(|it| it.name.clone()));
        if snapshot.config_problem().is_none() && noted.as_ref() != Some(&names) {
            parts.history.record(Event::Servers(names.clone()));
            noted = Some(names);
        }
        drop(snapshot);
        let _ = snapshots.changed().await;
    }
}

/// Prunes the history and the listings.
async fn tidy_hourly(parts: &Parts) {
    let mut clock = WaryClock::read(&parts.home);
    loop {
        let config = parts.catalog.config();
        // If the file could not be read, the user's own `keepDays` may be longer than the default.
        if config.is_from_file {
            parts
                .history
                .prune(config.settings.history.keep_days, clock.now(now_ms()))
                .await;
        }
        drop(config);
        parts.catalog.prune_cache().await;
        tokio::time::sleep(HOUR).await;
        parts
            .catalog
            .forget_listings(parts.sessions.listing_keys())
            .await;
    }
}
