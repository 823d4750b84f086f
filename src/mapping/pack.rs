//! Packs mapped rows into the sorter's records, a column at a time.
//!
//! A record's key is the table's number and the rowkey. Its tie-break puts the duplicate that
//! wins first, and ends in the row's position in the export and, if a key has columns that no cell
//! holds, a fingerprint of those. Its payload is a [`Row`](crate::row::Row).

use hfile_format::copy_short;

use super::expression::{Expr, Scope};
use super::{Mapped, Mapping};
use crate::Result;
use crate::job::{OnDuplicate, Timestamp};
use crate::row::{TIMESTAMP_LEN, packed_len, put_value};
use crate::sort::Record;
use crate::source::Batch;
use crate::value::{BytesBuilder, Column, ColumnType, put_ordered};

const ORDINAL_LEN: usize = 8;
/// Stored sort runs have the position so many bits up.
const ORDINAL_SHIFT: u32 = 24;
pub(super) const MAX_ROWS: u64 = 1 << (63 - ORDINAL_SHIFT);
/// At 96 bits, a trillion pairs of rows meet by chance once in 10^16 builds.
const FINGERPRINT_LEN: usize = 12;
const MAX_ORDER_LEN: usize = 32 << 10;

pub(crate) trait RecordSink {
    /// Room for the first few records of these lengths, at least one, and how many those are.
    fn reserve(&mut self, lens: &[usize]) -> Result<(usize, &mut [u8])>;
}

impl RecordSink for Vec<u8> {
    fn reserve(&mut self, lens: &[usize]) -> Result<(usize, &mut [u8])> {
        let start = self.len();
        self.resize(start + lens.iter().sum::<usize>(), 0);
        Ok((lens.len(), &mut self[start..]))
    }
}

/// Reads the end of a job's tie-breaks.
#[derive(Clone, Copy)]
pub(crate) struct TieLayout {
    fingerprint_len: usize,
}

impl TieLayout {
    pub fn has_fingerprint(self) -> bool {
        self.fingerprint_len > 0
    }

    /// The position in the export of the row that a record came from.
    pub fn ordinal_of(self, record: Record) -> u64 {
        let tie = record.tie();
        let stored = tie[..tie.len() - self.fingerprint_len].last_chunk().map_or(0, |bytes| u64::from_be_bytes(*bytes));
        // Inverted when the last row wins, which the top bit shows.
        stored.min(!stored) >> ORDINAL_SHIFT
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

pub(super) fn values_len(cells: &[Column], rows: &[usize]) -> Vec<usize> {
    let mut lens = vec![0; rows.len()];
    cells.iter().for_each(|cell| cell.for_each(rows, |i, value| lens[i] += packed_len(value)));
    lens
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
    pub fn tie_layout(&self) -> TieLayout {
        TieLayout { fingerprint_len: if self.unstored_key_columns.is_empty() { 0 } else { FINGERPRINT_LEN } }
    }

    pub fn pack(&self, batch: &Batch, mapped: &Mapped, sink: &mut dyn RecordSink) -> Result<()> {
        let inversion = if self.job.on_duplicate == OnDuplicate::Last { u64::MAX } else { 0 };
        let fixed_time = if let Timestamp::Fixed(millis) = self.job.timestamp { millis } else { 0 };
        let fingerprints = fingerprints(batch, &self.unstored_key_columns);
        let tail_len = ORDINAL_LEN + self.tie_layout().fingerprint_len;
        for (number, table) in mapped.tables.iter().enumerate() {
            let parts = |row: usize| {
                let order = mapped.order.as_ref().and_then(|order| order.bytes(row));
                (table.keys.bytes(row).unwrap_or_default(), order.unwrap_or_default())
            };
            let len = |&row: &usize| {
                let (key, order) = parts(row);
                Record::HEADER_LEN + 1 + key.len() + order.len() + tail_len + TIMESTAMP_LEN + table.values_len[row]
            };
            let mut lens: Vec<usize> = table.rows.iter().map(len).collect();

            let mut done = 0;
            while done < lens.len() {
                let (count, out) = sink.reserve(&lens[done..])?;
                let (rows, cursors) = (&table.rows[done..done + count], &mut lens[done..done + count]);
                let mut start = 0;
                for (&row, cursor) in rows.iter().zip(cursors.iter_mut()) {
                    let ((key, order), len, mut at) = (parts(row), *cursor, start);
                    let timestamp = mapped.timestamps.as_ref().map_or(fixed_time, |times| times.exact(row) as i64);
                    let mut put = |bytes: &[u8]| {
                        copy_short(&mut out[at..at + bytes.len()], bytes);
                        at += bytes.len();
                    };
                    put(&Record::header(len, 1 + key.len(), order.len() + tail_len));
                    put(&[number as u8]);
                    put(key);
                    put(order);
                    put(&((batch.ordinal(row) << ORDINAL_SHIFT) ^ inversion).to_be_bytes());
                    if let Some(fingerprint) = fingerprints.get(row) {
                        put(&fingerprint[..FINGERPRINT_LEN]);
                    }
                    put(&timestamp.to_le_bytes());
                    // The record's length gives way to where its next value goes.
                    (*cursor, start) = (at, start + len);
                }
                for cell in &table.cells {
                    cell.for_each(rows, |i, value| cursors[i] = put_value(out, cursors[i], value));
                }
                done += count;
            }
        }
        Ok(())
    }
}
