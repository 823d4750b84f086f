//! Sorted rows into compressed blocks, on every thread, even within one region.
//!
//! A block ends after the row that fills it, and where a region ends. So the cuts follow from
//! the rows alone, and can be found before anything is encoded.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hfile_format::{BlockEncoder, DataBlock, Qualifiers, WriterOptions};
use rayon::prelude::*;

use crate::lock;
use crate::row::{FamilyLayout, Row, RowCopies};

/// The bytes of blocks that each thread makes before they are passed on; it bounds their memory.
const BYTES_PER_TURN: usize = 4 << 20;
/// Threads idle at the end of each round, so a round is sized by how well the last one compressed: by this ratio at most.
const MAX_SHRINKING: usize = 6;

/// Rows that go into one block, or start one.
struct Stretch {
    rows: Range<usize>,
    region: usize,
    len: usize,
    ends_block: bool,
}

/// A block, and the number of its region.
pub(super) type RegionBlock = (usize, DataBlock);

pub(super) struct BlockMaker<'j> {
    layout: FamilyLayout<'j>,
    qualifiers: Option<Qualifiers>,
    options: WriterOptions,
    spare: Mutex<Vec<BlockEncoder>>,
    bytes_per_turn: usize,
    shrinking: AtomicUsize,
    /// The block that the last batch left unfinished, and its region.
    open: Mutex<Option<(usize, BlockEncoder)>>,
}

impl<'j> BlockMaker<'j> {
    pub fn new(layout: FamilyLayout<'j>, options: WriterOptions, range_writers: usize) -> Self {
        let bytes_per_turn = BYTES_PER_TURN * rayon::current_num_threads() / range_writers;
        Self {
            qualifiers: layout.qualifiers_of_puts(),
            layout,
            options,
            bytes_per_turn,
            spare: Mutex::default(),
            shrinking: AtomicUsize::new(1),
            open: Mutex::default(),
        }
    }

    /// `regions` divides `rows` by region. `emit` gets the finished blocks in order, and says whether to go on.
    pub fn add(
        &self,
        rows: &[Row],
        regions: &[(usize, Range<usize>)],
        mut emit: impl FnMut(Vec<RegionBlock>) -> bool,
    ) -> hfile_format::Result<()> {
        let open_region = lock(&self.open).as_ref().map(|(region, _)| *region);
        if regions.first().is_some_and(|(region, _)| open_region.is_some_and(|open| open != *region)) {
            emit(self.finish()?);
        }
        let lens: Vec<usize> = rows.par_iter().with_min_len(1024).map(|&row| self.layout.unencoded_len(row)).collect();
        let stretches = self.cut(&lens, regions);
        let mut rest = stretches.as_slice();
        while !rest.is_empty() {
            let mut room = self.bytes_per_turn * self.shrinking.load(Relaxed);
            let has_room = |stretch: &&Stretch| {
                let had_room = room > 0;
                room = room.saturating_sub(stretch.len);
                had_room
            };
            let (round, later) = rest.split_at(rest.iter().take_while(has_room).count());
            let carried = Mutex::new(lock(&self.open).take());
            let encode = |(i, stretches): (usize, &[Stretch])| {
                let mut carried = if i == 0 { lock(&carried).take().map(|(_, encoder)| encoder) } else { None };
                let (mut blocks, mut copies) = (Vec::with_capacity(stretches.len()), RowCopies::default());
                for stretch in stretches {
                    self.encode(stretch, rows, &lens, carried.take(), &mut copies, &mut blocks)?;
                }
                Ok(blocks)
            };
            let blocks = round
                .par_chunks(4)
                .enumerate()
                .with_max_len(1)
                .map(encode)
                .collect::<hfile_format::Result<Vec<_>>>()?;
            let made: usize = blocks.iter().flatten().map(|(_, block)| block.size()).sum();
            let unencoded: usize = round.iter().map(|stretch| stretch.len).sum();
            self.shrinking.store((unencoded / made.max(1)).clamp(1, MAX_SHRINKING), Relaxed);
            rest = if emit(blocks.into_iter().flatten().collect()) { later } else { &[] };
        }
        Ok(())
    }

    /// Ends the open block.
    pub fn finish(&self) -> hfile_format::Result<Vec<RegionBlock>> {
        let Some((region, mut encoder)) = lock(&self.open).take() else { return Ok(Vec::new()) };
        Ok(encoder.finish_block()?.map(|block| (region, block)).into_iter().collect())
    }

    fn cut(&self, lens: &[usize], regions: &[(usize, Range<usize>)]) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut len = lock(&self.open).as_ref().map_or(0, |(_, encoder)| encoder.unencoded_len());
        for (region, range) in regions {
            let mut start = range.start;
            for row in range.clone() {
                len += lens[row];
                let is_full = len >= self.options.block_size;
                if is_full || row + 1 == range.end {
                    // The next batch may go on with the last region.
                    let ends_block = is_full || range.end < lens.len();
                    stretches.push(Stretch { rows: start..row + 1, region: *region, len, ends_block });
                    (start, len) = (row + 1, 0);
                }
            }
        }
        stretches
    }

    fn encode(
        &self,
        stretch: &Stretch,
        rows: &[Row],
        lens: &[usize],
        carried: Option<BlockEncoder>,
        copies: &mut RowCopies,
        blocks: &mut Vec<RegionBlock>,
    ) -> hfile_format::Result<()> {
        let spare = carried.or_else(|| lock(&self.spare).pop());
        let mut encoder = spare.map_or_else(|| BlockEncoder::new(self.layout.family.as_bytes(), self.options), Ok)?;
        let mut end_block = |encoder: &mut BlockEncoder| {
            encoder.finish_block().map(|block| blocks.extend(block.map(|block| (stretch.region, block))))
        };
        // Only a stretch's last row can be larger than a block. It spans several.
        let is_last_large = lens[stretch.rows.end - 1] > self.options.block_size;
        let (small, large) = rows[stretch.rows.clone()].split_at(stretch.rows.len() - usize::from(is_last_large));
        self.append_rows(small, &mut encoder, copies)?;
        for (row, cell) in large.iter().flat_map(|&row| self.layout.cells(row).map(move |cell| (row, cell))) {
            encoder.append_row(row.key, [cell])?;
            if encoder.is_full() {
                end_block(&mut encoder)?;
            }
        }
        if stretch.ends_block {
            end_block(&mut encoder)?;
            lock(&self.spare).push(encoder);
        } else {
            *lock(&self.open) = Some((stretch.region, encoder));
        }
        Ok(())
    }

    fn append_rows(
        &self,
        rows: &[Row],
        encoder: &mut BlockEncoder,
        copies: &mut RowCopies,
    ) -> hfile_format::Result<()> {
        let Some(qualifiers) = &self.qualifiers else {
            return rows.iter().try_for_each(|&row| encoder.append_row(row.key, self.layout.cells(row)));
        };
        for rows in rows.chunks(RowCopies::ROWS) {
            for (row, values) in copies.of(rows, &self.layout) {
                encoder.append_values(row.key, qualifiers, row.timestamp(), values)?;
            }
        }
        Ok(())
    }
}
