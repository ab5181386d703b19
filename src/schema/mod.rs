//! Versioned JSON documents: their schemas, and reading and writing them.

mod baseline;
mod json;
mod registry;
mod summary;

pub use baseline::{Baseline, Record};
pub use json::{Versioned, to_json};
pub use registry::{SCHEMAS, Schema};
pub use summary::{Summary, SummaryVersion};
