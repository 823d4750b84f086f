//! For each place where a repeat is likely, the earlier place that it most likely repeats.
//!
//! | Place | Earlier place |
//! |---|---|
//! | A value's start | The last with this header and first byte; else with this header; else in this column |
//! | A JSON member's value | The same, with the member's name for header and column |
//! | After a separator in a rowkey or a long value | The last that goes on with the same four bytes |
//! | The end of a value that is a part of the rowkey | The end of that part |

use std::hint::select_unpredictable;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x64;

use super::outline::{CellMark, Outline, RowMark};
use crate::common_prefix_len;

const SLOT_BITS: u32 = 12;
/// A value above this length may have parts of its own.
const SHORT_VALUE_LEN: u32 = 40;
const MAX_PARTS: usize = 4;
/// Less of a rowkey than this is matched as well by an earlier value.
const MIN_KEY_COPY_LEN: usize = 10;

#[derive(Clone, Copy, Default)]
pub(super) struct Guess {
    pub at: u32,
    pub distance: u16,
}

/// The last place of each hash: the low 16 bits of both. No match reaches further back than those tell.
struct Places([u32; 1 << SLOT_BITS]);

impl Places {
    /// Notes `at`, and gives the place that `key` had before, or `otherwise`.
    #[inline(always)]
    fn replace(&mut self, key: u32, at: u32, otherwise: u16) -> u16 {
        let hash = key.wrapping_mul(0x9e37_79b1);
        let check = hash & 0xffff_0000 ^ hash << 16;
        let before = std::mem::replace(&mut self.0[(hash >> (32 - SLOT_BITS)) as usize], check | at & 0xffff) ^ check;
        select_unpredictable(before <= 0xffff, before as u16, otherwise)
    }
}

/// A column whose values stand in the rowkey too.
#[derive(Clone, Copy)]
struct KeyCopy {
    column: u32,
    len: u32,
    end_in_key: u32,
}

pub(super) struct Guesser {
    places: Box<Places>,
    /// Never shortened; the first `count` are the block's.
    guesses: Vec<Guess>,
    count: usize,
}

impl Default for Guesser {
    fn default() -> Self {
        Self { places: Box::new(Places([0; _])), guesses: Vec::new(), count: 0 }
    }
}

impl Guesser {
    /// Nearly in the order of their places.
    pub fn guesses(&self) -> &[Guess] {
        &self.guesses[..self.count]
    }

    #[inline(always)]
    pub fn guess<S: Simd>(&mut self, simd: S, payload: &[u8], outline: &Outline) {
        // Any more could not become matches, which are four bytes or longer.
        self.guesses.resize(self.guesses.len().max(payload.len() / 4), Guess::default());
        self.places.0.fill(0);
        let guesses = &mut self.guesses[..payload.len() / 4];
        let mut pass = Pass { simd, payload, places: &mut self.places, guesses, count: 0, row: None, key_copy: None };
        // The first row may have begun in the block before.
        pass.key_copy = outline.rows_with_cells().take(2).find_map(|(row, cells)| pass.find_key_copy(row, cells));
        for (row, cells) in outline.rows_with_cells() {
            pass.row(row, cells);
        }
        self.count = pass.count.min(payload.len() / 4);
    }
}

struct Pass<'a, S> {
    simd: S,
    payload: &'a [u8],
    places: &'a mut Places,
    guesses: &'a mut [Guess],
    count: usize,
    row: Option<RowMark>,
    key_copy: Option<KeyCopy>,
}

impl<S: Simd> Pass<'_, S> {
    /// Zeros stand for what lies past the end.
    #[inline(always)]
    fn bytes_at<const N: usize>(&self, at: u32) -> [u8; N] {
        match self.payload.get(at as usize..at as usize + N).and_then(<[u8]>::first_chunk) {
            Some(bytes) => *bytes,
            None => padded_end(self.payload, at as usize),
        }
    }

    #[inline(always)]
    fn word_at(&self, at: u32) -> u32 {
        u32::from_le_bytes(self.bytes_at(at))
    }

    /// A bit for each of the first 64 bytes of `range` that is one of `wanted`.
    #[inline(always)]
    fn find<const N: usize>(&self, range: Range<u32>, wanted: [u8; N]) -> u64 {
        let bytes = u8x64::simd_from(self.simd, self.bytes_at::<64>(range.start));
        let mut found = 0;
        for byte in wanted {
            found |= bytes.simd_eq(byte).to_bitmask();
        }
        found & !u64::MAX.unbounded_shl(range.end.saturating_sub(range.start))
    }

    #[inline(always)]
    fn push(&mut self, at: u32, earlier: u16) {
        if let Some(guess) = self.guesses.get_mut(self.count) {
            *guess = Guess { at, distance: (at as u16).wrapping_sub(earlier) };
        }
        self.count += 1;
    }

    #[inline(always)]
    fn row(&mut self, row: RowMark, cells: &[CellMark]) {
        self.row = Some(row);
        // A cell's header is about four bytes, and some of those look like separators.
        let key_start = cells.first().map_or(row.key_end, |first| first.start + 4);
        self.parts(key_start..row.key_end);
        for cell in cells {
            // What comes before a value is the timestamp's last byte, and that may be each row's own.
            self.value(cell.value_start - 1, cell.value_start, cell.column, self.word_at(cell.start));
            if cell.end - cell.value_start > SHORT_VALUE_LEN {
                match self.bytes_at(cell.value_start) {
                    [b'{'] => self.members(cell.value_start..cell.end),
                    _ => self.parts(cell.value_start..cell.end),
                }
            }
        }
    }

    #[inline(always)]
    fn value(&mut self, at: u32, value_start: u32, column: u32, header: u32) {
        let [first_byte] = self.bytes_at(value_start);
        let with_header = column.rotate_left(13) ^ header;
        let earlier = self.places.replace(column, at, 0);
        let earlier = self.places.replace(with_header, at, earlier);
        let earlier = self.places.replace(with_header.wrapping_add(!u32::from(first_byte) << 5), at, earlier);
        self.push(at, earlier);
        if let Some((copy, row)) = self.key_copy.filter(|copy| copy.column == column).zip(self.row) {
            self.push(value_start + copy.len, (row.key_end + copy.end_in_key).wrapping_sub(row.key_len) as u16);
        }
    }

    #[inline(always)]
    fn separators(&self, range: Range<u32>) -> impl Iterator<Item = u32> + use<S> {
        let start = range.start;
        set_bits(self.find(range, *b"_-|:#/")).take(MAX_PARTS).map(move |offset| start + offset)
    }

    #[inline(always)]
    fn parts(&mut self, range: Range<u32>) {
        for separator in self.separators(range) {
            let earlier = self.places.replace(self.word_at(separator), separator, 0);
            self.push(separator, earlier);
        }
    }

    /// A bit for the quote of each `":` that starts in the 63 bytes from `start` on.
    #[inline(always)]
    fn name_ends(&self, start: u32, end: u32) -> u64 {
        self.find(start..end, *b"\"") & self.find(start..end, *b":") >> 1
    }

    /// Where the member's value starts, past any quote, and what stands for its name.
    #[inline(always)]
    fn member(&self, name_end: u32) -> (u32, u32) {
        let is_quoted = self.bytes_at(name_end + 2) == *b"\"";
        (name_end + 2 + u32::from(is_quoted), self.word_at(name_end.saturating_sub(4)))
    }

    #[inline(always)]
    fn members(&mut self, object: Range<u32>) {
        for start in object.clone().step_by(63) {
            for offset in set_bits(self.name_ends(start, object.end)) {
                let (value_start, name) = self.member(start + offset);
                // Two names may end alike, and a longer look tells them apart.
                let header = self.word_at((start + offset).saturating_sub(6)) & 0xffff;
                self.value(value_start, value_start, name, header);
            }
        }
    }

    #[inline(always)]
    fn find_key_copy(&self, row: RowMark, cells: &[CellMark]) -> Option<KeyCopy> {
        let (payload, key_start) = (self.payload, row.key_end.saturating_sub(row.key_len));
        let parts: Vec<u32> = self.separators(key_start..row.key_end).map(|at| at + 1).chain([key_start]).collect();
        let copy_at = |(value_start, column): (u32, u32)| {
            parts.iter().find_map(|&part| {
                let in_key = payload.get(part as usize..row.key_end as usize)?;
                let len = common_prefix_len(in_key, payload.get(value_start as usize..)?);
                let end_in_key = part - key_start + len as u32;
                (len >= MIN_KEY_COPY_LEN).then_some(KeyCopy { column, len: len as u32, end_in_key })
            })
        };
        for cell in cells {
            let mut found = copy_at((cell.value_start, cell.column));
            if self.bytes_at(cell.value_start) == *b"{" {
                for start in (cell.value_start..cell.end).step_by(63) {
                    for offset in set_bits(self.name_ends(start, cell.end)) {
                        found = found.or(copy_at(self.member(start + offset)));
                    }
                }
            }
            if found.is_some() {
                return found;
            }
        }
        None
    }
}

#[cold]
fn padded_end<const N: usize>(payload: &[u8], at: usize) -> [u8; N] {
    std::array::from_fn(|offset| payload.get(at + offset).copied().unwrap_or(0))
}

#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros());
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
