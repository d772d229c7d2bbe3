//! What the system forbids a process, as far as that can be compared with another process.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restrictions {
    /// Linux's namespaces. Of two that differ, either may be the narrower.
    namespaces: Vec<String>,
    /// Landlock needs this, and cannot be seen otherwise.
    no_new_privileges: bool,
    /// How many filters of system calls apply, or 1 in a sandbox of macOS.
    filters: u32,
    /// The AppArmor or SELinux profile that confines it, if any does.
    profile: Option<String>,
    /// The permissions that its new files do not get.
    umask: String,
}

impl Restrictions {
    /// Whether a process that has these may be forbidden something that one with `other` is not.
    pub fn exceed(&self, other: &Self) -> bool {
        self.namespaces != other.namespaces
            || (self.no_new_privileges && !other.no_new_privileges)
            || self.filters > other.filters
            || (self.profile.is_some() && self.profile != other.profile)
    }

    pub fn own() -> Self {
        Self::of(std::process::id()).unwrap_or_default()
    }

    /// Reads those of the process with this id, if the system tells.
    #[cfg(target_os = "linux")]
    pub fn of(id: u32) -> Option<Self> {
        let process = if id == std::process::id() {
            "self".to_owned()
        } else {
            id.to_string()
        };
        let read = |name| std::fs::read_to_string(format!("/proc/{process}/{name}")).ok();
        let status = read("status")?;
        let number = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            value.and_then(|it| it.trim().parse().ok()).unwrap_or(0)
        };
        let namespace = |kind| {
            let link = std::fs::read_link(format!("/proc/{process}/ns/{kind}"));
            link.unwrap_or_default().to_string_lossy().into_owned()
        };
        Some(Self {
            namespaces: ["mnt", "net", "pid", "user"].map(namespace).into(),
            no_new_privileges: number("NoNewPrivs:") > 0,
            filters: number("Seccomp_filters:"),
            umask: status
                .lines()
                .find(|line| line.starts_with("Umask:"))
                .unwrap_or_default()
                .to_owned(),
            profile: read("attr/current").filter(|it| !it.is_empty() && !it.contains("unconfined")),
        })
    }

    #[cfg(target_os = "macos")]
    #[expect(unsafe_code, reason = "no crate wraps this call")]
    pub fn of(id: u32) -> Option<Self> {
        unsafe extern "C" {
            fn sandbox_check(
                pid: libc::pid_t,
                operation: *const libc::c_char,
                kind: libc::c_int,
                ...
            ) -> libc::c_int;
        }
        // SAFETY: with no operation it reads no pointer, and says whether there is any sandbox.
        let answer = unsafe { sandbox_check(id.cast_signed(), std::ptr::null(), 0) };
        Some(Self {
            filters: u32::from(answer != 0),
            ..Self::default()
        })
    }

    /// On Windows, a process with a restricted token cannot open the daemon's pipe at all.
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    pub fn of(_: u32) -> Option<Self> {
        Some(Self::default())
    }
}
