//! The rows of a table. nccl-tests writes each in three pieces, and other output can land between them.

use std::borrow::Cow;

use jiff::civil::DateTime;
use memchr::memchr;

use super::words;
use crate::ingest::identify::Counts;
use crate::model::stats::Spread;
use crate::model::{self, Cell, Row};

/// The cells of one placement that every layout has: time, algbw, busbw, and `#wrong` or `error`.
const BASIC_CELLS: usize = 4;
/// With `-I`, `i_min i_max i_p99 i_cv%` follow.
const MOST_CELLS: usize = 8;
/// A row with every optional column, after a long prefix.
const MOST_WORDS: usize = 40;

/// The layout that a column header announces.
#[derive(Clone, Copy)]
pub struct Columns {
    has_redop: bool,
    has_root: bool,
    /// The old `error` column is a largest deviation, which only the footer can judge.
    counts_wrong: bool,
    pub reports_cpu_time: bool,
    cells_per_placement: usize,
}

impl Columns {
    pub fn read(text: &str) -> Option<Self> {
        let names: Vec<&str> = text.split_ascii_whitespace().collect();
        let mut times = (0..names.len()).filter(|&at| matches!(names[at], "time" | "cputime"));
        let (first, second) = (times.next()?, times.next()?);
        let is_known = names.starts_with(&["size", "count", "type"])
            && (BASIC_CELLS..=MOST_CELLS).contains(&(second - first))
            && names[first + 1..].starts_with(&["algbw", "busbw"]);
        is_known.then(|| Self {
            has_redop: names.contains(&"redop"),
            has_root: names.contains(&"root"),
            counts_wrong: names[first + 3] == "#wrong",
            reports_cpu_time: names[first] == "cputime",
            cells_per_placement: second - first,
        })
    }
}

pub enum Parsed {
    Nothing,
    /// A row with no column header above it.
    Headless,
    Piece,
    Taken,
}

/// Collects rows into tables.
#[derive(Default)]
pub struct Table {
    columns: Option<Columns>,
    /// How many words a launcher puts before each line. One of them may look like a time.
    prefix_words: usize,
    /// How many iterations each `-I` summary covers.
    pub iterations: u32,
    pub tables: Vec<model::Table>,
    /// The first time stamp of `-S`.
    pub started: Option<DateTime>,
    /// The first row that could not be read.
    pub damaged_line: Option<u32>,
    pub counts: Counts,
    open: Option<OpenRow>,
}

struct OpenRow {
    heading: model::Table,
    size_bytes: u64,
    line: u32,
    /// `None` stands for `N/A`.
    cells: [Option<f64>; 2 * MOST_CELLS],
    filled: usize,
}

impl Table {
    pub fn start(&mut self, columns: Columns, prefix: &str) {
        (self.columns, self.prefix_words) = (Some(columns), without_tags(prefix).split_ascii_whitespace().count());
    }

    pub fn unfinished_line(&self) -> Option<u32> {
        self.open.as_ref().map(|row| row.line)
    }

    pub fn read(&mut self, number: u32, line: &str, is_host: impl Fn(&str) -> bool) -> Parsed {
        let line = without_tags(line);
        let mut buffer = [""; MOST_WORDS];
        let words = words::split(&line, &mut buffer);
        let opening = |(start, w): (usize, &[&str])| {
            (is_datatype(w[2]) && is_whole(w[1])).then(|| Some((start, size_in(w[0])?)))?
        };
        let start = words.windows(3).enumerate().find_map(opening);
        let cells = match (start, self.columns) {
            (Some((start, size_bytes)), Some(columns)) => {
                self.begin(number, size_bytes, &words[start..], columns, &is_host)
            }
            (Some((start, _)), None) if words[start..].iter().filter(|word| is_figure(word)).count() >= 6 => {
                return Parsed::Headless;
            }
            (None, Some(_)) if self.open.is_some() => {
                let words = words.get(self.prefix_words..).unwrap_or_default();
                match words.windows(3).position(|w| w.iter().all(|w| is_figure(w))) {
                    Some(start) => &words[start..],
                    None => return Parsed::Nothing,
                }
            }
            _ => return Parsed::Nothing,
        };
        self.fill(cells, &is_host)
    }

    /// Opens a row with its leading columns, and returns the words after them.
    fn begin<'w>(
        &mut self,
        line: u32,
        size_bytes: u64,
        words: &'w [&'w str],
        columns: Columns,
        is_host: &impl Fn(&str) -> bool,
    ) -> &'w [&'w str] {
        self.damaged_line = self.damaged_line.or(self.unfinished_line());
        let mut heading = model::Table { datatype: unfused(words[2], is_host).into(), ..model::Table::default() };
        let mut rest = &words[3..];
        if columns.has_redop {
            // Some versions leave the operation blank.
            let redop = rest.first().filter(|word| word.starts_with(|c: char| c.is_ascii_alphabetic()));
            let whole =
                |word: &&'w str| if rest.len() == 1 || !columns.has_root { unfused(word, is_host) } else { *word };
            heading.redop = Some(redop.map_or("", whole).into());
            rest = &rest[usize::from(redop.is_some())..];
        }
        if let (true, [root, after @ ..]) = (columns.has_root, rest) {
            heading.root = root.parse().or_else(|_| number_before_text(root, is_host).parse()).ok();
            rest = if heading.root.is_some() { after } else { &[] };
        }
        if self.counts == Counts::Unknown {
            self.counts = Counts::of(size_bytes, words[1].parse().unwrap_or(0), &heading.datatype);
        }
        self.open = Some(OpenRow { heading, size_bytes, line, cells: [None; 2 * MOST_CELLS], filled: 0 });
        rest
    }

    fn fill(&mut self, words: &[&str], is_host: &impl Fn(&str) -> bool) -> Parsed {
        let (Some(row), Some(columns)) = (&mut self.open, self.columns) else { return Parsed::Nothing };
        let (wanted, mut words) = (2 * columns.cells_per_placement, words.iter());
        while row.filled < wanted {
            let Some(word) = words.next() else { return Parsed::Piece };
            let whole = cell(word);
            // Only the last cell of a piece can have other output stuck to it.
            let ends_piece = (row.filled + 1).is_multiple_of(BASIC_CELLS);
            match whole.or_else(|| cell(number_before_text(word, is_host)).filter(|_| ends_piece)) {
                Some(value) => (row.cells[row.filled], row.filled) = (value, row.filled + 1),
                None => return Parsed::Piece,
            }
            if whole.is_none() && row.filled < wanted {
                return Parsed::Piece;
            }
        }
        if let (None, [date, time, ..]) = (self.started, words.as_slice()) {
            self.started = format!("{date}T{time}").parse().ok();
        }
        if let Some(row) = self.open.take() {
            self.close(row, columns);
        }
        Parsed::Taken
    }

    fn close(&mut self, open: OpenRow, columns: Columns) {
        let width = columns.cells_per_placement;
        let placements = [&open.cells[..width], &open.cells[width..2 * width]];
        // A row that moved nothing may divide zero by zero.
        let figure = |value: Option<f64>| value.filter(|v| v.is_finite()).or((open.size_bytes == 0).then_some(0.0));
        let cell = |cells: &[Option<f64>]| {
            let wrong = match cells[3].filter(|_| columns.counts_wrong) {
                Some(count) if !(count >= 0.0 && count.is_finite()) => return None,
                count => count.map(|count| count.ceil() as u64),
            };
            Some(Cell { time_us: figure(cells[0])?, algbw_gbs: figure(cells[1])?, busbw_gbs: figure(cells[2])?, wrong })
        };
        let [Some(out_of_place), Some(in_place)] = placements.map(cell) else {
            self.damaged_line.get_or_insert(open.line);
            return;
        };
        let spread = |cells: &[Option<f64>]| Spread::of_printed(self.iterations, cells[0]?, cells[5]?, cells[7]?);
        let iterations = (width == MOST_CELLS).then(|| placements.map(spread));
        let row =
            Row { size_bytes: open.size_bytes, line: open.line, cells: [out_of_place, in_place], ..Row::default() };
        model::Table::append(&mut self.tables, open.heading, row, iterations);
    }
}

/// Blanks `[0]` and `[1,0]<stdout>:`, which MPI launchers put before each piece of a row.
fn without_tags(line: &str) -> Cow<'_, str> {
    if memchr(b'[', line.as_bytes()).is_none() {
        return Cow::Borrowed(line);
    }
    let (mut kept, mut rest) = (String::with_capacity(line.len()), line);
    while let Some((before, after)) =
        rest.split_once('[').and_then(|(before, tag)| Some((before, tag.split_once(']')?.1)))
    {
        kept.extend([before, " "]);
        rest = after.strip_prefix("<stdout>:").or(after.strip_prefix("<stderr>:")).unwrap_or(after);
    }
    Cow::Owned(kept + rest)
}

fn is_datatype(word: &str) -> bool {
    word.starts_with(['i', 'u', 'h', 'f', 'd', 'b'])
        && ["float", "double", "half", "int", "uint", "bfloat", "bf16", "f8", "fp8"].iter().any(|t| word.starts_with(t))
}

fn is_whole(word: &str) -> bool {
    word.strip_prefix('-').unwrap_or(word).bytes().all(|b| b.is_ascii_digit())
}

/// A size of twelve digits fills its column and touches the prefix.
fn size_in(word: &str) -> Option<u64> {
    word.parse().ok().or_else(|| word.rsplit_once([':', '|'])?.1.parse().ok())
}

/// Whether it can be a time or a bandwidth. Small whole numbers, as in NCCL's own tables, cannot.
fn is_figure(word: &str) -> bool {
    (word.len() >= 4 || word.contains('.')) && word.parse::<f64>().is_ok()
}

/// `Some(None)` for `N/A`. rccl-tests marks a large error with an asterisk.
fn cell(word: &str) -> Option<Option<f64>> {
    if word == "N/A" { Some(None) } else { words::number(word.strip_suffix('*').unwrap_or(word)).map(Some) }
}

/// The word without the `HOST:` of a message that is stuck to it.
fn unfused<'w>(word: &'w str, is_host: &impl Fn(&str) -> bool) -> &'w str {
    let Some(fused) = word.bytes().position(|b| b == b':').map(|end| &word[..end]) else { return word };
    fused.char_indices().skip(1).find(|&(at, _)| is_host(&fused[at..])).map_or(word, |(at, _)| &word[..at])
}

/// The cell at the start of a word that runs on into other output. A host name may begin with digits.
fn number_before_text<'w>(word: &'w str, is_host: &impl Fn(&str) -> bool) -> &'w str {
    match unfused(word, is_host) {
        cell if cell.len() < word.len() => cell,
        _ if word.starts_with("N/A") => "N/A",
        _ => &word[..word.find(|c: char| !(c.is_ascii_digit() || c == '.' || c == '-')).unwrap_or(word.len())],
    }
}
