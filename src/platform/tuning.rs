//! Hints to the scheduler and the allocator. They do nothing except on Linux.

/// Makes this thread yield to calls and queries. Only Linux has a nice value for each thread.
pub fn lower_thread_priority() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::nice(10);
}

/// Limits glibc to two heaps. Call it before there is a second thread.
///
/// Left alone, glibc gives each short-lived thread a heap, up to eight a core, and what one frees
/// no other can use.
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
