//! The clients that the router knows. To add one, write its file and list it here.

mod claude_code;
mod claude_desktop;
mod cline;
mod codex;
mod copilot;
mod cursor;
mod description;
mod gemini;
mod kiro;
mod opencode;
mod qwen;
mod roo;
mod trae;
mod vscode;
mod windsurf;
mod zed;

use super::error::EditorError;
use crate::base::Env;
use crate::config::dialect::Dialect;
use crate::launch::variables::WindowClient;
pub use description::{Approvals, Client, EntryShape, Forwarding, ProjectEntry, ServerFolder};

pub static CLIENTS: [&Client; 15] = [
    &claude_desktop::CLIENT,
    &claude_code::CLIENT,
    &cursor::CLIENT,
    &vscode::CLIENT,
    &windsurf::CLIENT,
    &trae::CLIENT,
    &cline::CLIENT,
    &roo::CLIENT,
    &zed::CLIENT,
    &codex::CLIENT,
    &gemini::CLIENT,
    &qwen::CLIENT,
    &opencode::CLIENT,
    &copilot::CLIENT,
    &kiro::CLIENT,
];

/// Stands for whoever wrote a file that is in no known client's place.
pub static OTHER: Client = Client {
    id: "file",
    name: "file",
    dialect: Dialect::Unknown,
    server_folder: ServerFolder::BesideFile,
    ..Client::PLAIN
};

/// Finds a client by its id or its name, as a user may type it.
pub fn client_named(name: &str) -> Result<&'static Client, EditorError> {
    let squeezed = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
    let is_it = |client: &&Client| {
        [client.id, client.name]
            .map(squeezed)
            .contains(&squeezed(name))
    };
    CLIENTS
        .into_iter()
        .find(is_it)
        .ok_or_else(|| EditorError::UnknownClient {
            name: name.to_owned(),
            known: CLIENTS.map(|client| client.id).join(", "),
        })
}

/// Returns the id for a client's name in `connect --client`. A misspelt one would lose its rules.
pub fn checked_client_id(name: String) -> Result<String, EditorError> {
    if name.starts_with("file-") {
        return Ok(name);
    }
    Ok(client_named(&name)?.id.to_owned())
}

/// Finds a client by its exact id. An id that `install FILE` made up gives [`OTHER`].
pub fn client_with_id(id: &str) -> &'static Client {
    CLIENTS
        .into_iter()
        .find(|client| client.id == id)
        .unwrap_or(&OTHER)
}

/// Describes the client with this id for the launch of a server.
pub fn window_client(id: String) -> WindowClient {
    WindowClient {
        unset: client_with_id(&id).unset,
        id,
    }
}

/// Returns the id of the client whose model runs a command with these variables, if one does.
pub fn client_of_shell(env: &Env) -> Option<&'static str> {
    let is_set = |name: &str| env.get(name).is_some_and(|value| !value.is_empty());
    CLIENTS
        .iter()
        .find(|client| client.shell_variable.is_some_and(is_set))
        .map(|client| client.id)
}
