//! Works on JSON as text, which takes a fraction of the memory of a tree and keeps every digit.

use serde_json::Value;

use crate::base::limits;

/// Why valid JSON cannot become a tree of values.
#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("the message is nested deeper than 127 levels")]
    TooDeep,
    #[error(
        "the message has more than {} values, which is the limit",
        limits::VALUES_PER_TREE
    )]
    TooManyValues,
    #[error("{0}")]
    Unreadable(serde_json::Error),
}

/// Parses JSON into a tree, unless that would take too much memory.
pub fn parse_tree(json: &str) -> Result<Value, TreeError> {
    if json.len() > limits::VALUES_PER_TREE && count_values(json) > limits::VALUES_PER_TREE {
        return Err(TreeError::TooManyValues);
    }
    serde_json::from_str(json).map_err(|error| {
        if error.to_string().starts_with("recursion limit") {
            TreeError::TooDeep
        } else {
            TreeError::Unreadable(error)
        }
    })
}

fn count_values(json: &str) -> usize {
    let outside_strings = pieces(json).filter(|piece| !piece.starts_with('"'));
    let marks = outside_strings.flat_map(str::bytes);
    marks.filter(|byte| b",[{".contains(byte)).count()
}

/// Rewrites valid JSON without white space, and without `\u` escapes where none is needed.
pub fn compact(json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    for piece in pieces(json) {
        if !piece.starts_with('"') {
            compacted.extend(piece.split_ascii_whitespace());
        } else if piece.contains("\\u")
            && let Ok(string) = serde_json::from_str::<Value>(piece)
        {
            compacted += &string.to_string();
        } else {
            compacted += piece;
        }
    }
    compacted
}

/// Splits valid JSON into its strings, with their quotes, and the runs between them.
pub(super) fn pieces(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let length = match rest.as_bytes() {
            [] => return None,
            bytes @ [b'"', ..] => string_length(bytes),
            bytes => memchr::memchr(b'"', bytes).unwrap_or(bytes.len()),
        };
        let (piece, after) = rest.split_at(length);
        rest = after;
        Some(piece)
    })
}

/// Returns the length of the string at the start of `bytes`, with its quotes.
fn string_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(ahead) = bytes.get(at..)
        && let Some(found) = memchr::memchr2(b'"', b'\\', ahead)
    {
        if ahead[found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compacting_keeps_strings_and_every_digit() {
        let json = "{ \"a b\": [1180591620717411303424, 1.50],\n \"\\u4e2d\": \"x\\\\\\\" y\" }";
        assert_eq!(
            compact(json),
            r#"{"a b":[1180591620717411303424,1.50],"中":"x\\\" y"}"#
        );
    }

    #[test]
    fn a_tree_of_too_many_values_is_refused() {
        let commas = ",0".repeat(limits::VALUES_PER_TREE);
        assert!(matches!(
            parse_tree(&format!("[0{commas}]")),
            Err(TreeError::TooManyValues)
        ));
        assert!(parse_tree(&format!("\"{commas}\"")).is_ok());
    }
}
