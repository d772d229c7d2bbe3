//! Drives the real binary, each test in a home of its own. One test binary, because each takes long to link.

#![allow(clippy::unwrap_used)]

mod support;

mod basics;
mod commands;
mod context;
mod guarding;
mod history;
mod oauth;
mod protocol;
mod reloading;
mod searching;
mod web;

// These use signals, shell scripts or Unix permissions.
#[cfg(unix)]
mod chaos;
#[cfg(unix)]
mod daemon;
#[cfg(unix)]
mod real;
#[cfg(unix)]
mod servers;
#[cfg(unix)]
mod setup;
#[cfg(unix)]
mod windows;
