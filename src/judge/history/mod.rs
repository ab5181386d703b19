//! Judges many runs in order, to find lasting steps and slow creep.

mod events;
mod shifts;
mod tracks;

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use self::events::BadRun;
use self::shifts::{Analysis, LEAST_RUNS, Shift};
use self::tracks::Track;
use super::limits::Tolerances;
use super::{Terms, causes, conclusion, coverage, policy};
use crate::model::report::{Judged, Report, SeriesReport, Timeline, TimelinePoint};
use crate::model::{Code, Evidence, Finding, Launch, Series, Verdict, stats, words};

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
    for figures in figures.chunk_by(|a, b| a.1.collective == b.1.collective) {
        let collective = figures[0].1.collective;
        let listed = SeriesReport { launches: figures.len(), ..SeriesReport::new(collective, None, "") };
        results.push(history.judge(
            listed,
            &tracks::of_figures(figures, &Tolerances::new(terms, None, collective)),
            |_, _| Vec::new(),
        ));
    }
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

struct Judgement {
    series: SeriesReport,
    findings: Vec<Finding>,
    timeline: Option<Timeline>,
    /// The runs that measured it, in order.
    runs: Vec<usize>,
    /// The least step in the latest runs that would show at the largest sizes.
    finest_step: f64,
}

impl Judgement {
    fn none(series: SeriesReport, findings: Vec<Finding>) -> Self {
        Self { series, findings, timeline: None, runs: Vec::new(), finest_step: 0.0 }
    }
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

    fn of_series(&self, series: &Series) -> Judgement {
        let listed = conclusion::described(series, "its settings changed");
        let findings = coverage::settings(&series.key, series.launches());
        if findings.iter().any(Finding::is_error) {
            return Judgement::none(listed, findings);
        }
        let runs = series.launches().map(|launch| self.run(&launch.source.file)).collect_vec();
        let launches_of = |wanted: Option<&usize>| -> Vec<&Launch> {
            series.launches().zip(&runs).filter(|(_, run)| Some(*run) == wanted).map(|(launch, _)| launch).collect()
        };
        let changes = |from: usize, to: usize| {
            let (before, after) = (runs.iter().rfind(|&&run| run <= from), runs.iter().find(|&&run| run >= to));
            causes::as_causes(&causes::differences(&launches_of(before), &launches_of(after)))
        };
        let tolerances = Tolerances::new(self.terms, None, series.key.collective);
        self.judge(listed, &tracks::of_series(series, &runs, &tolerances), changes)
    }

    /// `changes` lists what differs between two runs.
    fn judge(
        &self,
        mut series: SeriesReport,
        tracks: &[Track],
        changes: impl Fn(usize, usize) -> Vec<String>,
    ) -> Judgement {
        let runs = tracks.iter().map(|track| &track.runs).dedup().kmerge().dedup().copied().collect_vec();
        let tracks = tracks.iter().filter(|track| track.runs.len() >= 2 * LEAST_RUNS).collect_vec();
        series.stability = Judged::no("history judges speed alone");
        let Some(&largest) = tracks.first() else {
            series.speed = Judged::no(format!("it has fewer than {} runs", 2 * LEAST_RUNS));
            return Judgement::none(series, Vec::new());
        };
        series.speed = Judged::yes(format!("over {}", words::count(largest.runs.len(), "run")));
        let (mut shifts, mut bad_runs, mut doubts, mut finest_step) = (Vec::new(), Vec::new(), Vec::new(), 0.0);
        for (index, &track) in tracks.iter().enumerate() {
            let analysis = shifts::analyse(&track.values, track.prior_deviation, track.least_shift);
            if index == 0 {
                finest_step = analysis.finest_step;
                doubts = self.doubts(track, &analysis);
            }
            let in_history = |shift: Shift| Shift {
                runs: track.runs[shift.runs.start]..track.runs[shift.runs.end - 1] + 1,
                ..shift
            };
            shifts.extend(analysis.shifts.into_iter().map(|shift| (track, in_history(shift))));
            let news =
                analysis.outliers.into_iter().filter(|&(_, by)| !track.is_narrow && by > 2.0 * track.least_shift);
            bad_runs.extend(news.map(|(at, slowdown)| BadRun { run: track.runs[at], track, slowdown }));
        }
        let events = events::gather(shifts);
        let mut findings =
            events.iter().map(|event| events::describe(event, self.runs, self.since, &changes)).collect_vec();
        findings.extend(events::bad_nights(bad_runs, self.runs).into_iter().chain(doubts));
        findings.extend(events::dropped_sizes(&tracks, &runs, self.runs, self.since));
        let plotted = events
            .iter()
            .zip(&findings)
            .find(|(_, finding)| finding.is_error())
            .map_or(largest, |(event, _)| event[0].0);
        let timeline = Some(self.timeline(&series, plotted, &findings));
        let of_series = |finding: Finding| match &series.key {
            Some(key) => finding.of_series(key),
            None => finding.about(series.collective),
        };
        Judgement { findings: findings.into_iter().map(of_series).collect(), series, timeline, runs, finest_step }
    }

    /// What the largest sizes cannot settle.
    fn doubts(&self, track: &Track, analysis: &Analysis) -> Vec<Finding> {
        let recent = &track.values[track.runs.partition_point(|&run| run < self.since)..];
        let swing = stats::median(recent.iter().tuple_windows().map(|(a, b)| (b - a).abs()));
        let noisy = (recent.len() >= 2 * LEAST_RUNS && swing > track.noisiest).then(|| {
            let message = format!("most runs differ from the next by {:.0}% or more at {}", 100.0 * swing, track.name);
            Finding::new(Code::TooNoisy, message)
        });
        let early = analysis.outliers.first().filter(|&&(at, by)| at == 0 && -by > 2.0 * track.least_shift);
        let early = early.map(|&(_, by)| {
            let change = stats::change_percent(-by);
            let message =
                format!("{change:+.1}% at {} after the first runs, which are too few to hold it against", track.name);
            Finding::new(Code::Step, message).in_file(&self.runs[track.runs[0]].name).note_if(true)
        });
        noisy.into_iter().chain(early).collect()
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

    fn timeline(&self, series: &SeriesReport, track: &Track, findings: &[Finding]) -> Timeline {
        let marks: HashMap<_, _> =
            findings.iter().rev().filter_map(|finding| Some((finding.file.as_ref()?, finding.code))).collect();
        let point = |(&run, value): (&usize, &f64)| TimelinePoint {
            run: self.runs[run].name.clone(),
            busbw_gbs: track.median_busbw_gbs * (-value).exp(),
            mark: marks.get(&self.runs[run].name).map(Code::to_string),
        };
        Timeline {
            series: series.name.clone(),
            at: track.name.clone(),
            points: track.runs.iter().zip(&track.values).map(point).collect(),
        }
    }
}
