//! How each launcher starts ranks and hands them their variables.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::process;
use crate::model::variable::quoted;
use crate::model::{Code, Refusal, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Local,
    OpenMpi,
    Mpich,
    Slurm,
    /// ssh joins its arguments, and has the remote shell split them again.
    Ssh,
    Other,
}

#[derive(Clone, Debug)]
pub struct Launcher {
    /// Up to and including the launcher's own name, which may follow a wrapper such as `nice`.
    program: Vec<String>,
    arguments: Vec<String>,
    kind: Kind,
}

impl Launcher {
    pub fn new(text: Option<&str>) -> Result<Self> {
        let words = shlex::split(text.filter(|&text| text != "local").unwrap_or_default());
        let mut program = words.ok_or_else(|| Refusal::new(Code::BadUsage, "--launcher has an unclosed quote"))?;
        let known = program.iter().enumerate().find_map(|(at, word)| Some((at + 1, kind_of(word)?)));
        let (end, kind) = known.unwrap_or((program.len(), if program.is_empty() { Kind::Local } else { Kind::Other }));
        let arguments = program.split_off(end);
        Ok(Self { program, arguments, kind })
    }

    pub fn is_local(&self) -> bool {
        self.kind == Kind::Local
    }

    pub fn check_is_installed(&self) -> Result<()> {
        match self.program.first().filter(|program| which::which(program).is_err()) {
            Some(program) => Err(Refusal::new(Code::BadUsage, format!("the launcher `{program}` was not found"))),
            None => Ok(()),
        }
    }

    /// How many processes it is asked to start, if its arguments say.
    pub fn processes(&self) -> Option<u32> {
        let number = |names: &[&str]| self.option(names)?.parse::<u32>().ok();
        match self.kind {
            Kind::Local => Some(1),
            Kind::OpenMpi | Kind::Mpich => number(&["-np", "--np", "-n", "--n"]),
            Kind::Slurm => number(&["-n", "--ntasks"])
                .or_else(|| number(&["-N", "--nodes"])?.checked_mul(number(&["--ntasks-per-node"])?)),
            Kind::Ssh | Kind::Other => None,
        }
    }

    /// The value of an option, written as `-n 2`, `-n2` or `--ntasks=2`.
    fn option(&self, names: &[&str]) -> Option<&str> {
        self.arguments.iter().enumerate().find_map(|(at, word)| {
            names.iter().find_map(|name| match word.strip_prefix(name)? {
                "" => Some(self.arguments.get(at + 1).map_or("", String::as_str)),
                attached => attached.strip_prefix('=').or(attached.starts_with(char::is_numeric).then_some(attached)),
            })
        })
    }

    /// How long it may take to stop its ranks. Slurm waits 30 seconds before it kills them.
    pub fn grace(&self) -> Duration {
        Duration::from_secs(if self.kind == Kind::Slurm { 35 } else { 10 })
    }

    /// The words that run a program with these variables on every rank. They are set for the launcher too.
    pub fn words(&self, variables: &BTreeMap<String, String>, program: Vec<String>) -> Vec<String> {
        let through_env =
            || ["env".to_owned()].into_iter().chain(variables.iter().map(|(name, value)| format!("{name}={value}")));
        let (mut options, mut wrapper): (Vec<&str>, Vec<String>) = Default::default();
        match self.kind {
            Kind::Local => {}
            // Ranks on other hosts get only what is named.
            Kind::OpenMpi => options.extend(variables.keys().flat_map(|name| ["-x", name])),
            Kind::Mpich => options.extend(variables.iter().flat_map(|(name, value)| ["-genv", name, value])),
            Kind::Slurm => {
                options.extend(self.option(&["-K", "--kill-on-bad-exit"]).is_none().then_some("--kill-on-bad-exit=1"));
                // A list in --export would split a value at its commas.
                match self.option(&["--export"]) {
                    None => options.push("--export=ALL"),
                    Some(_) => wrapper.extend(through_env()),
                }
            }
            Kind::Ssh | Kind::Other => wrapper.extend(through_env()),
        }
        let remote =
            wrapper.into_iter().chain(program).map(|word| if self.kind == Kind::Ssh { quoted(&word) } else { word });
        let own =
            self.program.iter().map(String::as_str).chain(options).chain(self.arguments.iter().map(String::as_str));
        own.map(str::to_owned).chain(remote).collect()
    }
}

fn kind_of(word: &str) -> Option<Kind> {
    match Path::new(word).file_name()?.to_str()?.split('.').next()? {
        "srun" => Some(Kind::Slurm),
        "ssh" => Some(Kind::Ssh),
        // Every MPI calls its launcher by these names.
        "mpirun" | "mpiexec" | "orterun" | "prterun" => Some(match process::ask(word, "--version", None) {
            Some(version) if version.contains("HYDRA") || version.contains("Intel") => Kind::Mpich,
            Some(version) if !version.contains("Open") && !version.contains("PRRTE") => Kind::Other,
            _ => Kind::OpenMpi,
        }),
        _ => None,
    }
}
