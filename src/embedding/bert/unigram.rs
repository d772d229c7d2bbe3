//! SentencePiece's unigram model, which splits a word into its likeliest pieces.
//!
//! For the multilingual model's 250,000 pieces, the `tokenizers` crate's trie takes 300 MB, and
//! this takes 9.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use tokenizers::Token;

use crate::search::analysis::{Term, char_boundaries, term};

/// How much less likely than the rarest piece an unknown character is, as a logarithm.
const UNKNOWN_PENALTY: f32 = 10.0;

/// The `model` object of tokenizer.json.
#[derive(Deserialize)]
struct ModelJson<'a> {
    unk_id: u32,
    /// Each piece with its log probability. A piece's position is its id.
    #[serde(borrow)]
    vocab: Vec<(PieceText<'a>, f32)>,
}

/// Wrapped, since serde copies a `Cow` unless it is a field of its own.
#[derive(Deserialize)]
struct PieceText<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Clone, Copy)]
struct Piece {
    id: u32,
    log_probability: f32,
}

/// The likeliest split of the beginning of a word.
#[derive(Clone, Copy)]
struct Split {
    log_probability: f64,
    /// Where its last piece starts, in characters.
    last_start: usize,
    last_id: u32,
}

/// A vocabulary of pieces, each with its probability.
pub struct Unigram {
    /// By the hash of their text.
    pieces: HashMap<Term, Piece>,
    /// Stands for a character that is no piece.
    unknown: Piece,
    max_piece_chars: usize,
}

impl Unigram {
    /// Parses the `model` object of tokenizer.json.
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        let model: ModelJson<'_> = serde_json::from_str(json)?;
        let mut pieces = HashMap::with_capacity(model.vocab.len());
        let mut rarest = 0f32;
        let mut max_piece_chars = 1;
        for (id, (PieceText(text), log_probability)) in (0..).zip(model.vocab) {
            let piece = Piece {
                id,
                log_probability,
            };
            pieces.insert(term(&text), piece);
            rarest = rarest.min(log_probability);
            max_piece_chars = max_piece_chars.max(text.chars().count());
        }
        let unknown = Piece {
            id: model.unk_id,
            log_probability: rarest - UNKNOWN_PENALTY,
        };
        Ok(Self {
            pieces,
            unknown,
            max_piece_chars,
        })
    }

    pub fn has_piece(&self, text: &str) -> bool {
        self.pieces.contains_key(&term(text))
    }

    /// Splits `word` into its likeliest pieces. Only the tokens' ids are set.
    pub fn tokenize(&self, word: &str) -> Vec<Token> {
        let splits = self.best_splits(word);
        let mut ids = Vec::new();
        let mut end = splits.len() - 1;
        while end > 0 {
            ids.push(splits[end].last_id);
            end = splits[end].last_start;
        }
        ids.reverse();
        // A run of unknown characters is one token.
        ids.dedup_by(|one, other| one == other && *one == self.unknown.id);
        ids.into_iter()
            .map(|id| Token::new(id, String::new(), (0, 0)))
            .collect()
    }

    /// Finds the best split of the first 0, 1, 2… characters of `word`, by Viterbi's algorithm.
    fn best_splits(&self, word: &str) -> Vec<Split> {
        let boundaries = char_boundaries(word);
        let chars = boundaries.len() - 1;
        let not_found = Split {
            log_probability: f64::MIN,
            last_start: 0,
            last_id: 0,
        };
        let mut best = vec![not_found; chars + 1];
        best[0].log_probability = 0.0;
        for start in 0..chars {
            let furthest_end = chars.min(start + self.max_piece_chars);
            for end in start + 1..=furthest_end {
                let text = &word[boundaries[start]..boundaries[end]];
                let piece = match self.pieces.get(&term(text)) {
                    Some(piece) => piece,
                    None if end == start + 1 => &self.unknown,
                    None => continue,
                };
                let split = Split {
                    log_probability: best[start].log_probability + f64::from(piece.log_probability),
                    last_start: start,
                    last_id: piece.id,
                };
                if split.log_probability > best[end].log_probability {
                    best[end] = split;
                }
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;
    use tokenizers::{Model, ModelWrapper};

    use super::*;

    fn random_text(rng: &mut Rng, max_chars: usize) -> String {
        (0..rng.usize(1..=max_chars))
            .filter_map(|_| rng.choice(['a', 'b', '"', '文', '件', '▁']))
            .collect()
    }

    fn random_model_json(rng: &mut Rng) -> String {
        let mut pieces = BTreeMap::new();
        for _ in 0..30 {
            let text = random_text(rng, 3);
            let log_probability = -f64::from(rng.u8(1..60)) / 4.0;
            pieces.insert(text, log_probability);
        }
        let mut vocab = vec![("<unk>".to_owned(), 0.0)];
        vocab.extend(pieces);
        serde_json::json!({ "type": "Unigram", "unk_id": 0, "vocab": vocab }).to_string()
    }

    fn ids(tokens: Vec<Token>) -> Vec<u32> {
        tokens.iter().map(|token| token.id).collect()
    }

    #[test]
    fn words_are_split_as_the_tokenizers_crate_splits_them() {
        let mut rng = Rng::with_seed(7);
        for _ in 0..50 {
            let json = random_model_json(&mut rng);
            let theirs: ModelWrapper = serde_json::from_str(&json).unwrap();
            let ours = Unigram::parse(&json).unwrap();
            for _ in 0..40 {
                let word = random_text(&mut rng, 12);
                let expected = ids(theirs.tokenize(&word).unwrap());
                assert_eq!(ids(ours.tokenize(&word)), expected, "{word} with {json}");
            }
        }
    }
}
