//! Masks every secret that this process has learned.
//!
//! The set is process-wide and only grows: a log line or a server's stderr may hold any secret, also one that has
//! since been replaced.

use std::borrow::Cow;
use std::collections::BTreeSet;

use aho_corasick::{AhoCorasick, MatchKind};
use arc_swap::ArcSwapOption;
use parking_lot::Mutex;
use serde_json::Value;

pub const MASK: &str = "[redacted]";
/// Masking anything shorter would mask ordinary text, and so give the value away.
const SHORTEST: usize = 4;

static KNOWN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
static MATCHER: ArcSwapOption<AhoCorasick> = ArcSwapOption::const_empty();

/// From now on `secret` is masked: as it is, as JSON and URLs escape it, and line by line.
pub fn conceal(secret: &str) {
    let quoted = Value::from(secret).to_string();
    let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
    let long_lines = secret.lines().map(str::trim).filter(|line| line.len() >= 8);
    let forms = [secret, &quoted[1..quoted.len() - 1], &in_url]
        .into_iter()
        .chain(long_lines);
    let mut known = KNOWN.lock();
    let before = known.len();
    if secret.len() >= SHORTEST {
        known.extend(forms.map(str::to_owned));
    }
    if known.len() > before
        && let Ok(matcher) = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostLongest)
            .build(known.iter())
    {
        MATCHER.store(Some(matcher.into()));
    }
}

pub fn scrub(text: &str) -> Cow<'_, str> {
    match &*MATCHER.load() {
        Some(matcher) if matcher.is_match(text) => matcher
            .replace_all(text, &vec![MASK; matcher.patterns_len()])
            .into(),
        _ => text.into(),
    }
}

/// Scrubs every string in `value`.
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

    #[test]
    fn masks_escaped_forms_and_single_lines() {
        conceal("k\"ey/one-7f3a\nsecond-line-91bc");
        assert_eq!(
            scrub(r#"{"t":"k\"ey/one-7f3a\nsecond-line-91bc"}"#),
            r#"{"t":"[redacted]"}"#
        );
        assert_eq!(
            scrub("?t=k%22ey%2Fone-7f3a%0Asecond-line-91bc&u=1"),
            "?t=[redacted]&u=1"
        );
        assert_eq!(scrub("stderr: second-line-91bc"), "stderr: [redacted]");
    }
}
