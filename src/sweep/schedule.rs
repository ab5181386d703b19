//! The order of launches, and when a series has had enough of them.

use crate::model::report::Certainty;

/// No series is launched more often than this, on a side, to settle a doubt.
pub const MOST_LAUNCHES: usize = 5;
/// With this many, one congested launch is outvoted.
const CONFIRMING_LAUNCHES: usize = 3;
/// `upgrade` starts with old, new, new, old.
pub const FIRST_PAIRS: usize = 2;

/// The items this many times, every second round backwards, so that drift falls on all alike.
pub fn mirrored<T: Clone>(items: &[T], rounds: usize) -> Vec<T> {
    (0..rounds).flat_map(|round| in_turn(items, round)).collect()
}

/// The items in the order of this round.
pub fn in_turn<T: Clone>(items: &[T], round: usize) -> Vec<T> {
    if round.is_multiple_of(2) { items.to_vec() } else { items.iter().rev().cloned().collect() }
}

/// A failure needs a majority of three launches and a clear margin, or else all five, so looking after each
/// launch adds almost no false alarms. `is_paired` says that the baseline is launched too.
pub fn wants_another(certainty: Certainty, launches: usize, is_paired: bool) -> bool {
    match certainty {
        Certainty::InDoubt => launches < MOST_LAUNCHES,
        Certainty::Slower => launches < CONFIRMING_LAUNCHES,
        Certainty::Faster => is_paired && launches < CONFIRMING_LAUNCHES,
        Certainty::Settled => false,
    }
}
