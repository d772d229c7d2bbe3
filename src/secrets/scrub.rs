//! Masks every secret that this process has learned.
//!
//! The set is process-wide and only grows: a log line or a server's stderr may hold any secret,
//! also one that has since been replaced.

use std::borrow::Cow;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use serde_json::Value;

use crate::base::Cause;

/// What is shown in place of a secret.
pub const MASK: &str = "[redacted]";
/// Masking anything shorter would mask ordinary text, and so give the value away.
const MIN_SECRET_BYTES: usize = 4;
/// A line of a secret is masked by itself only if it is this long.
const MIN_LINE_BYTES: usize = 8;

/// Every form of every secret.
static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
/// Finds what is in [`KNOWN`]. It is replaced whole, so that scrubbing takes no lock.
static MATCHER: ArcSwapOption<AhoCorasick> = ArcSwapOption::const_empty();

/// Has `secret` masked from now on: as it is, as JSON and URLs escape it, and line by line.
pub fn conceal(secret: &str) {
    if secret.len() < MIN_SECRET_BYTES {
        return;
    }
    let forms = forms_of(secret);
    let mut known = KNOWN.lock();
    let count_before = known.len();
    known.extend(forms);
    if known.len() == count_before {
        return;
    }
    let matcher = AhoCorasick::builder()
        .match_kind(MatchKind::LeftmostLongest)
        .build(known.iter());
    if let Ok(matcher) = matcher {
        MATCHER.store(Some(matcher.into()));
    }
}

/// Returns the forms in which `secret` may turn up in text.
fn forms_of(secret: &str) -> Vec<String> {
    let quoted = Value::from(secret).to_string();
    let in_json = quoted[1..quoted.len() - 1].to_owned();
    let in_url = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let mut forms = vec![secret.to_owned(), in_json, in_url];
    for line in secret.lines().map(str::trim) {
        if line.len() >= MIN_LINE_BYTES {
            forms.push(line.to_owned());
        }
    }
    forms
}

/// Replaces each concealed secret in `text` with [`MASK`].
pub fn scrub(text: &str) -> Cow<'_, str> {
    scrub_where(text, |_, _| true)
}

/// Replaces the secrets for which `is_masked` holds, given each and the text before it.
pub fn scrub_where(text: &str, is_masked: impl Fn(&str, &str) -> bool) -> Cow<'_, str> {
    match &*MATCHER.load() {
        Some(matcher) if matcher.is_match(text) => {
            let mut scrubbed = String::new();
            matcher.replace_all_with(text, &mut scrubbed, |_, secret, before| {
                before.push_str(if is_masked(secret, before) {
                    MASK
                } else {
                    secret
                });
                true
            });
            scrubbed.into()
        }
        _ => text.into(),
    }
}

/// Returns the concealed secrets that stand in `text`.
pub fn find_secrets(text: &str) -> BTreeSet<String> {
    let matcher = MATCHER.load();
    let found = matcher.iter().flat_map(|matcher| matcher.find_iter(text));
    found.map(|it| text[it.range()].to_owned()).collect()
}

/// Masks the known secrets in each value of a cause.
pub fn scrub_cause(cause: Cause) -> Cause {
    cause.with_values(|value| scrub(value).into_owned())
}

/// Scrubs every string in `value`, but not the keys of its objects.
pub fn scrub_json(value: &mut Value) {
    match value {
        Value::String(text) => {
            if let Cow::Owned(clean) = scrub(text) {
                *text = clean;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(scrub_json),
        Value::Object(fields) => fields.values_mut().for_each(scrub_json),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECRET: &str = "k\"ey/one-7f3a\nsecond-line-91bc";

    #[test]
    fn masks_a_secret_as_json_escapes_it() {
        conceal(SECRET);
        let scrubbed = scrub(r#"{"t":"k\"ey/one-7f3a\nsecond-line-91bc"}"#);
        assert_eq!(scrubbed, r#"{"t":"[redacted]"}"#);
    }

    #[test]
    fn masks_a_secret_as_a_url_escapes_it() {
        conceal(SECRET);
        let scrubbed = scrub("?t=k%22ey%2Fone-7f3a%0Asecond-line-91bc&u=1");
        assert_eq!(scrubbed, "?t=[redacted]&u=1");
    }

    #[test]
    fn masks_a_single_line_of_a_secret() {
        conceal(SECRET);
        assert_eq!(scrub("stderr: second-line-91bc"), "stderr: [redacted]");
    }
}
