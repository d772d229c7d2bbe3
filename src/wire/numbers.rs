//! Carries numbers that are too long for a tree of values past a step that needs one.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Number, Value};

use super::json_text::pieces;

/// A number with fewer digits survives as it is.
const EXACT_DIGITS: usize = 16;

static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?").expect("a fixed pattern")
});

#[derive(Debug, thiserror::Error)]
#[error("some numbers are too long to be told apart. Send them as strings")]
pub struct AmbiguousNumbers;

/// The numbers of some JSON that a tree would round: by the rounded form, how each was written.
#[derive(Default)]
pub struct LongNumbers(BTreeMap<String, Vec<String>>);

impl LongNumbers {
    /// Finds them, in strings too, since a string may be decoded as JSON.
    pub fn of(json: &str) -> Self {
        let mut found = Self::default();
        let runs = json
            .as_bytes()
            .split(|byte| !matches!(byte, b'0'..=b'9' | b'.'));
        if runs.into_iter().all(|run| run.len() < EXACT_DIGITS) {
            return found;
        }
        let numbers = NUMBER.find_iter(json).map(|number| number.as_str());
        for written in numbers.filter(|number| number.len() >= EXACT_DIGITS) {
            if let Ok(parsed) = written.parse::<Number>()
                && let rounded = parsed.to_string()
                && rounded != written
            {
                found.0.entry(rounded).or_default().push(written.to_owned());
            }
        }
        found
    }

    /// Returns them as they were written, those that round alike in their own order.
    pub fn in_order(self) -> Vec<String> {
        self.0.into_values().flatten().collect()
    }

    /// Writes a tree that was made from that JSON, with each number as it was written.
    pub fn restore(&self, tree: &Value) -> Result<Box<RawValue>, AmbiguousNumbers> {
        let json = to_raw_value(tree).unwrap_or_default();
        if self.0.is_empty() {
            return Ok(json);
        }
        let mut seen = HashMap::<&str, usize>::new();
        let mut restore = |number: &Captures<'_>| {
            let Some((rounded, written)) = self.0.get_key_value(&number[0]) else {
                return number[0].to_owned();
            };
            let count = seen.entry(rounded).or_default();
            *count += 1;
            written[(*count - 1) % written.len()].clone()
        };
        let mut restored = String::new();
        for piece in pieces(json.get()) {
            if piece.starts_with('"') {
                restored += piece;
            } else {
                restored += &NUMBER.replace_all(piece, &mut restore);
            }
        }
        // Numbers that round alike are matched by their order, which needs all of them.
        for (rounded, count) in seen {
            let written = &self.0[rounded];
            if count != written.len() && written.iter().any(|it| *it != written[0]) {
                return Err(AmbiguousNumbers);
            }
        }
        Ok(RawValue::from_string(restored).unwrap_or(json))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn through_a_tree(json: &str) -> Result<String, AmbiguousNumbers> {
        let restored = LongNumbers::of(json).restore(&serde_json::from_str(json).unwrap())?;
        Ok(restored.get().to_owned())
    }

    #[test]
    fn every_digit_survives() {
        for json in [
            r#"{"wei":1234567890123456789012,"small":1.5}"#,
            r#"[1234567890123456789012,1234567890123456789013,-1234567890123456789014]"#,
            r#"{"price":0.12345678901234567890123,"id":"1234567890123456789012"}"#,
            r#"{"largest":18446744073709551615}"#,
        ] {
            assert_eq!(through_a_tree(json).unwrap(), json);
        }
    }

    #[test]
    fn a_number_that_could_be_either_of_two_is_refused() {
        let json = r#"["1234567890123456789012",1234567890123456789013]"#;
        assert!(through_a_tree(json).is_err());
    }
}
