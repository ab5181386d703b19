//! Holds a finished launch against itself: rows against the header, bandwidth against time, footer against rows.

use crate::model::{Cell, Code, Collective, Finding, Launch, Location, Placement, Row, size, stats};

/// nccl-tests rounds each rank's share down to this many bytes.
const SHARE_BYTES: u64 = 16;
/// The footer has six significant digits.
const FOOTER_ROUNDING: f64 = 1e-5;

/// The first contradiction. Later ones usually follow from it.
pub fn check(launch: &Launch) -> Option<Finding> {
    let at_row = |row: &Row, message| (Some(row.line), message);
    let (line, message) = (launch.rows().find_map(|row| Some(at_row(row, size_fault(launch, row)?))))
        .or_else(|| count_fault(launch).map(|message| (launch.outcome.line, message)))
        .or_else(|| launch.rows().find_map(|row| Some(at_row(row, time_fault(row)?))))
        .or_else(|| launch.rows().find_map(|row| Some(at_row(row, bandwidth_fault(launch, launch.collective?, row)?))))
        .or_else(|| footer_fault(launch).map(|message| (launch.outcome.line, message)))?;
    let location = Location::new(&launch.source.file, line.unwrap_or(0));
    Some(Finding::new(Code::Inconsistent, message).of_launch(launch).at(&location))
}

/// A printed size is below the requested one by less than this.
pub fn size_rounding(launch: &Launch) -> u64 {
    SHARE_BYTES * u64::from(launch.hardware.ranks.max(1))
}

fn size_fault(launch: &Launch, row: &Row) -> Option<String> {
    let shortfall = row.requested_bytes.checked_sub(row.size_bytes);
    // hypercube once rounded to four elements, and alltoallv prints its busiest rank's traffic.
    let fits = shortfall.is_some_and(|bytes| bytes < 2 * size_rounding(launch))
        || launch.collective == Some(Collective::Alltoallv);
    (!fits).then(|| {
        let (found, expected) = (row.size_bytes, row.requested_bytes);
        format!("this row has {found} bytes where the header's range calls for {expected}; a row is lost or changed")
    })
}

fn count_fault(launch: &Launch) -> Option<String> {
    let sizes = launch.settings.swept()?;
    let longest = launch.tables.iter().map(|table| table.rows.len() as u64).max()?;
    let is_whole = |rows: u64| rows.is_multiple_of(sizes.count()) && longest.is_multiple_of(rows);
    let rows = launch.tables.iter().map(|table| table.rows.len() as u64).find(|&rows| !is_whole(rows))?;
    let range = size::show_range(sizes.min_bytes, sizes.max_bytes);
    Some(format!("the table has {rows} rows, which is no whole number of sweeps over {range}"))
}

fn time_fault(row: &Row) -> Option<String> {
    let time =
        row.cells.iter().map(|cell| cell.time_us).find(|&time| time < 0.0 || (time == 0.0 && row.size_bytes > 0))?;
    Some(format!("this row has a time of {time} us"))
}

pub fn bandwidth_fault(launch: &Launch, collective: Collective, row: &Row) -> Option<String> {
    if row.size_bytes == 0 {
        return None;
    }
    let factor = collective.bus_factor(launch.hardware.ranks);
    let fault = |(cell, placement): (&Cell, Placement)| {
        let plain = row.size_bytes as f64 / 1e3 / cell.time_us;
        let time_share =
            Cell::time_rounding(cell.time_us) / (cell.time_us - Cell::time_rounding(cell.time_us)).max(1e-9);
        let fits = |printed: f64, exact: f64| {
            (printed - exact).abs() <= Cell::bandwidth_rounding(printed) + exact * time_share + 1e-9
        };
        // hypercube prints the bus figure in both columns, as did all_gather and reduce_scatter before 2.9.
        let has_bus_form =
            matches!(collective, Collective::Hypercube | Collective::AllGather | Collective::ReduceScatter);
        let algbw_fits = fits(cell.algbw_gbs, plain) || (has_bus_form && fits(cell.algbw_gbs, plain * factor));
        let all_fit = (algbw_fits && fits(cell.busbw_gbs, plain * factor)) || launch.settings.reports_cpu_time();
        (!all_fit).then(|| {
            format!(
                "{} bytes in {} us {placement} on {} ranks is an algbw of {plain:.2} and a busbw of {:.2} GB/s, but the row says {} and {}",
                row.size_bytes, cell.time_us, launch.hardware.ranks, plain * factor, cell.algbw_gbs, cell.busbw_gbs,
            )
        })
    };
    row.cells.iter().zip(Placement::BOTH).find_map(fault)
}

fn footer_fault(launch: &Launch) -> Option<String> {
    launch.rows().next()?;
    let bandwidths = launch.rows().flat_map(|row| &row.cells).map(|cell| cell.busbw_gbs);
    let (mean, rounding) = (stats::mean(bandwidths.clone()), stats::mean(bandwidths.map(Cell::bandwidth_rounding)));
    let average = launch.outcome.average_busbw_gbs?;
    ((average - mean).abs() > rounding + mean * FOOTER_ROUNDING)
        .then(|| format!("the footer's average is {average} GB/s, but the rows' is {mean:.3}"))
}
