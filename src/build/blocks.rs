//! Sorted rows into compressed blocks, on every thread, even within one region.
//!
//! A block ends after the row that fills it, and where a region ends. So the cuts follow from
//! the rows alone, and can be found before anything is encoded. So does each block's [`Matching`]: it is
//! that of the last trial in its region.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use hfile_format::{BlockEncoder, DataBlock, Matching, Qualifiers, WriterOptions};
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
    is_trial: bool,
}

/// Where the last batch ended.
struct Position {
    region: usize,
    /// The region's stretches that have ended a block.
    ended: usize,
    /// What the region's last trial chose.
    matching: Matching,
}

impl Position {
    fn is_at_trial(&self) -> bool {
        self.ended.is_multiple_of(Matching::BLOCKS_PER_TRIAL)
    }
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
    position: Mutex<Position>,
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
            position: Mutex::new(Position { region: 0, ended: 0, matching: Matching::Trial }),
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
            let blocks = self.encode_round(round, rows, &lens)?;
            let made: usize = blocks.iter().map(|(_, block)| block.size()).sum();
            let unencoded: usize = round.iter().map(|stretch| stretch.len).sum();
            self.shrinking.store((unencoded / made.max(1)).clamp(1, MAX_SHRINKING), Relaxed);
            rest = if emit(blocks) { later } else { &[] };
        }
        Ok(())
    }

    /// Ends the open block.
    pub fn finish(&self) -> hfile_format::Result<Vec<RegionBlock>> {
        let Some((region, mut encoder)) = lock(&self.open).take() else { return Ok(Vec::new()) };
        let position = lock(&self.position);
        let matching = if position.is_at_trial() { Matching::Trial } else { position.matching };
        Ok(encoder.finish_block(matching)?.map(|block| (region, block)).into_iter().collect())
    }

    fn cut(&self, lens: &[usize], regions: &[(usize, Range<usize>)]) -> Vec<Stretch> {
        let mut stretches = Vec::new();
        let mut len = lock(&self.open).as_ref().map_or(0, |(_, encoder)| encoder.unencoded_len());
        let mut position = lock(&self.position);
        for (region, range) in regions {
            if position.region != *region {
                (position.region, position.ended) = (*region, 0);
            }
            let mut start = range.start;
            for row in range.clone() {
                len += lens[row];
                let is_full = len >= self.options.block_size;
                if is_full || row + 1 == range.end {
                    // The next batch may go on with the last region.
                    let ends_block = is_full || range.end < lens.len();
                    let is_trial = position.is_at_trial();
                    stretches.push(Stretch { rows: start..row + 1, region: *region, len, ends_block, is_trial });
                    position.ended += usize::from(ends_block);
                    (start, len) = (row + 1, 0);
                }
            }
        }
        stretches
    }

    /// The blocks after a trial wait for it, and for nothing else.
    fn encode_round(&self, round: &[Stretch], rows: &[Row], lens: &[usize]) -> hfile_format::Result<Vec<RegionBlock>> {
        let (carried, last_choice) = (Mutex::new(lock(&self.open).take()), lock(&self.position).matching);
        let encode = |stretches: &[Stretch], matching: Matching| {
            let (mut blocks, mut copies) = (Vec::with_capacity(stretches.len()), RowCopies::default());
            for stretch in stretches {
                let goes_on = stretch.rows == round[0].rows;
                let spare = if goes_on { lock(&carried).take().map(|(_, encoder)| encoder) } else { None };
                let spare = spare.or_else(|| lock(&self.spare).pop());
                let new = || BlockEncoder::new(self.layout.family.as_bytes(), self.options);
                let mut encoder = spare.map_or_else(new, Ok)?;
                let emit = |block| blocks.push((stretch.region, block));
                self.encode(stretch, (rows, lens), &mut encoder, matching, &mut copies, emit)?;
                if stretch.ends_block {
                    lock(&self.spare).push(encoder);
                } else {
                    *lock(&self.open) = Some((stretch.region, encoder));
                }
            }
            hfile_format::Result::Ok(blocks)
        };
        let encode_group = |group: &[Stretch]| {
            let (trial, rest) = group.split_at(group[0].is_trial.into());
            let mut blocks = encode(trial, Matching::Trial)?;
            let choice = blocks.last().map_or(last_choice, |(_, block)| block.matching());
            let rest = rest.par_chunks(4).with_max_len(1).map(|stretches| encode(stretches, choice));
            blocks.extend(rest.collect::<hfile_format::Result<Vec<_>>>()?.into_iter().flatten());
            Ok(blocks)
        };
        let groups: Vec<&[Stretch]> = round.chunk_by(|_, next| !next.is_trial).collect();
        let blocks: Vec<_> =
            groups.into_par_iter().with_max_len(1).map(encode_group).collect::<hfile_format::Result<_>>()?;
        let blocks: Vec<RegionBlock> = blocks.into_iter().flatten().collect();
        blocks.last().iter().for_each(|(_, block)| lock(&self.position).matching = block.matching());
        Ok(blocks)
    }

    fn encode(
        &self,
        stretch: &Stretch,
        (rows, lens): (&[Row], &[usize]),
        encoder: &mut BlockEncoder,
        matching: Matching,
        copies: &mut RowCopies,
        mut emit: impl FnMut(DataBlock),
    ) -> hfile_format::Result<()> {
        let mut end_block = |encoder: &mut BlockEncoder| {
            encoder.finish_block(matching).map(|block| block.into_iter().for_each(&mut emit))
        };
        // Only a stretch's last row can be larger than a block. It spans several.
        let is_last_large = lens[stretch.rows.end - 1] > self.options.block_size;
        let (small, large) = rows[stretch.rows.clone()].split_at(stretch.rows.len() - usize::from(is_last_large));
        self.append_rows(small, encoder, copies)?;
        for (row, cell) in large.iter().flat_map(|&row| self.layout.cells(row).map(move |cell| (row, cell))) {
            encoder.append_row(row.key, [cell])?;
            if encoder.is_full() {
                end_block(encoder)?;
            }
        }
        if stretch.ends_block { end_block(encoder) } else { Ok(()) }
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
