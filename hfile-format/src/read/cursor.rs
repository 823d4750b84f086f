//! What a merge needs of a reader: where rows lie before they are read, and a look at a cell before it is taken.

use std::io::{Read, Seek};
use std::ops::Range;

use super::Reader;
use crate::block::Extent;
use crate::bloom::KeyHash;
use crate::error::Result;
use crate::index::IndexEntry;
use crate::{Bloom, Cell, Key, RowBuilder};

/// A data block, and the row of the next one's index key, if there is a next one.
type FoundBlock = (Extent, Option<Vec<u8>>);

impl<R: Read + Seek> Reader<R> {
    pub(crate) fn source(&mut self) -> &mut R {
        &mut self.blocks.source
    }

    pub(crate) fn size(&self) -> u64 {
        self.tail.offset
    }

    /// The last data block whose index key `is_reached`, or else the first; `None` if the file has no cells.
    pub(super) fn find_block(&mut self, is_reached: impl Fn(&Key) -> bool) -> Result<Option<FoundBlock>> {
        let mut next_row = None;
        let mut choose = |entries: &[IndexEntry]| {
            let at = entries.partition_point(|entry| Key::parse(&entry.key).is_ok_and(|key| is_reached(&key))).max(1);
            if let Some(next) = entries.get(at) {
                next_row = Some(Key::parse(&next.key).map_or(Vec::new(), |key| key.row.to_vec()));
            }
            Some(entries.get(at - 1)?.block)
        };
        let mut chosen = choose(&self.root);
        for level in (0..self.index_path.len()).rev() {
            let Some(extent) = chosen else { break };
            if self.index_path[level].0 != extent.offset {
                self.index_path[level] = (extent.offset, self.index_block(extent, level as u32 + 1)?);
            }
            chosen = choose(&self.index_path[level].1);
        }
        Ok(chosen.map(|block| (block, next_row)))
    }

    /// For each of `rows`, which are in order, the bytes of the blocks that hold whatever the file has of it.
    pub(crate) fn spans_of<'r>(&mut self, rows: impl Iterator<Item = &'r [u8]>) -> Result<Vec<Range<u64>>> {
        let (mut spans, mut last) = (Vec::new(), None::<FoundBlock>);
        for row in rows {
            let ends_within = |(_, next): &FoundBlock| next.as_ref().is_none_or(|next| *row < **next);
            if !last.as_ref().is_some_and(ends_within) {
                last = self.find_block(|key| *key <= Key::first_on_row(row))?;
            }
            let Some(first) = last.as_ref().map(|(block, _)| *block) else { return Ok(spans) };
            let end = match last.as_ref().is_some_and(ends_within) {
                true => first.end(),
                false => self.find_block(|key| key.row <= row)?.map_or(0, |(block, _)| block.end()),
            };
            spans.push(first.offset..end);
        }
        Ok(spans)
    }

    /// The bytes of the blocks that hold the rows from `start` up to `end`, which is open if it is empty.
    pub(crate) fn span_between(&mut self, start: &[u8], end: &[u8]) -> Result<Range<u64>> {
        let first = self.find_block(|key| *key <= Key::first_on_row(start))?;
        let last = self.find_block(|key| end.is_empty() || key.row < end)?;
        Ok(first.zip(last).map_or(0..0, |((first, _), (last, _))| first.offset..last.end()))
    }

    /// The bytes of the Bloom chunks that [`retain_possible`](Self::retain_possible) will have to read.
    pub(crate) fn bloom_spans<'r>(&self, rows: impl Iterator<Item = &'r [u8]>) -> Vec<Range<u64>> {
        self.filter.as_ref().filter(|filter| filter.bloom != Bloom::RowCol).map_or(Vec::new(), |it| it.spans_of(rows))
    }

    /// Keeps those `positions` in `rows` that the Bloom filter does not rule out. `hashes` are those of the rows.
    pub(crate) fn retain_possible(
        &mut self,
        positions: &mut Vec<usize>,
        rows: &[&[u8]],
        hashes: &[KeyHash],
    ) -> Result<()> {
        let Some(filter) = self.filter.as_mut().filter(|filter| filter.bloom != Bloom::RowCol) else { return Ok(()) };
        for at in std::mem::take(positions) {
            let key = filter.bloom.key(rows[at], b"");
            let hash = if key.len() == rows[at].len() { hashes[at] } else { KeyHash::of(&key) };
            if filter.may_contain_hashed(&key, hash, &mut self.blocks)? {
                positions.push(at);
            }
        }
        Ok(())
    }

    /// Forgets where it stands, so that it can [`enter`](Self::enter) any span.
    pub(crate) fn rewind(&mut self) {
        (self.open, self.cell_is_waiting, self.next_offset) = (None, false, 0);
    }

    /// Moves to the start of `span` unless it has got there already, and reads no block past its end.
    #[inline]
    pub(crate) fn enter(&mut self, span: &Range<u64>) {
        if self.next_offset <= span.start {
            self.rewind();
            self.next_offset = span.start;
        }
        self.stop_offset = span.end;
    }

    /// The next cell, which stays the next one until it is [passed](Self::pass).
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Option<Cell<'_>>> {
        if !self.cell_is_waiting {
            self.cell_is_waiting = self.advance()?;
        }
        self.peeked()
    }

    /// What [`peek`](Self::peek) last gave.
    #[inline]
    pub(crate) fn peeked(&self) -> Result<Option<Cell<'_>>> {
        if self.cell_is_waiting { self.current() } else { Ok(None) }
    }

    /// See [`BlockDecoder::take_alike`](crate::encoding::BlockDecoder::take_alike). The last of them is then the next cell.
    #[inline]
    pub(crate) fn take_alike(&mut self, row: &mut RowBuilder) -> Result<u64> {
        let Some((offset, decoder)) = &mut self.open else { return Ok(0) };
        decoder.take_alike(row).map_err(|fault| fault.at(*offset))
    }

    #[inline]
    pub(crate) fn pass(&mut self) {
        self.cell_is_waiting = false;
    }
}
