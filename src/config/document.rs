//! The syntax of a config file: from JSON with comments, or TOML, to one tree that remembers where
//! each key stands, so that a message can name the line.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::json_tree::{Tree, json_options};
use super::offsets;
use crate::base::files::FileError;
use crate::base::{Cause, Json, cause};

/// What word processors and input methods put in place of JSON's punctuation.
const TYPOGRAPHIC_PUNCTUATION: &str = "“”‘’，：｛｝［］【】";

/// Why a config could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.cause())]
pub enum ConfigError {
    File(#[from] FileError),
    Empty(PathBuf),
    /// Starts with the file, line and key.
    Invalid(Cause),
}

impl ConfigError {
    pub fn cause(&self) -> Cause {
        match self {
            Self::File(error) => Cause::quoting(error),
            Self::Empty(path) => cause!(
                "{path}: the file is empty; add servers to it, or write {} for none",
                path = path.display()
            ),
            Self::Invalid(cause) => cause.clone(),
        }
    }
}

/// The syntax of a config file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    /// Tells the format from the extension. Anything but `.toml` is JSON.
    pub fn of(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("toml") => Self::Toml,
            _ => Self::Json,
        }
    }
}

/// The keys that lead from the root to a value.
pub type Place = Vec<String>;

/// Returns the place of `key` within the object at `parent`.
pub fn child_place(parent: &[String], key: &str) -> Place {
    let mut place = parent.to_vec();
    place.push(key.to_owned());
    place
}

/// A parsed file, of any client, whose keys have no meaning yet.
#[derive(Clone)]
pub struct Document {
    path: PathBuf,
    text: Arc<String>,
    pub(super) root: Json,
    /// Where each key starts in `text`, in bytes. Only a message needs that.
    offsets: OnceLock<HashMap<Place, usize>>,
    /// The keys that are given more than once.
    duplicates: Vec<Place>,
}

impl Document {
    /// Parses `text` in the format of `path`. A blank text is an error.
    pub fn parse(path: &Path, text: impl Into<Arc<String>>) -> Result<Self, ConfigError> {
        let text = text.into();
        if text.trim().is_empty() {
            return Err(ConfigError::Empty(path.to_owned()));
        }
        let format = Format::of(path);
        // A server block as READMEs print it: `"name": { … }` with no braces around.
        let lacks_braces = format == Format::Json && text.trim_start().starts_with('"');
        let text = if lacks_braces {
            Arc::new(format!("{{{text}\n}}"))
        } else {
            text
        };
        let mut document = Self {
            path: path.to_owned(),
            text: Arc::clone(&text),
            root: Json::new(),
            offsets: OnceLock::new(),
            duplicates: Vec::new(),
        };
        document.root = match format {
            Format::Json => document.parse_json(&text)?,
            Format::Toml => document.parse_toml(&text)?,
        };
        Ok(document)
    }

    fn parse_json(&mut self, text: &str) -> Result<Json, ConfigError> {
        let tree: Tree =
            jsonc_parser::parse_to_serde_value(text, &json_options()).map_err(|error| {
                self.syntax_error(error.range().start, Cause::quoting(error.kind()))
            })?;
        self.duplicates = tree.duplicates;
        match tree.value {
            Value::Null => Ok(Json::new()),
            Value::Object(root) => Ok(root),
            _ => Err(self.syntax_error(0, cause!("the file must hold one object, { … }"))),
        }
    }

    fn parse_toml(&self, text: &str) -> Result<Json, ConfigError> {
        let start = |span: Option<Range<usize>>| span.map_or(0, |span| span.start);
        let parsed = toml_edit::Document::parse(text.to_owned()).map_err(|error| {
            self.syntax_error(start(error.span()), Cause::quoting(error.message()))
        })?;
        toml_edit::de::from_document(parsed).map_err(|error| {
            self.syntax_error(start(error.span()), Cause::quoting(error.message()))
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the folder where the file's relative paths start.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    pub fn root(&self) -> &Json {
        &self.root
    }

    pub fn into_root(self) -> Json {
        self.root
    }

    /// Returns the value at `place`, or `None` if there is none or `place` is empty.
    pub fn get(&self, place: &[impl AsRef<str>]) -> Option<&Value> {
        let (first, rest) = place.split_first()?;
        let mut value = self.root.get(first.as_ref())?;
        for key in rest {
            value = value.get(key.as_ref())?;
        }
        Some(value)
    }

    /// Fails if a key is given twice. JSON lets the last win, which would lose a server or a rule.
    pub fn reject_duplicates(&self) -> Result<(), ConfigError> {
        match self.duplicates.first() {
            Some(place) => Err(self.error(place, cause!("this key is given twice; keep one"))),
            None => Ok(()),
        }
    }

    /// Whether `place`, or a key on the way to it, is given twice. An edit might find either.
    pub fn is_ambiguous(&self, place: &[String]) -> bool {
        self.duplicates
            .iter()
            .any(|duplicate| place.starts_with(duplicate))
    }

    /// Reads `fields`, which stand at `place`, as a `T`. An error names the key that is at fault.
    pub fn deserialize<T: DeserializeOwned>(
        &self,
        place: &[String],
        fields: Json,
    ) -> Result<T, ConfigError> {
        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
            let mut place = place.to_vec();
            for segment in error.path() {
                if let Segment::Map { key } = segment {
                    place.push(key.clone());
                }
            }
            let message = without_quoted_value(&error.inner().to_string());
            self.error(&place, without_rust_types(&message))
        })
    }

    /// Puts `FILE:LINE: KEY: ` before `message`.
    pub fn remark(&self, place: &[String], message: Cause) -> Cause {
        let mut at = format!(
            "{}:{}",
            self.path.display(),
            self.line_at(self.offset_of(place))
        );
        if !place.is_empty() {
            at += &format!(": {}", place.join("."));
        }
        Cause::quoting(at).because(message)
    }

    /// Makes an error of a [`remark`](Self::remark).
    pub fn error(&self, place: &[String], message: Cause) -> ConfigError {
        ConfigError::Invalid(self.remark(place, message))
    }

    /// Makes the error for bad syntax at `offset`, with a hint if the cause is a common one.
    fn syntax_error(&self, offset: usize, message: Cause) -> ConfigError {
        let line = self.line_at(offset);
        let line_text = self.text.lines().nth(line - 1).unwrap_or_default();
        let rest = self.text.get(offset..).unwrap_or_default();
        let next = rest.chars().next().unwrap_or_default();
        let at = Cause::quoting(format!("{}:{line}", self.path.display()));
        ConfigError::Invalid(at.because(message).and(syntax_hint(line_text, next)))
    }

    /// Returns the offset of the key at `place`, or else of its nearest parent in the file.
    ///
    /// A key that a dialect renamed is not in the file.
    fn offset_of(&self, place: &[String]) -> usize {
        let offsets = self
            .offsets
            .get_or_init(|| offsets::of(&self.text, Format::of(&self.path) == Format::Toml));
        for length in (1..=place.len()).rev() {
            if let Some(&offset) = offsets.get(&place[..length]) {
                return offset;
            }
        }
        0
    }

    /// Returns the number, from 1, of the line that holds `offset`.
    fn line_at(&self, offset: usize) -> usize {
        let before = self.text.bytes().take(offset);
        1 + before.filter(|&byte| byte == b'\n').count()
    }
}

/// Guesses why parsing stopped at the character `next` of `line`.
fn syntax_hint(line: &str, next: char) -> Cause {
    if TYPOGRAPHIC_PUNCTUATION.contains(next) {
        cause!(
            " (`{next}` is typographic or full-width; use plain ASCII punctuation)",
            next
        )
    } else if next == '\\' {
        cause!(" (in a path, write each \\ as \\\\ or /)")
    } else if line.trim_start().starts_with("```") {
        cause!(" (a Markdown fence; delete the ``` lines)")
    } else if line.contains(['\u{a0}', '\u{3000}']) {
        cause!(" (the line has a no-break or full-width space)")
    } else {
        Cause::default()
    }
}

/// Removes the string that a message of serde's quotes, since it may be a credential.
fn without_quoted_value(message: &str) -> String {
    if let Some((before, _)) = message.split_once("string \"")
        && let Some((_, after)) = message.rsplit_once("\", expected")
    {
        format!("{before}a string, expected{after}")
    } else {
        message.to_owned()
    }
}

/// Replaces the Rust types in a message of serde's with words that a user knows.
fn without_rust_types(message: &str) -> Cause {
    let Some((fault, expected)) = message.rsplit_once(", expected ") else {
        return Cause::quoting(message);
    };
    let expected = match expected {
        "u16" | "u32" | "u64" | "usize" => {
            cause!("expected a whole number, with no quotes or point")
        }
        _ if expected.starts_with("a nonzero") => {
            cause!("expected a whole number above 0, with no quotes or point")
        }
        _ if expected == "a map" || expected.starts_with("struct ") => {
            cause!("expected an object, { … }")
        }
        "a sequence" => cause!("expected a list"),
        "a string" => cause!("expected a string"),
        "a boolean" => cause!("expected a boolean"),
        other => cause!("expected {other}", other),
    };
    Cause::quoting(fault.replace("a sequence", "a list"))
        .and(cause!(", "))
        .and(expected)
}
