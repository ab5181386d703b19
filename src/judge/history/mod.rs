//! Judges many runs in order, to find lasting steps and slow creep.

mod shifts;
mod tracks;

use std::collections::HashMap;

use itertools::Itertools;
use rayon::prelude::*;

use self::shifts::{LEAST_RUNS, Shape, Shift};
use self::tracks::Track;
use super::limits::Tolerances;
use super::{Terms, causes, conclusion, coverage, policy};
use crate::model::report::{Judged, Report, SeriesReport, Timeline, TimelinePoint};
use crate::model::{Code, Evidence, Finding, Launch, Series, Verdict, size, stats, words};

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
    let has_judged = results.iter().any(|result| result.series.speed.judged);
    for Judgement { series, findings, timeline } in results {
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
            "no lasting drop in {} series over {}; stability not judged",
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
}

/// One shift as the tracks see it, strongest first. Its `runs` are of the whole history.
type Event<'t> = Vec<(&'t Track, Shift)>;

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
            return Judgement { series: listed, findings, timeline: None };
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
        let tracks = tracks.iter().filter(|track| track.runs.len() >= 2 * LEAST_RUNS).collect_vec();
        series.stability = Judged::no("history judges speed alone");
        let Some(&largest) = tracks.first() else {
            series.speed = Judged::no(format!("it has fewer than {} runs", 2 * LEAST_RUNS));
            return Judgement { series, findings: Vec::new(), timeline: None };
        };
        series.speed = Judged::yes(format!("over {}", words::count(largest.runs.len(), "run")));
        let (mut shifts, mut bad_runs) = (Vec::new(), Vec::new());
        for &track in &tracks {
            let analysis = shifts::analyse(&track.values, track.prior_deviation, track.least_shift);
            let in_history = |shift: Shift| Shift {
                runs: track.runs[shift.runs.start]..track.runs[shift.runs.end - 1] + 1,
                ..shift
            };
            shifts.extend(analysis.shifts.into_iter().map(|shift| (track, in_history(shift))));
            let is_news = |&(_, slowdown): &(usize, f64)| !track.is_narrow && slowdown > 2.0 * track.least_shift;
            bad_runs.extend(
                analysis.bad_runs.into_iter().filter(is_news).map(|(at, slowdown)| (track.runs[at], track, slowdown)),
            );
        }
        let events = events(shifts);
        let mut findings = events.iter().map(|event| self.describe(event, &changes)).collect_vec();
        bad_runs.sort_by(|a, b| a.0.cmp(&b.0).then(b.2.total_cmp(&a.2)));
        for (run, track, slowdown) in bad_runs.into_iter().dedup_by(|a, b| a.0 == b.0) {
            let change = stats::change_percent(slowdown);
            let when = if run + LEAST_RUNS > self.runs.len() {
                "; it is too recent to call lasting"
            } else {
                " in this run alone"
            };
            let finding = Finding::new(Code::BadNight, format!("{change:+.1}% at {}{when}", track.name));
            findings.push(finding.changed_by(change).in_file(&self.runs[run].name));
        }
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
        Judgement { findings: findings.into_iter().map(of_series).collect(), series, timeline }
    }

    fn describe(&self, event: &Event, changes: &impl Fn(usize, usize) -> Vec<String>) -> Finding {
        let (track, shift) = event.iter().find(|(_, shift)| !shift.has_recovered).unwrap_or(&event[0]);
        let (shape, runs) = (event[0].1.shape, &event[0].1.runs);
        let sizes = event.iter().filter_map(|(track, _)| track.sizes).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let place = sizes.map_or(track.name.clone(), |(min, max)| size::show_range(min, max));
        let change = stats::change_percent(shift.slowdown);
        let (code, how, causes) = match shape {
            Shape::Step => {
                (Code::Step, "from this run on".to_owned(), changes(runs.start.saturating_sub(1), runs.start))
            }
            Shape::Creep => (
                Code::Creep,
                format!("gradually, over {} runs from this one", runs.len()),
                changes(runs.start, runs.end - 1),
            ),
        };
        let creep_since = shift.slowdown * runs.end.saturating_sub(self.since) as f64 / runs.len() as f64;
        let is_accepted = runs.start < self.since && (shape == Shape::Step || creep_since < 2.0 * track.least_shift);
        let (code, ending) = match () {
            () if shift.slowdown < 0.0 => (Code::Faster, ""),
            () if shift.has_recovered => (code, "; it has since recovered"),
            () if is_accepted => (code, "; that is before --since"),
            () => (code, ""),
        };
        let limit = -stats::change_percent(track.least_shift);
        let finding = Finding::new(
            code,
            format!("{change:+.1}% at {place}, {how}, limit {limit:.1}% (half the tolerance){ending}"),
        );
        let finding = Finding { min_bytes: sizes.map(|s| s.0), max_bytes: sizes.map(|s| s.1), causes, ..finding };
        finding.changed_by(change).in_file(&self.runs[runs.start].name).note_if(!ending.is_empty())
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

/// Gathers the tracks' views of one shift. The clearest view says what it is and where; noisier tracks may place
/// a step a few runs off, or not know a step from creep.
fn events<'t>(mut shifts: Vec<(&'t Track, Shift)>) -> Vec<Event<'t>> {
    shifts.sort_by(|(_, a), (_, b)| b.is_clear.cmp(&a.is_clear).then(b.strength.total_cmp(&a.strength)));
    let mut events: Vec<Event> = Vec::new();
    for (track, shift) in shifts {
        let is_view_of = |known: &Shift| {
            let overlaps = known.runs.start < shift.runs.end && shift.runs.start < known.runs.end;
            known.slowdown * shift.slowdown > 0.0
                && match (known.shape, shift.shape) {
                    (Shape::Step, Shape::Step) => {
                        known.runs.start.abs_diff(shift.runs.start) <= shift.slack.max(known.slack)
                    }
                    (Shape::Creep, Shape::Creep) => overlaps,
                    _ => overlaps && !shift.is_clear,
                }
        };
        match events.iter_mut().find(|event| is_view_of(&event[0].1)) {
            Some(event) => event.push((track, shift)),
            None => events.push(vec![(track, shift)]),
        }
    }
    events
}
