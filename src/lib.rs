//! One local daemon that puts any number of MCP servers behind five tools.
//!
//! The interface is the `mcp-router` binary. docs/architecture.md maps the modules.

mod base;
mod call;
mod catalog;
mod cli;
mod clients;
mod config;
mod daemon;
mod downstream;
mod embedding;
mod http;
mod ipc;
mod launch;
mod mcp;
mod oauth;
mod platform;
mod pool;
mod registry;
mod reports;
mod sandbox;
mod session;
mod telemetry;

mod search;
mod secrets;
mod stats;
mod tools;
mod wire;
mod worker;

pub use cli::run;
