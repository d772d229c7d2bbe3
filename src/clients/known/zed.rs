//! Zed.

use super::description::{CallTimeout, Client};
use crate::clients::rules::rule::Effect;
use crate::clients::rules::scanner::Scanner;
use crate::clients::rules::values::values;
use crate::config::dialect::Dialect;

const USER_FILES: [&str; 2] = [
    "${XDG_CONFIG_HOME:-~/.config}/zed/settings.json",
    "<config>/Zed/settings.json",
];
const PROJECT_FILE: &str = ".zed/settings.json";

pub static CLIENT: Client = Client {
    id: "zed",
    name: "Zed",
    handshake_name: Some("Zed"),
    dialect: Dialect::Zed,
    map: "context_servers",
    user_files: &USER_FILES,
    project_files: &[PROJECT_FILE],
    call_timeout: Some(CallTimeout::seconds(&["timeout"])),
    read_rules,
    ..Client::PLAIN
};

fn read_rules(scanner: &mut Scanner<'_>) {
    for file in scanner.read(&[USER_FILES[0], USER_FILES[1], PROJECT_FILE]) {
        for agent in [&file.root["agent"], &file.root["assistant"]] {
            for profile in values(&agent["profiles"]) {
                scanner.add_servers(&file, Effect::Restricts, &profile["context_servers"]);
            }
            scanner.add_tools(
                &file,
                Effect::Restricts,
                &agent["tool_permissions"]["tools"],
            );
        }
    }
}
