//! A tool described by hand, through the REST API or by an agent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::{Json, ToolId, limits};
use crate::config::BUILT_IN;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Registration {
    /// What it is found and run by. Registering an id again replaces it.
    pub id: String,
    /// The tool's name on `server`.
    pub name: String,
    #[serde(default)]
    pub description: String,
    /// A JSON Schema for its arguments.
    #[serde(default)]
    pub parameters: Option<Json>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// The server that runs it. Without one it can only be found.
    #[serde(default)]
    pub server: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RegistrationError {
    #[error("`{0}` must be one line of 1 to 200 characters")]
    BadName(&'static str),
    #[error("the server name `router` is reserved")]
    Reserved,
    #[error("that id is a server's own tool; choose another")]
    Taken,
    #[error("a registration may be {} KiB at the most", limits::REGISTRATION_BYTES >> 10)]
    TooLarge,
    #[error(
        "{} tools are registered, which is the limit",
        limits::REGISTERED_TOOLS
    )]
    TooMany,
}

impl Registration {
    /// Checks what can be checked without the catalog: the names and the size.
    pub(super) fn check(&self) -> Result<(), RegistrationError> {
        let is_bad = |text: &str| {
            text.trim().is_empty() || text.chars().count() > 200 || text.contains(char::is_control)
        };
        let names = [
            ("id", Some(&self.id)),
            ("name", Some(&self.name)),
            ("server", self.server.as_ref()),
        ];
        if let Some((key, _)) = names
            .into_iter()
            .find(|(_, text)| text.is_some_and(|text| is_bad(text)))
        {
            return Err(RegistrationError::BadName(key));
        }
        if self.server.as_deref() == Some(BUILT_IN)
            || ToolId::split(&self.id).is_some_and(|(server, _)| server == BUILT_IN)
        {
            return Err(RegistrationError::Reserved);
        }
        if serde_json::json!(self).to_string().len() > limits::REGISTRATION_BYTES {
            return Err(RegistrationError::TooLarge);
        }
        Ok(())
    }
}
