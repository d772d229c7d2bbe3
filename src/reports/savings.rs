//! The processes and the memory that the router saves.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reports;
use crate::base::{blocking, text};
use crate::config::Server;
use crate::downstream::LastStart;

/// Without the router, each open window would run each of its local servers. Sizes are as measured
/// at each server's last start, and leave out the launchers that would run too.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
pub struct Savings {
    pub processes_running: usize,
    pub processes_saved: usize,
    pub megabytes_saved: u64,
}

impl Savings {
    pub async fn now(reports: &Reports) -> Self {
        let mut without_router = Vec::new();
        for session in reports.sessions.clients() {
            let view = session.view_now();
            let client = view.context.client.as_ref();
            let is_its_own =
                |it: &Server| !it.is_moved() || client.is_some_and(|client| it.is_from(&client.id));
            let local = view
                .servers()
                .filter(|it| it.is_runnable() && it.entry.command.is_some());
            without_router.extend(local.filter(|it| is_its_own(it)).cloned());
        }
        let mut running = reports.sessions.around.pool.instances();
        running.retain(|it| it.process_id().is_some());
        let running = Vec::from_iter(running.iter().map(|it| it.server.load_full()));
        let home = reports.home.clone();
        blocking(move || {
            let mut sizes = std::collections::HashMap::new();
            let mut size = |it: &Server| {
                *sizes
                    .entry(it.launch_digest.clone())
                    .or_insert_with(|| LastStart::of(&home, it).map_or(0, |it| it.memory_bytes))
            };
            let [without, with] =
                [&without_router, &running].map(|all| all.iter().map(|it| size(it)).sum::<u64>());
            Self {
                processes_running: running.len(),
                processes_saved: without_router.len().saturating_sub(running.len()),
                megabytes_saved: without.saturating_sub(with) >> 20,
            }
        })
        .await
    }

    pub fn line(&self) -> String {
        let saved = text::count(self.processes_saved, "server");
        format!(
            "Not running now, for the open windows: {saved}, {} MB (running: {})",
            self.megabytes_saved, self.processes_running
        )
    }
}
