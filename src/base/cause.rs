//! Why something failed, as data that a page can put into its reader's language.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Some phrases, which are read one after the other. There may be none.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Cause(Vec<Phrase>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct Phrase {
    /// Its English words, with a `{name}` for each value. `http/assets/chinese.js` has each form.
    form: String,
    values: BTreeMap<String, String>,
}

/// Makes a [`Cause`] of one phrase: `cause!("{name} exited ({status})", name, status = 3)`.
macro_rules! cause {
    (@value $name:ident) => { $name };
    (@value $name:ident $value:expr) => { $value };
    ($form:literal $(, $name:ident $(= $value:expr)?)* $(,)?) => {
        $crate::base::Cause::new($form, vec![
            $((stringify!($name), $crate::base::cause!(@value $name $($value)?).to_string())),*
        ])
    };
}
pub(crate) use cause;

impl Cause {
    pub fn new(form: &str, values: Vec<(&str, String)>) -> Self {
        let values = values
            .into_iter()
            .map(|(name, value)| (name.to_owned(), value));
        Self(vec![Phrase {
            form: form.to_owned(),
            values: values.collect(),
        }])
    }

    /// Quotes words that are not the router's own, such as a server's or the system's.
    pub fn quoting(text: impl Display) -> Self {
        cause!("{text}", text)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Goes on with `rest`, which brings its own punctuation.
    pub fn and(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    /// Adds another sentence.
    pub fn then(self, next: Self) -> Self {
        if self.is_empty() {
            next
        } else {
            self.and(cause!(". ")).and(next)
        }
    }

    /// Adds a colon and the reason.
    pub fn because(self, reason: Self) -> Self {
        self.and(cause!(": ")).and(reason)
    }

    /// Rewrites each value, as to scrub or to shorten it.
    pub fn with_values(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        for value in self.0.iter_mut().flat_map(|it| it.values.values_mut()) {
            *value = rewrite(value);
        }
        self
    }
}

impl Display for Cause {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Phrase { form, values } in &self.0 {
            for piece in form.split_inclusive('}') {
                let named = piece.strip_suffix('}').and_then(|it| it.rsplit_once('{'));
                match named.and_then(|(words, name)| Some((words, values.get(name)?))) {
                    Some((words, value)) => write!(formatter, "{words}{value}")?,
                    None => formatter.write_str(piece)?,
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_names_of_values_are_replaced() {
        let path = "{line}";
        let place = cause!("{path}:{line}", path, line = 3);
        let cause = place.because(cause!("write {} or { … }, not ${input}"));
        assert_eq!(
            cause.to_string(),
            "{line}:3: write {} or { … }, not ${input}"
        );
    }
}
