//! What the operator has asked for.

pub mod rule_files;
