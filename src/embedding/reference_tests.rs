//! Compares our encoder with the models' own implementation, sentence-transformers.
//!
//! tests/reference/generate.py computed the reference. The tests download the real models into
//! target/, and fail if they cannot.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::bert::Encoder;
use super::download::{self, BuiltInModel, Hub};
use crate::search::vectors::Embedding;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
/// Rounding to int8 costs a little. The lowest cosine measured, with rten's kernel, is 0.9966.
const MIN_COSINE: f32 = 0.995;

/// What sentence-transformers made of one text.
#[derive(Deserialize)]
struct Reference {
    model: String,
    text: String,
    /// With the special tokens at the start and the end.
    token_ids: Vec<u32>,
    /// Little-endian 16-bit integers, in base64.
    vector: String,
}

impl Reference {
    fn cosine(&self, embedding: &Embedding) -> f32 {
        let bytes = BASE64_STANDARD.decode(&self.vector).unwrap();
        let (pairs, _) = bytes.as_chunks();
        let values = pairs.iter().map(|&pair| i16::from_le_bytes(pair).into());
        let expected = Embedding::new(values.collect(), Vec::new());
        assert_eq!(embedding.pooled.len(), expected.pooled.len());
        let pairs = embedding.pooled.iter().zip(&expected.pooled);
        pairs.map(|(ours, theirs)| ours * theirs).sum()
    }
}

fn references_for(model: &BuiltInModel) -> Vec<Reference> {
    let path = Path::new(ROOT).join("tests/reference/vectors.jsonl");
    let references: Vec<_> = std::fs::read_to_string(path)
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str::<Reference>(line).unwrap())
        .filter(|reference| reference.model == model.name)
        .collect();
    assert!(!references.is_empty(), "no reference for {}", model.name);
    references
}

async fn load(model: &BuiltInModel) -> Encoder {
    // On Linux the product tests keep their models here too, so they are downloaded once.
    let models = Path::new(ROOT).join("target/tmp/mcp-router/models");
    let folder = models.join(model.name);
    let mirror = std::env::var("HF_ENDPOINT").ok();
    let hub = Hub::new(mirror.as_deref());
    let network = crate::base::net::Network::of_this_process();
    let download = model.download(&folder, &hub, &network, |_| {});
    download.await.expect("the model could not be downloaded");
    Encoder::load_uncentred(&folder).unwrap()
}

async fn assert_matches_reference(model: &BuiltInModel) {
    let encoder = load(model).await;
    for reference in references_for(model) {
        let text = &reference.text;
        let token_ids = encoder.token_ids(text).unwrap();
        assert_eq!(token_ids, reference.token_ids, "the tokens of {text:?}");

        let cosine = reference.cosine(&encoder.encode(text).unwrap());
        println!("{cosine:.5} {} {text:?}", model.name);
        assert!(cosine >= MIN_COSINE, "the cosine for {text:?} is {cosine}");
    }
}

#[tokio::test]
#[ignore = "downloads a model of 91 MB"]
async fn the_english_encoder_matches_its_reference() {
    assert_matches_reference(&download::ENGLISH).await;
}

#[tokio::test]
#[ignore = "downloads a model of 215 MB"]
async fn the_multilingual_encoder_matches_its_reference() {
    assert_matches_reference(&download::MULTILINGUAL).await;
}
