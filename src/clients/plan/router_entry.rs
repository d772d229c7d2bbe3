//! Writes the entries that start the router in a client's file: direct ones, and the search entry.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::base::Json;
use crate::base::files::canonical;
use crate::base::home::Home;
use crate::clients::apply::program::is_short_lived;
use crate::clients::known::{Client, EntryShape, Forwarding};
use crate::clients::read::scanner::strings;
use crate::config::Server;
use crate::launch::FORWARDED_LIST;
use crate::launch::variables::FORWARDED_PREFIX;
use crate::wire::into_object;

/// The name of a search entry, unless it is taken.
pub const SEARCH_ENTRY_NAME: &str = "mcp-router";

/// The keys, in any client, that say what an entry starts or reaches and with which credentials.
/// All other keys are the client's own business, and a direct entry keeps them.
const LAUNCH_KEYS: [&str; 25] = [
    "type",
    "transport",
    "transportType",
    "command",
    "args",
    "env",
    "environment",
    "env_vars",
    "envFile",
    "cwd",
    "url",
    "serverUrl",
    "httpUrl",
    "headers",
    "http_headers",
    "env_http_headers",
    "bearer_token_env_var",
    "auth",
    "oauth",
    "oauthClient",
    "oauthClientId",
    "oauthPublicClient",
    "oauthScopes",
    "oauth_resource",
    "scopes",
];

/// Trae's timeouts, which stand among an entry's variables or headers.
const TIMEOUT_VARIABLES: [&str; 2] = ["START_MCP_TIMEOUT_MS", "RUN_MCP_TIMEOUT_MS"];

/// The variables that Codex passes to every server, and so are not for one alone.
const PASSED_ANYWAY: [&str; 10] = [
    "HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ",
];

/// Whether an entry, as it is written, starts `mcp-router connect` without a wrapper.
pub fn starts_router(entry: &Value) -> bool {
    let words = command_line(entry);
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    let is_named_so = Path::new(program)
        .file_stem()
        .is_some_and(|name| name == "mcp-router");
    is_named_so || arguments.starts_with(&["connect", "--client"])
}

/// Whether an entry that starts the router says which client it is in.
pub fn names_client(entry: &Value) -> bool {
    let words = command_line(entry);
    words.iter().any(|word| word.starts_with("--client"))
}

/// Returns the object that has an entry's launch keys. Cline nests them when it saves its file.
fn launch_keys(entry: &Value) -> &Value {
    let nested = entry.get("transport").filter(|it| it.is_object());
    nested.unwrap_or(entry)
}

/// Returns an entry's program and arguments, as they are written.
fn command_line(entry: &Value) -> Vec<&str> {
    let launch = launch_keys(entry);
    let arguments = strings(&launch["args"]);
    strings(&launch["command"]).chain(arguments).collect()
}

/// Returns the key under which a local server's launch has its variables.
fn variables_key(launch: &Value) -> &'static str {
    if launch["command"].is_array() {
        "environment"
    } else {
        "env"
    }
}

/// Returns a local server's variables.
fn variables(entry: &Value) -> Json {
    let launch = launch_keys(entry);
    into_object(launch.get(variables_key(launch)).cloned())
}

/// Whether two local entries have the same command line and variables, in whatever form.
pub fn starts_alike(a: &Value, b: &Value) -> bool {
    command_line(a) == command_line(b) && variables(a) == variables(b)
}

/// Returns the variables of a direct entry that `install` did not write.
pub fn added_variables(direct: &Value) -> Json {
    let mut variables = variables(direct);
    variables.retain(|name, _| {
        !name.starts_with("MCP_ROUTER_") && !TIMEOUT_VARIABLES.contains(&name.as_str())
    });
    variables
}

/// Returns the entry that was there `before`, with what has been added to the router's since.
pub fn restored(now: &Value, before: &Value) -> Value {
    let mut entry = with_launch_of(now, before);
    let launch = match entry.get_mut("transport") {
        Some(nested @ Value::Object(_)) => nested,
        _ => &mut entry,
    };
    let key = variables_key(launch);
    let added = added_variables(now);
    if launch.get("command").is_some() && !added.is_empty() {
        let mut variables = variables(launch);
        variables.extend(added);
        launch[key] = variables.into();
    }
    entry
}

/// Returns `entry` with the launch keys of `source` in place of its own.
fn with_launch_of(entry: &Value, source: &Value) -> Value {
    let mut merged = into_object(source.clone());
    let entry = into_object(entry.clone());
    let is_launch = |key: &String| LAUNCH_KEYS.contains(&key.as_str());
    merged.retain(|key, _| is_launch(key) || entry.contains_key(key));
    merged.extend(entry.into_iter().filter(|(key, _)| !is_launch(key)));
    merged.into()
}

/// Writes one client's entries for one router.
pub struct EntryWriter<'a> {
    pub client: &'static Client,
    pub client_id: &'a str,
    pub shape: EntryShape,
    pub home: &'a Home,
    /// This binary.
    pub program: &'a Path,
}

impl EntryWriter<'_> {
    /// Rewrites a server's entry so that it starts the router as that server.
    ///
    /// The entry's `env` goes to the router's config with the server, so that it cannot configure
    /// the shim or the daemon. What the user has `added` to the direct entry since stays there.
    pub fn direct(&self, original: &Value, added: &Json, server: &Server) -> Value {
        let mut arguments = vec!["--direct", &server.name];
        if original["required"] == true {
            arguments.push("--wait");
        }
        let mut launch = self.launch(&arguments, &[server]);
        for name in TIMEOUT_VARIABLES {
            if let Some(value) = original["env"].get(name).or(original["headers"].get(name)) {
                self.set_variable(&mut launch, name, value.clone());
            }
        }
        for (name, value) in added {
            self.set_variable(&mut launch, name, value.clone());
        }
        with_launch_of(original, &launch.into())
    }

    /// Writes a new search entry, for a client that reaches `servers` through it.
    pub fn search(&self, servers: &[&Server], has_read_only_tool: bool) -> Value {
        let arguments: &[&str] = if has_read_only_tool {
            &["--read-only-tool"]
        } else {
            &[]
        };
        let mut entry = self.launch(arguments, servers);
        (self.client.complete_search_entry)(&mut entry);
        self.extend_timeout(&mut entry, servers);
        entry.into()
    }

    /// Brings an existing search entry up to date, and keeps what the user has put in it.
    pub fn refresh_search(
        &self,
        existing: &Value,
        servers: &[&Server],
        has_read_only_tool: bool,
    ) -> Value {
        let mut words = Vec::from_iter(command_line(existing).into_iter().map(str::to_owned));
        let program = Path::new(&words[0]);
        // Another copy may be of a release that refuses the arguments which are added here.
        let may_be_older = !names_client(existing) && canonical(program) != canonical(self.program);
        if program.is_absolute() && (may_be_older || !program.exists() || is_short_lived(program)) {
            words[0] = self.program.to_string_lossy().into_owned();
        }
        if !names_client(existing) {
            if !words.iter().any(|word| word == "connect") {
                words.insert(1, "connect".into());
            }
            words.extend(["--client".to_owned(), self.client_id.to_owned()]);
            if has_read_only_tool {
                words.push("--read-only-tool".into());
            }
        } else if !has_read_only_tool {
            words.retain(|word| word != "--read-only-tool");
        }
        let mut entry = into_object(existing.clone());
        let launch = match entry.get_mut("transport") {
            Some(Value::Object(nested)) => nested,
            _ => &mut entry,
        };
        self.set_command_line(launch, &words);
        self.forward_variables(launch, servers);
        self.extend_timeout(&mut entry, servers);
        entry.into()
    }

    /// Writes the keys that start `mcp-router connect` with these further arguments.
    fn launch(&self, arguments: &[&str], servers: &[&Server]) -> Json {
        let program = self.program.to_string_lossy();
        let config = self.home.named_config().map(Path::to_string_lossy);
        let mut words = vec![&*program, "connect", "--client", self.client_id];
        words.extend(arguments);
        if let Some(config) = &config {
            words.extend(["--config", config]);
        }
        let mut entry = Json::new();
        match self.shape {
            EntryShape::Plain => {}
            EntryShape::Typed => entry.extend([("type".into(), json!("stdio"))]),
            EntryShape::CommandList => entry.extend([("type".into(), json!("local"))]),
        }
        self.set_command_line(&mut entry, &words);
        if !self.home.is_default() {
            self.set_variable(&mut entry, "MCP_ROUTER_HOME", json!(self.home.root()));
        }
        self.forward_variables(&mut entry, servers);
        entry
    }

    fn set_command_line(&self, entry: &mut Json, words: &[impl serde::Serialize]) {
        if self.shape == EntryShape::CommandList {
            entry.insert("command".into(), json!(words));
        } else {
            entry.insert("command".into(), json!(words[0]));
            entry.insert("args".into(), json!(words[1..]));
        }
    }

    fn set_variable(&self, entry: &mut Json, name: &str, value: Value) {
        let key = if self.shape == EntryShape::CommandList {
            "environment"
        } else {
            "env"
        };
        if let Value::Object(env) = entry.entry(key).or_insert_with(|| json!({})) {
            env.insert(name.to_owned(), value);
        }
    }

    /// Makes the client pass on the variables that the servers' entries refer to.
    fn forward_variables(&self, entry: &mut Json, servers: &[&Server]) {
        let mut names: BTreeSet<_> = servers
            .iter()
            .flat_map(|it| it.entry.variable_names())
            .collect();
        match self.client.forwarding {
            Forwarding::Nothing => {}
            Forwarding::Reference(before, after) => {
                for name in names {
                    let reference = json!(format!("{before}{name}{after}"));
                    self.set_variable(entry, &format!("{FORWARDED_PREFIX}{name}"), reference);
                }
            }
            Forwarding::List(_) if names.is_empty() => {}
            Forwarding::List(key) => {
                names.extend(
                    entry
                        .get(key)
                        .into_iter()
                        .flat_map(strings)
                        .map(str::to_owned),
                );
                entry.insert(key.into(), json!(names));
                names.retain(|name| !PASSED_ANYWAY.contains(&name.as_str()));
                self.set_variable(
                    entry,
                    FORWARDED_LIST,
                    json!(Vec::from_iter(names).join(",")),
                );
            }
        }
    }

    /// Gives the search entry the longest call timeout of its servers, since the client's own
    /// clock runs around the router's. A timeout that is there already is never shortened.
    fn extend_timeout(&self, entry: &mut Json, servers: &[&Server]) {
        let Some(timeout) = self.client.call_timeout else {
            return;
        };
        let of_servers = servers
            .iter()
            .filter_map(|server| server.entry.timeouts.call_ms);
        let longest = of_servers
            .max()
            .map_or(0, |millis| millis.get().min(timeout.max_ms));
        if longest <= timeout.default_ms {
            return;
        }
        let wanted = longest.div_ceil(timeout.unit_ms);
        match timeout.place {
            [key]
                if entry
                    .get(*key)
                    .is_none_or(|set| set.as_u64().is_some_and(|set| set < wanted)) =>
            {
                entry.insert((*key).into(), wanted.into());
            }
            [_, variable] => self.set_variable(entry, variable, wanted.to_string().into()),
            _ => {}
        }
    }
}
