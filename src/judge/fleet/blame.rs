//! From which members are slow to what is at fault: a node, a link, or a split in the fabric.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use itertools::Itertools;

use crate::model::words::{self, count};
use crate::model::{Code, Finding, stats};

/// Fewer slow pairs than this between two groups of nodes are bad links, and no split.
const LEAST_CROSSINGS: usize = 3;

/// How a member is slower than the fast group.
pub struct Slowness(pub Finding);

impl Slowness {
    pub fn change_percent(&self) -> f64 {
        self.0.change_percent.unwrap_or(0.0)
    }
}

pub struct Standing<'a> {
    pub hosts: Vec<&'a str>,
    pub slowness: Option<Slowness>,
}

/// The members that were compared with each other.
pub type Group<'a> = Vec<Standing<'a>>;

pub struct Blame {
    pub findings: Vec<Finding>,
    /// Every host, ordered by island.
    pub hosts: Vec<String>,
}

/// A culprit in one series.
struct Accusation<'g, 'a> {
    code: Code,
    hosts: Vec<&'a str>,
    evidence: Vec<&'g Slowness>,
}

impl Accusation<'_, '_> {
    fn typical(&self) -> &Slowness {
        let sorted = self.evidence.iter().sorted_by(|a, b| a.change_percent().total_cmp(&b.change_percent()));
        sorted.as_slice()[self.evidence.len() / 2]
    }
}

pub fn culprits(groups: &[Group], is_waived: impl Fn(&Finding) -> bool) -> Blame {
    let by_severity =
        |a: &Accusation, b: &Accusation| a.typical().change_percent().total_cmp(&b.typical().change_percent());
    let accusations = groups.iter().flat_map(accuse).sorted_by(by_severity).collect_vec();
    let (mut culprits, mut order): (Vec<Vec<&Accusation>>, HashMap<&str, usize>) = Default::default();
    let mut places: HashMap<(Code, &[&str]), usize> = HashMap::new();
    for accusation in &accusations {
        // A milder series may draw an island with a node more or less.
        let is_same_island = |known: &&Accusation| {
            let shared = accusation.hosts.iter().filter(|host| known.hosts.binary_search(host).is_ok()).count();
            (known.code, accusation.code) == (Code::SplitFabric, Code::SplitFabric) && 2 * shared > known.hosts.len()
        };
        let island =
            || culprits.iter().position(|known| accusation.code == Code::SplitFabric && is_same_island(&known[0]));
        let place =
            *places.entry((accusation.code, &accusation.hosts)).or_insert_with(|| island().unwrap_or(culprits.len()));
        culprits.resize_with(culprits.len().max(place + 1), Vec::new);
        culprits[place].push(accusation);
    }
    let splits = culprits.iter().map(|all| all[0]).filter(|worst| worst.code == Code::SplitFabric).collect_vec();
    for (island, split) in (1..).zip(&splits) {
        order.extend(split.hosts.iter().map(|&host| (host, island)));
    }
    // Routes across a split fabric are uneven, so a much smaller loss beside one is no reason to drain a node.
    let split_loss = stats::least(splits.iter().map(|split| split.typical().change_percent()));
    let slow_nodes: BTreeSet<&str> =
        accusations.iter().filter(|a| a.code == Code::SlowNode).map(|a| a.hosts[0]).collect();
    let is_explained =
        |worst: &Accusation| worst.code == Code::SlowLink && worst.hosts.iter().any(|host| slow_nodes.contains(host));
    let finding = |all: &Vec<&Accusation>| {
        // A waiver for the worst series must not hide the others.
        let stands =
            |accusation: &&Accusation| !is_waived(&Finding { code: accusation.code, ..accusation.typical().0.clone() });
        let all = &all[all.iter().position(stands).unwrap_or(0)..];
        let is_overshadowed = all[0].code != Code::SplitFabric && all[0].typical().change_percent() > split_loss / 2.0;
        describe(all, is_overshadowed)
    };
    let hosts = groups.iter().flatten().flat_map(|member| member.hosts.iter().copied());
    Blame {
        findings: culprits.iter().filter(|all| !is_explained(all[0])).map(finding).collect(),
        hosts: hosts.unique().sorted_by_key(|host| (order.get(host), *host)).map(str::to_owned).collect(),
    }
}

fn describe(accusations: &[&Accusation], is_overshadowed: bool) -> Finding {
    let (worst, typical) = (accusations[0], &accusations[0].typical().0);
    let (hosts, members) = (words::list(&worst.hosts), count(worst.evidence.len(), "pair"));
    let who = match worst.code {
        Code::SplitFabric => format!("{hosts} form an island, and {members} that leave it are slow"),
        Code::SlowNode if worst.evidence.len() > 1 => format!("{hosts} is slow in {members}"),
        Code::SlowNode => format!("{hosts} is slower than its peers"),
        _ => format!("{hosts} are slow together"),
    };
    let collectives = accusations.iter().filter_map(|accusation| accusation.typical().0.collective).unique();
    let others = Some(words::list(collectives.skip(1))).filter(|others| !others.is_empty());
    let also = others.map(|others| format!("; also in {others}")).unwrap_or_default();
    let caveat = if is_overshadowed { "; measure it again once the fabric is mended" } else { "" };
    let message = format!("{who}: {}{also}{caveat}", typical.message);
    let finding = Finding { code: worst.code, remedy: worst.code.remedy(), message, ..typical.clone() };
    finding.on_hosts(worst.hosts.iter().copied()).note_if(is_overshadowed)
}

fn accuse<'g, 'a>(group: &'g Group<'a>) -> Vec<Accusation<'g, 'a>> {
    let mut slow = group.iter().filter_map(|member| Some((&member.hosts, member.slowness.as_ref()?))).collect_vec();
    let mut accusations = Vec::new();
    let islands = islands(group);
    let island_of: HashMap<&str, usize> =
        islands.iter().enumerate().flat_map(|(i, hosts)| hosts.iter().map(move |&h| (h, i))).collect();
    // The largest island is the mainland, and each other is a finding.
    for (index, island) in islands.iter().enumerate().skip(1) {
        let leaves = |hosts: &[&str]| {
            let reached: Option<BTreeSet<usize>> = hosts.iter().map(|host| island_of.get(host).copied()).collect();
            reached.is_some_and(|reached| reached.len() > 1 && reached.last() == Some(&index))
        };
        if slow.iter().filter(|(hosts, _)| leaves(hosts)).count() >= LEAST_CROSSINGS.max(island.len()) {
            let evidence = slow.extract_if(.., |(hosts, _)| leaves(hosts)).map(|(_, slowness)| slowness).collect();
            accusations.push(Accusation { code: Code::SplitFabric, hosts: island.clone(), evidence });
        }
    }
    let memberships = group.iter().flat_map(|member| &member.hosts).counts();
    let mut by_host: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    for (index, (hosts, _)) in slow.iter().enumerate() {
        hosts.iter().for_each(|host| by_host.entry(host).or_default().push(index));
    }
    // The host with the most slow members goes first, and takes the blame for them.
    let mut is_taken = vec![false; slow.len()];
    for (host, mut indices) in by_host.into_iter().sorted_by_key(|(_, indices)| std::cmp::Reverse(indices.len())) {
        indices.retain(|&index| !is_taken[index]);
        let is_alone = indices.iter().any(|&index| slow[index].0.len() == 1);
        if is_alone || (indices.len() > 1 && 2 * indices.len() > memberships[&host]) {
            indices.iter().for_each(|&index| is_taken[index] = true);
            let evidence = indices.iter().map(|&index| slow[index].1).collect();
            accusations.push(Accusation { code: Code::SlowNode, hosts: vec![host], evidence });
        }
    }
    let links = slow.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken);
    accusations.extend(links.map(|(&(hosts, slowness), _)| Accusation {
        code: Code::SlowLink,
        hosts: hosts.clone(),
        evidence: vec![slowness],
    }));
    accusations
}

/// The sets of hosts that fast members connect, largest first.
fn islands<'a>(group: &Group<'a>) -> Vec<Vec<&'a str>> {
    let mut neighbours: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for (&a, &b) in
        group.iter().filter(|member| member.slowness.is_none()).flat_map(|member| member.hosts.iter().tuple_windows())
    {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    let mut islands = Vec::new();
    while let Some((first, mut open)) = neighbours.pop_first() {
        let mut island = vec![first];
        while let Some(host) = open.pop() {
            if let Some(further) = neighbours.remove(host) {
                island.push(host);
                open.extend(further);
            }
        }
        islands.push(island.into_iter().sorted().collect_vec());
    }
    islands.sort_by_key(|island| std::cmp::Reverse(island.len()));
    islands
}
