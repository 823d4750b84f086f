//! Packs mapped rows into the sorter's records, a column at a time.
//!
//! A record's key is the table's number and the rowkey. Its tie-break puts the duplicate that
//! wins first, and ends in the row's position in the export and, if a key has columns that no cell
//! holds, a fingerprint of those. Its payload is a timestamp and the values of a [`Row`], and its weight
//! is what the cells of the table's first family count against the block size, or 0 if that is too much for it.
//!
//! A compact record leaves out a timestamp that all rows have, and points into its key for the values that are there.

use hfile_format::{copy_short, unencoded_cell_len};

use super::expression::{Expr, Scope};
use super::{Mapped, MappedTable, Mapping};
use crate::Result;
use crate::job::{OnDuplicate, OnNull, Table, Timestamp};
use crate::row::{KEY_PART_LEN, MAX_SHORT_LEN, Row, TIMESTAMP_LEN, packed_len, put_key_part, put_value};
use crate::sort::Record;
use crate::source::Batch;
use crate::value::{BytesBuilder, Column, ColumnType, put_ordered};

const ORDINAL_LEN: usize = 5;
/// The top bit is left to show that a position is inverted.
pub(super) const MAX_ROWS: u64 = 1 << (8 * ORDINAL_LEN - 1);
const ALL_ORDINAL_BITS: u64 = 2 * MAX_ROWS - 1;
/// At 96 bits, a trillion pairs of rows meet by chance once in 10^16 builds.
const FINGERPRINT_LEN: usize = 12;
const MAX_ORDER_LEN: usize = 32 << 10;

pub(crate) trait RecordSink {
    /// Compact records are read through a [`RecordLayout`], and others by [`Row::of`].
    fn is_compact(&self) -> bool;

    /// Room for the first few records of these lengths, at least one, and how many those are.
    fn reserve(&mut self, lens: &[usize]) -> Result<(usize, &mut [u8])>;
}

impl RecordSink for Vec<u8> {
    fn is_compact(&self) -> bool {
        false
    }

    fn reserve(&mut self, lens: &[usize]) -> Result<(usize, &mut [u8])> {
        let start = self.len();
        self.resize(start + lens.iter().sum::<usize>(), 0);
        Ok((lens.len(), &mut self[start..]))
    }
}

/// Reads a job's compact records.
#[derive(Clone, Copy)]
pub(crate) struct RecordLayout {
    fingerprint_len: usize,
    fixed_timestamp: Option<i64>,
}

impl RecordLayout {
    #[inline(always)]
    pub fn row_of(self, record: Record<'_>) -> Row<'_> {
        Row::of_compact(record, self.fixed_timestamp)
    }

    /// The position in the export of the row that a record came from.
    pub fn ordinal_of(self, record: Record) -> u64 {
        let tie = record.tie();
        let bytes = tie[..tie.len() - self.fingerprint_len].last_chunk().unwrap_or(&[0; ORDINAL_LEN]);
        let stored = bytes.iter().fold(0, |number, &byte| number << 8 | u64::from(byte));
        // Inverted when the last row wins.
        stored.min(stored ^ ALL_ORDINAL_BITS)
    }

    /// Tells apart rows that have one key and the same cells, yet differ in a column that a key is made of.
    pub fn fingerprint_of<'r>(self, record: Record<'r>) -> &'r [u8] {
        &record.tie()[record.tie().len() - self.fingerprint_len..]
    }
}

/// For each row; nothing if there are no `columns`.
fn fingerprints(batch: &Batch, columns: &[usize]) -> Vec<[u8; 16]> {
    let mut bytes = Vec::new();
    let of_row = |row: usize| {
        bytes.clear();
        for column in columns.iter().map(|&at| &batch.columns[at]) {
            if column.is_valid(row) {
                bytes.push(1);
                put_ordered(&mut bytes, column, row);
            }
            bytes.extend((bytes.len() as u32).to_le_bytes());
        }
        xxhash_rust::xxh3::xxh3_128(&bytes).to_le_bytes()
    };
    (0..if columns.is_empty() { 0 } else { batch.len }).map(of_row).collect()
}

/// What a row's values take.
#[derive(Clone, Copy, Default)]
pub(super) struct RowSize {
    /// With none of them packed as a part of the key.
    pub packed: usize,
    /// Of the first family: `ONE_CELL` for each cell, and what they count against the block size but for the rowkey.
    /// One sum for both is quicker to keep.
    first_family: u64,
}

impl RowSize {
    const ONE_CELL: u64 = 1 << 40;

    /// For each of `rows`.
    pub fn of(table: &Table, on_null: OnNull, cells: &[Column], rows: &[usize]) -> Vec<Self> {
        let mut sizes = vec![Self::default(); rows.len()];
        let in_first_family = table.families.first().map_or(0, |family| family.cells.len());
        for (number, ((family, rule), cell)) in table.cells().zip(cells).enumerate() {
            let counts = u64::from(number < in_first_family);
            let empty =
                counts * (Self::ONE_CELL + unencoded_cell_len(0, family.name.len(), rule.qualifier.len(), 0) as u64);
            let null = if on_null == OnNull::Delete { empty } else { 0 };
            cell.for_each(rows, |i, value| {
                let size = &mut sizes[i];
                size.packed += packed_len(value);
                size.first_family += value.map_or(null, |value| empty + counts * value.len() as u64);
            });
        }
        sizes
    }

    #[inline(always)]
    fn weight(self, key: &[u8]) -> u16 {
        let (cells, len) = (self.first_family / Self::ONE_CELL, self.first_family % Self::ONE_CELL);
        (len + cells * key.len() as u64).try_into().unwrap_or(0)
    }
}

impl MappedTable {
    /// For each cell that is a part of the key: where it lies in the key of each of `rows`, if a byte can say so.
    fn places_in_key(&self) -> Vec<Option<Vec<Option<[u8; 2]>>>> {
        let mut places = vec![None; self.cells.len()];
        let mut starts = vec![0; self.rows.len()];
        let needed = self.key_parts.iter().rposition(|(_, cell)| cell.is_some()).map_or(0, |last| last + 1);
        for (part, cell) in &self.key_parts[..needed] {
            let mut own = vec![None; cell.map_or(0, |_| starts.len())];
            part.for_each(&self.rows, |i, bytes| {
                let (start, len) = (starts[i], bytes.map_or(0, <[u8]>::len));
                starts[i] += len;
                if let Some(place) = own.get_mut(i) {
                    *place = (start <= u8::MAX.into() && len <= MAX_SHORT_LEN).then_some([start as u8, len as u8]);
                }
            });
            cell.iter().for_each(|&cell| places[cell] = Some(std::mem::take(&mut own)));
        }
        places
    }
}

/// Bytes that sort the winner first. A NULL never wins over a value.
pub(super) fn tie_breaks(order_by: &Expr, rule: OnDuplicate, scope: &mut Scope) -> Column {
    let values = order_by.evaluate(scope);
    let mut ties = BytesBuilder::new(values.len, 17);
    for row in 0..values.len {
        ties.data.push((!values.is_valid(row)).into());
        let start = ties.data.len();
        if values.is_valid(row) {
            put_ordered(&mut ties.data, &values, row);
        }
        if rule == OnDuplicate::Last {
            ties.data[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
        if ties.data.len() - start > MAX_ORDER_LEN {
            scope.faults.add(row, format_args!("{} is over 32 KiB, too long to order duplicates by", order_by.label));
        }
        ties.end_value();
    }
    ties.finish(ColumnType::Binary, None)
}

impl Mapping<'_> {
    pub fn record_layout(&self) -> RecordLayout {
        RecordLayout {
            fingerprint_len: if self.unstored_key_columns.is_empty() { 0 } else { FINGERPRINT_LEN },
            fixed_timestamp: if let Timestamp::Fixed(millis) = self.job.timestamp { Some(millis) } else { None },
        }
    }

    pub fn pack(&self, batch: &Batch, mapped: &Mapped, sink: &mut dyn RecordSink) -> Result<()> {
        let RecordLayout { fingerprint_len, fixed_timestamp } = self.record_layout();
        let inversion = if self.job.on_duplicate == OnDuplicate::Last { ALL_ORDINAL_BITS } else { 0 };
        let fingerprints = fingerprints(batch, &self.unstored_key_columns);
        let has_timestamp = !sink.is_compact() || fixed_timestamp.is_none();
        let tail_len = ORDINAL_LEN + fingerprint_len;
        let fixed_len = Record::HEADER_LEN + 1 + tail_len + if has_timestamp { TIMESTAMP_LEN } else { 0 };
        let order_of = |row: usize| mapped.order.as_ref().and_then(|order| order.bytes(row)).unwrap_or_default();
        for (number, table) in mapped.tables.iter().enumerate() {
            let mut lens = vec![0; table.rows.len()];
            table.keys.for_each(&table.rows, |i, key| {
                let row = table.rows[i];
                lens[i] = fixed_len + key.map_or(0, <[u8]>::len) + order_of(row).len() + table.sizes[row].packed;
            });
            let places = if sink.is_compact() { table.places_in_key() } else { vec![None; table.cells.len()] };
            for places in places.iter().flatten() {
                for (len, place) in lens.iter_mut().zip(places) {
                    // As a value of its own, it would have a byte for its length.
                    *len = place.map_or(*len, |[_, part_len]| *len + KEY_PART_LEN - 1 - usize::from(part_len));
                }
            }

            let mut done = 0;
            while done < lens.len() {
                let (count, out) = sink.reserve(&lens[done..])?;
                let (rows, cursors) = (&table.rows[done..done + count], &mut lens[done..done + count]);
                let mut start = 0;
                for (&row, cursor) in rows.iter().zip(cursors.iter_mut()) {
                    let (key, order) = (table.keys.bytes(row).unwrap_or_default(), order_of(row));
                    let (len, mut at) = (*cursor, start);
                    let mut put = |bytes: &[u8]| {
                        copy_short(&mut out[at..at + bytes.len()], bytes);
                        at += bytes.len();
                    };
                    put(&Record::header(len, 1 + key.len(), order.len() + tail_len, table.sizes[row].weight(key)));
                    put(&[number as u8]);
                    put(key);
                    put(order);
                    put(&(batch.ordinal(row) ^ inversion).to_be_bytes()[8 - ORDINAL_LEN..]);
                    if let Some(fingerprint) = fingerprints.get(row) {
                        put(&fingerprint[..FINGERPRINT_LEN]);
                    }
                    if has_timestamp {
                        let own = mapped.timestamps.as_ref().map(|times| times.exact(row) as i64);
                        put(&own.or(fixed_timestamp).unwrap_or(0).to_le_bytes());
                    }
                    // The record's length gives way to where its next value goes.
                    (*cursor, start) = (at, start + len);
                }
                for (cell, places) in table.cells.iter().zip(&places) {
                    let Some(places) = places else {
                        cell.for_each(rows, |i, value| cursors[i] = put_value(out, cursors[i], value));
                        continue;
                    };
                    for ((cursor, place), &row) in cursors.iter_mut().zip(&places[done..]).zip(rows) {
                        *cursor = match *place {
                            Some(place) => put_key_part(out, *cursor, place),
                            None => put_value(out, *cursor, cell.bytes(row)),
                        };
                    }
                }
                done += count;
            }
        }
        Ok(())
    }
}
