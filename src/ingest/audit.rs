//! What is wrong with a launch or a summary, seen on its own.

use itertools::Itertools;

use super::consistency;
use crate::model::{Code, Collective, Evidence, FactKind, Figures, Finding, Launch, Location, Status, size, words};

/// It reads only what is stored, so that a summary gets the verdict of the logs that it was made from.
pub fn audit(evidence: &Evidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for launch in &evidence.launches {
        findings.extend(ending(launch).into_iter().chain(wrong_values(launch)));
        if launch.outcome.status.is_whole() || launch.outcome.copies.is_some() {
            findings.extend(measured_something_else(launch).map(|finding| finding.of_launch(launch)));
        }
        if launch.outcome.status.is_whole() {
            findings.extend(consistency::check(launch).into_iter().chain(caveats(launch)));
        }
    }
    for summary in &evidence.summaries {
        let found =
            summary.collectives.iter().filter_map(|figures| Some(figures_fault(figures)?.about(figures.collective)));
        findings.extend(found.map(|finding| finding.in_file(&summary.file)));
    }
    findings
}

fn ending(launch: &Launch) -> Option<Finding> {
    let outcome = &launch.outcome;
    let progress = || match launch.rows().next_back() {
        Some(row) => format!("after {}", size::show(row.requested_bytes)),
        None => "before its first row".to_owned(),
    };
    let (code, what) = match outcome.status {
        Status::Finished => return None,
        Status::NoFooter => {
            (Code::NoFooter, "the format has no footer, so only a baseline can show that it is whole".to_owned())
        }
        Status::NotOffered => (Code::NotOffered, "skipped".to_owned()),
        Status::Damaged => (Code::Inconsistent, "the output is damaged".to_owned()),
        Status::StoppedEarly => (Code::StoppedEarly, format!("the output stops {}", progress())),
        Status::Usage => (Code::UsageText, "nccl-tests printed its usage and ran nothing".to_owned()),
        Status::NcclFailure => (Code::NcclFailure, format!("NCCL failed {}", progress())),
        Status::CudaFailure => (Code::CudaFailure, format!("CUDA failed {}", progress())),
        Status::TestFailure => (Code::TestFailure, format!("nccl-tests failed {}", progress())),
        Status::Timeout => (Code::Timeout, format!("the launch timed out {}", progress())),
        Status::Cancelled => (Code::Cancelled, format!("the launch was cancelled {}", progress())),
    };
    let host = outcome.host.as_ref().map(|host| format!(" on {host}")).unwrap_or_default();
    let detail = outcome.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
    let location = Location::new(&launch.source.file, outcome.line.unwrap_or(0));
    Some(Finding::new(code, format!("{what}{host}{detail}")).of_launch(launch).at(&location).on_hosts(&outcome.host))
}

fn wrong_values(launch: &Launch) -> Option<Finding> {
    if !launch.has_wrong_values() {
        return None;
    }
    let rows = launch.rows().filter(|row| launch.wrong_in(row) > 0);
    let hint = match launch.collective {
        Some(Collective::Hypercube) => {
            "; hypercube_perf does so on healthy machines too, so consider `--skip hypercube`"
        }
        _ => "",
    };
    let (finding, line) = match rows.clone().map(|row| row.requested_bytes).minmax().into_option() {
        Some((min, max)) => {
            let message = format!("{} wrong values at {}{hint}", launch.wrong_values(), size::show_range(min, max));
            (Finding::new(Code::WrongValues, message).over(min, max), rows.map(|row| row.line).min())
        }
        None => {
            let message =
                format!("the footer counts {} failed checks{hint}", launch.outcome.out_of_bounds.unwrap_or(0));
            (Finding::new(Code::WrongValues, message), launch.outcome.line)
        }
    };
    Some(finding.of_launch(launch).at(&Location::new(&launch.source.file, line.unwrap_or(0))))
}

fn measured_something_else(launch: &Launch) -> Option<Finding> {
    let (hardware, outcome) = (&launch.hardware, &launch.outcome);
    let versions = launch.facts.iter().filter(|fact| fact.kind == FactKind::Nccl);
    Some(if let Some(copies) = outcome.copies {
        let message = format!(
            "{copies} separate runs of {} were started in place of one",
            words::count(hardware.ranks as usize, "rank")
        );
        Finding::new(Code::SeparateCopies, message)
    } else if let Some(asked) = outcome.ranks_asked.filter(|&asked| asked != hardware.gpus()) {
        Finding::new(Code::WrongRanks, format!("{asked} ranks were asked for, and {} ran", hardware.gpus()))
    } else if hardware.ranks < 2 {
        Finding::new(Code::OneRank, "only one rank ran, so nothing was communicated")
    } else if launch.rows().all(|row| row.size_bytes == 0) {
        Finding::new(Code::NothingMeasured, "the launch finished without moving any data")
    } else if versions.clone().count() > 1 {
        let each = versions.map(|fact| format!("{} on {}", fact.value, words::list(&fact.hosts)));
        Finding::new(Code::MixedVersions, format!("the ranks loaded NCCL {}", each.format("; ")))
    } else {
        return None;
    })
}

fn caveats(launch: &Launch) -> Vec<Finding> {
    let mut notes = Vec::new();
    if launch.settings.checked == Some(false) {
        notes.push(Finding::new(Code::NotChecked, "correctness was not checked (-c 0)").of_launch(launch));
    }
    if launch.collective.is_none() && !launch.tables.is_empty() {
        let finding = match launch.candidates.as_slice() {
            [] => Finding::new(
                Code::Inconsistent,
                format!("its bandwidths fit no collective on {} ranks", launch.hardware.ranks),
            ),
            candidates => {
                let message =
                    format!("the log does not name its collective, and may be {}", candidates.iter().format(" or "));
                Finding::new(Code::UnknownCollective, message).note_if(true)
            }
        };
        notes.push(finding.of_launch(launch));
    }
    let double_binary_depth = launch.hardware.binary_tree_depth();
    for fact in &launch.facts {
        let note = match fact.kind {
            FactKind::RingFault => Finding::new(Code::RingBroken, &fact.value),
            FactKind::TreeFault => Finding::new(Code::TreeBroken, &fact.value),
            FactKind::NodeTreeDepth if fact.numbers().any(|depth| depth > double_binary_depth) => {
                let (depth, nodes) = (&fact.value, launch.hardware.nodes);
                let message = format!(
                    "a tree is {depth} deep between {nodes} nodes, where a double binary tree is {double_binary_depth}"
                );
                Finding::new(Code::TreeDeep, message)
            }
            _ => continue,
        };
        notes.push(note.of_launch(launch).at(&fact.source));
    }
    notes
}

fn figures_fault(figures: &Figures) -> Option<Finding> {
    let (errors, out_of_bounds) = (figures.validation_errors, figures.out_of_bounds_values.unwrap_or(0));
    let unknown = Figures::NAMES
        .into_iter()
        .zip(figures.bandwidths())
        .filter(|(_, figure)| figure.is_none())
        .map(|(name, _)| name);
    let arguments = figures.benchmark_arguments;
    let has_arguments = arguments.gpus().and(arguments.min_bytes).and(arguments.max_bytes).is_some();
    let missing = unknown
        .chain(figures.out_of_bounds_values.is_none().then_some("out-of-bounds count"))
        .chain((!has_arguments).then_some("arguments"))
        .join(", ");
    let moved_nothing = figures.row_count == 0 || figures.bandwidths().contains(&Some(0.0));
    // On one rank these three show large bandwidths. A summary does not say how many processes there were.
    let may_be_alone = arguments.gpus() == Some(1) && (moved_nothing || figures.collective.bus_factor(1) > 0.0);
    Some(if errors > 0 || out_of_bounds > 0 {
        Finding::new(Code::WrongValues, format!("{errors} validation errors and {out_of_bounds} values out of bounds"))
    } else if !missing.is_empty() {
        Finding::new(Code::MissingFigure, format!("the summary gives no {missing}"))
    } else if may_be_alone {
        Finding::new(Code::OneRank, "the summary shows one GPU, and nothing shows that other ranks took part")
    } else if moved_nothing {
        Finding::new(Code::NothingMeasured, "the summary has no rows, or no bandwidth")
    } else {
        return None;
    })
}
