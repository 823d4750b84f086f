//! Guesses into matches, by comparing the bytes on both sides of each.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::guess::Guess;
use crate::common_prefix_len;

/// Positions and distances in a chunk then fit 16 bits.
pub(super) const MAX_CHUNK_LEN: usize = u16::MAX as usize;
pub(super) const MIN_MATCH_LEN: u32 = 4;
/// The bytes that one comparison covers on each side of a guess.
pub(super) const REACH: usize = 32;
/// LZ4 lets no match start in a block's last 12 bytes, or cover any of its last 5.
const NO_START_WITHIN: usize = 12;
const NO_MATCH_WITHIN: usize = 5;

/// A chunk, from [`REACH`] on. Any 16-bit position can be read around without a check.
pub(super) type Window = [u8; (1 << 16) + 2 * REACH];

/// The bytes from `start` to `end` are those `distance` before them.
#[derive(Clone, Copy, Default)]
pub(super) struct Match {
    pub start: u16,
    pub end: u16,
    pub distance: u16,
}

pub(super) struct Matched<'a> {
    pub window: &'a Window,
    pub len: usize,
    /// In order, and none overlaps another.
    pub matches: &'a [Match],
}

pub(super) struct Confirmer {
    window: Box<Window>,
    matches: Vec<Match>,
}

impl Default for Confirmer {
    fn default() -> Self {
        Self { window: Box::new([0; _]), matches: Vec::new() }
    }
}

impl Confirmer {
    /// `chunk` starts at `offset` in the payload. Any guesses at all give true matches.
    #[inline(always)]
    pub fn confirm<S: Simd>(&mut self, simd: S, chunk: &[u8], offset: u32, guesses: &[Guess]) -> Matched<'_> {
        self.window[REACH..][..chunk.len()].copy_from_slice(chunk);
        self.matches.resize(self.matches.len().max(guesses.len()), Match::default());
        let (window, matches) = (&*self.window, self.matches.as_mut_slice());
        // No match passes this, so what an earlier chunk left in the window does not count.
        let limit = chunk.len().saturating_sub(NO_MATCH_WITHIN) as u32;
        let (mut count, mut covered) = (0, 0);
        for guess in guesses {
            let at = guess.at.wrapping_sub(offset).min(limit) as u16;
            let earlier = at.saturating_sub(guess.distance);
            let here = u8x64::from_slice(simd, &window[at.into()..][..2 * REACH]);
            let there = u8x64::from_slice(simd, &window[earlier.into()..][..2 * REACH]);
            let equal = here.simd_eq(there).to_bitmask();
            let (at, earlier) = (u32::from(at), u32::from(earlier));
            let (before, mut after) = ((equal as u32).leading_ones(), ((equal >> REACH) as u32).trailing_ones());
            if after == REACH as u32 && at + after > covered && earlier < at {
                after = common_prefix_len(&chunk[at as usize..], &chunk[earlier as usize..]) as u32;
            }
            let (start, end) = ((at - before.min(earlier)).max(covered), (at + after).min(limit));
            matches[count] = Match { start: start as u16, end: end as u16, distance: (at - earlier) as u16 };
            let is_match = (end >= start + MIN_MATCH_LEN) & (earlier < at);
            (count, covered) = (count + usize::from(is_match), select_unpredictable(is_match, end, covered));
        }
        let count = matches[..count].partition_point(|found| usize::from(found.start) + NO_START_WITHIN <= chunk.len());
        Matched { window, len: chunk.len(), matches: &matches[..count] }
    }
}
