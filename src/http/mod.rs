//! The way in over TCP: `/mcp`, the REST API and the dashboard. No port is open until something
//! asks for one.

mod access;
mod dashboard;
mod error;
mod guard;
mod mcp;
mod openapi;
mod pages;
mod rest;
mod server;
mod sessions;
mod sign_ins;
mod state;

pub use access::check_exposure;
pub use error::WebError;
pub use server::Web;
pub use state::Backend;
