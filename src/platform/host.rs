//! Tells apart the machines that share a folder over the network.

use std::path::Path;

/// Returns this machine's id, if `path` is on a network's file system.
///
/// A host's name would not do: a container gets a new one at each start.
#[cfg(target_os = "linux")]
pub fn machine_sharing(path: &Path) -> Option<String> {
    // NFS, CIFS, SMB 2, Lustre, GPFS, Ceph and AFS.
    const REMOTE: [u32; 7] = [
        0x6969,
        0xff53_4d42,
        0xfe53_4d42,
        0x0bd0_0bd0,
        0x4750_4653,
        0x00c3_6400,
        0x5346_414f,
    ];
    let system = path
        .ancestors()
        .find_map(|it| rustix::fs::statfs(it).ok())?;
    REMOTE.contains(&(system.f_type as u32)).then_some(())?;
    let id = std::fs::read_to_string("/etc/machine-id").ok()?;
    (!id.trim().is_empty()).then_some(id)
}

#[cfg(not(target_os = "linux"))]
pub fn machine_sharing(_path: &Path) -> Option<String> {
    None
}
