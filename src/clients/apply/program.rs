//! The path by which clients start the router.
//!
//! `npx` and `uvx` run the binary from a cache that may be cleared, and some package managers put
//! the version in its path. Clients then get a copy in the router's home, which newer builds renew.

use std::path::{Path, PathBuf};

use crate::base::build::Build;
use crate::base::files::{self, AtPath, FileError};
use crate::base::home::Home;

/// The folders of npx, pnpm and Homebrew, and the user's own caches.
const SHORT_LIVED_FOLDERS: [&str; 6] = ["_npx", ".pnpm", "dlx", "Cellar", ".cache", "Caches"];
/// How those of uv and bunx start.
const SHORT_LIVED_PREFIXES: [&str; 3] = ["archive-v", "environments-v", "bunx-"];

/// Whether clearing a cache or upgrading may remove the program at this path.
pub fn is_short_lived(program: &Path) -> bool {
    program.iter().filter_map(|part| part.to_str()).any(|part| {
        SHORT_LIVED_FOLDERS.contains(&part)
            || SHORT_LIVED_PREFIXES.iter().any(|it| part.starts_with(it))
    })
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

    /// Returns the copy if clients cannot rely on `program`, which is this binary.
    pub fn in_place_of(home: &Home, program: &Path) -> Option<Self> {
        is_short_lived(program).then(|| Self::of(home))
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
