//! The comparison behind `validate`, `run` and `upgrade`.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::limits::Tolerances;
use super::series::{Compared, SeriesJudge};
use super::{DEFAULT_TIE_PERCENT, Terms, conclusion, coverage, figures, library, policy, rank};
use crate::baseline::Reference;
use crate::model::report::{BaselineReport, Report, SeriesReport};
use crate::model::{Code, Collective, Evidence, Finding, Series, Status, Verdict, words};

#[derive(Clone, Copy)]
pub enum Against<'a> {
    /// `--no-baseline`
    Nothing,
    /// A baseline was wanted, and these findings say why there is none.
    Missing(&'a [Finding]),
    Baseline(&'a Reference),
}

/// Both sides must already be narrowed to the selection.
pub fn validate(new: &Evidence, against: Against, terms: &Terms) -> Report {
    let series = Series::group(new.measurements());
    let tie_percent = new.experiment.tie_percent.unwrap_or(DEFAULT_TIE_PERCENT);
    let mut report =
        Report { findings: new.findings.clone(), winners: rank::rank(&series, tie_percent), ..Report::default() };
    let reference = if let Against::Baseline(reference) = against { Some(reference) } else { None };
    let profile = reference.map(|reference| reference.name.as_str());
    let is_empty = new.measurements().next().is_none() && new.figures().next().is_none();
    match against {
        Against::Baseline(reference) => Judge { new, reference, terms, report: &mut report }.all(&series, tie_percent),
        // Without results there is nothing to find a baseline for, and another finding says so.
        Against::Missing(findings) if is_empty && findings.iter().all(|finding| finding.code == Code::NoBaseline) => {}
        Against::Missing(findings) => report.findings.extend_from_slice(findings),
        Against::Nothing => {}
    }
    if report.series.is_empty() {
        report.series = unjudged(new, &series, if reference.is_some() { "not compared" } else { "no baseline" });
    }
    report.findings.extend(terms.expected_nccl.iter().flat_map(|expected| library::unexpected(new, expected)));
    report.findings.extend(policy::check(terms, profile, new, &series));
    let has_result = match against {
        Against::Nothing => !is_empty,
        _ => report.series.iter().any(|series| series.speed.judged),
    };
    policy::waive(terms, profile, &mut report.findings);
    if report.errors().next().is_none() {
        let is_absent = |wanted: &&Collective| {
            terms.selection.includes(**wanted) && report.series.iter().all(|s| s.collective != **wanted)
        };
        let absent = terms.selection.only.iter().filter(is_absent).collect_vec();
        let finding = |&collective| {
            Finding::new(Code::MissingSeries, "--only names it, and it was not measured").about(collective)
        };
        report.findings.extend(absent.into_iter().map(|collective| finding(collective).note_if(terms.is_partial)));
        report.findings.extend(
            (!has_result).then(|| Finding::new(Code::NothingMeasured, "nothing was measured that could be judged")),
        );
    }
    conclusion::conclude(report, new, reference.map(|reference| &reference.evidence), conclusion::of_comparison)
}

fn unjudged(evidence: &Evidence, series: &[Series], why: &str) -> Vec<SeriesReport> {
    let of_figures = evidence.figures().unique_by(|figures| figures.collective).map(|figures| SeriesReport {
        launches: 1,
        peak_busbw_gbs: figures.peak(),
        ..SeriesReport::new(figures.collective, None, why)
    });
    series.iter().map(|series| conclusion::described(series, why)).chain(of_figures).collect()
}

struct Judge<'a> {
    new: &'a Evidence,
    reference: &'a Reference,
    terms: &'a Terms,
    report: &'a mut Report,
}

impl Judge<'_> {
    fn all(&mut self, new_series: &[Series], tie_percent: f64) {
        let Reference { name, evidence: old, is_public, source, .. } = self.reference;
        self.report.baseline =
            Some(BaselineReport { name: name.clone(), public_reference: *is_public, source: source.clone() });
        let faults =
            old.findings.iter().filter(|finding| finding.is_error()).cloned().chain(coverage::unknown_collectives(old));
        self.add(faults.map(|finding| Finding { message: format!("in the baseline: {}", finding.message), ..finding }));
        self.add(coverage::unknown_collectives(self.new));
        if let Some(finding) = [self.new, old]
            .into_iter()
            .find_map(coverage::mixed_hardware)
            .or_else(|| coverage::other_hardware(old, self.new))
        {
            return self.add([finding]);
        }
        let old_series = Series::group(old.measurements());
        let by_figures = self.by_figures(&old_series, new_series);
        let judge = SeriesJudge { reference: self.reference, experiment: &self.new.experiment, terms: self.terms };
        let (mut stale, mut has_fresh) = (Vec::new(), false);
        for (old, new) in coverage::pair(&old_series, new_series) {
            match (old, new) {
                (Some(any), _) | (_, Some(any)) if by_figures.contains(&any.key.collective) => {}
                (Some(old), Some(new)) => {
                    let Compared { report, findings, is_stale } = judge.compare(old, new);
                    stale.extend(is_stale.then_some(new.key.collective));
                    has_fresh |= !is_stale;
                    self.report.series.push(report);
                    self.add(findings);
                }
                (Some(old), None) => {
                    self.unmatched(old, Code::MissingSeries, "it is in the baseline and was not measured")
                }
                (None, Some(new)) => self.unmatched(new, Code::NotInBaseline, "the baseline does not hold it"),
                (None, None) => {}
            }
        }
        // Beside fresh results, a series that has only the baseline's own launches was probably never run again.
        if has_fresh && !stale.is_empty() {
            let message = format!("only the baseline's own launches stand for {}", words::list(stale.iter().dedup()));
            self.add([Finding::new(Code::BaselineLaunch, message)]);
        }
        self.add(rank::changes(&old_series, new_series, tie_percent));
        if self.report.series.iter().any(|series| series.speed.judged) {
            self.add(coverage::unnamed_gpus(old, self.new));
        }
        if self.terms.policy.stability.required {
            let unjudged = self.report.series.iter().filter(|series| series.speed.judged && !series.stability.judged);
            let finding = |series: &SeriesReport| Finding {
                series: Some(series.name.clone()),
                ..Finding::new(Code::StabilityNotJudged, &series.stability.detail).about(series.collective)
            };
            self.add(unjudged.map(finding).collect_vec());
        }
    }

    fn add(&mut self, findings: impl IntoIterator<Item = Finding>) {
        self.report.findings.extend(findings);
    }

    /// Judges the collectives for which a side has only a summary's figures, and returns them.
    fn by_figures(&mut self, old_series: &[Series], new_series: &[Series]) -> BTreeSet<Collective> {
        let old = &self.reference.evidence;
        let has_rows = |series: &[Series], collective| series.iter().any(|series| series.key.collective == collective);
        let all = self.new.figures().chain(old.figures()).map(|figures| figures.collective);
        let (with_rows, collectives): (BTreeSet<_>, BTreeSet<_>) =
            all.partition(|&c| has_rows(old_series, c) && has_rows(new_series, c));
        let (terms, reference) = (self.terms, self.reference);
        let compare = |collective, new: &Evidence| {
            let limit = Tolerances::new(terms, Some(reference), collective).of_figures();
            figures::compare(collective, old, new, limit, terms.is_partial)
        };
        for &collective in &collectives {
            let (series, findings) = compare(collective, self.new);
            self.report.series.push(series);
            self.add(findings);
        }
        if !collectives.is_empty() {
            self.add([Finding::new(
                Code::NotCompared,
                "a summary without rows was judged by its average and peaks; sizes and stability were not checked",
            )]);
        }
        // A summary of some other run beside the logs must not go unjudged.
        for collective in with_rows.into_iter().filter(|&c| self.new.figures().any(|figures| figures.collective == c)) {
            let summaries = Evidence { summaries: self.new.summaries.clone(), ..Evidence::default() };
            let (_, findings) = compare(collective, &summaries);
            self.add(findings.into_iter().map(|finding| Finding { series: None, ..finding }));
        }
        collectives
    }

    fn unmatched(&mut self, series: &Series, code: Code, message: &str) {
        let key = &series.key;
        // A launch that failed has a finding of its own.
        let launches = self.new.launches.iter().chain(&self.reference.evidence.launches);
        let mut failed =
            launches.filter(|launch| !launch.is_measurement() && launch.outcome.status != Status::NotOffered);
        let is_explained = failed.any(|launch| launch.collective.is_none_or(|collective| collective == key.collective));
        let is_unread =
            self.report.errors().any(|finding| finding.collective.is_none() && finding.verdict() == Verdict::Invalid);
        let is_left_out = code == Code::MissingSeries && self.terms.is_partial;
        if !is_left_out && !is_unread {
            self.report.series.push(match code {
                Code::MissingSeries => SeriesReport::new(key.collective, Some(key), "not measured"),
                _ => conclusion::described(series, "not in the baseline"),
            });
        }
        if !is_explained && !is_unread {
            self.add([Finding::new(code, message).of_series(key).note_if(self.terms.is_partial)]);
        }
    }
}
