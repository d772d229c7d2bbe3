//! Gets the daemon out of the job object that a client has put its servers in.
//!
//! Codex and the Python SDK end that job with their session, and forbid leaving it. But a new
//! process takes its job from its parent, and a process may name another as the parent.

#![expect(
    unsafe_code,
    reason = "std has no stable way to ask about a job or to name a new process's parent"
)]

use std::os::windows::ffi::OsStrExt;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};
use windows::Win32::Foundation::HANDLE;
use windows::Win32::System::Environment::GetCommandLineW;
use windows::Win32::System::JobObjects::IsProcessInJob;
use windows::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, CreateProcessW,
    DeleteProcThreadAttributeList, EXTENDED_STARTUPINFO_PRESENT, GetCurrentProcess, INFINITE,
    InitializeProcThreadAttributeList, LPPROC_THREAD_ATTRIBUTE_LIST, OpenProcess,
    PROC_THREAD_ATTRIBUTE_PARENT_PROCESS, PROCESS_CREATE_PROCESS, PROCESS_CREATION_FLAGS,
    PROCESS_INFORMATION, PROCESS_QUERY_INFORMATION, STARTUPINFOEXW, UpdateProcThreadAttribute,
    WaitForSingleObject,
};
use windows::core::{BOOL, Owned, PCWSTR, PWSTR, Result};

const MAX_ANCESTORS: usize = 32;

/// If this process is in a job, runs its command line again outside it, with `marker` added, and
/// waits for that. Returns false if there was no need or no way.
pub fn rerun_outside_job(marker: &str) -> bool {
    // SAFETY: it returns a constant that stands for this process.
    if !is_in_job(unsafe { GetCurrentProcess() }) {
        return false;
    }
    let ancestors = own_users_ancestors();
    let under =
        |parent: &Owned<HANDLE>| rerun(marker, Some(**parent), PROCESS_CREATION_FLAGS(0)).is_ok();
    // The farthest ancestor may be in a job too, but hardly in the one for a client's servers.
    ancestors.iter().filter(|it| !is_in_job(***it)).any(under)
        || rerun(marker, None, CREATE_BREAKAWAY_FROM_JOB).is_ok()
        || ancestors.last().is_some_and(under)
}

/// Whether a process is in a job, or may be.
fn is_in_job(process: HANDLE) -> bool {
    let mut answer = BOOL::default();
    // SAFETY: `answer` outlives the call, which fails on a handle that is not valid.
    unsafe { IsProcessInJob(process, None, &mut answer) }.is_err() || answer.as_bool()
}

/// Opens this process's ancestors, nearest first. It stops at another user's, because a new process
/// also takes its user from its parent.
fn own_users_ancestors() -> Vec<Owned<HANDLE>> {
    let Ok(mut system) = System::new() else {
        return Vec::new();
    };
    let details = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, details);
    let own = system.process(Pid::from_u32(std::process::id()));
    let line = std::iter::successors(own, |child| {
        let parent = system.process(child.parent()?)?;
        // A parent that has ended may have left its id to a later process.
        let is_real = parent.start_time() <= child.start_time();
        (is_real && parent.user_id()? == child.user_id()?).then_some(parent)
    });
    let access = PROCESS_CREATE_PROCESS | PROCESS_QUERY_INFORMATION;
    let open = |process: &sysinfo::Process| {
        // SAFETY: the handle is new, so nothing else closes it.
        unsafe {
            Some(Owned::new(
                OpenProcess(access, false, process.pid().as_u32()).ok()?,
            ))
        }
    };
    line.skip(1).take(MAX_ANCESTORS).filter_map(open).collect()
}

/// Runs this process's command line and `marker`, with its environment, and waits for the end.
fn rerun(marker: &str, parent: Option<HANDLE>, flags: PROCESS_CREATION_FLAGS) -> Result<()> {
    let program = Vec::from_iter(
        std::env::current_exe()?
            .as_os_str()
            .encode_wide()
            .chain([0]),
    );
    // SAFETY: the system keeps this string, with a NUL at its end, for the life of the process.
    let mut line = unsafe { GetCommandLineW().as_wide().to_vec() };
    line.extend(format!(" {marker}\0").encode_utf16());
    let flags = flags | CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP | EXTENDED_STARTUPINFO_PRESENT;

    // Far more than a list of one attribute takes. The call checks that.
    let mut storage = [0_usize; 32];
    let mut size = size_of_val(&storage);
    let attributes = LPPROC_THREAD_ATTRIBUTE_LIST(storage.as_mut_ptr().cast());
    let mut startup = STARTUPINFOEXW {
        lpAttributeList: attributes,
        ..STARTUPINFOEXW::default()
    };
    startup.StartupInfo.cb = size_of::<STARTUPINFOEXW>() as u32;
    let mut child = PROCESS_INFORMATION::default();
    // SAFETY: every pointer is to a local that outlives the calls, `parent` among them, and both
    // strings end in a NUL. The child's two handles are new, so nothing else closes them.
    unsafe {
        InitializeProcThreadAttributeList(Some(attributes), 1, None, &mut size)?;
        if let Some(parent) = &parent {
            let name = PROC_THREAD_ATTRIBUTE_PARENT_PROCESS as usize;
            let value = std::ptr::from_ref(parent).cast();
            UpdateProcThreadAttribute(
                attributes,
                0,
                name,
                Some(value),
                size_of::<HANDLE>(),
                None,
                None,
            )?;
        }
        let created = CreateProcessW(
            PCWSTR(program.as_ptr()),
            Some(PWSTR(line.as_mut_ptr())),
            None,
            None,
            false,
            flags,
            None,
            None,
            std::ptr::from_ref(&startup).cast(),
            &mut child,
        );
        DeleteProcThreadAttributeList(attributes);
        created?;
        let _thread = Owned::new(child.hThread);
        let process = Owned::new(child.hProcess);
        WaitForSingleObject(*process, INFINITE);
    }
    Ok(())
}
