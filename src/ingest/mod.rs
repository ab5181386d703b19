//! Bytes to launches, each with its outcome and its consistency checked.
//!
//! 1. `source` walks files, folders and archives.
//! 2. `content` tells each file's format, and hands it to that format's reader.
//! 3. `assemble` joins what belongs together: logs, manifests, debug files and hardware listings.
//! 4. `audit` holds each launch against itself.

mod assemble;
mod audit;
mod checksums;
mod consistency;
mod content;
mod debug_log;
mod duplicates;
mod graph;
mod identify;
mod listings;
pub mod manifest;
mod native_json;
mod nvidia_smi;
mod rccl;
mod source;
mod text;

use std::path::{Path, PathBuf};

pub use audit::audit;
pub use content::{is_baseline, may_be_baseline, read_text};
pub use duplicates::without_duplicates;
pub use manifest::Manifest;

use self::content::Content;
use crate::model::{Collective, Evidence};

/// Reads files, folders, archives and `-`. What goes wrong is among the findings.
///
/// `collectives` settles old logs that fit more than one.
pub fn read(inputs: &[PathBuf], collectives: &[Collective]) -> Evidence {
    assemble::assemble(source::read_inputs(inputs), collectives)
}

/// What a file holds that took GPU time to make.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub enum Holding {
    #[strum(to_string = "nccl-tests output")]
    Log,
    #[strum(to_string = "a summary")]
    Summary,
    #[strum(to_string = "a baseline")]
    Baseline,
}

pub fn holding(path: &Path) -> Option<Holding> {
    let holding = |content| match content {
        Content::Launches(all) => all.iter().any(|fresh| fresh.launch.rows().next().is_some()).then_some(Holding::Log),
        Content::Stored(_) => Some(Holding::Summary),
        _ => None,
    };
    let files = || source::read_inputs(&[path.to_owned()]).into_iter().flat_map(|input| input.files);
    is_baseline(path).then_some(Holding::Baseline).or_else(|| files().find_map(|found| holding(found.content.ok()?)))
}

/// Reads one input that is already in memory.
pub fn read_bytes(name: &str, mut bytes: &[u8]) -> Evidence {
    assemble::assemble(vec![source::read_stream(name, &mut bytes)], &[])
}
