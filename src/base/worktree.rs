//! Git's linked worktrees: further checkouts of one project.

use std::path::{Path, PathBuf};

use super::files::{canonical, read_text};

#[derive(Debug, Clone, PartialEq)]
pub struct Worktree {
    pub root: PathBuf,
    /// The root of the main checkout.
    pub main: PathBuf,
}

impl Worktree {
    /// Finds the linked worktree that a folder is in, if it is in one.
    pub fn of(folder: &Path) -> Option<Self> {
        let root = folder.ancestors().find(|it| it.join(".git").exists())?;
        let link = read_text(&root.join(".git")).ok()?;
        // This is `MAIN/.git/worktrees/NAME`.
        let own_data = canonical(&root.join(link.strip_prefix("gitdir:")?.trim()));
        let worktrees = own_data
            .parent()
            .filter(|it| it.ends_with(".git/worktrees"))?;
        Some(Self {
            root: root.to_owned(),
            main: worktrees.parent()?.parent()?.to_owned(),
        })
    }

    /// Returns what corresponds to one of its paths in the main checkout.
    pub fn in_main(&self, path: &Path) -> Option<PathBuf> {
        Some(
            self.main
                .join(path.strip_prefix(&self.root).ok()?)
                .components()
                .collect(),
        )
    }

    /// Returns its own path for one in the main checkout. It may lie inside that itself.
    pub fn own(&self, path: &Path) -> Option<PathBuf> {
        let below = path
            .strip_prefix(&self.main)
            .ok()
            .filter(|_| !path.starts_with(&self.root))?;
        Some(self.root.join(below).components().collect())
    }
}
