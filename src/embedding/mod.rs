//! Turns queries and tools into vectors, in the background. Until a model is ready, keywords
//! answer.
//!
//! - The [`Embedder`] is the entry point. It sends each query to the model for its script.
//! - A [`worker`] runs one model: it loads it from its [`source`], and embeds the index's tools.
//! - A [`model`] is a local [`bert`] encoder or a remote [`endpoint`].
//! - A built-in model comes by [`download`], which checks each file's [`integrity`] and starts a
//!   [`transfer`] for those that fail.
//! - The [`cache`] keeps tools' vectors on disk.

mod bert;
mod cache;
mod download;
#[cfg(test)]
mod download_tests;
mod embedder;
mod endpoint;
mod error;
mod integrity;
mod model;
mod priority;
#[cfg(test)]
mod reference_tests;
mod source;
mod transfer;
mod worker;

pub use embedder::{Basis, Embedder, Readiness};
pub use source::{missing_model, planned_downloads};
