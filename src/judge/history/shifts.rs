//! Finds steps, creep and lone bad values in one sequence of log times.

use std::ops::Range;

use itertools::Itertools;

use crate::judge::noise::{self, STANDARD_ERRORS};
use crate::model::stats;

/// A level must hold for this many runs to be lasting.
pub const LEAST_RUNS: usize = 3;
/// Every run of every track is tried as a change point, so the bar is higher than for one comparison.
const SPLIT_STANDARD_ERRORS: f64 = 6.0;
/// One model is clearly the better when it leaves this many variances less unexplained.
const CLEARLY_BETTER: f64 = 9.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Step,
    Creep,
}

#[derive(Clone, Debug)]
pub struct Shift {
    pub shape: Shape,
    /// Whether the other shape fits clearly worse.
    pub is_clear: bool,
    /// For a step it starts at the first run after; for creep it is the runs that it went on for.
    pub runs: Range<usize>,
    /// By how many runs a step could be misplaced.
    pub slack: usize,
    pub slowdown: f64,
    /// The slowdown in standard errors.
    pub strength: f64,
    pub has_recovered: bool,
}

pub struct Analysis {
    pub shifts: Vec<Shift>,
    /// Runs that are far from those around them, and how much slower they are.
    pub outliers: Vec<(usize, f64)>,
    /// The least step that would show once it is lasting.
    pub finest_step: f64,
}

/// Shifts under `least_shift` are ignored.
pub fn analyse(values: &[f64], prior_deviation: f64, least_shift: f64) -> Analysis {
    let deviation = deviation(values, prior_deviation);
    let (values, outliers) = without_outliers(values, STANDARD_ERRORS * deviation);
    let levels = levels(&values, deviation, least_shift);
    let mean = |range: &Range<usize>| stats::mean(values[range.clone()].iter().copied());
    let last_level = levels.last().map_or(0.0, mean);
    let mut shifts: Vec<Shift> = Vec::new();
    for (before, after) in levels.iter().tuple_windows() {
        let both = before.start..after.end;
        let as_step = stats::squares(&values[before.clone()]) + stats::squares(&values[after.clone()]);
        let advantage = (line(&values[both.clone()]).1 - as_step) / deviation.powi(2);
        let slowdown = mean(after) - mean(before);
        let shift = Shift {
            shape: if advantage > 0.0 { Shape::Step } else { Shape::Creep },
            is_clear: advantage.abs() > CLEARLY_BETTER,
            runs: if advantage > 0.0 { after.clone() } else { both },
            slack: 1 + (SPLIT_STANDARD_ERRORS * deviation / slowdown).powi(2) as usize,
            slowdown,
            strength: slowdown.abs() / deviation / (1.0 / before.len() as f64 + 1.0 / after.len() as f64).sqrt(),
            has_recovered: false,
        };
        match shifts.last_mut() {
            Some(last)
                if (last.shape, shift.shape) == (Shape::Creep, Shape::Creep) && last.slowdown * slowdown > 0.0 =>
            {
                (last.runs.end, last.is_clear) = (after.end, last.is_clear || shift.is_clear);
                (last.slowdown, last.strength) = (last.slowdown + slowdown, last.strength + shift.strength);
            }
            _ => shifts.push(shift),
        }
    }
    shifts.retain(|shift| shift.slowdown.abs() >= least_shift);
    for shift in &mut shifts {
        let start = shift.runs.start - usize::from(shift.shape == Shape::Step);
        let level_before = levels.iter().find(|level| level.contains(&start)).map_or(0.0, mean);
        shift.has_recovered = last_level - level_before < least_shift;
        if shift.shape == Shape::Creep {
            shift.slowdown = line(&values[shift.runs.clone()]).0 * (shift.runs.len() - 1) as f64;
        }
    }
    let standard_error = deviation * (1.0 / LEAST_RUNS as f64 + 1.0 / (values.len() - LEAST_RUNS) as f64).sqrt();
    Analysis { shifts, outliers, finest_step: least_shift.max(SPLIT_STANDARD_ERRORS * standard_error) }
}

/// The run-to-run deviation, from successive differences so that steps and creep do not count. The largest are
/// left out: a bad run makes two of them.
fn deviation(values: &[f64], prior: f64) -> f64 {
    let mut squares = values.iter().tuple_windows().map(|(a, b)| (b - a).powi(2) / 2.0).collect_vec();
    squares.sort_unstable_by(f64::total_cmp);
    // The median of these squares is about half the variance.
    let outlying = STANDARD_ERRORS.powi(2) * (4.0 * squares[squares.len() / 2]).max(prior.powi(2));
    let usual = squares.partition_point(|&square| square <= outlying);
    let kept = &squares[..usual.min(squares.len().saturating_sub((squares.len() / 20).max(2)))];
    noise::shrunk_deviation(prior, stats::mean(kept.iter().copied()).max(0.0), kept.len() as f64)
}

/// Replaces each value that is far from the median around it, which leaves steps as they are.
fn without_outliers(values: &[f64], limit: f64) -> (Vec<f64>, Vec<(usize, f64)>) {
    const WIDTH: usize = 2 * LEAST_RUNS - 1;
    let (mut cleaned, mut outliers) = (values.to_vec(), Vec::new());
    for (index, value) in values.iter().enumerate() {
        let start = index.saturating_sub(WIDTH / 2).min(values.len().saturating_sub(WIDTH));
        let Some(mut window) = values[start..].first_chunk::<WIDTH>().copied() else { break };
        let usual = stats::quantile(&mut window, 0.5);
        if (value - usual).abs() > limit {
            cleaned[index] = usual;
            outliers.push((index, value - usual));
        }
    }
    (cleaned, outliers)
}

/// Splits the runs wherever the means on the two sides clearly differ, and then each side again.
fn levels(values: &[f64], deviation: f64, least_shift: f64) -> Vec<Range<usize>> {
    let sums = [0.0]
        .into_iter()
        .chain(values.iter().scan(0.0, |sum, value| Some(*sum + value).inspect(|next| *sum = *next)))
        .collect_vec();
    let (mut open, mut levels) = (Vec::from_iter(Some(0..values.len())), Vec::new());
    while let Some(Range { start, end }) = open.pop() {
        let split = |at: usize| {
            let (left, right) = ((at - start) as f64, (end - at) as f64);
            let shift = ((sums[end] - sums[at]) / right - (sums[at] - sums[start]) / left).abs();
            (shift / deviation / (1.0 / left + 1.0 / right).sqrt(), at)
        };
        let best =
            (start + LEAST_RUNS..(end + 1).saturating_sub(LEAST_RUNS)).map(split).max_by(|a, b| a.0.total_cmp(&b.0));
        // A dip that recovers moves the means on both sides too little, so it is the range that must be wide enough.
        let range =
            stats::greatest(values[start..end].iter().copied()) - stats::least(values[start..end].iter().copied());
        match best.filter(|&(strength, _)| strength > SPLIT_STANDARD_ERRORS && range > least_shift) {
            Some((_, at)) => open.extend([at..end, start..at]),
            None => levels.push(start..end),
        }
    }
    levels
}

/// The slope of the best straight line, and the squares that it leaves unexplained.
fn line(values: &[f64]) -> (f64, f64) {
    let offsets = || (0..values.len()).map(|index| index as f64 - (values.len() - 1) as f64 / 2.0);
    let moment: f64 = offsets().zip(values).map(|(offset, value)| offset * value).sum();
    let slope = moment / offsets().map(|offset| offset * offset).sum::<f64>();
    (slope, stats::squares(values) - slope * moment)
}
