//! Writes the planned changes to clients' files, with the receipts that undo them.

pub mod file_edit;
pub mod program;
pub mod receipt;
