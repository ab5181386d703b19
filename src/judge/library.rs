//! Whether the NCCL that was loaded is the one meant.

use itertools::Itertools;
use semver::{Version, VersionReq};

use crate::model::{Code, Evidence, Finding, Software};

/// An unknown version meets no requirement.
pub fn unexpected(evidence: &Evidence, expected: &VersionReq) -> Vec<Finding> {
    let of_launches = evidence.measurements().map(|launch| (launch.software.nccl.clone(), &launch.source.file));
    let of_summaries = evidence.summaries.iter().flat_map(|summary| {
        let versions = summary.collectives.iter().map(|figures| figures.nccl_version.as_deref());
        versions.map(|version| (version.and_then(Software::release), &summary.file))
    });
    let wrong =
        of_launches.chain(of_summaries).filter(|(version, _)| !version.as_ref().is_some_and(|v| expected.matches(v)));
    let finding = |(version, file): (Option<Version>, _)| {
        let loaded =
            version.map_or("the version loaded is unknown".to_owned(), |version| format!("{version} was loaded"));
        Finding::new(Code::WrongLibrary, format!("NCCL {expected} was expected, and {loaded}")).in_file(file)
    };
    wrong.map(finding).collect()
}

/// Whether the output shows that the old and the new side each loaded the library in its own folder.
pub fn library_faults(sides: [&Evidence; 2], promised: [Option<Version>; 2], must_differ: bool) -> Vec<Finding> {
    let loaded =
        sides.map(|side| side.measurements().map(|launch| launch.software.nccl.as_ref()).unique().collect_vec());
    let mut problems = Vec::new();
    for (name, versions, promised) in itertools::izip!(["old", "new"], &loaded, &promised) {
        problems.extend(versions.iter().filter_map(|&version| match (version, promised) {
            (None, _) => Some(format!("the {name} side's output does not show which NCCL it loaded")),
            (Some(loaded), Some(promised)) if loaded != promised => {
                Some(format!("the {name} side loaded NCCL {loaded}, and its folder holds {promised}"))
            }
            _ => None,
        }));
    }
    let shared = loaded[0].iter().flatten().find(|version| must_differ && loaded[1].contains(&Some(version)));
    problems.extend(
        shared.map(|version| {
            format!("both sides loaded NCCL {version}; pass --same-version if two builds of it are meant")
        }),
    );
    problems.into_iter().map(|problem| Finding::new(Code::WrongLibrary, problem)).collect()
}
