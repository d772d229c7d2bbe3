//! The names of MCP's requests and notifications.

use strum::{Display, EnumString, IntoStaticStr};

/// A request that a client sends to a server.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
pub enum Method {
    #[strum(serialize = "initialize")]
    Initialize,
    #[strum(serialize = "server/discover")]
    Discover,
    #[strum(serialize = "ping")]
    Ping,
    #[strum(serialize = "logging/setLevel")]
    SetLogLevel,
    #[strum(serialize = "tools/list")]
    ListTools,
    #[strum(serialize = "tools/call")]
    CallTool,
    #[strum(serialize = "prompts/list")]
    ListPrompts,
    #[strum(serialize = "prompts/get")]
    GetPrompt,
    #[strum(serialize = "resources/list")]
    ListResources,
    #[strum(serialize = "resources/templates/list")]
    ListTemplates,
    #[strum(serialize = "resources/read")]
    ReadResource,
    #[strum(serialize = "resources/subscribe")]
    Subscribe,
    #[strum(serialize = "resources/unsubscribe")]
    Unsubscribe,
    #[strum(serialize = "subscriptions/listen")]
    Listen,
    #[strum(serialize = "completion/complete")]
    Complete,
    #[strum(serialize = "tasks/get")]
    GetTask,
    #[strum(serialize = "tasks/update")]
    UpdateTask,
    #[strum(serialize = "tasks/cancel")]
    CancelTask,
}

/// A request that a server sends to a client.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
pub enum ClientMethod {
    #[strum(serialize = "ping")]
    Ping,
    #[strum(serialize = "roots/list")]
    ListRoots,
    #[strum(serialize = "elicitation/create")]
    Elicit,
    #[strum(serialize = "sampling/createMessage")]
    Sample,
}

/// A notification, in either direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, IntoStaticStr)]
pub enum Notification {
    #[strum(serialize = "notifications/initialized")]
    Initialized,
    #[strum(serialize = "notifications/cancelled")]
    Cancelled,
    #[strum(serialize = "notifications/progress")]
    Progress,
    #[strum(serialize = "notifications/message")]
    Log,
    #[strum(serialize = "notifications/elicitation/complete")]
    ElicitationComplete,
    #[strum(serialize = "notifications/roots/list_changed")]
    RootsChanged,
    #[strum(serialize = "notifications/tools/list_changed")]
    ToolsChanged,
    #[strum(serialize = "notifications/prompts/list_changed")]
    PromptsChanged,
    #[strum(serialize = "notifications/resources/list_changed")]
    ResourcesChanged,
    #[strum(serialize = "notifications/resources/updated")]
    ResourceUpdated,
    #[strum(serialize = "notifications/subscriptions/acknowledged")]
    SubscriptionAcknowledged,
}

impl Method {
    /// Whether it asks for one of a server's four lists.
    pub fn is_list(self) -> bool {
        matches!(
            self,
            Self::ListTools | Self::ListPrompts | Self::ListResources | Self::ListTemplates
        )
    }

    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl ClientMethod {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

impl Notification {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
