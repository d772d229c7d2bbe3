//! The entries that `add` is given as a command, a URL or a pasted block.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::base::{Json, files, object};
use crate::cli::arguments::Addition;
use crate::cli::{CliError, Outcome, output, terminal};
use crate::config::Document;
use crate::config::dialect::{self, Dialect};

/// Each new server's name and entry.
pub type Entries = Vec<(String, Json)>;

/// The name that a pasted entry gets when it brings none.
const PASTED: &str = "the pasted block";

/// Arguments after which a program looks for its project in its folder, as in `uv run server.py`.
const PROJECT_WORDS: [&str; 3] = ["run", "exec", "-m"];

pub fn given(addition: &Addition) -> Outcome<Entries> {
    let block = addition.block.clone().filter(|block| block != "-");
    Ok(
        match (
            addition.name.clone(),
            &addition.url,
            addition.command.split_first(),
        ) {
            (Some(name), Some(url), _) => vec![(name, remote_entry(url, &addition.header)?)],
            (Some(name), _, Some((program, arguments))) => {
                vec![(name, local_entry(program, arguments, &addition.env)?)]
            }
            (Some(block), ..) if block.trim_start().starts_with(['{', '"']) => {
                pasted_entries(None, Some(block))?
            }
            (name, ..) => pasted_entries(name.filter(|name| name != "-"), block)?,
        },
    )
}

/// Adds `key` unless there are no pairs.
fn with_pairs(mut entry: Json, key: &str, given: &[String], separator: char) -> Outcome<Json> {
    let pair = |text: &String| {
        text.split_once(separator)
            .map(|(name, value)| (name.trim().to_owned(), Value::from(value.trim_start())))
    };
    let pairs: Option<Json> = given.iter().map(pair).collect();
    let pairs = pairs.ok_or_else(|| {
        CliError::Usage(format!(
            "each of the {key} must be written NAME{separator}VALUE"
        ))
    })?;
    entry.extend((!pairs.is_empty()).then(|| (key.to_owned(), pairs.into())));
    Ok(entry)
}

fn remote_entry(url: &str, headers: &[String]) -> Outcome<Json> {
    if !["http://", "https://", "${"]
        .iter()
        .any(|start| url.starts_with(start))
    {
        return Err(CliError::Usage(
            "--url must start with http:// or https://".into(),
        ));
    }
    with_pairs(object! { "url": url }, "headers", headers, ':')
}

/// Makes the entry of a local server, in which relative paths mean what they mean here.
///
/// They are made absolute, so that the server can run in each window's project. It gets this folder
/// as its `cwd` only where that would not do.
fn local_entry(program: &str, arguments: &[String], env: &[String]) -> Outcome<Json> {
    let here = files::canonical(Path::new("."));
    let is_relative = |word: &str| dialect::is_relative_path(word, &here);
    let looks_like_path = |word: &str| dialect::split_option(word).1.contains(['/', '\\', '.']);
    let runs_project = arguments
        .iter()
        .any(|word| PROJECT_WORDS.contains(&word.as_str()));
    let mut relative = arguments.iter().filter(|word| is_relative(word));
    let needs_folder = relative.any(|word| runs_project || !looks_like_path(word));
    let anchored = |word: &str| {
        if needs_folder || !is_relative(word) || !looks_like_path(word) {
            return word.to_owned();
        }
        let (option, path) = dialect::split_option(word);
        let path: PathBuf = here.join(path).components().collect();
        format!("{option}{}", path.display())
    };

    let is_path = program.contains(['/', '\\']);
    let mut entry =
        object! { "command": if is_path { anchored(program) } else { program.to_owned() } };
    if !arguments.is_empty() {
        entry.insert(
            "args".into(),
            arguments.iter().map(|word| anchored(word)).collect(),
        );
    }
    if needs_folder {
        entry.insert("cwd".into(), here.to_string_lossy().into());
    }
    let env = Vec::from_iter(env.iter().map(|pair| match pair.split_once('=') {
        Some((name, value)) => format!("{name}={}", anchored(value)),
        None => pair.clone(),
    }));
    with_pairs(entry, "env", &env, '=')
}

fn pasted_entries(name: Option<String>, block: Option<String>) -> Outcome<Entries> {
    if block.is_none() && std::io::stdin().is_terminal() {
        output::complain(
            "note",
            "paste the server's JSON, then press Ctrl-D (on Windows, Ctrl-Z and Enter)",
        );
    }
    let block = block.map_or_else(|| files::decode(std::io::stdin()), Ok)?;
    if !block.contains(['{', '"']) {
        return Err(CliError::Usage(
            "give a command after --, a --url, or a JSON block; see `mcp-router add --help`".into(),
        ));
    }
    let document = Document::parse(Path::new(PASTED), block)?;
    document.reject_duplicates()?;
    let mut found = dialect::find_servers(&document, Dialect::Unknown)?;
    match (&mut found[..], name) {
        ([], _) => {
            return Err(CliError::Usage(
                "the block has no server: an entry needs `command` or `url`".into(),
            ));
        }
        ([only], Some(name)) => only.name = name,
        ([only], None) if only.place.is_empty() => {
            return Err(CliError::Usage(
                "the block has no name; run `mcp-router add NAME` with it".into(),
            ));
        }
        (_, Some(_)) => {
            return Err(CliError::Usage(
                "the block names several servers, so give no name".into(),
            ));
        }
        _ => {}
    }
    let entry = |server: dialect::RawEntry| {
        server.notes.iter().for_each(|(key, note)| {
            output::complain("warning", format!("{}: `{key}` {note}", server.name))
        });
        server
            .fault
            .map_or(Ok((server.name.clone(), server.fields)), |fault| {
                Err(CliError::Usage(format!("{}: {fault}", server.name)))
            })
    };
    found.into_iter().map(entry).collect()
}

/// Whether to put optional questions to the user.
pub fn may_ask(addition: &Addition) -> bool {
    terminal::is_attended() && !addition.consent.yes
}
