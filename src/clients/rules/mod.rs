//! What a client's rule is, and the means to find them in its files. Start at `rule.rs`.

pub mod identity;
pub mod locations;
pub mod rule;
pub mod scanner;
pub mod values;
