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
pub mod manifest;
mod native_json;
mod nvidia_smi;
mod rccl;
mod source;
mod text;

use std::path::PathBuf;

pub use audit::audit;
pub use content::{is_baseline, may_be_baseline, read_text};
pub use duplicates::without_duplicates;
pub use manifest::Manifest;

use crate::model::{Collective, Evidence};

/// Reads files, folders, archives and `-`. What goes wrong is among the findings.
///
/// `collectives` settles old logs that fit more than one.
pub fn read(inputs: &[PathBuf], collectives: &[Collective]) -> Evidence {
    assemble::assemble(source::read_inputs(inputs), collectives)
}

/// Reads one input that is already in memory.
pub fn read_bytes(name: &str, mut bytes: &[u8]) -> Evidence {
    assemble::assemble(vec![source::read_stream(name, &mut bytes)], &[])
}
