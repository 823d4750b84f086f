//! Cells into a compressed data block. It needs nothing from the file, so any thread can do it.

use std::mem;
use std::ops::Range;

use super::{Qualifiers, WriterOptions};
use crate::bloom::KeyHash;
use crate::cell::KeyBuf;
use crate::codec::Compressor;
use crate::encoding::{Delta, Diff, FastDiff, Layout, Plain, Prefix};
use crate::error::{Error, Result};
use crate::wire::{Output, Padded, common_prefix_len};
use crate::{Bloom, Cell, CellKind, Column, Encoding, Escaped, Key, MAX_FAMILY_LEN, MAX_ROW_LEN, unencoded_cell_len};

/// Keeps a block's lengths well within an i32, and within what the reader takes.
const MAX_UNENCODED_LEN: u64 = 256 << 20;
/// The most by which any encoding's cell exceeds the unencoded one, and what a padded copy may write beyond it.
const ENCODING_SLACK: usize = 16 + Padded::STRIDE;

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
}

impl DataBlock {
    /// About the bytes that it takes, in memory and in a file.
    pub fn size(&self) -> usize {
        self.bytes.len()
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

/// A cell that is about to be written, less its row and family.
#[derive(Clone, Copy)]
pub(super) struct Pending<'a> {
    pub qualifier: Padded<'a>,
    pub timestamp: i64,
    pub kind: CellKind,
    pub value: Padded<'a>,
    /// If it is known to sort after the cell before it in its call: the leading bytes that their qualifiers share.
    pub shared: Option<usize>,
}

impl<'a> Pending<'a> {
    #[inline(always)]
    fn key(&self, row: &'a [u8], family: &'a [u8]) -> Key<'a> {
        Key { row, family, qualifier: self.qualifier.bytes(), timestamp: self.timestamp, kind: self.kind }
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
        })
    }

    /// The size of the open block's cells, as [`unencoded_cell_len`] counts it.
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
        let pending = |Column { qualifier, timestamp, kind, value }: Column<'a>| Pending {
            qualifier: qualifier.into(),
            timestamp,
            kind,
            value: value.into(),
            shared: None,
        };
        self.append_cells(row, columns.into_iter().map(pending))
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
        self.append_cells(row, qualifiers.puts(timestamp, values.into_iter()))
    }

    #[inline(always)]
    fn append_cells<'a>(&mut self, row: &[u8], cells: impl Iterator<Item = Pending<'a>>) -> Result<()> {
        if !(1..=MAX_ROW_LEN).contains(&row.len()) {
            return Err(Error::Invalid(format!("a row must be 1 to {MAX_ROW_LEN} bytes long, not {}", row.len())));
        }
        match self.options.encoding {
            Encoding::None | Encoding::RowIndexV1 => self.encode_row::<Plain>(row, cells),
            Encoding::Prefix => self.encode_row::<Prefix>(row, cells),
            Encoding::Diff => self.encode_row::<Diff>(row, cells),
            Encoding::FastDiff => self.encode_row::<FastDiff>(row, cells),
        }
    }

    #[inline(always)]
    fn encode_row<'a, L: Layout>(&mut self, row: &[u8], mut cells: impl Iterator<Item = Pending<'a>>) -> Result<()> {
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
        let mut writer = RowWriter {
            buffer: &mut self.buffer,
            at: self.payload_len,
            value_at: self.last_value.start,
            totals: self.totals,
        };
        writer.write::<L>(&key, head.value, delta.as_ref())?;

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

        let mut tail = head;
        for cell in cells {
            let (previous, key) = (tail.key(row, family), cell.key(row, family));
            let written = match cell.shared.map_or_else(|| order_within_row(&previous, &key), Ok) {
                Ok(shared) => {
                    let delta = Delta::new::<L>((previous, tail.value), (cell.qualifier, cell.value), true, shared);
                    writer.write::<L>(&key, cell.value, Some(&delta))
                }
                Err(error) => Err(error),
            };
            written.inspect_err(|_| self.hashes.truncate(hashes_before))?;
            if bloom == Bloom::RowCol && previous.qualifier != key.qualifier {
                self.hashes.push(KeyHash::of(&bloom.key(row, key.qualifier)));
            }
            tail = cell;
        }

        if self.options.encoding == Encoding::RowIndexV1 && (starts_block || !same_row) {
            self.row_starts.push(self.payload_len);
        }
        if starts_block {
            self.first = Some(key.into());
        }
        (self.payload_len, self.totals) = (writer.at, writer.totals);
        self.last_value = writer.value_at..writer.value_at + tail.value.len();
        if !same_row {
            row.clone_into(&mut self.last.row);
        }
        tail.qualifier.bytes().clone_into(&mut self.last.qualifier);
        (self.last.timestamp, self.last.kind) = (tail.timestamp, tail.kind);
        Ok(())
    }

    /// Ends the open block and compresses it. Gives `None` if it has no cells.
    pub fn finish_block(&mut self) -> Result<Option<DataBlock>> {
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
        let bytes = self.compressor.compress(&self.buffer[..payload_len])?;
        let hashes = self.hashes.drain(..).collect();
        let last = self.last.clone();
        self.last.row.clear();
        Ok(Some(DataBlock { bytes, payload_len, first, last, totals, hashes, options: self.options }))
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

#[inline(always)]
fn room(buffer: &mut Vec<u8>, at: usize, len: usize) -> Output<'_> {
    if buffer.len() < at + len {
        grow(buffer, at + len);
    }
    Output { buffer, at }
}

#[cold]
fn grow(buffer: &mut Vec<u8>, len: usize) {
    buffer.resize(len + 4096, 0);
}

/// The end of the payload while a row is being written; the encoder adopts it if the whole row is valid.
struct RowWriter<'a> {
    buffer: &'a mut Vec<u8>,
    at: usize,
    /// Where the last value that was written starts.
    value_at: usize,
    totals: Totals,
}

impl RowWriter<'_> {
    #[inline(always)]
    fn write<L: Layout>(&mut self, key: &Key, value: Padded, delta: Option<&Delta>) -> Result<()> {
        let len = unencoded_cell_len(key.row.len(), key.family.len(), key.qualifier.len(), value.len());
        let totals = &mut self.totals;
        totals.unencoded_bytes += len as u64;
        if totals.unencoded_bytes > MAX_UNENCODED_LEN {
            return Err(invalid_cell(*key, "makes its block larger than 256 MiB"));
        }
        totals.cells += 1;
        totals.value_bytes += value.len() as u64;
        // Most cells repeat the timestamp and kind of the one before, which changes no total below.
        let repeats = |delta: &Delta| delta.previous.timestamp == key.timestamp && delta.previous.kind == key.kind;
        if key.kind != CellKind::Put || !delta.is_some_and(repeats) {
            if !(0..i64::MAX).contains(&key.timestamp) || key.kind == CellKind::Maximum {
                return Err(invalid_cell(*key, "needs a real kind, and a timestamp from 0 to below 2^63 - 1"));
            }
            // These hide all that is older, so a read of any earlier time must not skip the file.
            let reaches_back = matches!(key.kind, CellKind::DeleteColumn | CellKind::DeleteFamily);
            totals.min_timestamp = totals.min_timestamp.min(if reaches_back { 0 } else { key.timestamp });
            totals.max_timestamp = totals.max_timestamp.max(key.timestamp);
            totals.family_deletes += u64::from(key.kind.deletes_family());
            if key.kind == CellKind::Put {
                totals.earliest_put = totals.earliest_put.min(key.timestamp);
            }
        }

        let mut out = room(self.buffer, self.at, len + ENCODING_SLACK);
        match delta {
            Some(delta) => L::put_next(&mut out, key, value.len(), delta),
            None => L::put_first(&mut out, key, value.len()),
        };
        if !delta.is_some_and(|delta| delta.omits_value) {
            self.value_at = out.at;
            out.padded(value);
        }
        self.at = out.at;
        Ok(())
    }
}

#[cold]
fn invalid_cell(key: Key, problem: &str) -> Error {
    Error::Invalid(format!("the cell {key} {problem}"))
}
