//! Follows one series, or one collective's figures, through the runs.

use std::collections::HashMap;

use itertools::Itertools;

use super::History;
use super::events::{self, BadRun};
use super::shifts::{self, Analysis, LEAST_RUNS, Shift};
use super::tracks::{self, Track};
use crate::judge::limits::Tolerances;
use crate::judge::{causes, conclusion, coverage};
use crate::model::report::{Judged, SeriesReport, Timeline, TimelinePoint};
use crate::model::{Code, Figures, Finding, Launch, Series, stats, words};

pub struct Judgement {
    pub series: SeriesReport,
    pub findings: Vec<Finding>,
    pub timeline: Option<Timeline>,
    /// The runs that measured it, in order.
    pub runs: Vec<usize>,
    /// The least step in the latest runs that would show at the largest sizes.
    pub finest_step: f64,
}

impl Judgement {
    fn none(series: SeriesReport, findings: Vec<Finding>) -> Self {
        Self { series, findings, timeline: None, runs: Vec::new(), finest_step: 0.0 }
    }
}

impl History<'_> {
    /// The figures are of one collective, each with its run, in order.
    pub fn of_figures(&self, figures: &[(usize, &Figures)]) -> Judgement {
        let collective = figures[0].1.collective;
        let listed = SeriesReport { launches: figures.len(), ..SeriesReport::new(collective, None, "") };
        let tracks = tracks::of_figures(figures, &Tolerances::new(self.terms, None, collective));
        self.judge(listed, &tracks, |_, _| Vec::new())
    }

    pub fn of_series(&self, series: &Series) -> Judgement {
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
