//! The baseline file.

use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::model::policy::Limits;
use crate::model::{Evidence, FigureSet, Launch, Profile};

/// What a healthy machine of one profile measures.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Baseline {
    pub schema_version: Version,
    pub name: String,
    pub profile: Profile,
    pub policy: Limits,
    /// One record for the save, and one for each addition.
    pub provenance: Vec<Record>,
    /// The commands that `nccl-gate run` replays.
    pub sweep: Vec<String>,
    /// Summaries that were saved without rows.
    pub summaries: Vec<FigureSet>,
    pub launches: Vec<Launch>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Record {
    /// The day in UTC.
    pub date: String,
    pub tool_version: String,
    pub reason: Option<String>,
    /// Who measured it, or where it was published.
    pub source: Option<String>,
    pub launches: usize,
    /// What the launches' manifests said.
    #[serde(default, skip_serializing_if = "std::collections::BTreeMap::is_empty")]
    pub experiment: std::collections::BTreeMap<String, String>,
}

impl Baseline {
    pub const VERSION: Version = Version::new(1, 0, 0);

    pub fn into_evidence(self) -> Evidence {
        Evidence { launches: self.launches, summaries: self.summaries, ..Evidence::default() }
    }
}
