//! Takes whatever was read through every judge and every report, none of which may panic.

use nccl_gate::baseline::{self, Reference};
use nccl_gate::judge::{self, Against, Run, Terms};
use nccl_gate::model::Verdict;
use nccl_gate::schema::{Summary, SummaryVersion, to_json};
use nccl_gate::{ingest, report};

/// `start` steers the bytes to one reader.
pub fn exercise(start: &str, bytes: &[u8]) {
    let evidence = ingest::read_bytes("input", &[start.as_bytes(), bytes].concat());
    let (reference, terms) = (Reference::of_results("input", evidence.clone()), Terms::default());
    let runs = [Run { name: "input".to_owned(), files: vec!["input".to_owned()] }];
    let against_itself = judge::validate(&evidence, Against::Baseline(&reference), &terms);
    for report in [against_itself, judge::fleet(&evidence, &terms), judge::history(&evidence, &runs, 0, &terms)] {
        for render in [report::terminal, report::junit, report::json, report::markdown, report::html] {
            render(&report);
        }
    }
    baseline::describe(&reference);
    let _ = judge::spreads(&evidence, None);

    // What `ingest` writes must open again, with the same verdict.
    let verdict = Verdict::of(&evidence.findings);
    if evidence.findings.iter().all(|finding| finding.verdict() != Verdict::Invalid) && evidence.summaries.is_empty() {
        let summary = to_json(&Summary::new(evidence, "id", SummaryVersion::Launches).expect("1.0.0 holds anything"));
        let again = ingest::read_bytes("summary", summary.as_bytes());
        assert_eq!(Verdict::of(&again.findings), verdict, "{:?}", again.findings);
    }
}
