//! The measurements of a launch.

use compact_str::CompactString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::stats::Spread;

/// The rows for one data type, operation and root, in the order measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    #[serde(rename = "type")]
    #[schemars(with = "String")]
    pub datatype: CompactString,
    /// Null where the layout has no such column.
    #[schemars(with = "Option<String>")]
    pub redop: Option<CompactString>,
    /// Null where the layout has no such column, and -1 where the collective has no root.
    pub root: Option<i32>,
    pub rows: Vec<Row>,
    /// With `-I`: for each row, the spread of its iterations out of place and in place.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub iterations: Vec<[Option<Spread>; 2]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema, Display, IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Placement {
    OutOfPlace,
    InPlace,
}

impl Placement {
    /// In the order of every pair of cells or times.
    pub const BOTH: [Self; 2] = [Self::OutOfPlace, Self::InPlace];
}

/// Stored as `[requested_bytes, size_bytes, cycle, out_of_place, in_place]`. Cycles count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredRow", into = "StoredRow")]
pub struct Row {
    /// Rows match on this, since the printed size depends on the rank count and the nccl-tests version.
    pub requested_bytes: u64,
    pub size_bytes: u64,
    pub cycle: u32,
    /// Where the log has the row, or 0.
    pub line: u32,
    pub cells: [Cell; 2],
}

/// Stored as `[time_us, algbw_gbs, busbw_gbs, wrong]`. `wrong` is null where values were not counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "StoredCell", into = "StoredCell")]
pub struct Cell {
    pub time_us: f64,
    pub algbw_gbs: f64,
    pub busbw_gbs: f64,
    pub wrong: Option<u64>,
}

// Arrays keep a stored row on one short line, so that a baseline can be reviewed.
type StoredRow = (u64, u64, u32, Cell, Cell);
type StoredCell = (f64, f64, f64, Option<u64>);

impl From<StoredRow> for Row {
    fn from((requested_bytes, size_bytes, cycle, out_of_place, in_place): StoredRow) -> Self {
        Self { requested_bytes, size_bytes, cycle, line: 0, cells: [out_of_place, in_place] }
    }
}

impl From<Row> for StoredRow {
    fn from(row: Row) -> Self {
        (row.requested_bytes, row.size_bytes, row.cycle, row.cells[0], row.cells[1])
    }
}

impl From<StoredCell> for Cell {
    fn from((time_us, algbw_gbs, busbw_gbs, wrong): StoredCell) -> Self {
        Self { time_us, algbw_gbs, busbw_gbs, wrong }
    }
}

impl From<Cell> for StoredCell {
    fn from(cell: Cell) -> Self {
        (cell.time_us, cell.algbw_gbs, cell.busbw_gbs, cell.wrong)
    }
}

impl Cell {
    /// Half the last digit that any version of nccl-tests prints for this time.
    pub fn time_rounding(time_us: f64) -> f64 {
        match time_us {
            ..100.0 => 0.005,
            ..1e4 => 0.05,
            ..1e7 => 0.5,
            _ => 0.05 * time_us,
        }
    }

    /// The same for a bandwidth.
    pub fn bandwidth_rounding(gbs: f64) -> f64 {
        match gbs {
            ..1e3 => 0.005,
            ..1e4 => 0.05,
            ..1e6 => 0.5,
            _ => 0.5 * gbs,
        }
    }
}

impl Table {
    /// Adds a row to the last table, or to a new one when the type, operation or root has changed.
    pub fn append(tables: &mut Vec<Self>, heading: Self, row: Row, iterations: Option<[Option<Spread>; 2]>) {
        if !tables.last().is_some_and(|last| last.has_heading_of(&heading)) {
            tables.push(heading);
        }
        if let Some(table) = tables.last_mut() {
            table.rows.push(row);
            table.iterations.extend(iterations);
        }
    }

    pub fn has_heading_of(&self, other: &Self) -> bool {
        (&self.datatype, &self.redop, self.root) == (&other.datatype, &other.redop, other.root)
    }

    pub fn cycles(&self) -> u32 {
        self.rows.last().map_or(0, |row| row.cycle)
    }
}
