//! As much of Parquet's encodings as it takes to weigh a page, and to read the pages that the library cannot.

use super::thrift::{signed_varint, take, varint};
use crate::source::guard::Decoded;

/// The number at `index` among those of `width` bits, the lowest bit first.
fn unpack(bytes: &[u8], width: usize, index: usize) -> u64 {
    let (bit, end) = (index * width, (index * width + width).div_ceil(8));
    let word = bytes.iter().take(end).skip(bit / 8).rfold(0, |sum, &byte| sum << 8 | u128::from(byte));
    (word >> (bit % 8) & ((1 << width) - 1)) as u64
}

/// Visits `count` levels as runs: a level, and how often it repeats.
pub(super) fn visit_levels(
    mut bytes: &[u8],
    width: usize,
    mut count: u64,
    mut visit: impl FnMut(u64, u64),
) -> Decoded<()> {
    while count > 0 {
        // Twice the length of a run, or twice the groups of eight packed levels and 1.
        let header = varint(&mut bytes)?;
        if header & 1 == 0 {
            let len = count.min(header >> 1);
            visit(unpack(take(&mut bytes, width.div_ceil(8))?, width, 0), len);
            count -= len;
        } else {
            let len = count.min((header >> 1).saturating_mul(8));
            let packed = take(&mut bytes, (len as usize * width).div_ceil(8))?;
            (0..len as usize).for_each(|index| visit(unpack(packed, width, index), 1));
            count -= len;
        }
    }
    Ok(())
}

/// DELTA_BINARY_PACKED: a header, then blocks. Each has its least delta, its miniblocks' widths, and the miniblocks.
pub(super) struct Deltas<'a> {
    pub count: u64,
    first: i64,
    miniblocks: usize,
    miniblock_len: usize,
    blocks: &'a [u8],
}

impl<'a> Deltas<'a> {
    pub fn new(mut bytes: &'a [u8]) -> Decoded<Self> {
        let (block_len, miniblocks) = (u32::try_from(varint(&mut bytes)?)?, u32::try_from(varint(&mut bytes)?)?);
        let miniblock_len = block_len.checked_div(miniblocks).filter(|len| *len > 0 && len % 8 == 0);
        Ok(Self {
            miniblock_len: miniblock_len.ok_or("a page of deltas has an invalid header")? as usize,
            miniblocks: miniblocks as usize,
            count: varint(&mut bytes)?,
            first: signed_varint(&mut bytes)?,
            blocks: bytes,
        })
    }

    /// Visits each miniblock's least delta, width, bytes and number of deltas. Gives what follows the last.
    fn visit_miniblocks(&self, mut visit: impl FnMut(i64, usize, &[u8], usize)) -> Decoded<&'a [u8]> {
        let (mut bytes, mut left) = (self.blocks, self.count.saturating_sub(1) as usize);
        while left > 0 {
            let least = signed_varint(&mut bytes)?;
            for &width in take(&mut bytes, self.miniblocks)?.iter().take(left.div_ceil(self.miniblock_len)) {
                let (width, len) = (usize::from(width), left.min(self.miniblock_len));
                if width > 64 {
                    return Err("a page of deltas has an invalid width".into());
                }
                // Not every writer pads the last one.
                let padded = (self.miniblock_len * width / 8).min(bytes.len());
                visit(least, width, take(&mut bytes, padded.max((len * width).div_ceil(8)))?, len);
                left -= len;
            }
        }
        Ok(bytes)
    }

    /// DuckDB takes the deltas of 32-bit integers in 64 bits.
    pub fn fit_32_bits(&self) -> Decoded<bool> {
        let mut all_fit = i32::try_from(self.first).is_ok();
        self.visit_miniblocks(|least, width, _, _| all_fit &= width <= 32 && i32::try_from(least).is_ok())?;
        Ok(all_fit)
    }

    /// The values, which wrap at 32 bits, and what follows them.
    pub fn decode(&self) -> Decoded<(Vec<i32>, &'a [u8])> {
        let mut last = self.first as i32;
        let mut values = Vec::from_iter((self.count > 0).then_some(last));
        let rest = self.visit_miniblocks(|least, width, packed, len| {
            values.extend((0..len).map(|index| {
                last = last.wrapping_add(least as i32).wrapping_add(unpack(packed, width, index) as i32);
                last
            }));
        })?;
        Ok((values, rest))
    }
}
