//! The names of the router's own tools. `tools/` has their definitions and their code.

use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use crate::base::ToolId;
use crate::config::{BUILT_IN, Toolset};

/// A tool that is listed to the model. All of them answer, whichever toolset is listed, since a
/// client may not have seen a change of the toolset.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum MetaTool {
    SearchTools,
    GetToolSchema,
    ExecuteTool,
    /// Listed only for `connect --read-only-tool`.
    ExecuteReadOnly,
    ListServers,
    ToolStats,
    DiscoverTools,
    ProvisionTools,
    ListMcpServers,
    RegisterTool,
}

/// The meta-tool that does each job in one toolset.
pub struct Roles {
    pub search: MetaTool,
    pub describe: MetaTool,
    pub execute: MetaTool,
    pub list_servers: MetaTool,
    /// The fifth, whose job differs.
    pub extra: MetaTool,
}

impl MetaTool {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Returns the five meta-tools of a toolset.
    pub fn roles(toolset: Toolset) -> Roles {
        match toolset {
            Toolset::Router => Roles {
                search: Self::SearchTools,
                describe: Self::GetToolSchema,
                execute: Self::ExecuteTool,
                list_servers: Self::ListServers,
                extra: Self::ToolStats,
            },
            Toolset::Relay => Roles {
                search: Self::DiscoverTools,
                describe: Self::ProvisionTools,
                execute: Self::ExecuteTool,
                list_servers: Self::ListMcpServers,
                extra: Self::RegisterTool,
            },
        }
    }
}

/// A tool of the server `router`. It is found and run like any server's tool.
#[derive(Debug, Clone, Copy, PartialEq, Eq, EnumString, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum BuiltInTool {
    ReadResult,
    RunScript,
    AddServer,
    RemoveServer,
    RegisterTool,
}

impl BuiltInTool {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn id(self) -> ToolId {
        ToolId::new(BUILT_IN, self.as_str())
    }

    /// Returns the built-in tool that an id names, if it names one.
    pub fn from_id(id: &str) -> Option<Self> {
        match ToolId::split(id)? {
            (BUILT_IN, name) => name.parse().ok(),
            _ => None,
        }
    }

    /// Whether it changes the router, and so needs `trust.agentsMayManage`.
    pub fn is_managing(self) -> bool {
        match self {
            Self::ReadResult | Self::RunScript => false,
            Self::AddServer | Self::RemoveServer | Self::RegisterTool => true,
        }
    }
}
