//! Why a client does not get a server, in words for its model.

use std::fmt;

#[derive(Debug, Clone)]
pub enum Exclusion {
    /// The client has this entry for it or for its twin, under which its own rules apply.
    OwnEntry(String),
    /// The client has switched off this entry for it or for its twin.
    SwitchedOff(String),
    /// The project has its own server under this name, which takes its place.
    Shadowed(String),
    /// The client reaches it as this other server of the router's.
    Twin(String),
    /// The user has deleted the client's entry of this name.
    Deleted(String),
    /// The client's entry of this name runs the same package, and has rules.
    Restricted(String),
    /// A rule of the client's goes by this wrapped server's command.
    Command(String),
    /// A rule of the client's names it.
    Rule { rule: String, remedy: String },
}

impl fmt::Display for Exclusion {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OwnEntry(name) => write!(
                formatter,
                "This client has its own entry for it, `{name}`. Use that entry's tools."
            ),
            Self::SwitchedOff(name) => {
                write!(formatter, "It is switched off in this client, as `{name}`.")
            }
            Self::Shadowed(name) => {
                write!(formatter, "This project's own `{name}` takes its place.")
            }
            Self::Deleted(name) => {
                write!(formatter, "The user has deleted `{name}` from this client.")
            }
            Self::Restricted(name) => write!(
                formatter,
                "The client's rules for its own entry `{name}` would not apply to it. Use that entry's tools."
            ),
            Self::Command(rule) => {
                write!(formatter, "The client's rule {rule} goes by its command.")
            }
            Self::Twin(name) => write!(formatter, "This client has it as `{name}`."),
            Self::Rule { rule, remedy } => write!(
                formatter,
                "The client's rule {rule} would not apply through the meta-tools. {remedy}"
            ),
        }
    }
}
