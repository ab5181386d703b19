//! Finds the files in an input. Archives are streamed and never unpacked to disk.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;
use rayon::prelude::*;
use walkdir::WalkDir;

use super::checksums::{Digest, Hashing};
use super::content::{self, Content, peek};
use crate::limits;
use crate::model::{Finding, Result};

/// One argument of the command line, with the files in it.
pub struct Input {
    pub name: String,
    pub files: Vec<Found>,
}

pub struct Found {
    /// Its path, which for an archive's member continues the archive's.
    pub name: String,
    pub bytes: Bytes,
    pub content: Result<Content>,
}

/// How a checksum of the file can be had.
#[derive(Clone)]
pub enum Bytes {
    OnDisk(PathBuf),
    Streamed(Digest),
    Gone,
}

impl Found {
    /// The folder, with its closing slash, and the name within it.
    pub fn split_name(name: &str) -> (&str, &str) {
        name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
    }

    fn failed(name: &str, error: &io::Error) -> Self {
        let content = Err(Finding::unreadable(name, error).into());
        Self { name: name.to_owned(), bytes: Bytes::Gone, content }
    }
}

pub fn read_inputs(paths: &[PathBuf]) -> Vec<Input> {
    let read = |path: &PathBuf| match path.to_str() {
        Some("-") => read_stream("(standard input)", &mut io::stdin()),
        _ => {
            let files = if path.is_dir() { read_folder(path) } else { read_file(path, false) };
            Input { name: path.display().to_string(), files }
        }
    };
    paths.par_iter().map(read).collect()
}

pub fn read_stream(name: &str, reader: &mut dyn Read) -> Input {
    Input { name: name.to_owned(), files: unpack(name, reader, false, &Bytes::Gone) }
}

fn read_folder(folder: &Path) -> Vec<Found> {
    let (mut paths, mut failures) = (Vec::new(), Vec::new());
    for entry in WalkDir::new(folder).follow_links(true).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        match entry {
            Ok(entry) if entry.file_type().is_file() => paths.push(entry.into_path()),
            Err(error) if error.loop_ancestor().is_none() => {
                let name = error.path().unwrap_or(folder).display().to_string();
                failures.push(Found::failed(&name, &error.into()));
            }
            _ => {}
        }
    }
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    paths.par_iter().flat_map_iter(|path| read_file(path, true)).chain(failures).collect()
}

fn read_file(path: &Path, is_nested: bool) -> Vec<Found> {
    let name = path.to_string_lossy();
    match File::open(path) {
        Ok(file) => unpack(&name, &mut BufReader::with_capacity(1 << 14, file), is_nested, &Bytes::OnDisk(path.into())),
        Err(error) => vec![Found::failed(&name, &error)],
    }
}

fn unpack(name: &str, reader: &mut dyn Read, is_nested: bool, bytes: &Bytes) -> Vec<Found> {
    let (unpacker, mut files) = (Unpacker::default(), Vec::with_capacity(1));
    if let Err(error) = unpacker.read(name, reader, is_nested, 0, &mut files) {
        return vec![Found::failed(name, &error)];
    }
    if let Some(whole) = files.last_mut() {
        whole.bytes = bytes.clone();
    }
    files
}

/// Counts what one file unpacks to, across all of its layers.
#[derive(Default)]
struct Unpacker {
    bytes: Cell<u64>,
    entries: Cell<u64>,
}

impl Unpacker {
    /// Adds the file's members, if it has any, and last the file itself.
    fn read(
        &self,
        name: &str,
        reader: &mut dyn Read,
        is_nested: bool,
        depth: u64,
        files: &mut Vec<Found>,
    ) -> io::Result<()> {
        const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
        const TAR_MAGIC: (std::ops::Range<usize>, &[u8]) = (257..262, b"ustar");
        limits::ARCHIVE_DEPTH.check(depth)?;
        let head = peek(reader, TAR_MAGIC.0.end)?;
        let mut whole = head.as_slice().chain(reader);
        if head.starts_with(GZIP_MAGIC) {
            let mut unzipped = Counted { reader: MultiGzDecoder::new(whole), total: &self.bytes };
            return self.read(name, &mut unzipped, is_nested, depth + 1, files);
        }
        let content = if head.get(TAR_MAGIC.0) == Some(TAR_MAGIC.1) {
            self.read_tar(name, &mut whole, depth + 1, files)?;
            Ok(Content::Archive)
        } else {
            content::read(name, &mut whole, is_nested)?
        };
        files.push(Found { name: name.to_owned(), bytes: Bytes::Gone, content });
        Ok(())
    }

    fn read_tar(&self, name: &str, reader: &mut dyn Read, depth: u64, files: &mut Vec<Found>) -> io::Result<()> {
        let first = files.len();
        for entry in tar::Archive::new(&mut *reader).entries()? {
            self.entries.set(self.entries.get() + 1);
            limits::ARCHIVE_ENTRIES.check(self.entries.get())?;
            let entry = entry?;
            if entry.header().entry_type().is_file() {
                let member = format!("{name}/{}", entry.path()?.to_string_lossy().trim_start_matches("./"));
                // SHA256SUMS may come last, so every member is hashed on the way.
                let mut hashing = Hashing::new(entry);
                self.read(&member, &mut hashing, true, depth, files)?;
                if let Some(found) = files.last_mut() {
                    found.bytes = Bytes::Streamed(hashing.finish()?);
                }
            }
        }
        files[first..].sort_by(|a, b| a.name.cmp(&b.name));
        // Reading to the end makes gzip verify its checksum.
        io::copy(reader, &mut io::sink()).map(drop)
    }
}

struct Counted<'a, R> {
    reader: R,
    total: &'a Cell<u64>,
}

impl<R: Read> Read for Counted<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.total.set(self.total.get() + count as u64);
        limits::UNPACKED_BYTES.check(self.total.get()).map(|()| count)
    }
}
