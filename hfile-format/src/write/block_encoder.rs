//! Cells into a compressed data block. It needs nothing from the file, so any thread can do it.

use std::mem;
use std::ops::Range;

use super::row_writer::{Pending, RowWriter, room};
use super::{Qualifiers, WriterOptions};
use crate::bloom::KeyHash;
use crate::cell::KeyBuf;
use crate::codec::Compressor;
use crate::encoding::{Delta, Diff, FastDiff, Layout, Plain, Prefix};
use crate::error::{Error, Result};
use crate::guided::{Guide, Matching, Outline, RowMark, column_tag};
use crate::wire::{Padded, common_prefix_len};
use crate::{Bloom, Cell, Column, Encoding, Escaped, Key, MAX_FAMILY_LEN, MAX_ROW_LEN};

/// Totals over cells, for the file info.
#[derive(Clone, Copy)]
pub(super) struct Totals {
    pub cells: u64,
    pub unencoded_bytes: u64,
    pub value_bytes: u64,
    pub min_timestamp: i64,
    pub max_timestamp: i64,
    pub earliest_put: i64,
    pub family_deletes: u64,
}

impl Totals {
    pub const NONE: Self = Self {
        cells: 0,
        unencoded_bytes: 0,
        value_bytes: 0,
        min_timestamp: i64::MAX,
        max_timestamp: -1,
        earliest_put: i64::MAX,
        family_deletes: 0,
    };

    pub fn add(&mut self, other: &Self) {
        self.cells += other.cells;
        self.unencoded_bytes += other.unencoded_bytes;
        self.value_bytes += other.value_bytes;
        self.min_timestamp = self.min_timestamp.min(other.min_timestamp);
        self.max_timestamp = self.max_timestamp.max(other.max_timestamp);
        self.earliest_put = self.earliest_put.min(other.earliest_put);
        self.family_deletes += other.family_deletes;
    }
}

/// A compressed block of cells, ready for a [`FileAssembler`](crate::FileAssembler).
pub struct DataBlock {
    /// Room for the header, then the compressed payload.
    pub(super) bytes: Vec<u8>,
    pub(super) payload_len: usize,
    pub(super) first: KeyBuf,
    pub(super) last: KeyBuf,
    pub(super) totals: Totals,
    /// One for each distinct Bloom key, in order.
    pub(super) hashes: Vec<KeyHash>,
    pub(super) options: WriterOptions,
    matching: Matching,
}

impl DataBlock {
    /// About the bytes that it takes, in memory and in a file.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    /// How it was compressed, which is never [`Matching::Trial`].
    pub fn matching(&self) -> Matching {
        self.matching
    }

    /// The key of its first cell.
    pub fn first_key(&self) -> Key<'_> {
        self.first.key()
    }

    /// The key of its last cell.
    pub fn last_key(&self) -> Key<'_> {
        self.last.key()
    }
}

/// Makes one data block after another, reusing its memory.
///
/// The caller decides where blocks end, and may make them in any order. After an error, the cells of the failed call are not in the block.
pub struct BlockEncoder {
    options: WriterOptions,
    compressor: Compressor,
    /// Longer than the payload, so that writing a cell needs no growth.
    buffer: Vec<u8>,
    payload_len: usize,
    /// `None` while the block is empty.
    first: Option<KeyBuf>,
    /// Its row is empty before the block's first cell.
    last: KeyBuf,
    last_value: Range<usize>,
    totals: Totals,
    hashes: Vec<KeyHash>,
    row_starts: Vec<usize>,
    /// It has cells only if the codec can be guided.
    outline: Outline,
}

impl BlockEncoder {
    /// An encoder for the cells of `family`.
    pub fn new(family: &[u8], options: WriterOptions) -> Result<Self> {
        options.validate()?;
        if !(1..=MAX_FAMILY_LEN).contains(&family.len()) {
            return Err(Error::Invalid(format!("a family name must be 1 to {MAX_FAMILY_LEN} bytes long")));
        }
        Ok(Self {
            options,
            compressor: Compressor::new(options.compression)?,
            buffer: Vec::new(),
            payload_len: options.encoding.header_len(),
            first: None,
            last: Key::first_on_column(b"", family, b"").into(),
            last_value: 0..0,
            totals: Totals::NONE,
            hashes: Vec::new(),
            row_starts: Vec::new(),
            outline: Outline::default(),
        })
    }

    /// The size of the open block's cells, as [`unencoded_cell_len`](crate::unencoded_cell_len) counts it.
    pub fn unencoded_len(&self) -> usize {
        self.totals.unencoded_bytes as usize
    }

    /// Whether HBase would end the block here.
    pub fn is_full(&self) -> bool {
        self.unencoded_len() + 4 * self.row_starts.len() >= self.options.block_size
    }

    /// Adds a cell, which must sort after the one before it.
    pub fn append(&mut self, cell: &Cell) -> Result<()> {
        let Key { row, family, qualifier, timestamp, kind } = cell.key;
        if !family.iter().eq(&self.last.family) {
            let expected = Escaped(&self.last.family);
            return Err(Error::Invalid(format!("the cell {} is not of the file's family, {expected}", cell.key)));
        }
        if !cell.tags.is_empty() {
            return Err(Error::Unsupported(format!("writing the tags of the cell {}", cell.key)));
        }
        self.append_row(row, [Column { qualifier, timestamp, kind, value: cell.value }])
    }

    /// Adds cells of one row, in order. This is quicker than [`append`](Self::append) for each.
    pub fn append_row<'a>(&mut self, row: &[u8], columns: impl IntoIterator<Item = Column<'a>>) -> Result<()> {
        let is_guided = self.is_guided();
        let pending = |Column { qualifier, timestamp, kind, value }: Column<'a>| Pending {
            qualifier: qualifier.into(),
            tag: if is_guided { column_tag(qualifier) } else { 0 },
            timestamp,
            kind,
            value: value.into(),
            shared: 0,
        };
        self.append_cells::<false>(row, columns.into_iter().map(pending))
    }

    /// Adds a Put for each of `qualifiers` whose value is not `None`. Values past the last qualifier are not asked for.
    ///
    /// This is the quickest way to add a row, and gives the same block as the others.
    pub fn append_values<'a>(
        &mut self,
        row: &[u8],
        qualifiers: &'a Qualifiers,
        timestamp: i64,
        values: impl IntoIterator<Item = Option<Padded<'a>>>,
    ) -> Result<()> {
        self.append_cells::<true>(row, qualifiers.puts(timestamp, values.into_iter()))
    }

    #[inline(always)]
    fn is_guided(&self) -> bool {
        Guide::writes(self.options.compression.codec())
    }

    /// If `ALIKE`, the cells are Puts with one timestamp, known to be in order.
    #[inline(always)]
    fn append_cells<'a, const ALIKE: bool>(
        &mut self,
        row: &[u8],
        cells: impl Iterator<Item = Pending<'a>>,
    ) -> Result<()> {
        if !(1..=MAX_ROW_LEN).contains(&row.len()) {
            return Err(Error::Invalid(format!("a row must be 1 to {MAX_ROW_LEN} bytes long, not {}", row.len())));
        }
        match self.options.encoding {
            Encoding::None | Encoding::RowIndexV1 => self.encode_row::<Plain, ALIKE>(row, cells),
            Encoding::Prefix => self.encode_row::<Prefix, ALIKE>(row, cells),
            Encoding::Diff => self.encode_row::<Diff, ALIKE>(row, cells),
            Encoding::FastDiff => self.encode_row::<FastDiff, ALIKE>(row, cells),
        }
    }

    #[inline(always)]
    fn encode_row<'a, L: Layout, const ALIKE: bool>(
        &mut self,
        row: &[u8],
        mut cells: impl Iterator<Item = Pending<'a>>,
    ) -> Result<()> {
        let Some(head) = cells.next() else { return Ok(()) };
        let family = self.last.family.as_slice();
        let (bloom, starts_block) = (self.options.bloom, self.first.is_none());

        let (previous, key) = (self.last.key(), head.key(row, family));
        let shared_row = common_prefix_len(previous.row, row);
        let same_row = shared_row == row.len() && shared_row == previous.row.len();
        let shared = if same_row {
            order_within_row(&previous, &key)?
        } else if previous.row.get(shared_row) < row.get(shared_row) {
            shared_row
        } else {
            return Err(Error::out_of_order(&previous, &key));
        };
        let previous_value = Padded::new(&self.buffer[self.last_value.start..], self.last_value.len());
        let delta = previous_value.filter(|_| !starts_block);
        let delta =
            delta.map(|value| Delta::new::<L>((previous, value), (head.qualifier, head.value), same_row, shared));
        let (is_guided, first_cell) = (self.is_guided(), self.outline.cells.len());
        let mut writer = RowWriter {
            marks: is_guided.then_some(&mut self.outline.cells),
            buffer: &mut self.buffer,
            at: self.payload_len,
            value_at: self.last_value.start,
            totals: self.totals,
        };
        let key_end = writer.write::<L>(&key, &head, delta.as_ref())?;

        let hashes_before = self.hashes.len();
        let starts_bloom_key = match bloom {
            Bloom::None => false,
            _ if starts_block => true,
            Bloom::Row => !same_row,
            Bloom::RowPrefix(len) => !same_row && shared_row < len.into(),
            Bloom::RowCol => !same_row || previous.qualifier != key.qualifier,
        };
        if starts_bloom_key {
            self.hashes.push(KeyHash::of(&bloom.key(row, key.qualifier)));
        }

        let written = if ALIKE && bloom != Bloom::RowCol {
            writer.write_alike::<L>(&key, head, cells)
        } else {
            cells.try_fold(head, |tail, cell| {
                let (previous, key) = (tail.key(row, family), cell.key(row, family));
                let shared = order_within_row(&previous, &key)?;
                let delta = Delta::new::<L>((previous, tail.value), (cell.qualifier, cell.value), true, shared);
                writer.write::<L>(&key, &cell, Some(&delta))?;
                if bloom == Bloom::RowCol && previous.qualifier != key.qualifier {
                    self.hashes.push(KeyHash::of(&bloom.key(row, key.qualifier)));
                }
                Ok(cell)
            })
        };
        let (at, value_at, totals) = (writer.at, writer.value_at, writer.totals);
        let tail = written.inspect_err(|_| {
            self.hashes.truncate(hashes_before);
            self.outline.cells.truncate(first_cell);
        })?;

        if self.options.encoding == Encoding::RowIndexV1 && (starts_block || !same_row) {
            self.row_starts.push(self.payload_len);
        }
        if starts_block {
            self.first = Some(key.into());
        }
        (self.payload_len, self.totals) = (at, totals);
        self.last_value = value_at..value_at + tail.value.len();
        if !same_row {
            row.clone_into(&mut self.last.row);
            let mark = RowMark { first_cell: first_cell as u32, key_end: key_end as u32, key_len: row.len() as u32 };
            self.outline.rows.push(mark);
        }
        tail.qualifier.bytes().clone_into(&mut self.last.qualifier);
        (self.last.timestamp, self.last.kind) = (tail.timestamp, tail.kind);
        Ok(())
    }

    /// Ends the open block and compresses it. Gives `None` if it has no cells.
    pub fn finish_block(&mut self, matching: Matching) -> Result<Option<DataBlock>> {
        let Some(first) = self.first.take() else { return Ok(None) };
        let encoding = self.options.encoding;
        let cells_start = encoding.header_len();
        let cells_end = mem::replace(&mut self.payload_len, cells_start);
        let totals = mem::replace(&mut self.totals, Totals::NONE);

        let [id_high, id_low] = (encoding as u16).to_be_bytes();
        let [a, b, c, d] = (totals.unencoded_bytes as u32).to_be_bytes();
        self.buffer[..cells_start].copy_from_slice(&[id_high, id_low, a, b, c, d][..cells_start]);
        let mut out = room(&mut self.buffer, cells_end, 4 * self.row_starts.len() + 8);
        if encoding == Encoding::RowIndexV1 {
            out.len32(self.row_starts.len());
            self.row_starts.drain(..).for_each(|start| out.len32(start - cells_start));
            out.len32(cells_end - cells_start);
        }

        let payload_len = out.at;
        let compressed = self.compressor.compress_cells(&self.buffer[..payload_len], &self.outline, matching);
        self.outline.clear();
        let (bytes, matching) = compressed?;
        let hashes = self.hashes.clone();
        self.hashes.clear();
        let last = self.last.clone();
        self.last.row.clear();
        Ok(Some(DataBlock { bytes, payload_len, first, last, totals, hashes, options: self.options, matching }))
    }
}

/// Checks that `key` follows `previous` in one row, and gives the bytes that their qualifiers share.
#[inline(always)]
fn order_within_row(previous: &Key, key: &Key) -> Result<usize> {
    let shared = common_prefix_len(previous.qualifier, key.qualifier);
    let in_order = match (previous.qualifier.get(shared), key.qualifier.get(shared)) {
        (None, None) => (key.timestamp, key.kind) < (previous.timestamp, previous.kind),
        (before, after) => before < after,
    };
    if in_order { Ok(shared) } else { Err(Error::out_of_order(&{ *previous }, &{ *key })) }
}
