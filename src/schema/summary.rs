//! The summary: figures for each collective, and from 1.0.0 the launches behind them.

use itertools::Itertools;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};

use super::Schema;
use crate::model::{
    Cell, Code, Evidence, Experiment, FigureSet, Figures, Finding, Launch, Location, Refusal, Result, Series,
};

/// The results of an nccl-tests sweep.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Summary {
    schema_version: Version,
    benchmark_id: String,
    /// One entry for each collective. Of several launches, it describes the one with the median average.
    collectives: Vec<Figures>,
    /// The sum of the collectives' row counts.
    row_count: u64,
    warnings: Vec<String>,
    status: RunStatus,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    experiment: Option<Experiment>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    launches: Option<Vec<Launch>>,
}

/// FAIL is a broken run. PASS proves nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum RunStatus {
    Pass,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum SummaryVersion {
    /// Averages and peaks only
    #[value(name = "0.1.0")]
    Figures,
    /// Also every launch and row
    #[value(name = "1.0.0")]
    Launches,
}

impl Summary {
    pub fn new(evidence: Evidence, benchmark_id: &str, version: SummaryVersion) -> Result<Self> {
        let has_launches = version == SummaryVersion::Launches;
        if !has_launches {
            Self::check_figures_can_hold(&evidence)?;
        }
        let mut collectives = Figures::typical(evidence.launches.iter().filter_map(Figures::of));
        let without_rows = evidence.figures().filter(|f| collectives.iter().all(|own| own.collective != f.collective));
        collectives.extend(Figures::typical(without_rows.cloned()));
        let is_broken = evidence.findings.iter().any(|finding| finding.verdict() == crate::model::Verdict::Broken);
        Ok(Self {
            schema_version: if has_launches { Version::new(1, 0, 0) } else { Version::new(0, 1, 0) },
            benchmark_id: benchmark_id.to_owned(),
            row_count: collectives.iter().map(|figures| figures.row_count).fold(0, u64::saturating_add),
            collectives,
            warnings: Vec::new(),
            status: if is_broken { RunStatus::Fail } else { RunStatus::Pass },
            experiment: Some(evidence.experiment).filter(|kept| has_launches && *kept != Experiment::default()),
            launches: has_launches.then_some(evidence.launches),
        })
    }

    fn check_figures_can_hold(evidence: &Evidence) -> Result<()> {
        let series = Series::group(&evidence.launches);
        let problem = match series.iter().map(|series| series.key.collective).duplicates().next() {
            Some(collective) => format!("{collective} was measured in several ways"),
            None if evidence.measurements().any(|launch| launch.collective.is_none()) => {
                "a log does not name its collective (see --collective)".to_owned()
            }
            None => return Ok(()),
        };
        let message = format!("summary 0.1.0 holds one named entry for each collective, and {problem}; write 1.0.0");
        Err(Refusal::new(Code::BadUsage, message))
    }

    /// Reads a summary of any known version.
    pub fn read(file: &str, text: &str) -> Result<Evidence> {
        let mut summary: Self = Schema::read("summary", file, text)?;
        // No schema has vouched for such keys in a 0.1 document.
        if summary.schema_version.major == 0 {
            (summary.launches, summary.experiment) = (None, None);
        }
        let inconsistent = |message| Finding::new(Code::Inconsistent, message).in_file(file);
        let mut findings: Vec<Finding> = summary.contradictions().into_iter().map(inconsistent).collect();
        let mut launches = summary.launches.unwrap_or_default();
        for launch in &mut launches {
            launch.source = Location::new(file, 0);
        }
        if summary.status == RunStatus::Fail && !launches.iter().any(Launch::is_broken) {
            findings.push(Finding::new(Code::SummaryFailed, "the summary's status is FAIL").in_file(file));
        }
        let mut collectives = summary.collectives;
        collectives.retain(|figures| launches.iter().all(|launch| launch.collective != Some(figures.collective)));
        let summaries = vec![FigureSet { file: file.to_owned(), benchmark_id: summary.benchmark_id, collectives }];
        let experiment = summary.experiment.unwrap_or_default();
        Ok(Evidence { launches, summaries, experiment, findings, skipped_files: 0 })
    }

    /// What a schema cannot check.
    fn contradictions(&self) -> Vec<String> {
        let mut found = Vec::new();
        let rows: u128 = self.collectives.iter().map(|figures| u128::from(figures.row_count)).sum();
        if rows != u128::from(self.row_count) {
            found.push(format!("/row_count: expected {rows}, the sum over the collectives, found {}", self.row_count));
        }
        let of_launches = Figures::typical(self.launches.iter().flatten().filter_map(Figures::of));
        let mut seen = Vec::new();
        for (index, figures) in self.collectives.iter().enumerate() {
            let mut report = |key: &str, problem: String| found.push(format!("/collectives/{index}{key}: {problem}"));
            if seen.contains(&figures.collective) {
                report("/collective", format!("expected each collective once, found {} again", figures.collective));
                continue;
            }
            seen.push(figures.collective);
            if let [Some(average), Some(out_of_place), Some(in_place)] = figures.bandwidths()
                && let peak = out_of_place.max(in_place)
                && average > peak + Cell::bandwidth_rounding(peak)
            {
                report("/average_bus_bandwidth_gbps", format!("expected at most the peak, {peak}, found {average}"));
            }
            let arguments = figures.benchmark_arguments;
            if let Some((min, max)) = arguments.min_bytes.zip(arguments.max_bytes).filter(|(min, max)| min > max) {
                report("/benchmark_arguments/min_bytes", format!("expected at most max_bytes, {max}, found {min}"));
            }
            if of_launches.iter().any(|own| own.collective == figures.collective && !own.agrees_with(figures)) {
                report("", "expected the figures of its launches, found others".to_owned());
            }
        }
        found
    }
}
