//! Counts a launch once, though it is met as a copy, or as a log beside its own `-J` file or summary.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Cell, Fact, Figures, Launch};

impl Launch {
    /// Host and process id alone do not identify a launch, since containers repeat them.
    fn is_same_as(&self, other: &Self) -> bool {
        fn agree<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        let times =
            |launch: &'_ Self| launch.rows().flat_map(|row| row.cells).map(|cell| cell.time_us).collect::<Vec<_>>();
        let first = |launch: &Self| launch.rows().next().map(|row| row.cells.map(|cell| cell.time_us));
        let (a, b) = (&self.hardware, &other.hardware);
        agree(a.pid, b.pid)
            && match (first(self), first(other)) {
                (Some(x), Some(y)) => is_same_time(x[0], y[0]) && is_same_time(x[1], y[1]),
                (None, None) => {
                    (self.outcome.status, a.pid, &self.variant) == (other.outcome.status, b.pid, &other.variant)
                }
                _ => false,
            }
            && agree(a.hosts.first(), b.hosts.first())
            && agree(self.collective, other.collective)
            && agree(self.software.nccl.as_ref(), other.software.nccl.as_ref())
            && (a.ranks, self.is_broken()) == (b.ranks, other.is_broken())
            && (a.hosts.is_empty() || b.hosts.is_empty() || a.hosts == b.hosts)
            && self.rows().count() == other.rows().count()
            && times(self).into_iter().zip(times(other)).all(|(x, y)| is_same_time(x, y))
    }

    /// Fills in what only the other record of this launch shows.
    fn absorb(&mut self, other: Self) {
        if self.collective.is_none() && other.collective.is_some() {
            (self.collective, self.candidates) = (other.collective, Vec::new());
        }
        if self.hardware.hosts.is_empty() {
            self.hardware = other.hardware;
        }
        if let Some(flags) = other.settings.flags.filter(|_| self.settings.flags.is_none()) {
            self.settings.learn(flags);
        }
        self.started = self.started.or(other.started);
        self.variant = self.variant.take().or(other.variant);
        self.software.nccl = self.software.nccl.take().or(other.software.nccl);
        self.software.nccl_headers = self.software.nccl_headers.take().or(other.software.nccl_headers);
        self.software.nccl_tests = self.software.nccl_tests.take().or(other.software.nccl_tests);
        self.facts = Fact::merged(self.facts.drain(..).chain(other.facts));
    }
}

/// Equal, or one is the other as a text log rounds it.
fn is_same_time(a: f64, b: f64) -> bool {
    let is_printed = |time: f64| (time * 100.0).round() / 100.0 == time;
    a == b || ((a - b).abs() <= Cell::time_rounding(a.max(b)) + 1e-6 && !(is_printed(a) && is_printed(b)))
}

/// Keeps the first record of each launch, in order.
pub fn without_duplicates(launches: impl IntoIterator<Item = Launch>) -> Vec<Launch> {
    let launches = launches.into_iter();
    let mut kept: Vec<Launch> = Vec::with_capacity(launches.size_hint().0);
    // The total time finds a launch's few possible twins without comparing every pair.
    let mut by_total: BTreeMap<(Option<u32>, u64), Vec<usize>> = BTreeMap::new();
    let mut pids = BTreeSet::new();
    for launch in launches {
        let times = launch.rows().flat_map(|row| &row.cells).map(|cell| cell.time_us.abs());
        let (total, rounding) = (times.clone().sum::<f64>() + 0.0, times.map(Cell::time_rounding).sum::<f64>());
        let (low, high) = ((total - rounding).max(0.0).to_bits(), (total + rounding).to_bits());
        let pid = launch.hardware.pid;
        let near =
            |pid| by_total.range((pid, low)..=(pid, high.max(low))).flat_map(|(_, indices)| indices.iter().copied());
        // rccl-tests' records name no process, so they may be the twin of any launch.
        let twins: Vec<usize> = match pid {
            Some(_) => near(pid).chain(near(None)).collect(),
            None => pids.iter().copied().flat_map(near).collect(),
        };
        match twins.into_iter().find(|&index| kept[index].is_same_as(&launch)) {
            Some(index) => kept[index].absorb(launch),
            None => {
                by_total.entry((pid, total.to_bits())).or_default().push(kept.len());
                pids.insert(pid);
                kept.push(launch);
            }
        }
    }
    kept
}

/// Whether a summary's entry only repeats a launch that is present with its rows.
pub fn is_repeated_by(figures: &Figures, launches: &[Launch]) -> bool {
    let same_collective = launches.iter().filter(|launch| launch.collective == Some(figures.collective));
    same_collective.filter_map(Figures::of).any(|own| own.agrees_with(figures))
}
