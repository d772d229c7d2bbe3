//! From a server's entry and a window's context to the process to start or the URL to reach.
//!
//! It expands variables, reads the login shell, picks the folder and finds the program. Start at
//! `resolve.rs`.

mod baseline;
mod confinement;
mod env_file;
mod folder;
mod inheritance;
pub mod launcher;
mod login_shell;
mod resolve;
mod sharing;
pub mod variables;

pub use baseline::for_router;
pub use confinement::Confinement;
pub use inheritance::{FORWARDED_LIST, root_of};
pub use login_shell::{LoginShell, print_environment};
pub use resolve::{Launch, LaunchError, Local, Remote, Target, resolve};
pub use sharing::is_incidental;
