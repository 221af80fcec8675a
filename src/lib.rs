//! redfence, a Redis safety proxy. `docs/architecture.md` is the map.
//!
//! A module imports only those listed above it. The first group decides, and touches no socket,
//! file or clock. The second does the input and output.

pub mod resp;

pub mod command;

pub mod script;

pub mod rules;

pub mod rewrite;

pub mod keyspace;

pub mod session;

// Input and output.

pub mod config;

pub mod telemetry;

pub mod net;

pub mod upstream;

pub mod proxy;

pub mod admin;

pub mod cli;
