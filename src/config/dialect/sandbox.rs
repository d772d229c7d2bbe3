//! Tells the router's `sandbox` key from VS Code's, which has another shape.

use serde::Deserialize;
use serde_json::Value;

use super::client::Dialect;
use super::raw_entry::RawEntry;
use crate::base::{Cause, cause};
use crate::config::sandbox::Grants;

/// Drops an editor's `sandbox` with a warning. One of ours that is malformed keeps its server off.
pub fn translate(entry: &mut RawEntry, dialect: Dialect) {
    let Some(sandbox) = entry.fields.get("sandbox").filter(|it| **it != false) else {
        return;
    };
    let is_vs_codes = sandbox["filesystem"].is_object() || sandbox["network"].is_object();
    let has_our_keys =
        sandbox.get("read").or(sandbox.get("write")).is_some() || sandbox["network"].is_boolean();
    let problem = match sandbox {
        _ if dialect == Dialect::VsCode || (is_vs_codes && !has_our_keys) => {
            entry.notes.push((
                "sandbox",
                cause!(
                    "is an editor's own setting, and is ignored: the server is not confined. The \
                 router takes true, or `read`, `write` and `network`"
                ),
            ));
            entry.fields.shift_remove("sandbox");
            return;
        }
        _ if entry.fields.contains_key("url") => cause!("only a local server can have one"),
        Value::Bool(_) => return,
        Value::Object(_) => match Grants::deserialize(sandbox) {
            Ok(_) => return,
            Err(error) => Cause::quoting(error),
        },
        _ => cause!("expected true, or an object with `read`, `write` and `network`"),
    };
    entry.fields.shift_remove("sandbox");
    entry
        .fault
        .get_or_insert(Cause::quoting("`sandbox`").because(problem));
}
