//! The text that nccl-tests and rccl-tests print, under any launcher's prefix and among any other output.

mod draft;
mod header;
mod lines;
mod rows;
mod trouble;
mod words;

use std::io::{self, Read};
use std::mem;

use memchr::{memchr, memchr_iter};

use self::draft::Draft;
use self::header::Comment;
use self::rows::Parsed;
use super::content::{Content, Fresh, Place};
use super::debug_log::{DebugLine, DebugLog};
use super::nvidia_smi::Listing;
use crate::limits;
use crate::model::{Collective, Location, Software};

pub fn read(file: &str, text: impl Read, is_nested: bool) -> io::Result<Content> {
    let mut reader = Reader { file, done: Vec::with_capacity(1), ..Reader::default() };
    match lines::for_each(text, |number, line| reader.line(number, line)) {
        // A folder may hold a core dump or the like, which is no reason to refuse the results beside it.
        Err(error) if error.kind() == io::ErrorKind::FileTooLarge && is_nested && reader.has_found_nothing() => {
            Ok(Content::Other)
        }
        result => result.map(|()| reader.finish()),
    }
}

#[derive(Default)]
struct Reader<'a> {
    file: &'a str,
    done: Vec<Fresh>,
    draft: Option<Draft>,
    rows: u64,
    /// What has been seen of the next launch before its header.
    software: Software,
    debug: DebugLog,
    hints: Hints,
    listing: Listing,
    /// Per-call logging repeats one line thousands of times.
    last_debug_line: String,
}

/// The lines that may name the collective of a log too old to name it itself.
#[derive(Default)]
struct Hints {
    last_with_binary: String,
    last: String,
}

impl Reader<'_> {
    fn has_found_nothing(&self) -> bool {
        self.draft.is_none() && self.done.is_empty()
    }

    fn line(&mut self, number: u32, line: &str) -> io::Result<()> {
        if line == self.last_debug_line {
            return Ok(());
        }
        let (rest, debug_line) = DebugLine::split(line, |host| self.draft.as_ref().is_some_and(|d| d.has_host(host)));
        let is_remark = rest == "#" || rest.starts_with("# ");
        let is_row = !is_remark && !rest.is_empty() && self.row(number, rest)?;
        if let Some(debug_line) = debug_line {
            let place = Place { file: self.file, line: number };
            self.open_debug().read(&debug_line, place);
            if !is_row {
                line.clone_into(&mut self.last_debug_line);
            }
            if rest.is_empty() {
                return Ok(());
            }
        }
        if is_row && !self.draft.as_ref().is_some_and(Draft::is_in_a_row) {
            return Ok(());
        }
        // The prefix may hold a `#` too, as a root prompt and BuildKit's step number do.
        let comment_at = |hash: usize| Some((&rest[..hash], Comment::read(&rest[hash + 1..])?));
        match if is_remark { comment_at(0) } else { memchr_iter(b'#', rest.as_bytes()).take(3).find_map(comment_at) } {
            Some((prefix, comment)) => self.comment(number, prefix, comment)?,
            None if debug_line.is_some() => {}
            None if is_remark && memchr(b':', rest.as_bytes()).is_none() => {}
            None => self.other(number, rest),
        }
        Ok(())
    }

    /// NCCL's lines after a footer belong to the next launch.
    fn open_debug(&mut self) -> &mut DebugLog {
        match &mut self.draft {
            Some(draft) if !draft.has_footer() => &mut draft.fresh.debug,
            _ => &mut self.debug,
        }
    }

    fn row(&mut self, number: u32, line: &str) -> io::Result<bool> {
        let parsed = match &mut self.draft {
            Some(draft) => draft.row(number, line),
            None => rows::Table::default().read(number, line, |_| false),
        };
        match parsed {
            Parsed::Nothing => return Ok(false),
            Parsed::Headless => self.draft(number).damaged(number, "a row stands outside any table"),
            Parsed::Taken => self.rows += 1,
            Parsed::Piece => {}
        }
        limits::ROWS.check(self.rows).map(|()| true)
    }

    fn comment(&mut self, number: u32, prefix: &str, comment: Comment) -> io::Result<()> {
        if let Comment::Versions(software) = comment {
            self.software = software;
            return Ok(());
        }
        if self.draft.as_ref().is_some_and(|draft| draft.ends_before(&comment)) {
            self.close();
            limits::LAUNCHES.check(self.done.len() as u64)?;
        }
        if self.draft.is_none() && !comment.opens_a_launch() {
            return Ok(());
        }
        if comment.opens_a_launch() && self.software.nccl_tests.is_some() {
            self.draft(number).fresh.launch.software = mem::take(&mut self.software);
        }
        self.draft(number).take(number, prefix, comment)
    }

    fn other(&mut self, number: u32, line: &str) {
        let place = Place { file: self.file, line: number };
        if let Some(trouble) = trouble::read(line) {
            let has_ended = self.draft.as_ref().is_some_and(Draft::has_footer);
            if trouble.opens_a_launch && has_ended {
                self.close();
            }
            if trouble.opens_a_launch || (self.draft.is_some() && !has_ended) {
                self.draft(number).trouble(number, trouble);
            }
        } else if let Some(version) = DebugLog::bare_version(line) {
            self.open_debug().version("", version, place);
        } else if !self.listing.read(line, place) {
            if line.contains("_perf") {
                line.clone_into(&mut self.hints.last_with_binary);
            } else if line.bytes().any(|b| b.is_ascii_alphabetic()) && !line.contains('#') {
                line.clone_into(&mut self.hints.last);
            }
        }
    }

    fn draft(&mut self, number: u32) -> &mut Draft {
        self.draft.get_or_insert_with(|| {
            let Hints { last_with_binary, last } = mem::take(&mut self.hints);
            let mut fresh = Fresh { debug: mem::take(&mut self.debug), ..Fresh::default() };
            fresh.hints = [last_with_binary, last].iter().map(|line| Collective::mentioned_in(line)).collect();
            fresh.launch.source = Location::new(self.file, number);
            Draft::new(fresh)
        })
    }

    fn close(&mut self) {
        self.last_debug_line.clear();
        self.done.extend(self.draft.take().map(Draft::finish));
    }

    fn finish(mut self) -> Content {
        let has_ended = self.draft.as_ref().is_none_or(Draft::has_footer);
        self.close();
        // A version line with nothing after it is a launch that stopped at once.
        if self.software.nccl_tests.is_some() && has_ended {
            self.draft(0);
            self.close();
        }
        let hardware = self.listing.facts();
        for fresh in &mut self.done {
            fresh.launch.facts.extend(hardware.iter().cloned());
        }
        match () {
            () if !self.done.is_empty() => Content::Launches(self.done),
            () if !self.debug.is_empty() => Content::Debug(Box::new(self.debug)),
            () if !hardware.is_empty() => Content::Hardware(hardware),
            () => Content::Other,
        }
    }
}
