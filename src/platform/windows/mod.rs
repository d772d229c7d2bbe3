//! The named pipe, and the daemon's separation from whoever started it.

mod job;
mod lending;
mod process;

use std::io;
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use interprocess::local_socket::traits::tokio::Listener as _;
use interprocess::local_socket::{self, GenericFilePath, ListenerOptions, ToFsName};
use interprocess::os::windows::local_socket::ListenerOptionsExt;
use interprocess::os::windows::named_pipe::{DuplexPipeStream, pipe_mode};
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use interprocess::{ConnectWaitMode, TryClone};
use tokio::io::{ReadHalf, WriteHalf};
use windows::Win32::Foundation::{HANDLE, HANDLE_FLAG_INHERIT, HANDLE_FLAGS, SetHandleInformation};
use windows::Win32::Security::{
    GetTokenInformation, TOKEN_ELEVATION_TYPE, TOKEN_QUERY, TokenElevationType,
    TokenElevationTypeFull,
};
use windows::Win32::System::Threading::{
    CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, GetCurrentProcess, OpenProcessToken,
};
use windows::core::Owned;

pub use job::rerun_outside_job;
pub use lending::{KeptPipes, LentPipes, PipeTicket};
pub use process::{ProcessTree, Spawner, reap};

/// Full access for the pipe's owner, and no entry for anyone else.
const OWNER_ONLY: &widestring::U16CStr = widestring::u16cstr!("D:P(A;;GA;;;OW)");
/// How long a client waits for a pipe that is busy.
const BUSY_WAIT: Duration = Duration::from_secs(2);

/// Creates a folder. Under the user's profile it inherits an access list that shuts out others.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    std::fs::create_dir_all(path)
}

pub fn make_private(_folder: &Path) -> io::Result<()> {
    Ok(())
}

pub fn is_open_to_others(_path: &Path) -> bool {
    false
}

pub fn is_writable_by_others(_path: &Path) -> bool {
    false
}

/// Returns the pipe's name, which it makes up on first use and keeps in a file beside `preferred`.
///
/// Pipe names are one namespace for all users. Ours is random, so that nobody can take it first.
pub fn endpoint(preferred: PathBuf, _digest: fn(&[u8]) -> String) -> PathBuf {
    let record = preferred.with_extension("pipe");
    if let Some(folder) = preferred.parent() {
        let _ = create_private_dir(folder);
    }
    let _guard = std::fs::File::options()
        .create(true)
        .append(true)
        .read(true)
        .open(preferred.with_extension("pipe-lock"))
        .and_then(|file| file.lock().map(|()| file));
    let name = std::fs::read_to_string(&record).unwrap_or_else(|_| {
        let name = uuid::Uuid::new_v4().simple().to_string();
        let _ = std::fs::write(&record, &name);
        name
    });
    format!(r"\\.\pipe\mcp-router-{name}").into()
}

pub type Reader = DuplexPipeStream<pipe_mode::Bytes>;
pub type Writer = Reader;
pub type AsyncReader = ReadHalf<local_socket::tokio::Stream>;
pub type AsyncWriter = WriteHalf<local_socket::tokio::Stream>;

pub fn with_lent_pipes(input: AsyncReader) -> (AsyncReader, LentPipes) {
    (input, LentPipes)
}

pub(super) fn job_of(_id: u32) -> Option<i32> {
    None
}

/// Opens a blocking connection to the daemon at `endpoint`.
pub fn connect(endpoint: &Path) -> io::Result<(Reader, Writer)> {
    let wait_mode = ConnectWaitMode::Timeout(BUSY_WAIT);
    let stream = match Reader::connect_by_path_with_wait_mode(endpoint, wait_mode) {
        Ok(stream) => stream,
        // While a daemon that has stopped listening still has a client, its pipe looks busy, and
        // would for ever.
        Err(error) if error.kind() == io::ErrorKind::TimedOut => {
            return Err(io::ErrorKind::ConnectionRefused.into());
        }
        Err(error) => return Err(error),
    };
    Ok((stream.try_clone()?, stream))
}

pub fn reader_of(stdout: tokio::process::ChildStdout) -> io::Result<tokio::process::ChildStdout> {
    Ok(stdout)
}

pub fn listener_id(endpoint: &Path) -> io::Result<u32> {
    connect(endpoint)?.0.server_process_id()
}

pub fn kill(id: u32) -> io::Result<()> {
    let mut command = Command::new("taskkill");
    command.args(["/F", "/PID", &id.to_string()]);
    command.output().map(drop)
}

pub fn limit_own_memory(_bytes: u64) {}

/// Returns the same for every file that exists, since Windows replaces none that is open.
pub fn file_identity(path: &Path) -> io::Result<u64> {
    std::fs::metadata(path).map(|_| 0)
}

/// The daemon's named pipe, which only its owner can open.
pub struct Listener(local_socket::tokio::Listener);

impl Listener {
    pub fn bind(endpoint: &Path) -> io::Result<Self> {
        let options = ListenerOptions::new().name(endpoint.to_fs_name::<GenericFilePath>()?);
        options
            .security_descriptor(SecurityDescriptor::deserialize(OWNER_ONLY)?)
            .create_tokio()
            .map(Self)
    }

    pub async fn accept(&self) -> io::Result<(AsyncReader, AsyncWriter)> {
        self.0.accept().await.map(tokio::io::split)
    }

    pub fn is_reachable(&self) -> bool {
        true
    }

    pub fn unlink(self) {}
}

/// Keeps the daemon that `command` starts from inheriting the editor's pipes or showing a console.
#[expect(
    unsafe_code,
    reason = "std passes every inheritable handle to a child, and has no call to change that"
)]
pub fn prepare_detached(command: &mut Command) {
    use std::os::windows::io::AsRawHandle;
    for handle in [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ] {
        // SAFETY: the call only changes a flag of the handle, and fails on one that is not valid.
        let _ =
            unsafe { SetHandleInformation(HANDLE(handle), HANDLE_FLAG_INHERIT.0, HANDLE_FLAGS(0)) };
    }
    command.creation_flags((CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP).0);
}

pub fn detach() {}

/// Sets `PATHEXT` if it is missing. Claude Desktop and Cline do not pass it on, and without it no
/// search of `PATH` finds `npx.cmd` or `node.exe`.
#[expect(
    unsafe_code,
    reason = "`which` reads this variable only from the process's own"
)]
pub fn complete_environment() {
    if std::env::var_os("PATHEXT").is_none_or(|value| value.is_empty()) {
        // SAFETY: on Windows, setting a variable is always safe.
        unsafe { std::env::set_var("PATHEXT", ".COM;.EXE;.BAT;.CMD") };
    }
}

pub fn raise_descriptor_limit() {}

/// Catches Ctrl-C from now on, and returns a future that ends with the first one.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}

#[expect(unsafe_code, reason = "std cannot read a process's token")]
pub fn is_elevated() -> bool {
    let mut token = Owned::<HANDLE>::default();
    let mut kind = TOKEN_ELEVATION_TYPE::default();
    let (place, size) = (
        (&raw mut kind).cast(),
        size_of::<TOKEN_ELEVATION_TYPE>() as u32,
    );
    // SAFETY: the first call makes a new handle, and the second writes `size` bytes to `kind`.
    let read = unsafe {
        OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &mut *token).and_then(|()| {
            GetTokenInformation(*token, TokenElevationType, Some(place), size, &mut 0)
        })
    };
    read.is_ok() && kind == TokenElevationTypeFull
}

/// No id is needed, since every process that can open the pipe counts as unrestricted.
pub fn peer_id(_: &AsyncWriter) -> Option<u32> {
    Some(0)
}

/// Replaces all variables of this process.
#[expect(unsafe_code, reason = "the standard library has no safe way")]
pub fn replace_environment(env: &super::program::Env) {
    let named = std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"="));
    // SAFETY: on Windows, changing a variable is always safe.
    unsafe {
        named.for_each(|(name, _)| std::env::remove_var(name));
        env.iter()
            .for_each(|(name, value)| std::env::set_var(name, value));
    }
}

pub fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
