//! Verdicts, and the finding codes that lead to them. Both are part of the public interface.

use schemars::JsonSchema;
use serde::Serialize;
use strum::{Display, VariantArray};

/// In rising order of precedence: when several apply, the greatest stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Pass,
    #[default]
    NoVerdict,
    Regression,
    Invalid,
    Broken,
}

impl Verdict {
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Pass => 0,
            Self::Regression => 1,
            Self::Invalid => 2,
            Self::NoVerdict => 3,
            Self::Broken => 4,
        }
    }
}

/// The JUnit case that a finding belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display)]
#[strum(serialize_all = "lowercase")]
pub enum Check {
    Correctness,
    Coverage,
    Speed,
    Stability,
    Setup,
}

macro_rules! codes {
    ($($name:ident: $verdict:ident, $check:ident, $meaning:literal, $remedy:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Display, VariantArray)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum Code {
            $(#[doc = $meaning] $name,)*
        }

        impl Code {
            pub const ALL: &[Self] = Self::VARIANTS;

            /// The verdict that it gives as an error. A code that is always a note gives `Pass`.
            pub fn verdict(self) -> Verdict {
                match self { $(Self::$name => Verdict::$verdict,)* }
            }

            pub fn check(self) -> Check {
                match self { $(Self::$name => Check::$check,)* }
            }

            pub fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning,)* }
            }

            pub fn remedy(self) -> &'static str {
                match self { $(Self::$name => $remedy,)* }
            }
        }
    };
}

codes! {
    WrongValues: Broken, Correctness, "The collective gave wrong results.",
        "Do not ship this build. Try the previous NCCL and `NCCL_PROTO=^LL128`, and look for Xid errors in `dmesg`.";
    NcclFailure: Broken, Correctness, "An NCCL call failed.",
        "Rerun with `NCCL_DEBUG=INFO` and read the first WARN; the network or a dead peer is the usual cause.";
    CudaFailure: Broken, Correctness, "A CUDA call failed.",
        "Check the host's driver, free GPU memory and `nvidia-smi -q -d ECC`.";
    TestFailure: Broken, Correctness, "nccl-tests gave up for a reason of its own.",
        "Read the log at that line, and check the flags against the GPUs present.";
    Timeout: Broken, Correctness, "The launch hung or ran out of time.",
        "Check the fabric and peer access (ACS, IOMMU). Raise `--timeout` or `-T` if the sweep is only long.";
    Cancelled: Broken, Correctness, "The run was interrupted.", "Run it again.";
    StoppedEarly: Broken, Correctness, "The output ends before its footer.",
        "Look in the job's own log for a crash, a hang or a time limit, and check that the whole file was copied.";
    UsageText: Broken, Correctness, "nccl-tests printed its usage and ran nothing, though it exits with 0.",
        "Remove the flag that this build does not know, or build a newer nccl-tests.";
    SummaryFailed: Broken, Correctness, "The summary's status is FAIL.", "Validate the logs that it was made from.";

    BadUsage: Invalid, Setup, "The options cannot be carried out.", "See `--help`.";
    Unwritable: Invalid, Setup, "A file could not be written.", "Check the path, its permissions and the free space.";
    Unreadable: Invalid, Correctness, "An input could not be read.", "Check the path, and that the file is whole.";
    NoResults: Invalid, Correctness, "An input holds no results.",
        "Give nccl-tests output, a summary, or a folder or archive of them.";
    OverLimit: Invalid, Correctness, "An input is past a stated limit.", "Split it, or leave out what is not a result.";
    SchemaViolation: Invalid, Correctness, "A document breaks its schema.",
        "Mend the place named; `nccl-gate schema show NAME` prints the schema.";
    UnknownSchema: Invalid, Correctness, "A document's version is of a line that this release does not know.",
        "Use a newer nccl-gate.";
    Inconsistent: Invalid, Correctness, "A result contradicts itself.",
        "Use the output as it was written, with no rows or rank lines removed or edited.";
    ChecksumMismatch: Invalid, Correctness, "A file differs from its entry in SHA256SUMS.", "Fetch the package again.";
    ManifestMismatch: Invalid, Correctness, "A manifest and the logs beside it disagree.",
        "Give the folder that holds the manifest and all of its logs, named `NN_*`.";
    BadPlan: Invalid, Setup, "A plan or stored sweep is malformed, or asks for something that is not allowed.",
        "Use only `*_perf` binaries, their own flags and tuning variables.";
    BadPolicy: Invalid, Setup, "The policy file is malformed.", "Mend the place named; see `schema show policy`.";
    BaselineExists: Invalid, Setup, "A baseline of that name exists.", "Use `baseline add`, or pass `--replace`.";

    Slower: Regression, Speed, "Bandwidth fell by more than the limit.",
        "Look at what changed. If the cost is accepted, add a waiver or run `baseline save --replace`.";
    BelowFloor: Regression, Speed, "Bus bandwidth is under the policy's floor.", "Mend the machine, or lower the floor.";
    AboveCeiling: Regression, Speed, "A time is over the policy's ceiling.", "Mend the machine, or raise the ceiling.";
    UnstableSpread: Regression, Stability, "Repeated timings spread over the threshold and well beyond the baseline's.",
        "Look for other work on the GPUs or fabric, throttling and CPU binding; `stability` shows each size.";
    UnstableSpikes: Regression, Stability, "Timings spike more often than the baseline's.",
        "Look for other work on the hosts, and bind ranks to NUMA nodes.";
    UnstableLaunches: Regression, Stability, "Launches split into fast and slow.",
        "Compare the hosts, routes and debug logs of a fast launch and a slow one.";
    SocketFallback: Regression, Setup, "A run between nodes fell back from RDMA to sockets.",
        "Check that the host's job can open the RDMA devices and load the network plugin.";
    NvlinkLost: Regression, Setup, "The machine has fewer NVLinks than its baseline.",
        "Check `nvidia-smi nvlink -s` and the fabric manager, then reset or drain the node.";
    RequirementUnmet: Regression, Setup, "A fact differs from what the policy requires.", "Mend the host, or the policy.";
    SlowNode: Regression, Speed, "A node is slower than its peers.", "Drain it, and check its links, clocks and NICs.";
    SlowLink: Regression, Speed, "Some nodes are slow together, and no one of them is shown to be at fault.",
        "Check the cables and switch ports between them, and pair each with another node.";
    SplitFabric: Regression, Speed, "Nodes are fast within islands and slow between them.",
        "Check the links and routing between the islands' switches. Draining nodes will not help.";
    Step: Regression, Speed, "Bandwidth fell at one run and has stayed down.",
        "Look at what changed at that run. Once it is accepted, pass a later run to `--since`.";
    Creep: Regression, Speed, "Bandwidth has sunk slowly over many runs.",
        "Check cooling, clocks and link errors. Once it is accepted, pass a later run to `--since`.";

    NoBaseline: NoVerdict, Setup, "No single baseline fits.",
        "Record one with `baseline save`, name one with `--baseline`, or pass `--no-baseline`.";
    OtherHardware: NoVerdict, Setup, "The two sides ran on different hardware.", "Use this machine's own baseline.";
    MixedHardware: NoVerdict, Setup, "One side holds several kinds of hardware.", "Keep each kind apart.";
    OtherSettings: NoVerdict, Coverage, "Launches differ in a setting that changes what is timed.",
        "Use the same flags for all of them.";
    MixedVersions: NoVerdict, Coverage, "One side loaded several NCCL versions.",
        "Remove leftover logs, and check the library path on every host.";
    WrongLibrary: NoVerdict, Setup, "The NCCL that was loaded is not the one meant, or is unknown.",
        "Check `ldd` and `LD_LIBRARY_PATH`. Before 2.17.4, nccl-tests shows the version only with `NCCL_DEBUG=VERSION`.";
    MissingSeries: NoVerdict, Coverage, "Something that was expected was not measured.",
        "Run it, or leave it out with `--skip`. Against a baseline, `--partial` accepts the gap.";
    MissingSizes: NoVerdict, Coverage, "Some of the expected sizes were not measured.",
        "Sweep the whole range. Against a baseline, `--partial` accepts the gap.";
    NotInBaseline: NoVerdict, Coverage, "Something was measured that the baseline does not hold.",
        "Record it with `baseline add`, or pass `--partial`, `--only` or `--skip`.";
    MissingFigure: NoVerdict, Coverage, "A summary lacks a figure or its arguments.", "Validate the logs instead.";
    NothingMeasured: NoVerdict, Coverage, "There is no measurement to judge.",
        "Check `--only` and `--skip`, and that the sizes fit in GPU memory.";
    OneRank: NoVerdict, Coverage, "A single rank ran, so nothing was communicated.",
        "Use `-g 2` or more, or a launcher with nccl-tests built with `MPI=1`.";
    SeparateCopies: NoVerdict, Coverage, "Several copies of the binary ran, each on its own.",
        "Build nccl-tests with `MPI=1`, and match srun's `--mpi` to the MPI library.";
    WrongRanks: NoVerdict, Coverage, "The ranks that ran are not the ranks asked for.",
        "Build nccl-tests with `MPI=1`, and check the launcher's task count.";
    UnknownCollective: NoVerdict, Coverage, "An old log fits more than one collective.", "Name it with `--collective`.";
    TooNoisy: NoVerdict, Speed, "Launches disagree too much to judge.",
        "Measure again on a quiet machine, with at least three launches.";
    StabilityNotJudged: NoVerdict, Stability, "The policy requires stability, and there are too few samples.",
        "Run with `-N 5`, or with `-I 1`.";
    RequirementUnknown: NoVerdict, Setup, "The input does not show something that the policy requires.",
        "For a fact, include the output of `NCCL_DEBUG=INFO`. For a floor or ceiling, give logs that cover its sizes.";
    TooFewToCompare: NoVerdict, Coverage, "A fleet or history has too few members.",
        "Give at least two nodes, or six runs, of the same series.";

    Faster: Pass, Speed, "Bandwidth rose by more than the limit.", "Save a new baseline to keep the gain guarded.";
    SlowLaunch: Pass, Stability, "A lone slow launch was set aside.", "If it recurs, look for other work on the fabric.";
    BaselineLaunch: Pass, Coverage, "The baseline's own launches lay among the new ones.",
        "Judge each run from a folder of its own.";
    BadNight: Pass, Speed, "One run in a history was slow.", "Nothing, unless it recurs.";
    Changed: Pass, Setup, "Software, wiring or a variable differs from the baseline's.", "Check that it is meant.";
    WinnerChanged: Pass, Speed, "Another variant is now the fastest.", "Review any variable that pins the old winner.";
    NotCompared: Pass, Coverage, "Something is known on one side only.", "Record a baseline that covers it.";
    NotChecked: Pass, Correctness, "Correctness was not checked.", "Run without `-c 0`.";
    NoFooter: Pass, Correctness, "The format has no footer, so only a baseline can show that the file is whole.",
        "Compare it with a baseline, or use the text log.";
    NotOffered: Pass, Coverage, "NCCL does not offer the combination, so it was skipped.", "Leave it out of the plan.";
    FileAbsent: Pass, Correctness, "SHA256SUMS lists files that are not there.", "Fetch them if they hold results.";
    RingBroken: Pass, Setup, "A ring that NCCL logged is not one cycle.", "Check any topology or graph file in use.";
    TreeBroken: Pass, Setup, "A tree that NCCL logged is not one connected tree.",
        "Check any topology or graph file in use.";
    TreeDeep: Pass, Setup, "A tree is deeper between nodes than a double binary tree.",
        "Check any topology or graph file in use.";
    WaiverExpired: Pass, Setup, "A waiver is past its date and no longer applies.", "Remove or renew it.";
    PolicyUnused: Pass, Setup, "A waiver, floor or ceiling matched nothing.", "Remove it, or mend its scope.";
}
