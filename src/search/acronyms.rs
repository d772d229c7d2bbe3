//! Expands "PR" to "pull request" where tools' names have that phrase.
//!
//! There is no list of acronyms: they are found in the catalog.

use std::collections::{BTreeMap, HashSet};

use super::analysis::{self, Term};

/// How many of one server's names must have a phrase.
const MIN_NAMES: usize = 3;
/// How often the second word must follow the first. "create issue" is frequent too, but it is not
/// what CI stands for.
const MIN_COHESION: f32 = 0.7;

/// Two words that go together in tools' names. Phrases sort from the rarest to the commonest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Phrase {
    /// How many names have it.
    count: usize,
    text: String,
}

/// Finds the phrases in one server's tool names.
pub(super) fn find_phrases<'a>(names: impl Iterator<Item = &'a str>) -> Vec<Phrase> {
    let mut phrases = Vec::new();
    for (first, followers) in count_followers(names) {
        let total: usize = followers.values().sum();
        let Some((second, count)) = followers.into_iter().max_by_key(|(_, count)| *count) else {
            continue;
        };
        let go_together = count >= MIN_NAMES && count as f32 >= MIN_COHESION * total as f32;
        if go_together && is_content_word(&first) && is_content_word(&second) {
            let text = format!("{first} {second}");
            phrases.push(Phrase { count, text });
        }
    }
    phrases
}

/// For each word in `names`, counts the words that follow it. "" stands for the end of a name.
fn count_followers<'a>(
    names: impl Iterator<Item = &'a str>,
) -> BTreeMap<String, BTreeMap<String, usize>> {
    let mut counts = BTreeMap::<String, BTreeMap<String, usize>>::new();
    for name in names {
        let name = analysis::split_identifier(name);
        // A name's first word is a verb or the server's own name.
        let mut words: Vec<&str> = name.split(' ').skip(1).collect();
        words.push("");
        for &[first, second] in words.array_windows() {
            let followers = counts.entry(first.to_owned()).or_default();
            *followers.entry(singular(second).to_owned()).or_default() += 1;
        }
    }
    counts
}

/// Removes a plural's "s", but leaves words such as "class", "status" and "analysis" whole.
fn singular(word: &str) -> &str {
    match word.strip_suffix('s') {
        Some(rest) if !rest.ends_with(['s', 'u', 'i']) => rest,
        _ => word,
    }
}

/// Whether `word` is three or more ASCII letters, and not a stop word.
fn is_content_word(word: &str) -> bool {
    word.len() > 2
        && word.bytes().all(|byte| byte.is_ascii_lowercase())
        && analysis::stem(word).is_some()
}

/// The acronyms of a catalog.
#[derive(Default)]
pub(super) struct Acronyms {
    /// Phrases by their initials, in lower case.
    phrases: BTreeMap<String, String>,
}

impl Acronyms {
    /// Makes an acronym of each phrase. `name_terms` are the terms of all tools' names.
    pub fn new(mut phrases: Vec<&Phrase>, name_terms: &HashSet<Term>) -> Self {
        // Of those with the same initials, the commonest comes last and stays.
        phrases.sort_unstable();
        let mut acronyms = Self::default();
        for phrase in phrases {
            let words = phrase.text.split(' ');
            let initials: String = words.filter_map(|word| word.chars().next()).collect();
            // Where tools are named with the acronym itself, it finds them as it is.
            let is_in_a_name = name_terms.contains(&analysis::term(&initials))
                || name_terms.contains(&analysis::term(&format!("{initials}s")));
            if !is_in_a_name {
                acronyms.phrases.insert(initials, phrase.text.clone());
            }
        }
        acronyms
    }

    /// Replaces each known acronym in `text` with its phrase.
    pub fn expand(&self, text: &str) -> String {
        // `create_pr` is a name, and `PR-12` a key.
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c);
        let mut expanded = String::with_capacity(text.len());
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator);
            let letters = match word.strip_suffix('s') {
                Some(singular) if singular.len() == 2 => singular,
                _ => word,
            };
            if looks_like_acronym(letters)
                && let Some(phrase) = self.phrases.get(&letters.to_ascii_lowercase())
            {
                expanded.push_str(phrase);
                expanded.push_str(&piece[letters.len()..]);
            } else {
                expanded.push_str(piece);
            }
        }
        expanded
    }
}

/// Whether `letters` are all capitals or all consonants: "GO" and "pr", but not "go".
fn looks_like_acronym(letters: &str) -> bool {
    let has_lowercase = letters.contains(char::is_lowercase);
    let has_vowel = letters.contains(|c| "aeiouyAEIOUY".contains(c));
    !has_lowercase || !has_vowel
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use crate::search::{Document, Index, Segment};

    const NAMES: &str = "mergePullRequest list_pull_requests get_pull_request_files \
        x_create_issue x_create_issue_link x_create_issues x_create_branch x_create_tag \
        my_general_order new_general_order old_general_order";

    fn expand(names: &str, text: &str) -> String {
        let documents = names.split(' ').map(|name| Document {
            name,
            ..Document::default()
        });
        let index = Index::new(vec![Arc::new(Segment::new(documents))]);
        index.acronyms.expand(text)
    }

    #[test]
    fn an_acronym_expands_to_words_that_go_together_in_names() {
        assert_eq!(
            expand(NAMES, "open PRs, a pr; 合并PR"),
            "open pull requests, a pull request; 合并pull request"
        );
    }

    #[test]
    fn an_acronym_with_a_vowel_expands_only_in_capitals() {
        assert_eq!(expand(NAMES, "a GO"), "a general order");
        assert_eq!(expand(NAMES, "go back"), "go back");
    }

    #[test]
    fn words_that_are_often_apart_make_no_acronym() {
        assert_eq!(expand(NAMES, "did CI pass"), "did CI pass");
    }

    #[test]
    fn part_of_a_longer_word_is_not_expanded() {
        for text in ["PR-12 in create_pr", "APR"] {
            assert_eq!(expand(NAMES, text), text);
        }
    }

    #[test]
    fn an_acronym_that_a_tool_is_named_with_is_not_expanded() {
        assert_eq!(expand(&format!("{NAMES} list_prs"), "a PR"), "a PR");
    }
}
