//! Everything that differs between Unix and Windows.
//!
//! `unix/` and `windows/` offer the same names. The Unix files say what each is for.

mod pipes;
mod tuning;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

pub use pipes::Pipes;
pub use tuning::{lower_thread_priority, release_free_memory, share_heaps};
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// Environment variables. Names are upper case on Windows, which ignores their case.
pub type Env = std::collections::BTreeMap<String, String>;
