//! The requests that commands make of the daemon, beside MCP. `daemon/control.rs` answers them.

use rmcp::model::ErrorCode;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::base::{DefinitionDigest, Json};
use crate::call::Answer;
use crate::reports::tool_list::ToolListRequest;
use crate::reports::usage::UsageRequest;
use crate::tools::SearchRequest;
use crate::wire::{self, RpcError};

/// A request on the wire is its `method` and its `params`. A command of an older release may
/// reach this daemon, so none is ever renamed.
#[derive(Serialize, Deserialize)]
#[serde(tag = "method", content = "params")]
pub enum ControlRequest {
    #[serde(rename = "router/status")]
    Status {},
    #[serde(rename = "router/search")]
    Search(SearchRequest),
    #[serde(rename = "router/servers")]
    Servers {
        server: Option<String>,
        /// Whether the command is about to search, and so needs listings of its own.
        #[serde(default)]
        for_search: bool,
    },
    #[serde(rename = "router/usage")]
    Usage(UsageRequest),
    #[serde(rename = "router/restart")]
    Restart {
        server: String,
        /// Whether to start nothing that does not run.
        #[serde(default)]
        if_running: bool,
    },
    #[serde(rename = "router/instances")]
    Instances {},
    #[serde(rename = "router/kill")]
    Kill { target: String },
    /// Reads the config, variables and secrets again.
    #[serde(rename = "router/reload")]
    Reload {},
    /// Writes out what the history has queued.
    #[serde(rename = "router/flush")]
    Flush {},
    /// Lists the tools whose definitions differ from their pins.
    #[serde(rename = "router/changes")]
    Changes {},
    #[serde(rename = "router/approve")]
    Approve { digests: Vec<DefinitionDigest> },
    /// Lists tools with those that are switched off.
    #[serde(rename = "router/tools")]
    Tools(ToolListRequest),
    /// Lists the calls that wait for the user's answer.
    #[serde(rename = "router/pending")]
    Pending {},
    #[serde(rename = "router/answer")]
    Answer { id: String, answer: Answer },
    /// Makes a link that signs a browser in.
    #[serde(rename = "router/dashboard")]
    Dashboard {},
    #[serde(rename = "router/stop")]
    Stop {},
}

impl ControlRequest {
    /// Starts the method of every control request.
    pub(super) const PREFIX: &str = "router/";

    pub(super) fn parse(method: &str, params: Json) -> Result<Self, RpcError> {
        let message = json!({ "method": method, "params": params });
        serde_path_to_error::deserialize(message).map_err(|error| {
            if error.path().to_string() == "method" {
                wire::unknown_method(method)
            } else {
                wire::rpc_error(ErrorCode::INVALID_PARAMS, error.inner().to_string())
            }
        })
    }
}
