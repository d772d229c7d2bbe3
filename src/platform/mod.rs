//! Everything that differs between Unix and Windows. Both files offer the same names.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod os;
#[cfg_attr(unix, path = "unix_process.rs")]
#[cfg_attr(windows, path = "windows_process.rs")]
mod process;
#[cfg(unix)]
mod unix_stream;

pub use os::*;
pub use process::*;

/// Environment variables. Names are upper case on Windows, which ignores their case.
pub type Env = std::collections::BTreeMap<String, String>;

/// Lets background work yield to calls and queries. Only Linux has a nice value for each thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

/// Left alone, glibc gives each short-lived thread a heap, up to eight a core, and what one frees no other can use.
#[cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "no safe wrapper exists")
)]
pub fn share_heaps() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `mallopt` takes no pointer, and the daemon calls this before it has a second thread.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 2);
    }
}

/// Gives freed memory back to the system, which glibc alone does not do by itself.
#[cfg_attr(
    all(target_os = "linux", target_env = "gnu"),
    expect(unsafe_code, reason = "no safe wrapper exists")
)]
pub fn release_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: `malloc_trim` takes no pointer, and locks what it changes.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// The three pipes of a spawned server.
pub struct Pipes {
    pub stdin: tokio::process::ChildStdin,
    pub stdout: tokio::process::ChildStdout,
    pub stderr: tokio::process::ChildStderr,
}

impl Pipes {
    fn request(command: &mut tokio::process::Command) {
        use std::process::Stdio;
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
    }

    fn collect(
        stdin: Option<tokio::process::ChildStdin>,
        stdout: Option<tokio::process::ChildStdout>,
        stderr: Option<tokio::process::ChildStderr>,
    ) -> std::io::Result<Self> {
        let pipes = || {
            Some(Self {
                stdin: stdin?,
                stdout: stdout?,
                stderr: stderr?,
            })
        };
        pipes().ok_or_else(|| std::io::Error::other("the child has no pipes"))
    }
}
