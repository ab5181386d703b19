//! Holds one series against the baseline's, by the speed rule and the stability rule.

use std::cell::LazyCell;

use foldhash::HashSet;
use itertools::Itertools;

use super::limits::{self, Tolerances};
use super::noise::{self, WIDEST_LIMIT};
use super::sample::Sample;
use super::speed::{Comparison, Direction, Excess, Rule};
use super::{Terms, causes, conclusion, coverage, stability};
use crate::baseline::Reference;
use crate::model::report::{Certainty, Judged, SeriesReport};
use crate::model::{Code, Experiment, Finding, Measurement, Series, Verdict, size, words};

/// A result this near its limit is too close to call.
const CLOSE_TO_LIMIT: std::ops::Range<f64> = 0.7..1.15;

pub struct SeriesJudge<'a> {
    pub reference: &'a Reference,
    /// That of the judged side.
    pub experiment: &'a Experiment,
    pub terms: &'a Terms,
}

pub struct Compared {
    pub report: SeriesReport,
    pub findings: Vec<Finding>,
    /// Whether the baseline holds every one of the new launches too.
    pub is_stale: bool,
}

impl SeriesJudge<'_> {
    pub fn compare(&self, old: &Series, new: &Series) -> Compared {
        // Runners keep old logs, and the very launches that the baseline was made from would outvote the new ones.
        let (own, others) = own_and_others(old, new);
        let is_stale = others.is_empty();
        let left_out = own.first().filter(|_| !is_stale).map(|first| {
            let message = format!("{} that the baseline holds too did not count", words::count(own.len(), "launch"));
            Finding::new(Code::BaselineLaunch, message).at(&first.launch.source).of_series(&new.key)
        });
        let new = &Series { key: new.key.clone(), measurements: if is_stale { own } else { others } };
        let mut report =
            SeriesReport { baseline_launches: old.measurements.len(), ..conclusion::described(new, "not compared") };
        let mut findings = coverage::settings(&new.key, old.launches().chain(new.launches()));
        findings.extend(left_out);
        findings.extend(
            coverage::mixed_versions(new, "these launches")
                .or(coverage::mixed_versions(old, "the baseline's launches")),
        );
        if !findings.iter().any(Finding::is_error) {
            let differences = causes::differences(&old.launches().collect_vec(), &new.launches().collect_vec());
            findings.extend(self.measure(old, new, &mut report));
            let slowest = LazyCell::new(|| new.measurements.iter().max_by_key(|m| total_nanoseconds(m)));
            for finding in findings.iter_mut().filter(|finding| finding.verdict() == Verdict::Regression) {
                finding.file = slowest.map(|measurement| measurement.launch.source.file.clone());
                finding.causes = causes::as_causes(&differences);
            }
            findings.extend(differences.into_iter().map(|finding| finding.of_series(&new.key)));
        }
        Compared { report, findings, is_stale }
    }

    fn measure(&self, old_series: &Series, series: &Series, report: &mut SeriesReport) -> Vec<Finding> {
        let (old, new) =
            rayon::join(|| Sample::new(old_series.measurements.clone()), || Sample::new(series.measurements.clone()));
        let are_at_odds = old.is_at_odds() || new.is_at_odds();
        // Interference only ever slows a launch, so of two in a baseline the quicker is the machine.
        let old = old.without_slower_of_two(|share| WIDEST_LIMIT.at(share)).unwrap_or(old);
        let mut findings = coverage::sizes(series, &old, &new, self.terms.is_partial);
        let tolerances = Tolerances::new(self.terms, Some(self.reference), series.key.collective);
        let rule = Rule { tolerances: &tolerances, comparisons: 1 };
        let comparison = Comparison::new(&old, &new, &rule);
        if comparison.points.is_empty() {
            return findings;
        }
        let (mut slower, faster) = (comparison.excess(Direction::Slower), comparison.excess(Direction::Faster));
        report.certainty = certainty(&comparison, &slower, &faster, are_at_odds);
        let quicker_alone_passes =
            |quicker: Sample| Comparison::new(&old, &quicker, &rule).excess(Direction::Slower).stretches.is_empty();
        let quicker = || new.without_slower_of_two(|share| noise::one_to_one(new.nodes, share));
        if !slower.stretches.is_empty() && quicker().is_some_and(quicker_alone_passes) {
            slower.stretches.clear();
            findings.push(Finding::new(
                Code::TooNoisy,
                "one launch is as fast as the baseline and the other is far slower; a third would decide",
            ));
        }
        findings.extend(comparison.too_noisy().map(|(min, max)| {
            let message = format!("the baseline's launches disagree too much at {}", size::show_range(min, max));
            Finding::new(Code::TooNoisy, message).over(min, max)
        }));
        findings.extend(slower.stretches.iter().map(|stretch| comparison.finding(Code::Slower, series, stretch)));
        let widest_gain = faster.stretches.iter().max_by_key(|stretch| stretch.range.len());
        findings.extend(widest_gain.map(|stretch| comparison.finding(Code::Faster, series, stretch)));
        findings.extend(old.slow_launches("in the baseline ").chain(new.slow_launches("")));
        let threshold = limits::stability_threshold(self.terms, Some(self.reference), self.experiment);
        let stability = stability::judge(&series.key, &old, &new, threshold);
        report.readings = comparison.readings(series, &slower.stretches);
        for reading in &mut report.readings {
            if let Some((times, spread)) =
                reading.times.as_mut().zip(reading.size_bytes.and_then(|size| stability.spreads.get(&size)))
            {
                (times.spread_percent, times.spread_limit_percent) = (Some(spread.0), Some(spread.1));
            }
        }
        let failed = report.readings.iter().filter(|reading| reading.failed);
        report.reading =
            failed.min_by(|a, b| a.change_percent.total_cmp(&b.change_percent)).or(report.readings.last()).cloned();
        report.speed = Judged::yes(format!("at {}", words::count(report.readings.len(), "size")));
        report.stability = stability.judged;
        findings.into_iter().map(|finding| finding.of_series(&series.key)).chain(stability.findings).collect()
    }
}

fn total_nanoseconds(measurement: &Measurement) -> u64 {
    let times = measurement.table.rows.iter().flat_map(|row| &row.cells).map(|cell| cell.time_us);
    (1e3 * times.sum::<f64>()).round() as u64
}

/// The series' launches that the baseline holds too, and the rest.
fn own_and_others<'a>(baseline: &Series, series: &Series<'a>) -> (Vec<Measurement<'a>>, Vec<Measurement<'a>>) {
    let identity = |measurement: &Measurement| (measurement.launch.hardware.pid, total_nanoseconds(measurement));
    let known: HashSet<_> = baseline.measurements.iter().map(identity).collect();
    series.measurements.iter().partition(|measurement| known.contains(&identity(measurement)))
}

fn certainty(comparison: &Comparison, slower: &Excess, faster: &Excess, are_at_odds: bool) -> Certainty {
    match slower.pressure {
        pressure if are_at_odds || CLOSE_TO_LIMIT.contains(&pressure) || comparison.is_blunted() => Certainty::InDoubt,
        pressure if pressure > 1.0 => Certainty::Slower,
        _ if !faster.stretches.is_empty() => Certainty::Faster,
        _ => Certainty::Settled,
    }
}
