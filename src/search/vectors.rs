//! What a model makes of a text, in the compact forms that are kept and compared.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use super::simd::widest;

/// The share of a tool's vector that comes from its title alone.
const TITLE_SHARE: f32 = 0.28;
pub const SIGN_BITS: usize = 384;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    English,
    Other,
}

/// One token in its context, kept as the signs of its vector.
#[derive(Clone, Copy)]
pub struct Token {
    pub id: u32,
    pub signs: [u64; SIGN_BITS / 64],
}

pub struct Embedding {
    /// Of length 1.
    pub whole: Vec<f32>,
    /// None come from an endpoint.
    pub tokens: Vec<Token>,
}

impl Embedding {
    pub fn new(mut whole: Vec<f32>, tokens: Vec<Token>) -> Self {
        let length = whole
            .iter()
            .map(|value| value * value)
            .sum::<f32>()
            .sqrt()
            .max(f32::EPSILON);
        whole.iter_mut().for_each(|value| *value /= length);
        Self { whole, tokens }
    }
}

/// A vector in signed bytes.
#[derive(Clone)]
pub struct Direction {
    scale: f32,
    bytes: Box<[i8]>,
}

impl Direction {
    pub fn of(vector: &[f32]) -> Self {
        let scale = vector
            .iter()
            .fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()))
            / 127.0;
        Self {
            scale,
            bytes: vector
                .iter()
                .map(|value| (value / scale).round() as i8)
                .collect(),
        }
    }

    #[inline(always)]
    pub fn dot(&self, other: &Self) -> f32 {
        dot(&self.bytes, &other.bytes) as f32 * self.scale * other.scale
    }
}

#[inline(always)]
fn dot<T: Copy + Into<i32>>(left: &[i8], right: &[T]) -> i32 {
    let mut sum = 0i32;
    for (&left, &right) in left.iter().zip(right) {
        sum = sum.wrapping_add(i32::from(left) * right.into());
    }
    sum
}

/// A query, as one model reads it.
pub struct Meaning {
    pub language: Language,
    pub model: Arc<str>,
    pub direction: Direction,
    pub tokens: Vec<Token>,
}

pub struct ToolVector {
    direction: Direction,
    /// How many of the tokens, from the start, are the title's.
    title_tokens: u32,
    tokens: Box<[Token]>,
}

impl ToolVector {
    pub fn new(text: Embedding, title: &Embedding) -> Self {
        let blend: Vec<_> = text
            .whole
            .iter()
            .zip(&title.whole)
            .map(|(text, title)| text + TITLE_SHARE * (title - text))
            .collect();
        Self {
            direction: Direction::of(&blend),
            title_tokens: title.tokens.len().min(text.tokens.len()) as u32,
            tokens: text.tokens.into(),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let header = [
            self.direction.scale.to_bits(),
            self.direction.bytes.len() as u32,
            self.title_tokens,
        ];
        let mut bytes: Vec<u8> = header.iter().flat_map(|word| word.to_le_bytes()).collect();
        bytes.extend(self.direction.bytes.iter().map(|byte| byte.cast_unsigned()));
        for token in &self.tokens {
            bytes.extend(
                [u64::from(token.id)]
                    .iter()
                    .chain(&token.signs)
                    .flat_map(|word| word.to_le_bytes()),
            );
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<12>()?;
        let [scale, length, title_tokens] =
            std::array::from_fn(|at| u32::from_le_bytes(header.as_chunks().0[at]));
        let (direction, tokens) = rest.split_at_checked(length as usize)?;
        let token = |words: &[[u8; 8]; 1 + SIGN_BITS / 64]| {
            let [id, signs @ ..] = words.map(u64::from_le_bytes);
            Token {
                id: id as u32,
                signs,
            }
        };
        let tokens: Box<[_]> = tokens
            .as_chunks()
            .0
            .as_chunks()
            .0
            .iter()
            .map(token)
            .collect();
        let direction = Direction {
            scale: f32::from_bits(scale),
            bytes: direction.iter().map(|byte| byte.cast_signed()).collect(),
        };
        (title_tokens as usize <= tokens.len()).then_some(Self {
            direction,
            title_tokens,
            tokens,
        })
    }
}

/// A segment's vectors under one model.
pub struct Vectors {
    pub model: Arc<str>,
    /// One row a tool, in one allocation, since every query reads all of it.
    rows: Vec<i8>,
    scales: Vec<f32>,
    tokens: Vec<(u32, Box<[Token]>)>,
    /// By token id, the tools that have it.
    holders: HashMap<u32, usize>,
}

/// The cosine that so many unequal signs suggest.
static COSINES: LazyLock<[f32; SIGN_BITS + 1]> = LazyLock::new(|| {
    std::array::from_fn(|unequal| (std::f32::consts::PI * unequal as f32 / SIGN_BITS as f32).cos())
});

impl Vectors {
    pub fn new(model: Arc<str>, tools: Vec<ToolVector>) -> Self {
        let mut holders = HashMap::new();
        for tool in &tools {
            tool.tokens
                .iter()
                .map(|token| token.id)
                .collect::<HashSet<_>>()
                .into_iter()
                .for_each(|id| *holders.entry(id).or_default() += 1);
        }
        Self {
            model,
            rows: tools
                .iter()
                .map(|tool| &*tool.direction.bytes)
                .collect::<Vec<_>>()
                .concat(),
            scales: tools.iter().map(|tool| tool.direction.scale).collect(),
            tokens: tools
                .into_iter()
                .map(|tool| (tool.title_tokens, tool.tokens))
                .collect(),
            holders,
        }
    }

    pub fn holders(&self, token: &Token) -> usize {
        self.holders.get(&token.id).copied().unwrap_or(0)
    }

    /// Each tool's cosine to `query`.
    pub fn cosines(&self, query: &Direction, cosines: &mut Vec<f32>) {
        cosines.clear();
        cosines.resize(self.scales.len(), 0.0);
        // Widened here, and not again for each row.
        let wide = Vec::from_iter(query.bytes.iter().map(|&byte| i16::from(byte)));
        widest(
            #[inline(always)]
            || {
                for ((cosine, row), scale) in cosines
                    .iter_mut()
                    .zip(self.rows.chunks_exact(wide.len().max(1)))
                    .zip(&self.scales)
                {
                    *cosine = dot(row, &wide) as f32 * scale * query.scale;
                }
            },
        );
    }

    /// How well each of the query's tokens, weighed by `shares`, is matched in the tool, and its title's tokens in the
    /// query.
    pub fn alignment(&self, position: usize, query: &[Token], shares: &[f32]) -> (Vec<f32>, f32) {
        let (title_tokens, tokens) = &self.tokens[position];
        let (title, cosines) = (&tokens[..*title_tokens as usize], &*COSINES);
        widest(
            #[inline(always)]
            || {
                let (mut forward, mut backward) = (Vec::with_capacity(query.len()), 0.0);
                for (token, share) in query.iter().zip(shares) {
                    forward.push(share * cosines[fewest_unequal(token, tokens)]);
                }
                for token in title {
                    backward += cosines[fewest_unequal(token, query)] / title.len() as f32;
                }
                (forward, backward)
            },
        )
    }
}

#[inline(always)]
fn fewest_unequal(token: &Token, others: &[Token]) -> usize {
    let mut fewest = SIGN_BITS as u32 / 2;
    for other in others {
        let mut unequal = 0;
        for word in 0..SIGN_BITS / 64 {
            unequal += (token.signs[word] ^ other.signs[word]).count_ones();
        }
        fewest = fewest.min(unequal);
    }
    fewest as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vector_survives_the_cache_and_a_cut_one_is_refused() {
        let embedding = || Embedding {
            whole: vec![0.6, -0.8],
            tokens: vec![Token {
                id: 7,
                signs: [1, 2, 3, 4, 5, u64::MAX],
            }],
        };
        let bytes = ToolVector::new(embedding(), &embedding()).to_bytes();
        assert_eq!(ToolVector::from_bytes(&bytes).unwrap().to_bytes(), bytes);
        assert!((0..bytes.len()).all(|length| ToolVector::from_bytes(&bytes[..length]).is_none()));
    }
}
