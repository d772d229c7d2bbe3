//! The syntax of a config file: JSON with comments or TOML, to one tree that remembers where each key stands.

use std::collections::HashMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use crate::base::Json;
use crate::base::files::FileError;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{}: the file is empty; add servers to it, or write {{}} for none", .0.display())]
    Empty(PathBuf),
    /// Starts with the file, line and key.
    #[error("{0}")]
    Invalid(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Toml,
}

impl Format {
    pub fn of(path: &Path) -> Self {
        if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
        {
            Self::Toml
        } else {
            Self::Json
        }
    }
}

/// The keys that lead from the root to a value.
type Place = Vec<String>;

pub struct Document {
    path: PathBuf,
    text: String,
    root: Json,
    offsets: HashMap<Place, usize>,
    duplicates: Vec<Place>,
}

impl Document {
    pub fn parse(path: &Path, text: String) -> Result<Self, ConfigError> {
        if text.trim().is_empty() {
            return Err(ConfigError::Empty(path.to_owned()));
        }
        let mut document = Self {
            path: path.to_owned(),
            text: String::new(),
            root: Json::new(),
            offsets: HashMap::new(),
            duplicates: Vec::new(),
        };
        document.text = match Format::of(path) {
            // A server block as READMEs print it: `"name": { … }` with no braces around.
            Format::Json if text.trim_start().starts_with('"') => format!("{{{text}\n}}"),
            _ => text,
        };
        let text = document.text.clone();
        document.root = match Format::of(path) {
            Format::Json => document.parse_json(&text)?,
            Format::Toml => document.parse_toml(&text)?,
        };
        Ok(document)
    }

    fn parse_json(&mut self, text: &str) -> Result<Json, ConfigError> {
        let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &json_options())
            .map_err(|error| self.syntax_error(error.range().start, error.kind()))?;
        match parsed.value {
            None => Ok(Json::new()),
            Some(value @ ast::Value::Object(_)) => {
                self.index_json(&value, &mut Vec::new());
                Ok(crate::wire::into_object(Value::from(value)))
            }
            Some(other) => {
                Err(self.syntax_error(other.start(), "the file must hold one object, { … }"))
            }
        }
    }

    fn index_json(&mut self, value: &ast::Value<'_>, place: &mut Place) {
        let ast::Value::Object(object) = value else {
            return;
        };
        for property in &object.properties {
            place.push(property.name.as_str().to_owned());
            if self
                .offsets
                .insert(place.clone(), property.start())
                .is_some()
            {
                self.duplicates.push(place.clone());
            }
            self.index_json(&property.value, place);
            place.pop();
        }
    }

    fn parse_toml(&mut self, text: &str) -> Result<Json, ConfigError> {
        let start = |span: Option<std::ops::Range<usize>>| span.map_or(0, |span| span.start);
        let parsed = toml_edit::Document::parse(text.to_owned())
            .map_err(|error| self.syntax_error(start(error.span()), error.message()))?;
        self.index_toml(parsed.as_table(), &mut Vec::new());
        toml_edit::de::from_document(parsed)
            .map_err(|error| self.syntax_error(start(error.span()), error.message()))
    }

    fn index_toml(&mut self, table: &dyn toml_edit::TableLike, place: &mut Place) {
        for (name, item) in table.iter() {
            place.push(name.to_owned());
            if let Some(span) = table.key(name).and_then(toml_edit::Key::span) {
                self.offsets.insert(place.clone(), span.start);
            }
            if let Some(inner) = item.as_table_like() {
                self.index_toml(inner, place);
            }
            place.pop();
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn root(&self) -> &Json {
        &self.root
    }

    pub fn get(&self, place: &[impl AsRef<str>]) -> Option<&Value> {
        let (first, rest) = place.split_first()?;
        rest.iter()
            .try_fold(self.root.get(first.as_ref())?, |value, key| {
                value.get(key.as_ref())
            })
    }

    /// JSON lets the last of two equal keys win in silence, which would lose a server or a rule.
    pub fn reject_duplicates(&self) -> Result<(), ConfigError> {
        self.duplicates.first().map_or(Ok(()), |place| {
            Err(self.error(place, "this key is given twice; keep one"))
        })
    }

    /// Whether `place`, or a key on the way to it, is given twice, so that an edit might find the wrong one.
    pub fn is_ambiguous(&self, place: &[String]) -> bool {
        self.duplicates
            .iter()
            .any(|duplicate| place.starts_with(duplicate))
    }

    /// Reads `fields`, which stand at `place`, as a `T`.
    pub fn typed<T: DeserializeOwned>(
        &self,
        place: &[String],
        fields: Json,
    ) -> Result<T, ConfigError> {
        serde_path_to_error::deserialize(Value::Object(fields)).map_err(|error| {
            let inner = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(key.clone()),
                _ => None,
            });
            let place: Place = place.iter().cloned().chain(inner).collect();
            self.error(
                &place,
                in_plain_words(&super::masking::without_quoted_value(
                    &error.inner().to_string(),
                )),
            )
        })
    }

    /// `message`, after the file, the line and the key.
    pub fn remark(&self, place: &[String], message: impl Display) -> String {
        // A key that a dialect renamed is not in the file; its parent is.
        let offset = (1..=place.len())
            .rev()
            .find_map(|length| self.offsets.get(&place[..length]));
        let key = if place.is_empty() {
            String::new()
        } else {
            format!(" {}:", place.join("."))
        };
        format!(
            "{}:{}:{key} {message}",
            self.path.display(),
            self.line_at(offset.copied().unwrap_or(0))
        )
    }

    pub fn error(&self, place: &[String], message: impl Display) -> ConfigError {
        ConfigError::Invalid(self.remark(place, message))
    }

    fn syntax_error(&self, offset: usize, message: impl Display) -> ConfigError {
        let line = self.line_at(offset);
        let next = self
            .text
            .get(offset..)
            .and_then(|rest| rest.chars().next())
            .unwrap_or_default();
        let hint = match self.text.lines().nth(line - 1).unwrap_or_default() {
            _ if "“”‘’，：｛｝［］【】".contains(next) => {
                format!(" (`{next}` is typographic or full-width; use plain ASCII punctuation)")
            }
            _ if next == '\\' => r" (in a path, write each \ as \\ or /)".to_owned(),
            text if text.trim_start().starts_with("```") => {
                " (a Markdown fence; delete the ``` lines)".to_owned()
            }
            text if text.contains(['\u{a0}', '\u{3000}']) => {
                " (the line has a no-break or full-width space)".to_owned()
            }
            _ => String::new(),
        };
        ConfigError::Invalid(format!("{}:{line}: {message}{hint}", self.path.display()))
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self
            .text
            .bytes()
            .take(offset)
            .filter(|&byte| byte == b'\n')
            .count()
    }
}

/// serde names Rust's types.
fn in_plain_words(message: &str) -> String {
    let Some((fault, expected)) = message.rsplit_once("expected ") else {
        return message.to_owned();
    };
    let expected = match expected {
        "u16" | "u32" | "u64" | "usize" => "a whole number, with no quotes or point",
        _ if expected.starts_with("a nonzero") => "a whole number above 0, with no quotes or point",
        _ if expected == "a map" || expected.starts_with("struct ") => "an object, { … }",
        other => other,
    };
    format!("{fault}expected {expected}").replace("a sequence", "a list")
}

/// Comments and trailing commas, but no guessing at what a missing comma or a bare word was meant to be.
pub fn json_options() -> jsonc_parser::ParseOptions {
    jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
        ..Default::default()
    }
}
