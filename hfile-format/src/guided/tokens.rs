//! Matches and the literal bytes between them, in the raw formats of Snappy and LZ4. Numbers are little-endian.
//!
//! Snappy starts with a leb of the whole length. The low two bits of each element's first byte then say what it is:
//!
//! | Bits | Element | The other six bits | Then |
//! |---|---|---|---|
//! | 0 | Literals | Their number less 1; or 60 or 61, if that follows in one or two bytes | The literals |
//! | 1 | A copy of 4 to 11 bytes | The length less 4, and above it three high bits of the distance | Its low byte |
//! | 2 | A copy of up to 64 bytes | The length less 1 | A u16 distance |
//!
//! LZ4 is sequences of: a byte with the number of literals in its high half and the match's length less 4 in its low
//! half, the literals, and a u16 distance. A half of 15 is continued, before the literals or after the distance, by
//! bytes that add to it until one is below 255. The last sequence ends after its literals.

use std::hint::select_unpredictable;

use super::confirm::{MIN_MATCH_LEN, Match, Matched, REACH};
use crate::wire::Output;

/// Up to so many literals and a match of up to `SHORT_MATCH_LEN` are written without a branch.
const SHORT_LITERALS: usize = 32;
const SHORT_MATCH_LEN: u32 = 64;
/// Room for any such sequence, and for what is written beyond it.
type Room = [u8; SHORT_LITERALS + 8];

pub(super) trait Format {
    fn start(_out: &mut Output, _len: usize) {}

    /// Takes the first `count` of `literals`, and gives the sequence's length.
    fn short_sequence(out: &mut Room, literals: &[u8; SHORT_LITERALS], count: usize, len: u32, distance: u32) -> usize;

    /// With a match's length and distance, unless it is the last.
    fn any_sequence(out: &mut Output, literals: &[u8], copy: Option<(usize, u16)>);
}

/// Gives the length of what it wrote. `out` needs room for the worst case, and for a [`Room`] after that.
#[inline(always)]
pub(super) fn write<F: Format>(found: &Matched, out: &mut [u8]) -> usize {
    let mut header = Output { buffer: out, at: 0 };
    F::start(&mut header, found.len);
    let (mut at, mut done) = (header.at, 0_u16);
    for &Match { start, end, distance } in found.matches {
        let (rest, count) = (&found.window[REACH + usize::from(done)..], usize::from(start - done));
        let len = u32::from(end - start);
        match (out[at..].first_chunk_mut(), rest.first_chunk()) {
            (Some(room), Some(literals)) if count <= SHORT_LITERALS && len <= SHORT_MATCH_LEN => {
                at += F::short_sequence(room, literals, count, len, distance.into());
            }
            _ => at = any_sequence::<F>(out, at, &rest[..count], Some((len as usize, distance))),
        }
        done = end;
    }
    any_sequence::<F>(out, at, &found.window[REACH..][done.into()..found.len], None)
}

#[inline(never)]
fn any_sequence<F: Format>(buffer: &mut [u8], at: usize, literals: &[u8], copy: Option<(usize, u16)>) -> usize {
    let mut out = Output { buffer, at };
    F::any_sequence(&mut out, literals, copy);
    out.at
}

pub(super) struct Snappy;

impl Snappy {
    /// For 4 to 64 bytes: the element in a word's low bytes, and how many those are.
    #[inline(always)]
    fn copy(len: u32, distance: u32) -> ([u8; 4], usize) {
        let is_near = (len <= 11) & (distance < 1 << 11);
        let tag = select_unpredictable(is_near, distance >> 8 << 5 | (len - 4) << 2 | 1, (len - 1) << 2 | 2);
        ((distance << 8 | tag).to_le_bytes(), 3 - usize::from(is_near))
    }
}

impl Format for Snappy {
    fn start(out: &mut Output, len: usize) {
        out.leb(len);
    }

    #[inline(always)]
    fn short_sequence(out: &mut Room, literals: &[u8; SHORT_LITERALS], count: usize, len: u32, distance: u32) -> usize {
        out[0] = (count as u8).wrapping_sub(1) << 2;
        out[1..][..SHORT_LITERALS].copy_from_slice(literals);
        let (at, (copy, copy_len)) = (count + usize::from(count > 0), Self::copy(len, distance));
        out[at..at + 4].copy_from_slice(&copy);
        at + copy_len
    }

    #[inline(always)]
    fn any_sequence(out: &mut Output, literals: &[u8], copy: Option<(usize, u16)>) {
        match literals.len().checked_sub(1).map(|less_1| (less_1 as u16).to_le_bytes()) {
            None => {}
            Some([low @ ..60, 0]) => out.u8(low << 2),
            Some([low, 0]) => out.bytes(&[60 << 2, low]),
            Some([low, high]) => out.bytes(&[61 << 2, low, high]),
        }
        out.bytes(literals);
        let (mut left, distance) = copy.unwrap_or_default();
        while left > 0 {
            // No piece may be left that is too short for a copy.
            let len = if left <= 64 { left } else { (left - MIN_MATCH_LEN as usize).min(64) };
            let (copy, copy_len) = Self::copy(len as u32, distance.into());
            out.bytes(&copy[..copy_len]);
            left -= len;
        }
    }
}

pub(super) struct Lz4;

impl Lz4 {
    #[inline(always)]
    fn halves(literals: usize, more: usize) -> u8 {
        (literals.min(15) << 4 | more.min(15)) as u8
    }

    #[inline(always)]
    fn continue_half(out: &mut Output, number: usize) {
        if let Some(rest) = number.checked_sub(15) {
            (0..rest / 255).for_each(|_| out.u8(255));
            out.u8((rest % 255) as u8);
        }
    }
}

impl Format for Lz4 {
    #[inline(always)]
    fn short_sequence(out: &mut Room, literals: &[u8; SHORT_LITERALS], count: usize, len: u32, distance: u32) -> usize {
        let (more, start) = (len - MIN_MATCH_LEN, 1 + usize::from(count >= 15));
        (out[0], out[1]) = (Self::halves(count, more as usize), (count as u8).wrapping_sub(15));
        out[start..][..SHORT_LITERALS].copy_from_slice(literals);
        let at = start + count;
        out[at..at + 4].copy_from_slice(&(more.wrapping_sub(15) << 16 | distance).to_le_bytes());
        at + 2 + usize::from(more >= 15)
    }

    #[inline(always)]
    fn any_sequence(out: &mut Output, literals: &[u8], copy: Option<(usize, u16)>) {
        let more = copy.map_or(0, |(len, _)| len - MIN_MATCH_LEN as usize);
        out.u8(Self::halves(literals.len(), more));
        Self::continue_half(out, literals.len());
        out.bytes(literals);
        if let Some((_, distance)) = copy {
            out.bytes(&distance.to_le_bytes());
            Self::continue_half(out, more);
        }
    }
}
