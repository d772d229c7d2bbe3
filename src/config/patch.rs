//! Changes keys in JSON or TOML text, and keeps the comments and layout of the rest.
//!
//! Missing parents are made. An error is a reason for the user.

use jsonc_parser::cst::{CstArray, CstInputValue, CstRootNode};
use serde::Serialize;
use serde_json::Value;
use toml_edit::ser::ValueSerializer;
use toml_edit::{DocumentMut, Item, Table, TableLike, TomlError};

use super::json_tree::json_options;
use crate::base::{Cause, Json, cause};

/// One change at one place.
#[derive(Clone)]
pub struct Patch {
    pub parents: Vec<String>,
    pub key: String,
    pub change: Change,
}

#[derive(Clone)]
pub enum Change {
    Set(Value),
    Remove,
    /// The key must hold a list.
    List(ListChange),
}

/// What to do with one string of a list.
#[derive(Clone)]
pub enum ListChange {
    Add(String),
    Remove(String),
}

/// Patches the values of a file, as the other two functions would its text.
pub fn tree(
    mut object: &mut Json,
    Patch {
        parents,
        key,
        change,
    }: &Patch,
) -> Result<(), Cause> {
    for parent in parents {
        let child = object.entry(parent).or_insert_with(|| Json::new().into());
        object = child
            .as_object_mut()
            .ok_or_else(|| cause!("`{parent}` is not an object", parent))?;
    }
    match (object.get_mut(key), change) {
        (_, Change::Set(value)) => drop(object.insert(key.clone(), value.clone())),
        (_, Change::Remove) => drop(object.shift_remove(key)),
        (Some(Value::Array(list)), Change::List(ListChange::Add(text))) => {
            list.push(text.as_str().into())
        }
        (Some(Value::Array(list)), Change::List(ListChange::Remove(text))) => {
            list.retain(|it| it != text)
        }
        (_, Change::List(_)) => return Err(not_a_list(key)),
    }
    Ok(())
}

/// Patches JSON with comments.
pub fn json(text: &str, patches: &[Patch]) -> Result<String, Cause> {
    let root = CstRootNode::parse(text, &json_options()).map_err(Cause::quoting)?;
    patches
        .iter()
        .try_for_each(|patch| patch_json(&root, patch))?;
    Ok(root.to_string())
}

fn patch_json(
    root: &CstRootNode,
    Patch {
        parents,
        key,
        change,
    }: &Patch,
) -> Result<(), Cause> {
    let mut object = root
        .object_value_or_create()
        .ok_or_else(|| cause!("it does not hold an object"))?;
    for parent in parents {
        object = object
            .object_value_or_create(parent)
            .ok_or_else(|| cause!("`{parent}` is not an object", parent))?;
    }
    match (object.get(key), change) {
        (Some(property), Change::Set(value)) => property.set_value(json_node(value)),
        (Some(property), Change::Remove) => property.remove(),
        (None, Change::Set(value)) => {
            object.append(key, json_node(value));
        }
        (None, Change::Remove) => {}
        (_, Change::List(change)) => {
            let list = object.array_value(key).ok_or_else(|| not_a_list(key))?;
            change_json_list(&list, change);
        }
    }
    Ok(())
}

fn not_a_list(key: &str) -> Cause {
    cause!("`{key}` is not a list", key)
}

fn change_json_list(list: &CstArray, change: &ListChange) {
    match change {
        ListChange::Add(text) => {
            list.append(CstInputValue::String(text.to_owned()));
        }
        ListChange::Remove(text) => {
            for element in list.elements() {
                if element.to_serde_value().is_some_and(|it| it == *text) {
                    element.remove();
                }
            }
        }
    }
}

fn json_node(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(json_node).collect()),
        Value::Object(fields) => {
            let properties = fields
                .iter()
                .map(|(key, value)| (key.clone(), json_node(value)));
            CstInputValue::Object(properties.collect())
        }
    }
}

/// Patches TOML. It has no null, so a value that it cannot hold removes the key too.
pub fn toml(text: &str, patches: &[Patch]) -> Result<String, Cause> {
    let mut document: DocumentMut = text
        .parse()
        .map_err(|error: TomlError| Cause::quoting(error.message()))?;
    let mut removed = Vec::new();
    for patch in patches {
        removed.extend(patch_toml(&mut document, patch)?);
    }
    let mut patched = document.to_string();
    // The comments above a table belong to it in the tree, but are often about the whole file.
    patched.extend(removed.iter().filter_map(comments_above));
    if text.contains("\r\n") {
        patched = patched.replace("\r\n", "\n").replace('\n', "\r\n");
    }
    Ok(patched)
}

/// Returns the item that it removed, if any.
fn patch_toml(
    document: &mut DocumentMut,
    Patch {
        parents,
        key,
        change,
    }: &Patch,
) -> Result<Option<Item>, Cause> {
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for parent in parents {
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        let item = table.entry(parent).or_insert(Item::Table(implicit));
        table = item
            .as_table_like_mut()
            .ok_or_else(|| cause!("`{parent}` is not a table", parent))?;
    }

    let mut removed = None;
    match change {
        Change::Set(value) if let Ok(value) = value.serialize(ValueSerializer::new()) => {
            set_toml_value(table, key, value);
        }
        Change::Set(_) | Change::Remove => removed = table.remove(key),
        Change::List(change) => {
            let list = table.get_mut(key).and_then(Item::as_array_mut);
            let list = list.ok_or_else(|| not_a_list(key))?;
            match change {
                ListChange::Add(text) => list.push(text),
                ListChange::Remove(text) => {
                    list.retain(|item| item.as_str() != Some(text.as_str()))
                }
            }
        }
    }
    Ok(removed)
}

/// Sets `key`. An object becomes a `[table]`; any other value keeps the old one's comments.
fn set_toml_value(table: &mut dyn TableLike, key: &str, mut value: toml_edit::Value) {
    if let toml_edit::Value::InlineTable(object) = value {
        table.insert(key, Item::Table(object.into_table()));
    } else if let Some(old) = table.get_mut(key).and_then(Item::as_value_mut) {
        *value.decor_mut() = old.decor().clone();
        *old = value;
    } else {
        table.insert(key, Item::Value(value));
    }
}

/// Returns the text above a table's header, if it has a comment.
fn comments_above(item: &Item) -> Option<&str> {
    let above = item.as_table()?.decor().prefix()?.as_str()?;
    above.contains('#').then_some(above)
}
