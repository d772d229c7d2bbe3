//! Makes up tools and their vectors, the same in every run.

use std::sync::Arc;

use fastrand::Rng;

use crate::search::vectors::{
    Embedding, Language, QueryEmbedding, SegmentVectors, TokenVector, ToolEmbedding,
};
use crate::search::{Document, Index, Segment};

const SERVERS: usize = 10;
const VOCABULARY_SIZE: usize = 5_000;
const DIMENSIONS: usize = 384;

struct Tool {
    name: String,
    description: String,
    parameters: Vec<String>,
    details: String,
}

/// Tools that are described in made-up words.
pub struct Catalog {
    /// The commonest first.
    vocabulary: Vec<String>,
    tools: Vec<Tool>,
}

impl Catalog {
    pub fn new(tool_count: usize) -> Self {
        let mut rng = Rng::with_seed(1);
        let mut vocabulary = Vec::<String>::new();
        for _ in 0..VOCABULARY_SIZE {
            vocabulary.push((0..rng.usize(5..10)).map(|_| rng.lowercase()).collect());
        }
        let mut words = |count: usize| -> Vec<String> {
            (0..count)
                .map(|_| vocabulary[zipf_rank(&mut rng)].clone())
                .collect()
        };
        let mut tools = Vec::new();
        for _ in 0..tool_count {
            tools.push(Tool {
                name: words(3).join("_"),
                description: words(25).join(" "),
                parameters: words(4),
                details: words(30).join(" "),
            });
        }
        Self { vocabulary, tools }
    }

    /// Deals the tools to servers, and indexes each server's.
    pub fn segments(&self) -> Vec<Arc<Segment>> {
        let mut segments = Vec::new();
        for (number, tools) in self.tools.chunks(self.tools.len() / SERVERS).enumerate() {
            let server = format!("server{number}");
            let documents = tools.iter().map(|tool| Document {
                id: format!("{server}::{}", tool.name).into(),
                server: &server,
                name: &tool.name,
                description: &tool.description,
                parameters: tool.parameters.iter().map(String::as_str).collect(),
                details: &tool.details,
                tags: Vec::new(),
            });
            segments.push(Arc::new(Segment::new(documents)));
        }
        segments
    }

    /// Gives a query of four words, from common to rare. The last has a letter too many.
    pub fn query(&self) -> String {
        let words = [3, 30, 300, 100].map(|rank| self.vocabulary[rank].as_str());
        format!("{}x", words.join(" "))
    }
}

/// Draws a position in the vocabulary, so that the nth word is about 1/n as common as the first.
fn zipf_rank(rng: &mut Rng) -> usize {
    (VOCABULARY_SIZE as f64).powf(rng.f64()) as usize - 1
}

/// Gives all tools of `index` random vectors, and returns a query's from the same "model".
pub fn add_vectors(index: &Index) -> QueryEmbedding {
    let mut rng = Rng::with_seed(2);
    let model_id: Arc<str> = "random".into();
    let vocabulary: Vec<_> = (0..VOCABULARY_SIZE as u32)
        .map(|id| TokenVector::new(id, &random_vector(&mut rng)))
        .collect();
    let mut random_embedding = |token_count: usize| {
        let tokens = (0..token_count)
            .map(|_| vocabulary[zipf_rank(&mut rng)])
            .collect();
        Embedding::new(random_vector(&mut rng), tokens)
    };

    for segment in &index.segments {
        let tools = (0..segment.entries.len())
            .map(|_| ToolEmbedding::new(random_embedding(46), &random_embedding(5)))
            .collect();
        let vectors = Arc::new(SegmentVectors::new(Arc::clone(&model_id), tools));
        segment.vectors(Language::English).store(Some(vectors));
    }
    QueryEmbedding::new(Language::English, model_id, random_embedding(6))
}

fn random_vector(rng: &mut Rng) -> Vec<f32> {
    (0..DIMENSIONS).map(|_| rng.f32() - 0.5).collect()
}
