//! Parses a query against an index: weighs its terms, and corrects typos and unfinished words.

use std::cmp::Reverse;

use super::analysis;
use super::index::{Index, WeightedTerm};
use super::segment::{IndexedWord, letter_mask};

/// What a corrected word counts for, against one that was written right.
const CORRECTION_WEIGHT: f32 = 0.7;
/// For how many unknown words of one query a correction is looked for.
const MAX_CORRECTIONS: usize = 8;
/// The edit distance that completing an unfinished word counts as.
const COMPLETION_DISTANCE: usize = 2;

/// A query, ready to be ranked against the index that it was parsed with.
pub struct Query {
    /// The text as it was written, less spaces and quotes around it.
    pub(super) original: String,
    /// The text to embed, with acronyms expanded and typos corrected.
    pub corrected: String,
    /// Each term once, weighted by its inverse document frequency.
    pub(super) terms: Vec<WeightedTerm>,
}

impl Query {
    /// Parses `text`. `is_real_word` tells a word that no tool uses from a typo.
    pub fn parse(text: &str, index: &Index, is_real_word: impl Fn(&str) -> bool) -> Self {
        let is_padding = |c: char| c.is_whitespace() || "`'\"[]".contains(c);
        let original = analysis::normalize(text)
            .trim_matches(is_padding)
            .to_owned();
        let expanded = index.acronyms.expand(&original);

        let mut corrected = expanded.clone();
        let mut corrections_tried = 0;
        let mut terms = Vec::<WeightedTerm>::new();
        let mut total_idf = 0.0;
        analysis::for_each_word(&expanded, |word| {
            let Some(mut term) = analysis::stemmed_term(word) else {
                return;
            };
            let mut document_frequency = index.document_frequency(term);
            let mut confidence = 1.0;
            if document_frequency == 0 && corrections_tried < MAX_CORRECTIONS {
                corrections_tried += 1;
                let is_real_word = is_real_word(word);
                if let Some(correction) = find_correction(word, index, is_real_word) {
                    term = correction.term;
                    document_frequency = index.document_frequency(term);
                    confidence = CORRECTION_WEIGHT;
                    if !is_real_word {
                        corrected = replace_word(&corrected, word, &correction.text);
                    }
                }
            }
            if terms.iter().all(|earlier| earlier.term != term) {
                let idf = index.idf(document_frequency);
                total_idf += idf;
                let weight = idf * confidence;
                terms.push(WeightedTerm { term, weight });
            }
        });
        for term in &mut terms {
            term.weight /= total_idf;
        }

        Self {
            original,
            corrected,
            terms,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.original.is_empty()
    }
}

/// Replaces `word` wherever `text` has it in lower case.
///
/// With a capital it is more likely a name, such as EXIF, than a typo.
fn replace_word(text: &str, word: &str, replacement: &str) -> String {
    let is_separator = |c: char| !c.is_alphanumeric();
    let mut replaced = String::with_capacity(text.len());
    for piece in text.split_inclusive(is_separator) {
        if piece.trim_end_matches(is_separator) == word {
            replaced.push_str(replacement);
            replaced.push_str(&piece[word.len()..]);
        } else {
            replaced.push_str(piece);
        }
    }
    replaced
}

/// Finds the indexed word that `word` most likely meant: the nearest, and then the commonest.
fn find_correction<'a>(
    word: &str,
    index: &'a Index,
    is_real_word: bool,
) -> Option<&'a IndexedWord> {
    let unknown = UnknownWord::new(word, is_real_word)?;
    let first_bytes = if unknown.is_lone_character {
        // Every word that is not ASCII.
        0x80..=u8::MAX
    } else {
        // Typos are seldom in the first letter, and names often differ in it alone: wget, get.
        let first_byte = word.bytes().next()?;
        first_byte..=first_byte
    };

    let mut candidates = Vec::new();
    for candidate in index.words_starting_with(first_bytes) {
        if let Some(distance) = unknown.distance_to(candidate) {
            candidates.push((distance, candidate));
        }
    }
    candidates.sort_unstable_by_key(|(distance, candidate)| (*distance, &candidate.text));
    candidates.dedup_by_key(|(_, candidate)| candidate.term);
    let (_, best) = candidates.into_iter().min_by_key(|(distance, candidate)| {
        (*distance, Reverse(index.document_frequency(candidate.term)))
    })?;
    Some(best)
}

/// A word of the query that no tool has.
struct UnknownWord<'a> {
    text: &'a str,
    letter_mask: u32,
    /// It is one character of a script that is indexed in pairs, such as Chinese.
    is_lone_character: bool,
    /// How many typos it may have.
    max_edits: usize,
}

impl<'a> UnknownWord<'a> {
    /// Gives `None` for a word that is never corrected, such as a number.
    fn new(text: &'a str, is_real_word: bool) -> Option<Self> {
        let is_lone_character =
            text.chars().count() == 1 && text.starts_with(analysis::is_unspaced);
        let is_ascii_word =
            (3..=30).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_alphabetic());
        if !is_lone_character && !is_ascii_word {
            return None;
        }
        let max_edits = if is_real_word || is_lone_character || text.len() < 4 {
            0
        } else if text.len() < 9 {
            1
        } else {
            2
        };
        Some(Self {
            text,
            letter_mask: letter_mask(text),
            is_lone_character,
            max_edits,
        })
    }

    /// Gives the distance to `other`, if this could be a typo of it or its beginning.
    fn distance_to(&self, other: &IndexedWord) -> Option<usize> {
        // The masks rule out most words, at far less cost than comparing the texts.
        let extra_letters = (self.letter_mask & !other.letter_mask).count_ones() as usize;
        let missing_letters = (other.letter_mask & !self.letter_mask).count_ones() as usize;
        let may_be_typo = self.max_edits > 0
            && self.text.len().abs_diff(other.text.len()) <= self.max_edits
            && extra_letters <= self.max_edits
            && missing_letters <= self.max_edits;
        if may_be_typo {
            let edits = strsim::osa_distance(self.text, &other.text);
            if edits <= self.max_edits {
                return Some(edits);
            }
        }
        if extra_letters == 0 && self.is_completed_by(&other.text) {
            return Some(COMPLETION_DISTANCE);
        }
        None
    }

    fn is_completed_by(&self, other: &str) -> bool {
        if self.is_lone_character {
            other.contains(self.text)
        } else {
            other.starts_with(self.text)
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::search::{Document, Segment};

    fn corrected(text: &str) -> String {
        let document = Document {
            name: "get",
            description: "Commit changes, and exit",
            ..Document::default()
        };
        let index = Index::new(vec![Arc::new(Segment::new([document]))]);
        Query::parse(text, &index, |_| false).corrected
    }

    #[test]
    fn typos_are_corrected() {
        assert_eq!(corrected("comit my chnges"), "commit my changes");
    }

    #[test]
    fn names_stay_as_written() {
        assert_eq!(corrected("EXIF data by wget"), "EXIF data by wget");
    }
}
