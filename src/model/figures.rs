//! A collective reduced to its average and peaks, as summaries hold it.

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Collective, Launch, stats};

/// The figures of one summary that came without rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FigureSet {
    pub file: String,
    pub benchmark_id: String,
    pub collectives: Vec<Figures>,
}

/// The `_gbps` figures are in GB/s. A figure that its producer could not find is null.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    /// The binary's name, such as `all_reduce_perf`.
    #[serde(serialize_with = "as_binary")]
    #[schemars(with = "String")]
    pub collective: Collective,
    pub nccl_version: Option<String>,
    pub benchmark_arguments: Arguments,
    pub row_count: u64,
    #[schemars(range(min = 0))]
    pub average_bus_bandwidth_gbps: Option<f64>,
    pub out_of_bounds_values: Option<u64>,
    pub validation_errors: u64,
    #[schemars(range(min = 0))]
    pub max_out_of_place_bus_bandwidth_gbps: Option<f64>,
    #[schemars(range(min = 0))]
    pub max_in_place_bus_bandwidth_gbps: Option<f64>,
    pub warnings: Vec<String>,
}

/// Empty when the arguments are unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Arguments {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nthreads: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ngpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warmups: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
}

impl Arguments {
    /// GPUs in one process. A summary does not say how many processes there were.
    pub fn gpus(&self) -> Option<u32> {
        Some(self.nthreads.unwrap_or(1).saturating_mul(self.ngpus?))
    }
}

fn as_binary<S: Serializer>(collective: &Collective, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&collective.binary())
}

impl Figures {
    pub const NAMES: [&str; 3] = ["average", "out-of-place peak", "in-place peak"];

    /// The bus bandwidths, in the order of [`Self::NAMES`].
    pub fn bandwidths(&self) -> [Option<f64>; 3] {
        [
            self.average_bus_bandwidth_gbps,
            self.max_out_of_place_bus_bandwidth_gbps,
            self.max_in_place_bus_bandwidth_gbps,
        ]
    }

    pub fn peak(&self) -> Option<f64> {
        self.bandwidths().into_iter().skip(1).flatten().reduce(f64::max)
    }

    /// Whether both tell of the same results, whatever else they know about the run.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let results = |f: &Self| (f.bandwidths(), f.row_count, f.validation_errors, f.out_of_bounds_values);
        results(self) == results(other)
    }

    pub fn of(launch: &Launch) -> Option<Self> {
        let peak = |placement: usize| launch.rows().map(|row| row.cells[placement].busbw_gbs).reduce(f64::max);
        let mean = stats::mean(launch.rows().flat_map(|row| row.cells).map(|cell| cell.busbw_gbs));
        let (settings, outcome) = (&launch.settings, &launch.outcome);
        Some(Self {
            collective: launch.collective?,
            nccl_version: launch.software.nccl.as_ref().map(ToString::to_string),
            benchmark_arguments: Arguments {
                nthreads: settings.threads,
                ngpus: settings.gpus_per_thread,
                min_bytes: settings.sizes.map(|sizes| sizes.min_bytes),
                max_bytes: settings.sizes.map(|sizes| sizes.max_bytes),
                warmups: settings.warmups,
                iterations: settings.iterations,
            },
            row_count: launch.rows().count() as u64,
            average_bus_bandwidth_gbps: (outcome.average_busbw_gbs)
                .or((outcome.status.is_whole() && mean.is_finite()).then_some(mean)),
            out_of_bounds_values: outcome.out_of_bounds,
            validation_errors: launch.wrong_values(),
            max_out_of_place_bus_bandwidth_gbps: peak(0),
            max_in_place_bus_bandwidth_gbps: peak(1),
            warnings: Vec::new(),
        })
    }

    /// One entry for each collective: the one with the median average, carrying the wrong values of all.
    pub fn typical(all: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let average = |figures: &Self| figures.average_bus_bandwidth_gbps.unwrap_or(0.0);
        let sorted =
            all.into_iter().sorted_by(|a, b| a.collective.cmp(&b.collective).then(average(a).total_cmp(&average(b))));
        let of_group = |group: &[Self]| Self {
            validation_errors: group.iter().map(|figures| figures.validation_errors).fold(0, u64::saturating_add),
            out_of_bounds_values: group.iter().filter_map(|f| f.out_of_bounds_values).reduce(u64::saturating_add),
            ..group[(group.len() - 1) / 2].clone()
        };
        sorted.as_slice().chunk_by(|a, b| a.collective == b.collective).map(of_group).collect()
    }
}
