//! Lines that say why a launch failed. Only known messages are quoted, since a job's log can hold anything.

use crate::model::{Status, words};

pub struct Trouble<'a> {
    pub status: Status,
    pub detail: Option<String>,
    /// It may have the last cell of a row stuck to its front.
    pub host: Option<&'a str>,
    /// Whether the line alone shows that nccl-tests ran.
    pub opens_a_launch: bool,
}

/// What launchers and the system say when they end a job, and what it means.
const ENDINGS: [(&str, &str); 8] = [
    ("DUE TO TIME LIMIT", "Slurm ended the job at its time limit"),
    ("CANCELLED AT", "Slurm cancelled the job"),
    ("Segmentation fault", "a process had a segmentation fault"),
    ("Bus error", "a process had a bus error, as when /dev/shm is too small"),
    ("Out Of Memory", "a process ran out of memory"),
    ("oom-kill", "a process ran out of memory"),
    ("exited on signal", "a process was killed by a signal"),
    ("exited with non-zero status", "a process failed"),
];

pub fn read(line: &str) -> Option<Trouble<'_>> {
    let found = |status, detail: &str, opens_a_launch| {
        Some(Trouble { status, detail: Some(detail.to_owned()), host: None, opens_a_launch })
    };
    if let Some((before, message)) = line.split_once(": Test ") {
        return test_failure(before.rsplit([' ', ':', ']']).next(), message);
    }
    match line.trim_ascii_end() {
        line if line.ends_with(']') && line.contains("[-t,--nthreads") => {
            found(Status::Usage, "it was given -h, or a flag that it does not know", true)
        }
        line if line.contains("Invalid number of GPUs: ") && !line.contains('%') => {
            found(Status::TestFailure, "more GPUs were asked for than the host has", true)
        }
        line if line.contains("is not a power of 2, skipping") => {
            found(Status::NotOffered, "it needs a number of ranks that is a power of two", false)
        }
        line => found(Status::StoppedEarly, ENDINGS.iter().find(|(mark, _)| line.contains(mark))?.1, false),
    }
}

/// Reads what follows `HOST: Test `.
fn test_failure<'a>(host: Option<&'a str>, message: &str) -> Option<Trouble<'a>> {
    const KINDS: [(&str, Status); 5] = [
        ("NCCL failure ", Status::NcclFailure),
        ("CUDA failure ", Status::CudaFailure),
        ("HIP failure ", Status::CudaFailure),
        ("timeout ", Status::Timeout),
        ("failure ", Status::TestFailure),
    ];
    let (rest, status) = KINDS.iter().find_map(|&(kind, status)| Some((message.strip_prefix(kind)?, status)))?;
    // Format strings mark nccl-tests' source.
    if rest.contains("%s") {
        return None;
    }
    let detail = match status {
        Status::Timeout => rest.split(['(', ')']).nth(1).map(|seconds| format!("the GPUs did not finish in {seconds}")),
        _ => rest.split_once('\'').map(|(_, text)| words::excerpt(text.trim_end_matches(['\'', ' ', '/']))),
    };
    let is_not_offered = rest.contains("o algorithm/protocol ");
    // A bare "Test failure" is one level of the stack under another message, or follows a failed footer.
    let is_cause = status != Status::TestFailure;
    let status = if is_not_offered { Status::NotOffered } else { status };
    Some(Trouble { status, detail, host: host.filter(|_| is_cause), opens_a_launch: is_cause })
}
