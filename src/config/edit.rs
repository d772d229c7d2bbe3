//! Changes to a JSON or TOML file that leave its comments, layout and other settings as they are.

use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::Value;
use toml_edit::{DocumentMut, Item, Table, TableLike};

use super::document::json_options;
use super::{Config, ConfigError, Document, Format, check_name};
use crate::base::{Json, files};

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error("{0}")]
    BadName(&'static str),
    #[error("a server named `{0}` already exists; remove it first, or choose another name")]
    Exists(String),
    #[error("the config has no server named `{0}`")]
    Missing(String),
    #[error("{}: cannot edit this file: {reason}", path.display())]
    Shape { path: PathBuf, reason: String },
}

/// A file's text, with edits that are not saved yet.
#[derive(Debug, Clone)]
pub struct Draft {
    path: PathBuf,
    original: Option<String>,
    text: String,
}

impl Draft {
    pub fn open(path: &Path) -> Result<Self, EditError> {
        let original = files::read_optional(path).map_err(ConfigError::from)?;
        let blank = if Format::of(path) == Format::Json {
            "{\n}\n"
        } else {
            ""
        };
        let text = original
            .clone()
            .filter(|text| !text.trim().is_empty())
            .unwrap_or_else(|| blank.to_owned());
        Ok(Self {
            path: path.to_owned(),
            original,
            text,
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `None` if the file does not exist.
    pub fn original(&self) -> Option<&str> {
        self.original.as_deref()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// TOML may rightly be left empty; a reader takes an empty file for a save in progress.
    fn readable_text(&self) -> String {
        if self.text.trim().is_empty() {
            "# No servers yet.\n".to_owned()
        } else {
            self.text.clone()
        }
    }

    pub fn document(&self) -> Result<Document, ConfigError> {
        Document::parse(&self.path, self.readable_text())
    }

    pub fn config(&self) -> Result<Config, ConfigError> {
        Config::parse(&self.path, self.readable_text())
    }

    /// Refuses if another program has written the file since it was opened.
    pub fn save(&self) -> Result<(), EditError> {
        if files::read_optional(&self.path).map_err(ConfigError::from)? != self.original {
            return Err(self.shape("another program changed it just now; try again"));
        }
        Ok(
            files::write_durably(&self.path, self.readable_text().as_bytes())
                .map_err(ConfigError::from)?,
        )
    }

    /// Sets the value at `place`, making its parents; `None` removes it.
    pub fn put(&mut self, place: &[String], value: Option<&Value>) -> Result<(), EditError> {
        let (key, parents) = place
            .split_last()
            .ok_or_else(|| self.shape("its server has no name to be found by"))?;
        self.text = match Format::of(&self.path) {
            Format::Json => self.put_json(parents, key, value)?,
            Format::Toml => self.put_toml(parents, key, value)?,
        };
        Ok(())
    }

    fn shape(&self, reason: impl ToString) -> EditError {
        EditError::Shape {
            path: self.path.clone(),
            reason: reason.to_string(),
        }
    }

    fn put_json(
        &self,
        parents: &[String],
        key: &str,
        value: Option<&Value>,
    ) -> Result<String, EditError> {
        let root =
            CstRootNode::parse(&self.text, &json_options()).map_err(|error| self.shape(error))?;
        let mut object = root
            .object_value_or_create()
            .ok_or_else(|| self.shape("it does not hold an object"))?;
        for parent in parents {
            object = object
                .object_value_or_create(parent)
                .ok_or_else(|| self.shape(format!("`{parent}` is not an object")))?;
        }
        match (object.get(key), value) {
            (Some(property), Some(value)) => property.set_value(json_node(value)),
            (Some(property), None) => property.remove(),
            (None, Some(value)) => drop(object.append(key, json_node(value))),
            (None, None) => {}
        }
        Ok(root.to_string())
    }

    fn put_toml(
        &self,
        parents: &[String],
        key: &str,
        value: Option<&Value>,
    ) -> Result<String, EditError> {
        let mut document: DocumentMut = self
            .text
            .parse()
            .map_err(|error: toml_edit::TomlError| self.shape(error.message()))?;
        let mut table: &mut dyn TableLike = document.as_table_mut();
        for parent in parents {
            let mut implicit = Table::new();
            implicit.set_implicit(true);
            let item = table.entry(parent).or_insert(Item::Table(implicit));
            table = item
                .as_table_like_mut()
                .ok_or_else(|| self.shape(format!("`{parent}` is not a table")))?;
        }
        let mut orphaned_comments = String::new();
        match value.and_then(toml_node) {
            Some(toml_edit::Value::InlineTable(entry)) => {
                drop(table.insert(key, Item::Table(entry.into_table())))
            }
            Some(mut value) => match table.get_mut(key).and_then(Item::as_value_mut) {
                Some(old) => {
                    *value.decor_mut() = old.decor().clone();
                    *old = value;
                }
                None => drop(table.insert(key, Item::Value(value))),
            },
            None => {
                // The comments above a table belong to it in the tree, but are often about the whole file.
                let removed = table.remove(key);
                let above = removed
                    .as_ref()
                    .and_then(|item| item.as_table()?.decor().prefix()?.as_str());
                orphaned_comments.extend(above.filter(|above| above.contains('#')));
            }
        }
        let text = document.to_string() + &orphaned_comments;
        Ok(if self.text.contains("\r\n") {
            text.replace("\r\n", "\n").replace('\n', "\r\n")
        } else {
            text
        })
    }

    pub fn add_server(&mut self, name: &str, entry: Json) -> Result<(), EditError> {
        check_name(name).map_err(EditError::BadName)?;
        let config = self.config()?;
        if config.servers.contains_key(name) {
            return Err(EditError::Exists(name.to_owned()));
        }
        // Other clients' keys would give our spelling another meaning, and at the top level the name may be a
        // setting's.
        let is_under_servers = config
            .servers
            .values()
            .any(|it| it.place.first().is_some_and(|key| key == "servers"));
        let map = if is_under_servers {
            "servers"
        } else {
            "mcpServers"
        };
        self.put(&[map, name].map(str::to_owned), Some(&entry.into()))?;
        let servers = self.config()?.servers;
        if !config
            .servers
            .keys()
            .all(|earlier| servers.contains_key(earlier))
        {
            return Err(
                self.shape("it holds one server with no name; put that under \"mcpServers\" first")
            );
        }
        Ok(())
    }

    pub fn remove_server(&mut self, name: &str) -> Result<(), EditError> {
        self.put(&self.place_of(name)?, None)
    }

    pub fn set_disabled(&mut self, name: &str, disabled: bool) -> Result<(), EditError> {
        let place = self.place_of(name)?;
        let at = |key: &str| [&place[..], &[key.to_owned()]].concat();
        // A switch is flipped rather than removed, so that the comments on it stay.
        let document = self.document()?;
        let [has_enabled, has_disabled] =
            ["enabled", "disabled"].map(|key| document.get(&at(key)).is_some());
        if has_enabled {
            self.put(&at("enabled"), Some(&Value::Bool(!disabled)))?;
        }
        if has_disabled || disabled && !has_enabled {
            self.put(&at("disabled"), Some(&Value::Bool(disabled)))?;
        }
        match self.config()?.servers.get(name) {
            Some(server) if server.entry.disabled != disabled => {
                Err(self.shape(format!("a list in it switches `{name}` off")))
            }
            _ => Ok(()),
        }
    }

    fn place_of(&self, name: &str) -> Result<Vec<String>, EditError> {
        let found =
            super::dialect::find_servers(&self.document()?, super::dialect::Dialect::Unknown)?;
        found
            .into_iter()
            .find(|server| server.name == name)
            .map(|server| server.place)
            .ok_or_else(|| EditError::Missing(name.to_owned()))
    }
}

/// Opens, changes and saves the router's config, one writer at a time.
pub fn update(
    home: &crate::base::home::Home,
    change: impl FnOnce(&mut Draft) -> Result<(), EditError>,
) -> Result<(), EditError> {
    let _guard = files::lock(&home.run_file("edit")).map_err(ConfigError::from)?;
    let mut draft = Draft::open(home.config())?;
    change(&mut draft)?;
    draft.save()
}

fn json_node(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_node).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields
                .iter()
                .map(|(key, value)| (key.clone(), json_node(value)))
                .collect(),
        ),
    }
}

/// TOML has no null.
fn toml_node(value: &Value) -> Option<toml_edit::Value> {
    serde::Serialize::serialize(value, toml_edit::ser::ValueSerializer::new()).ok()
}
