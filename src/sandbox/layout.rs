//! Decides which files a sandboxed server sees. It starts from an empty file system, and each file
//! keeps its path.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{Sandboxed, runtime};
use crate::base::files::{Links, canonical, follow_links};
use crate::base::{Cause, cause};

/// What every server may read. `/run` and `/var` are left out for their sockets and data.
const SYSTEM: [&str; 13] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/sys",
    "/nix/store",
    "/home/linuxbrew/.linuxbrew",
    // These are often links into `/run` and `/var`.
    "/etc/resolv.conf",
    "/etc/ssl/certs",
];
/// The window's variables that name certificates to trust.
const CERTIFICATES: [&str; 5] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// Why a grant cannot be enforced.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum LayoutError {
    Unreadable(PathBuf, io::Error),
    OpensRouter { grant: PathBuf, own: PathBuf },
    WritableLink(PathBuf),
    HiddenFolder(PathBuf),
}

impl LayoutError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::Unreadable(path, error) => {
                cause!("it grants {path}: {error}", path = path.display(), error)
            }
            Self::OpensRouter { grant, own } => cause!(
                "the grant {grant} would open the router's own files at {own}",
                grant = grant.display(),
                own = own.display()
            ),
            Self::WritableLink(link) => cause!(
                "a grant goes through the link {link}, which the server could redirect",
                link = link.display()
            ),
            Self::HiddenFolder(path) => cause!(
                "its `cwd` {path} is not granted; add it to `read`",
                path = path.display()
            ),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mount {
    Read,
    Write,
    /// An empty folder in memory, which hides the real one.
    EmptyFolder,
    EmptyFile,
}

pub struct Layout {
    /// By canonical path, so a folder comes before what is in it.
    pub mounts: BTreeMap<PathBuf, Mount>,
    /// The links that lead to the mounts and lie in none of them.
    pub links: Links,
    pub cwd: PathBuf,
}

impl Layout {
    /// Lays out the system, the server's runtime and its grants. Blocks.
    pub fn plan(sandboxed: &Sandboxed<'_>, user_home: &Path) -> Result<Self, LayoutError> {
        let mut layout = Self {
            mounts: BTreeMap::new(),
            links: Links::new(),
            cwd: canonical(&sandboxed.local.cwd),
        };
        let user_home = &follow_links(user_home, &mut layout.links).unwrap_or("/tmp".into());
        for private in [Path::new("/tmp"), user_home] {
            if private.parent().is_some() {
                layout.mounts.insert(private.to_owned(), Mount::EmptyFolder);
            }
        }
        layout.add_grants(sandboxed)?;

        let inherited = sandboxed.launch.inherited.expose();
        let search_path = sandboxed.local.env.get("PATH").or(inherited.get("PATH"));
        let search_path = search_path.map_or("", String::as_str);
        let certificates = CERTIFICATES.iter().filter_map(|name| inherited.get(*name));
        let mut needed = runtime::files_of(&sandboxed.launch.program, search_path, user_home);
        needed.extend(certificates.map(PathBuf::from));
        // A link that the server has left in a writable folder must not bring in other files.
        needed.retain(|path| layout.is_safe_to_follow(path));
        for path in SYSTEM.map(PathBuf::from).into_iter().chain(needed) {
            if let Ok(path) = follow_links(&path, &mut layout.links)
                && !layout.shows(&path)
            {
                layout.mounts.insert(path, Mount::Read);
            }
        }

        layout.hide_router(sandboxed)?;
        let links = std::mem::take(&mut layout.links);
        layout.links = links
            .into_iter()
            .filter(|(link, _)| !layout.shows(link))
            .collect();
        if !layout.shows(&layout.cwd) {
            if sandboxed.grants.needs_cwd {
                return Err(LayoutError::HiddenFolder(layout.cwd));
            }
            layout.cwd.clone_from(user_home);
        }
        Ok(layout)
    }

    fn add_grants(&mut self, sandboxed: &Sandboxed<'_>) -> Result<(), LayoutError> {
        let mut granted = BTreeMap::new();
        let mut links = Links::new();
        for (paths, mount) in [
            (&sandboxed.grants.read, Mount::Read),
            (&sandboxed.grants.write, Mount::Write),
        ] {
            for path in paths {
                let real = follow_links(path, &mut links)
                    .map_err(|error| LayoutError::Unreadable(path.clone(), error))?;
                granted.insert(real, mount);
            }
        }
        // A grant of the home or of `/tmp`, or of a folder above, means the real one.
        self.mounts
            .retain(|private, _| !granted.keys().any(|it| private.starts_with(it)));
        self.mounts.extend(granted);
        if let Some(link) = links
            .keys()
            .find(|link| self.write_grant_over(link).is_some())
        {
            return Err(LayoutError::WritableLink(link.clone()));
        }
        self.links.extend(links);
        Ok(())
    }

    /// Hides the router's home and config where a readable folder holds them. Within a writable one
    /// that would not hold, since the server could rename a folder above them.
    fn hide_router(&mut self, sandboxed: &Sandboxed<'_>) -> Result<(), LayoutError> {
        let opens = |grant: &Path, own: &Path| LayoutError::OpensRouter {
            grant: grant.to_owned(),
            own: own.to_owned(),
        };
        let root = sandboxed.home.root();
        let mut granted = sandboxed.grants.read.iter().chain(&sandboxed.grants.write);
        if let Some(inner) = granted.find(|path| canonical(path).starts_with(root)) {
            return Err(opens(inner, root));
        }
        for (own, mask) in [
            (root, Mount::EmptyFolder),
            (sandboxed.home.config(), Mount::EmptyFile),
        ] {
            let mut links = Links::new();
            let real = follow_links(own, &mut links).unwrap_or_else(|_| own.to_owned());
            for path in links.keys().chain([&real]) {
                if let Some(grant) = self.write_grant_over(path) {
                    return Err(opens(grant, path));
                }
            }
            if self.shows(&real) && real.exists() {
                self.mounts.insert(real, mask);
            }
        }
        Ok(())
    }

    /// Whether a path is an executable file, or is reached through no link that the server can change.
    fn is_safe_to_follow(&self, path: &Path) -> bool {
        let mut links = Links::new();
        let is_redirectable = |link: &PathBuf| self.write_grant_over(link).is_some();
        follow_links(path, &mut links).is_ok()
            && (which::which(path).is_ok() || !links.keys().any(is_redirectable))
    }

    /// Whether the server sees the real file at a canonical path.
    fn shows(&self, path: &Path) -> bool {
        let nearest = path.ancestors().find_map(|it| self.mounts.get(it));
        matches!(nearest, Some(Mount::Read | Mount::Write))
    }

    /// Returns a writable mount that holds a canonical path.
    pub fn write_grant_over<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        path.ancestors()
            .find(|it| self.mounts.get(*it) == Some(&Mount::Write))
    }
}
