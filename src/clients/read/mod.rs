//! Reads a client's files, and returns facts: its entries and its rules. Start at `survey.rs`.

pub mod entries;
pub mod entry_rules;
pub mod files;
pub mod form;
pub mod git;
pub mod receipt;
pub mod survey;
