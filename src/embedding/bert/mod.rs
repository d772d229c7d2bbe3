//! A BERT sentence encoder with int8 weights, read from the files that a model's authors publish.
//! One implementation serves both models, and needs no C++ runtime.
//!
//! The [`Encoder`] runs the [`tokenizer`] and then each transformer [`layer`]. Most of the time
//! goes to the layers' [`linear`] parts, whose matrix products a [`kernel`] computes.

mod attention;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod centre;
mod config;
mod encoder;
mod error;
mod kernel;
mod layer;
mod linear;
mod tile;
mod tokenizer;
mod unigram;
#[cfg(target_arch = "x86_64")]
mod vnni;
mod weights;

pub use encoder::{Encoder, FILES, WEIGHTS_FILE};
pub use error::ModelError;
