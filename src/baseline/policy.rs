//! Finds and reads the policy file.

use std::path::Path;

use crate::files::read_toml;
use crate::ingest;
use crate::model::policy::Policy;
use crate::model::{Code, Finding, Refusal, Result};

const DEFAULT_POLICY: &str = "nccl-gate.toml";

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
