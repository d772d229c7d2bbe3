//! Says in a line what a long result holds: the outline of JSON, or the last lines of text.

use std::fmt;

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use crate::base::text;

const MAX_CHARS: usize = 600;
const MAX_DEPTH: usize = 5;
const MAX_KEYS: usize = 24;
const LAST_LINES: usize = 3;
const LINE_CHARS: usize = 160;

/// Describes a result. `json` is the part of `whole` that may be JSON.
pub fn describe(whole: &str, json: &str) -> String {
    if let Some(paths) = paths_in(json) {
        return format!("It is JSON with {paths}");
    }
    let lines = whole.lines().rev().filter(|line| !line.trim().is_empty());
    let mut last = Vec::from_iter(lines.take(LAST_LINES).map(end_of));
    last.reverse();
    let count = text::count(whole.lines().count(), "line");
    format!("It has {count}, and ends:\n{}", last.join("\n"))
}

fn end_of(line: &str) -> String {
    match line.char_indices().nth_back(LINE_CHARS) {
        Some((start, _)) => format!("…{}", &line[start..]),
        None => line.to_owned(),
    }
}

/// Lists the objects and lists in JSON by their jq paths, as in `.rows: 90 items; .rows[]: id,
/// name`.
fn paths_in(json: &str) -> Option<String> {
    let mut parts = Vec::new();
    let mut parser = serde_json::Deserializer::from_str(json);
    let root = Part {
        path: String::new(),
        depth: 0,
        parts: &mut parts,
    };
    root.deserialize(&mut parser).ok()?;
    parser.end().ok()?;
    parts.sort_by_key(|(depth, _)| *depth);
    let parts = Vec::from_iter(parts.into_iter().map(|(_, part)| part));
    (!parts.is_empty()).then(|| text::one_line(&parts.join("; "), MAX_CHARS))
}

/// Reads one value without keeping it, and describes it if it is an object or a list.
struct Part<'a> {
    path: String,
    depth: usize,
    /// Each description so far, with its depth.
    parts: &'a mut Vec<(usize, String)>,
}

impl Part<'_> {
    fn inner(&mut self, step: &str) -> Part<'_> {
        Part {
            path: format!("{}{step}", self.path),
            depth: self.depth + 1,
            parts: self.parts,
        }
    }

    fn finish(self, description: &str) {
        let dot = if self.path.starts_with('.') { "" } else { "." };
        let part = format!("{dot}{}: {description}", self.path);
        self.parts.push((self.depth, part));
    }
}

impl<'de> DeserializeSeed<'de> for Part<'_> {
    type Value = ();

    fn deserialize<D: serde::Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        if self.depth > MAX_DEPTH || self.parts.len() > MAX_CHARS {
            return parser.deserialize_ignored_any(IgnoredAny).map(drop);
        }
        parser.deserialize_any(self)
    }
}

/// Implements the visits of values that need no description.
macro_rules! skip {
    ($($visit:ident: $kind:ty),*) => {
        $(fn $visit<E>(self, _: $kind) -> Result<(), E> {
            Ok(())
        })*
    };
}

impl<'de> Visitor<'de> for Part<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    skip!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<(), A::Error> {
        let mut count = usize::from(items.next_element_seed(self.inner("[]"))?.is_some());
        while count > 0 && items.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        self.finish(&text::count(count, "item"));
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<(), A::Error> {
        let mut keys = Vec::new();
        let mut others = 0;
        while let Some(key) = fields.next_key::<String>()? {
            if keys.len() == MAX_KEYS {
                fields.next_value::<IgnoredAny>()?;
                others += 1;
                continue;
            }
            let mut key = text::one_line(&key, 60);
            if !key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                key = serde_json::Value::from(key).to_string();
            }
            fields.next_value_seed(self.inner(&format!(".{key}")))?;
            keys.push(key);
        }
        if others > 0 {
            keys.push(format!("{others} more"));
        }
        if !keys.is_empty() {
            self.finish(&keys.join(", "));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_outlined_by_its_paths() {
        let json = r#"{"total":2,"the rows":[{"id":1,"tags":[]},{"id":2}]}"#;
        assert_eq!(
            describe(json, json),
            r#"It is JSON with .: total, "the rows"; ."the rows": 2 items; ."the rows"[]: id, tags; ."the rows"[].tags: 0 items"#
        );
    }

    #[test]
    fn text_is_described_by_its_last_lines() {
        let log = "[1] a\n[2] b\n[3] c\n[4] 失败\n\n";
        assert_eq!(
            describe(log, log),
            "It has 5 lines, and ends:\n[2] b\n[3] c\n[4] 失败"
        );
    }
}
