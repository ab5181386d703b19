//! The TOML files that users write.

use std::path::Path;

use serde::de::DeserializeOwned;

use crate::ingest;
use crate::model::policy::Policy;
use crate::model::{Code, Finding, Location, Refusal, Result};

const DEFAULT_POLICY: &str = "nccl-gate.toml";

/// An error names the line, and does not quote it.
pub fn read_toml<T: DeserializeOwned>(file: &str, text: &str, code: Code) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let line = error.span().map_or(0, |span| text.bytes().take(span.start).filter(|&b| b == b'\n').count() + 1);
        Finding::new(code, error.message().trim()).at(&Location::new(file, line as u32)).into()
    })
}

/// The policy at `path`, or else in the current folder, or else none.
pub fn load_policy(path: Option<&Path>) -> Result<Policy> {
    let Some(path) = path.or(Some(Path::new(DEFAULT_POLICY)).filter(|path| path.exists())) else {
        return Ok(Policy::default());
    };
    let file = path.display().to_string();
    let text = ingest::read_text(path).map_err(|error| Finding::unreadable(&file, &error))?;
    let policy: Policy = read_toml(&file, &text, Code::BadPolicy)?;
    let problems = policy.problems().into_iter().map(|problem| Finding::new(Code::BadPolicy, problem).in_file(&file));
    Refusal::on_errors(problems).map(|()| policy)
}
