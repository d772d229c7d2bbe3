//! Finds out whether git tracks a file, since an entry with this machine's paths must not be
//! committed.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::base::files::canonical;

/// Whether git tracks the file, or the one that it links to. Inside a repository where git cannot
/// tell, it may.
pub fn may_be_tracked(path: &Path) -> bool {
    let path = canonical(path);
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        return false;
    };
    if !path.exists()
        || !folder
            .ancestors()
            .any(|folder| folder.join(".git").exists())
    {
        return false;
    }
    let status = Command::new("git")
        // A repository's own config could name a program to run.
        .args(["-c", "core.fsmonitor=false", "--literal-pathspecs"])
        .args(["ls-files", "--error-unmatch", "--"])
        .arg(name)
        .current_dir(folder)
        .env_remove("GIT_DIR")
        .env_remove("GIT_WORK_TREE")
        .env_remove("GIT_INDEX_FILE")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status();
    // Status 1 is git's answer that it does not know the file.
    !status.is_ok_and(|status| status.code() == Some(1))
}
