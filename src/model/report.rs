//! The one value that every report format and the exit code are made from.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::Serialize;
use strum::Display;

use super::{Collective, Finding, SeriesKey, Verdict};

/// The result of `validate`, `run`, `upgrade`, `fleet` or `history`.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Report {
    pub verdict: Verdict,
    /// One line on what the verdict rests on.
    pub headline: String,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Every collective that was read or expected.
    pub collectives: Vec<Collective>,
    pub series: Vec<SeriesReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineReport>,
    /// What each side ran on and with.
    pub provenance: Vec<Provenance>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub winners: Vec<Winner>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Fleet>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub timelines: Vec<Timeline>,
    /// Files in folders and archives that are not results.
    pub skipped_files: usize,
    /// How long the launches of `run` or `upgrade` held the GPUs, in seconds of wall time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_seconds: Option<f64>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct BaselineReport {
    pub name: String,
    /// Whether it is a built-in profile, measured on someone else's machine.
    pub public_reference: bool,
    pub source: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Provenance {
    pub name: String,
    pub baseline: Option<String>,
    pub new: Option<String>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct SeriesReport {
    /// The full name, the same in every report.
    pub name: String,
    /// As much of the name as sets it apart in this report.
    pub label: String,
    pub collective: Collective,
    #[serde(skip)]
    pub key: Option<SeriesKey>,
    pub launches: usize,
    pub baseline_launches: usize,
    pub peak_busbw_gbs: Option<f64>,
    pub speed: Judged,
    pub stability: Judged,
    /// The reading that stands for the series: the worst that failed, or else the largest size.
    pub reading: Option<Reading>,
    /// One for each size, or for each figure of a summary without rows.
    pub readings: Vec<Reading>,
    /// How sure the result is, for deciding whether to launch again.
    #[serde(skip)]
    pub certainty: Certainty,
}

impl SeriesReport {
    pub fn new(collective: Collective, key: Option<&SeriesKey>, why_not_judged: &str) -> Self {
        Self {
            name: key.map_or_else(|| collective.to_string(), ToString::to_string),
            label: collective.to_string(),
            collective,
            key: key.cloned(),
            launches: 0,
            baseline_launches: 0,
            peak_busbw_gbs: None,
            speed: Judged::no(why_not_judged),
            stability: Judged::no(why_not_judged),
            reading: None,
            readings: Vec::new(),
            certainty: Certainty::default(),
        }
    }
}

/// Whether a check was made, with how it was made or why it was not.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Judged {
    pub judged: bool,
    pub detail: String,
}

impl Judged {
    pub fn yes(detail: impl Into<String>) -> Self {
        Self { judged: true, detail: detail.into() }
    }

    pub fn no(detail: impl Into<String>) -> Self {
        Self { judged: false, detail: detail.into() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Certainty {
    /// More launches would change nothing.
    #[default]
    Settled,
    /// Clearly slower, which may yet be the fabric's bad moment.
    Slower,
    /// Faster, which may be such a moment on the other side, hiding a drop.
    Faster,
    /// Near the limit, or the launches disagree.
    InDoubt,
}

/// Baseline and new value at one size, or for one figure of a summary.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Reading {
    /// The size, or the figure's name.
    pub at: String,
    pub size_bytes: Option<u64>,
    pub baseline_busbw_gbs: f64,
    pub busbw_gbs: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub times: Option<Times>,
    /// Of bandwidth; negative when slower.
    pub change_percent: f64,
    /// The loss of bandwidth that fails when it lasts over three sizes, or in a summary's figure.
    pub limit_percent: f64,
    pub limit_source: LimitSource,
    pub failed: bool,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Times {
    pub new_us: f64,
    pub baseline_us: f64,
    /// The baseline's fastest and slowest launch.
    pub baseline_band_us: [f64; 2],
    /// The robust spread of repeated timings, where there are enough of them.
    pub spread_percent: Option<f64>,
    pub spread_limit_percent: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum LimitSource {
    Flag,
    Policy,
    Baseline,
    #[strum(to_string = "public reference")]
    PublicReference,
    Default,
    Manifest,
    Noise,
    #[strum(to_string = "short sweep")]
    ShortSweep,
}

/// A range of sizes over which one variant is the fastest, or none is.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Winner {
    pub collective: Collective,
    pub ranks: u32,
    /// The values that set the variant apart, or `tie`.
    pub winner: String,
    pub min_bytes: u64,
    pub max_bytes: u64,
    pub points: usize,
    pub median_margin_percent: f64,
    pub max_margin_percent: f64,
    /// The name of the series, without a variant.
    pub series: String,
}

#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct Fleet {
    /// Every host, ordered by island.
    pub hosts: Vec<String>,
    /// The nodes worth draining.
    pub suspects: Vec<String>,
    pub maps: Vec<FleetMap>,
}

/// How each node, or set of nodes, did in one series.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FleetMap {
    pub series: String,
    pub cells: Vec<FleetCell>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct FleetCell {
    pub hosts: Vec<String>,
    pub peak_busbw_gbs: f64,
    /// Against the fast group.
    pub change_percent: f64,
    pub slow: bool,
}

/// One series over many runs.
#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Timeline {
    pub series: String,
    /// The sizes or the figure that is plotted.
    pub at: String,
    pub points: Vec<TimelinePoint>,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct TimelinePoint {
    pub run: String,
    pub busbw_gbs: f64,
    /// The code of the finding that names this run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mark: Option<String>,
}

impl Report {
    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_error())
    }

    pub fn notes(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| !finding.is_error())
    }

    /// For each series, the worst verdict among the findings about it or about its collective as a whole.
    pub fn verdicts_by_series(&self) -> Vec<Verdict> {
        let worst = self.errors().map(|f| ((f.collective, f.series.as_deref()), f.verdict())).into_grouping_map().max();
        let of = |series: &SeriesReport| {
            let scopes = [Some(series.name.as_str()), None].map(|name| (Some(series.collective), name));
            scopes.iter().filter_map(|scope| worst.get(scope).copied()).max().unwrap_or(Verdict::Pass)
        };
        self.series.iter().map(of).collect()
    }

    /// The series or collective that a finding is about, by its shortest name.
    pub fn subject_of(&self, finding: &Finding) -> Option<String> {
        match &finding.series {
            Some(name) => {
                let listed = self.series.iter().find(|series| series.name == *name);
                Some(listed.map_or(name, |series| &series.label).clone())
            }
            None => Some([finding.collective?.name()].into_iter().chain(finding.variant.as_deref()).join(" ")),
        }
    }
}
