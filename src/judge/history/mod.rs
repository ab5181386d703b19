//! Judges many runs in order, to find lasting steps and slow creep.

mod events;
mod series;
mod shifts;
mod tracks;

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use self::series::Judgement;
use super::{Terms, conclusion, coverage, policy};
use crate::model::report::Report;
use crate::model::{Code, Evidence, Finding, Series, Verdict, stats, words};

/// One night's results.
#[derive(Clone, Debug)]
pub struct Run {
    pub name: String,
    pub files: Vec<String>,
}

/// `runs` are in order, and what happened before the run at `since` is only noted.
pub fn history(evidence: &Evidence, runs: &[Run], since: usize, terms: &Terms) -> Report {
    let run_of: HashMap<&str, usize> =
        runs.iter().zip(0..).flat_map(|(run, i)| run.files.iter().map(move |f| (f.as_str(), i))).collect();
    let history = History { runs, run_of, since, terms };
    let mut report = Report {
        findings: evidence.findings.iter().map(|finding| history.dated(finding)).collect(),
        ..Report::default()
    };
    report
        .findings
        .extend(coverage::unknown_collectives(evidence).into_iter().chain(coverage::mixed_hardware(evidence)));
    let launches = evidence.measurements().sorted_by_key(|launch| history.run(&launch.source.file));
    let mut results: Vec<Judgement> =
        Series::group(launches).par_iter().map(|series| history.of_series(series)).collect();
    let figures = evidence.summaries.iter().flat_map(|set| set.collectives.iter().map(|f| (history.run(&set.file), f)));
    let figures = figures.sorted_by_key(|&(run, figures)| (figures.collective, run)).collect_vec();
    results.extend(figures.chunk_by(|a, b| a.1.collective == b.1.collective).map(|own| history.of_figures(own)));
    report.findings.extend(history.dropped_series(&results).into_iter().chain(history.policy_findings(evidence)));
    let latest = evidence
        .measurements()
        .map(|launch| history.run(&launch.source.file))
        .max()
        .max(figures.iter().map(|&(run, _)| run).max());
    let has_judged = results.iter().any(|result| result.series.speed.judged && result.runs.last() == latest.as_ref());
    let seen = -stats::change_percent(stats::greatest(results.iter().map(|result| result.finest_step)));
    for Judgement { series, findings, timeline, .. } in results {
        if !series.speed.judged && findings.is_empty() {
            let finding = Finding::new(Code::TooFewToCompare, &series.speed.detail).about(series.collective);
            report.findings.push(finding.note_if(has_judged));
        }
        report.findings.extend(findings);
        report.series.push(series);
        report.timelines.extend(timeline);
    }
    if !has_judged && report.errors().next().is_none() {
        report.findings.push(Finding::new(Code::TooFewToCompare, "there are no runs to compare"));
    }
    policy::waive(terms, None, &mut report.findings);
    conclusion::conclude(report, evidence, None, |report| {
        format!(
            "no lasting drop in {} series over {}; a step of {seen:.1}% at the largest sizes would show; stability not judged",
            report.timelines.len(),
            words::count(runs.len(), "run")
        )
    })
}

struct History<'a> {
    runs: &'a [Run],
    run_of: HashMap<&'a str, usize>,
    since: usize,
    terms: &'a Terms,
}

impl History<'_> {
    fn run(&self, file: &str) -> usize {
        self.run_of.get(file).copied().unwrap_or(self.runs.len().saturating_sub(1))
    }

    /// A run that crashed long ago is one bad night. Wrong values stand until `--since` has passed them.
    fn dated(&self, finding: &Finding) -> Finding {
        let run = self.run(finding.file.as_deref().unwrap_or_default());
        let is_past = if finding.code == Code::WrongValues { run < self.since } else { run + 1 < self.runs.len() };
        finding.clone().note_if(is_past && finding.verdict() != Verdict::Invalid)
    }

    /// A series is gone when another that was measured along with it has gone on without it.
    fn dropped_series(&self, results: &[Judgement]) -> Vec<Finding> {
        let finding = |own: &Judgement| {
            let from = results.iter().find_map(|other| events::absent_from(&own.runs, &other.runs))?;
            let finding =
                Finding::new(Code::MissingSeries, "it went unmeasured from this run on").about(own.series.collective);
            let finding = finding.in_file(&self.runs[from].name).note_if(from < self.since);
            Some(Finding { series: Some(own.series.name.clone()), ..finding })
        };
        results.iter().filter_map(finding).collect()
    }

    /// Floors, ceilings and required facts hold for the latest run.
    fn policy_findings(&self, evidence: &Evidence) -> Vec<Finding> {
        let is_latest = |file: &str| self.run(file) + 1 == self.runs.len();
        let latest = Evidence {
            launches: evidence.launches.iter().filter(|launch| is_latest(&launch.source.file)).cloned().collect(),
            summaries: evidence.summaries.iter().filter(|summary| is_latest(&summary.file)).cloned().collect(),
            ..Evidence::default()
        };
        policy::check(self.terms, None, &latest, &Series::group(latest.measurements()))
    }
}
