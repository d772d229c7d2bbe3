//! A query read against an index: its terms and their weights, with typos and unfinished words mended.

use super::analysis::{self, Term};
use super::index::{Index, rarity};
use super::segment::{Spelling, letters};

/// What a mended word counts for, against one that was written right.
const GUESS: f32 = 0.7;
const GUESSES_PER_QUERY: usize = 8;

pub struct Query {
    /// As it was written, less spaces and quotes around it.
    pub(super) written: String,
    /// What the model reads.
    pub mended: String,
    /// Each term's share of the query, by rarity.
    pub(super) terms: Vec<(Term, f32)>,
}

impl Query {
    /// `is_word` tells a real word that no tool uses from a typo.
    pub fn read(text: &str, index: &Index, is_word: impl Fn(&str) -> bool) -> Self {
        let written = analysis::normalised(text)
            .trim_matches(|c: char| c.is_whitespace() || "`'\"[]".contains(c))
            .to_owned();
        let (mut terms, mut total) = (Vec::<(Term, f32)>::new(), 0.0);
        let spelt_out = index.acronyms.spell_out(&written);
        let (mut mended, mut guesses) = (spelt_out.clone(), 0);
        analysis::words(&spelt_out, |word| {
            let Some(mut term) = analysis::stem(word).map(|stem| analysis::term(&stem)) else {
                return;
            };
            let (mut holders, mut trust) = (index.holders(term), 1.0);
            if holders == 0 && guesses < GUESSES_PER_QUERY {
                guesses += 1;
                let is_word = is_word(word);
                if let Some(meant) = guess(word, index, is_word) {
                    (term, holders, trust) = (meant.term, index.holders(meant.term), GUESS);
                    if !is_word {
                        mended = replace_word(&mended, word, &meant.word);
                    }
                }
            }
            if terms.iter().all(|(other, _)| *other != term) {
                let rarity = rarity(holders, index.documents);
                total += rarity;
                terms.push((term, rarity * trust));
            }
        });
        terms.iter_mut().for_each(|(_, weight)| *weight /= total);
        Self {
            written,
            mended,
            terms,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.written.is_empty()
    }
}

/// Only where it is in lower case: with a capital it is more likely a name, such as EXIF, than a slip.
fn replace_word(text: &str, word: &str, by: &str) -> String {
    let piece = |piece: &str| match piece.trim_end_matches(|c: char| !c.is_alphanumeric()) {
        bare if bare == word => format!("{by}{}", &piece[bare.len()..]),
        _ => piece.to_owned(),
    };
    text.split_inclusive(|c: char| !c.is_alphanumeric())
        .map(piece)
        .collect()
}

/// The commonest indexed word that `word` is one slip away from, or else begins.
fn guess<'a>(word: &str, index: &'a Index, is_word: bool) -> Option<&'a Spelling> {
    let is_chinese_character = word.chars().count() == 1 && word.starts_with(analysis::is_unspaced);
    if !is_chinese_character
        && (word.len() < 3
            || word.len() > 30
            || !word.bytes().all(|byte| byte.is_ascii_alphabetic()))
    {
        return None;
    }
    let bits = letters(word);
    let slips = if is_word || is_chinese_character || word.len() < 4 {
        0
    } else {
        1 + usize::from(word.len() >= 9)
    };
    let distance = |other: &Spelling| {
        let may_be_near = other.word.len().abs_diff(word.len()) <= slips
            && [bits & !other.letters, other.letters & !bits]
                .iter()
                .all(|lone| lone.count_ones() as usize <= slips);
        let near = (slips > 0 && may_be_near)
            .then(|| strsim::osa_distance(word, &other.word))
            .filter(|&edits| edits <= slips);
        let continues = || {
            if is_chinese_character {
                other.word.contains(word)
            } else {
                other.word.starts_with(word)
            }
        };
        near.or_else(|| (bits & !other.letters == 0 && continues()).then_some(2))
    };
    // Fingers seldom slip on the first letter, and names often differ in it alone: wget, get.
    let initial = word.bytes().next()?;
    let others = index.spellings(if is_chinese_character {
        0x80..=u8::MAX
    } else {
        initial..=initial
    });
    let mut candidates: Vec<_> = others
        .iter()
        .filter_map(|other| Some((distance(other)?, other)))
        .collect();
    candidates.sort_unstable_by_key(|(distance, other)| (*distance, &other.word));
    candidates.dedup_by_key(|(_, other)| other.term);
    candidates
        .into_iter()
        .min_by_key(|(distance, other)| (*distance, std::cmp::Reverse(index.holders(other.term))))
        .map(|(_, it)| it)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::search::{Document, Segment};

    #[test]
    fn the_model_reads_slips_mended_and_names_as_written() {
        let document = Document {
            name: "get",
            description: "Commit changes, and exit",
            ..Document::default()
        };
        let index = Index::new(vec![Arc::new(Segment::new([document]))]);
        let read = |text| Query::read(text, &index, |_| false).mended;
        assert_eq!(read("comit my chnges"), "commit my changes");
        assert_eq!(read("EXIF data by wget"), "EXIF data by wget");
    }
}
