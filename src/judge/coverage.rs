//! Whether two sides can be compared at all, and whether everything was.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::{EitherOrBoth, Itertools};

use super::sample::Sample;
use crate::model::{Code, Evidence, Finding, Launch, Profile, Series, SeriesKey, TimingFlag, size, words};

type Pair<'s, 'a> = (Option<&'s Series<'a>>, Option<&'s Series<'a>>);

/// Matches variants one to one, except where each side holds just one: that is how a setting is tested.
pub fn pair<'s, 'a>(old: &'s [Series<'a>], new: &'s [Series<'a>]) -> Vec<Pair<'s, 'a>> {
    let mut groups: BTreeMap<SeriesKey, [Vec<&Series>; 2]> = BTreeMap::new();
    for (side, all) in [old, new].into_iter().enumerate() {
        all.iter().for_each(|series| groups.entry(series.key.without_variant()).or_default()[side].push(series));
    }
    let pairs = |[old, new]: [Vec<&'s Series<'a>>; 2]| match (old.as_slice(), new.as_slice()) {
        (&[old], &[new]) => vec![(Some(old), Some(new))],
        _ => old.into_iter().merge_join_by(new, |a, b| a.key.cmp(&b.key)).map(EitherOrBoth::left_and_right).collect(),
    };
    groups.into_values().flat_map(pairs).collect()
}

pub fn other_hardware(old: &Evidence, new: &Evidence) -> Option<Finding> {
    let (before, after) = (Profile::of(old)?, Profile::of(new)?);
    let is_other_model = before.gpu.as_ref().zip(after.gpu.as_ref()).is_some_and(|(a, b)| !Profile::is_same_gpu(a, b));
    let shapes = |side: &Evidence| -> HashSet<_> {
        side.measurements().map(|l| (l.hardware.gpus(), l.hardware.nodes)).collect()
    };
    let (old_shapes, new_shapes) = (shapes(old), shapes(new));
    let is_other_shape = !old_shapes.is_empty() && !new_shapes.is_empty() && old_shapes.is_disjoint(&new_shapes);
    (is_other_model || is_other_shape)
        .then(|| Finding::new(Code::OtherHardware, format!("the baseline is for {before}, and this ran on {after}")))
}

pub fn unnamed_gpus(old: &Evidence, new: &Evidence) -> Option<Finding> {
    let is_named = |side: &Evidence| side.launches.iter().any(|launch| launch.hardware.gpu.is_some());
    let side = [(new, "this input"), (old, "the baseline")].into_iter().find(|(side, _)| !is_named(side))?.1;
    Some(Finding::new(Code::NotCompared, format!("{side} does not name its GPUs, so the model was not compared")))
}

pub fn mixed_hardware(evidence: &Evidence) -> Option<Finding> {
    let launches = evidence.measurements();
    let models = launches.clone().filter_map(|launch| launch.hardware.gpu.as_deref()).flat_map(|gpu| gpu.split(" + "));
    let models = models.dedup().sorted().dedup_by(|a, b| Profile::is_same_gpu(a, b)).collect_vec();
    (models.len() > 1)
        .then(|| Finding::new(Code::MixedHardware, format!("the launches ran on {}", models.join(" and "))))
}

/// Smaller launches on other hosts are no scaling study of one machine.
fn mixed_shapes(evidence: &Evidence) -> Option<Finding> {
    let shape = |launch: &Launch| (launch.hardware.gpus(), launch.hardware.nodes);
    let largest = evidence.measurements().map(shape).max()?;
    let (whole, smaller): (Vec<_>, Vec<_>) = evidence.measurements().partition(|launch| shape(launch) == largest);
    let hosts: HashSet<_> = whole.iter().flat_map(|launch| &launch.hardware.hosts).collect();
    let stranger = smaller.into_iter().find(|launch| launch.hardware.hosts.iter().any(|host| !hosts.contains(host)))?;
    let message =
        format!("this launch had {} GPUs, and others had {} on other hosts", stranger.hardware.gpus(), largest.0);
    Some(Finding::new(Code::MixedHardware, message).of_launch(stranger))
}

/// An old log that fits several collectives can be checked, but not compared.
pub fn unknown_collectives(evidence: &Evidence) -> Vec<Finding> {
    let unknown = evidence.measurements().filter(|launch| launch.collective.is_none() && !launch.candidates.is_empty());
    let finding = |launch: &Launch| {
        let message =
            format!("the log may be {}; say which with --collective", launch.candidates.iter().format(" or "));
        Finding::new(Code::UnknownCollective, message).of_launch(launch)
    };
    unknown.map(finding).collect()
}

/// Runners keep old logs, and those would outvote the new library's.
pub fn mixed_versions(series: &Series, side: &str) -> Option<Finding> {
    let versions = series.launches().filter_map(|launch| Some((launch.software.nccl.as_ref()?, &launch.source.file)));
    let versions = versions.dedup_by(|a, b| a.0 == b.0).unique_by(|&(version, _)| version).collect_vec();
    let each = || words::list(versions.iter().map(|(version, file)| format!("{version} in {file}")));
    (versions.len() > 1)
        .then(|| Finding::new(Code::MixedVersions, format!("{side} loaded NCCL {}", each())).of_series(&series.key))
}

/// An error where launches differ in a setting that changes what is timed, and a note where only some show an unusual one.
pub fn settings<'a>(key: &SeriesKey, launches: impl Iterator<Item = &'a Launch>) -> Vec<Finding> {
    let distinct = launches.dedup_by(|a, b| a.settings.timing == b.settings.timing).collect_vec();
    let flags: BTreeSet<TimingFlag> =
        distinct.iter().flat_map(|launch| launch.settings.timing.keys().copied()).collect();
    let finding = |setting: TimingFlag| {
        let (flag, default) = setting.spelling();
        let known =
            distinct.iter().filter_map(|launch| Some((*launch.settings.timing.get(&setting)?, &launch.source.file)));
        match known.clone().unique_by(|&(value, _)| value).collect_vec().as_slice() {
            [(a, first), (b, second), ..] => Some(Finding::new(
                Code::OtherSettings,
                format!("{first} ran with {flag} {a}, and {second} with {flag} {b}"),
            )),
            [(value, _)] if *value != default && known.count() < distinct.len() => Some(Finding::new(
                Code::NotCompared,
                format!("some launches ran with {flag} {value}, and others do not show that setting"),
            )),
            _ => None,
        }
    };
    flags.into_iter().filter_map(finding).map(|finding| finding.of_series(key)).collect()
}

pub fn sizes(series: &Series, old: &Sample, new: &Sample, is_partial: bool) -> Vec<Finding> {
    let only_in = |side: &Sample, other: &Sample| {
        let absent = side
            .columns
            .iter()
            .map(|column| column.size_bytes)
            .filter(|&size| other.column(size).is_none())
            .collect_vec();
        // Versions round small sizes differently, so one may print as zero what another measures.
        let rows = other.curves.iter().filter(|_| !absent.is_empty()).flat_map(|curve| &curve.measurement.table.rows);
        let empty: HashSet<u64> = rows.filter(|row| row.size_bytes == 0).map(|row| row.requested_bytes).collect();
        absent.into_iter().filter(|size| !empty.contains(size)).collect_vec()
    };
    let describe = |sizes: &[u64]| {
        let (min, max) = (*sizes.first()?, *sizes.last()?);
        Some((format!("{} ({})", words::count(sizes.len(), "size"), size::show_range(min, max)), min, max))
    };
    let shares_a_size = old.columns.iter().any(|column| new.column(column.size_bytes).is_some());
    let missing = describe(&only_in(old, new)).map(|(sizes, min, max)| {
        let cap = series.launches().find_map(|launch| launch.settings.memory_cap).filter(|&cap| cap < max);
        let cause =
            cap.map(|cap| format!(", since GPU memory capped the sweep at {}", size::show(cap))).unwrap_or_default();
        let finding = Finding::new(Code::MissingSizes, format!("{sizes} of the baseline went unmeasured{cause}"));
        finding.over(min, max).note_if(is_partial && shares_a_size)
    });
    let extra = describe(&only_in(new, old))
        .map(|(sizes, min, max)| Finding::new(Code::NotCompared, format!("the baseline lacks {sizes}")).over(min, max));
    missing.into_iter().chain(extra).map(|finding| finding.of_series(&series.key)).collect()
}

/// What keeps healthy results from serving together as one baseline.
pub fn fitness_as_baseline(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = unknown_collectives(evidence);
    findings.extend(mixed_hardware(evidence).or_else(|| mixed_shapes(evidence)));
    findings.extend(fitness_to_pool(&Series::group(evidence.measurements())));
    findings
}

/// What keeps the launches of each series from being taken together.
pub fn fitness_to_pool(series: &[Series]) -> Vec<Finding> {
    let faults = |series: &Series| {
        settings(&series.key, series.launches()).into_iter().chain(mixed_versions(series, "the launches"))
    };
    series.iter().flat_map(faults).collect()
}
