//! Writes the entries that start the router in a client's file: wrapped and direct ones, and the
//! search entry.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use crate::base::Json;
use crate::base::files::canonical;
use crate::base::home::Home;
use crate::clients::known::{Client, EntryShape, Forwarding};
use crate::clients::program::is_short_lived;
use crate::clients::read::form::{self, TIMEOUT_VARIABLES, Wrapper, names_client, with_launch_of};
use crate::clients::rules::values::strings;
use crate::config::Server;
use crate::launch::FORWARDED_LIST;
use crate::launch::variables::FORWARDED_PREFIX;
use crate::wire::into_object;

/// The variables that Codex passes to every server, and so are not for one alone.
const PASSED_ANYWAY: [&str; 10] = [
    "HOME", "LOGNAME", "PATH", "SHELL", "USER", "LANG", "LC_ALL", "TERM", "TMPDIR", "TZ",
];

/// Whether an entry names the router by a path that is gone, or may be after an upgrade.
fn is_unreliable(program: &Path) -> bool {
    program.is_absolute() && (!program.exists() || is_short_lived(program))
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
    /// Makes the words that run a server behind the router. A file that others use gets those that
    /// work on any machine.
    pub fn wrapper(&self, name: &str, options: &[String], is_portable: bool) -> Wrapper {
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let mut words = vec!["mcp-router".to_owned(), "run".to_owned()];
        if !is_portable {
            words[0] = text(self.program);
            words.extend([
                "--client".into(),
                self.client_id.into(),
                "--home".into(),
                text(self.home.root()),
            ]);
            words.extend(
                self.home
                    .named_config()
                    .into_iter()
                    .flat_map(|it| ["--config".into(), text(it)]),
            );
        }
        words.extend(["--name".into(), name.into()]);
        Wrapper([&words, options, &["--".into()]].concat())
    }

    /// Mends the paths in a wrapper that has come from another machine, or outlived its program.
    pub fn refresh_wrapper(&self, mut wrapper: Wrapper) -> Wrapper {
        if is_unreliable(Path::new(&wrapper.0[0])) {
            wrapper.0[0] = self.program.to_string_lossy().into_owned();
        }
        if let Some(home) = wrapper
            .option("--home")
            .filter(|it| !Path::new(it).exists())
        {
            *home = self.home.root().to_string_lossy().into_owned();
        }
        wrapper
    }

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

    /// Mends the program of a direct entry that no receipt knows of.
    pub fn refresh_direct(&self, existing: &Value) -> Value {
        let mut words = form::words(existing);
        if let Some(program) = words
            .first_mut()
            .filter(|it| is_unreliable(Path::new(it.as_str().unwrap_or_default())))
        {
            *program = json!(self.program);
        }
        form::with_words(existing, &words)
    }

    /// Brings an existing search entry up to date, and keeps what the user has put in it.
    pub fn refresh_search(
        &self,
        existing: &Value,
        servers: &[&Server],
        has_read_only_tool: bool,
    ) -> Value {
        let mut words = form::command_line(existing);
        let program = Path::new(&words[0]);
        // Another copy may be of a release that refuses the arguments which are added here.
        let may_be_older = !names_client(existing) && canonical(program) != canonical(self.program);
        if (program.is_absolute() && may_be_older) || is_unreliable(program) {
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
