//! Which variant is the fastest over which sizes.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::report::Winner;
use crate::model::{Code, Finding, Series, SeriesKey, Variant, size, stats};

pub const DEFAULT_TIE_PERCENT: f64 = 5.0;

struct Contest<'a> {
    size_bytes: u64,
    /// `None` for a tie.
    winner: Option<(&'a Variant, String)>,
    margin_percent: f64,
}

/// For each group of series that differ only in variant, the contest at each size that two or more measured.
fn contests<'a>(series: &'a [Series], tie_percent: f64) -> BTreeMap<SeriesKey, Vec<Contest<'a>>> {
    let groups = series.iter().into_group_map_by(|series| series.key.without_variant());
    let of_group = |rivals: Vec<&'a Series>| {
        let variants = rivals.iter().map(|series| &series.key.variant).collect_vec();
        let names = Variant::short_names(&variants);
        let mut by_size: BTreeMap<u64, Vec<(f64, usize)>> = BTreeMap::new();
        for (index, series) in rivals.iter().enumerate() {
            for (size, times) in series.pooled_times() {
                by_size.entry(size).or_default().push((stats::median(times.iter().map(|pair| pair[0])), index));
            }
        }
        let contest = |(size_bytes, times): (u64, Vec<(f64, usize)>)| {
            let ((best, index), (second, _)) = times.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).next_tuple()?;
            let margin_percent = 100.0 * (second / best - 1.0);
            let winner = (margin_percent >= tie_percent).then(|| (variants[index], names[index].clone()));
            Some(Contest { size_bytes, winner, margin_percent })
        };
        by_size.into_iter().filter_map(contest).collect()
    };
    groups.into_iter().filter(|(_, rivals)| rivals.len() > 1).map(|(key, rivals)| (key, of_group(rivals))).collect()
}

pub fn rank(series: &[Series], tie_percent: f64) -> Vec<Winner> {
    let mut winners = Vec::new();
    for (key, contests) in contests(series, tie_percent) {
        for run in contests.chunk_by(|a, b| a.winner == b.winner) {
            let margins = || run.iter().map(|contest| contest.margin_percent);
            winners.push(Winner {
                collective: key.collective,
                ranks: key.ranks,
                winner: run[0].winner.as_ref().map_or("tie", |(_, name)| name).to_owned(),
                min_bytes: run[0].size_bytes,
                max_bytes: run[run.len() - 1].size_bytes,
                points: run.len(),
                median_margin_percent: stats::median(margins()),
                max_margin_percent: stats::greatest(margins()),
                series: key.to_string(),
            });
        }
    }
    winners
}

/// Notes where one clear winner has given way to another.
pub fn changes(old: &[Series], new: &[Series], tie_percent: f64) -> Vec<Finding> {
    let (before, mut findings) = (contests(old, tie_percent), Vec::new());
    for (key, contests) in contests(new, tie_percent) {
        let earlier = before.get(&key).map_or(&[][..], Vec::as_slice);
        let change = |contest: &Contest| {
            let index = earlier.binary_search_by_key(&contest.size_bytes, |contest| contest.size_bytes).ok()?;
            let (was, is) = (earlier[index].winner.as_ref()?, contest.winner.as_ref()?);
            (was.0 != is.0).then(|| (was.1.clone(), is.1.clone()))
        };
        for (change, run) in &contests.iter().chunk_by(|contest| change(contest)) {
            if let Some(((was, is), (min, max))) =
                change.zip(run.map(|contest| contest.size_bytes).minmax().into_option())
            {
                let message = format!(
                    "on {} ranks {is} is now the fastest at {}, where {was} was",
                    key.ranks,
                    size::show_range(min, max)
                );
                findings.push(Finding::new(Code::WinnerChanged, message).about(key.collective).over(min, max));
            }
        }
    }
    findings
}
