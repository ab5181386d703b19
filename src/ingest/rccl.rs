//! The JSON Lines and CSV of rccl-tests: a record for each placement, with no header or footer around them.

use compact_str::CompactString;
use serde::Deserialize;

use super::content::Fresh;
use crate::limits;
use crate::model::{Cell, Code, Collective, Finding, Hardware, Launch, Location, Refusal, Result, Row, Status, Table};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    #[serde(alias = "collective")]
    name: Collective,
    nodes: Option<u32>,
    /// Processes. A build without MPI has only `gpus`.
    ranks: Option<u32>,
    #[serde(alias = "gpusperrank", alias = "gpus")]
    gpus_per_rank: u32,
    size: u64,
    #[serde(rename = "type")]
    datatype: CompactString,
    redop: CompactString,
    #[serde(alias = "inplace")]
    in_place: u8,
    time: f64,
    #[serde(alias = "algbw")]
    alg_bw: f64,
    #[serde(alias = "busbw")]
    bus_bw: f64,
    #[serde(alias = "#wrong")]
    wrong: CompactString,
}

pub fn is_csv(head: &[u8]) -> bool {
    let header = head.trim_ascii_start().split(|&b| b == b'\n').next().unwrap_or_default();
    let names =
        || header.split(|&b| b == b',').map(|name| name.trim_ascii().strip_prefix(b"\"").unwrap_or(name.trim_ascii()));
    ["collective", "inplace", "busbw"].iter().all(|wanted| names().any(|name| name.starts_with(wanted.as_bytes())))
}

pub fn read_csv(file: &str, text: &str) -> Result<Vec<Fresh>> {
    let mut reader = csv::ReaderBuilder::new().flexible(true).trim(csv::Trim::All).from_reader(text.as_bytes());
    let named = reader.headers().map_err(|error| unreadable(file, error))?.clone();
    // Under MPI, each row has a `nodes` cell that the header does not name.
    let with_nodes: csv::StringRecord = (named.iter().filter(|name| !name.is_empty()))
        .flat_map(|name| [Some(name), (name == "collective").then_some("nodes")].into_iter().flatten())
        .collect();
    let rows = reader.records().filter(|row| row.as_ref().map_or(true, |row| row.iter().any(|cell| !cell.is_empty())));
    let record = |row: csv::Result<csv::StringRecord>| {
        let row = row?;
        let line = row.position().map_or(0, |position| position.line() as u32);
        Ok((line, row.deserialize(Some(if row.len() == with_nodes.len() { &with_nodes } else { &named }))?))
    };
    launches(file, rows.map(record).collect::<csv::Result<_>>().map_err(|error| unreadable(file, error))?)
}

/// Newer versions wrap the records in an array.
pub fn read_json(file: &str, text: &str) -> Result<Vec<Fresh>> {
    let records: serde_json::Result<Vec<Record>> = match text.trim_start().starts_with('[') {
        true => serde_json::from_str(text),
        false => serde_json::Deserializer::from_str(text).into_iter().collect(),
    };
    let is_one_a_line = |records: &[Record]| text.lines().count() == records.len();
    let records = records.map_err(|error| unreadable(file, error))?;
    let lines = (1..).map({
        let scale = u32::from(is_one_a_line(&records));
        move |line| line * scale
    });
    launches(file, lines.zip(records).collect())
}

fn unreadable(file: &str, error: impl std::fmt::Display) -> Refusal {
    Finding::new(Code::Unreadable, format!("is not whole rccl-tests output: {error}")).in_file(file).into()
}

fn launches(file: &str, records: Vec<(u32, Record)>) -> Result<Vec<Fresh>> {
    limits::ROWS.check(records.len() as u64 / 2).map_err(|error| Finding::unreadable(file, &error))?;
    let same_launch = |a: &Record, b: &Record| (a.name, a.shape()) == (b.name, b.shape());
    Ok(records.chunk_by(|(_, a), (_, b)| same_launch(a, b)).map(|records| launch(file, records).into()).collect())
}

fn launch(file: &str, records: &[(u32, Record)]) -> Launch {
    let (line, first) = &records[0];
    let (nodes, ranks) = first.shape();
    let mut launch = Launch { source: Location::new(file, *line), collective: Some(first.name), ..Launch::default() };
    launch.hardware = Hardware { ranks, nodes, groups: 1, ..Hardware::default() };
    launch.settings.checked = Some(records.iter().any(|(_, record)| record.wrong != "N/A"));
    launch.outcome.status = Status::NoFooter;
    // rccl-tests can be told to time one placement only, which then stands for both.
    let has_both = records.iter().any(|(_, record)| record.in_place != first.in_place);
    for pair in records.chunks(if has_both { 2 } else { 1 }) {
        let ((line, a), (_, b)) = (&pair[0], &pair[pair.len() - 1]);
        let is_pair = !has_both || (a.in_place, b.in_place, a.size) == (0, 1, b.size);
        let Some((out_of_place, in_place)) = a.cell().zip(b.cell()).filter(|_| is_pair) else {
            let is_cut = pair.len() == 1 && has_both;
            launch.outcome.status = if is_cut { Status::StoppedEarly } else { Status::Damaged };
            launch.outcome.detail = Some("this record lacks its other placement, or a finite figure".to_owned());
            launch.outcome.line = Some(*line).filter(|&line| line > 0);
            break;
        };
        let heading = Table { datatype: a.datatype.clone(), redop: Some(a.redop.clone()), ..Table::default() };
        let row = Row { size_bytes: a.size, line: *line, cells: [out_of_place, in_place], ..Row::default() };
        Table::append(&mut launch.tables, heading, row, None);
    }
    launch
}

impl Record {
    /// Nodes and ranks.
    fn shape(&self) -> (u32, u32) {
        (self.nodes.unwrap_or(1), self.ranks.unwrap_or(1).saturating_mul(self.gpus_per_rank))
    }

    fn cell(&self) -> Option<Cell> {
        let wrong = if self.wrong == "N/A" { None } else { Some(self.wrong.parse().ok()?) };
        let is_finite = [self.time, self.alg_bw, self.bus_bw].iter().all(|figure| figure.is_finite());
        is_finite.then_some(Cell { time_us: self.time, algbw_gbs: self.alg_bw, busbw_gbs: self.bus_bw, wrong })
    }
}
