//! What runs now: each instance, with its window, its memory and its open calls.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Reports;
use crate::base::text;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct InstanceRow {
    /// What `restart` and `kill` know it by.
    pub id: u32,
    pub server: String,
    /// `None` for a remote server, and while it starts.
    pub pid: Option<u32>,
    pub is_starting: bool,
    /// Whether other windows than the one named here may use it.
    pub is_shared: bool,
    pub client: Option<String>,
    pub project: Option<String>,
    /// Of its process and all below it.
    pub memory_mb: Option<u64>,
    pub idle_seconds: u64,
    /// Oldest first.
    pub calls: Vec<RunningCall>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RunningCall {
    pub tool: String,
    pub seconds: u64,
}

/// Lists the instances that are starting or running, oldest first.
pub async fn list(reports: &Reports) -> Vec<InstanceRow> {
    let pool = &reports.sessions.around.pool;
    pool.measure().await;
    let mut rows = Vec::new();
    for instance in pool.instances().iter().filter(|it| it.is_live()) {
        let (connection, usage) = (instance.open_connection(), instance.usage());
        let open = connection.iter().flat_map(|it| it.running_calls());
        let calls = open.map(|(tool, age)| RunningCall {
            tool: text::one_line(&tool, 100),
            seconds: age.as_secs(),
        });
        let mut calls = Vec::from_iter(calls);
        calls.sort_by_key(|call| std::cmp::Reverse(call.seconds));
        rows.push(InstanceRow {
            id: instance.number,
            server: instance.server.load().name.clone(),
            pid: instance.process_id(),
            is_starting: connection.is_none(),
            is_shared: instance.launch().is_shared,
            client: instance.made_for.client.clone(),
            project: instance.made_for.workspace.clone(),
            memory_mb: instance
                .process_id()
                .map(|_| usage.memory_bytes.div_ceil(1 << 20)),
            idle_seconds: if usage.calls > 0 {
                0
            } else {
                usage.last_used.elapsed().as_secs()
            },
            calls,
        });
    }
    rows.sort_by_key(|row| row.id);
    rows
}
