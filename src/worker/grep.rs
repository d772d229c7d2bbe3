//! Finds the lines of a text that match a regular expression.

use serde::{Deserialize, Serialize};

use crate::base::text;

/// How much of a very long line is shown on either side of a match.
const AROUND_MATCH_BYTES: usize = 200;

#[derive(Debug, thiserror::Error)]
#[error("it is not a regular expression: {0}")]
pub(super) struct BadPattern(#[from] regex::Error);

/// A page of matching lines.
#[derive(Debug, Serialize, Deserialize)]
pub struct Matches {
    /// Each ends in a line break.
    pub lines: String,
    /// The offset in characters of the first match that did not fit, if there is one.
    pub next_offset: Option<usize>,
}

/// Collects the lines that match, from the byte `at` on, up to `limit` characters.
pub(super) fn matching_lines(
    whole: &str,
    pattern: &str,
    mut at: usize,
    limit: usize,
) -> Result<Matches, BadPattern> {
    let regex = regex::RegexBuilder::new(pattern)
        .multi_line(true)
        .crlf(true)
        .build()?;
    let mut lines = String::new();
    let mut chars = 0;
    while let Some(found) = regex.find_at(whole, at).filter(|_| at < whole.len()) {
        let earliest =
            whole.ceil_char_boundary(found.start().saturating_sub(AROUND_MATCH_BYTES).max(at));
        let from = whole[earliest..found.start()]
            .rfind('\n')
            .map_or(earliest, |end| earliest + end + 1);
        let latest = whole.ceil_char_boundary(found.end() + AROUND_MATCH_BYTES);
        let to = whole[found.end()..latest]
            .find('\n')
            .map_or(latest, |end| found.end() + end + 1);
        let line = text::head(whole[from..to].trim_end_matches(['\r', '\n']), limit);
        chars += line.chars().count() + 1;
        if chars > limit && !lines.is_empty() {
            let next_offset = Some(whole[..from].chars().count());
            return Ok(Matches { lines, next_offset });
        }
        lines.extend([line, "\n"]);
        at = to;
    }
    Ok(Matches {
        lines,
        next_offset: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn anchors_work_with_either_line_ending() {
        let whole = String::from_iter((0..1000).map(|number| format!("row {number}\r\n")));
        let matches = matching_lines(&whole, "^row 9?99$", 0, 50).unwrap();
        assert_eq!(matches.lines, "row 99\nrow 999\n");
        assert_eq!(matches.next_offset, None);
    }

    #[test]
    fn a_full_page_says_where_the_next_match_is() {
        let matches = matching_lines("数据 1\nother\n数据 2\n", "数据", 0, 6).unwrap();
        assert_eq!(matches.lines, "数据 1\n");
        assert_eq!(matches.next_offset, Some(11));
    }
}
