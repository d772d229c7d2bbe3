//! Turns text into the terms that the keyword index holds.

use std::borrow::Cow;
use std::hash::{DefaultHasher, Hash, Hasher};

use heck::ToSnakeCase;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;

/// A stem's hash. Never stored, so it may differ between builds.
pub type Term = u64;

/// Words too common to index. Must stay sorted, for binary search.
const STOP_WORDS: [&str; 62] = [
    "a", "about", "am", "an", "and", "any", "are", "as", "at", "be", "been", "but", "by", "can",
    "could", "do", "does", "for", "from", "had", "has", "have", "how", "i", "if", "in", "into",
    "is", "it", "its", "me", "my", "of", "on", "or", "our", "please", "s", "should", "so", "some",
    "t", "than", "that", "the", "their", "them", "then", "there", "these", "this", "those", "to",
    "us", "was", "we", "were", "will", "with", "would", "you", "your",
];

/// Hashes a string as it is, without stemming.
pub fn term(stem: &str) -> Term {
    let mut hasher = DefaultHasher::new();
    stem.hash(&mut hasher);
    hasher.finish()
}

/// Gives the English stem of a word in lower case, or `None` for a stop word.
pub fn stem(word: &str) -> Option<Cow<'_, str>> {
    if STOP_WORDS.binary_search(&word).is_ok() {
        return None;
    }
    Some(Stemmer::create(Algorithm::English).stem(word))
}

/// Gives the term under which a word in lower case is indexed, or `None` for a stop word.
pub fn stemmed_term(word: &str) -> Option<Term> {
    stem(word).map(|stem| term(&stem))
}

/// Whether `c` is of a script that is indexed without regard to spaces.
pub fn is_unspaced(c: char) -> bool {
    matches!(
        c,
        '\u{0e00}'..='\u{0eff}' // Thai and Lao
        | '\u{3040}'..='\u{30ff}' // Japanese kana
        | '\u{3400}'..='\u{9fff}' // Chinese characters
        | '\u{ac00}'..='\u{d7af}' // Korean syllables
        | '\u{20000}'..='\u{3134f}' // rare Chinese characters
    )
}

fn is_latin(c: char) -> bool {
    c < '\u{250}' || ('\u{1e00}'..='\u{1eff}').contains(&c)
}

/// Folds full-width forms and the like, which Chinese input methods produce (Unicode NFKC).
pub fn normalize(text: &str) -> String {
    if text.is_ascii() {
        text.to_owned()
    } else {
        text.nfkc().collect()
    }
}

/// Whether `text` is mainly in a script other than Latin, and does not just quote a name in one.
pub fn is_in_other_script(text: &str) -> bool {
    let is_other_letter = |c: &char| c.is_alphabetic() && !is_latin(*c);
    let other_letters = text.chars().filter(is_other_letter).count();
    if other_letters == 0 {
        return false;
    }
    let is_in_latin_word = |c: char| (c.is_alphanumeric() && is_latin(c)) || c == '_';
    let latin_words = text
        .split(|c| !is_in_latin_word(c))
        .filter(|word| !word.is_empty())
        .count();
    other_letters >= latin_words
}

/// Writes `appTableRecord` or `app_table_record` as "app table record".
pub fn split_identifier(identifier: &str) -> String {
    identifier.to_snake_case().replace('_', " ")
}

/// Gives the byte offset of each character of `text`, and then that of its end.
pub fn char_boundaries(text: &str) -> Vec<usize> {
    let starts = text.char_indices().map(|(offset, _)| offset);
    starts.chain([text.len()]).collect()
}

/// Calls `visit` with every word of normalized text, in lower case.
///
/// In a script without spaces, each pair of neighbouring characters counts as a word.
pub fn for_each_word(text: &str, mut visit: impl FnMut(&str)) {
    let mut rest = text;
    while let Some(start) = rest.find(char::is_alphanumeric) {
        rest = &rest[start..];
        let is_run_unspaced = rest.starts_with(is_unspaced);
        let ends_run = |c: char| !c.is_alphanumeric() || is_unspaced(c) != is_run_unspaced;
        let end = rest.find(ends_run).unwrap_or(rest.len());
        let run = &rest[..end];
        rest = &rest[end..];

        if is_run_unspaced {
            for_each_bigram(run, &mut visit);
        } else if run.contains(char::is_uppercase) {
            for_each_camel_case_part(run, &mut visit);
        } else {
            visit(run);
        }
    }
}

/// Calls `visit` with each pair of neighbouring characters, or with a lone character.
fn for_each_bigram(run: &str, visit: &mut impl FnMut(&str)) {
    let boundaries = char_boundaries(run);
    let is_one_character = boundaries.len() == 2;
    if is_one_character {
        visit(run);
        return;
    }
    for &[start, _, end] in boundaries.array_windows() {
        visit(&run[start..end]);
    }
}

/// Calls `visit` with each part of a word that has capitals.
fn for_each_camel_case_part(word: &str, visit: &mut impl FnMut(&str)) {
    let parts = word.to_snake_case();
    for part in parts.split('_') {
        visit(part);
    }
    // `GitHub` is also the word `github`.
    let has_two_parts = parts.matches('_').count() == 1;
    if has_two_parts {
        visit(&word.to_lowercase());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stems(text: &str) -> String {
        let mut stems = Vec::new();
        for_each_word(&normalize(text), |word| {
            if let Some(stem) = stem(word) {
                stems.push(stem.into_owned());
            }
        });
        stems.join(" ")
    }

    #[test]
    fn stop_words_are_sorted() {
        assert!(STOP_WORDS.is_sorted());
    }

    #[test]
    fn identifiers_are_split_into_stems() {
        assert_eq!(
            stems("appTableRecords of the GitHub API"),
            "app tabl record git hub github api"
        );
    }

    #[test]
    fn chinese_is_split_into_pairs_of_characters() {
        assert_eq!(stems("读取文件ＰＤＦ，删"), "读取 取文 文件 pdf 删");
    }

    #[test]
    fn a_quoted_name_does_not_change_a_querys_script() {
        assert!(is_in_other_script("查看 git 日志"));
        assert!(!is_in_other_script("get the weather in 北京"));
    }

    #[test]
    fn cyrillic_is_another_script() {
        assert!(is_in_other_script("найти файл"));
    }

    #[test]
    fn accented_letters_are_latin() {
        assert!(!is_in_other_script("café"));
    }
}
