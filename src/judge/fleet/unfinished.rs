//! Names the hosts that a fleet's broken launches share.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use crate::model::{Code, Evidence, Finding, Verdict, words};

/// The input's findings with one for each shared host, and the hosts that are worth draining for it.
pub fn by_host(evidence: &Evidence) -> (Vec<Finding>, Vec<String>) {
    let broken_launches = || evidence.launches.iter().filter(|launch| launch.is_broken());
    let hosts_by_file =
        broken_launches().map(|launch| (launch.source.file.as_str(), &launch.hardware.hosts)).into_group_map();
    let hosts_of = |finding: &Finding| {
        let lists = hosts_by_file.get(finding.file.as_deref().unwrap_or_default());
        lists.into_iter().flatten().copied().flatten().map(String::as_str).unique().collect_vec()
    };
    let (broken, mut findings): (Vec<_>, Vec<_>) =
        evidence.findings.iter().cloned().partition(|f| f.verdict() == Verdict::Broken);
    let mut by_host: BTreeMap<&str, Vec<usize>> = BTreeMap::new();
    // Wrong values keep their own findings, whatever else is wrong with a host.
    for (index, finding) in broken.iter().enumerate().filter(|(_, finding)| finding.code != Code::WrongValues) {
        hosts_of(finding).into_iter().for_each(|host| by_host.entry(host).or_default().push(index));
    }
    let files = |indices: &[usize]| indices.iter().filter_map(|&index| broken[index].file.as_ref()).unique().count();
    let launches = evidence.launches.iter().flat_map(|launch| &launch.hardware.hosts).map(String::as_str).counts();
    let mut is_taken = vec![false; broken.len()];
    let mut shared = HashMap::new();
    for (host, mut indices) in by_host.into_iter().sorted_by_key(|(_, indices)| std::cmp::Reverse(files(indices))) {
        indices.retain(|&index| !is_taken[index]);
        if files(&indices) > 1 {
            indices.iter().for_each(|&index| is_taken[index] = true);
            let first = &broken[indices[0]];
            let peers =
                indices.iter().flat_map(|&index| hosts_of(&broken[index])).filter(|&peer| peer != host).unique();
            let with =
                Some(words::list(peers)).filter(|peers| !peers.is_empty()).map(|peers| format!(", with {peers}"));
            let (count, all, with) = (indices.len(), launches[host], with.unwrap_or_default());
            let message = format!(
                "{count} of the {all} launches on {host} never finished{with}; in the first, {}",
                first.message
            );
            findings.push(Finding { message, collective: None, ..first.clone() }.on_hosts([host]));
            shared.insert(host, count);
        }
    }
    for (finding, _) in broken.iter().zip(is_taken).filter(|(_, is_taken)| !is_taken) {
        findings.push(finding.clone().on_hosts(hosts_of(finding)));
    }
    let mostly_broken = shared.into_iter().filter(|(host, count)| 2 * count > launches[host]).map(|(host, _)| host);
    let broken_alone = broken_launches().filter_map(|launch| launch.hardware.hosts.iter().exactly_one().ok());
    let suspects = broken_alone.map(String::as_str).chain(mostly_broken).unique().map(str::to_owned).collect_vec();
    // What fails on most nodes is the software's fault.
    let is_general = 2 * suspects.len() > launches.len();
    (findings, if is_general { Vec::new() } else { suspects })
}
