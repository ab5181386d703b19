//! Pure functions from launches to one [`Report`](crate::model::report::Report).

mod causes;
mod conclusion;
mod coverage;
mod figures;
mod fleet;
mod history;
mod library;
mod limits;
mod noise;
mod policy;
mod rank;
mod sample;
mod series;
mod speed;
mod spreads;
mod stability;
mod validate;

pub use conclusion::{amend, refused};
pub use coverage::{fitness_as_baseline, fitness_to_pool};
pub use fleet::fleet;
pub use history::{Run, history};
pub use library::library_faults;
pub use rank::{DEFAULT_TIE_PERCENT, rank};
pub use spreads::{SizeSpread, noisy_series, spreads};
pub use validate::{Against, validate};

use jiff::civil::Date;
use semver::VersionReq;

use crate::model::Selection;
use crate::model::policy::{Limits, Policy};

/// What the user asks of a verdict.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    /// The limits given as flags.
    pub limits: Limits,
    pub policy: Policy,
    pub selection: Selection,
    pub is_partial: bool,
    pub expected_nccl: Option<VersionReq>,
    /// The day that waivers are held against.
    pub today: Date,
}
