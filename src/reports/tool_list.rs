//! Every tool that the servers list, with those that a rule withholds, a page at a time.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::sources::Reports;
use crate::base::{ToolId, offload};
use crate::catalog::Withheld;
use crate::session::Failure;

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolListRequest {
    pub server: Option<String>,
    /// How many of the first tools to list. Unset, all are.
    pub limit: Option<usize>,
    /// Whether to list only the tools that are switched off.
    pub withheld: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToolList {
    /// Each server's withheld tools come before its others.
    pub tools: Vec<ToolRow>,
    pub total: usize,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ToolRow {
    #[schemars(with = "String")]
    pub id: ToolId,
    /// Its line in search results, if it is on offer.
    pub card: Option<String>,
    /// Otherwise why it is not: `deny`, `allow`, `readOnly`, `unapproved` or `appOnly`.
    pub withheld_by: Option<String>,
}

/// Lists the tools of one server or of all, whichever sessions see them.
pub async fn page(reports: &Reports, request: &ToolListRequest) -> Result<ToolList, Failure> {
    offload::leave_shared_thread().await;
    let view = reports.sessions.observer().view_now();
    let only = request.server.as_deref().filter(|name| !name.is_empty());
    if let Some(name) = only {
        view.check_filter(name)?;
    }
    let limit = request.limit.unwrap_or(usize::MAX);
    let mut tools = Vec::new();
    let mut total = 0;
    for group in view.groups() {
        if only.is_some_and(|name| name != group.name) {
            continue;
        }
        let withheld = group.withheld();
        total += withheld.len() + group.tools.len();
        let withheld = withheld.into_iter().map(|(name, reason)| ToolRow {
            id: ToolId::new(&group.name, name),
            card: None,
            withheld_by: Some(name_of(reason)),
        });
        let offered = group
            .tools
            .iter()
            .filter(|_| !request.withheld)
            .map(|tool| ToolRow {
                id: tool.id.clone(),
                card: Some(tool.card.to_string()),
                withheld_by: None,
            });
        tools.extend(withheld.chain(offered).take(limit - tools.len()));
    }
    Ok(ToolList { tools, total })
}

fn name_of(reason: Withheld) -> String {
    match reason {
        Withheld::Rule(rule) => rule.to_string(),
        Withheld::Unapproved => "unapproved".to_owned(),
        Withheld::AppOnly => "appOnly".to_owned(),
    }
}
