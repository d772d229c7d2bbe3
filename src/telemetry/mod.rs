//! What the daemon tells about itself: its log, and its metrics.

pub mod logging;
pub mod metrics;
