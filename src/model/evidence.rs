//! Everything that was read for one side of a comparison.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Collective, FigureSet, Figures, Finding, Launch, Refusal, Result, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub launches: Vec<Launch>,
    /// Summaries that came without rows.
    pub summaries: Vec<FigureSet>,
    pub experiment: Experiment,
    /// What is wrong with the input, or worth knowing about it.
    pub findings: Vec<Finding>,
    /// Files in folders and archives that are not results.
    pub skipped_files: usize,
}

/// What manifests say about an experiment as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Experiment {
    /// The spread above which a size is unstable.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub threshold_percent: Option<f64>,
    /// The margin under which two variants tie.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tie_percent: Option<f64>,
    /// The manifests' other keys. They are never run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub provenance: BTreeMap<String, String>,
}

impl Experiment {
    /// Takes in another manifest's word. The tighter threshold stands.
    pub fn absorb(&mut self, other: Self) {
        self.threshold_percent = self.threshold_percent.into_iter().chain(other.threshold_percent).reduce(f64::min);
        self.tie_percent = self.tie_percent.or(other.tie_percent);
        self.provenance.extend(other.provenance);
    }
}

/// The collectives that `--only` and `--skip` leave.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub only: Vec<Collective>,
    pub skip: Vec<Collective>,
}

impl Selection {
    pub fn includes(&self, collective: Collective) -> bool {
        (self.only.is_empty() || self.only.contains(&collective)) && !self.skip.contains(&collective)
    }

    /// A launch of an unknown collective stays unless it cannot be one of those selected.
    pub fn may_include(&self, launch: &Launch) -> bool {
        match launch.collective {
            Some(collective) => self.includes(collective),
            None => launch.candidates.is_empty() || launch.candidates.iter().any(|&maybe| self.includes(maybe)),
        }
    }
}

impl Evidence {
    /// Refuses input that could not be read or contradicts itself. A broken run is valid input.
    pub fn check_is_valid(&self) -> Result<()> {
        Refusal::on_errors(self.findings.iter().filter(|finding| finding.verdict() == Verdict::Invalid).cloned())
    }

    pub fn narrow(&mut self, selection: &Selection) {
        self.launches.retain(|launch| selection.may_include(launch));
        self.findings.retain(|finding| finding.collective.is_none_or(|collective| selection.includes(collective)));
        for summary in &mut self.summaries {
            summary.collectives.retain(|figures| selection.includes(figures.collective));
        }
    }

    /// The figures that came without rows.
    pub fn figures(&self) -> impl Iterator<Item = &Figures> + Clone {
        self.summaries.iter().flat_map(|summary| &summary.collectives)
    }

    pub fn measurements(&self) -> impl Iterator<Item = &Launch> + Clone {
        self.launches.iter().filter(|launch| launch.is_measurement())
    }
}
