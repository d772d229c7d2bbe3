//! Small operations on text that users or servers wrote.

use std::borrow::Cow;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

/// Returns the first `count` characters.
pub fn head(text: &str, count: usize) -> &str {
    text.char_indices()
        .nth(count)
        .map_or(text, |(end, _)| &text[..end])
}

/// Folds `text` into one line of at most `count` characters and an ellipsis, so that it cannot pose
/// as further lines of a reply.
pub fn one_line(text: &str, count: usize) -> String {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty());
    let line = words.take(count + 1).collect::<Vec<_>>().join(" ");
    let kept = head(&line, count);
    if kept.len() < line.len() {
        format!("{}…", kept.trim_end())
    } else {
        line
    }
}

/// Drops what a terminal would act on rather than show.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(acts_on_terminal) {
        text.replace(acts_on_terminal, "").into()
    } else {
        text.into()
    }
}

fn acts_on_terminal(c: char) -> bool {
    let changes_direction = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    changes_direction || (c.is_control() && c != '\n' && c != '\t')
}

/// Writes the characters that do not show, or that reorder text, as JSON's `\uXXXX`, for text that
/// a user must judge.
pub fn escape_invisible(json: &str) -> String {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u{2800}]--[ \n\t\u{3000}]]")
            .expect("a fixed pattern")
    });
    let escape = |found: &regex::Captures<'_>| {
        String::from_iter(found[0].encode_utf16().map(|unit| format!("\\u{unit:04x}")))
    };
    INVISIBLE.replace_all(json, escape).into_owned()
}

/// Formats a number with its noun, as in `1 tool` and `2 tools`.
pub fn count(number: usize, noun: &str) -> String {
    let plural = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{plural}")
}

/// Formats a duration, as in `250 ms` and `1.5 s`.
pub fn duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    if millis < 1000 {
        return format!("{millis} ms");
    }
    let tenths = (duration.as_secs_f64() * 10.0).round();
    format!("{} s", tenths / 10.0)
}

/// Returns the `limit` candidates that are spelled most like `word`, nearest first.
pub fn nearest<'a>(
    word: &str,
    candidates: impl IntoIterator<Item = &'a str>,
    limit: usize,
) -> Vec<&'a str> {
    let word = head(word, 100).to_lowercase();
    let likeness = |candidate: &str| {
        strsim::normalized_levenshtein(&word, &head(candidate, 100).to_lowercase())
    };
    let mut scored: Vec<_> = candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored
        .into_iter()
        .take(limit)
        .map(|(_, candidate)| candidate)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_line_folds_breaks() {
        assert_eq!(one_line("a\n- [x::y]\r\n\tb\u{1b}", 50), "a - [x::y] b");
    }

    #[test]
    fn one_line_cuts_between_characters() {
        assert_eq!(one_line("读取文件内容", 4), "读取文件…");
    }

    #[test]
    fn printable_drops_what_a_terminal_acts_on() {
        assert_eq!(printable("a\u{1b}[2J\u{7}b\u{202e}\r\n"), "a[2Jb\n");
    }
}
