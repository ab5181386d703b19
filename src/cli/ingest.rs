use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::console;
use super::options::Inputs;
use super::outputs::write_output;
use crate::ingest::Holding;
use crate::model::{Code, Evidence, Profile, Refusal, Result, Series, Verdict};
use crate::schema::{Summary, SummaryVersion, to_json};
use crate::{judge, report};

/// Convert results to a summary or to CSV
#[derive(Args)]
#[command(after_help = "Examples:
  nccl-gate ingest logs/ -o summary.json
  nccl-gate ingest evidence.tar.gz --format csv")]
pub struct Ingest {
    #[command(flatten)]
    inputs: Inputs,
    /// Write to this file, and not to standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// A summary, or a line for each row and placement [default: csv for a .csv file, else json]
    #[arg(long)]
    format: Option<Format>,
    /// The version of the summary
    #[arg(long, value_name = "VERSION", default_value = "1.0.0")]
    schema_version: SummaryVersion,
    /// The summary's benchmark_id [default: that of a summary among the inputs, else the hardware]
    #[arg(long)]
    id: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Json,
    Csv,
}

impl Ingest {
    pub fn execute(&self) -> Result<()> {
        let evidence = self.inputs.read_valid()?;
        if evidence.launches.is_empty() && evidence.summaries.is_empty() {
            return Err(Refusal::new(Code::NoResults, "--only and --skip leave no results"));
        }
        let is_csv_file =
            self.output.as_ref().is_some_and(|path| path.extension().is_some_and(|extension| extension == "csv"));
        let format = self.format.unwrap_or(if is_csv_file { Format::Csv } else { Format::Json });
        let content = match format {
            Format::Json => self.summary(evidence)?.into_bytes(),
            Format::Csv if evidence.launches.is_empty() => {
                return Err(Refusal::new(Code::BadUsage, "a summary without rows cannot be written as CSV"));
            }
            Format::Csv if self.output.is_none() => {
                return console::stream(|out| report::write_rows(&evidence.launches, out));
            }
            Format::Csv => {
                let mut rows = Vec::new();
                report::write_rows(&evidence.launches, &mut rows).expect("writing to memory cannot fail");
                rows
            }
        };
        match &self.output {
            Some(path) => write_output(
                path,
                &content,
                matches!(format, Format::Json).then_some(Holding::Summary),
                &self.inputs.paths,
            ),
            None => console::print(content),
        }
    }

    fn summary(&self, evidence: Evidence) -> Result<String> {
        // Figures without rows would hide these faults from whoever judges them later.
        if !matches!(self.schema_version, SummaryVersion::Launches) {
            let unfit = evidence.findings.iter().filter(|finding| finding.verdict() == Verdict::NoVerdict).cloned();
            Refusal::on_errors(unfit.chain(judge::fitness_to_pool(&Series::group(evidence.measurements()))))?;
        }
        let given = self.id.clone().or_else(|| Some(evidence.summaries.first()?.benchmark_id.clone()));
        let id = given.unwrap_or_else(|| Profile::of(&evidence).unwrap_or_default().suggested_name());
        Ok(to_json(&Summary::new(evidence, &id, self.schema_version)?))
    }
}
