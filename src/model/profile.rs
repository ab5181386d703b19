//! The kind of machine that a baseline belongs to.

use std::fmt;

use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Evidence, FactKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// The model as nccl-tests prints it. Null when only summaries without rows were saved.
    pub gpu: Option<String>,
    pub gpus_per_node: u32,
    pub nodes: u32,
    /// Such as `NV18`. It never selects a profile, so that a machine which lost a link fails against its own.
    pub link: Option<String>,
    /// Patterns, with `*` and `?`, for the `benchmark_id` of summaries that name no GPU.
    pub benchmark_ids: Vec<String>,
}

impl Profile {
    /// The machine that the evidence came from. A study that scales up describes it by its largest launch.
    pub fn of(evidence: &Evidence) -> Option<Self> {
        let launches = evidence.launches.iter().filter(|launch| launch.hardware.ranks > 0);
        let Some(largest) = launches.clone().max_by_key(|launch| launch.hardware.gpus()) else {
            let gpus_per_node = evidence.figures().filter_map(|figures| figures.benchmark_arguments.gpus()).max()?;
            let benchmark_ids =
                evidence.summaries.iter().map(|summary| summary.benchmark_id.clone()).unique().collect();
            return Some(Self { gpus_per_node, nodes: 1, benchmark_ids, ..Self::default() });
        };
        let models = launches.filter_map(|launch| launch.hardware.gpu.as_deref()).dedup().sorted().dedup().join(" + ");
        Some(Self {
            gpu: Some(models).filter(|models| !models.is_empty()),
            gpus_per_node: largest.hardware.gpus_per_node(),
            nodes: largest.hardware.nodes,
            link: largest.facts.iter().find(|fact| fact.kind == FactKind::NvlinkWidth).map(|fact| fact.value.clone()),
            benchmark_ids: Vec::new(),
        })
    }

    /// Whether two names are of one model. Drivers differ in whether they put the maker first.
    pub fn is_same_gpu(a: &str, b: &str) -> bool {
        let model = |name: &'_ str| name.trim().trim_start_matches("NVIDIA ").to_ascii_lowercase();
        model(a) == model(b)
    }

    /// A name to suggest for its baseline, such as `8xh100-80gb-hbm3`.
    pub fn suggested_name(&self) -> String {
        let words = self.gpu.as_deref().unwrap_or("gpu").split(|c: char| !c.is_ascii_alphanumeric());
        let model = words.filter(|word| !["", "NVIDIA", "Tesla", "AMD", "Instinct"].contains(word)).join("-");
        let nodes = if self.nodes > 1 { format!("{}x", self.nodes) } else { String::new() };
        format!("{nodes}{}x{}", self.gpus_per_node, model.to_ascii_lowercase())
    }
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nodes > 1 {
            write!(f, "{} nodes of ", self.nodes)?;
        }
        match (&self.gpu, self.benchmark_ids.first()) {
            (Some(gpu), _) => write!(f, "{} × {gpu}", self.gpus_per_node)?,
            (None, Some(id)) => write!(f, "{} GPUs in {id}", self.gpus_per_node)?,
            (None, None) => write!(f, "{} GPUs", self.gpus_per_node)?,
        }
        self.link.iter().try_for_each(|link| write!(f, " ({link})"))
    }
}
