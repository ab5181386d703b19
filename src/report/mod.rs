//! A [`Report`] as terminal text, JUnit, JSON, Markdown, HTML and workflow commands, and tables as CSV.

pub mod github;
mod html;
mod junit;
mod markdown;
mod overview;
mod rows;
pub mod tables;
mod terminal;
pub mod text;

pub use html::html;
pub use junit::junit;
pub use markdown::markdown;
pub use rows::write_rows;
pub use terminal::{findings, terminal};

use crate::model::report::Report;
use crate::schema::{Versioned, to_json};

pub fn json(report: &Report) -> String {
    to_json(&Versioned::current(report))
}
