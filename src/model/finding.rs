//! One thing that the gate has to say.

use std::fmt;
use std::io;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Code, Collective, Launch, SeriesKey, Verdict};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    pub file: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl Location {
    pub fn new(file: &str, line: u32) -> Self {
        Self { file: file.to_owned(), line: Some(line).filter(|&line| line > 0) }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

/// An error decides the verdict; a note does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Note,
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Finding {
    #[schemars(with = "String")]
    pub code: Code,
    pub severity: Severity,
    pub message: String,
    pub remedy: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collective: Option<Collective>,
    /// The `name` of the series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_bytes: Option<u64>,
    /// Of bandwidth; negative when slower.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change_percent: Option<f64>,
    /// The change at the size that moved most.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worst_change_percent: Option<f64>,
    /// A 95% interval for the change, where there are repeated launches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interval_percent: Option<[f64; 2]>,
    /// The differences between the sides that may explain it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl Finding {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self {
            code,
            severity: if code.verdict() == Verdict::Pass { Severity::Note } else { Severity::Error },
            message: message.into(),
            remedy: code.remedy(),
            collective: None,
            series: None,
            variant: None,
            min_bytes: None,
            max_bytes: None,
            change_percent: None,
            worst_change_percent: None,
            interval_percent: None,
            causes: Vec::new(),
            hosts: Vec::new(),
            file: None,
            line: None,
        }
    }

    pub fn unreadable(file: impl fmt::Display, error: &io::Error) -> Self {
        let code = if error.kind() == io::ErrorKind::FileTooLarge { Code::OverLimit } else { Code::Unreadable };
        Self::new(code, format!("cannot be read: {error}")).in_file(file)
    }

    pub fn unwritable(file: impl fmt::Display, error: &io::Error) -> Self {
        Self::new(Code::Unwritable, format!("cannot be written: {error}")).in_file(file)
    }

    pub fn in_file(self, file: impl fmt::Display) -> Self {
        Self { file: Some(file.to_string()), line: None, ..self }
    }

    pub fn at(self, location: &Location) -> Self {
        Self { file: Some(location.file.clone()), line: location.line, ..self }
    }

    pub fn about(self, collective: Collective) -> Self {
        Self { collective: Some(collective), ..self }
    }

    pub fn of_launch(self, launch: &Launch) -> Self {
        let variant = launch.variant.as_ref().filter(|variant| !variant.is_empty()).map(ToString::to_string);
        Self { collective: launch.collective, variant, ..self.at(&launch.source) }
    }

    pub fn of_series(self, key: &SeriesKey) -> Self {
        let variant = (!key.variant.is_empty()).then(|| key.variant.to_string());
        Self { series: Some(key.to_string()), variant, ..self.about(key.collective) }
    }

    pub fn over(self, min_bytes: u64, max_bytes: u64) -> Self {
        Self { min_bytes: Some(min_bytes), max_bytes: Some(max_bytes), ..self }
    }

    pub fn changed_by(self, percent: f64) -> Self {
        Self { change_percent: Some(percent), ..self }
    }

    pub fn on_hosts(self, hosts: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { hosts: hosts.into_iter().map(Into::into).collect(), ..self }
    }

    /// Makes it a note when `condition` holds.
    pub fn note_if(self, condition: bool) -> Self {
        Self { severity: if condition { Severity::Note } else { self.severity }, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn verdict(&self) -> Verdict {
        if self.is_error() { self.code.verdict() } else { Verdict::Pass }
    }

    /// The text with the place after it, if there is one: `text (file:line)`.
    pub fn located(&self, text: &str) -> String {
        self.location().map_or_else(|| text.to_owned(), |location| format!("{text} ({location})"))
    }

    pub fn location(&self) -> Option<Location> {
        Some(Location { file: self.file.clone()?, line: self.line })
    }
}

impl Verdict {
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        findings.into_iter().map(Finding::verdict).max().unwrap_or(Self::Pass)
    }
}

/// Why a command cannot go on. It is made of findings, so that it reaches every report and decides the exit code.
#[derive(Debug)]
pub struct Refusal(pub Vec<Finding>);

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

impl Refusal {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Finding::new(code, message).into()
    }

    /// Refuses with the errors among the findings, if there are any.
    pub fn on_errors(findings: impl IntoIterator<Item = Finding>) -> Result<()> {
        let errors: Vec<_> = findings.into_iter().filter(Finding::is_error).collect();
        if errors.is_empty() { Ok(()) } else { Err(Self(errors)) }
    }
}

impl From<Finding> for Refusal {
    fn from(finding: Finding) -> Self {
        Self(vec![finding])
    }
}
