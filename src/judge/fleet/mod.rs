//! Judges launches of the same series against each other, to find the slow nodes and links among many.

mod blame;
mod members;
mod unfinished;

use std::collections::HashSet;

use itertools::Itertools;

use self::blame::{Group, Slowness, Standing};
use self::members::{Member, Ranking};
use super::limits::Tolerances;
use super::sample::Sample;
use super::speed::{Comparison, Direction, Rule};
use super::{Terms, causes, conclusion, coverage, policy};
use crate::model::report::{Fleet, FleetCell, FleetMap, Judged, Report};
use crate::model::words::{self, count};
use crate::model::{Code, Evidence, Finding, Series, size, stats};

pub fn fleet(evidence: &Evidence, terms: &Terms) -> Report {
    let (findings, unreliable) = unfinished::by_host(evidence);
    let mut report = Report { findings, ..Report::default() };
    report.findings.extend(coverage::unknown_collectives(evidence).into_iter().chain(members::absentees(evidence)));
    let all_series = Series::group(evidence.measurements());
    let (mut maps, mut groups, mut lonely, mut widest) = (Vec::new(), Vec::new(), Vec::new(), 0.0_f64);
    for series in &all_series {
        let mut listed = conclusion::described(series, "it has no peers");
        let settings = coverage::settings(&series.key, series.launches());
        let is_comparable = !settings.iter().any(Finding::is_error);
        report.findings.extend(settings);
        for members in members::by_model(series).into_iter().filter(|_| is_comparable) {
            if members.len() < 2 {
                lonely.extend(members.iter().map(|member| (member.hosts.clone(), &series.key)));
                continue;
            }
            let Compared { map, group, limit } = compare(series, &members, terms, &mut report.findings);
            listed.speed = Judged::yes(format!("among {}", count(members.len(), "member")));
            widest = widest.max(limit);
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
    let blame = blame::culprits(&groups, |finding| policy::would_waive(terms, finding));
    report.findings.extend(blame.findings);
    report.findings.extend(policy::check(terms, None, evidence, &all_series));
    policy::waive(terms, None, &mut report.findings);
    let slow =
        report.errors().filter(|finding| finding.code == Code::SlowNode).flat_map(|finding| finding.hosts.clone());
    let suspects = slow.chain(unreliable).sorted().dedup().collect();
    report.fleet = Some(Fleet { hosts: blame.hosts, suspects, maps });
    conclusion::conclude(report, evidence, None, |report| {
        let (nodes, series, seen) =
            (count(compared.len(), "node"), report.series.len(), -stats::change_percent(widest));
        format!(
            "{nodes} agree in {series} series; a drop of {seen:.1}% at the largest sizes would show; stability not judged"
        )
    })
}

struct Compared<'a> {
    map: FleetMap,
    group: Group<'a>,
    /// The widest limit that a member was held to at the largest size.
    limit: f64,
}

fn compare<'a>(
    series: &Series<'a>,
    members: &[Member<'a>],
    terms: &Terms,
    findings: &mut Vec<Finding>,
) -> Compared<'a> {
    let Ranking { fast, lone_leader } = members::rank(members);
    let reference = Sample::new(fast.iter().flat_map(|member| member.measurements()));
    let tolerances = Tolerances::new(terms, None, series.key.collective);
    let rule = Rule { tolerances: &tolerances, comparisons: members.len() };
    let (mut cells, mut group, mut too_noisy, mut limit) = (Vec::new(), Vec::new(), None, 0.0_f64);
    for member in members {
        let comparison = Comparison::new(&reference, &member.sample, &rule);
        let slowness = slowness(series, &comparison).map(|finding| {
            let causes = causes::as_causes(&causes::differences(&[fast[fast.len() / 2].launch()], &[member.launch()]));
            Slowness(Finding { causes, ..finding.at(&member.launch().source) })
        });
        findings.extend(faults(series, member, &reference).map(|finding| finding.of_series(&series.key)));
        too_noisy = too_noisy.or(comparison.too_noisy());
        let largest = comparison.points.last();
        limit = limit.max(largest.map_or(0.0, |point| point.limit.value));
        let at_largest = largest.map_or(0.0, |p| stats::change_percent((p.new.time_us() / p.old.time_us()).ln()));
        cells.push(FleetCell {
            hosts: member.hosts.iter().map(ToString::to_string).collect(),
            peak_busbw_gbs: member.sample.peak_algbw() * series.key.collective.bus_factor(series.key.ranks),
            change_percent: slowness.as_ref().map_or(at_largest, Slowness::change_percent),
            slow: slowness.is_some(),
        });
        group.push(Standing { hosts: member.hosts.clone(), slowness });
    }
    let noisy = |message: &str| Finding::new(Code::TooNoisy, message).of_series(&series.key);
    findings.extend(too_noisy.map(|(min, max)| noisy("even the fast members disagree too much").over(min, max)));
    findings.extend(lone_leader.map(|(leader, lead)| {
        let (loss, hosts) = (-stats::change_percent(lead), words::list(&leader.hosts));
        noisy(&format!("all the others are {loss:.0}% slower than {hosts} alone; measure it again"))
            .on_hosts(leader.hosts.clone())
    }));
    Compared { map: FleetMap { series: series.key.to_string(), cells }, group, limit }
}

/// The worst stretch tells the story, but the range and the worst change cover them all, for a waiver's sake.
fn slowness(series: &Series, comparison: &Comparison) -> Option<Finding> {
    let stretches = comparison.excess(Direction::Slower).stretches;
    let found = stretches.iter().map(|stretch| comparison.finding(Code::SlowNode, series, stretch)).collect_vec();
    let change = |finding: &Finding| finding.change_percent.unwrap_or(0.0);
    Some(Finding {
        min_bytes: found.first()?.min_bytes,
        max_bytes: found.last()?.max_bytes,
        worst_change_percent: Some(stats::least(found.iter().filter_map(|finding| finding.worst_change_percent))),
        ..found.iter().min_by(|a, b| change(a).total_cmp(&change(b)))?.clone()
    })
}

/// What keeps a member from being judged in full.
fn faults(series: &Series, member: &Member, reference: &Sample) -> impl Iterator<Item = Finding> {
    let usual = reference.columns.iter().filter(|column| 2 * column.times.len() > reference.curves.len());
    let shares_a_size = member.sample.columns.iter().any(|column| reference.column(column.size_bytes).is_some());
    let largest = member.sample.columns.last().map(|column| column.size_bytes);
    let lacking = usual.map(|column| column.size_bytes).filter(|&size| Some(size) > largest || !shares_a_size);
    let missing = match lacking.minmax().into_option() {
        Some((min, max)) => Some(format!(
            "{} did not measure {}, as its peers did",
            words::list(&member.hosts),
            size::show_range(min, max)
        )),
        None => (!shares_a_size).then(|| format!("{} shares no size with its peers", words::list(&member.hosts))),
    };
    let missing = missing.map(|message| Finding::new(Code::MissingSizes, message).at(&member.launch().source));
    let own = Series { key: series.key.clone(), measurements: member.measurements().collect() };
    let errors = missing.into_iter().chain(coverage::mixed_versions(&own, "its launches"));
    errors.map(|finding| finding.on_hosts(member.hosts.clone())).chain(member.sample.slow_launches(""))
}
