//! Trae. It keeps agents' tool lists where the router cannot read them.

use crate::editors::client::{CallTimeout, Client};

pub static CLIENT: Client = Client {
    id: "trae",
    name: "Trae",
    tool_limit: Some(40),
    user_files: &[
        "<config>/Trae/User/mcp.json",
        "<config>/Trae CN/User/mcp.json",
        "~/.trae/mcp.json",
    ],
    project_files: &[".trae/mcp.json"],
    call_timeout: Some(CallTimeout::millis(&["env", "RUN_MCP_TIMEOUT_MS"], 60_000)),
    ..Client::PLAIN
};
