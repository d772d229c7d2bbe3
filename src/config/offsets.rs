//! Finds where each key of a file stands, so that a message can name its line.

use std::collections::HashMap;

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;

use super::json_tree::json_options;

/// In bytes, by the keys that lead to each key.
type Offsets = HashMap<Vec<String>, usize>;

pub fn of(text: &str, is_toml: bool) -> Offsets {
    let mut offsets = Offsets::new();
    if is_toml {
        if let Ok(parsed) = toml_edit::Document::parse(text) {
            add_toml(parsed.as_table(), &mut Vec::new(), &mut offsets);
        }
    } else if let Ok(parsed) =
        jsonc_parser::parse_to_ast(text, &Default::default(), &json_options())
        && let Some(value) = &parsed.value
    {
        add_json(value, &mut Vec::new(), &mut offsets);
    }
    offsets
}

fn add_json(value: &ast::Value<'_>, place: &mut Vec<String>, offsets: &mut Offsets) {
    for property in value.as_object().into_iter().flat_map(|it| &it.properties) {
        place.push(property.name.as_str().to_owned());
        offsets.insert(place.clone(), property.start());
        add_json(&property.value, place, offsets);
        place.pop();
    }
}

fn add_toml(table: &dyn toml_edit::TableLike, place: &mut Vec<String>, offsets: &mut Offsets) {
    for (name, item) in table.iter() {
        place.push(name.to_owned());
        if let Some(span) = table.key(name).and_then(toml_edit::Key::span) {
            offsets.insert(place.clone(), span.start);
        }
        if let Some(inner) = item.as_table_like() {
            add_toml(inner, place, offsets);
        }
        place.pop();
    }
}
