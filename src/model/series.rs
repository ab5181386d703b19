//! Launches that measure the same thing.

use std::collections::BTreeMap;
use std::fmt;

use compact_str::CompactString;

use super::{Cell, Collective, Launch, Row, Table, Variant};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeriesKey {
    pub collective: Collective,
    pub ranks: u32,
    pub groups: u32,
    pub nodes: u32,
    pub datatype: CompactString,
    /// Present only where the collective uses it, since layouts differ in what they print otherwise.
    pub redop: Option<CompactString>,
    pub root: Option<i32>,
    pub variant: Variant,
}

impl SeriesKey {
    fn of(launch: &Launch, table: &Table) -> Option<Self> {
        let collective = launch.collective?;
        Some(Self {
            collective,
            ranks: launch.hardware.ranks,
            groups: launch.hardware.groups,
            nodes: launch.hardware.nodes,
            datatype: table.datatype.strip_prefix("fp8_").map_or(table.datatype.clone(), |f| format!("f8{f}").into()),
            redop: table.redop.clone().filter(|_| collective.reduces()),
            root: collective.has_root().then(|| table.root.unwrap_or(0)),
            variant: launch.variant.clone().unwrap_or_default(),
        })
    }

    pub fn without_variant(&self) -> Self {
        Self { variant: Variant::default(), ..self.clone() }
    }

    /// What sets the series apart from others of its collective; an entry is empty where it does not apply.
    pub fn qualifiers(&self) -> [String; 6] {
        let groups = if self.groups > 1 { format!("{} groups of ", self.groups) } else { String::new() };
        [
            self.datatype.to_string(),
            self.redop.as_deref().unwrap_or_default().to_owned(),
            self.root.map(|root| format!("root {root}")).unwrap_or_default(),
            format!("{groups}{} ranks", self.ranks),
            if self.nodes > 1 { format!("on {} nodes", self.nodes) } else { String::new() },
            self.variant.to_string(),
        ]
    }
}

/// The full name, which holds no measured value and so is the same in every report.
impl fmt::Display for SeriesKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.collective)?;
        self.qualifiers().iter().filter(|part| !part.is_empty()).try_for_each(|part| write!(f, " {part}"))
    }
}

/// One launch's part in a series.
#[derive(Clone, Copy, Debug)]
pub struct Measurement<'a> {
    pub launch: &'a Launch,
    pub table: &'a Table,
}

impl Measurement<'_> {
    /// The times of a row, or `None` when it moved no data.
    pub fn times(&self, row: &Row, reports_cpu_time: bool) -> Option<[f64; 2]> {
        // Under `-C 1` only the bandwidth reflects the GPUs. The collective took at least as long as both imply.
        let implied =
            |cell: Cell| row.size_bytes as f64 / 1e3 / (cell.algbw_gbs + Cell::bandwidth_rounding(cell.algbw_gbs));
        let times = row.cells.map(|cell| if reports_cpu_time { cell.time_us.max(implied(cell)) } else { cell.time_us });
        (row.size_bytes > 0 && times.iter().all(|&time| time > 0.0)).then_some(times)
    }

    /// Each requested size with its times, for every cycle, in the order measured.
    pub fn timings(&self) -> impl Iterator<Item = (u64, [f64; 2])> {
        let reports_cpu_time = self.launch.settings.reports_cpu_time();
        self.table.rows.iter().filter_map(move |row| Some((row.requested_bytes, self.times(row, reports_cpu_time)?)))
    }
}

#[derive(Clone, Debug)]
pub struct Series<'a> {
    pub key: SeriesKey,
    pub measurements: Vec<Measurement<'a>>,
}

impl<'a> Series<'a> {
    /// Sorts launches into series, keeping their order within each.
    pub fn group(launches: impl IntoIterator<Item = &'a Launch>) -> Vec<Self> {
        let mut groups: BTreeMap<SeriesKey, Vec<Measurement>> = BTreeMap::new();
        for launch in launches {
            let measurements = launch.tables.iter().map(|table| Measurement { launch, table });
            for measurement in measurements.filter(|measurement| measurement.timings().next().is_some()) {
                if let Some(key) = SeriesKey::of(launch, measurement.table) {
                    groups.entry(key).or_default().push(measurement);
                }
            }
        }
        groups.into_iter().map(|(key, measurements)| Self { key, measurements }).collect()
    }

    pub fn launches(&self) -> impl Iterator<Item = &'a Launch> + Clone {
        self.measurements.iter().map(|measurement| measurement.launch)
    }

    /// The times at each size, from every cycle of every launch.
    pub fn pooled_times(&self) -> BTreeMap<u64, Vec<[f64; 2]>> {
        let mut by_size: BTreeMap<u64, Vec<[f64; 2]>> = BTreeMap::new();
        for (size, times) in self.measurements.iter().flat_map(Measurement::timings) {
            by_size.entry(size).or_default().push(times);
        }
        by_size
    }

    /// Bus bandwidth in GB/s. It is derived from the time, since the printed figure is 0.00 at small sizes.
    pub fn busbw(&self, size_bytes: u64, time_us: f64) -> f64 {
        size_bytes as f64 / time_us / 1e3 * self.key.collective.bus_factor(self.key.ranks)
    }
}
