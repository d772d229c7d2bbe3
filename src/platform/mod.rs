//! Everything that differs between Unix and Windows.
//!
//! `unix/` and `windows/` offer the same names. The Unix files say what each is for.

mod host;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod os;
mod pipes;
pub mod processes;
mod program;
mod restrictions;
mod tuning;

pub use host::machine_sharing;
pub use os::*;
pub use pipes::Pipes;
pub use program::{Env, Program};
pub use restrictions::Restrictions;
pub use tuning::{lower_thread_priority, release_free_memory, share_heaps};
