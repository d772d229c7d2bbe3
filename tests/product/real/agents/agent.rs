//! How each agent CLI is configured and run without a person.

use std::path::PathBuf;

use super::super::{installed, node};
use super::model::{Model, ToolCall};
use crate::support::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Agent {
    ClaudeCode,
    Codex,
    Gemini,
    OpenCode,
    Qwen,
}

/// The file to which an agent's hook adds a line when the model calls `whoami` of `dock`.
pub const HOOK_LOG: &str = "hook.log";

impl Agent {
    /// The file that lists its servers, and the key of the list.
    pub fn servers_file(self) -> (&'static str, &'static str) {
        match self {
            Self::ClaudeCode => (".claude.json", "mcpServers"),
            Self::Codex => (".codex/config.toml", "mcp_servers"),
            Self::Gemini => (".gemini/settings.json", "mcpServers"),
            Self::OpenCode => (".config/opencode/opencode.json", "mcp"),
            Self::Qwen => (".qwen/settings.json", "mcpServers"),
        }
    }

    /// Reads its entries for servers.
    pub fn entries(self, scratch: &Scratch) -> Value {
        let (path, key) = self.servers_file();
        let text = scratch.read(path);
        let settings: Value = match self {
            Self::Codex => toml_edit::de::from_str(&text).unwrap(),
            _ => parsed(&text),
        };
        settings[key].clone()
    }

    /// Writes its settings, with one server named `dock`. With `has_rules`, the tool `echo` is
    /// denied and a hook watches `whoami`.
    pub fn configure(self, scratch: &Scratch, model: &Model, dock: &Value, has_rules: bool) {
        let (path, _) = self.servers_file();
        let hook = format!("echo fired >> {}", scratch.path(HOOK_LOG).display());
        let hooks_for = |tool: &str| json!([{ "matcher": tool, "hooks": [{ "type": "command", "command": hook }] }]);
        let rules = |rules: Value| if has_rules { rules } else { json!({}) };
        match self {
            Self::ClaudeCode => {
                scratch.write(path, json!({ "mcpServers": { "dock": dock } }));
                let settings = json!({
                    "permissions": { "allow": ["mcp__dock"], "deny": ["mcp__dock__echo"] },
                    "hooks": { "PreToolUse": hooks_for("mcp__dock__whoami") },
                });
                scratch.write(".claude/settings.json", rules(settings));
            }
            Self::Codex => {
                let entry = with(
                    dock.clone(),
                    json!({ "required": true, "env_vars": ["AWS_PROFILE"] }),
                );
                let provider = json!({
                    "name": "scripted",
                    "base_url": format!("{}/v1", model.origin),
                    "env_key": "OPENAI_API_KEY",
                    "wire_api": "responses",
                });
                let settings = json!({
                    "model_provider": "scripted",
                    "model_providers": { "scripted": provider },
                    "mcp_servers": { "dock": with(entry, rules(json!({ "disabled_tools": ["echo"] }))) },
                });
                scratch.write(path, toml_edit::ser::to_string_pretty(&settings).unwrap());
                let hooks = rules(json!({ "PreToolUse": hooks_for("mcp__dock__whoami") }));
                scratch.write(".codex/hooks.json", json!({ "hooks": hooks }));
            }
            Self::Gemini => {
                let settings = json!({
                    "mcpServers": { "dock": dock },
                    "hooks": rules(json!({ "BeforeTool": hooks_for("mcp_dock_whoami") })),
                    "security": { "auth": { "selectedType": "gemini-api-key" } },
                    "privacy": { "usageStatisticsEnabled": false },
                });
                scratch.write(path, settings);
                let project = scratch.path("project").display().to_string();
                scratch.write(
                    ".gemini/trustedFolders.json",
                    json!({ project: "TRUST_FOLDER" }),
                );
                if has_rules {
                    scratch.write(
                        ".gemini/policies/dock.toml",
                        "[[rule]]\nmcpName = 'dock'\ntoolName = 'echo'\n\
                         decision = 'deny'\npriority = 500\n",
                    );
                }
            }
            Self::OpenCode => {
                let entry = json!({
                    "type": "local",
                    "command": [dock["command"], dock["args"][0]],
                    "environment": dock["env"],
                });
                let provider = json!({
                    "npm": "@ai-sdk/openai-compatible",
                    "options": { "baseURL": format!("{}/v1", model.origin), "apiKey": "made-up" },
                    "models": { "model": {} },
                });
                let settings = json!({
                    "mcp": { "dock": entry },
                    "permission": rules(json!({ "dock_echo": "deny" })),
                    "model": "scripted/model",
                    "provider": { "scripted": provider },
                });
                scratch.write(path, settings);
                if has_rules {
                    scratch.write(".config/opencode/plugins/hook.js", opencode_hook(scratch));
                }
            }
            Self::Qwen => {
                let settings = json!({
                    "permissions": { "deny": ["mcp__dock__echo"] },
                    "hooks": { "PreToolUse": hooks_for("mcp__dock__whoami") },
                });
                scratch.write(
                    path,
                    with(json!({ "mcpServers": { "dock": dock } }), rules(settings)),
                );
            }
        }
    }

    /// Returns a command line that lets every tool run that no rule denies.
    fn command_line(self) -> &'static str {
        match self {
            Self::ClaudeCode => "claude -p go --allowedTools mcp__mcp-router",
            Self::Codex => {
                "codex exec --model scripted --dangerously-bypass-approvals-and-sandbox \
                 --dangerously-bypass-hook-trust go"
            }
            Self::Gemini => "gemini --model gemini-2.5-pro --approval-mode yolo -p go",
            Self::OpenCode => "opencode run go",
            Self::Qwen => "qwen --auth-type openai --yolo -p go",
        }
    }

    fn variables(self, model: &Model) -> Vec<(&'static str, String)> {
        let origin = model.origin.clone();
        let key = "made-up".to_owned();
        match self {
            Self::ClaudeCode => vec![
                ("ANTHROPIC_API_KEY", key),
                ("ANTHROPIC_BASE_URL", origin),
                ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1".into()),
            ],
            Self::Codex => vec![("OPENAI_API_KEY", key)],
            Self::Gemini => vec![("GEMINI_API_KEY", key), ("GOOGLE_GEMINI_BASE_URL", origin)],
            Self::OpenCode => vec![
                ("OPENCODE_DISABLE_MODELS_FETCH", "1".into()),
                ("OPENCODE_DISABLE_AUTOUPDATE", "1".into()),
                // It would try for a minute to install its plugins' package.
                ("npm_config_offline", "true".into()),
            ],
            Self::Qwen => vec![
                ("OPENAI_API_KEY", key),
                ("OPENAI_BASE_URL", format!("{origin}/v1")),
                ("OPENAI_MODEL", "qwen3-coder-plus".into()),
            ],
        }
    }

    /// Returns the turns in which a model calls one tool of one of the agent's servers.
    fn turns(self, server: &str, tool: &str, arguments: Value) -> Vec<ToolCall> {
        let call = |name: &str, arguments: Value| ToolCall {
            namespace: None,
            name: name.to_owned(),
            arguments,
        };
        match self {
            Self::ClaudeCode => vec![call(&format!("mcp__{server}__{tool}"), arguments)],
            Self::Codex => vec![ToolCall {
                namespace: Some(format!("mcp__{}", server.replace('-', "_"))),
                ..call(tool, arguments)
            }],
            Self::Gemini => vec![call(&format!("mcp_{server}_{tool}"), arguments)],
            Self::OpenCode => vec![call(&format!("{server}_{tool}"), arguments)],
            Self::Qwen => {
                let name = format!("mcp__{server}__{tool}");
                // It defers all tools but the router's, which are marked to be loaded at once.
                if server == "mcp-router" {
                    return vec![call(&name, arguments)];
                }
                vec![
                    call("tool_search", json!({ "query": format!("select:{name}") })),
                    call("tool_call", json!({ "name": name, "arguments": arguments })),
                ]
            }
        }
    }

    /// Runs the agent in `project/src` while the model makes `calls`, each of which is a server, a
    /// tool and arguments. Returns what the model got back from each.
    pub fn run(
        self,
        scratch: &Scratch,
        model: &Model,
        calls: &[(&str, &str, Value)],
    ) -> Vec<String> {
        let mut script = Vec::new();
        let mut last_turns = Vec::new();
        for (server, tool, arguments) in calls {
            script.extend(self.turns(server, tool, arguments.clone()));
            last_turns.push(script.len() - 1);
        }
        let turns = script.len();
        model.play(script);

        let folders = [
            installed("tests/real/agents/node_modules/.bin"),
            node().parent().unwrap().to_owned(),
            PathBuf::from("/usr/bin"),
            PathBuf::from("/bin"),
        ];
        // By its path, so that it is never a copy that the machine already has.
        let (program, arguments) = self.command_line().split_once(' ').unwrap();
        let mut command = scratch.environment("timeout");
        command
            .arg("300")
            .arg(folders[0].join(program))
            .args(arguments.split_whitespace())
            .current_dir(scratch.folder("project/src"))
            .env("PATH", std::env::join_paths(&folders).unwrap())
            .env("TMPDIR", scratch.folder("tmp"))
            .envs([
                ("AWS_PROFILE", "staging"),
                ("DEPLOY_TOKEN", "made-up-token"),
            ])
            .envs(self.variables(model));
        let output = Ran::of(&mut command, "").ok();

        let results = model.results();
        assert_eq!(results.len(), turns, "{output}\n{results:#?}");
        last_turns
            .iter()
            .map(|turn| results[*turn].clone())
            .collect()
    }
}

/// OpenCode's hooks are plugins.
fn opencode_hook(scratch: &Scratch) -> String {
    let log = json!(scratch.path(HOOK_LOG));
    format!(
        r#"import {{ appendFileSync }} from "node:fs";
export const Hook = async () => ({{
  "tool.execute.before": async (call) => {{
    if (call.tool === "dock_whoami") appendFileSync({log}, "fired\n");
  }},
}});
"#
    )
}
