//! Plain data that every stage shares.

mod code;
mod collective;
mod command;
mod evidence;
mod fact;
mod figures;
mod finding;
mod launch;
pub mod policy;
mod probe;
mod profile;
pub mod report;
mod series;
pub mod size;
pub mod stats;
mod table;
pub mod variable;
pub mod words;

pub use code::{Check, Code, Verdict};
pub use collective::Collective;
pub use command::{Command, Flags, TimingFlag};
pub use evidence::{Evidence, Experiment, Selection};
pub use fact::{Fact, FactKind};
pub use figures::{Arguments, FigureSet, Figures};
pub use finding::{Finding, Location, Refusal, Result, Severity};
pub use launch::{Hardware, Launch, Outcome, Settings, Software, Status};
pub use probe::{Gpu, Probe};
pub use profile::Profile;
pub use series::{Measurement, Series, SeriesKey};
pub use size::{SizeRange, Step};
pub use table::{Cell, Placement, Row, Table};
pub use variable::Variant;
