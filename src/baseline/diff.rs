//! A baseline as text, and what moved between two.

use std::fmt::Write;

use itertools::Itertools;
use similar::TextDiff;

use super::Reference;
use crate::model::words::{count, figure};
use crate::model::{Fact, Figures, Series, size, stats};

/// One line for each thing that a reviewer would want to see move.
pub fn describe(reference: &Reference) -> String {
    let (evidence, mut text) = (&reference.evidence, String::new());
    let mut line = |line: String| writeln!(text, "{line}").expect("writing to a string cannot fail");
    reference.profile.iter().for_each(|profile| line(format!("profile: {profile}")));
    let versions = evidence.launches.iter().filter_map(|launch| launch.software.nccl.as_ref());
    versions.sorted().dedup().for_each(|version| line(format!("NCCL: {version}")));
    let limits = [
        ("tolerance", reference.limits.tolerance_percent),
        ("latency tolerance", reference.limits.latency_tolerance_percent),
        ("stability threshold", reference.limits.stability_threshold_percent),
    ];
    for (name, limit) in limits {
        limit.iter().for_each(|percent| line(format!("{name}: {}%", percent.get())));
    }
    for fact in Fact::of_launches(&evidence.launches) {
        line(format!("{}: {}", fact.name(), fact.value));
    }
    reference.sweep.iter().for_each(|command| line(format!("sweep: {command}")));
    for series in Series::group(&evidence.launches) {
        line(format!("{}: {}", series.key, count(series.measurements.len(), "launch")));
        for (bytes, times) in series.pooled_times() {
            let time_us = stats::median(times.iter().map(|pair| pair[0]));
            let (name, busbw) = (series.key.collective, figure(series.busbw(bytes, time_us)));
            line(format!("  {name} {:>10} {:>10} us {busbw:>9} GB/s", size::show(bytes), figure(time_us)));
        }
    }
    for figures in Figures::typical(evidence.figures().cloned()) {
        for (name, busbw) in Figures::NAMES.iter().zip(figures.bandwidths()) {
            busbw.iter().for_each(|&busbw| line(format!("{} {name}: {} GB/s", figures.collective, figure(busbw))));
        }
    }
    text
}

pub fn diff(old: &Reference, new: &Reference) -> String {
    let (before, after) = (describe(old), describe(new));
    if before == after {
        return "Nothing moved.\n".to_owned();
    }
    let diff = TextDiff::configure().timeout(std::time::Duration::from_secs(1)).diff_lines(&before, &after);
    diff.unified_diff().context_radius(1).header(&old.name, &new.name).to_string()
}
