//! Turns findings into a finished report: order, verdict, headline and provenance.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use crate::model::report::{Provenance, Report, SeriesReport};
use crate::model::words::{self, count};
use crate::model::{
    Check, Code, Evidence, Fact, FactKind, Finding, Launch, Measurement, Profile, Refusal, Series, SeriesKey, Variant,
    Verdict, size, stats,
};

/// A series as it is listed before it is judged.
pub fn described(series: &Series, why_not_judged: &str) -> SeriesReport {
    let peak = |measurement: &Measurement| {
        stats::greatest(measurement.table.rows.iter().flat_map(|row| &row.cells).map(|cell| cell.busbw_gbs))
    };
    SeriesReport {
        launches: series.measurements.len(),
        peak_busbw_gbs: Some(stats::median(series.measurements.iter().map(peak))),
        ..SeriesReport::new(series.key.collective, Some(&series.key), why_not_judged)
    }
}

/// `of_pass` words the headline of a pass.
pub fn conclude(
    mut report: Report,
    new: &Evidence,
    old: Option<&Evidence>,
    of_pass: impl Fn(&Report) -> String,
) -> Report {
    report.series.sort_by_key(|series| series.collective);
    label(&mut report.series);
    let read = new.launches.iter().filter_map(|launch| launch.collective);
    let named =
        report.series.iter().map(|series| series.collective).chain(report.findings.iter().filter_map(|f| f.collective));
    report.collectives = read.chain(named).sorted().dedup().collect();
    report.provenance = provenance(old, new);
    report.skipped_files = new.skipped_files;
    report.headline = of_pass(&report);
    amend(report, [])
}

/// The report of a command that could not go on.
pub fn refused(refusal: Refusal) -> Report {
    amend(Report::default(), refusal.0)
}

/// Adds findings, and settles the verdict again.
pub fn amend(mut report: Report, more: impl IntoIterator<Item = Finding>) -> Report {
    report.findings = fold(report.findings.into_iter().chain(more));
    report.findings.sort_by(|a, b| {
        let (rank, change) =
            (|f: &Finding| (Reverse(f.verdict()), f.code), |f: &Finding| f.change_percent.unwrap_or(0.0));
        rank(a).cmp(&rank(b)).then(change(a).total_cmp(&change(b)))
    });
    report.verdict = Verdict::of(&report.findings);
    if let Some(worst) = report.findings.first().filter(|finding| finding.is_error()) {
        report.headline = of_failure(&report, worst);
    }
    report
}

/// Says once what holds for many series or launches alike. An error about one launch keeps its own place.
fn fold(findings: impl Iterator<Item = Finding>) -> Vec<Finding> {
    let (mut folded, mut places) = (Vec::<Finding>::new(), HashMap::new());
    for finding in findings {
        let is_general =
            finding.code.check() == Check::Setup || (!finding.is_error() && finding.code.check() == Check::Correctness);
        if !is_general {
            folded.push(finding);
            continue;
        }
        let place = *places.entry((finding.code, finding.message.clone())).or_insert(folded.len());
        match folded.get_mut(place) {
            None => folded.push(finding),
            Some(first) => {
                first.collective.take_if(|own| Some(*own) != finding.collective);
                first.series.take_if(|own| Some(&*own) != finding.series.as_ref());
                first.variant.take_if(|own| Some(&*own) != finding.variant.as_ref());
            }
        }
    }
    folded
}

/// Gives each series the parts of its name that differ within its collective.
fn label(series: &mut [SeriesReport]) {
    for group in series.chunk_by_mut(|a, b| a.collective == b.collective) {
        let keys = group.iter().filter_map(|series| series.key.clone()).collect_vec();
        let variants = keys.iter().map(|key| &key.variant).unique().collect_vec();
        let short_names: HashMap<_, _> = variants.iter().copied().zip(Variant::short_names(&variants)).collect();
        let parts = |key: &SeriesKey| {
            let mut parts = key.qualifiers();
            parts[parts.len() - 1].clone_from(&short_names[&key.variant]);
            parts
        };
        let all = keys.iter().map(parts).collect_vec();
        let differing = (0..all.first().map_or(0, |parts| parts.len()))
            .filter(|&at| !all.iter().map(|p| &p[at]).all_equal())
            .collect_vec();
        for (series, parts) in group.iter_mut().filter(|series| series.key.is_some()).zip(&all) {
            let shown = differing.iter().map(|&at| parts[at].as_str()).filter(|part| !part.is_empty());
            series.label = [series.collective.name()].into_iter().chain(shown).join(" ");
        }
    }
}

fn of_failure(report: &Report, worst: &Finding) -> String {
    let hosts = Some(words::list(&worst.hosts)).filter(|hosts| !hosts.is_empty());
    let subject = report.subject_of(worst);
    let what = match (worst.change_percent, &subject, worst.code) {
        (Some(change), Some(subject), Code::Slower | Code::Step | Code::Creep) => {
            let sizes =
                worst.min_bytes.zip(worst.max_bytes).map(|(min, max)| format!(" at {}", size::show_range(min, max)));
            format!("{subject} lost {:.1}% of its bandwidth{}", -change, sizes.unwrap_or_default())
        }
        _ => {
            let about = subject.into_iter().chain(hosts).join(", ");
            let meaning = worst.code.meaning().trim_end_matches('.');
            if about.is_empty() { meaning.to_owned() } else { format!("{meaning} ({about})") }
        }
    };
    match report.errors().count() {
        1 => what,
        errors => format!("{what}; {errors} findings in all"),
    }
}

/// What a pass covered, the smallest drop that it could have seen, and whether stability was judged.
pub fn of_comparison(report: &Report) -> String {
    let judged = report.series.iter().filter(|series| series.speed.judged).collect_vec();
    let Some(baseline) = &report.baseline else {
        return "the results are whole and consistent; speed and stability were not judged".to_owned();
    };
    let collectives = count(judged.iter().map(|series| series.collective).dedup().count(), "collective");
    let limits = judged.iter().flat_map(|series| &series.readings).map(|reading| reading.limit_percent);
    let seen = match [stats::least(limits.clone()), stats::greatest(limits)].map(|limit| format!("{limit:.1}%")) {
        [finest, coarsest] if finest == coarsest => format!("a drop of {finest} would show"),
        [finest, coarsest] => format!("a drop of {finest} to {coarsest}, by size, would show"),
    };
    let stability = match judged.iter().filter(|series| series.stability.judged).count() {
        0 => "stability not judged".to_owned(),
        all if all == judged.len() => "stability held".to_owned(),
        some => format!("stability judged for {some} of {} series", judged.len()),
    };
    format!("{collectives} held against {}; {seen}; {stability}", baseline.name)
}

fn provenance(old: Option<&Evidence>, new: &Evidence) -> Vec<Provenance> {
    fn distinct<'a, T: ToString + PartialEq, I: IntoIterator<Item = T>>(
        side: &'a Evidence,
        of: impl Fn(&'a Launch) -> I,
    ) -> String {
        words::list(side.launches.iter().flat_map(of).dedup().map(|value| value.to_string()).unique())
    }
    fn stated(side: &Evidence, kind: FactKind) -> String {
        distinct(side, |launch| {
            launch.facts.iter().filter(move |fact| fact.kind == kind).map(|fact: &Fact| &fact.value)
        })
    }
    type Describe = fn(&Evidence) -> String;
    let aspects: [(&str, Describe); 13] = [
        ("hardware", |side| Profile::of(side).map(|profile| profile.to_string()).unwrap_or_default()),
        ("NCCL", |side| distinct(side, |launch| &launch.software.nccl)),
        ("nccl-tests", |side| distinct(side, |launch| &launch.software.nccl_tests)),
        ("driver", |side| stated(side, FactKind::Driver)),
        ("network", |side| stated(side, FactKind::Network)),
        ("channels", |side| stated(side, FactKind::Channels)),
        ("tree depth", |side| stated(side, FactKind::TreeDepth)),
        ("tree depth between nodes", |side| {
            distinct(side, |launch| {
                let depths = launch.facts.iter().filter(|fact| fact.kind == FactKind::NodeTreeDepth);
                depths.map(|fact| {
                    format!("{} (a double binary tree's is {})", fact.value, launch.hardware.binary_tree_depth())
                })
            })
        }),
        ("hosts", |side| {
            words::list(side.launches.iter().map(|launch| &launch.hardware.hosts).dedup().flatten().unique())
        }),
        ("iterations", |side| distinct(side, |launch| launch.settings.iterations)),
        ("warm-ups", |side| distinct(side, |launch| launch.settings.warmups)),
        ("launches", |side| Some(side.launches.len()).filter(|&count| count > 0).iter().join("")),
        ("files", |side| {
            let of_summaries = side.summaries.iter().map(|summary| &summary.file);
            words::list(side.launches.iter().map(|launch| &launch.source.file).chain(of_summaries).dedup())
        }),
    ];
    let known = |text: String| Some(text).filter(|text| !text.is_empty());
    let row = |(name, describe): (&str, Describe)| Provenance {
        name: name.to_owned(),
        baseline: old.map(describe).and_then(known),
        new: known(describe(new)),
    };
    aspects.into_iter().map(row).filter(|row| row.baseline.is_some() || row.new.is_some()).collect()
}
