//! Parses a query against an index: weighs its terms, adds synonyms, and corrects typos.

use std::cmp::Reverse;

use super::analysis::{self, Term};
use super::index::{Concept, Index, WeightedTerm};
use super::segment::{IndexedWord, letter_mask};
use super::synonyms::{Match, Synonyms};

/// What a corrected word counts for, against one that was written right.
const CORRECTION_WEIGHT: f32 = 0.7;
/// For how many unknown words of one query a correction is looked for.
const MAX_CORRECTIONS: usize = 8;
/// The edit distance that completing an unfinished word counts as.
const COMPLETION_DISTANCE: usize = 2;
/// What a word's first synonym counts for. A translation from Chinese counts in full, unless tools
/// have the Chinese word too.
const SYNONYM_WEIGHT: f32 = 0.6;
/// What each further synonym counts for, against the one before it.
const SYNONYM_DECAY: f32 = 0.85;
const MAX_SYNONYM_MATCHES: usize = 32;
/// What a pair of Chinese characters that no tool has counts for. Most straddle two words.
const UNKNOWN_PAIR_WEIGHT: f32 = 0.2;

/// A query, ready to be ranked against the index that it was parsed with.
pub struct Query {
    /// The text as it was written, less spaces and quotes around it.
    pub(super) original: String,
    /// The text to embed: acronyms are expanded, typos corrected, and the tools' words added.
    pub corrected: String,
    /// What the query asks for. The weights of a perfect match sum to 1.
    pub(super) concepts: Vec<Concept>,
    /// The terms to look for in a tool's name, each with what it counts for.
    pub(super) name_terms: Vec<WeightedTerm>,
    /// Whether two in five of its words, and at least two, are known neither to the tools nor as
    /// real words.
    pub is_mostly_unknown: bool,
}

/// A query while it is being parsed.
struct Parser<'a> {
    index: &'a Index,
    query: Query,
    /// The weight of a tool that would match everything.
    total_weight: f32,
    seen: Vec<Term>,
}

fn terms_of(text: &str) -> Vec<Term> {
    let mut terms = Vec::new();
    analysis::for_each_word(text, |word| terms.extend(analysis::stemmed_term(word)));
    terms
}

impl Query {
    /// Parses `text`. `is_real_word` tells a word that no tool uses from a typo.
    pub fn parse(
        text: &str,
        index: &Index,
        synonyms: &Synonyms,
        is_real_word: impl Fn(&str) -> bool,
    ) -> Self {
        let is_padding = |c: char| c.is_whitespace() || "`'\"[]".contains(c);
        let original = analysis::normalize(text)
            .trim_matches(is_padding)
            .to_owned();
        let expanded = index.acronyms.expand(&original);
        let mut parser = Parser {
            index,
            query: Self {
                original,
                corrected: expanded.clone(),
                concepts: Vec::new(),
                name_terms: Vec::new(),
                is_mostly_unknown: false,
            },
            total_weight: 0.0,
            seen: Vec::new(),
        };
        let mut in_text = terms_of(&expanded);
        for found in synonyms.find(&expanded).iter().take(MAX_SYNONYM_MATCHES) {
            parser.add_synonyms(found, &mut in_text);
        }
        parser.add_other_words(&expanded, is_real_word);

        let mut query = parser.query;
        let wordings = query.concepts.iter_mut().flat_map(|it| &mut it.wordings);
        for term in wordings.flatten() {
            term.weight /= parser.total_weight;
        }
        query
    }

    pub fn is_empty(&self) -> bool {
        self.original.is_empty()
    }
}

impl Parser<'_> {
    fn idf(&self, term: Term) -> f32 {
        self.index.idf(self.index.document_frequency(term))
    }

    fn is_indexed(&self, terms: &[Term]) -> bool {
        !terms.is_empty()
            && terms
                .iter()
                .all(|&it| self.index.document_frequency(it) > 0)
    }

    /// Adds a phrase that a tool can match as it is or by a synonym, if any tool has one of those.
    ///
    /// `in_text` are the terms of the text to embed.
    fn add_synonyms(&mut self, found: &Match<'_>, in_text: &mut Vec<Term>) {
        let own = terms_of(found.text);
        let alternatives = (0..).zip(&found.alternatives);
        let mut usable =
            Vec::from_iter(alternatives.map(|(rank, text)| (rank, text, terms_of(text))));
        usable.retain(|(_, _, terms)| self.is_indexed(terms));
        let is_repeat = !own.is_empty() && own.iter().all(|term| self.seen.contains(term));
        let Some((_, first_text, first_terms)) = usable.first().filter(|_| !is_repeat) else {
            return;
        };
        let is_translation = found.text.starts_with(analysis::is_unspaced);
        let mean_idf =
            |terms: &[Term]| terms.iter().map(|&it| self.idf(it)).sum::<f32>() / terms.len() as f32;
        let own_weight: f32 = own.iter().map(|&term| self.idf(term)).sum();

        let weigh = |&term: &Term| WeightedTerm {
            term,
            weight: self.idf(term),
        };
        let mut wordings = vec![Vec::from_iter(own.iter().map(weigh))];
        let mut name_terms =
            Vec::from_iter(own.iter().map(|&term| WeightedTerm { term, weight: 1.0 }));
        for (rank, _, terms) in &usable {
            let mut weight = mean_idf(terms);
            let mut confidence = SYNONYM_DECAY.powi(*rank);
            if is_translation {
                if self.is_indexed(&own) {
                    confidence *= SYNONYM_DECAY;
                }
                name_terms.extend(terms.iter().map(|&term| WeightedTerm {
                    term,
                    weight: confidence,
                }));
            } else {
                confidence *= SYNONYM_WEIGHT;
                // A rare synonym must not outweigh the common word that was written.
                if !own.is_empty() {
                    weight = weight.min(own_weight);
                }
            }
            let weight = confidence * weight / terms.len() as f32;
            wordings.push(
                terms
                    .iter()
                    .map(|&term| WeightedTerm { term, weight })
                    .collect(),
            );
        }
        let weight = if self.is_indexed(&own) {
            own_weight
        } else {
            mean_idf(first_terms)
        };

        // The model is told the tools' word, unless they are named with the query's own.
        let names_tools = !own.is_empty() && own.iter().all(|&it| self.index.is_in_a_name(it));
        let is_new = !first_terms.iter().all(|term| in_text.contains(term));
        if is_new && !names_tools {
            self.query.corrected.extend([" ", first_text]);
            in_text.extend(first_terms);
        }
        self.total_weight += weight;
        self.query.concepts.push(Concept { wordings });
        self.query.name_terms.extend(name_terms);
        // A lone Chinese character is also looked for in the pairs that tools have.
        if !is_translation || found.text.chars().count() > 1 {
            self.seen.extend(own);
        }
    }

    /// Adds each word that is not part of a concept yet, corrected if no tool has it.
    fn add_other_words(&mut self, text: &str, is_real_word: impl Fn(&str) -> bool) {
        let mut corrections_tried = 0;
        let mut words = 0;
        let mut unknown_words = 0;
        analysis::for_each_word(text, |word| {
            words += 1;
            let Some(mut term) = analysis::stemmed_term(word).filter(|it| !self.seen.contains(it))
            else {
                return;
            };
            let mut confidence = 1.0;
            let mut share_of_total = 1.0;
            if !self.is_indexed(&[term]) {
                let is_real_word = is_real_word(word);
                corrections_tried += 1;
                if corrections_tried <= MAX_CORRECTIONS
                    && let Some(correction) = find_correction(word, self.index, is_real_word)
                {
                    term = correction.term;
                    confidence = CORRECTION_WEIGHT;
                    if !is_real_word {
                        self.query.corrected =
                            replace_word(&self.query.corrected, word, &correction.text);
                    }
                } else if word.starts_with(analysis::is_unspaced) {
                    share_of_total = UNKNOWN_PAIR_WEIGHT;
                } else if !is_real_word && word.chars().all(char::is_alphabetic) {
                    unknown_words += 1;
                }
            }
            if !self.seen.contains(&term) {
                let idf = self.idf(term);
                let wordings = vec![vec![WeightedTerm {
                    term,
                    weight: idf * confidence,
                }]];
                self.total_weight += idf * share_of_total;
                self.query.concepts.push(Concept { wordings });
                self.query
                    .name_terms
                    .push(WeightedTerm { term, weight: 1.0 });
                self.seen.push(term);
            }
        });
        self.query.is_mostly_unknown = unknown_words >= 2 && 5 * unknown_words >= 2 * words;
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
        Query::parse(text, &index, &Default::default(), |_| false).corrected
    }

    #[test]
    fn typos_are_corrected() {
        assert_eq!(corrected("comit my chnges"), "commit my changes");
    }

    #[test]
    fn a_translation_is_added_for_the_model() {
        assert_eq!(corrected("提交"), "提交 commit");
    }

    #[test]
    fn names_stay_as_written() {
        assert_eq!(corrected("EXIF data by wget"), "EXIF data by wget");
    }
}
