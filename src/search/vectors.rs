//! What a model makes of a text, in the compact forms that are stored and compared.
//!
//! A text has one pooled vector, which is kept in signed bytes. It also has a vector for each of
//! its tokens, of which only the signs are kept.

use std::collections::{HashMap, HashSet};
use std::f32::consts::PI;
use std::sync::{Arc, LazyLock};

use super::simd::with_simd;

/// The share of a tool's vector that comes from its title alone.
const TITLE_SHARE: f32 = 0.28;
/// How many dimensions of a token's vector have their sign kept.
const SIGN_BITS: usize = 384;
const SIGN_WORDS: usize = SIGN_BITS / 64;

/// Estimates the cosine of two vectors, by how many of their signs differ.
static COSINE_BY_DISTANCE: LazyLock<[f32; SIGN_BITS + 1]> = LazyLock::new(|| {
    std::array::from_fn(|distance| (PI * distance as f32 / SIGN_BITS as f32).cos())
});

/// Which of the two models a text is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// An endpoint takes this model's place, for all languages.
    English,

    Other,
}

/// The vector of one token in its context, reduced to its signs.
#[derive(Clone, Copy)]
pub struct TokenVector {
    /// The token's id in the model's vocabulary.
    pub id: u32,
    signs: [u64; SIGN_WORDS],
}

impl TokenVector {
    /// Keeps the signs of the first [`SIGN_BITS`] dimensions of `vector`.
    pub fn new(id: u32, vector: &[f32]) -> Self {
        let mut signs = [0; SIGN_WORDS];
        for (word, values) in signs.iter_mut().zip(vector.chunks(64)) {
            *word = values.iter().fold(0, |bits, value| {
                bits << 1 | u64::from(value.is_sign_negative())
            });
        }
        Self { id, signs }
    }

    /// Gives the Hamming distance to the nearest of `others`, or that of a right angle if less.
    #[inline(always)]
    fn distance_to_nearest(&self, others: &[Self]) -> usize {
        let mut nearest = SIGN_BITS as u32 / 2;
        for other in others {
            let mut distance = 0;
            for word in 0..SIGN_WORDS {
                distance += (self.signs[word] ^ other.signs[word]).count_ones();
            }
            nearest = nearest.min(distance);
        }
        nearest as usize
    }
}

/// A model's output for one text.
pub struct Embedding {
    /// The vector of the whole text, of length 1.
    pub pooled: Vec<f32>,
    /// Empty if the model is an endpoint.
    pub tokens: Vec<TokenVector>,
}

impl Embedding {
    /// Makes an embedding, scaling `pooled` to length 1.
    pub fn new(mut pooled: Vec<f32>, tokens: Vec<TokenVector>) -> Self {
        let squared_length: f32 = pooled.iter().map(|value| value * value).sum();
        let length = squared_length.sqrt().max(f32::EPSILON);
        for value in &mut pooled {
            *value /= length;
        }
        Self { pooled, tokens }
    }
}

/// A vector in signed bytes, which stand for multiples of `scale`.
#[derive(Clone)]
pub struct QuantizedVector {
    scale: f32,
    values: Box<[i8]>,
}

impl QuantizedVector {
    /// Rounds `vector` so that its largest value takes a byte's whole range.
    pub fn new(vector: &[f32]) -> Self {
        let magnitudes = vector.iter().map(|value| value.abs());
        let largest = magnitudes.fold(f32::MIN_POSITIVE, f32::max);
        let scale = largest / f32::from(i8::MAX);
        let values = vector
            .iter()
            .map(|value| (value / scale).round() as i8)
            .collect();
        Self { scale, values }
    }

    /// Gives the dot product, which for vectors of length 1 is their cosine.
    #[inline(always)]
    pub fn dot(&self, other: &Self) -> f32 {
        integer_dot(&self.values, &other.values) as f32 * self.scale * other.scale
    }
}

#[inline(always)]
fn integer_dot<T: Copy + Into<i32>>(left: &[i8], right: &[T]) -> i32 {
    let mut sum = 0i32;
    for (&left, &right) in left.iter().zip(right) {
        sum = sum.wrapping_add(i32::from(left) * right.into());
    }
    sum
}

/// A query's embedding. It can be compared only with vectors of the same model.
pub struct QueryEmbedding {
    pub language: Language,
    pub model_id: Arc<str>,
    pub vector: QuantizedVector,
    pub tokens: Vec<TokenVector>,
}

impl QueryEmbedding {
    pub fn new(language: Language, model_id: Arc<str>, embedding: Embedding) -> Self {
        Self {
            language,
            model_id,
            vector: QuantizedVector::new(&embedding.pooled),
            tokens: embedding.tokens,
        }
    }
}

/// A tool's embedding, as it is cached on disk.
pub struct ToolEmbedding {
    vector: QuantizedVector,
    tokens: ToolTokens,
}

/// The token vectors of a tool's text.
struct ToolTokens {
    all: Box<[TokenVector]>,
    /// How many of them, from the start, are the title's.
    title_length: u32,
}

impl ToolEmbedding {
    /// Blends the embedding of a tool's whole text with that of its title.
    pub fn new(text: Embedding, title: &Embedding) -> Self {
        let pairs = text.pooled.iter().zip(&title.pooled);
        let blend: Vec<_> = pairs
            .map(|(text, title)| text + TITLE_SHARE * (title - text))
            .collect();
        Self {
            vector: QuantizedVector::new(&blend),
            tokens: ToolTokens {
                title_length: title.tokens.len().min(text.tokens.len()) as u32,
                all: text.tokens.into(),
            },
        }
    }

    /// Serializes the embedding, with numbers in little-endian order.
    ///
    /// A change of this format needs a new `VECTOR_VERSION` in embedding/model.rs.
    pub fn to_bytes(&self) -> Vec<u8> {
        let dimensions = self.vector.values.len() as u32;
        let mut bytes = Vec::new();
        bytes.extend(self.vector.scale.to_le_bytes());
        bytes.extend(dimensions.to_le_bytes());
        bytes.extend(self.tokens.title_length.to_le_bytes());
        bytes.extend(self.vector.values.iter().map(|value| value.cast_unsigned()));
        for token in &self.tokens.all {
            bytes.extend(u64::from(token.id).to_le_bytes());
            for word in token.signs {
                bytes.extend(word.to_le_bytes());
            }
        }
        bytes
    }

    /// Reads what [`Self::to_bytes`] wrote. Gives `None` if there is less than the header says.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (scale, rest) = bytes.split_first_chunk()?;
        let (dimensions, rest) = rest.split_first_chunk()?;
        let (title_length, rest) = rest.split_first_chunk()?;
        let (values, rest) = rest.split_at_checked(u32::from_le_bytes(*dimensions) as usize)?;
        let vector = QuantizedVector {
            scale: f32::from_le_bytes(*scale),
            values: values.iter().map(|value| value.cast_signed()).collect(),
        };

        let (words, _) = rest.as_chunks::<8>();
        let (records, _) = words.as_chunks::<{ 1 + SIGN_WORDS }>();
        let mut all = Vec::with_capacity(records.len());
        for record in records {
            let [id, signs @ ..] = record.map(u64::from_le_bytes);
            let id = id as u32;
            all.push(TokenVector { id, signs });
        }
        let title_length = u32::from_le_bytes(*title_length);
        if title_length as usize > all.len() {
            return None;
        }
        let tokens = ToolTokens {
            all: all.into(),
            title_length,
        };
        Some(Self { vector, tokens })
    }
}

/// How well a query and a tool match token by token, each token with its nearest in the other.
pub struct TokenMatches {
    /// For each of the query's tokens, its best cosine in the tool, times its weight.
    pub query: Vec<f32>,
    /// The mean, over the tokens of the tool's title, of their best cosine in the query.
    pub title: f32,
}

/// The embeddings of all tools of a segment under one model, in the segment's order.
pub struct SegmentVectors {
    pub model_id: Arc<str>,
    /// One row for each tool, in one allocation, since every query reads all of it.
    rows: Vec<i8>,
    scales: Vec<f32>,
    tokens: Vec<ToolTokens>,
    /// By token id, how many tools have it.
    document_frequencies: HashMap<u32, usize>,
}

impl SegmentVectors {
    /// Packs one embedding for each tool of a segment.
    pub fn new(model_id: Arc<str>, tools: Vec<ToolEmbedding>) -> Self {
        let row_bytes = tools.iter().map(|tool| tool.vector.values.len()).sum();
        let mut vectors = Self {
            model_id,
            rows: Vec::with_capacity(row_bytes),
            scales: Vec::with_capacity(tools.len()),
            tokens: Vec::with_capacity(tools.len()),
            document_frequencies: HashMap::new(),
        };
        for tool in tools {
            let ids: HashSet<u32> = tool.tokens.all.iter().map(|token| token.id).collect();
            for id in ids {
                *vectors.document_frequencies.entry(id).or_default() += 1;
            }
            vectors.rows.extend_from_slice(&tool.vector.values);
            vectors.scales.push(tool.vector.scale);
            vectors.tokens.push(tool.tokens);
        }
        vectors
    }

    /// Counts the tools that have `token`, in whatever context.
    pub fn document_frequency(&self, token: &TokenVector) -> usize {
        let count = self.document_frequencies.get(&token.id);
        count.copied().unwrap_or(0)
    }

    /// Fills `cosines` with each tool's cosine to `query`.
    pub fn cosines(&self, query: &QuantizedVector, cosines: &mut Vec<f32>) {
        cosines.clear();
        cosines.resize(self.scales.len(), 0.0);
        // Widened here, and not again for each row.
        let wide_query: Vec<i16> = query.values.iter().map(|&value| value.into()).collect();
        with_simd(
            #[inline(always)]
            || {
                let rows = self.rows.chunks_exact(wide_query.len().max(1));
                for ((cosine, row), scale) in cosines.iter_mut().zip(rows).zip(&self.scales) {
                    *cosine = integer_dot(row, &wide_query) as f32 * scale * query.scale;
                }
            },
        );
    }

    /// Matches a query's tokens, which have these `weights`, with those of the tool at `position`.
    pub fn match_tokens(
        &self,
        position: usize,
        query: &[TokenVector],
        weights: &[f32],
    ) -> TokenMatches {
        let tool = &self.tokens[position];
        let title = &tool.all[..tool.title_length as usize];
        let cosine_by_distance = &*COSINE_BY_DISTANCE;
        with_simd(
            #[inline(always)]
            || {
                let mut matches = TokenMatches {
                    query: Vec::with_capacity(query.len()),
                    title: 0.0,
                };
                for (token, weight) in query.iter().zip(weights) {
                    let cosine = cosine_by_distance[token.distance_to_nearest(&tool.all)];
                    matches.query.push(weight * cosine);
                }
                for token in title {
                    let cosine = cosine_by_distance[token.distance_to_nearest(query)];
                    matches.title += cosine / title.len() as f32;
                }
                matches
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serialized_example() -> Vec<u8> {
        let embedding = || Embedding {
            pooled: vec![0.6, -0.8],
            tokens: vec![TokenVector {
                id: 7,
                signs: [1, 2, 3, 4, 5, u64::MAX],
            }],
        };
        ToolEmbedding::new(embedding(), &embedding()).to_bytes()
    }

    #[test]
    fn a_tool_embedding_survives_serialization() {
        let bytes = serialized_example();
        assert_eq!(ToolEmbedding::from_bytes(&bytes).unwrap().to_bytes(), bytes);
    }

    #[test]
    fn a_truncated_tool_embedding_is_refused() {
        let bytes = serialized_example();
        for length in 0..bytes.len() {
            assert!(ToolEmbedding::from_bytes(&bytes[..length]).is_none());
        }
    }
}
