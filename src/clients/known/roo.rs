//! Roo Code. Its rules about tools are all in each server's entry.

use super::description::{Approvals, CallTimeout, Client, Forwarding};
use crate::config::dialect::Dialect;

pub static CLIENT: Client = Client {
    id: "roo",
    name: "Roo Code",
    dialect: Dialect::Roo,
    user_files: &[
        "<config>/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json",
    ],
    project_files: &[".roo/mcp.json"],
    forwarding: Forwarding::Reference("${env:", "}"),
    call_timeout: Some(CallTimeout::seconds(&["timeout"])),
    approvals: Approvals::EntryList("alwaysAllow"),
    ..Client::PLAIN
};
