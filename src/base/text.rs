//! Small operations on text that users or servers wrote.

use std::borrow::Cow;
use std::time::Duration;

/// The first `count` characters.
pub fn head(text: &str, count: usize) -> &str {
    text.char_indices()
        .nth(count)
        .map_or(text, |(end, _)| &text[..end])
}

/// One line of at most `count` characters and an ellipsis, so that the text cannot pose as further lines of a reply.
pub fn one_line(text: &str, count: usize) -> String {
    let words = text
        .split(|c: char| c.is_whitespace() || c.is_control())
        .filter(|word| !word.is_empty());
    let line = words.take(count + 1).collect::<Vec<_>>().join(" ");
    match head(&line, count) {
        kept if kept.len() < line.len() => format!("{}…", kept.trim_end()),
        _ => line,
    }
}

/// Drops what a terminal would act on rather than show.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts = |c: char| {
        c.is_control() && c != '\n' && c != '\t'
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if text.contains(acts) {
        text.replace(acts, "").into()
    } else {
        text.into()
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        millis @ ..1000 => format!("{millis} ms"),
        _ => format!("{} s", (duration.as_secs_f64() * 10.0).round() / 10.0),
    }
}

/// The `limit` candidates that are spelled most like `word`, nearest first.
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
    fn one_line_folds_breaks_and_cuts_between_characters() {
        assert_eq!(one_line("a\n- [x::y]\r\n\tb\u{1b}", 50), "a - [x::y] b");
        assert_eq!(one_line("读取文件内容", 4), "读取文件…");
    }

    #[test]
    fn printable_drops_escapes_and_direction_overrides() {
        assert_eq!(printable("a\u{1b}[2J\u{7}b\u{202e}\r\n"), "a[2Jb\n");
    }
}
