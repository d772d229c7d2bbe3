//! Writes a tool's parameters as a compact typed signature, such as `path*: string, depth: integer
//! = 1`.

use serde_json::Value;

use super::schema;
use crate::base::text;

/// How many levels of nested objects a signature spells out, if there is room.
const SHOWN_DEPTH: usize = 3;
/// How many nested shapes it spells out in all. A recursive schema has no end of them.
const SHOWN_SHAPES: usize = 100;
const SHOWN_FIELDS: usize = 100;
/// After this many fields, no further object is spelled out. A small schema that refers to itself
/// would otherwise take long to write.
const VISITED_FIELDS: usize = 400;
const SHOWN_ALTERNATIVES: usize = 8;
const SHOWN_CHOICES: usize = 20;
/// Of a name, a choice or a default.
const WORD_CHARS: usize = 60;

/// Writes the signature of an input schema in at most about `max_chars` characters.
///
/// One that is too long loses its deepest shapes first, and then its last optional fields.
pub fn of(root: &Value, max_chars: usize) -> String {
    let write = |depth, is_required_first| Writer::new(root, is_required_first).fields(root, depth);
    let mut attempts = (1..=SHOWN_DEPTH).rev().map(|depth| write(depth, false));
    let fitting = attempts.find(|it| text::head(it, max_chars).len() == it.len());
    text::one_line(&fitting.unwrap_or_else(|| write(1, true)), max_chars)
}

struct Writer<'a> {
    root: &'a Value,
    shapes_left: usize,
    fields_left: usize,
    is_required_first: bool,
}

fn literal(value: &Value) -> String {
    match value {
        Value::String(word) => Value::from(text::one_line(word, WORD_CHARS)).to_string(),
        other => text::one_line(&other.to_string(), WORD_CHARS),
    }
}

impl<'a> Writer<'a> {
    fn new(root: &'a Value, is_required_first: bool) -> Self {
        Self {
            root,
            shapes_left: SHOWN_SHAPES,
            fields_left: VISITED_FIELDS,
            is_required_first,
        }
    }

    fn fields(&mut self, object: &'a Value, depth: usize) -> String {
        let mut parameters = schema::parameters(object, self.root);
        self.fields_left = self.fields_left.saturating_sub(parameters.len());
        if self.is_required_first {
            parameters.sort_by_key(|parameter| !parameter.is_required);
        }
        let mut fields = Vec::new();
        for parameter in parameters.iter().take(SHOWN_FIELDS) {
            let name = text::head(parameter.name, WORD_CHARS);
            let mark = if parameter.is_required { "*" } else { "" };
            let shape = self.alternatives(parameter.schema, depth);
            let default = match &parameter.schema["default"] {
                Value::Null => String::new(),
                default => format!(" = {}", literal(default)),
            };
            fields.push(format!("{name}{mark}: {shape}{default}"));
        }
        fields.join(", ")
    }

    fn alternatives(&mut self, schema: &'a Value, depth: usize) -> String {
        let mut shapes = indexmap::IndexSet::new();
        for branch in schema::branches(&[schema], self.root)
            .into_iter()
            .take(SHOWN_ALTERNATIVES)
        {
            shapes.insert(self.shape(branch, depth));
        }
        Vec::from_iter(shapes).join("|")
    }

    fn shape(&mut self, schema: &'a Value, depth: usize) -> String {
        if let Some(choices) = schema["enum"].as_array() {
            let mut shown = Vec::from_iter(choices.iter().take(SHOWN_CHOICES).map(literal));
            if shown.len() < choices.len() {
                shown.push("…".to_owned());
            }
            return shown.join("|");
        }
        if let Some(only) = schema.get("const") {
            return literal(only);
        }
        if self.shapes_left > 0 {
            if let Some(items) = schema.get("items") {
                self.shapes_left -= 1;
                return format!("[{}]", self.alternatives(items, depth));
            }
            let has_fields = schema["properties"]
                .as_object()
                .is_some_and(|it| !it.is_empty());
            if depth > 0 && has_fields && self.fields_left > 0 {
                self.shapes_left -= 1;
                return format!("{{{}}}", self.fields(schema, depth - 1));
            }
        }
        match &schema["type"] {
            Value::Array(kinds) => Vec::from_iter(kinds.iter().filter_map(Value::as_str)).join("|"),
            kind => kind.as_str().unwrap_or("any").to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edits() -> Value {
        let range = json!({ "type": "object", "properties": { "line": { "type": "integer" } } });
        let edit = json!({ "properties": { "text": { "type": "string" }, "range": range } });
        json!({
            "properties": {
                "mode": { "enum": ["dry", "real"], "default": "dry" },
                "edits": { "type": "array", "items": edit },
            },
            "required": ["edits"],
        })
    }

    #[test]
    fn it_shows_nested_shapes_choices_and_defaults() {
        assert_eq!(
            of(&edits(), 200),
            r#"mode: "dry"|"real" = "dry", edits*: [{text: string, range: {line: integer}}]"#
        );
    }

    #[test]
    fn a_long_one_loses_its_deepest_shapes_first() {
        assert!(of(&edits(), 70).ends_with("edits*: [{text: string, range: object}]"));
    }

    #[test]
    fn one_that_is_cut_starts_with_what_is_required() {
        assert_eq!(of(&edits(), 20), "edits*: [{text: stri…");
    }

    #[test]
    fn a_wide_recursive_schema_has_a_short_one() {
        let field = |number| (format!("f{number}"), json!({ "items": { "$ref": "#" } }));
        let schema = json!({ "properties": Value::Object((0..300).map(field).collect()) });
        assert!(of(&schema, 500).chars().count() <= 501);
    }

    #[test]
    fn a_recursive_schema_is_followed_for_a_bounded_number_of_fields() {
        let field = |number| (format!("f{number}"), json!({ "$ref": "#" }));
        let schema = json!({ "properties": Value::Object((0..100).map(field).collect()) });
        let written_fields = of(&schema, 1_000_000).matches(": ").count();
        assert_eq!(written_fields, VISITED_FIELDS);
    }
}
