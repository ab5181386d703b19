//! One start of one test binary: the unit of evidence.

use std::collections::BTreeMap;

use itertools::Itertools;
use jiff::civil::DateTime;
use schemars::JsonSchema;
use semver::Version;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::{Collective, Command, Fact, Flags, Location, Row, SizeRange, Step, Table, TimingFlag, Variant, size};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Launch {
    pub source: Location,
    /// Null when the log does not tell; `candidates` then lists what it may be.
    pub collective: Option<Collective>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub candidates: Vec<Collective>,
    /// The date and time as the source gives it, without a zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub started: Option<DateTime>,
    pub hardware: Hardware,
    pub software: Software,
    pub settings: Settings,
    /// Null when the source does not show the environment.
    pub variant: Option<Variant>,
    pub outcome: Outcome,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub facts: Vec<Fact>,
    pub tables: Vec<Table>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Hardware {
    /// The GPU model; several are joined with " + ".
    pub gpu: Option<String>,
    /// Ranks in one communicator, or 0 when the launch ended before listing them.
    pub ranks: u32,
    /// Communicators that ran side by side: 1 unless `NCCL_TESTS_SPLIT` was set.
    pub groups: u32,
    pub nodes: u32,
    pub hosts: Vec<String>,
    /// The process of rank 0.
    pub pid: Option<u32>,
}

impl Hardware {
    pub fn gpus(&self) -> u32 {
        self.ranks.saturating_mul(self.groups)
    }

    /// The depth of a double binary tree over the nodes.
    pub fn binary_tree_depth(&self) -> u32 {
        self.nodes.checked_next_power_of_two().map_or(u32::BITS, u32::ilog2)
    }

    pub fn gpus_per_node(&self) -> u32 {
        self.gpus().div_ceil(self.nodes.max(1))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Software {
    /// The library that was loaded.
    pub nccl: Option<Version>,
    /// The NCCL headers that the binary was built against.
    pub nccl_headers: Option<Version>,
    pub nccl_tests: Option<String>,
}

impl Software {
    /// Reads NCCL's version code: 22703 is 2.27.3, and up to 2.8 it had four digits.
    pub fn decode(code: u64) -> Option<Version> {
        let major_unit = if code < 10_000 { 1000 } else { 10_000 };
        (code >= 1000).then(|| Version::new(code / major_unit, code % major_unit / 100, code % 100))
    }

    /// Reads the release from `2.21.5+cuda12.4` or `2.25.1-1`, whose suffixes would mislead semver.
    pub fn release(text: &str) -> Option<Version> {
        let numbers = text.trim().split(|c: char| !c.is_ascii_digit()).map_while(|number| number.parse().ok());
        numbers.take(3).collect_tuple().map(|(major, minor, patch)| Version::new(major, minor, patch))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    pub threads: Option<u32>,
    pub gpus_per_thread: Option<u32>,
    pub sizes: Option<SizeRange>,
    /// The largest size that fitted in memory, when that was below the largest requested.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory_cap: Option<u64>,
    pub warmups: Option<u32>,
    pub iterations: Option<u32>,
    /// Whether results were checked for wrong values.
    pub checked: Option<bool>,
    /// The settings that change what is timed, as far as they are known.
    pub timing: BTreeMap<TimingFlag, u64>,
    /// The command line, where a manifest or a `-J` file gives it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub flags: Option<Flags>,
}

impl Settings {
    pub fn swept(&self) -> Option<SizeRange> {
        Some(self.sizes?.capped(self.memory_cap))
    }

    /// Whether the time column holds the CPU's enqueue time (`-C 1`) and not the collective's.
    pub fn reports_cpu_time(&self) -> bool {
        self.timing.get(&TimingFlag::CpuTime).is_some_and(|&value| value != 0)
    }

    /// Takes in the command line. What the output itself showed stands.
    pub fn learn(&mut self, mut flags: Flags) {
        for (setting, value) in flags.timing() {
            self.timing.entry(setting).or_insert(value);
        }
        flags.retain(Flags::is_plain);
        self.flags = Some(flags);
    }
}

/// How a launch ended, as far as its output shows. Wrong values are in the rows and in `out_of_bounds`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    pub status: Status,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The host that reported the failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
    pub out_of_bounds: Option<u64>,
    pub average_busbw_gbs: Option<f64>,
    /// How many separate copies of the binary wrote into this output, when more than one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub copies: Option<u32>,
    /// The ranks that the launcher was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks_asked: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, Display, EnumString)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Status {
    Finished,
    NoFooter,
    NotOffered,
    Damaged,
    #[default]
    StoppedEarly,
    Usage,
    NcclFailure,
    CudaFailure,
    TestFailure,
    Timeout,
    Cancelled,
}

impl Status {
    /// Whether nothing shows that rows are missing.
    pub fn is_whole(self) -> bool {
        matches!(self, Self::Finished | Self::NoFooter)
    }
}

impl Launch {
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = &Row> + Clone {
        self.tables.iter().flat_map(|table| &table.rows)
    }

    pub fn wrong_in(&self, row: &Row) -> u64 {
        let checked = if self.collective.is_none_or(Collective::supports_in_place) { 2 } else { 1 };
        row.cells[..checked].iter().filter_map(|cell| cell.wrong).fold(0, u64::saturating_add)
    }

    pub fn wrong_values(&self) -> u64 {
        self.rows().map(|row| self.wrong_in(row)).fold(0, u64::saturating_add)
    }

    pub fn has_wrong_values(&self) -> bool {
        self.outcome.out_of_bounds.is_some_and(|count| count > 0) || self.wrong_values() > 0
    }

    pub fn is_broken(&self) -> bool {
        !(self.outcome.status.is_whole() || self.outcome.status == Status::NotOffered) || self.has_wrong_values()
    }

    /// Whether its times mean anything: it ran to the end, between ranks, with right results.
    pub fn is_measurement(&self) -> bool {
        self.outcome.status.is_whole() && self.hardware.ranks > 1 && !self.has_wrong_values()
    }

    /// The command that repeats this launch.
    pub fn command(&self) -> Option<Command> {
        let flags = self.settings.flags.clone().or_else(|| self.flags_shown())?;
        Some(Command { variant: self.variant.clone().unwrap_or_default(), collective: self.collective?, flags })
    }

    /// The flags that the output shows. Defaults are left out, since an older binary may lack their flags.
    fn flags_shown(&self) -> Option<Flags> {
        let (settings, sizes, mut flags) = (&self.settings, self.settings.sizes?, Flags::default());
        flags.set("-b", size::argument(sizes.min_bytes));
        flags.set("-e", size::argument(sizes.max_bytes));
        match sizes.step {
            Step::Factor(factor) => flags.set("-f", factor),
            Step::Bytes(bytes) => flags.set("-i", bytes),
        }
        let counts = [
            ("-t", settings.threads.filter(|&threads| threads != 1)),
            ("-g", settings.gpus_per_thread),
            ("-w", settings.warmups),
            ("-n", settings.iterations),
            ("-N", self.tables.first().map(Table::cycles).filter(|&cycles| cycles > 1)),
            ("-c", (settings.checked == Some(false)).then_some(0)),
            ("-I", self.tables.iter().any(|table| !table.iterations.is_empty()).then_some(1)),
        ];
        counts.into_iter().filter_map(|(flag, count)| Some((flag, count?))).for_each(|(flag, n)| flags.set(flag, n));
        for (setting, &value) in &settings.timing {
            let (flag, default) = setting.spelling();
            if value != default {
                flags.set(flag, value);
            }
        }
        let mut choose = |flag, usual: &[&str], all: &str, of: fn(&Table) -> Option<String>| match self
            .tables
            .iter()
            .filter_map(of)
            .dedup()
            .at_most_one()
        {
            Ok(Some(value)) if !usual.contains(&value.as_str()) => flags.set(flag, value),
            Ok(_) => {}
            Err(_) => flags.set(flag, all),
        };
        choose("-d", &["float"], "all", |table| Some(table.datatype.to_string()));
        choose("-o", &["sum", "none", ""], "all", |table| table.redop.as_ref().map(ToString::to_string));
        choose("-r", &["0", "-1"], "-1", |table| table.root.map(|root| root.to_string()));
        Some(flags)
    }
}
