//! Tells a file's format from what it holds.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memmem;
use serde::de::IgnoredAny;

use super::debug_log::DebugLog;
use super::identify::Counts;
use super::source::Found;
use super::{Manifest, checksums, native_json, rccl, text};
use crate::limits;
use crate::model::{Collective, Evidence, Fact, Launch, Location, Probe, Result};
use crate::schema::{Baseline, Schema, Summary, Versioned};

/// How much of a file's start is searched for the marks of a format.
const HEAD_BYTES: usize = 1 << 14;

pub enum Content {
    /// Straight from nccl-tests or rccl-tests.
    Launches(Vec<Fresh>),
    /// From a summary or a baseline.
    Stored(Box<Evidence>),
    Manifest(Box<Manifest>),
    /// NCCL's own lines, in a file of their own.
    Debug(Box<DebugLog>),
    Hardware(Vec<Fact>),
    Checksums(String),
    Archive,
    Empty,
    Other,
}

/// A launch, with what is needed to finish it from the files around it.
#[derive(Default)]
pub struct Fresh {
    pub launch: Launch,
    /// Each process, as an index into the launch's hosts and a process id.
    pub processes: Vec<(u32, u32)>,
    pub debug: DebugLog,
    pub counts: Counts,
    /// The collectives named by lines above an old log's header, the most telling line first.
    pub hints: Vec<Vec<Collective>>,
}

impl From<Launch> for Fresh {
    fn from(launch: Launch) -> Self {
        Self { launch, ..Self::default() }
    }
}

/// A line of a file, which costs nothing until something is found there.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub file: &'a str,
    pub line: u32,
}

impl From<Place<'_>> for Location {
    fn from(place: Place) -> Self {
        Self::new(place.file, place.line)
    }
}

pub fn peek(reader: &mut dyn Read, bytes: usize) -> io::Result<Vec<u8>> {
    let mut head = Vec::with_capacity(bytes);
    reader.take(bytes as u64).read_to_end(&mut head).map(|_| head)
}

fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(reader)
}

fn whole(reader: impl Read) -> io::Result<String> {
    let text = io::read_to_string(reader.take(limits::DOCUMENT_BYTES.most + 4))?;
    limits::DOCUMENT_BYTES.check(text.len() as u64).map(|()| text)
}

/// Reads a whole document, however an editor has encoded it.
pub fn read_text(path: &Path) -> io::Result<String> {
    whole(decoded(File::open(path)?))
}

pub fn is_baseline(path: &Path) -> bool {
    let starts_as_json = |file| peek(&mut decoded(file), HEAD_BYTES).is_ok_and(|head| is_json(&head));
    path.is_file()
        && File::open(path).is_ok_and(starts_as_json)
        && read_text(path).is_ok_and(|text| Json::of(&text) == Json::Baseline)
}

/// Whether a document is a baseline, or is too damaged to tell.
pub fn may_be_baseline(text: &str) -> bool {
    Json::of(text) == Json::Baseline || serde_json::from_str::<IgnoredAny>(text).is_err()
}

/// The outer error is the stream's, and ends an archive. The inner one is about this file alone.
pub fn read(name: &str, reader: &mut dyn Read, is_nested: bool) -> io::Result<Result<Content>> {
    let mut text = decoded(reader);
    let head = peek(&mut text, HEAD_BYTES)?;
    let text = head.as_slice().chain(text);
    Ok(if Found::split_name(name).1 == checksums::FILE_NAME {
        Ok(Content::Checksums(whole(text)?))
    } else if head.is_empty() {
        Ok(Content::Empty)
    } else if is_json(&head) {
        let document = whole(text)?;
        // A job may print its own JSON above the log.
        match has_log_header(document.as_bytes()) && serde_json::from_str::<IgnoredAny>(&document).is_err() {
            true => Ok(text::read(name, document.as_bytes(), is_nested)?),
            false => read_json(name, &document, is_nested),
        }
    } else if let Some(header) = rccl::csv_header(&head) {
        rccl::read_csv(name, &whole(text)?, header).map(Content::Launches)
    } else if !has_log_header(&head) && Manifest::is_one(&String::from_utf8_lossy(&head)) {
        Manifest::read(name, &whole(text)?).map(|manifest| Content::Manifest(Box::new(manifest)))
    } else {
        Ok(text::read(name, text, is_nested)?)
    })
}

fn has_log_header(text: &[u8]) -> bool {
    memmem::find(text, b"# nThread").is_some()
}

fn is_json(head: &[u8]) -> bool {
    const KEYS: [&str; 6] =
        ["\"start_time\"", "\"schema_version\"", "\"collectives\"", "\"args\"", "\"busBw\"", "\"launches\""];
    let start = head.trim_ascii_start();
    start.strip_prefix(b"[").unwrap_or(start).trim_ascii_start().starts_with(b"{")
        && KEYS.iter().any(|key| memmem::find(head, key.as_bytes()).is_some())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Json {
    Baseline,
    Summary,
    Probe,
    Native,
    Rccl,
    Other,
}

impl Json {
    fn of(text: &str) -> Self {
        // A damaged file has no keys to list, but it must still be known for what it was.
        let keys = serde_json::from_str::<HashMap<String, IgnoredAny>>(text).ok();
        let has = |key: &str| {
            keys.as_ref().map_or_else(|| text.contains(&format!("\"{key}\"")), |keys| keys.contains_key(key))
        };
        let is_start_of_native = || text.split('"').skip(1).step_by(2).take(2).eq(["version", "start_time"]);
        match () {
            () if has("busBw") && has("inPlace") => Self::Rccl,
            () if has("args") && (has("version") || has("config")) && (has("start_time") || has("env")) => Self::Native,
            () if keys.is_none() && is_start_of_native() => Self::Native,
            () if has("verdict") && has("findings") => Self::Other,
            () if has("profile") && has("sweep") => Self::Baseline,
            () if has("probed_gpus") => Self::Probe,
            () if has("collectives") && (has("schema_version") || has("benchmark_id")) => Self::Summary,
            () if has("schema_version") && has("row_count") && has("status") => Self::Summary,
            () if keys.is_none() && has("schema_version") && has("benchmark_id") => Self::Summary,
            () => Self::Other,
        }
    }
}

fn read_json(name: &str, text: &str, is_nested: bool) -> Result<Content> {
    Ok(match Json::of(text) {
        Json::Summary => Content::Stored(Box::new(Summary::read(name, text)?)),
        Json::Native => Content::Launches(vec![native_json::read(name, text)?]),
        Json::Rccl => Content::Launches(rccl::read_json(name, text)?),
        Json::Probe => {
            let probe: Versioned<Probe> = Schema::read("probe", name, text)?;
            Content::Hardware(probe.content.facts(&Location::new(name, 0)))
        }
        // A baseline that lies in a folder of results would otherwise vote for the new run.
        Json::Baseline if !is_nested => {
            Content::Stored(Box::new(Schema::read::<Baseline>("baseline", name, text)?.into_evidence()))
        }
        Json::Baseline | Json::Other => Content::Other,
    })
}
