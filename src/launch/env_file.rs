//! Parses an `envFile` as editors do.
//!
//! A shell, and the dotenv crates, would cut a password at its `$`, drop the quotes of a JSON
//! value, and refuse a Windows path.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// One line at the start of the text: an assignment, a comment or a blank.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x) \A [\ \t]* (?:
          (?: export [\ \t]+ )? (?<name> [\w.-]+ ) [\ \t]* =
          (?: [\ \t]* '(?<single> [^']* )'
            | [\ \t]* "(?<double> (?: \\" | [^"] )* )"
            | (?<bare> [^\r\n]*? ) )
          (?: [\ \t]+ \# [^\r\n]* )?
        | \# [^\r\n]*
        )? [\ \t]* (?: \r\n | [\r\n] | \z )"#;
    Regex::new(pattern).expect("a fixed pattern")
});

/// One `NAME=value`. It has no `Debug`, since the value may be a credential.
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: String,
    /// It stood in single quotes, so it has no variables.
    pub is_literal: bool,
}

/// Returns the assignments in `text`, in order.
///
/// An error is only the number of a line that is not `NAME=value`, as the line may be a secret.
pub fn parse(text: &str) -> Result<Vec<Assignment<'_>>, usize> {
    let mut assignments = Vec::new();
    let mut offset = 0;
    while offset < text.len() {
        let line_number = || text[..offset].matches('\n').count() + 1;
        let line = LINE.captures(&text[offset..]).ok_or_else(line_number)?;
        if let Some(name) = line.name("name") {
            let value = unquoted_value(&line).ok_or_else(line_number)?;
            assignments.push(Assignment {
                name: name.as_str(),
                value: value.replace("\r\n", "\n"),
                is_literal: line.name("single").is_some(),
            });
        }
        offset += line[0].len();
    }
    Ok(assignments)
}

/// Returns the value of a match of [`LINE`], or `None` if it opens a quote that does not end it.
fn unquoted_value(line: &Captures<'_>) -> Option<String> {
    if let Some(quoted) = line.name("single") {
        return Some(quoted.as_str().to_owned());
    }
    if let Some(quoted) = line.name("double") {
        return Some(quoted.as_str().replace(r"\n", "\n").replace(r#"\""#, "\""));
    }
    let bare = line.name("bare")?.as_str().trim();
    if bare.starts_with(['"', '\'']) {
        return None;
    }
    Some(bare.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_as_it_is_written() {
        for (written, read) in [
            ("abc$def", "abc$def"),
            (r#"{"a":"b"}"#, r#"{"a":"b"}"#),
            (r#""pa$word""#, "pa$word"),
            (r#""C:\Users\me\""#, r"C:\Users\me\"),
            (r"C:\new\x", r"C:\new\x"),
            (" Bearer it's  # a comment", "Bearer it's"),
            ("#fff", "#fff"),
            (" # none", ""),
            (r#""a # \"b\"\nc" # d"#, "a # \"b\"\nc"),
            ("'two\r\nlines\\n'", "two\nlines\\n"),
        ] {
            let text = format!("# first\r\n\r\nexport A={written}\r\nB=1");
            let assignments = parse(&text).unwrap().into_iter();
            let values: Vec<_> = assignments.map(|it| (it.name, it.value)).collect();
            assert_eq!(values, [("A", read.into()), ("B", "1".into())], "{written}");
        }
    }

    #[test]
    fn a_line_that_sets_nothing_is_named() {
        assert_eq!(parse("A=1\n\nB: 2\n").err(), Some(3));
        assert_eq!(parse("A=1\nB=\"open\n").err(), Some(2));
    }
}
