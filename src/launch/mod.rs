//! From a server's entry and a window's context to the process to start or the URL to reach.
//!
//! It expands variables, reads the login shell, picks the folder and finds the program. Start at
//! `resolve.rs`.

mod baseline;
mod confinement;
mod env_file;
mod error;
mod folder;
mod inheritance;
pub mod launcher;
mod local;
mod login_shell;
mod remote;
mod resolve;
mod sharing;
mod target;
pub mod variables;

pub use baseline::for_router;
pub use confinement::Confinement;
pub use error::LaunchError;
pub use inheritance::{FORWARDED_LIST, root_of};
pub use login_shell::{LoginShell, print_environment};
pub use resolve::resolve;
pub use sharing::is_incidental;
pub use target::{Launch, Local, Remote, Target};
