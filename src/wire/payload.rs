//! The params or the result of a request: a JSON object whose fields stay text until somebody changes them.
//!
//! A tree of values can take twenty times the memory of its text, and rounds large integers. Most
//! of a message is only passed on, and so never becomes one.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::json_text::{compact, parse_tree};
use crate::base::limits::VALUES_PER_TREE;
use crate::base::{Json, offload};

#[derive(Debug, Clone, Default, Serialize)]
pub struct Payload(IndexMap<String, Field>);

#[derive(Debug, Clone, Serialize)]
#[serde(untagged)]
enum Field {
    Text(Box<RawValue>),
    Tree(Value),
}

/// Parses JSON. What is too deep or too large for a tree becomes a string, so nothing is lost.
fn tree_of(text: &RawValue) -> Value {
    parse_tree(text.get()).unwrap_or_else(|_| text.get().into())
}

/// Returns the text of a block of a result, if it has some.
pub fn text_in(block: &Value) -> Option<&str> {
    match block["type"].as_str() {
        Some("text") => block["text"].as_str(),
        Some("resource") => block["resource"]["text"].as_str(),
        _ => None,
    }
}

impl Field {
    fn into_tree(self) -> Value {
        match self {
            Self::Text(text) => tree_of(&text),
            Self::Tree(tree) => tree,
        }
    }
}

impl From<Json> for Payload {
    fn from(object: Json) -> Self {
        let fields = object.into_iter();
        Self(fields.map(|(key, it)| (key, Field::Tree(it))).collect())
    }
}

impl<'de> Deserialize<'de> for Payload {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = IndexMap::<String, Box<RawValue>>::deserialize(deserializer)?.into_iter();
        Ok(Self(
            fields.map(|(key, it)| (key, Field::Text(it))).collect(),
        ))
    }
}

impl Payload {
    /// Splits a JSON object into its fields. `None` if it is no object.
    pub fn parse(json: &str) -> Option<Self> {
        serde_json::from_str(json).ok()
    }

    /// Estimates its bytes as JSON.
    pub fn size(&self) -> usize {
        let size = |field: &Field| match field {
            Field::Text(text) => text.get().len(),
            Field::Tree(tree) => offload::size_of_value(tree),
        };
        self.0
            .iter()
            .map(|(key, field)| key.len() + size(field))
            .sum()
    }

    /// Reads a field that is a string.
    pub fn string(&self, key: &str) -> Option<String> {
        match self.0.get(key)? {
            Field::Text(text) => serde_json::from_str(text.get()).ok(),
            Field::Tree(tree) => tree.as_str().map(str::to_owned),
        }
    }

    /// Returns a field as it will be written.
    pub fn raw(&self, key: &str) -> Option<Cow<'_, str>> {
        Some(match self.0.get(key)? {
            Field::Text(text) => Cow::Borrowed(text.get()),
            Field::Tree(tree) => Cow::Owned(tree.to_string()),
        })
    }

    /// Sets a field to JSON that has no line break.
    pub fn insert_raw(&mut self, key: &str, json: Box<RawValue>) {
        self.0.insert(key.to_owned(), Field::Text(json));
    }

    pub fn into_tree(self) -> Json {
        let fields = self.0.into_iter();
        fields.map(|(key, it)| (key, it.into_tree())).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn has_object(&self, key: &str) -> bool {
        match self.0.get(key) {
            Some(Field::Text(text)) => text.get().starts_with('{'),
            Some(Field::Tree(tree)) => tree.is_object(),
            None => false,
        }
    }

    pub fn has_null(&self, key: &str) -> bool {
        match self.0.get(key) {
            Some(Field::Text(text)) => text.get() == "null",
            Some(Field::Tree(tree)) => tree.is_null(),
            None => false,
        }
    }

    /// Reads a field that is expected to be small.
    pub fn get(&self, key: &str) -> Option<Cow<'_, Value>> {
        Some(match self.0.get(key)? {
            Field::Text(text) => Cow::Owned(tree_of(text)),
            Field::Tree(tree) => Cow::Borrowed(tree),
        })
    }

    /// Turns a field into a tree, so that it can be changed.
    pub fn get_mut(&mut self, key: &str) -> Option<&mut Value> {
        let field = self.0.get_mut(key)?;
        if let Field::Text(text) = field {
            *field = Field::Tree(tree_of(text));
        }
        match field {
            Field::Tree(tree) => Some(tree),
            Field::Text(_) => None,
        }
    }

    /// Turns a field into a tree, and returns its items. None if it is no list.
    pub fn items_mut(&mut self, key: &str) -> &mut [Value] {
        match self.get_mut(key) {
            Some(Value::Array(items)) => items,
            _ => &mut [],
        }
    }

    /// Reads the items of a list one at a time. None if the field is no list, or is too long a
    /// list.
    pub fn items(&self, key: &str) -> impl Iterator<Item = Cow<'_, Value>> {
        let (texts, trees): (Vec<&RawValue>, &[Value]) = match self.0.get(key) {
            Some(Field::Text(text))
                if text.get().len() > VALUES_PER_TREE
                    && self.count_items(key) > VALUES_PER_TREE =>
            {
                (Vec::new(), &[])
            }
            Some(Field::Text(text)) => (serde_json::from_str(text.get()).unwrap_or_default(), &[]),
            Some(Field::Tree(Value::Array(items))) => (Vec::new(), items),
            Some(Field::Tree(_)) | None => (Vec::new(), &[]),
        };
        let parsed = texts.into_iter().map(|text| Cow::Owned(tree_of(text)));
        parsed.chain(trees.iter().map(Cow::Borrowed))
    }

    /// Counts the items of a list without parsing them.
    pub fn count_items(&self, key: &str) -> usize {
        match self.0.get(key) {
            Some(Field::Text(text)) => {
                let items = serde_json::from_str::<Vec<serde::de::IgnoredAny>>(text.get());
                items.map_or(0, |items| items.len())
            }
            Some(Field::Tree(tree)) => tree.as_array().map_or(0, Vec::len),
            None => 0,
        }
    }

    /// Writes a field as compact JSON.
    pub fn json_of(&self, key: &str) -> Option<String> {
        Some(match self.0.get(key)? {
            Field::Text(text) => compact(text.get()),
            Field::Tree(tree) => tree.to_string(),
        })
    }

    /// Sets a field. One that exists keeps its place.
    pub fn insert(&mut self, key: &str, value: impl Into<Value>) {
        self.0.insert(key.to_owned(), Field::Tree(value.into()));
    }

    /// Sets a field to another payload.
    pub fn insert_nested(&mut self, key: &str, nested: &Self) {
        self.insert_raw(key, to_raw_value(nested).unwrap_or_default());
    }

    /// Removes a field, and returns it as a tree.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.0.shift_remove(key).map(Field::into_tree)
    }

    pub fn remove(&mut self, key: &str) {
        self.0.shift_remove(key);
    }

    /// Whether it is the result of a tool that failed.
    pub fn is_error(&self) -> bool {
        self.get("isError").is_some_and(|flag| *flag == true)
    }

    /// Whether it stands for a task that is still to end.
    pub fn is_task(&self) -> bool {
        self.get("resultType").is_some_and(|kind| *kind == "task")
    }

    /// Joins the text blocks of a tool's result, with a line break between them.
    pub fn text(&self) -> String {
        let mut joined: Option<String> = None;
        for block in self.items("content") {
            match (block["text"].as_str(), &mut joined) {
                (Some(text), Some(joined)) => joined.extend(["\n", text]),
                (Some(text), None) => joined = Some(text.to_owned()),
                (None, _) => {}
            }
        }
        joined.unwrap_or_default()
    }

    /// Counts the characters of a tool's result that are text.
    pub fn text_chars(&self) -> usize {
        let chars = |block: &Value| text_in(block).map_or(0, |text| text.chars().count());
        self.items("content").map(|block| chars(&block)).sum()
    }

    /// Masks the secrets in every field. Only a field that has one becomes a tree.
    pub fn scrub(&mut self) {
        let keys = Vec::from_iter(self.0.keys().cloned());
        for key in keys {
            let may_have_secret = match &self.0[&key] {
                Field::Text(text) => {
                    let text = compact(text.get()).replace("\\/", "/");
                    matches!(crate::secrets::scrub(&text), Cow::Owned(_))
                }
                Field::Tree(_) => true,
            };
            if may_have_secret && let Some(tree) = self.get_mut(&key) {
                crate::secrets::scrub_json(tree);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_that_are_not_changed_keep_every_digit_and_their_order() {
        let mut payload =
            Payload::parse(r#"{"z":[1180591620717411303424],"m":1,"a":0.10}"#).unwrap();
        *payload.get_mut("m").unwrap() = 2.into();
        assert_eq!(
            serde_json::to_string(&payload).unwrap(),
            r#"{"z":[1180591620717411303424],"m":2,"a":0.10}"#
        );
    }

    #[test]
    fn a_field_that_is_too_deep_for_a_tree_becomes_a_string() {
        let deep = format!("{}{}", "[".repeat(500), "]".repeat(500));
        let mut payload = Payload::parse(&format!(r#"{{"a":{deep}}}"#)).unwrap();
        assert_eq!(payload.take("a"), Some(deep.into()));
    }

    #[test]
    fn a_secret_is_scrubbed_however_it_is_escaped() {
        crate::secrets::conceal("pay/load-密钥-1234");
        let mut payload = Payload::parse(r#"{"a":["pay\/load-\u5bc6\u94a5-1234"]}"#).unwrap();
        payload.scrub();
        assert_eq!(payload.json_of("a").unwrap(), r#"["[redacted]"]"#);
    }
}
