//! The nccl-tests binaries that are installed, and which flags they know.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Environment, Plan, process};
use crate::model::{Code, Collective, Refusal, Result};

pub struct Binaries {
    pub paths: BTreeMap<Collective, PathBuf>,
    place: String,
}

impl Binaries {
    /// Looks in `folder`, or else on the PATH.
    pub fn find(folder: Option<&Path>) -> Self {
        let locate = |name: String| match folder {
            Some(folder) => std::path::absolute(folder.join(name)).ok().and_then(|path| which::which(path).ok()),
            None => which::which(name).ok(),
        };
        let found = |&collective: &Collective| {
            Some((collective, locate(collective.binary()).or_else(|| locate(collective.binary() + "_mpi"))?))
        };
        let place =
            folder.map_or("on the PATH; see --tests-dir".to_owned(), |folder| format!("in {}", folder.display()));
        Self { paths: Collective::ALL.iter().filter_map(found).collect(), place }
    }

    /// Those worth running unasked. hypercube reports wrong values on healthy machines.
    pub fn usual(&self) -> Result<Vec<Collective>> {
        let usual = self.paths.keys().copied().filter(|&collective| collective != Collective::Hypercube).collect_vec();
        if usual.is_empty() { Err(self.missing("nccl-tests binary")) } else { Ok(usual) }
    }

    pub fn program(&self, collective: Collective) -> String {
        self.paths.get(&collective).map_or_else(|| collective.binary(), |path| path.display().to_string())
    }

    fn missing(&self, what: &str) -> Refusal {
        Refusal::new(Code::BadUsage, format!("there is no {what} {}", self.place))
    }

    pub fn check_has_all(&self, plan: &Plan) -> Result<()> {
        let absent = plan
            .launches
            .iter()
            .map(|command| command.collective)
            .filter(|collective| !self.paths.contains_key(collective));
        let names = absent.unique().map(Collective::binary).join(" or ");
        if names.is_empty() { Ok(()) } else { Err(self.missing(&names)) }
    }

    /// Asks `-h`, which touches no GPU. A binary that cannot start on this host is taken to know every flag.
    pub fn knows(&self, collective: Collective, environment: &Environment) -> impl Fn(&str) -> bool + use<> {
        let help = self.paths.get(&collective).and_then(|path| process::ask(path, "-h", environment.library_path()));
        let usage = help.filter(|help| help.contains("USAGE"));
        move |flag| {
            usage
                .as_ref()
                .is_none_or(|usage| usage.contains(&format!("[{flag},")) || usage.contains(&format!(",{flag}")))
        }
    }

    /// Given a flag that it does not know, nccl-tests runs nothing and exits with 0. Such a flag is dropped if it
    /// only switches something off, and refused otherwise.
    pub fn fit(&self, plan: &mut Plan, environment: &Environment) -> Result<()> {
        let mut usages = BTreeMap::new();
        for command in &mut plan.launches {
            let knows = usages.entry(command.collective).or_insert_with(|| self.knows(command.collective, environment));
            command.flags.retain(|flag, value| knows(flag) || value != "0");
            if let Some((flag, _)) = command.flags.iter().find(|(flag, _)| !knows(flag)) {
                let message = format!(
                    "this {} does not know {flag}; remove the flag, or build a newer nccl-tests",
                    command.collective.binary()
                );
                return Err(Refusal::new(Code::BadUsage, message));
            }
        }
        Ok(())
    }
}
