//! Claude Desktop. It keeps tools' permissions where the router cannot read them.

use super::description::{Client, ServerFolder};

pub static CLIENT: Client = Client {
    id: "claude-desktop",
    name: "Claude Desktop",
    user_files: &[
        "<config>/Claude/claude_desktop_config.json",
        "~/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/\
         claude_desktop_config.json",
    ],
    server_folder: ServerFolder::BesideFile,
    ..Client::PLAIN
};
