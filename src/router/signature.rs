//! Writes a tool's parameters as a compact typed signature.

use serde_json::Value;

use crate::base::text;
use crate::catalog::{Tool, schema};

/// How many levels of nested objects and arrays a signature spells out.
const SHOWN_DEPTH: usize = 2;
/// How many nested shapes it spells out in all. A recursive schema has no end of them.
const SHOWN_SHAPES: usize = 100;
const SHOWN_FIELDS: usize = 100;
const SHOWN_ALTERNATIVES: usize = 8;
const SHOWN_CHOICES: usize = 20;
const MAX_CHARS: usize = 2000;

/// Writes a tool's signature, such as `files::read(path*: string, lines: [integer])`.
pub(super) fn of(tool: &Tool) -> String {
    let root = tool.input_schema();
    let mut writer = Writer {
        root,
        shapes_left: SHOWN_SHAPES,
    };
    format!("{}({})", tool.id, writer.fields(root, SHOWN_DEPTH))
}

struct Writer<'a> {
    root: &'a Value,
    shapes_left: usize,
}

impl<'a> Writer<'a> {
    fn fields(&mut self, object: &'a Value, depth: usize) -> String {
        let mut fields = Vec::new();
        for parameter in schema::parameters(object, self.root)
            .iter()
            .take(SHOWN_FIELDS)
        {
            let mark = if parameter.is_required { "*" } else { "" };
            let shape = self.alternatives(parameter.schema, depth);
            fields.push(format!("{}{mark}: {shape}", parameter.name));
        }
        text::one_line(&fields.join(", "), MAX_CHARS)
    }

    fn alternatives(&mut self, schema: &'a Value, depth: usize) -> String {
        let mut shapes = Vec::new();
        for branch in schema::branches(&[schema], self.root)
            .into_iter()
            .take(SHOWN_ALTERNATIVES)
        {
            shapes.push(self.shape(branch, depth));
        }
        shapes.join("|")
    }

    fn shape(&mut self, schema: &'a Value, depth: usize) -> String {
        if let Some(choices) = schema["enum"].as_array() {
            let shown = choices.iter().take(SHOWN_CHOICES).map(Value::to_string);
            return Vec::from_iter(shown).join("|");
        }
        if let Some(only) = schema.get("const") {
            return only.to_string();
        }
        if depth > 0 && self.shapes_left > 0 {
            if let Some(items) = schema.get("items") {
                self.shapes_left -= 1;
                return format!("[{}]", self.alternatives(items, depth - 1));
            }
            if schema.get("properties").is_some() {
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
