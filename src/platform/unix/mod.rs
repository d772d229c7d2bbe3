//! Private folders, the socket, and the daemon's separation from whoever started it.

mod lending;
mod process;
mod reaper;
mod stream;

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Resource, Rlimit, Signal};

use tokio::signal::unix::{SignalKind, signal};

pub use lending::{KeptPipes, LentPipes, PipeTicket};
pub use process::{ProcessTree, Spawner};
pub use reaper::reap;
use stream::split;
pub use stream::{AsyncReader, AsyncWriter, Reader, reader_of, with_lent_pipes};

/// The longest path of a socket. macOS has the smallest `sun_path`: 104 bytes with the terminator.
const SOCKET_PATH_BYTES: usize = 103;

fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Creates a folder and its missing parents, closed to other users. One that exists is left alone.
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

/// Fails unless `folder` is a real folder, not a symlink, and belongs to this user.
fn check_owner(folder: &Path) -> io::Result<()> {
    let metadata = fs::symlink_metadata(folder)?;
    if metadata.is_dir() && metadata.uid() == user_id() {
        return Ok(());
    }
    let problem = "is not a folder of yours; change its owner, or point MCP_ROUTER_HOME at another";
    Err(io::Error::new(io::ErrorKind::PermissionDenied, problem))
}

/// Whether other users have any permission on `path`.
pub fn is_open_to_others(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|metadata| metadata.mode() & 0o077 != 0)
}

/// Whether other users may write to `path`.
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

/// The writing half of a blocking connection to the daemon.
pub type Writer = UnixStream;

/// Opens a blocking connection to the daemon at `endpoint`.
pub fn connect(endpoint: &Path) -> io::Result<(Reader, Writer)> {
    // Only the folder's owner can have put the socket there.
    if let Some(folder) = endpoint.parent() {
        check_owner(folder)?;
    }
    let stream = UnixStream::connect(endpoint)?;
    Ok((Reader(stream.try_clone()?), stream))
}

/// Asks the system which process listens at `endpoint`. That works even if the process is frozen.
pub fn listener_id(endpoint: &Path) -> io::Result<u32> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()?;
    let stream = runtime.block_on(tokio::net::UnixStream::connect(endpoint))?;
    let peer = stream.peer_cred()?;
    let id = peer.pid().filter(|_| peer.uid() == user_id());
    id.and_then(|id| u32::try_from(id).ok())
        .filter(|id| *id > 0)
        .ok_or_else(|| io::Error::other("the system does not tell the daemon's process id"))
}

/// Returns the process group of a process. A shell makes one for each command line.
pub(super) fn job_of(id: u32) -> Option<i32> {
    let group = rustix::process::getpgid(Some(Pid::from_raw(id.cast_signed())?));
    Some(group.ok()?.as_raw_nonzero().get())
}

/// Ends a process at once.
pub fn kill(id: u32) -> io::Result<()> {
    let process = i32::try_from(id).ok().and_then(Pid::from_raw);
    let process = process.ok_or(io::ErrorKind::InvalidInput)?;
    Ok(rustix::process::kill_process(process, Signal::KILL)?)
}

/// Makes this process fail, rather than take more memory than `bytes`. Only Linux enforces it.
pub fn limit_own_memory(bytes: u64) {
    let limit = Rlimit {
        current: Some(bytes),
        maximum: Some(bytes),
    };
    let _ = rustix::process::setrlimit(Resource::Data, limit);
}

/// Returns what tells the file at `path` from another that later takes its place.
pub fn file_identity(path: &Path) -> io::Result<u64> {
    Ok(fs::metadata(path)?.ino())
}

/// The daemon's socket.
pub struct Listener {
    socket: tokio::net::UnixListener,
    path: PathBuf,
}

impl Listener {
    /// Listens at `endpoint`, for this user alone.
    ///
    /// Whatever is there is deleted as stale, so the caller must hold the daemon's lock.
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

    /// Waits for a connection and returns its halves. One from another user is an error.
    pub async fn accept(&self) -> io::Result<(AsyncReader, AsyncWriter)> {
        let (stream, _) = self.socket.accept().await?;
        let peer = stream.peer_cred()?.uid();
        if peer != user_id() {
            let problem = format!("refused user {peer}");
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, problem));
        }
        split(stream)
    }

    /// Whether the socket's file is still there. A cleaner of temporary files may delete it.
    pub fn is_reachable(&self) -> bool {
        self.path.exists()
    }

    /// Stops listening, and deletes the socket's file.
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

/// Raises the limit on open files. Each server takes four, and macOS starts a process with 256.
pub fn raise_descriptor_limit() {
    const WANTED: u64 = 10_240;
    let limit = rustix::process::getrlimit(Resource::Nofile);
    if limit.current.is_some_and(|current| current < WANTED) {
        let current = Some(limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED)));
        let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current, ..limit });
    }
}

/// Catches SIGTERM and SIGINT from now on, and returns a future that ends with the first of them.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Runs this command again outside the job object that it is in. Only Windows has those.
pub fn rerun_outside_job(_marker: &str) -> bool {
    false
}

/// Sets the variables that a client may have left out. Only Windows needs that.
pub fn complete_environment() {}

/// Whether this process has more rights than its user's others. On Unix, root is another user.
pub fn is_elevated() -> bool {
    false
}

/// Returns the id of the process at the other end of a connection.
pub fn peer_id(connection: &AsyncWriter) -> Option<u32> {
    connection.peer_id
}

/// Replaces all variables of this process. No other thread may be running.
#[expect(unsafe_code, reason = "the standard library has no safe way")]
pub fn replace_environment(env: &super::program::Env) {
    // SAFETY: the caller is the only thread, so nothing reads the variables meanwhile.
    unsafe {
        std::env::vars_os().for_each(|(name, _)| std::env::remove_var(name));
        env.iter()
            .for_each(|(name, value)| std::env::set_var(name, value));
    }
}

/// Makes two files change places in one step, if the file system can.
pub fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(
        CWD,
        first,
        CWD,
        second,
        RenameFlags::EXCHANGE,
    )?)
}
