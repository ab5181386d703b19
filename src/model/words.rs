//! Small pieces of English for messages.

use std::fmt::Display;

use itertools::Itertools;

/// "1 launch", "3 launches".
pub fn count(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{number} {noun}{ending}")
}

/// The first few items, and how many more there are.
pub fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(SHOWN).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// The text, cut to a length that fits in a message.
pub fn excerpt(text: &str) -> String {
    const CHARACTERS: usize = 240;
    match text.char_indices().nth(CHARACTERS) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}

/// A change in percent, with no minus sign on one that rounds to nothing.
pub fn signed(percent: f64) -> String {
    format!("{:+.1}%", (percent * 10.0).round() / 10.0 + 0.0)
}

/// A time or bandwidth with about four significant digits.
pub fn figure(value: f64) -> String {
    let decimals = [1000.0, 100.0, 1.0].iter().filter(|&&bound| value < bound).count();
    format!("{value:.decimals$}")
}
