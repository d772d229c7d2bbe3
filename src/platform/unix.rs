//! Private folders, the socket, and the daemon's separation from whoever started it.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Resource, Rlimit};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

pub use super::unix_stream::Reader;
use super::unix_stream::{AsyncWriter, split};

/// macOS has the smallest `sun_path`: 104 bytes with the terminator.
const SOCKET_PATH_BYTES: usize = 103;

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Closes a folder of ours to other users, and refuses one that is not ours.
pub fn make_private(folder: &Path) -> io::Result<()> {
    check_owner(folder)?;
    if is_open_to_others(folder) {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}

fn check_owner(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    if metadata.is_dir() && metadata.uid() == user_id() {
        return Ok(());
    }
    let problem = "is not a folder of yours; change its owner, or point MCP_ROUTER_HOME at another";
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

pub fn is_open_to_others(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o077 != 0)
}

pub fn is_writable_by_others(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o022 != 0)
}

/// Returns the socket's path: `preferred`, unless that is too long for a socket.
///
/// The substitute is named by `digest` of the path, and ignores `TMPDIR`, which editors strip.
pub fn endpoint(preferred: PathBuf, digest: fn(&[u8]) -> String) -> PathBuf {
    let bytes = preferred.as_os_str().as_encoded_bytes();
    if bytes.len() <= SOCKET_PATH_BYTES {
        return preferred;
    }
    format!("/tmp/mcp-router-{}/{}.sock", user_id(), digest(bytes)).into()
}

pub type Writer = UnixStream;

pub fn connect(endpoint: &Path) -> io::Result<(Reader, Writer)> {
    // Only the folder's owner can have put the socket there.
    endpoint.parent().map_or(Ok(()), check_owner)?;
    let stream = UnixStream::connect(endpoint)?;
    Ok((Reader(stream.try_clone()?), stream))
}

pub struct Listener {
    socket: tokio::net::UnixListener,
    path: PathBuf,
}

impl Listener {
    /// The caller holds the daemon's lock, so whatever is at `endpoint` is stale.
    pub fn bind(endpoint: &Path) -> io::Result<Self> {
        if let Some(folder) = endpoint.parent() {
            create_private_dir(folder)?;
            make_private(folder)?;
        }
        let _ = fs::remove_file(endpoint);
        let socket = tokio::net::UnixListener::bind(endpoint)?;
        fs::set_permissions(endpoint, Permissions::from_mode(0o600))?;
        Ok(Self {
            socket,
            path: endpoint.to_owned(),
        })
    }

    pub async fn accept(&self) -> io::Result<(pipe::Receiver, AsyncWriter)> {
        let (stream, _) = self.socket.accept().await?;
        match stream.peer_cred()?.uid() {
            peer if peer == user_id() => split(stream),
            peer => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!("refused user {peer}"),
            )),
        }
    }

    /// False once something, such as a cleaner of temporary files, has deleted the socket.
    pub fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    pub fn unlink(self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Keeps the daemon that `command` starts from inheriting the editor's descriptors.
pub fn prepare_detached(_command: &mut Command) {
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
}

/// Leaves the editor's session and process group.
pub fn detach() {
    let _ = rustix::process::setsid();
}

/// Each server takes four descriptors, and macOS starts a process with 256.
pub fn raise_descriptor_limit() {
    const WANTED: u64 = 10_240;
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
