//! Why something failed, as data that a page can put into its reader's language.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Some sentences. There may be none.
#[derive(
    Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub struct Cause(Vec<Sentence>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
struct Sentence {
    /// Its English words, with a `{name}` for each value. `http/assets/chinese.js` has each form.
    form: String,
    values: BTreeMap<String, String>,
}

/// Makes a [`Cause`] of one sentence: `cause!("it exited ({status})", status = 3)`.
macro_rules! cause {
    ($form:literal $(, $name:ident = $value:expr)* $(,)?) => {
        $crate::base::Cause::new($form, &[$((stringify!($name), $value.to_string())),*])
    };
}
pub(crate) use cause;

impl Cause {
    pub fn new(form: &str, values: &[(&str, String)]) -> Self {
        let values = values
            .iter()
            .map(|(name, value)| ((*name).to_owned(), value.clone()));
        Self(vec![Sentence {
            form: form.to_owned(),
            values: values.collect(),
        }])
    }

    /// Quotes words that are not the router's own, such as a server's or the system's.
    pub fn quoting(text: impl Display) -> Self {
        cause!("{text}", text = text)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn then(mut self, next: Self) -> Self {
        self.0.extend(next.0);
        self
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
        for (at, sentence) in self.0.iter().enumerate() {
            formatter.write_str(if at > 0 { ". " } else { "" })?;
            for piece in sentence
                .form
                .split(['{', '}'])
                .zip([false, true].into_iter().cycle())
            {
                formatter.write_str(match piece {
                    (name, true) => sentence.values.get(name).map_or(name, String::as_str),
                    (words, false) => words,
                })?;
            }
        }
        Ok(())
    }
}
