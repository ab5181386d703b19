//! Stores and selects baselines and policy. It judges nothing.

mod diff;
mod policy;
mod record;
mod store;

pub use diff::{describe, diff};
pub use policy::load_policy;
pub use record::{Notes, add, create, today};
pub use store::{Entry, Store};

use crate::model::policy::Limits;
use crate::model::{Evidence, Profile, Selection};
use crate::schema::Baseline;

/// What a run is compared with: a stored baseline, or any other results.
#[derive(Clone, Debug, Default)]
pub struct Reference {
    pub name: String,
    pub profile: Option<Profile>,
    pub evidence: Evidence,
    pub limits: Limits,
    /// The commands that measured it.
    pub sweep: Vec<String>,
    /// Whether it is a built-in profile, and so someone else's machine.
    pub is_public: bool,
    pub source: Option<String>,
}

impl Reference {
    pub fn of_baseline(baseline: Baseline, is_public: bool) -> Self {
        Self {
            name: baseline.name.clone(),
            profile: Some(baseline.profile.clone()),
            limits: baseline.policy,
            sweep: baseline.sweep.clone(),
            is_public,
            source: baseline.provenance.iter().find_map(|record| record.source.clone()),
            evidence: baseline.into_evidence(),
        }
    }

    pub fn narrowed(mut self, selection: &Selection) -> Self {
        self.evidence.narrow(selection);
        self
    }

    pub fn of_results(name: &str, evidence: Evidence) -> Self {
        Self {
            name: name.to_owned(),
            profile: Profile::of(&evidence),
            limits: record::limits_of(&evidence),
            sweep: record::sweep_of(&evidence.launches),
            evidence,
            ..Self::default()
        }
    }
}
