use clap::Args;

use super::console;
use super::options::Inputs;
use crate::judge::{self, DEFAULT_TIE_PERCENT};
use crate::model::policy::Percent;
use crate::model::{Refusal, Result, Series};
use crate::report::tables::{self, Format};

/// Say which algorithm, protocol or other variant wins over which sizes
#[derive(Args)]
#[command(after_help = "Example:\n  nccl-gate rank out/ --tie 3")]
pub struct Rank {
    #[command(flatten)]
    inputs: Inputs,
    /// The margin under which variants tie [default: the manifest's practical_tie_percent, else 5]
    #[arg(long, value_name = "PERCENT")]
    tie: Option<Percent>,
    #[arg(long, default_value = "table")]
    format: Format,
}

impl Rank {
    pub fn execute(&self) -> Result<()> {
        let evidence = self.inputs.read_valid()?;
        let tie_percent = self.tie.map(Percent::get).or(evidence.experiment.tie_percent).unwrap_or(DEFAULT_TIE_PERCENT);
        let series = Series::group(evidence.measurements());
        Refusal::on_errors(judge::fitness_to_pool(&series))?;
        let winners = judge::rank(&series, tie_percent);
        if winners.is_empty() {
            console::say(
                "There is nothing to rank: that takes two variants of one series, and only a manifest or a -J file shows variants.",
            );
        }
        console::print(tables::winners(&winners, self.format).render(self.format))
    }
}
