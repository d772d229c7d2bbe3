//! Benchmarks of the index, ranking and the encoder, without a daemon or the network.
//!
//! The library exports nothing but `run`, so the modules under test are compiled into this program
//! from their sources, together with the two that they depend on. Only part of each is used.

#[allow(unused)]
#[path = "../../src/base/mod.rs"]
mod base;
#[allow(unused)]
#[path = "../../src/embedding/bert/mod.rs"]
mod bert;
#[allow(unused)]
#[path = "../../src/platform/mod.rs"]
mod platform;
#[allow(unused)]
#[path = "../../src/search/mod.rs"]
mod search;

mod random_catalog;
mod random_model;

use divan::Bencher;

use crate::bert::Encoder;
use crate::random_catalog::Catalog;
use crate::search::vectors::QueryEmbedding;
use crate::search::{Hit, Index, Query, Search, rank};

const CATALOG_SIZES: [usize; 2] = [1_000, 10_000];

fn main() {
    divan::main();
}

/// Indexes every server's tools, as at start-up.
#[divan::bench(args = CATALOG_SIZES, sample_count = 10)]
fn index_all_servers(bencher: Bencher, tools: usize) {
    let catalog = Catalog::new(tools);
    bencher.bench_local(|| Index::new(catalog.segments()));
}

/// Combines segments that exist already, as after a change to one server.
#[divan::bench(args = CATALOG_SIZES, sample_count = 10)]
fn index_from_segments(bencher: Bencher, tools: usize) {
    let segments = Catalog::new(tools).segments();
    bencher.bench_local(|| Index::new(segments.clone()));
}

/// Parses a query that has a typo, and ranks by keywords alone.
#[divan::bench(args = CATALOG_SIZES)]
fn rank_by_keywords(bencher: Bencher, tools: usize) {
    let catalog = Catalog::new(tools);
    let index = Index::new(catalog.segments());
    let text = catalog.query();
    assert!(!parse_and_rank(&index, &text, None).is_empty());
    bencher.bench_local(|| parse_and_rank(&index, &text, None));
}

/// Parses the same query, and ranks by keywords and vectors. The query is embedded already.
#[divan::bench(args = CATALOG_SIZES)]
fn rank_hybrid(bencher: Bencher, tools: usize) {
    let catalog = Catalog::new(tools);
    let index = Index::new(catalog.segments());
    let text = catalog.query();
    let embedding = random_catalog::add_vectors(&index);
    bencher.bench_local(|| parse_and_rank(&index, &text, Some(&embedding)));
}

fn parse_and_rank(index: &Index, text: &str, embedding: Option<&QueryEmbedding>) -> Vec<Hit> {
    rank(&Search {
        index,
        query: &Query::parse(text, index, &Default::default(), |_| false),
        embedding,
        tags: &[],
        limit: 8,
        is_visible: &|_| true,
        is_failing: &|_| false,
        learning: None,
        workspace: None,
        now: 0,
    })
}

/// Reads and quantizes a model.
#[divan::bench(sample_count = 10)]
fn encoder_load(bencher: Bencher) {
    let folder = random_model::write();
    bencher.bench_local(|| Encoder::load(folder.path()).expect("a valid model"));
}

/// Embeds a text as long as a query, as a tool's text, and as the limit.
#[divan::bench(args = [8, 48, 128], max_time = 5)]
fn encoder_encode(bencher: Bencher, tokens: usize) {
    let folder = random_model::write();
    let encoder = Encoder::load(folder.path()).expect("a valid model");
    let text = random_model::text(tokens);
    assert_eq!(encoder.token_ids(&text).expect("known words").len(), tokens);
    // The daemon also encodes inside a pool of two threads.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build();
    let pool = pool.expect("two threads");
    bencher.bench_local(|| pool.install(|| encoder.encode(&text).expect("known words")));
}
