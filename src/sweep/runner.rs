//! Makes launches, and keeps each one's raw log and command in an output folder.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use itertools::Itertools;
use jiff::tz::Offset;
use jiff::{SignedDuration, Timestamp};

use super::process::{self, Cancellation, Ending, Watch};
use super::progress::Progress;
use super::{Binaries, Environment, Launcher, Plan};
use crate::baseline::write_atomically;
use crate::ingest::manifest::Entry;
use crate::ingest::{self, Manifest};
use crate::model::variable::{assignment, quoted};
use crate::model::{Code, Command, Evidence, Finding, Launch, Probe, Result, Status};
use crate::schema::{Summary, SummaryVersion, Versioned, to_json};

const MANIFEST: &str = "manifest.txt";
const DEBUG_FOLDER: &str = "debug";

/// An output folder, and the environment that its launches run in.
pub struct Side {
    pub folder: PathBuf,
    pub environment: Environment,
    manifest: Manifest,
}

impl Side {
    pub fn new(folder: PathBuf, environment: Environment, plan: &Plan) -> Self {
        let manifest = Manifest {
            skipped: plan.skipped.clone(),
            inherited: Some(environment.tuning.clone()),
            started: Some(Offset::UTC.to_datetime(Timestamp::now()))
                .and_then(|now| now.with().subsec_nanosecond(0).build().ok()),
            experiment: plan.experiment.clone(),
            ..Manifest::default()
        };
        Self { folder, environment, manifest }
    }

    /// Refuses a folder with results in it, which would be overwritten or judged along with the new ones.
    pub fn check_is_free(folder: &Path) -> Result<()> {
        let holds_results = |earlier: Evidence| !(earlier.launches.is_empty() && earlier.summaries.is_empty());
        if folder.join(MANIFEST).exists() || (folder.is_dir() && holds_results(ingest::read(&[folder.to_owned()], &[])))
        {
            return Err(Finding::new(Code::BadUsage, "holds an earlier run; give --out a new folder")
                .in_file(folder.display())
                .into());
        }
        Ok(())
    }

    /// Takes the folder, so that a second run started at the same moment cannot.
    pub fn open(&self, probe: &Probe) -> Result<()> {
        let claim = fs::create_dir_all(self.folder.join(DEBUG_FOLDER))
            .and_then(|()| File::create_new(self.folder.join(MANIFEST)));
        claim.map_err(|error| Finding::unwritable(self.folder.display(), &error))?;
        write_atomically(&self.folder.join("probe.json"), to_json(&Versioned::current(probe)).as_bytes())
    }

    /// Everything launched so far, as `validate` will read it.
    pub fn evidence(&self) -> Evidence {
        ingest::read(std::slice::from_ref(&self.folder), &[])
    }

    pub fn write_summary(&self, evidence: &Evidence) -> Result<()> {
        let name = self.folder.file_name().unwrap_or_default().to_string_lossy();
        let summary = Summary::new(evidence.clone(), &name, SummaryVersion::Launches)?;
        write_atomically(&self.folder.join("summary.json"), to_json(&summary).as_bytes())
    }

    pub fn command_of(&self, launch: &Launch) -> Option<&Command> {
        let number = Entry::number_of(launch.source.file.rsplit('/').next()?)?;
        self.manifest.entries.get(number.checked_sub(1)? as usize).map(|entry| &entry.command)
    }

    pub fn launches_of(&self, command: &Command) -> usize {
        self.manifest.entries.iter().filter(|entry| entry.command == *command).count()
    }

    fn save_manifest(&self) -> Result<()> {
        write_atomically(&self.folder.join(MANIFEST), self.manifest.to_string().as_bytes())
    }
}

pub struct Runner {
    launcher: Launcher,
    binaries: Binaries,
    timeout: Duration,
    cancellation: Cancellation,
    progress: Progress,
    /// Commands that failed or were skipped. Launching them again could only cost time.
    given_up: Vec<Command>,
    was_cancelled: bool,
    pub gpu_time: Duration,
}

impl Runner {
    pub fn new(launcher: Launcher, binaries: Binaries, timeout: Duration) -> Self {
        let (cancellation, progress) = (Cancellation::default(), Progress::new());
        Self {
            launcher,
            binaries,
            timeout,
            cancellation,
            progress,
            given_up: Vec::new(),
            was_cancelled: false,
            gpu_time: Duration::ZERO,
        }
    }

    /// From here on, a signal stops the launch and lets the reports be written.
    pub fn catch_signals(&mut self) -> Result<()> {
        self.cancellation = Cancellation::on_signals()
            .map_err(|error| Finding::new(Code::BadUsage, format!("cannot catch signals: {error}")))?;
        Ok(())
    }

    pub fn expect(&self, launches: usize) {
        self.progress.expect(launches);
    }

    pub fn can_launch(&self, command: &Command) -> bool {
        !self.was_cancelled && !self.given_up.contains(command)
    }

    /// Enters the side's next launch, and gives its variables and its words.
    fn prepare(
        &self,
        side: &mut Side,
        command: &Command,
    ) -> (std::collections::BTreeMap<String, String>, Vec<String>, PathBuf) {
        let mut entry = Entry::new(side.manifest.entries.len() as u32 + 1, command.clone());
        let ranks = self
            .launcher
            .processes()
            .map(|processes| u64::from(processes).saturating_mul(command.flags.gpus_per_process()));
        entry.ranks_asked = ranks.and_then(|ranks| ranks.try_into().ok());
        let log = side.folder.join(entry.log_name());
        let debug_stem = side.folder.join(DEBUG_FOLDER).join(entry.log_name()).with_extension("");
        side.manifest.entries.push(entry);
        let variables =
            side.environment.for_launch(&command.variant, &std::path::absolute(&debug_stem).unwrap_or(debug_stem));
        let program =
            [self.binaries.program(command.collective)].into_iter().chain(command.flags.words().map(str::to_owned));
        let words = self.launcher.words(&variables, program.collect());
        (variables, words, log)
    }

    /// The next launch as a line to paste into a shell.
    pub fn rehearse(&self, side: &mut Side, command: &Command) -> String {
        let (variables, words, _) = self.prepare(side, command);
        variables
            .iter()
            .map(|(name, value)| assignment(name, value))
            .chain(words.iter().map(|word| quoted(word)))
            .join(" ")
    }

    pub fn launch(&mut self, side: &mut Side, command: &Command) -> Result<()> {
        if !self.can_launch(command) {
            self.progress.finish_one();
            return Ok(());
        }
        let (variables, words, path) = self.prepare(side, command);
        let log = File::create_new(&path).map_err(|error| Finding::unwritable(path.display(), &error))?;
        side.save_manifest()?;
        self.progress.start(&format!("{}: {command}", path.display()));
        let watch = Watch { timeout: self.timeout, grace: self.launcher.grace(), cancellation: &self.cancellation };
        let started = Instant::now();
        let ending = match self.cancellation.is_asked() {
            true => Ok(Ending::Cancelled),
            false => {
                process::run(std::process::Command::new(&words[0]).args(&words[1..]).envs(variables), &log, &watch)
            }
        };
        self.gpu_time += started.elapsed();
        self.progress.finish_one();
        self.was_cancelled = matches!(ending, Ok(Ending::Cancelled));
        let ending = self.describe(ending, command);
        let launch = ingest::read(&[path], &[]).launches.pop();
        let was_stopped = ending.as_ref().is_some_and(|(status, _)| *status != Status::StoppedEarly);
        if was_stopped || !launch.as_ref().is_some_and(Launch::is_measurement) {
            self.given_up.push(command.clone());
        }
        if let Some(entry) = side.manifest.entries.last_mut().filter(|_| ending.is_some()) {
            entry.ending = ending;
            side.save_manifest()?;
        }
        Ok(())
    }

    /// What the log cannot show. An exit status counts only if the log stops early, since it proves nothing.
    fn describe(&self, ending: std::io::Result<Ending>, command: &Command) -> Option<(Status, String)> {
        let remote =
            if self.launcher.is_local() { "" } else { "; ranks on other hosts were left to the launcher to stop" };
        match ending {
            Ok(Ending::Exited(status)) if status.success() => None,
            Ok(Ending::Exited(status)) => Some((Status::StoppedEarly, format!("it ended with {status}"))),
            Ok(Ending::TimedOut) => {
                let limit = SignedDuration::try_from(self.timeout).unwrap_or_default();
                Some((Status::Timeout, format!("`{command}` was stopped after {limit:#}{remote}")))
            }
            Ok(Ending::Cancelled) => Some((Status::Cancelled, format!("`{command}` was running{remote}"))),
            Err(error) => Some((Status::StoppedEarly, format!("it could not be started: {error}"))),
        }
    }
}
