//! Masks secrets in what a server lists, which is cached, stored and shown.
//!
//! A password can be a plain word, such as `postgres`. Masking that everywhere would break
//! identifiers and damage other servers' text, so a word is masked only in the listing of a server
//! that was given it, and there only in prose or where a value stands.

use std::borrow::Cow;

use serde_json::Value;

use crate::launch::{Launch, Target};
use crate::secrets::scrub_where;

/// The keys whose values calls depend on. They are never masked.
const NAMES: [&str; 4] = ["name", "required", "type", "$ref"];
/// The keys whose values a model or a client sends back.
const IDENTIFIERS: [&str; 6] = [
    "enum",
    "const",
    "default",
    "uri",
    "uriTemplate",
    "resourceUri",
];

/// Masks the listing of the server that was started with this launch.
#[derive(Clone, Copy)]
pub struct Masker<'a>(pub &'a Launch);

impl Masker<'_> {
    /// Masks a definition, and says whether that changed it.
    pub fn mask(self, definition: &mut Value) -> bool {
        self.mask_under("", definition)
    }

    fn mask_under(self, key: &str, value: &mut Value) -> bool {
        let mut is_changed = false;
        match value {
            Value::Object(fields) => {
                for (key, field) in fields {
                    is_changed |= self.mask_under(key, field);
                }
            }
            Value::Array(items) => {
                for item in items {
                    is_changed |= self.mask_under(key, item);
                }
            }
            Value::String(text) if !NAMES.contains(&key) => {
                if let Cow::Owned(masked) = self.mask_text(text, IDENTIFIERS.contains(&key)) {
                    is_changed = masked != *text;
                    *text = masked;
                }
            }
            _ => {}
        }
        is_changed
    }

    pub fn mask_text(self, text: &str, is_identifier: bool) -> Cow<'_, str> {
        scrub_where(text, |secret, before| {
            let is_word = secret.chars().all(|c| c.is_ascii_alphabetic());
            let stands_as_value = !is_identifier || before.ends_with([':', '=']);
            !is_word || (stands_as_value && self.was_given(secret))
        })
    }

    fn was_given(self, secret: &str) -> bool {
        match &self.0.target {
            Target::Local(local) => {
                let local = local.expose();
                let variables = local.env.values().chain(self.0.inherited.expose().values());
                variables.chain(&local.args).any(|it| it.contains(secret))
            }
            Target::Remote(remote) => {
                let remote = remote.expose();
                remote.url.as_str().contains(secret)
                    || remote.headers.iter().any(|(_, it)| it.contains(secret))
            }
        }
    }
}
