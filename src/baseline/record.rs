//! Makes a baseline from healthy results, and adds to one.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;

use crate::ingest;
use crate::model::policy::Limits;
use crate::model::{Code, Evidence, Fact, FactKind, Launch, Location, Profile, Refusal, Result};
use crate::schema::{Baseline, Record};

/// What the user says about the results being saved.
#[derive(Clone, Debug, Default)]
pub struct Notes {
    pub reason: Option<String>,
    pub source: Option<String>,
    pub link: Option<String>,
    pub benchmark_ids: Vec<String>,
    pub limits: Limits,
}

/// In UTC, so that every runner agrees on it.
pub fn today() -> Date {
    Offset::UTC.to_datetime(Timestamp::now()).date()
}

/// What the user chose for a replaced baseline carries over: its limits and patterns.
pub fn create(name: &str, evidence: Evidence, notes: Notes, replaced: Option<&Baseline>) -> Result<Baseline> {
    let profile =
        Profile::of(&evidence).ok_or_else(|| Refusal::new(Code::NothingMeasured, "there is nothing to save"))?;
    let empty = Baseline {
        schema_version: Baseline::VERSION,
        name: name.to_owned(),
        profile: Profile {
            benchmark_ids: replaced.map(|old| old.profile.benchmark_ids.clone()).unwrap_or_default(),
            ..profile
        },
        policy: replaced.map(|old| old.policy).unwrap_or_default(),
        provenance: Vec::new(),
        sweep: Vec::new(),
        summaries: Vec::new(),
        launches: Vec::new(),
    };
    Ok(add(empty, evidence, notes))
}

pub fn add(mut baseline: Baseline, evidence: Evidence, notes: Notes) -> Baseline {
    baseline.policy = notes.limits.or(baseline.policy).or(limits_of(&evidence));
    let mut launches = evidence.launches.into_iter().filter(Launch::is_measurement).collect_vec();
    if let Some(link) = &notes.link {
        let unlisted =
            launches.iter_mut().filter(|launch| launch.facts.iter().all(|fact| fact.kind != FactKind::NvlinkWidth));
        unlisted
            .for_each(|launch| launch.facts.push(Fact::new(FactKind::NvlinkWidth, link, Location::new("--link", 0))));
    }
    let before = baseline.launches.len();
    baseline.launches = ingest::without_duplicates(baseline.launches.into_iter().chain(launches));
    baseline.launches.sort_by_key(|launch| (launch.collective, launch.hardware.ranks, launch.variant.clone()));
    let is_new = |summary: &_| !baseline.summaries.contains(summary);
    baseline.summaries.extend(evidence.summaries.into_iter().filter(is_new).collect_vec());
    baseline.sweep = sweep_of(&baseline.launches);
    baseline.provenance.push(Record {
        date: today().to_string(),
        tool_version: env!("CARGO_PKG_VERSION").to_owned(),
        reason: notes.reason,
        source: notes.source,
        launches: baseline.launches.len().saturating_sub(before),
        experiment: evidence.experiment.provenance,
    });
    let (known, seen) = (&baseline.profile, Profile::of(&baseline.clone().into_evidence()).unwrap_or_default());
    baseline.profile = Profile {
        link: notes.link.or(known.link.clone()).or(seen.link),
        benchmark_ids: [&known.benchmark_ids, &seen.benchmark_ids, &notes.benchmark_ids]
            .into_iter()
            .flatten()
            .unique()
            .cloned()
            .collect(),
        ..seen
    };
    baseline
}

pub fn limits_of(evidence: &Evidence) -> Limits {
    let threshold = evidence.experiment.threshold_percent.and_then(|percent| percent.try_into().ok());
    Limits { stability_threshold_percent: threshold, ..Limits::default() }
}

/// One command for each distinct way in which something was measured.
pub fn sweep_of(launches: &[Launch]) -> Vec<String> {
    let is_repeat = |a: &&Launch, b: &&Launch| {
        let is_same_table = |(a, b): (&crate::model::Table, _)| a.has_heading_of(b);
        (a.collective, &a.settings, &a.variant) == (b.collective, &b.settings, &b.variant)
            && a.tables.iter().zip(&b.tables).all(is_same_table)
    };
    launches
        .iter()
        .dedup_by(is_repeat)
        .filter_map(Launch::command)
        .unique()
        .map(|command| command.to_string())
        .collect()
}
