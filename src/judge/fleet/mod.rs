//! Judges launches of the same series against each other, to find the slow nodes and links among many.

mod blame;
mod unfinished;

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use self::blame::{Group, Slowness};
use super::limits::Tolerances;
use super::noise::{ADJACENT_SIZES, TOLERANCE_PERCENT, WIDEST_LIMIT};
use super::sample::Sample;
use super::speed::{Comparison, Direction, Rule};
use super::{Terms, causes, conclusion, coverage, policy};
use crate::model::report::{Fleet, FleetCell, FleetMap, Judged, Report};
use crate::model::words::{self, count};
use crate::model::{Code, Evidence, Finding, Launch, Measurement, Series, stats};

/// The launches of one series on one node, or one set of nodes.
struct Member<'a> {
    hosts: Vec<&'a str>,
    sample: Sample<'a>,
}

impl<'a> Member<'a> {
    fn measurements(&self) -> impl Iterator<Item = Measurement<'a>> {
        self.sample.curves.iter().map(|curve| curve.measurement)
    }

    fn launch(&self) -> &'a Launch {
        self.sample.curves[0].measurement.launch
    }
}

pub fn fleet(evidence: &Evidence, terms: &Terms) -> Report {
    let (findings, unreliable) = unfinished::blame(evidence);
    let mut report = Report { findings, ..Report::default() };
    report.findings.extend(coverage::unknown_collectives(evidence));
    let all_series = Series::group(evidence.measurements());
    let (mut maps, mut groups, mut lonely) = (Vec::new(), Vec::new(), Vec::new());
    for series in &all_series {
        let mut listed = conclusion::described(series, "it has no peers");
        let settings = coverage::settings(&series.key, series.launches());
        let is_comparable = !settings.iter().any(Finding::is_error);
        report.findings.extend(settings);
        for members in members_by_model(series).into_iter().filter(|_| is_comparable) {
            if members.len() < 2 {
                lonely.extend(members.iter().map(|member| (member.hosts.clone(), &series.key)));
                continue;
            }
            let (map, group) = compare(series, &members, terms, &mut report.findings);
            listed.speed = Judged::yes(format!("among {}", count(members.len(), "member")));
            maps.push(map);
            groups.push(group);
        }
        listed.stability = Judged::no("fleet judges speed alone");
        report.series.push(listed);
    }
    let compared: HashSet<&str> = groups.iter().flatten().flat_map(|member| member.hosts.iter().copied()).collect();
    for (hosts, key) in lonely {
        let finding =
            Finding::new(Code::TooFewToCompare, format!("{} has no peer to be compared with", words::list(&hosts)));
        report
            .findings
            .push(finding.of_series(key).note_if(hosts.iter().all(|host| compared.contains(host))).on_hosts(hosts));
    }
    if groups.is_empty() && report.errors().next().is_none() {
        report.findings.push(Finding::new(Code::TooFewToCompare, "there are no launches with rows to compare"));
    }
    let blame = blame::blame(&groups);
    report.findings.extend(blame.findings);
    report.findings.extend(policy::check(terms, None, evidence, &all_series));
    policy::waive(terms, None, &mut report.findings);
    let slow =
        report.errors().filter(|finding| finding.code == Code::SlowNode).flat_map(|finding| finding.hosts.clone());
    let suspects = slow.chain(unreliable).sorted().dedup().collect();
    report.fleet = Some(Fleet { hosts: blame.hosts, suspects, maps });
    conclusion::conclude(report, evidence, None, |report| {
        format!("{} agree in {} series; stability not judged", count(compared.len(), "node"), report.series.len())
    })
}

/// A file stands for the hosts where the format names none.
fn hosts_of(launch: &Launch) -> Vec<&str> {
    match launch.hardware.hosts.as_slice() {
        [] => vec![&launch.source.file],
        hosts => hosts.iter().map(String::as_str).sorted().collect(),
    }
}

fn members_by_model<'a>(series: &Series<'a>) -> Vec<Vec<Member<'a>>> {
    let mut models: BTreeMap<_, BTreeMap<Vec<&str>, Vec<Measurement>>> = BTreeMap::new();
    for &measurement in &series.measurements {
        let members = models.entry(&measurement.launch.hardware.gpu).or_default();
        members.entry(hosts_of(measurement.launch)).or_default().push(measurement);
    }
    let member = |(hosts, measurements): (_, Vec<_>)| Member { hosts, sample: Sample::new(measurements) };
    models.into_values().map(|members| members.into_iter().map(member).collect()).collect()
}

/// The members before the first clear gap in speed. The median will not do, since the slow may be the majority.
fn fast_group<'m, 'a>(members: &'m [Member<'a>]) -> Vec<&'m Member<'a>> {
    let everyone = Sample::whole(members.iter().flat_map(|member| member.sample.curves.iter().cloned()).collect());
    let level = |member: &Member| {
        let largest = member.sample.columns.iter().rev().take(ADJACENT_SIZES);
        stats::median(
            largest.filter_map(|column| Some((column.time_us() / everyone.column(column.size_bytes)?.time_us()).ln())),
        )
    };
    let ranked =
        members.iter().map(|member| (level(member), member)).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    // A few lucky members must stand far ahead before all the rest are called slow.
    let is_gap = |&size: &usize| match ranked[size].0 - ranked[size - 1].0 {
        gap if 3 * size >= ranked.len() => gap > stats::slowdown(TOLERANCE_PERCENT.bandwidth),
        gap => size > 1 && gap > WIDEST_LIMIT.bandwidth,
    };
    let fast = ranked[..(1..ranked.len()).find(is_gap).unwrap_or(ranked.len())].iter().map(|&(_, member)| member);
    // Different libraries are never pooled, so the reference is the most common one.
    let by_version = fast.into_group_map_by(|member| &member.launch().software.nccl);
    by_version
        .into_iter()
        .max_by_key(|(version, members)| (members.len(), *version))
        .map(|(_, members)| members)
        .unwrap_or_default()
}

fn compare<'a>(
    series: &Series<'a>,
    members: &[Member<'a>],
    terms: &Terms,
    findings: &mut Vec<Finding>,
) -> (FleetMap, Group<'a>) {
    let fast = fast_group(members);
    let reference = Sample::new(fast.iter().flat_map(|member| member.measurements()));
    let tolerances = Tolerances::new(terms, None, series.key.collective);
    let rule = Rule { tolerances: &tolerances, comparisons: members.len() };
    let (mut cells, mut group, mut too_noisy) = (Vec::new(), Vec::new(), None);
    for member in members {
        let comparison = Comparison::new(&reference, &member.sample, &rule);
        let stretches = comparison.excess(Direction::Slower).stretches;
        let found = stretches.iter().map(|stretch| comparison.finding(Code::SlowNode, series, stretch));
        let slowness = found
            .min_by(|a, b| a.change_percent.partial_cmp(&b.change_percent).unwrap_or(std::cmp::Ordering::Equal))
            .map(|finding| {
                let causes =
                    causes::as_causes(&causes::differences(&[fast[fast.len() / 2].launch()], &[member.launch()]));
                Slowness(Finding { causes, ..finding.at(&member.launch().source) })
            });
        let missing = coverage::sizes(series, &reference, &member.sample, true).into_iter().filter(Finding::is_error);
        findings.extend(missing.map(|finding| finding.at(&member.launch().source)));
        too_noisy = too_noisy.or(comparison.too_noisy());
        let at_largest =
            comparison.points.last().map_or(0.0, |p| stats::change_percent((p.new.time_us() / p.old.time_us()).ln()));
        cells.push(FleetCell {
            hosts: member.hosts.iter().map(ToString::to_string).collect(),
            peak_busbw_gbs: member.sample.peak_algbw() * series.key.collective.bus_factor(series.key.ranks),
            change_percent: slowness.as_ref().map_or(at_largest, Slowness::change_percent),
            slow: slowness.is_some(),
        });
        group.push(blame::Member { hosts: member.hosts.clone(), slowness });
    }
    let noisy = |(min, max)| {
        Finding::new(Code::TooNoisy, "even the fast members disagree too much").of_series(&series.key).over(min, max)
    };
    findings.extend(too_noisy.map(noisy));
    (FleetMap { series: series.key.to_string(), cells }, group)
}
