//! Reads JSON with comments into values in one pass, and notes the keys that are given twice.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::base::Json;

/// Returns the JSON syntax that is accepted: comments and trailing commas, but no guessing at what
/// a missing comma or a bare word was meant to be.
pub fn json_options() -> jsonc_parser::ParseOptions {
    jsonc_parser::ParseOptions {
        allow_missing_commas: false,
        allow_loose_object_property_names: false,
        allow_non_finite_numbers: false,
        allow_extended_string_escapes: false,
        ..Default::default()
    }
}

pub struct Tree {
    pub value: Value,
    /// The keys that lead to each of them.
    pub duplicates: Vec<Vec<String>>,
}

fn leaf<E>(value: impl Into<Value>) -> Result<Tree, E> {
    Ok(Tree {
        value: value.into(),
        duplicates: Vec::new(),
    })
}

impl<'de> Deserialize<'de> for Tree {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TreeVisitor)
    }
}

struct TreeVisitor;

impl<'de> Visitor<'de> for TreeVisitor {
    type Value = Tree;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Tree, E> {
        leaf(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<Tree, E> {
        leaf(value)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Tree, E> {
        leaf(value)
    }

    fn visit_u64<E>(self, value: u64) -> Result<Tree, E> {
        leaf(value)
    }

    fn visit_f64<E>(self, value: f64) -> Result<Tree, E> {
        leaf(value)
    }

    fn visit_str<E>(self, value: &str) -> Result<Tree, E> {
        leaf(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Tree, A::Error> {
        let mut items = Vec::new();
        while let Some(Tree { value, .. }) = list.next_element()? {
            items.push(value);
        }
        leaf(items)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<Tree, A::Error> {
        let (mut fields, mut duplicates) = (Json::new(), Vec::new());
        while let Some((key, tree)) = object.next_entry::<String, Tree>()? {
            if fields.contains_key(&key) {
                duplicates.push(vec![key.clone()]);
            }
            duplicates.extend(
                tree.duplicates
                    .into_iter()
                    .map(|below| [vec![key.clone()], below].concat()),
            );
            fields.insert(key, tree.value);
        }
        Ok(Tree {
            value: fields.into(),
            duplicates,
        })
    }
}
