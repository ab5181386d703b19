//! Reduces a series' runs to sequences of one number a run.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::judge::limits::Tolerances;
use crate::judge::noise::{self, ADJACENT_SIZES, LONE_SIZE_MARGIN, NOISIEST_SHARE, WIDEST_LIMIT};
use crate::judge::sample::{Column, Curve, Sample};
use crate::model::{Figures, Series, size, stats};

/// Many runs resolve more than one comparison does, so history acts on this share of the gate's tolerance.
const TOLERANCE_SHARE: f64 = 0.5;

/// A few adjacent sizes, one size, or one figure of a summary, over the runs that measured it.
pub struct Track {
    pub name: String,
    pub sizes: Option<(u64, u64)>,
    /// Whether it is one size of a longer sweep, where spikes are no news.
    pub is_narrow: bool,
    pub runs: Vec<usize>,
    /// Log time, less its median.
    pub values: Vec<f64>,
    pub median_busbw_gbs: f64,
    pub prior_deviation: f64,
    /// The usual run-to-run difference beyond which nothing can be said.
    pub noisiest: f64,
    /// The least slowdown that is reported.
    pub least_shift: f64,
}

/// From the largest sizes down. `runs` gives the run of each of the series' measurements.
pub fn of_series(series: &Series, runs: &[usize], tolerances: &Tolerances) -> Vec<Track> {
    let whole = Sample::whole(series.measurements.iter().copied().map(Curve::new).collect());
    // For each size, each run's cells less the median of their placement.
    let mut cells: BTreeMap<u64, Vec<(usize, f64)>> = BTreeMap::new();
    for (curve, &run) in whole.curves.iter().zip(runs) {
        for (column, times) in curve.points.iter().filter_map(|&(size, times)| Some((whole.column(size)?, times))) {
            cells.entry(column.size_bytes).or_default().extend([0, 1].map(|p| (run, times[p] - column.centre[p])));
        }
    }
    let track = |columns: &[Column], is_narrow: bool| {
        let (first, last, middle) = (&columns[0], &columns[columns.len() - 1], &columns[columns.len() / 2]);
        let mut all = columns.iter().flat_map(|column| cells[&column.size_bytes].iter().copied()).collect_vec();
        all.sort_by_key(|&(run, _)| run);
        let mut values = Vec::new();
        let value = |cells: &[(usize, f64)]| {
            values.clear();
            values.extend(cells.iter().map(|&(_, value)| value));
            (
                cells[0].0,
                if is_narrow { stats::least(values.iter().copied()) } else { stats::quantile(&mut values, 0.5) },
            )
        };
        let (runs, values) = all.chunk_by(|a, b| a.0 == b.0).map(value).unzip();
        let tolerance = tolerances.at(middle.size_bytes, middle.latency_share).value;
        Track {
            name: size::show_range(first.size_bytes, last.size_bytes),
            sizes: Some((first.size_bytes, last.size_bytes)),
            is_narrow,
            runs,
            values,
            median_busbw_gbs: series.busbw(middle.size_bytes, middle.time_us()),
            prior_deviation: noise::prior_deviation(series.key.nodes, middle.latency_share),
            noisiest: NOISIEST_SHARE * WIDEST_LIMIT.at(middle.latency_share).max(tolerance),
            least_shift: TOLERANCE_SHARE * (tolerance + if is_narrow { LONE_SIZE_MARGIN } else { 0.0 }),
        }
    };
    let is_narrow = |columns: &[Column]| columns.len() == 1 && whole.columns.len() > 1;
    let wide = whole.columns.rchunks(ADJACENT_SIZES).filter(|columns| !is_narrow(columns));
    let narrow = whole.columns.rchunks(1).filter(|columns| is_narrow(columns));
    wide.chain(narrow).map(|columns| track(columns, is_narrow(columns))).collect()
}

/// Only the runs that swept the same sizes as the last are comparable.
pub fn of_figures(figures: &[(usize, &Figures)], tolerances: &Tolerances) -> Vec<Track> {
    let sweep = |f: &Figures| {
        (f.benchmark_arguments.gpus(), f.benchmark_arguments.min_bytes, f.benchmark_arguments.max_bytes, f.row_count)
    };
    let alike = figures.iter().filter(|(_, f)| figures.last().is_some_and(|(_, last)| sweep(f) == sweep(last)));
    let tolerance = tolerances.at(u64::MAX, 0.0).value;
    let track = |(index, name): (usize, &str)| {
        let known =
            alike.clone().filter_map(|&(run, f)| Some((run, f.bandwidths()[index].filter(|&busbw| busbw > 0.0)?)));
        let (runs, bandwidths): (Vec<usize>, Vec<f64>) = known.unzip();
        let median_busbw_gbs = stats::median(bandwidths.iter().copied());
        Track {
            name: format!("the {name}"),
            sizes: None,
            is_narrow: false,
            runs,
            values: bandwidths.iter().map(|busbw| (median_busbw_gbs / busbw).ln()).collect(),
            median_busbw_gbs,
            prior_deviation: noise::prior_deviation(1, 0.0),
            noisiest: NOISIEST_SHARE * WIDEST_LIMIT.bandwidth.max(tolerance),
            least_shift: TOLERANCE_SHARE * tolerance,
        }
    };
    Figures::NAMES.into_iter().enumerate().rev().map(track).collect()
}
