//! The path by which clients start the router.
//!
//! `npx` and `uvx` run the binary from a cache that may be cleared, and some package managers put
//! the version in its path. Clients then get a copy in the router's home, which newer builds renew.

use std::path::{Path, PathBuf};

use crate::base::build::Build;
use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;

/// The folders of npx, pnpm, Homebrew, Nix and the version managers, and the user's own caches.
const SHORT_LIVED_FOLDERS: [&str; 15] = [
    "_npx",
    ".pnpm",
    "dlx",
    "Cellar",
    ".cache",
    "Caches",
    "nix/store",
    ".nvm",
    "nvm/versions",
    "mise/installs",
    ".asdf/installs",
    "node-versions",
    "fnm_multishells",
    ".volta/tools",
    ".pyenv/versions",
];
/// How those of uv and bunx start.
const SHORT_LIVED_PREFIXES: [&str; 3] = ["archive-v", "environments-v", "bunx-"];

/// Whether clearing a cache or upgrading may remove the program at this path.
pub fn is_short_lived(program: &Path) -> bool {
    program.ancestors().any(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        SHORT_LIVED_FOLDERS.iter().any(|it| folder.ends_with(it))
            || SHORT_LIVED_PREFIXES.iter().any(|it| name.starts_with(it))
    })
}

/// Returns a path to `program`, which is this binary, that an upgrade leaves valid: its own, or a
/// package manager's link to it. `None` if clients need a [`KeptCopy`].
pub fn lasting_path(program: &Path) -> Option<PathBuf> {
    // A package manager cannot replace a program there while a client runs it.
    if cfg!(windows) {
        return None;
    }
    let as_typed = std::env::args_os()
        .next()
        .map(PathBuf::from)
        .filter(|it| it.is_absolute());
    let on_path = which::which_all("mcp-router").into_iter().flatten();
    let mut candidates = std::iter::once(program.to_owned())
        .chain(as_typed)
        .chain(on_path);
    candidates.find(|it| !is_short_lived(it) && files::canonical(it) == files::canonical(program))
}

/// The copy of the binary in the router's home.
pub struct KeptCopy {
    pub path: PathBuf,
}

impl KeptCopy {
    pub fn of(home: &Home) -> Self {
        let name = format!("mcp-router{}", std::env::consts::EXE_SUFFIX);
        Self {
            path: home.root().join("bin").join(name),
        }
    }

    /// Copies `program`, which is this binary, unless the copy is as new already.
    pub fn update(&self, program: &Path) -> Result<(), FileError> {
        let note = self.path.with_file_name("build.json");
        let _turn = files::lock(&self.path.with_file_name("lock"))?;
        let kept = files::read_optional(&note)?.and_then(|text| serde_json::from_str(&text).ok());
        if self.path.exists() && kept >= Some(Build::own()) {
            return Ok(());
        }
        let fresh = self.path.with_extension("new");
        std::fs::copy(program, &fresh).at(&fresh)?;
        if cfg!(windows) {
            // A running program cannot be replaced there, but can be moved.
            let _ = std::fs::rename(&self.path, self.path.with_extension("old"));
        }
        std::fs::rename(&fresh, &self.path).at(&self.path)?;
        files::write_durably(
            &note,
            serde_json::json!(Build::own()).to_string().as_bytes(),
        )
    }
}
