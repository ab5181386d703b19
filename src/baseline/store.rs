//! The folder of baselines, with the built-in profiles behind it.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::Reference;
use crate::files::write_atomically;
use crate::ingest;
use crate::model::{Code, Collective, Evidence, Finding, Profile, Refusal, Result};
use crate::schema::{Baseline, Schema, to_json};

macro_rules! built_in {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../baselines/", $name, ".json")))),*] };
}

const BUILT_IN: [(&str, &str); 4] = built_in!["4xv100-nv2", "5xh200-nv18", "8xb200-sxm", "8xh100-sxm"];

pub struct Store {
    pub folder: PathBuf,
    /// Whether the user named the folder, and so expects it to be there.
    pub is_named: bool,
}

/// A baseline that has been found but not yet read in full.
pub struct Entry {
    pub name: String,
    /// `None` for a built-in profile.
    pub path: Option<PathBuf>,
    text: Cow<'static, str>,
}

impl Entry {
    fn open(path: &Path) -> Result<Self> {
        let text = ingest::read_text(path).map_err(|error| Finding::unreadable(path.display(), &error))?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        Ok(Self { name, path: Some(path.to_owned()), text: text.into() })
    }

    /// A copy of a built-in profile is still someone else's machine.
    pub fn is_public(&self) -> bool {
        BUILT_IN.iter().any(|(_, text)| *text == self.text)
    }

    pub fn profile(&self) -> Result<Profile> {
        #[derive(Deserialize)]
        struct Head {
            profile: Profile,
        }
        serde_json::from_str(&self.text).map(|head: Head| head.profile).or_else(|_| self.load().map(|all| all.profile))
    }

    pub fn load(&self) -> Result<Baseline> {
        let baseline = match self.path.as_ref().filter(|_| !self.is_public()) {
            Some(path) => Schema::read("baseline", &path.display().to_string(), &self.text)?,
            // The tests hold the built-in profiles to the schema.
            None => serde_json::from_str(&self.text).expect("built-in profiles are valid"),
        };
        Ok(Baseline { name: self.name.clone(), ..baseline })
    }

    pub fn reference(&self) -> Result<Reference> {
        let mut reference = Reference::of_baseline(self.load()?, self.is_public());
        if let Some(path) = &self.path {
            let findings = ingest::audit(&reference.evidence).into_iter().filter(Finding::is_error);
            reference.evidence.findings = findings.map(|finding| finding.in_file(path.display())).collect();
        }
        Ok(reference)
    }

    fn fits(&self, wanted: &Profile) -> Result<bool> {
        let own = self.profile()?;
        let is_named =
            |id: &String| own.benchmark_ids.iter().any(|pattern| WildMatch::new_case_insensitive(pattern).matches(id));
        let is_same_model = match (&own.gpu, &wanted.gpu) {
            _ if !wanted.benchmark_ids.is_empty() => wanted.benchmark_ids.iter().all(is_named),
            (Some(own), Some(wanted)) => Profile::is_same_gpu(own, wanted),
            (None, None) => own.benchmark_ids.is_empty(),
            _ => false,
        };
        // A summary without rows does not count nodes.
        let is_same_nodes = own.nodes == wanted.nodes || !wanted.benchmark_ids.is_empty();
        Ok(is_same_model && own.gpus_per_node == wanted.gpus_per_node && is_same_nodes)
    }
}

impl Store {
    /// The folder's baselines by name, and then the built-in profiles that they do not shadow.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        let paths: Vec<PathBuf> = match fs::read_dir(&self.folder).and_then(|list| list.map_ok(|e| e.path()).collect())
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            result => result.map_err(|error| Finding::unreadable(self.folder.display(), &error))?,
        };
        let documents = paths.iter().filter(|path| path.extension().is_some_and(|extension| extension == "json"));
        let mut entries: Vec<Entry> = documents.sorted().map(|path| Entry::open(path)).try_collect()?;
        entries.retain(|entry| entry.is_public() || ingest::may_be_baseline(&entry.text));
        let built_in = BUILT_IN.iter().filter(|(name, _)| entries.iter().all(|entry| entry.name != *name));
        entries.extend(built_in.filter_map(|(name, _)| self.built_in(name)).collect_vec());
        Ok(entries)
    }

    /// The baseline with this name, or in this file.
    pub fn find(&self, name: &str) -> Result<Option<Entry>> {
        if let Some(path) = self.path_of(name).ok().filter(|path| path.is_file()) {
            return Entry::open(&path).map(Some);
        }
        if ingest::is_baseline(Path::new(name)) {
            return Entry::open(Path::new(name)).map(Some);
        }
        Ok(self.built_in(name))
    }

    pub fn built_in(&self, name: &str) -> Option<Entry> {
        let &(name, text) = BUILT_IN.iter().find(|(own, _)| *own == name)?;
        Some(Entry { name: name.to_owned(), path: None, text: text.into() })
    }

    pub fn require(&self, name: &str) -> Result<Entry> {
        self.find(name)?.ok_or_else(|| self.unknown(name))
    }

    fn unknown(&self, name: &str) -> Refusal {
        let known = self.entries().unwrap_or_default().iter().map(|entry| &entry.name).join(", ");
        Refusal::new(Code::BadUsage, format!("`{name}` is neither a baseline nor a file; the baselines are {known}"))
    }

    /// What `--baseline` names: a profile, a baseline file, or any results.
    pub fn resolve(&self, name: &str, collectives: &[Collective]) -> Result<Reference> {
        match self.find(name)? {
            Some(entry) => entry.reference(),
            None if name == "-" || Path::new(name).exists() => {
                Ok(Reference::of_results(name, ingest::read(&[name.into()], collectives)))
            }
            None => Err(self.unknown(name)),
        }
    }

    /// The same, for a command that has no report to put an unreadable input in.
    pub fn resolve_valid(&self, name: &str) -> Result<Reference> {
        let reference = self.resolve(name, &[])?;
        reference.evidence.check_is_valid().map(|()| reference)
    }

    /// The one baseline for this hardware. `inputs` completes the command that would record one.
    pub fn select(&self, wanted: &Profile, inputs: &str) -> Result<Reference> {
        let entries = self.entries()?;
        let mut fitting = Vec::new();
        for entry in &entries {
            fitting.extend(entry.fits(wanted)?.then_some(entry));
        }
        let message = match fitting.into_iter().min_set_by_key(|entry| entry.is_public()).as_slice() {
            [only] if only.path.is_none() && self.is_named && !self.folder.exists() => {
                let folder = self.folder.display();
                format!("the folder {folder} does not exist; pass `--baseline {}`, or record your own with", only.name)
            }
            [only] => return only.reference(),
            [] => {
                let known = entries.iter().map(|entry| &entry.name).join(", ");
                format!("no baseline is for {wanted} (there are {known}); record one with")
            }
            several => {
                let names = several.iter().map(|entry| &entry.name).join(", ");
                format!(
                    "several baselines are for {wanted} ({names}); name one with --baseline, or record another with"
                )
            }
        };
        let command = format!("nccl-gate baseline save {} {inputs}", wanted.suggested_name());
        Err(Refusal::new(Code::NoBaseline, format!("{message} `{command}`")))
    }

    pub fn select_for(&self, evidence: &Evidence, inputs: &str) -> Result<Reference> {
        let unknown = || Refusal::new(Code::NoBaseline, "the input does not show its hardware");
        self.select(&Profile::of(evidence).ok_or_else(unknown)?, inputs)
    }

    pub fn path_of(&self, name: &str) -> Result<PathBuf> {
        let is_plain =
            name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        let problem = || {
            Refusal::new(
                Code::BadUsage,
                format!("`{name}` cannot name a baseline; use letters, digits, `.`, `_` and `-`"),
            )
        };
        is_plain.then(|| self.folder.join(format!("{name}.json"))).ok_or_else(problem)
    }

    /// Replaces a baseline with what `change` makes of it. The folder is locked meanwhile, so that two changes at
    /// once lose nothing. Returns the baseline before and after.
    pub fn update(
        &self,
        name: &str,
        change: impl FnOnce(Option<&Baseline>) -> Result<Baseline>,
    ) -> Result<(Option<Baseline>, Baseline)> {
        let path = self.path_of(name)?;
        let unwritable = |error| Finding::unwritable(path.display(), &error);
        let lock = fs::create_dir_all(&self.folder).and_then(|()| File::open(&self.folder)).map_err(unwritable)?;
        lock.lock().map_err(unwritable)?;
        let old = path.exists().then(|| Entry::open(&path)?.load()).transpose()?;
        if let Some(version) =
            old.as_ref().map(|old| &old.schema_version).filter(|version| **version > Baseline::VERSION)
        {
            let message = format!("has version {version}, and rewriting it would lose what is new in that");
            return Err(Finding::new(Code::UnknownSchema, message).in_file(path.display()).into());
        }
        let new = change(old.as_ref())?;
        write_atomically(&path, to_json(&new).as_bytes())?;
        Ok((old, new))
    }
}
