//! Finds what is wrong with arguments by every reasonable reading of their schema.
//!
//! Servers' schemas mix drafts and dialects, and few servers enforce exactly what they declare. So
//! this is no full validator: it judges each keyword by itself, skips one that it cannot be sure
//! of, and gives up on a schema that takes too long. The server judges the rest.

use std::fmt;

use serde_json::Value;

use crate::base::{Json, text};
use crate::catalog::schema::{self, list};
use crate::secrets::MASK;

/// How many values are compared with a schema before the rest is left to the server.
const MAX_STEPS: usize = 10_000;
const MAX_DEPTH: usize = 100;
const SHOWN_PROBLEMS: usize = 5;
const TYPES: [&str; 7] = [
    "null", "boolean", "integer", "number", "string", "array", "object",
];
/// Keywords that restrict a value, and that only the server judges.
const LEFT_TO_SERVER: [&str; 9] = [
    "pattern",
    "format",
    "multipleOf",
    "uniqueItems",
    "prefixItems",
    "patternProperties",
    "dependentRequired",
    "not",
    "if",
];

/// What a check of arguments found.
pub struct Verdict {
    /// Empty if the arguments may be right.
    pub problems: Vec<Problem>,
    /// Whether a stricter reader could find a problem that is not among them.
    pub has_doubts: bool,
}

/// One thing that is wrong. It never quotes a value, which could be a secret.
pub struct Problem {
    /// The keys that lead to the value, innermost first.
    path: Vec<String>,
    kind: ProblemKind,
}

enum ProblemKind {
    Missing(String),
    Unexpected(String),
    Type(String),
    /// Ends a sentence that starts with the value's name.
    Value(String),
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let field = Vec::from_iter(self.path.iter().rev().map(String::as_str)).join(".");
        let (subject, place) = match field.as_str() {
            "" => ("arguments".to_owned(), String::new()),
            field => (format!("`{field}`"), format!(" in `{field}`")),
        };
        let sentence = match &self.kind {
            ProblemKind::Missing(name) => format!("\"{name}\" is a required property{place}"),
            ProblemKind::Unexpected(name) => {
                format!("Additional properties are not allowed ('{name}' was unexpected){place}")
            }
            ProblemKind::Type(wanted) => format!("{subject} is not of type {wanted}"),
            ProblemKind::Value(rest) => format!("{subject} {rest}"),
        };
        formatter.write_str(&text::one_line(&sentence, 300))
    }
}

impl From<ProblemKind> for Problem {
    fn from(kind: ProblemKind) -> Self {
        Self {
            path: Vec::new(),
            kind,
        }
    }
}

/// Checks arguments against a tool's input schema.
pub fn validate(arguments: &Value, root: &Value) -> Verdict {
    let mut checker = Checker {
        root,
        steps: 0,
        has_doubts: false,
    };
    let place = Place {
        depth: 0,
        wanted: SHOWN_PROBLEMS,
        has_other_parts: false,
    };
    let mut problems = checker.check(arguments, root, place);
    problems.truncate(SHOWN_PROBLEMS);
    Verdict {
        problems,
        has_doubts: checker.has_doubts,
    }
}

pub fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.as_f64().is_some_and(|it| it.fract() != 0.0) => "number",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

/// Whether a schema's `type` allows values of a kind. A missing or unknown type allows any.
pub fn allows_type(schema: &Value, kind: &str) -> bool {
    let fits = |declared: &Value| match declared.as_str() {
        Some("number") => kind == "number" || kind == "integer",
        Some(name) if TYPES.contains(&name) => name == kind,
        _ => true,
    };
    match &schema["type"] {
        // OpenAPI's way to allow null.
        _ if kind == "null" && schema["nullable"] == true => true,
        Value::Array(declared) => declared.is_empty() || declared.iter().any(fits),
        declared => fits(declared),
    }
}

/// Where in the schema a check is.
#[derive(Clone, Copy)]
struct Place {
    depth: usize,
    /// The check stops after this many problems.
    wanted: usize,
    /// Whether other schemas describe the same object, and may declare further properties.
    has_other_parts: bool,
}

struct Checker<'a> {
    root: &'a Value,
    steps: usize,
    has_doubts: bool,
}

impl Checker<'_> {
    fn is_spent(&mut self) -> bool {
        self.steps += 1;
        self.has_doubts |= self.steps > MAX_STEPS;
        self.steps > MAX_STEPS
    }

    fn check(&mut self, value: &Value, schema: &Value, mut place: Place) -> Vec<Problem> {
        let Some(keywords) = schema.as_object() else {
            return Vec::new();
        };
        place.depth += 1;
        let is_allowed_outright = match value {
            Value::Null => schema["nullable"] == true,
            _ => keywords.get("default") == Some(value),
        };
        if is_allowed_outright || place.depth > MAX_DEPTH || self.is_spent() {
            return Vec::new();
        }
        self.has_doubts |= keywords
            .keys()
            .any(|key| LEFT_TO_SERVER.contains(&key.as_str()));

        if let Some(problem) = wrong_choice(value, schema).or_else(|| wrong_size(value, schema)) {
            return vec![problem.into()];
        }
        let mut problems = match value {
            Value::Object(fields) => self.check_fields(fields, schema, place),
            Value::Array(items) => self.check_items(items, schema, place),
            _ => Vec::new(),
        };
        if problems.is_empty() {
            problems = self.check_parts(value, schema, place);
        }
        problems
    }

    /// Checks a value against the schemas behind `$ref` and the combinators.
    fn check_parts(&mut self, value: &Value, schema: &Value, mut place: Place) -> Vec<Problem> {
        let parts = list(schema, "allOf");
        place.has_other_parts |= parts.len() > 1 || schema.get("properties").is_some();
        let mut problems = Vec::new();
        for part in schema::referenced(schema, self.root)
            .into_iter()
            .chain(parts)
        {
            if problems.len() < place.wanted {
                problems.extend(self.check(value, part, place));
            }
        }
        // `oneOf` is often written where `anyOf` is meant.
        for keyword in ["anyOf", "oneOf"] {
            if problems.is_empty() {
                problems.extend(self.check_alternatives(value, list(schema, keyword), place));
            }
        }
        problems
    }

    /// Returns nothing if any alternative fits, and otherwise the problem of the nearest miss.
    fn check_alternatives(
        &mut self,
        value: &Value,
        alternatives: &[Value],
        place: Place,
    ) -> Option<Problem> {
        let closeness = |problem: &Problem| {
            (
                problem.path.len(),
                !matches!(problem.kind, ProblemKind::Type(_)),
            )
        };
        let mut nearest: Option<Problem> = None;
        for alternative in alternatives {
            let problems = self.check(value, alternative, Place { wanted: 1, ..place });
            let problem = problems.into_iter().next()?;
            if nearest
                .as_ref()
                .is_none_or(|it| closeness(&problem) > closeness(it))
            {
                nearest = Some(problem);
            }
        }
        nearest
    }

    fn check_fields(&mut self, fields: &Json, schema: &Value, place: Place) -> Vec<Problem> {
        let mut problems = Vec::new();
        for name in list(schema, "required").iter().filter_map(Value::as_str) {
            if problems.len() >= place.wanted || self.is_spent() {
                return problems;
            }
            if fields.contains_key(name) {
                continue;
            }
            if self.may_be_left_out(schema["properties"].get(name), place) {
                self.has_doubts = true;
            } else {
                problems.push(ProblemKind::Missing(name.to_owned()).into());
            }
        }

        let may_declare_more = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"];
        let declares_all =
            !place.has_other_parts && may_declare_more.iter().all(|it| schema.get(it).is_none());
        let others = &schema["additionalProperties"];
        for (name, field) in fields {
            if problems.len() >= place.wanted || self.is_spent() {
                break;
            }
            match schema["properties"].get(name) {
                Some(declared) => problems.extend(self.check_within(name, field, declared, place)),
                None if !declares_all => {}
                None if others == false => {
                    problems.push(ProblemKind::Unexpected(name.clone()).into())
                }
                None => problems.extend(self.check_within(name, field, others, place)),
            }
        }
        problems
    }

    /// Whether a server may do without a property that it lists as required. Schema generators
    /// list those that have a default, and those that may be null or anything at all.
    fn may_be_left_out(&mut self, property: Option<&Value>, place: Place) -> bool {
        let Some(property) = property else {
            return false;
        };
        schema::has_default(property, self.root)
            || self.check(&Value::Null, property, place).is_empty()
    }

    fn check_items(&mut self, items: &[Value], schema: &Value, place: Place) -> Vec<Problem> {
        let mut problems = Vec::new();
        let after_prefix = items
            .iter()
            .enumerate()
            .skip(list(schema, "prefixItems").len());
        for (index, item) in after_prefix {
            if problems.len() >= place.wanted || self.is_spent() {
                break;
            }
            problems.extend(self.check_within(index, item, &schema["items"], place));
        }
        problems
    }

    /// Checks the value under one key or index.
    fn check_within(
        &mut self,
        key: impl ToString,
        value: &Value,
        schema: &Value,
        place: Place,
    ) -> Vec<Problem> {
        let mut problems = self.check(
            value,
            schema,
            Place {
                has_other_parts: false,
                ..place
            },
        );
        for problem in &mut problems {
            problem.path.push(key.to_string());
        }
        problems
    }
}

/// Checks `enum`, `const` and `type`. A listed choice is right whatever the type says.
fn wrong_choice(value: &Value, schema: &Value) -> Option<ProblemKind> {
    let choices = schema
        .get("const")
        .map_or(list(schema, "enum"), std::slice::from_ref);
    let fits = |choice: &Value| match choice {
        Value::Number(number) => number.as_f64() == value.as_f64(),
        // The real choice held a secret.
        Value::String(text) if text.contains(MASK) => value.is_string(),
        _ => choice == value,
    };
    if choices.iter().any(fits) {
        return None;
    }
    if !allows_type(schema, type_of(value)) {
        return Some(ProblemKind::Type(schema["type"].to_string()));
    }
    // Where the type allows null, generators often leave it out of the choices.
    if choices.is_empty() || (value.is_null() && schema.get("type").is_some()) {
        return None;
    }
    let shown = Vec::from_iter(choices.iter().take(20).map(Value::to_string));
    Some(ProblemKind::Value(format!(
        "is not one of {}",
        shown.join(", ")
    )))
}

/// Checks the bounds of a number, and the length of a string or an array.
fn wrong_size(value: &Value, schema: &Value) -> Option<ProblemKind> {
    let broken = |keyword: &str, is_broken: &dyn Fn(f64) -> bool, complaint: &str| {
        let bound = schema.get(keyword)?;
        is_broken(bound.as_f64()?).then(|| ProblemKind::Value(format!("{complaint} {bound}")))
    };
    match value {
        Value::Number(number) => {
            let number = number.as_f64()?;
            broken("minimum", &|it| number < it, "is less than the minimum of")
                .or_else(|| {
                    broken(
                        "maximum",
                        &|it| number > it,
                        "is greater than the maximum of",
                    )
                })
                .or_else(|| {
                    broken(
                        "exclusiveMinimum",
                        &|it| number <= it,
                        "must be greater than",
                    )
                })
                .or_else(|| broken("exclusiveMaximum", &|it| number >= it, "must be less than"))
        }
        // Languages count in bytes, UTF-16 units or characters, so each bound gets the kindest.
        Value::String(text) => {
            let is_long = |bound| text.chars().count() as f64 > bound;
            broken(
                "minLength",
                &|it| (text.len() as f64) < it,
                "is shorter than",
            )
            .or_else(|| broken("maxLength", &is_long, "is longer than"))
        }
        Value::Array(items) => {
            let count = items.len() as f64;
            broken("minItems", &|it| count < it, "has fewer items than")
                .or_else(|| broken("maxItems", &|it| count > it, "has more items than"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Checks a value for the one parameter `v`, and returns the problems as text.
    fn problems(schema: Value, value: Value) -> String {
        let verdict = validate(
            &json!({ "v": value }),
            &json!({ "properties": { "v": schema } }),
        );
        Vec::from_iter(verdict.problems.iter().map(Problem::to_string)).join("; ")
    }

    #[test]
    fn accepts_what_some_reading_allows() {
        let closed =
            |name: &str| json!({ "properties": { name: {} }, "additionalProperties": false });
        let needs = |property: Value| json!({ "properties": { "a": property }, "required": ["a"] });
        for (schema, value) in [
            (
                needs(json!({ "type": "string", "default": "png" })),
                json!({}),
            ),
            (needs(json!({ "type": ["string", "null"] })), json!({})),
            (needs(json!({})), json!({})),
            (
                json!({ "oneOf": [{ "type": "number" }, { "type": "integer" }] }),
                json!(1),
            ),
            (
                json!({ "allOf": [closed("a"), closed("b")] }),
                json!({ "a": 1, "b": 2 }),
            ),
            (json!({ "type": "integer" }), json!(5.0)),
            (json!({ "type": "float" }), json!(0.5)),
            (json!({ "type": "integer", "enum": ["1"] }), json!("1")),
            (
                json!({ "type": "integer", "minimum": 1, "default": 0 }),
                json!(0),
            ),
            (
                json!({ "type": ["string", "null"], "enum": ["a"] }),
                json!(null),
            ),
            (json!({ "minimum": 0, "exclusiveMinimum": true }), json!(5)),
            (json!({ "pattern": "^\\d+$" }), json!("٧")),
            (json!({ "enum": ["user-[redacted]"] }), json!("user-abc")),
            (json!({ "enum": [] }), json!("any")),
            (json!({ "$ref": "#/$defs/Gone" }), json!(1)),
            (
                json!({ "prefixItems": [{}], "items": { "type": "integer" } }),
                json!(["a", 1]),
            ),
        ] {
            assert_eq!(problems(schema.clone(), value), "", "{schema}");
        }
    }

    #[test]
    fn refuses_what_no_reading_allows() {
        let item = json!({ "properties": { "n": { "maximum": 3 } }, "required": ["k"] });
        for (schema, value, expected) in [
            (
                json!({ "type": "integer" }),
                json!(0.5),
                r#"`v` is not of type "integer""#,
            ),
            (
                json!({ "enum": ["a", "b"] }),
                json!("c"),
                r#"`v` is not one of "a", "b""#,
            ),
            (
                json!({ "minItems": 1 }),
                json!([]),
                "`v` has fewer items than 1",
            ),
            (
                json!({ "additionalProperties": false }),
                json!({ "x": 1 }),
                "Additional properties are not allowed ('x' was unexpected) in `v`",
            ),
            (
                json!({ "items": item }),
                json!([{ "n": 4 }]),
                r#""k" is a required property in `v.0`; `v.0.n` is greater than the maximum of 3"#,
            ),
            (
                json!({ "anyOf": [{ "type": "null" }, { "type": "string", "maxLength": 1 }] }),
                json!("一二"),
                "`v` is longer than 1",
            ),
        ] {
            assert_eq!(problems(schema, value), expected);
        }
    }

    #[test]
    fn leaves_a_schema_that_takes_too_long_to_the_server() {
        let branch = json!({ "type": "object", "properties": { "of": { "$ref": "#" } } });
        let schema = json!({ "anyOf": vec![branch; 8] });
        let nested = (0..30).fold(json!("typo"), |inner, _| json!({ "of": inner }));
        let verdict = validate(&nested, &schema);
        assert!(verdict.problems.is_empty() && verdict.has_doubts);
    }
}
