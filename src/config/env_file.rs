//! An `envFile`, read as editors read one. A shell, and the dotenv crates, would cut a password at its `$`, drop the
//! quotes of a JSON value, and refuse a Windows path.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, PartialEq)]
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: String,
    /// It stood in single quotes, so it has no variables.
    pub is_literal: bool,
}

/// An error is the number of a line that is not `NAME=value`. The line itself may be a secret.
pub fn parse(text: &str) -> Result<Vec<Assignment<'_>>, usize> {
    static LINE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x) \A [\ \t]* (?:
              (?: export [\ \t]+ )? (?<name> [\w.-]+ ) [\ \t]* =
              (?: [\ \t]* '(?<single> [^']* )' | [\ \t]* "(?<double> (?: \\" | [^"] )* )" | (?<bare> [^\r\n]*? ) )
              (?: [\ \t]+ \# [^\r\n]* )?
            | \# [^\r\n]*
            )? [\ \t]* (?: \r\n | [\r\n] | \z )"#;
        Regex::new(pattern).expect("a fixed pattern")
    });
    let (mut assignments, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let number = || text[..text.len() - rest.len()].matches('\n').count() + 1;
        let line = LINE.captures(rest).ok_or_else(number)?;
        let part = |name| line.name(name).map(|it| it.as_str());
        let value = match (
            part("single"),
            part("double"),
            part("bare").unwrap_or_default().trim(),
        ) {
            (Some(quoted), ..) => quoted.to_owned(),
            (_, Some(quoted), _) => quoted.replace(r"\n", "\n").replace(r#"\""#, "\""),
            // Its quote does not end the value.
            (.., bare) if bare.starts_with(['"', '\'']) => return Err(number()),
            (.., bare) => bare.to_owned(),
        };
        let (value, is_literal) = (value.replace("\r\n", "\n"), part("single").is_some());
        assignments.extend(part("name").map(|name| Assignment {
            name,
            value,
            is_literal,
        }));
        rest = &rest[line[0].len()..];
    }
    Ok(assignments)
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
            let values = Vec::from_iter(
                parse(&text)
                    .unwrap()
                    .into_iter()
                    .map(|it| (it.name, it.value)),
            );
            assert_eq!(values, [("A", read.into()), ("B", "1".into())], "{written}");
        }
    }

    #[test]
    fn a_line_that_sets_nothing_is_named() {
        assert_eq!(parse("A=1\n\nB: 2\n"), Err(3));
        assert_eq!(parse("A=1\nB=\"open\n"), Err(2));
    }
}
