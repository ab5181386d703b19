//! The words and numbers of a line. These two loops are most of the time that it takes to read a log.

/// The first words of the line, as many as the buffer holds. Control characters count as space.
/// Tables are mostly padding, so it finds the edges of words eight bytes at a time.
pub fn split<'b, 'a>(line: &'a str, buffer: &'b mut [&'a str]) -> &'b [&'a str] {
    let (mut count, mut offset) = (0, 0);
    while offset < line.len() {
        let in_word = word_bits(&line.as_bytes()[offset..]);
        let (mut starts, mut ends) = (in_word & !(in_word << 1), !in_word & (in_word << 1));
        while ends != 0 && count < buffer.len() {
            buffer[count] = &line[offset + starts.trailing_zeros() as usize..offset + ends.trailing_zeros() as usize];
            (starts, ends, count) = (starts & (starts - 1), ends & (ends - 1), count + 1);
        }
        // A word that runs past the block starts the next one, unless it is too long for any.
        offset += match starts.trailing_zeros() as usize {
            _ if count == buffer.len() => break,
            0 => {
                let word = line[offset..].split(|c| c <= ' ').next().unwrap_or_default();
                (buffer[count], count) = (word, count + 1);
                word.len()
            }
            next => next,
        };
    }
    &buffer[..count]
}

/// The same as `str::parse`, and quicker for the short plain decimals that fill a table.
pub fn number(word: &str) -> Option<f64> {
    // With so few digits, both numbers are exact, and so their quotient is rounded correctly.
    const POWERS: [f64; 12] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11];
    let (mut digits, mut decimals) = (0_i64, None);
    for (at, byte) in word.bytes().enumerate() {
        match byte {
            b'0'..=b'9' if at < POWERS.len() => digits = 10 * digits + i64::from(byte - b'0'),
            b'.' if at > 0 && decimals.is_none() => decimals = Some(word.len() - at - 1),
            _ => return word.parse().ok(),
        }
    }
    (!word.is_empty()).then(|| digits as f64 / POWERS[decimals.unwrap_or(0)])
}

/// A bit for each of the first 64 bytes, set where the byte is above the space character.
fn word_bits(bytes: &[u8]) -> u64 {
    const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
    const HIGH_BITS: u64 = 0x80 * EACH_BYTE;
    /// Multiplying by this gathers the lowest bit of each byte into the top byte.
    const GATHER: u64 = 0x0102_0408_1020_4080;
    let mut padded = [b' '; 64];
    let block = bytes.first_chunk::<64>().unwrap_or_else(|| {
        padded[..bytes.len()].copy_from_slice(bytes);
        &padded
    });
    block.as_chunks().0.iter().enumerate().fold(0, |bits, (index, eight)| {
        let eight = u64::from_le_bytes(*eight);
        // Adding 0x5f carries into a byte's high bit exactly when its low bits are above 0x20.
        let above_space = (((eight & !HIGH_BITS) + 0x5f * EACH_BYTE) | eight) & HIGH_BITS;
        bits | ((above_space >> 7).wrapping_mul(GATHER) >> 56) << (8 * index)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn words_agree_with_the_standard_library(line in "[ \t0-9a-z!é×]{0,150}([a-zé]{60,140} x)?") {
            let expected: Vec<&str> = line.split_ascii_whitespace().take(20).collect();
            let mut buffer = [""; 20];
            prop_assert_eq!(split(&line, &mut buffer), expected);
        }

        #[test]
        fn numbers_agree_with_the_standard_library(word in "-?[0-9]{0,9}\\.?[0-9]{0,9}(e[+-]?[0-9])?") {
            prop_assert_eq!(number(&word), word.parse().ok());
        }
    }
}
