//! The forms in which clients write an entry's launch, and those of the entries that start the router.

use std::path::Path;

use serde_json::Value;

use crate::base::Json;
use crate::config::Package;
use crate::config::dialect::LAUNCH_KEYS;
use crate::config::package::program_name;
use crate::wire::into_object;

/// The name of a search entry, unless it is taken.
pub const SEARCH_ENTRY_NAME: &str = "mcp-router";

/// Trae's timeouts, which stand among an entry's variables or headers.
pub const TIMEOUT_VARIABLES: [&str; 2] = ["START_MCP_TIMEOUT_MS", "RUN_MCP_TIMEOUT_MS"];

/// Whether an entry, as it is written, starts `mcp-router connect` without a wrapper.
pub fn starts_router(entry: &Value) -> bool {
    let words = command_line(entry);
    let Some((program, arguments)) = words.split_first() else {
        return false;
    };
    let is_named_so = Path::new(program)
        .file_stem()
        .is_some_and(|name| name == "mcp-router");
    Wrapper::of(entry).is_none()
        && (is_named_so || arguments.starts_with(&["connect".into(), "--client".into()]))
}

/// Whether an entry that starts the router says which client it is in.
pub fn names_client(entry: &Value) -> bool {
    let words = command_line(entry);
    words.iter().any(|word| word.starts_with("--client"))
}

/// Returns the key under which an entry nests its launch, as Cline and old versions of Zed do.
fn nesting_key(entry: &Value) -> Option<&'static str> {
    ["transport", "command"]
        .into_iter()
        .find(|key| entry[key].is_object())
}

/// Returns the object that has an entry's launch keys.
pub fn launch_keys(entry: &Value) -> &Value {
    nesting_key(entry).map_or(entry, |key| &entry[key])
}

pub fn launch_keys_mut(entry: &mut Value) -> &mut Value {
    match nesting_key(entry) {
        Some(key) => &mut entry[key],
        None => entry,
    }
}

fn program_key(launch: &Value) -> &'static str {
    if launch["path"].is_string() && launch.get("command").is_none() {
        "path"
    } else {
        "command"
    }
}

/// Returns an entry's program and arguments, as they are written. One may be a number.
pub fn words(entry: &Value) -> Vec<Value> {
    let launch = launch_keys(entry);
    let listed = |value: &Value| match value {
        Value::Null => Vec::new(),
        Value::Array(words) => words.clone(),
        word => vec![word.clone()],
    };
    [
        listed(&launch[program_key(launch)]),
        listed(&launch["args"]),
    ]
    .concat()
}

pub fn command_line(entry: &Value) -> Vec<String> {
    let text = |word: &Value| {
        word.as_str()
            .map_or_else(|| word.to_string(), str::to_owned)
    };
    words(entry).iter().map(text).collect()
}

/// Returns an entry with another program and arguments, in the form that it has.
pub fn with_words(entry: &Value, words: &[Value]) -> Value {
    let mut entry = entry.clone();
    let launch = launch_keys_mut(&mut entry);
    let key = program_key(launch);
    let (program, arguments) = match words.split_first() {
        Some((program, arguments)) if !launch[key].is_array() => (program.clone(), arguments),
        _ => (words.into(), &[][..]),
    };
    launch[key] = program;
    if !arguments.is_empty() {
        launch["args"] = arguments.into();
    } else if let Value::Object(launch) = launch {
        launch.shift_remove("args");
    }
    entry
}

/// The words of `mcp-router run` that stand before a server's own, with their `--`.
#[derive(Clone)]
pub struct Wrapper(pub Vec<String>);

impl Wrapper {
    /// Splits a wrapped entry into its wrapper, and the entry as it would be without.
    pub fn of(entry: &Value) -> Option<(Self, Value)> {
        let line = command_line(entry);
        let end = line.iter().position(|word| word == "--")?;
        let run = line[..end].iter().position(|word| word == "run")?;
        let is_router = |word: &String| {
            ["mcp-router", "mcp-routerd"]
                .contains(&Package::of(&["npx", program_name(word)]).as_str())
        };
        let is_ours = line[..run].iter().any(is_router) || (run == 1 && line[2] == "--client");
        let own = with_words(entry, &words(entry)[end + 1..]);
        (is_ours && end + 1 < line.len()).then(|| (Self(line[..=end].to_vec()), own))
    }

    pub fn around(&self, entry: &Value) -> Value {
        let own = self.0.iter().map(|word| word.as_str().into());
        with_words(entry, &Vec::from_iter(own.chain(words(entry))))
    }

    /// Returns the value of one of its options.
    pub fn option(&mut self, name: &str) -> Option<&mut String> {
        let at = self.0.iter().position(|word| word == name)?;
        self.0.get_mut(at + 1)
    }
}

/// Returns the key under which a local server's launch has its variables.
pub fn variables_key(launch: &Value) -> &'static str {
    if launch["command"].is_array() {
        "environment"
    } else {
        "env"
    }
}

/// Returns a local server's variables.
pub fn variables(entry: &Value) -> Json {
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
    let launch = launch_keys_mut(&mut entry);
    let key = variables_key(launch);
    let added = added_variables(now);
    if launch.get(program_key(launch)).is_some() && !added.is_empty() {
        let mut variables = variables(launch);
        variables.extend(added);
        launch[key] = variables.into();
    }
    entry
}

/// Returns `entry` with the launch keys of `source` in place of its own.
pub fn with_launch_of(entry: &Value, source: &Value) -> Value {
    let mut merged = into_object(source.clone());
    let entry = into_object(entry.clone());
    let is_launch = |key: &String| LAUNCH_KEYS.contains(&key.as_str());
    merged.retain(|key, _| is_launch(key) || entry.contains_key(key));
    merged.extend(entry.into_iter().filter(|(key, _)| !is_launch(key)));
    merged.into()
}
