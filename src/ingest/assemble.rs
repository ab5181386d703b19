//! Joins the files of one side into launches: each log with its manifest, debug files and hardware listings.

use std::collections::{HashMap, HashSet};
use std::mem;

use itertools::Itertools;
use rayon::prelude::*;

use super::content::{Content, Fresh};
use super::debug_log::DebugLog;
use super::manifest::Entry;
use super::source::{Found, Input};
use super::{Manifest, audit, checksums, duplicates, identify, listings};
use crate::model::{Code, Collective, Evidence, Fact, FactKind, Finding, Launch, Location, Software, Status};

pub fn assemble(inputs: Vec<Input>, collectives: &[Collective]) -> Evidence {
    let mut parts = Parts::default();
    parts.sort(inputs);
    parts.fresh.par_iter_mut().for_each(|fresh| identify::place_rows(&mut fresh.launch));
    parts.apply_manifests();
    parts.account_for_others();
    parts.attach_debug_files();
    let mut launches = parts.fresh.into_iter().map(|fresh| complete(fresh, collectives)).collect_vec();
    listings::attach(&mut launches, parts.hardware);
    let mut evidence = parts.evidence;
    // Logs come before stored launches, since their findings can point at a line.
    evidence.launches = duplicates::without_duplicates(launches.into_iter().chain(mem::take(&mut evidence.launches)));
    for summary in &mut evidence.summaries {
        summary.collectives.retain(|figures| !duplicates::is_repeated_by(figures, &evidence.launches));
    }
    evidence.summaries.retain(|summary| !summary.collectives.is_empty());
    for launch in &mut evidence.launches {
        if let Ok(&named) = collectives.iter().filter(|named| launch.candidates.contains(named)).exactly_one() {
            (launch.collective, launch.candidates) = (Some(named), Vec::new());
        }
    }
    evidence.findings.extend(audit(&evidence));
    evidence.findings.extend(parts.without_results);
    evidence
}

#[derive(Default)]
struct Parts {
    evidence: Evidence,
    fresh: Vec<Fresh>,
    manifests: Vec<(String, Manifest)>,
    debug_files: Vec<(String, DebugLog)>,
    hardware: Vec<(String, Vec<Fact>)>,
    /// Files that hold nothing known. A manifest may yet show that one is the log of a failed launch.
    others: Vec<String>,
    /// Those of the others that have no bytes.
    empty: HashSet<String>,
    without_results: Vec<Finding>,
}

impl Parts {
    fn sort(&mut self, inputs: Vec<Input>) {
        let (mut files, mut barren, mut has_results) = (Vec::new(), Vec::new(), false);
        for input in inputs {
            let holds = |wanted: fn(&Content) -> bool| {
                input.files.iter().any(|found| found.content.as_ref().map_or(true, wanted))
            };
            let is_result =
                holds(|content| matches!(content, Content::Launches(_) | Content::Stored(_) | Content::Manifest(_)));
            let is_known = holds(|content| !matches!(content, Content::Other | Content::Empty | Content::Archive));
            has_results |= is_result;
            barren.extend((!is_result).then_some((input.name, is_known)));
            files.extend(input.files);
        }
        // A hardware listing or a debug file is welcome beside results, but is nothing without them.
        let refused = barren.into_iter().filter(|&(_, is_known)| !(is_known && has_results));
        let finding = |(name, _)| Finding::new(Code::NoResults, "holds no nccl-tests results").in_file(name);
        self.without_results.extend(refused.map(finding));
        self.evidence.findings.extend(checksums::verify(&files));
        self.fresh.reserve(files.len());
        for Found { name, content, .. } in files {
            match content {
                Err(refusal) => self.evidence.findings.extend(refusal.0),
                Ok(Content::Launches(launches)) => self.fresh.extend(launches),
                Ok(Content::Stored(stored)) => {
                    self.evidence.launches.extend(stored.launches);
                    self.evidence.summaries.extend(stored.summaries);
                    self.evidence.findings.extend(stored.findings);
                    self.evidence.experiment.absorb(stored.experiment);
                }
                Ok(Content::Manifest(manifest)) => self.manifests.push((name, *manifest)),
                Ok(Content::Debug(log)) => self.debug_files.push((name, *log)),
                Ok(Content::Hardware(facts)) => self.hardware.push((name, facts)),
                Ok(Content::Checksums(_) | Content::Archive) => {}
                Ok(Content::Other) => self.others.push(name),
                Ok(Content::Empty) => {
                    self.empty.insert(name.clone());
                    self.others.push(name);
                }
            }
        }
        self.evidence.skipped_files = self.others.len();
    }

    fn apply_manifests(&mut self) {
        if self.manifests.is_empty() {
            return;
        }
        let key = |file: &str| {
            let (folder, name) = Found::split_name(file);
            Some((folder.to_owned(), Entry::number_of(name)?))
        };
        let logs =
            self.fresh.iter().enumerate().filter_map(|(index, fresh)| Some((key(&fresh.launch.source.file)?, index)));
        let logs = logs.into_group_map();
        let silent = self.others.iter().chain(self.debug_files.iter().map(|(name, _)| name));
        let silent: HashMap<_, _> = silent.filter_map(|name| Some((key(name)?, name.clone()))).collect();
        for (file, manifest) in mem::take(&mut self.manifests) {
            let (mut rows, mut is_whole) = (0, true);
            for entry in &manifest.entries {
                let key = (Found::split_name(&file).0.to_owned(), entry.number);
                let indices = match (logs.get(&key), silent.get(&key)) {
                    (Some(indices), _) => indices.clone(),
                    (None, Some(log)) => {
                        self.fresh.push(Launch { source: Location::new(log, 0), ..Launch::default() }.into());
                        vec![self.fresh.len() - 1]
                    }
                    (None, None) => Vec::new(),
                };
                self.apply_entry(&file, &manifest, entry, &indices);
                let launches = || indices.iter().map(|&index| &self.fresh[index].launch);
                rows += launches().map(|launch| launch.rows().count() as u64).max().unwrap_or(0);
                is_whole &= !indices.is_empty() && launches().all(|launch| launch.outcome.status.is_whole());
            }
            if let Some(stated) = manifest.rows.filter(|&stated| is_whole && stated != rows) {
                let message = format!("the manifest counts {stated} rows, and its logs hold {rows}");
                self.evidence.findings.push(Finding::new(Code::ManifestMismatch, message).in_file(&file));
            }
            for command in &manifest.skipped {
                let mut launch = Launch { source: Location::new(&file, 0), ..Launch::default() };
                (launch.collective, launch.variant) = (Some(command.collective), Some(command.variant.clone()));
                launch.outcome.status = Status::NotOffered;
                launch.outcome.detail = Some(format!("NCCL does not offer {} for it", command.variant));
                self.fresh.push(launch.into());
            }
            self.evidence.experiment.absorb(manifest.experiment);
        }
    }

    fn apply_entry(&mut self, file: &str, manifest: &Manifest, entry: &Entry, indices: &[usize]) {
        let (number, collective) = (entry.number, entry.command.collective);
        if indices.is_empty() {
            let finding =
                Finding::new(Code::ManifestMismatch, format!("command_{number:02} has no log {number:02}_* beside it"));
            self.evidence.findings.push(finding.about(collective).at(&Location::new(file, entry.line)));
        }
        for &index in indices {
            let Fresh { launch, counts, .. } = &mut self.fresh[index];
            if launch.collective.is_none() {
                identify::name_collective(launch, *counts, [vec![collective]]);
            }
            let disagreements = entry.disagreements(launch);
            if !disagreements.is_empty() {
                let message = format!("command_{number:02} of the manifest has {}", disagreements.join(", and "));
                self.evidence.findings.push(Finding::new(Code::ManifestMismatch, message).of_launch(launch));
            }
            manifest.inform(file, entry, launch);
        }
    }

    /// An empty `node07.log` beside `node06.log` is a launch that never began, and must not pass unseen.
    /// Under a launcher it may be the output of a rank that prints nothing, so there it is only noted.
    fn account_for_others(&mut self) {
        if self.others.is_empty() {
            return;
        }
        let pattern = |file: &str| {
            let (folder, name) = Found::split_name(file);
            let digits_alike = name.chars().map(|c| if c.is_ascii_digit() { '0' } else { c });
            folder.chars().chain(digits_alike.dedup_by(|&a, &b| a == '0' && b == '0')).collect::<String>()
        };
        let logs: HashSet<String> = self.fresh.iter().map(|fresh| fresh.launch.source.file.clone()).collect();
        let processes = self.fresh.iter().map(|fresh| (pattern(&fresh.launch.source.file), fresh.processes.len()));
        let most_processes = processes.into_grouping_map().max();
        for file in self.others.iter().filter(|&file| !logs.contains(file)) {
            let processes = most_processes.get(&pattern(file));
            let note = |code, message| Finding::new(code, message).in_file(file).note_if(true);
            if processes.is_some_and(|&count| count <= 1) && self.empty.contains(file) {
                let mut launch = Launch { source: Location::new(file, 0), ..Launch::default() };
                launch.outcome.detail = Some("it is named like the logs beside it, and is empty".to_owned());
                self.fresh.push(launch.into());
                self.evidence.skipped_files -= 1;
            } else if processes.is_some() {
                self.evidence
                    .findings
                    .push(note(Code::NoResults, "is named like the logs beside it, and holds no results"));
            } else if [".xz", ".zst", ".bz2", ".zip"].iter().any(|ending| file.ends_with(ending)) {
                self.evidence
                    .findings
                    .push(note(Code::Unreadable, "was skipped, since only gzip and tar are unpacked"));
            }
        }
    }

    /// A debug file belongs to the launches that list its process. Containers repeat process ids, so a nearer
    /// path or the same `NN_` number decides between several.
    fn attach_debug_files(&mut self) {
        if self.debug_files.is_empty() {
            return;
        }
        let mut owners: HashMap<(&str, u32), Vec<usize>> = HashMap::new();
        for (index, Fresh { launch, processes, .. }) in self.fresh.iter().enumerate() {
            for &(host, pid) in processes {
                owners.entry((&launch.hardware.hosts[host as usize], pid)).or_default().push(index);
            }
        }
        let owners_of = |file: &str, log: &DebugLog| {
            let nearness = |&index: &usize| {
                let ((folder, name), (own_folder, own_name)) =
                    (Found::split_name(&self.fresh[index].launch.source.file), Found::split_name(file));
                let shared_folders = folder.split('/').zip(own_folder.split('/')).take_while(|(a, b)| a == b).count();
                (shared_folders, Entry::number_of(name) == Entry::number_of(own_name))
            };
            let listed = log.processes.iter().filter_map(|(host, pid)| owners.get(&(host.as_str(), *pid)));
            listed.flatten().copied().sorted().dedup().max_set_by_key(nearness)
        };
        let matched = self.debug_files.iter().map(|(file, log)| owners_of(file, log)).collect_vec();
        for ((_, log), indices) in mem::take(&mut self.debug_files).into_iter().zip(matched) {
            self.evidence.skipped_files += usize::from(indices.is_empty());
            for (&index, log) in indices.iter().zip(itertools::repeat_n(log, indices.len())) {
                self.fresh[index].debug.absorb(log);
            }
        }
    }
}

fn complete(Fresh { mut launch, debug, hints, counts, .. }: Fresh, collectives: &[Collective]) -> Launch {
    if launch.collective.is_none() {
        let path = launch.source.file.clone();
        let from_path = path.rsplit('/').take(3).map(Collective::mentioned_in);
        identify::name_collective(
            &mut launch,
            counts,
            [collectives.to_vec()].into_iter().chain(hints).chain(from_path),
        );
    }
    if !debug.is_empty() || !launch.facts.is_empty() {
        launch.facts = Fact::merged(launch.facts.drain(..).chain(debug.facts(&launch.hardware)));
    }
    let logged = launch.facts.iter().find(|fact| fact.kind == FactKind::Nccl);
    launch.software.nccl = launch.software.nccl.take().or(logged.and_then(|fact| Software::release(&fact.value)));
    launch
}
