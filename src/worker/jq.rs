//! Runs a jq filter over JSON.

use jaq_core::load::{self, Arena, File, Loader};
use jaq_core::{Compiler, Ctx, Vars, data};
use jaq_json::Val;

use crate::base::{limits, text};

#[derive(Debug, thiserror::Error)]
pub(super) enum JqError {
    #[error("the result is not JSON; filter its lines with a regular expression")]
    NotJson,
    #[error("it is not valid at `{0}`")]
    Syntax(String),
    #[error("`{0}` is not defined")]
    Undefined(String),
    #[error("{0}")]
    Failed(String),
    #[error("it gave more than {} MiB", limits::MESSAGE_BYTES >> 20)]
    TooLarge,
}

/// Runs `code` on each JSON value in `input`, and writes each output on a line, as `jq -rc` does.
pub(super) fn run(code: &str, input: &str) -> Result<String, JqError> {
    let definitions = jaq_core::defs()
        .chain(jaq_std::defs())
        .chain(jaq_json::defs());
    let functions = jaq_core::funs()
        .chain(jaq_std::funs())
        .chain(jaq_json::funs());
    let arena = Arena::default();
    let modules = Loader::new(definitions)
        .load(&arena, File { code, path: () })
        .map_err(|errors| JqError::Syntax(place_of(&errors, code)))?;
    let filter = Compiler::default()
        .with_funs(functions)
        .compile(modules)
        .map_err(|errors| {
            let first = errors.iter().flat_map(|(_, all)| all).next();
            JqError::Undefined(first.map_or(code, |(name, _)| name).to_owned())
        })?;

    let mut lines = String::new();
    for value in jaq_json::read::parse_many(input.as_bytes()) {
        let value = value.map_err(|_| JqError::NotJson)?;
        let context = Ctx::<data::JustLut<Val>>::new(&filter.lut, Vars::new([]));
        for output in filter.id.run((context, value)) {
            match output.map_err(jaq_core::Exn::get_err) {
                Ok(Val::TStr(string)) => lines += &String::from_utf8_lossy(&string),
                Ok(other) => lines += &other.to_string(),
                Err(Ok(error)) => return Err(JqError::Failed(abridged(&error.to_string()))),
                Err(Err(_halt)) => return Ok(lines),
            }
            lines.push('\n');
            if lines.len() > limits::MESSAGE_BYTES {
                return Err(JqError::TooLarge);
            }
        }
    }
    Ok(lines)
}

/// Returns the code from the first fault on.
fn place_of(errors: &load::Errors<&str, ()>, code: &str) -> String {
    let place = errors.first().and_then(|(_, error)| match error {
        load::Error::Lex(all) => all.first().map(|(_, place)| *place),
        load::Error::Parse(all) => all.first().map(|(_, place)| *place),
        load::Error::Io(_) => None,
    });
    text::one_line(place.filter(|it| !it.is_empty()).unwrap_or(code), 80)
}

/// Leaves out the middle of a message, which may quote the whole input.
fn abridged(message: &str) -> String {
    let start = text::head(message, 120);
    match message[start.len()..].char_indices().nth_back(80) {
        Some((end, _)) => format!("{start}…{}", &message[start.len() + end..]),
        None => message.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROWS: &str = r#"[{"id":1180591620717411303424,"name":"数据"},{"id":2,"name":"b"}]"#;

    #[test]
    fn strings_come_bare_and_the_rest_as_compact_json() {
        assert_eq!(
            run(".[0] | .name, {id}", ROWS).unwrap(),
            "数据\n{\"id\":1180591620717411303424}\n"
        );
    }

    #[test]
    fn each_line_of_json_is_an_input() {
        assert_eq!(run(".a", "{\"a\":1}\n{\"a\":2}\n").unwrap(), "1\n2\n");
    }

    #[test]
    fn each_kind_of_fault_is_named() {
        for (code, input, part) in [
            (".[", ROWS, "not valid"),
            ("nosuch", ROWS, "`nosuch` is not defined"),
            (".name", ROWS, "cannot index"),
            (".", "plain words", "not JSON"),
        ] {
            let message = run(code, input).unwrap_err().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}
