//! Who is in a fleet, and which members set the pace.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::judge::noise::{self, ADJACENT_SIZES, TOLERANCE_PERCENT, WIDEST_LIMIT};
use crate::judge::sample::Sample;
use crate::model::{Code, Collective, Evidence, Finding, Launch, Measurement, Series, stats, words};

/// The launches of one series on one node, or one set of nodes.
pub struct Member<'a> {
    pub hosts: Vec<&'a str>,
    pub sample: Sample<'a>,
}

impl<'a> Member<'a> {
    pub fn measurements(&self) -> impl Iterator<Item = Measurement<'a>> {
        self.sample.curves.iter().map(|curve| curve.measurement)
    }

    pub fn launch(&self) -> &'a Launch {
        self.sample.curves[0].measurement.launch
    }
}

/// A file stands for the hosts where the format names none.
pub fn hosts_of(launch: &Launch) -> Vec<&str> {
    match launch.hardware.hosts.as_slice() {
        [] => vec![&launch.source.file],
        hosts => hosts.iter().map(String::as_str).sorted().collect(),
    }
}

pub fn by_model<'a>(series: &Series<'a>) -> Vec<Vec<Member<'a>>> {
    let mut models: BTreeMap<_, BTreeMap<Vec<&str>, Vec<Measurement>>> = BTreeMap::new();
    for &measurement in &series.measurements {
        let members = models.entry(&measurement.launch.hardware.gpu).or_default();
        members.entry(hosts_of(measurement.launch)).or_default().push(measurement);
    }
    let member = |(hosts, measurements): (_, Vec<_>)| Member { hosts, sample: Sample::new(measurements) };
    models.into_values().map(|members| members.into_iter().map(member).collect()).collect()
}

pub struct Ranking<'m, 'a> {
    /// The members before the first clear gap in speed. The median will not do, since the slow may be the majority.
    pub fast: Vec<&'m Member<'a>>,
    /// A single member that is far ahead of all the rest, and the slowdown from it to the next.
    pub lone_leader: Option<(&'m Member<'a>, f64)>,
}

pub fn rank<'m, 'a>(members: &'m [Member<'a>]) -> Ranking<'m, 'a> {
    /// One launch can be lucky by about the widest limit.
    const LONE_LEAD_LIMITS: f64 = 1.5;
    let everyone = Sample::whole(members.iter().flat_map(|member| member.sample.curves.iter().cloned()).collect());
    let level = |member: &Member| {
        let largest = member.sample.columns.iter().rev().take(ADJACENT_SIZES);
        stats::median(
            largest.filter_map(|column| Some((column.time_us() / everyone.column(column.size_bytes)?.time_us()).ln())),
        )
    };
    let ranked =
        members.iter().map(|member| (level(member), member)).sorted_by(|a, b| a.0.total_cmp(&b.0)).collect_vec();
    let share = everyone.columns.last().map_or(0.0, |largest| largest.latency_share);
    // A few lucky members must stand far ahead before all the rest are called slow.
    let is_gap = |&size: &usize| match ranked[size].0 - ranked[size - 1].0 {
        gap if 3 * size >= ranked.len() => gap > stats::slowdown(TOLERANCE_PERCENT.bandwidth),
        gap => size > 1 && gap > noise::one_to_one(everyone.nodes, share),
    };
    let fast = ranked[..(1..ranked.len()).find(is_gap).unwrap_or(ranked.len())].iter().map(|&(_, member)| member);
    let lead = ranked[1].0 - ranked[0].0;
    // Different libraries are never pooled, so the reference is the most common one.
    let by_version = fast.into_group_map_by(|member| &member.launch().software.nccl);
    let commonest = by_version.into_iter().max_by_key(|(version, members)| (members.len(), *version));
    Ranking {
        fast: commonest.map(|(_, members)| members).unwrap_or_default(),
        lone_leader: (lead > LONE_LEAD_LIMITS * WIDEST_LIMIT.at(share) && !is_gap(&1)).then_some((ranked[0].1, lead)),
    }
}

/// The hosts that did not run a collective which most of their peers ran. Peers have the same GPUs, and a
/// collective in common.
pub fn absentees(evidence: &Evidence) -> Vec<Finding> {
    let mut ran: BTreeMap<&str, (Option<&str>, BTreeSet<Option<Collective>>)> = BTreeMap::new();
    for Launch { hardware, collective, .. } in &evidence.launches {
        for host in &hardware.hosts {
            ran.entry(host).or_insert((hardware.gpu.as_deref(), BTreeSet::new())).1.insert(*collective);
        }
    }
    let alike = ran.into_iter().map(|(host, kind)| (kind, host)).into_group_map().into_iter().sorted().collect_vec();
    let mut findings = Vec::new();
    // A launch that broke before it named its collective may be the missing one.
    for ((gpu, own), hosts) in alike.iter().filter(|((_, own), _)| !own.contains(&None)) {
        let peers = alike.iter().filter(|((other_gpu, other), _)| other_gpu == gpu && !other.is_disjoint(own));
        let total: usize = peers.clone().map(|(_, hosts)| hosts.len()).sum();
        let votes = peers.flat_map(|((_, other), hosts)| other.difference(own).flatten().map(|&c| (c, hosts.len())));
        let usual = votes.into_grouping_map().sum().into_iter().filter(|&(_, count)| 2 * count > total).sorted();
        let message = format!("most nodes ran it, and {} did not", words::list(hosts));
        findings.extend(usual.map(|(collective, _)| {
            Finding::new(Code::MissingSeries, &message).about(collective).on_hosts(hosts.clone())
        }));
    }
    findings
}
