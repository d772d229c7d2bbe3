//! Decides when two entries are the same server, and when they are twins.
//!
//! Twins have the same command and arguments, or the same URL. They may differ in their variables,
//! and they still offer the same tools.

use std::path::Path;

use serde_json::json;

use super::values::strings;
use crate::base::Json;
use crate::base::files::{in_canonical_folder, with_home};
use crate::config::ServerEntry;
use crate::wire::str_field;

/// What an entry starts or reaches, with each path in one spelling. Twins have equal ones.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum CommandOrUrl {
    /// The program's bare name, and then the arguments.
    Local(Vec<String>),
    Remote(String),
}

impl CommandOrUrl {
    pub fn of(entry: &ServerEntry) -> Self {
        match &entry.url {
            Some(url) => Self::of_url(url),
            None => Self::of_words(entry.command.iter().chain(&entry.args)),
        }
    }

    /// Reads an entry that has not been validated. `None` if it has neither a command nor a URL.
    pub fn of_fields(fields: &Json) -> Option<Self> {
        if let Some(url) = str_field(fields, "url") {
            return Some(Self::of_url(url));
        }
        let mut words = vec![str_field(fields, "command")?.to_owned()];
        let arguments = fields.get("args").into_iter().flat_map(strings);
        words.extend(arguments.map(str::to_owned));
        Some(Self::of_words(words.iter()))
    }

    fn of_url(url: &str) -> Self {
        Self::Remote(url.trim_end_matches('/').replace("${env:", "${"))
    }

    pub fn of_words<'a>(mut words: impl Iterator<Item = &'a String>) -> Self {
        let command = one_spelling(words.next().map_or("", String::as_str));
        // `npx` and `/usr/bin/npx` run the same package. Two scripts of one name need not be alike.
        let arguments = Vec::from_iter(
            words
                .map(|word| one_spelling(word))
                .filter(|word| word != "-y" && word != "--yes"),
        );
        let bare = command.rsplit(['/', '\\']).next().unwrap_or_default();
        let bare = bare.trim_end_matches(".exe").trim_end_matches(".cmd");
        let program = if arguments.is_empty() && command != bare {
            command.as_str()
        } else {
            bare
        };
        Self::Local([program.to_owned()].into_iter().chain(arguments).collect())
    }

    /// Whether it may be this command line, once its variables have been expanded.
    pub fn may_be_command(&self, words: &[String]) -> bool {
        let (Self::Local(ours), Self::Local(theirs)) = (self, Self::of_words(words.iter())) else {
            return false;
        };
        let may_equal = |(ours, theirs): (&String, &String)| ours == theirs || ours.contains("${");
        ours.len() == theirs.len() && ours.iter().zip(&theirs).all(may_equal)
    }
}

/// Rewrites a word so that the ways to spell one path, or one variable, come out alike.
pub fn one_spelling(word: &str) -> String {
    let word = word.replace("${env:", "${");
    let after_home = ["${userHome}", "${HOME}", "${USERPROFILE}"]
        .iter()
        .find_map(|home| word.strip_prefix(home));
    let word = match after_home {
        Some(rest) => with_home(&format!("~{rest}")),
        None => with_home(&word),
    };
    // The last link is kept: each virtual environment's `python` points to the same file.
    if Path::new(&word).is_absolute() && !word.contains("${") && Path::new(&word).exists() {
        return in_canonical_folder(Path::new(&word))
            .to_string_lossy()
            .into_owned();
    }
    word
}

/// Whether `ours`, in the router's config, starts what a client's entry does and for the same
/// windows. Their tool filters may differ.
pub fn has_same_launch(ours: &ServerEntry, theirs: &ServerEntry) -> bool {
    // A quick way out for most pairs, since spelling a word out looks at files.
    let ending = |entry: &ServerEntry| {
        entry
            .args
            .last()
            .filter(|it| !it.contains(['/', '\\', '$', '~']))
            .cloned()
    };
    if ours.url != theirs.url
        || ours.args.len() != theirs.args.len()
        || ending(ours) != ending(theirs)
    {
        return false;
    }
    let launch = |entry: &ServerEntry| {
        let words = Vec::from_iter(
            entry
                .command
                .iter()
                .chain(&entry.args)
                .map(|it| one_spelling(it)),
        );
        let env = std::collections::BTreeMap::from_iter(
            entry
                .env
                .iter()
                .map(|(name, value)| (name, one_spelling(value))),
        );
        json!([
            words,
            env,
            entry.env_file,
            entry.url,
            entry.headers,
            entry.oauth,
            entry.inherit_env,
            included_folders(entry)
        ])
    };
    launch(ours) == launch(theirs) && has_same_folder(ours, theirs)
}

pub fn has_same_folder(ours: &ServerEntry, theirs: &ServerEntry) -> bool {
    // The first release had a project's servers run in the project, whatever their client did.
    let is_old_default =
        theirs.cwd.is_none() && ours.cwd.as_ref() == included_folders(ours).first().copied();
    ours.cwd == theirs.cwd || is_old_default
}

/// Whether two entries withhold the same tools, in the same folders.
pub fn has_same_filters(a: &ServerEntry, b: &ServerEntry) -> bool {
    a.allow == b.allow
        && a.deny == b.deny
        && a.confirm == b.confirm
        && a.read_only == b.read_only
        && excluded_folders(a) == excluded_folders(b)
}

/// Whether `ours` withholds at least what `theirs` does.
pub fn keeps_filters(ours: &ServerEntry, theirs: &ServerEntry) -> bool {
    (theirs.allow.is_none() || ours.allow == theirs.allow)
        && (ours.read_only || !theirs.read_only)
        && ours.deny.includes(&theirs.deny)
        && ours.confirm.includes(&theirs.confirm)
        && excluded_folders(theirs)
            .iter()
            .all(|folder| excluded_folders(ours).contains(folder))
}

pub fn has_filters(entry: &ServerEntry) -> bool {
    !has_same_filters(entry, &ServerEntry::default())
}

fn included_folders(entry: &ServerEntry) -> Vec<&String> {
    entry
        .workspaces
        .iter()
        .flatten()
        .filter(|it| !it.starts_with('!'))
        .collect()
}

/// Returns the projects in which a server that is otherwise offered everywhere is switched off.
fn excluded_folders(entry: &ServerEntry) -> Vec<&String> {
    if included_folders(entry).is_empty() {
        entry.workspaces.iter().flatten().collect()
    } else {
        Vec::new()
    }
}
