//! Holds the files of an evidence package against its `SHA256SUMS`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};

use sha2::{Digest as _, Sha256};

use super::content::Content;
use super::source::{Bytes, Found};
use crate::model::{Code, Finding, Location, words};

pub const FILE_NAME: &str = "SHA256SUMS";

pub type Digest = [u8; 32];

pub struct Hashing<R> {
    reader: R,
    hasher: Sha256,
}

impl<R: Read> Hashing<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, hasher: Sha256::new() }
    }

    /// Reads what is left, and gives the digest of the whole.
    pub fn finish(mut self) -> io::Result<Digest> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(self.hasher.finalize().into())
    }
}

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        self.hasher.update(&buffer[..count]);
        Ok(count)
    }
}

/// Only files that were given are opened, so a list cannot point the gate elsewhere.
pub fn verify(files: &[Found]) -> Vec<Finding> {
    let list_of = |found| match found {
        &Found { ref name, content: Ok(Content::Checksums(ref text)), .. } => Some((name, text)),
        _ => None,
    };
    let lists: Vec<_> = files.iter().filter_map(list_of).collect();
    if lists.is_empty() {
        return Vec::new();
    }
    let present = files.iter().map(|found| (found.name.as_str(), &found.bytes)).collect();
    lists.into_iter().flat_map(|(name, text)| verify_list(name, text, &present)).collect()
}

fn verify_list(list: &str, text: &str, present: &HashMap<&str, &Bytes>) -> Vec<Finding> {
    let (folder, _) = Found::split_name(list);
    let (mut findings, mut absent) = (Vec::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let Some((expected, path)) = entry(line) else {
            let finding = Finding::new(Code::Unreadable, "this line is not a SHA-256 digest and a path");
            return vec![finding.at(&Location::new(list, number))];
        };
        let name = format!("{folder}{path}");
        let digest = match present.get(name.as_str()) {
            Some(Bytes::OnDisk(path)) => File::open(path).and_then(|file| Hashing::new(file).finish()),
            Some(Bytes::Streamed(digest)) => Ok(*digest),
            Some(Bytes::Gone) | None => {
                absent.push(path);
                continue;
            }
        };
        match digest {
            Err(error) => findings.push(Finding::unreadable(&name, &error)),
            // A list made with `sha256sum *` names itself, with a digest that cannot be right.
            Ok(digest) if digest == expected || name == list => {}
            Ok(_) => {
                let message = format!("has changed since line {number} of {FILE_NAME} was written");
                findings.push(Finding::new(Code::ChecksumMismatch, message).in_file(name));
            }
        }
    }
    if !absent.is_empty() {
        let message = format!("lists {} not found here, such as {}", words::count(absent.len(), "file"), absent[0]);
        findings.push(Finding::new(Code::FileAbsent, message).in_file(list));
    }
    findings
}

/// Reads `DIGEST  PATH`, or the BSD form `SHA256 (PATH) = DIGEST`.
fn entry(line: &str) -> Option<(Digest, &str)> {
    let (path, digits) = match line.strip_prefix("SHA256 (") {
        Some(tagged) => tagged.rsplit_once(") = ")?,
        None => line.split_once(' ').map(|(digits, path)| (path.trim_start_matches([' ', '*']), digits))?,
    };
    Some((hex::decode(digits).ok()?.try_into().ok()?, path.trim_start_matches("./")))
}
