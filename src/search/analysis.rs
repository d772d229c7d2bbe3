//! Text to the terms that the keyword index holds.

use std::hash::{DefaultHasher, Hash, Hasher};

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// A stem's hash. Never stored, so it may differ between builds.
pub type Term = u64;

/// Sorted.
const STOP_WORDS: [&str; 62] = [
    "a", "about", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by", "can",
    "could", "do", "does", "for", "from", "had", "has", "have", "how", "i", "if", "in", "into",
    "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "s", "should", "so", "some",
    "t", "than", "that", "the", "their", "them", "then", "there", "these", "this", "those", "to",
    "us", "was", "we", "were", "will", "with", "would", "you", "your",
];

pub fn term(stem: &str) -> Term {
    let mut hasher = DefaultHasher::new();
    stem.hash(&mut hasher);
    hasher.finish()
}

/// Scripts that put no space between words.
pub fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{0e00}'..='\u{0eff}' | '\u{3040}'..='\u{30ff}' | '\u{3400}'..='\u{9fff}'
        | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3134f}')
}

fn is_latin(c: char) -> bool {
    c < '\u{250}' || ('\u{1e00}'..='\u{1eff}').contains(&c)
}

/// Folds full-width forms and the like, which Chinese input methods produce.
pub fn normalised(text: &str) -> String {
    if text.is_ascii() {
        text.to_owned()
    } else {
        text.nfkc().collect()
    }
}

/// Whether another script carries the query, as opposed to a name quoted in an English one.
pub fn is_in_other_script(text: &str) -> bool {
    let other_letters = text
        .chars()
        .filter(|&c| c.is_alphabetic() && !is_latin(c))
        .count();
    let latin_words = text
        .split(|c: char| !(c.is_alphanumeric() && is_latin(c) || c == '_'))
        .filter(|word| !word.is_empty());
    other_letters > 0 && other_letters >= latin_words.count()
}

/// `appTableRecord` and `app_table_record` as "app table record".
pub fn spaced(identifier: &str) -> String {
    identifier.to_snake_case().replace('_', " ")
}

/// Gives `each` every word of normalised text in lower case. Unspaced scripts give each pair of characters.
pub fn words(text: &str, mut each: impl FnMut(&str)) {
    let mut rest = text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        let unspaced = rest[start..].starts_with(is_unspaced);
        let length =
            rest[start..].find(|c: char| !c.is_alphanumeric() || is_unspaced(c) != unspaced);
        let run;
        (run, rest) = rest[start..].split_at(length.unwrap_or(rest.len() - start));
        if unspaced {
            let bounds: Vec<_> = run
                .char_indices()
                .map(|(at, _)| at)
                .chain([run.len()])
                .collect();
            bounds
                .windows(bounds.len().min(3))
                .for_each(|pair| each(&run[pair[0]..pair[pair.len() - 1]]));
        } else if run.contains(char::is_uppercase) {
            let parts = run.to_snake_case();
            parts.split('_').for_each(&mut each);
            // `GitHub` is also the word `github`.
            if parts.matches('_').count() == 1 {
                each(&run.to_lowercase());
            }
        } else {
            each(run);
        }
    }
}

/// `None` for a stop word.
pub fn stem(word: &str) -> Option<std::borrow::Cow<'_, str>> {
    STOP_WORDS
        .binary_search(&word)
        .is_err()
        .then(|| Stemmer::create(Algorithm::English).stem(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stems(text: &str) -> String {
        let mut stems = Vec::new();
        words(&normalised(text), |word| {
            stems.extend(stem(word).map(|stem| stem.into_owned()))
        });
        stems.join(" ")
    }

    #[test]
    fn splits_identifiers_and_pairs_chinese() {
        assert!(STOP_WORDS.is_sorted());
        assert_eq!(
            stems("appTableRecords of the GitHub API"),
            "app tabl record git hub github api"
        );
        assert_eq!(stems("读取文件ＰＤＦ，删"), "读取 取文 文件 pdf 删");
    }

    #[test]
    fn a_quoted_name_does_not_change_a_querys_language() {
        assert!(is_in_other_script("查看 git 日志") && is_in_other_script("найти файл"));
        assert!(!is_in_other_script("get the weather in 北京") && !is_in_other_script("café"));
    }
}
