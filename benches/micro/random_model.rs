//! Writes a model with the layers of all-MiniLM-L6-v2, random weights and a small vocabulary.

use std::collections::BTreeMap;

use fastrand::Rng;
use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde_json::{Value, json};
use tempfile::TempDir;

const HIDDEN: usize = 384;
const INTERMEDIATE: usize = 1536;
const LAYERS: usize = 6;
const POSITIONS: usize = 512;
/// They start the vocabulary, and are followed by words from "w3" up.
const SPECIAL_TOKENS: [&str; 3] = ["[UNK]", "[CLS]", "[SEP]"];
const VOCABULARY_SIZE: usize = 1_000;

/// Writes the model to a folder, which is removed when the result is dropped.
pub fn write() -> TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let files = [
        ("config.json", config().to_string().into_bytes()),
        ("tokenizer.json", tokenizer().to_string().into_bytes()),
        ("model.safetensors", weights()),
    ];
    for (name, content) in files {
        std::fs::write(folder.path().join(name), content).expect("room for the model");
    }
    folder
}

/// Makes a text of so many `tokens`, counting the two special ones around it.
pub fn text(tokens: usize) -> String {
    let ids = (SPECIAL_TOKENS.len()..).take(tokens - 2);
    ids.map(token).collect::<Vec<_>>().join(" ")
}

fn token(id: usize) -> String {
    match SPECIAL_TOKENS.get(id) {
        Some(special) => special.to_string(),
        None => format!("w{id}"),
    }
}

fn config() -> Value {
    json!({
        "model_type": "bert",
        "hidden_size": HIDDEN,
        "intermediate_size": INTERMEDIATE,
        "num_attention_heads": 12,
        "num_hidden_layers": LAYERS,
        "vocab_size": VOCABULARY_SIZE,
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": 2,
        "layer_norm_eps": 1e-12,
    })
}

fn tokenizer() -> Value {
    let vocabulary: BTreeMap<_, _> = (0..VOCABULARY_SIZE).map(|id| (token(id), id)).collect();
    json!({
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": true,
            "handle_chinese_chars": true,
            "lowercase": true,
        },
        "pre_tokenizer": { "type": "BertPreTokenizer" },
        "post_processor": { "type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2] },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": vocabulary,
        },
    })
}

/// Gives the content of the safetensors file.
fn weights() -> Vec<u8> {
    let mut rng = Rng::with_seed(3);
    let mut tensors = Vec::new();
    for (name, shape) in tensor_shapes() {
        let mut bytes = Vec::new();
        for _ in 0..shape.iter().product() {
            let weight = (rng.f32() - 0.5) / 5.0;
            bytes.extend_from_slice(&weight.to_le_bytes());
        }
        tensors.push((name, shape, bytes));
    }
    let views = tensors.iter().map(|(name, shape, bytes)| {
        let view = TensorView::new(Dtype::F32, shape.clone(), bytes);
        (name, view.expect("as many bytes as the shape says"))
    });
    safetensors::serialize(views, None).expect("valid tensors")
}

/// Gives the shape of each tensor of a BERT model, by its name.
fn tensor_shapes() -> BTreeMap<String, Vec<usize>> {
    let mut shapes = BTreeMap::new();
    for (kind, rows) in [
        ("word", VOCABULARY_SIZE),
        ("position", POSITIONS),
        ("token_type", 2),
    ] {
        let name = format!("embeddings.{kind}_embeddings.weight");
        shapes.insert(name, vec![rows, HIDDEN]);
    }

    // Every other part has a weight, and a bias for each of its outputs.
    let mut add_part = |name: &str, weight_shape: &[usize]| {
        shapes.insert(format!("{name}.weight"), weight_shape.to_vec());
        shapes.insert(format!("{name}.bias"), vec![weight_shape[0]]);
    };
    add_part("embeddings.LayerNorm", &[HIDDEN]);
    let layer_parts: [(&str, &[usize]); 8] = [
        ("attention.self.query", &[HIDDEN, HIDDEN]),
        ("attention.self.key", &[HIDDEN, HIDDEN]),
        ("attention.self.value", &[HIDDEN, HIDDEN]),
        ("attention.output.dense", &[HIDDEN, HIDDEN]),
        ("attention.output.LayerNorm", &[HIDDEN]),
        ("intermediate.dense", &[INTERMEDIATE, HIDDEN]),
        ("output.dense", &[HIDDEN, INTERMEDIATE]),
        ("output.LayerNorm", &[HIDDEN]),
    ];
    for layer in 0..LAYERS {
        for (name, weight_shape) in layer_parts {
            add_part(&format!("encoder.layer.{layer}.{name}"), weight_shape);
        }
    }
    shapes
}
