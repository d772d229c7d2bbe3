//! SentencePiece's likeliest split of a word. For the multilingual model's 250,000 pieces, the `tokenizers` crate's
//! trie takes 300 MB, and this takes 9.

use std::borrow::Cow;
use std::collections::HashMap;

use serde::Deserialize;
use tokenizers::Token;

use crate::search::analysis::{Term, term};

/// How much less likely than the rarest piece an unknown character is, as a logarithm.
const UNKNOWN_PENALTY: f32 = 10.0;

#[derive(Clone, Copy)]
struct Piece {
    id: u32,
    log_probability: f32,
}

pub struct Unigram {
    pieces: HashMap<Term, Piece>,
    unknown: Piece,
    longest_chars: usize,
}

impl Unigram {
    pub fn parse(json: &str) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Text<'a>(#[serde(borrow)] Cow<'a, str>);
        #[derive(Deserialize)]
        struct Model<'a> {
            unk_id: u32,
            #[serde(borrow)]
            vocab: Vec<(Text<'a>, f32)>,
        }
        let Model { unk_id, vocab } = serde_json::from_str(json)?;
        let rarest = vocab
            .iter()
            .fold(0.0, |lowest, (_, score)| score.min(lowest));
        let piece = |(id, &(Text(ref text), log_probability))| {
            (
                term(text),
                Piece {
                    id,
                    log_probability,
                },
            )
        };
        Ok(Self {
            pieces: (0..).zip(&vocab).map(piece).collect(),
            unknown: Piece {
                id: unk_id,
                log_probability: rarest - UNKNOWN_PENALTY,
            },
            longest_chars: vocab
                .iter()
                .map(|(text, _)| text.0.chars().count())
                .fold(1, usize::max),
        })
    }

    pub fn has_piece(&self, text: &str) -> bool {
        self.pieces.contains_key(&term(text))
    }

    /// Only the tokens' ids are set.
    pub fn tokenize(&self, word: &str) -> Vec<Token> {
        let bounds: Vec<_> = word
            .char_indices()
            .map(|(at, _)| at)
            .chain([word.len()])
            .collect();
        // For each count of characters, the best split of that many: its score, and its last piece's start and id.
        let mut best = vec![(f64::MIN, 0, 0); bounds.len()];
        best[0].0 = 0.0;
        for start in 0..bounds.len() - 1 {
            for end in (start + 1..bounds.len()).take(self.longest_chars) {
                let known = self.pieces.get(&term(&word[bounds[start]..bounds[end]]));
                let Some(piece) = known.or((end == start + 1).then_some(&self.unknown)) else {
                    continue;
                };
                let score = best[start].0 + f64::from(piece.log_probability);
                if score > best[end].0 {
                    best[end] = (score, start, piece.id);
                }
            }
        }
        let (mut ids, mut end) = (Vec::new(), bounds.len() - 1);
        while end > 0 {
            ids.push(best[end].2);
            end = best[end].1;
        }
        ids.dedup_by(|one, other| one == other && *one == self.unknown.id);
        ids.into_iter()
            .rev()
            .map(|id| Token::new(id, String::new(), (0, 0)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use tokenizers::Model;

    use super::*;

    #[test]
    fn splits_as_the_library_does() {
        let mut chance = fastrand::Rng::with_seed(7);
        let text = |chance: &mut fastrand::Rng, longest| -> String {
            (0..chance.usize(1..=longest))
                .filter_map(|_| chance.choice(['a', 'b', '"', '文', '件', '▁']))
                .collect()
        };
        for _ in 0..50 {
            let pieces: HashMap<_, _> = (0..30)
                .map(|_| (text(&mut chance, 3), -f64::from(chance.u8(1..60)) / 4.0))
                .collect();
            let mut vocab = Vec::from_iter(pieces);
            vocab.sort_by(|one, other| one.0.cmp(&other.0));
            vocab.insert(0, ("<unk>".into(), 0.0));
            let json =
                serde_json::json!({ "type": "Unigram", "unk_id": 0, "vocab": vocab }).to_string();
            let library: tokenizers::ModelWrapper = serde_json::from_str(&json).unwrap();
            let ours = Unigram::parse(&json).unwrap();
            let ids = |tokens: Vec<Token>| Vec::from_iter(tokens.iter().map(|token| token.id));
            for word in (0..40).map(|_| text(&mut chance, 12)) {
                assert_eq!(
                    ids(ours.tokenize(&word)),
                    ids(library.tokenize(&word).unwrap()),
                    "{word} with {json}"
                );
            }
        }
    }
}
