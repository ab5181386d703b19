//! What differs between two sets of launches, and may explain a change.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::{Code, Fact, FactKind, Finding, Launch, size, words};

/// A fact that one side lacks is unknown, not changed.
pub fn differences(old: &[&Launch], new: &[&Launch]) -> Vec<Finding> {
    let is_between_nodes = new.iter().any(|launch| launch.hardware.nodes > 1);
    let (old_facts, new_facts) = (Fact::of_launches(old.iter().copied()), Fact::of_launches(new.iter().copied()));
    let mut known: BTreeMap<(FactKind, Option<&str>), Vec<&Fact>> = BTreeMap::new();
    old_facts.iter().for_each(|fact| known.entry((fact.kind, fact.subject.as_deref())).or_default().push(fact));
    let changed = new_facts.iter().filter(|fact| matters(fact.kind, is_between_nodes)).filter_map(|fact| {
        let before = known.get(&(fact.kind, fact.subject.as_deref()))?;
        before.iter().all(|old| old.value != fact.value).then_some((before.as_slice(), fact))
    });
    let (algorithms, others): (Vec<_>, Vec<_>) = changed.partition(|(_, fact)| fact.kind == FactKind::Algorithm);
    let mut findings = versions(old, new);
    findings.extend(others.into_iter().map(|(before, fact)| change(before, fact)));
    findings.extend(algorithm_changes(&algorithms));
    findings
}

fn matters(kind: FactKind, is_between_nodes: bool) -> bool {
    use FactKind::*;
    match kind {
        // NCCL sets up a network on one node too, and never uses it.
        Network | NetworkPlugin | Provider | GpudirectRdma => is_between_nodes,
        Nccl | RingFault | TreeFault | Unknown => false,
        _ => true,
    }
}

fn versions(old: &[&Launch], new: &[&Launch]) -> Vec<Finding> {
    type Describe = fn(&Launch) -> Option<String>;
    let aspects: [(&str, Describe); 3] = [
        ("NCCL", |launch| launch.software.nccl.as_ref().map(ToString::to_string)),
        ("nccl-tests", |launch| launch.software.nccl_tests.clone()),
        ("variables", |launch| {
            launch.variant.as_ref().map(|v| if v.is_empty() { "none".to_owned() } else { v.to_string() })
        }),
    ];
    let finding = |(name, describe): (&str, Describe)| {
        let (before, after) = (
            old.iter().find_map(|launch| describe(launch)),
            new.iter().find_map(|launch| Some((describe(launch)?, launch)))?,
        );
        let is_worth_saying = |before: &Option<String>| before.is_some() || (name == "variables" && after.0 != "none");
        let before = Some(before).filter(is_worth_saying)?.unwrap_or_else(|| "unknown".to_owned());
        (before != after.0)
            .then(|| Finding::new(Code::Changed, format!("{name} {before} -> {}", after.0)).at(&after.1.source))
    };
    aspects.into_iter().filter_map(finding).collect()
}

fn change(before: &[&Fact], fact: &Fact) -> Finding {
    let is_socket = |fact: &Fact| ["Socket", "tcp", "sockets"].contains(&fact.value.as_str());
    let extremes = |fact: &Fact| fact.numbers().minmax().into_option().unwrap_or_default();
    let has_fewer = |old: &&Fact| extremes(fact).0 < extremes(old).0 || extremes(fact).1 < extremes(old).1;
    let code = match fact.kind {
        FactKind::Network | FactKind::Provider if is_socket(fact) && !before.iter().any(|old| is_socket(old)) => {
            Code::SocketFallback
        }
        FactKind::NvlinkWidth | FactKind::ActiveNvlinks if before.iter().all(has_fewer) => Code::NvlinkLost,
        _ => Code::Changed,
    };
    let hosts = if fact.hosts.is_empty() { String::new() } else { format!(" on {}", words::list(&fact.hosts)) };
    let message = format!("{} {} -> {}{hosts}", fact.name(), values(before), fact.value);
    Finding::new(code, message).at(&fact.source).on_hosts(&fact.hosts)
}

fn values(facts: &[&Fact]) -> String {
    facts.iter().map(|fact| &fact.value).join(" or ")
}

/// One finding for each change of algorithm, over all the sizes that made it.
fn algorithm_changes(changed: &[(&[&Fact], &Fact)]) -> Vec<Finding> {
    let mut by_change: BTreeMap<(String, &str), (&Fact, u64, u64)> = BTreeMap::new();
    for &(before, fact) in changed {
        let bytes = fact.subject.as_deref().and_then(size::parse).unwrap_or(0);
        let (_, min, max) = by_change.entry((values(before), &fact.value)).or_insert((fact, bytes, bytes));
        (*min, *max) = (bytes.min(*min), bytes.max(*max));
    }
    let finding = |((before, after), (fact, min, max)): ((String, &str), (&Fact, u64, u64))| {
        let message = format!("algorithm {before} -> {after} at {}", size::show_range(min, max));
        Finding::new(Code::Changed, message).over(min, max).at(&fact.source)
    };
    by_change.into_iter().map(finding).collect()
}

/// The differences as they are listed beside a finding.
pub fn as_causes(differences: &[Finding]) -> Vec<String> {
    differences.iter().map(|finding| finding.located(&finding.message)).collect()
}
