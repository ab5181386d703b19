//! From what each track saw to findings: lasting shifts, bad nights and sizes that are no longer measured.

use itertools::Itertools;

use super::Run;
use super::shifts::{LEAST_RUNS, Shape, Shift};
use super::tracks::Track;
use crate::model::{Code, Finding, size, stats};

/// One shift as the tracks see it, strongest first. Its `runs` are of the whole history.
pub type Event<'t> = Vec<(&'t Track, Shift)>;

/// Gathers the tracks' views of one shift. The clearest view says what it is and where; noisier tracks may place
/// a step a few runs off, or not know a step from creep.
pub fn gather<'t>(mut shifts: Vec<(&'t Track, Shift)>) -> Vec<Event<'t>> {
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

/// `changes` lists what differs between two runs.
pub fn describe(
    event: &Event,
    history: &[Run],
    since: usize,
    changes: &impl Fn(usize, usize) -> Vec<String>,
) -> Finding {
    let (track, shift) = event.iter().find(|(_, shift)| !shift.has_recovered).unwrap_or(&event[0]);
    let (shape, runs) = (event[0].1.shape, &event[0].1.runs);
    let sizes = span(event.iter().map(|&(track, _)| track));
    let place = place(sizes, track);
    let change = stats::change_percent(shift.slowdown);
    let (code, how, causes) = match shape {
        Shape::Step => (Code::Step, "from this run on".to_owned(), changes(runs.start.saturating_sub(1), runs.start)),
        Shape::Creep => (
            Code::Creep,
            format!("gradually, over {} runs from this one", runs.len()),
            changes(runs.start, runs.end - 1),
        ),
    };
    let creep_since = shift.slowdown * runs.end.saturating_sub(since) as f64 / runs.len() as f64;
    let is_accepted = runs.start < since && (shape == Shape::Step || creep_since < 2.0 * track.least_shift);
    let (code, ending) = match () {
        () if shift.slowdown < 0.0 => (Code::Faster, ""),
        () if shift.has_recovered => (code, "; it has since recovered"),
        () if is_accepted => (code, "; that is before --since"),
        () => (code, ""),
    };
    let limit = -stats::change_percent(track.least_shift);
    let finding =
        Finding::new(code, format!("{change:+.1}% at {place}, {how}, limit {limit:.1}% (half the tolerance){ending}"));
    let finding = Finding { min_bytes: sizes.map(|s| s.0), max_bytes: sizes.map(|s| s.1), causes, ..finding };
    finding.changed_by(change).in_file(&history[runs.start].name).note_if(!ending.is_empty())
}

/// A run that one track found slow.
pub struct BadRun<'t> {
    pub run: usize,
    pub track: &'t Track,
    pub slowdown: f64,
}

pub fn bad_nights(mut bad_runs: Vec<BadRun>, history: &[Run]) -> Vec<Finding> {
    bad_runs.sort_by(|a, b| a.run.cmp(&b.run).then(b.slowdown.total_cmp(&a.slowdown)));
    let finding = |views: &[BadRun]| {
        let BadRun { run, track, slowdown } = views[views.len() / 2];
        let (change, place) =
            (stats::change_percent(slowdown), place(span(views.iter().map(|view| view.track)), track));
        let when =
            if run + LEAST_RUNS > history.len() { "; it is too recent to call lasting" } else { " in this run alone" };
        Finding::new(Code::BadNight, format!("{change:+.1}% at {place}{when}"))
            .changed_by(change)
            .in_file(&history[run].name)
    };
    bad_runs.chunk_by(|a, b| a.run == b.run).map(finding).collect()
}

/// The first of `runs` after the last of `own`, if the absence is lasting, and longer than any before it.
pub fn absent_from(own: &[usize], runs: &[usize]) -> Option<usize> {
    let later = &runs[runs.binary_search(own.last()?).ok()? + 1..];
    let places = own.iter().map(|&run| runs.partition_point(|&other| other < run));
    let longest_gap = || places.tuple_windows().map(|(a, b)| b - a).max().unwrap_or(0);
    later.first().copied().filter(|_| later.len() >= LEAST_RUNS && later.len() >= longest_gap())
}

/// `runs` are those of the whole series.
pub fn dropped_sizes(tracks: &[&Track], runs: &[usize], history: &[Run], since: usize) -> Option<Finding> {
    let gone = tracks.iter().filter_map(|&track| Some((track, absent_from(&track.runs, runs)?))).collect_vec();
    let ((min, max), from) = (span(gone.iter().map(|&(track, _)| track))?, gone.iter().map(|&(_, run)| run).max()?);
    let message = format!("{} went unmeasured from this run on", size::show_range(min, max));
    Some(Finding::new(Code::MissingSizes, message).over(min, max).in_file(&history[from].name).note_if(from < since))
}

fn span<'t>(tracks: impl Iterator<Item = &'t Track>) -> Option<(u64, u64)> {
    tracks.filter_map(|track| track.sizes).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

fn place(sizes: Option<(u64, u64)>, track: &Track) -> String {
    sizes.map_or(track.name.clone(), |(min, max)| size::show_range(min, max))
}
