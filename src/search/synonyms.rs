//! The words that people have for things, and the words that tools have for them.
//!
//! `synonyms.txt` has those of software development. Users add their own in the config.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use rust_stemmers::{Algorithm, Stemmer};

use super::analysis;

/// The longest entry: in words, or in characters of a script without spaces.
const MAX_UNITS: usize = 8;

static BUILT_IN: LazyLock<Synonyms> = LazyLock::new(|| {
    let mut synonyms = Synonyms::default();
    let lines = include_str!("synonyms.txt").lines();
    let entries = lines.filter(|line| !line.starts_with('#'));
    for (written, meant) in entries.filter_map(|line| line.split_once(':')) {
        let meant = Vec::from_iter(meant.split(',').map(|it| Arc::from(it.trim())));
        for phrase in written.split(',') {
            synonyms.add(phrase, &meant);
        }
    }
    synonyms
});

/// What tools may call each phrase, likeliest first. The key is the phrase's stems.
#[derive(Default)]
pub struct Synonyms(HashMap<Box<str>, Vec<Arc<str>>>);

/// A part of a query that has synonyms.
pub(super) struct Match<'a> {
    pub text: &'a str,
    pub alternatives: Vec<&'a str>,
}

/// A word, or one character of a script without spaces.
struct Unit {
    start: usize,
    end: usize,
    stem: String,
}

fn units(text: &str) -> Vec<Unit> {
    let stemmer = Stemmer::create(Algorithm::English);
    let mut units = Vec::new();
    let mut end = 0;
    while let Some(gap) = text[end..].find(char::is_alphanumeric) {
        let start = end + gap;
        let rest = &text[start..];
        let ends_word = |c: char| !c.is_alphanumeric() || analysis::is_unspaced(c);
        let word_length = rest.find(ends_word).unwrap_or(rest.len());
        end = start + word_length.max(rest.ceil_char_boundary(1));
        let stem = stemmer.stem(&text[start..end].to_lowercase()).into_owned();
        units.push(Unit { start, end, stem });
    }
    units
}

fn key_of(units: &[Unit]) -> String {
    Vec::from_iter(units.iter().map(|unit| &*unit.stem)).join(" ")
}

impl Synonyms {
    /// Takes a user's own entries. They come before the built-in ones.
    pub fn new<'a>(own: impl IntoIterator<Item = (&'a String, &'a Vec<String>)>) -> Self {
        let mut synonyms = Self::default();
        for (phrase, meant) in own {
            let meant = Vec::from_iter(meant.iter().map(|it| analysis::normalize(it).into()));
            synonyms.add(&analysis::normalize(phrase), &meant);
        }
        synonyms
    }

    fn add(&mut self, phrase: &str, meant: &[Arc<str>]) {
        let known = self.0.entry(key_of(&units(phrase)).into()).or_default();
        known.extend(meant.iter().cloned());
    }

    /// Finds the entries in a normalized text, from left to right, each as long as it can be.
    pub(super) fn find<'a>(&'a self, text: &'a str) -> Vec<Match<'a>> {
        let units = units(text);
        let mut rest = &units[..];
        let mut matches = Vec::new();
        while let [first, ..] = rest {
            let mut lengths = (1..=rest.len().min(MAX_UNITS)).rev();
            let found = lengths.find_map(|length| Some((length, self.look_up(&rest[..length])?)));
            let length = found.as_ref().map_or(1, |(length, _)| *length);
            if let Some((_, alternatives)) = found {
                let text = &text[first.start..rest[length - 1].end];
                matches.push(Match { text, alternatives });
            }
            rest = &rest[length..];
        }
        matches
    }

    fn look_up(&self, phrase: &[Unit]) -> Option<Vec<&str>> {
        let key = key_of(phrase);
        let lists = [self, &BUILT_IN].map(|synonyms| synonyms.0.get(&*key));
        let all = Vec::from_iter(lists.into_iter().flatten().flatten().map(|it| &**it));
        (!all.is_empty()).then_some(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn firsts<'a>(synonyms: &'a Synonyms, text: &'a str) -> Vec<(&'a str, &'a str)> {
        let matches = synonyms.find(text).into_iter();
        matches.map(|it| (it.text, it.alternatives[0])).collect()
    }

    #[test]
    fn english_is_matched_by_stems_and_phrases() {
        assert_eq!(
            firsts(&Synonyms::default(), "Getting rid of Tickets"),
            [("Getting rid of", "delete"), ("Tickets", "issue")]
        );
    }

    #[test]
    fn chinese_is_matched_by_its_longest_entries() {
        assert_eq!(
            firsts(&Synonyms::default(), "删掉repo的文件夹"),
            [
                ("删掉", "delete"),
                ("repo", "repository"),
                ("文件夹", "directory")
            ]
        );
    }

    #[test]
    fn a_users_entry_comes_first() {
        let own = HashMap::from([("ticket".to_owned(), vec!["case".to_owned()])]);
        let synonyms = Synonyms::new(&own);
        assert_eq!(synonyms.find("tickets")[0].alternatives, ["case", "issue"]);
    }

    #[test]
    fn every_built_in_line_is_an_entry_that_can_match() {
        for line in include_str!("synonyms.txt").lines() {
            assert!(
                line.is_empty() || line.starts_with('#') || line.contains(": "),
                "{line}"
            );
        }
        assert!(
            BUILT_IN
                .0
                .keys()
                .all(|key| key.split(' ').count() <= MAX_UNITS)
        );
    }
}
