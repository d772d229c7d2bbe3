//! Starts a local server in a sandbox. docs/security.md says what that stops.
//!
//! On Linux, bubblewrap gives the server a file system of its own, with only what `layout.rs` puts
//! there, and `syscalls.rs` keeps it from the sockets that no file system hides. Other systems have
//! no sandbox, and refuse to start a server that asks for one.

#[cfg(target_os = "linux")]
mod bubblewrap;
#[cfg(target_os = "linux")]
mod layout;
#[cfg(target_os = "linux")]
mod runtime;
#[cfg(target_os = "linux")]
mod syscalls;

#[cfg(target_os = "linux")]
pub use bubblewrap::{SandboxError, check_support, program};
#[cfg(not(target_os = "linux"))]
pub use unsupported::{SandboxError, check_support, program};

use crate::base::home::Home;
use crate::launch::{Confinement, Launch, Local};

/// A server to start, and what it is granted.
#[cfg_attr(not(target_os = "linux"), expect(dead_code))]
pub struct Sandboxed<'a> {
    pub server: &'a str,
    pub launch: &'a Launch,
    pub local: &'a Local,
    pub grants: &'a Confinement,
    pub home: &'a Home,
}

#[cfg(not(target_os = "linux"))]
mod unsupported {
    use crate::platform::Program;

    #[derive(Debug, thiserror::Error)]
    #[error("{}", self.cause())]
    pub struct SandboxError;

    impl SandboxError {
        pub fn cause(&self) -> crate::base::Cause {
            crate::base::cause!("only Linux has one so far")
        }
    }

    pub fn check_support() -> Result<(), SandboxError> {
        Err(SandboxError)
    }

    pub fn program(_: &super::Sandboxed<'_>) -> Result<Program, SandboxError> {
        Err(SandboxError)
    }
}
