//! Finds the files in which a client keeps its servers.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use crate::base::digest;
use crate::base::files::{as_workspace, canonical, in_canonical_folder};
use crate::base::home::Home;
use crate::clients::known::{CLIENTS, Client, OTHER};
use crate::clients::read::receipt::Receipt;
use crate::clients::rules::locations::Locations;

/// One file of one client. It need not exist.
#[derive(Clone)]
pub struct ClientFile {
    pub client: &'static Client,
    pub path: PathBuf,
    /// The project that the file belongs to, unless it is the user's.
    pub project: Option<PathBuf>,
}

impl Client {
    fn user_paths(&self, locations: &Locations) -> IndexSet<PathBuf> {
        self.user_files
            .iter()
            .filter_map(|pattern| locations.locate(pattern))
            .collect()
    }

    /// Whether a file only holds servers from older releases, and is no place for a new entry.
    pub fn is_old_file(&self, path: &Path) -> bool {
        self.old_file_name.is_some_and(|name| path.ends_with(name))
    }

    /// Returns the user's files that exist. If there is none for a new entry, it adds the one that
    /// the client would read, provided that the client is installed or `even_if_absent` is set.
    pub fn user_files(
        &'static self,
        locations: &Locations,
        even_if_absent: bool,
    ) -> Vec<ClientFile> {
        let candidates = self.user_paths(locations);
        let mut paths = Vec::from_iter(candidates.iter().filter(|path| locations.is_file(path)));
        if paths.iter().all(|path| self.is_old_file(path)) {
            let home = std::env::home_dir();
            let has_own_folder = |path: &&PathBuf| {
                path.parent()
                    .is_some_and(|folder| folder.is_dir() && Some(folder) != home.as_deref())
            };
            let missing = candidates
                .iter()
                .find(has_own_folder)
                .or(candidates.first().filter(|_| even_if_absent));
            paths.splice(..0, missing);
        }
        paths
            .into_iter()
            .map(|path| ClientFile {
                client: self,
                path: path.clone(),
                project: None,
            })
            .collect()
    }

    /// Returns the user's files, and those of the project that the command runs in.
    pub fn files(&'static self, locations: &Locations, even_if_absent: bool) -> Vec<ClientFile> {
        let mut files = self.user_files(locations, even_if_absent);
        for folder in &locations.folders {
            files.extend(self.files_in(locations, folder));
        }
        files
    }

    /// Returns every file that the client may read for a window, also in the folders above it.
    pub fn files_upwards(&'static self, locations: &Locations) -> Vec<ClientFile> {
        let mut files = self.user_files(locations, false);
        for folder in locations.folders_upwards() {
            files.extend(self.files_in(locations, folder));
        }
        files
    }

    fn files_in(&'static self, locations: &Locations, folder: &Path) -> Vec<ClientFile> {
        let Some(project) = as_workspace(folder).map(PathBuf::from) else {
            return Vec::new();
        };
        let paths = self.project_files.iter().map(|name| project.join(name));
        let existing = paths.filter(|path| locations.is_file(path));
        existing
            .map(|path| ClientFile {
                client: self,
                path,
                project: Some(project.clone()),
            })
            .collect()
    }
}

impl ClientFile {
    /// Returns the files of each client that has any, unknown clients too.
    pub fn of_every_client(home: &Home, locations: &Locations) -> Vec<Vec<Self>> {
        let mut clients = Vec::from_iter(CLIENTS.map(|client| client.files(locations, false)));
        clients.retain(|files| !files.is_empty());
        let unknown = Self::of_unknown_clients(home);
        clients.extend(unknown.into_iter().map(|file| vec![file]));
        clients
    }

    /// Returns the files that `install FILE` has changed for clients that the router does not know.
    pub fn of_unknown_clients(home: &Home) -> Vec<Self> {
        let mut files = Vec::new();
        for receipt in Receipt::all(home).into_iter().flatten() {
            let file = Self {
                client: &OTHER,
                path: receipt.path,
                project: None,
            };
            if file.client_id() == receipt.client && file.path.is_file() {
                files.push(file);
            }
        }
        files
    }

    /// Works out from a file's place whose it is.
    pub fn at(path: &Path, locations: &Locations) -> Self {
        let path = in_canonical_folder(path);
        for client in CLIENTS {
            let mut own = client.user_paths(locations).into_iter();
            if let Some(path) = own.find(|own| in_canonical_folder(own) == path) {
                return Self {
                    client,
                    path,
                    project: None,
                };
            }
        }
        for client in CLIENTS {
            // The longest name first: `.opencode/opencode.json` also ends with `opencode.json`.
            let names = client
                .project_files
                .iter()
                .filter(|name| path.ends_with(name));
            if let Some(depth) = names.map(|name| name.split('/').count()).max() {
                let project = path.ancestors().nth(depth).map(Path::to_owned);
                return Self {
                    client,
                    path,
                    project,
                };
            }
        }
        Self {
            client: &OTHER,
            path,
            project: None,
        }
    }

    pub fn is_of_a_known_client(&self) -> bool {
        !std::ptr::eq(self.client, &OTHER)
    }

    /// Returns its client's id. An unknown client gets one from the file's path, so that two of
    /// them do not share their rules.
    pub fn client_id(&self) -> String {
        if self.is_of_a_known_client() {
            return self.client.id.to_owned();
        }
        format!(
            "file-{}",
            &digest(self.path.as_os_str().as_encoded_bytes())[..8]
        )
    }

    /// Returns what is added to the name of one of its servers, if another server has that name.
    pub fn label(&self) -> String {
        match self.project.as_deref().and_then(Path::file_name) {
            Some(project) => project.to_string_lossy().replace(':', "-"),
            None => self.client.id.to_owned(),
        }
    }

    /// Returns its path as an argument for a shell.
    pub fn quoted_path(&self) -> String {
        let path = self.path.display().to_string();
        if path.contains(' ') {
            return format!("\"{path}\"");
        }
        path
    }

    /// Whether it is the file at `path`, by any spelling.
    pub fn is(&self, path: &Path) -> bool {
        canonical(&self.path) == canonical(path)
    }
}
