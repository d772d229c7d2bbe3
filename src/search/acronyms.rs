//! Reads "PR" as "pull request" where tools' names have that phrase. There is no list of acronyms.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use super::analysis::{self, Term};
use super::segment::Segment;

const FEWEST_NAMES: usize = 3;
/// How often the second word must follow the first. "create issue" is frequent too, but it is not what CI stands for.
const COHESION: f32 = 0.7;

/// The pairs of words that go together in one server's `names`, each with how many names have it.
pub(super) fn phrases<'a>(names: impl Iterator<Item = &'a str>) -> Vec<(usize, String)> {
    let mut followers = BTreeMap::<String, BTreeMap<String, usize>>::new();
    for name in names.map(analysis::spaced) {
        // A name's first word is a verb or the server's own.
        let words = Vec::from_iter(name.split(' ').skip(1).chain([""]));
        for [first, second] in words.array_windows() {
            let singular = second
                .strip_suffix('s')
                .filter(|rest| !rest.ends_with(['s', 'u', 'i']))
                .unwrap_or(second);
            *followers
                .entry((*first).into())
                .or_default()
                .entry(singular.into())
                .or_default() += 1;
        }
    }
    let is_word = |word: &str| {
        word.len() > 2
            && word.bytes().all(|it| it.is_ascii_lowercase())
            && analysis::stem(word).is_some()
    };
    let phrase = |(first, seconds): (String, BTreeMap<String, usize>)| {
        let all: usize = seconds.values().sum();
        let (second, count) = seconds.into_iter().max_by_key(|(_, count)| *count)?;
        (count >= FEWEST_NAMES
            && count as f32 >= COHESION * all as f32
            && is_word(&first)
            && is_word(&second))
        .then(|| (count, format!("{first} {second}")))
    };
    followers.into_iter().filter_map(phrase).collect()
}

/// Phrases by their initials, in lower case.
#[derive(Default)]
pub(super) struct Acronyms(BTreeMap<String, String>);

impl Acronyms {
    pub fn of(segments: &[Arc<Segment>]) -> Self {
        let entries = segments.iter().flat_map(|segment| &segment.entries);
        let in_names: HashSet<Term> = entries
            .flat_map(|entry| entry.name_terms.iter().copied())
            .collect();
        let mut phrases = Vec::from_iter(segments.iter().flat_map(|segment| &segment.phrases));
        // Of those with the same initials, the commonest comes last and stays.
        phrases.sort_unstable();
        let entry = |(_, phrase): &(usize, String)| {
            let initials: String = phrase
                .split(' ')
                .flat_map(|word| word.chars().next())
                .collect();
            // Where tools are named with the acronym itself, it finds them as it is.
            let is_in_a_name = ["", "s"]
                .iter()
                .any(|end| in_names.contains(&analysis::term(&(initials.clone() + end))));
            (!is_in_a_name).then(|| (initials, phrase.clone()))
        };
        Self(phrases.into_iter().filter_map(entry).collect())
    }

    pub fn spell_out(&self, text: &str) -> String {
        // `create_pr` is a name, and `PR-12` a key.
        let is_between_words = |c: char| !c.is_ascii_alphanumeric() && !"_-".contains(c);
        let piece = |piece: &str| {
            let word = piece.trim_end_matches(is_between_words);
            let letters = word
                .strip_suffix('s')
                .filter(|_| word.len() == 3)
                .unwrap_or(word);
            let is_acronym = !letters.contains(char::is_lowercase)
                || !letters.contains(|c| "aeiouyAEIOUY".contains(c));
            match self
                .0
                .get(&letters.to_ascii_lowercase())
                .filter(|_| is_acronym)
            {
                Some(phrase) => format!("{phrase}{}", &piece[letters.len()..]),
                None => piece.to_owned(),
            }
        };
        text.split_inclusive(is_between_words).map(piece).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::search::Document;

    fn spelt_out(names: &str, text: &str) -> String {
        let segment = Segment::new(names.split(' ').map(|name| Document {
            name,
            ..Document::default()
        }));
        Acronyms::of(&[Arc::new(segment)]).spell_out(text)
    }

    #[test]
    fn only_words_that_go_together_in_names_stand_behind_an_acronym() {
        let names = "mergePullRequest list_pull_requests get_pull_request_files x_create_issue x_create_issue_link \
                     x_create_issues x_create_branch x_create_tag my_general_order new_general_order old_general_order";
        assert_eq!(
            spelt_out(names, "open PRs, a pr; 合并PR"),
            "open pull requests, a pull request; 合并pull request"
        );
        assert_eq!(spelt_out(names, "a GO"), "a general order");
        for unchanged in ["did CI pass", "go back", "PR-12 in create_pr", "APR"] {
            assert_eq!(spelt_out(names, unchanged), unchanged);
        }
        assert_eq!(spelt_out(&format!("{names} list_prs"), "a PR"), "a PR");
    }
}
