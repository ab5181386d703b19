//! The figures that the `stability` command prints.

use itertools::Itertools;

use super::stability::{self, LEAST_SAMPLES, Source};
use super::{Terms, limits};
use crate::model::stats::{self, Spread};
use crate::model::{Evidence, Launch, Placement, Refusal, Result, Series, SeriesKey};

pub struct SizeSpread {
    pub key: SeriesKey,
    pub size_bytes: u64,
    pub placement: Placement,
    pub spread: Spread,
    /// Whether the samples are single iterations, and not the rows of cycles and launches.
    pub is_of_iterations: bool,
    /// How much longer the median is than the baseline's.
    pub shift_percent: Option<f64>,
}

/// Pools the rows of every cycle and launch. Where those are few and `-I` was on, it gives the iterations.
pub fn spreads(evidence: &Evidence, baseline: Option<&Evidence>) -> Result<Vec<SizeSpread>> {
    let new = Series::group(evidence.measurements());
    let old = Series::group(baseline.into_iter().flat_map(Evidence::measurements));
    Refusal::on_errors(super::fitness_to_pool(&new))?;
    let pairs = super::coverage::pair(&old, &new);
    let mut lines = Vec::new();
    for (series, old) in pairs.into_iter().filter_map(|(old, new)| Some((new?, old))) {
        let iterations = stability::within(Source::Iterations, series.measurements.iter().copied());
        let old_times = old.map(Series::pooled_times).unwrap_or_default();
        for ((size_bytes, times), (index, placement)) in
            series.pooled_times().iter().cartesian_product([0, 1].map(|i| (i, Placement::BOTH[i])))
        {
            let Some(of_rows) = Spread::of(&mut times.iter().map(|pair| pair[index]).collect_vec()) else { continue };
            let of_iterations =
                iterations.get(size_bytes).filter(|_| times.len() < LEAST_SAMPLES).map(|pair| pair[index]);
            let old_median = old_times.get(size_bytes).map(|times| stats::median(times.iter().map(|pair| pair[index])));
            lines.push(SizeSpread {
                key: series.key.clone(),
                size_bytes: *size_bytes,
                placement,
                spread: of_iterations.unwrap_or(of_rows),
                is_of_iterations: of_iterations.is_some(),
                shift_percent: old_median.map(|old| 100.0 * (of_rows.median_us / old - 1.0)),
            });
        }
    }
    Ok(lines)
}

/// A launch of each series whose CV is over the threshold at some size, and that threshold.
pub fn noisy_series<'a>(evidence: &'a Evidence, lines: &[SizeSpread], terms: &Terms) -> (Vec<&'a Launch>, f64) {
    let threshold = limits::stability_threshold(terms, None, &evidence.experiment).value;
    let noisy: std::collections::HashSet<_> =
        lines.iter().filter(|line| line.spread.cv_percent > threshold).map(|line| &line.key).collect();
    let series = Series::group(evidence.measurements()).into_iter().filter(|series| noisy.contains(&series.key));
    (series.filter_map(|series| series.launches().next()).collect(), threshold)
}
