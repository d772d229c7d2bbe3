//! The clients that the router knows, and where each keeps its servers.

use std::path::{Path, PathBuf};

use crate::base::files::as_workspace;
use crate::cli::{CliError, Outcome};
use crate::config::dialect::Dialect;

pub struct Client {
    pub id: &'static str,
    pub name: &'static str,
    pub dialect: Dialect,
    /// The key of its server map.
    pub map: &'static str,
    /// Under `~` or the system's `<config>` folder. The first is made if there is none.
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
    pub tool_limit: Option<usize>,
}

const fn client(
    id: &'static str,
    name: &'static str,
    dialect: Dialect,
    user_files: &'static [&'static str],
    project_files: &'static [&'static str],
) -> Client {
    Client {
        id,
        name,
        dialect,
        map: "mcpServers",
        user_files,
        project_files,
        tool_limit: None,
    }
}

pub static CLIENTS: [Client; 12] = [
    client(
        "claude-desktop",
        "Claude Desktop",
        Dialect::Plain,
        &[
            "<config>/Claude/claude_desktop_config.json",
            "~/AppData/Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming/Claude/claude_desktop_config.json",
        ],
        &[],
    ),
    client(
        "claude-code",
        "Claude Code",
        Dialect::ClaudeCode,
        &["~/.claude.json"],
        &[".mcp.json"],
    ),
    Client {
        tool_limit: Some(40),
        ..client(
            "cursor",
            "Cursor",
            Dialect::Plain,
            &["~/.cursor/mcp.json"],
            &[".cursor/mcp.json"],
        )
    },
    Client {
        map: "servers",
        tool_limit: Some(128),
        ..client(
            "vscode",
            "VS Code",
            Dialect::Plain,
            &[
                "<config>/Code/User/mcp.json",
                "<config>/Code/User/settings.json",
            ],
            &[".vscode/mcp.json"],
        )
    },
    Client {
        tool_limit: Some(100),
        ..client(
            "windsurf",
            "Windsurf",
            Dialect::Plain,
            &[
                "~/.codeium/windsurf/mcp_config.json",
                "~/.codeium/mcp_config.json",
                "~/.config/devin/mcp_config.json",
                "<config>/devin/mcp_config.json",
            ],
            &[".devin/mcp_config.json", ".devin/mcp_config.local.json"],
        )
    },
    Client {
        tool_limit: Some(40),
        ..client(
            "trae",
            "Trae",
            Dialect::Plain,
            &[
                "<config>/Trae/User/mcp.json",
                "<config>/Trae CN/User/mcp.json",
                "~/.trae/mcp.json",
            ],
            &[".trae/mcp.json"],
        )
    },
    client(
        "cline",
        "Cline",
        Dialect::Cline,
        &[
            "~/.cline/data/settings/cline_mcp_settings.json",
            "~/.cline/mcp.json",
            "<config>/Code/User/globalStorage/saoudrizwan.claude-dev/settings/cline_mcp_settings.json",
        ],
        &[],
    ),
    client(
        "roo",
        "Roo Code",
        Dialect::Roo,
        &["<config>/Code/User/globalStorage/rooveterinaryinc.roo-cline/settings/mcp_settings.json"],
        &[".roo/mcp.json"],
    ),
    Client {
        map: "context_servers",
        ..client(
            "zed",
            "Zed",
            Dialect::Zed,
            &["~/.config/zed/settings.json", "<config>/Zed/settings.json"],
            &[".zed/settings.json"],
        )
    },
    Client {
        map: "mcp_servers",
        ..client(
            "codex",
            "Codex",
            Dialect::Codex,
            &["~/.codex/config.toml"],
            &[".codex/config.toml"],
        )
    },
    client(
        "gemini",
        "Gemini CLI",
        Dialect::Gemini,
        &["~/.gemini/settings.json"],
        &[".gemini/settings.json"],
    ),
    Client {
        map: "mcp",
        ..client(
            "opencode",
            "OpenCode",
            Dialect::OpenCode,
            &[
                "~/.config/opencode/opencode.json",
                "~/.config/opencode/opencode.jsonc",
            ],
            &["opencode.json", "opencode.jsonc"],
        )
    },
];

/// Stands for whoever wrote a file that is in no client's place.
static UNKNOWN: Client = client("file", "file", Dialect::Unknown, &[], &[]);

pub struct ClientFile {
    pub client: &'static Client,
    pub path: PathBuf,
    /// The project that the file belongs to, unless it is the user's.
    pub project: Option<PathBuf>,
}

pub fn named(name: &str) -> Outcome<&'static Client> {
    let squeezed = |text: &str| text.to_lowercase().replace([' ', '-', '_'], "");
    CLIENTS
        .iter()
        .find(|client| {
            [client.id, client.name]
                .map(squeezed)
                .contains(&squeezed(name))
        })
        .ok_or_else(|| {
            let known: Vec<_> = CLIENTS.iter().map(|client| client.id).collect();
            CliError::Usage(format!(
                "`{name}` is no client that the router knows: {}",
                known.join(", ")
            ))
        })
}

fn locate(pattern: &str) -> Option<PathBuf> {
    let moved = |variable: &str| {
        std::env::var_os(variable)
            .filter(|folder| !folder.is_empty())
            .map(PathBuf::from)
    };
    let (base, rest) = match pattern.split_once('/')? {
        ("~", rest @ ".claude.json") => (
            moved("CLAUDE_CONFIG_DIR").or_else(std::env::home_dir)?,
            rest,
        ),
        ("~", ".codex/config.toml") => (
            moved("CODEX_HOME").or_else(|| Some(std::env::home_dir()?.join(".codex")))?,
            "config.toml",
        ),
        ("~", rest) => (std::env::home_dir()?, rest),
        (_, rest) => (dirs::config_dir()?, rest),
    };
    Some(rest.split('/').fold(base, |path, part| path.join(part)))
}

impl Client {
    fn user_paths(&self) -> indexmap::IndexSet<PathBuf> {
        self.user_files
            .iter()
            .filter_map(|pattern| locate(pattern))
            .collect()
    }

    /// The user's files that exist. For a client that is installed and has none, the one that it would read.
    pub fn user_files(&'static self, even_if_absent: bool) -> Vec<ClientFile> {
        let paths = self.user_paths();
        // VS Code's settings may hold servers, but are no place for a new one.
        let is_main = |path: &&PathBuf| self.id != "vscode" || path.ends_with("mcp.json");
        let has_folder = |path: &&PathBuf| {
            path.parent().is_some_and(|folder| {
                folder.is_dir() && Some(folder) != std::env::home_dir().as_deref()
            })
        };
        let missing = paths
            .iter()
            .find(has_folder)
            .or(paths.first().filter(|_| even_if_absent));
        let missing = missing.filter(|_| !paths.iter().filter(is_main).any(|path| path.is_file()));
        let paths = missing
            .into_iter()
            .chain(paths.iter().filter(|path| path.is_file()));
        paths
            .map(|path| ClientFile {
                client: self,
                path: path.clone(),
                project: None,
            })
            .collect()
    }

    /// The user's files, and those of the project that the command runs in.
    pub fn files(&'static self, even_if_absent: bool) -> Vec<ClientFile> {
        let project = std::env::current_dir()
            .ok()
            .and_then(|folder| as_workspace(&folder))
            .map(PathBuf::from);
        let paths = project
            .iter()
            .flat_map(|project| self.project_files.iter().map(|name| project.join(name)))
            .filter(|path| path.is_file());
        self.user_files(even_if_absent)
            .into_iter()
            .chain(paths.map(|path| ClientFile {
                client: self,
                path,
                project: project.clone(),
            }))
            .collect()
    }
}

impl ClientFile {
    /// Works out from its place whose file it is.
    pub fn at(path: &Path) -> Self {
        let path = crate::base::files::in_canonical_folder(path);
        let of_user = CLIENTS.iter().find(|client| {
            client
                .user_paths()
                .iter()
                .any(|own| crate::base::files::in_canonical_folder(own) == path)
        });
        let of_project = CLIENTS.iter().find_map(|client| {
            let name = client
                .project_files
                .iter()
                .find(|name| path.ends_with(name))?;
            Some((
                client,
                path.ancestors()
                    .nth(name.split('/').count())
                    .map(Path::to_owned),
            ))
        });
        let (client, project) = of_user
            .map(|client| (client, None))
            .or(of_project)
            .unwrap_or((&UNKNOWN, None));
        Self {
            client,
            path,
            project,
        }
    }

    pub fn is_of_a_client(&self) -> bool {
        self.client.dialect != Dialect::Unknown
    }
}
