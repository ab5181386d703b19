//! Compares a collective by its average and peaks, where a side is a summary without rows.

use itertools::Itertools;

use super::limits::Limit;
use crate::model::report::{Certainty, Judged, Reading, SeriesReport};
use crate::model::words::figure;
use crate::model::{Code, Collective, Evidence, Figures, Finding, Series, size};

/// A side's figures for the collective. Its launches speak for it only if they are all of one series.
fn figures_of(
    side: &Evidence,
    collective: Collective,
    gpus: Option<u32>,
) -> Result<Option<Figures>, (Code, &'static str)> {
    let launches = side.measurements().filter(|launch| launch.collective == Some(collective)).collect_vec();
    let has_gpus = |figures: &Figures| gpus.is_none_or(|gpus| figures.benchmark_arguments.gpus() == Some(gpus));
    let mut fitting = launches.iter().filter_map(|&launch| Some((launch, Figures::of(launch)?))).collect_vec();
    if fitting.iter().any(|(_, figures)| has_gpus(figures)) {
        fitting.retain(|(_, figures)| has_gpus(figures));
    }
    let per_cycle = |(launch, figures): &(&crate::model::Launch, Figures)| {
        let cycles = launch.tables.first().map_or(1, |table| table.cycles().max(1));
        Figures { row_count: figures.row_count / u64::from(cycles), ..figures.clone() }
    };
    let all = fitting
        .iter()
        .map(per_cycle)
        .chain(side.figures().filter(|f| f.collective == collective).cloned())
        .collect_vec();
    if Series::group(fitting.iter().map(|&(launch, _)| launch)).len() > 1 {
        Err((
            Code::OtherSettings,
            "one side measured it in several ways, and a summary without rows cannot say which it is",
        ))
    } else if !all.iter().filter_map(|figures| figures.nccl_version.as_ref()).all_equal() {
        Err((Code::MixedVersions, "the summaries of one side name several NCCL versions"))
    } else {
        Ok(Figures::typical(all).pop())
    }
}

pub fn compare(
    collective: Collective,
    old: &Evidence,
    new: &Evidence,
    limit: Limit,
    is_partial: bool,
) -> (SeriesReport, Vec<Finding>) {
    let mut report = SeriesReport::new(collective, None, "not compared");
    let gpus = old
        .figures()
        .chain(new.figures())
        .find(|f| f.collective == collective)
        .and_then(|f| f.benchmark_arguments.gpus());
    let findings = match (figures_of(old, collective, gpus), figures_of(new, collective, gpus)) {
        (Ok(Some(old)), Ok(Some(new))) => judge(&mut report, &old, &new, limit, is_partial),
        (Err((code, problem)), _) | (_, Err((code, problem))) => vec![Finding::new(code, problem)],
        (_, Ok(None)) => {
            vec![Finding::new(Code::MissingSeries, "it is in the baseline and was not measured").note_if(is_partial)]
        }
        (Ok(None), _) => vec![Finding::new(Code::NotInBaseline, "the baseline does not hold it").note_if(is_partial)],
    };
    let name = Some(report.name.clone());
    (
        report,
        findings.into_iter().map(|finding| Finding { series: name.clone(), ..finding.about(collective) }).collect(),
    )
}

/// Whether the baseline's rows are several times a sweep that doubles through the whole range, as this run's does.
fn has_more_cycles(old: &Figures, new: &Figures) -> bool {
    let arguments = new.benchmark_arguments;
    let doublings = || arguments.max_bytes?.checked_div(arguments.min_bytes?)?.checked_ilog2();
    old.row_count.is_multiple_of(new.row_count) && doublings().is_some_and(|count| new.row_count > count.into())
}

fn judge(report: &mut SeriesReport, old: &Figures, new: &Figures, limit: Limit, is_partial: bool) -> Vec<Finding> {
    (report.launches, report.baseline_launches) = (1, 1);
    report.peak_busbw_gbs = new.peak();
    let (before, after) = (old.benchmark_arguments, new.benchmark_arguments);
    if let Some((a, b)) = before.gpus().zip(after.gpus()).filter(|(a, b)| a != b) {
        return vec![Finding::new(
            Code::OtherHardware,
            format!("the baseline has {a} GPUs a process, and this run has {b}"),
        )];
    }
    let is_same_range = (before.min_bytes, before.max_bytes) == (after.min_bytes, after.max_bytes);
    let is_same_sweep = is_same_range && (new.row_count.is_multiple_of(old.row_count) || has_more_cycles(old, new));
    let reaches_peak = after.max_bytes >= before.max_bytes;
    let is_comparable = [is_same_sweep, reaches_peak, reaches_peak];
    let reading = |(name, old, new, is_comparable): (&str, Option<f64>, Option<f64>, bool)| {
        let (old, new) = old.zip(new).filter(|&(old, _)| is_comparable && old > 0.0)?;
        let change_percent = 100.0 * (new / old - 1.0);
        Some(Reading {
            at: name.to_owned(),
            size_bytes: None,
            baseline_busbw_gbs: old,
            busbw_gbs: new,
            times: None,
            change_percent,
            limit_percent: limit.value,
            limit_source: limit.source,
            failed: change_percent < -limit.value,
        })
    };
    report.readings = itertools::izip!(Figures::NAMES, old.bandwidths(), new.bandwidths(), is_comparable)
        .filter_map(reading)
        .collect();
    let worst = report.readings.iter().min_by(|a, b| a.change_percent.total_cmp(&b.change_percent));
    report.reading = worst.cloned();
    let mut findings = Vec::new();
    if !is_same_sweep {
        let sweep = |f: &Figures| {
            let range = size::show_range(
                f.benchmark_arguments.min_bytes.unwrap_or(0),
                f.benchmark_arguments.max_bytes.unwrap_or(0),
            );
            format!("{} rows over {range}", f.row_count)
        };
        let covers_baseline = reaches_peak && after.min_bytes <= before.min_bytes && new.row_count >= old.row_count;
        let message =
            format!("the baseline has {} and this run {}, so their averages differ in kind", sweep(old), sweep(new));
        findings.push(
            Finding::new(Code::MissingSizes, message).note_if(worst.is_some() && (is_partial || covers_baseline)),
        );
    }
    let Some(worst) = worst else { return findings };
    report.speed = Judged::yes(format!("by {}", report.readings.iter().map(|reading| &reading.at).format(", ")));
    report.stability = Judged::no("a summary without rows has no samples; give the logs, made with -N 5");
    report.certainty = if worst.failed { Certainty::Slower } else { Certainty::Settled };
    let code = match worst.change_percent {
        _ if worst.failed => Some(Code::Slower),
        change => (change > limit.value).then_some(Code::Faster),
    };
    findings.extend(code.map(|code| {
        let (old, new) = (figure(worst.baseline_busbw_gbs), figure(worst.busbw_gbs));
        let message = format!(
            "{:+.1}% in the {}: {old} -> {new} GB/s, limit {:.1}% ({})",
            worst.change_percent, worst.at, limit.value, limit.source
        );
        Finding::new(code, message).changed_by(worst.change_percent)
    }));
    findings
}
