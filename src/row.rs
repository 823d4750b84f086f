//! A packed row, and the one function that makes cells of it.
//!
//! After the key: an i64 timestamp (little-endian), then a value for each cell of each family,
//! in the table's order. A value is a varint of its length plus one and its bytes; 0 is NULL.

use hfile_format::{CellKind, Column, unencoded_cell_len};

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use crate::Result;
use crate::job::{Family, Job, OnNull};
use crate::sort::Record;

pub(crate) const TIMESTAMP_LEN: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub struct Row<'a> {
    pub key: &'a [u8],
    packed: &'a [u8],
}

/// A row that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct RowBuf {
    pub key: Vec<u8>,
    packed: Vec<u8>,
}

impl RowBuf {
    /// From a value for each cell of the table, in order.
    pub fn new<'v>(key: &[u8], timestamp: i64, values: impl IntoIterator<Item = Option<&'v [u8]>>) -> Self {
        let mut packed = timestamp.to_le_bytes().to_vec();
        values.into_iter().for_each(|value| push_value(&mut packed, value));
        Self { key: key.into(), packed }
    }

    pub fn row(&self) -> Row<'_> {
        Row { key: &self.key, packed: &self.packed }
    }
}

impl From<Row<'_>> for RowBuf {
    fn from(row: Row) -> Self {
        Self { key: row.key.into(), packed: row.packed.into() }
    }
}

#[inline(always)]
pub(crate) fn packed_len(value: Option<&[u8]>) -> usize {
    match value.map_or(0, <[u8]>::len) {
        len @ ..127 => len + 1,
        len => len + (len + 1).ilog2() as usize / 7 + 1,
    }
}

/// Writes a value at `at`, and gives the position after it.
#[inline(always)]
pub(crate) fn put_value(out: &mut [u8], mut at: usize, value: Option<&[u8]>) -> usize {
    let (mut prefix, bytes) = value.map_or((0, &[][..]), |bytes| (bytes.len() + 1, bytes));
    while prefix >= 0x80 {
        out[at] = prefix as u8 | 0x80;
        (at, prefix) = (at + 1, prefix >> 7);
    }
    out[at] = prefix as u8;
    hfile_format::copy_short(&mut out[at + 1..at + 1 + bytes.len()], bytes);
    at + 1 + bytes.len()
}

#[inline]
pub(crate) fn push_value(packed: &mut Vec<u8>, value: Option<&[u8]>) {
    if let Some(short) = value.filter(|value| value.len() < 127) {
        packed.push(short.len() as u8 + 1);
        return packed.extend_from_slice(short);
    }
    let at = packed.len();
    packed.resize(at + packed_len(value), 0);
    put_value(packed, at, value);
}

/// Of a set of rows, in any order. It is a sum, since under XOR two equal rows would cancel out.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct RowDigest {
    pub rows: u64,
    sum: u128,
}

impl RowDigest {
    pub fn add(&mut self, row: Row) {
        self.rows += 1;
        self.sum = self.sum.wrapping_add(xxh3_128_with_seed(row.packed, xxh3_64(row.key)));
    }
}

impl std::iter::Sum for RowDigest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), |a, b| Self { rows: a.rows + b.rows, sum: a.sum.wrapping_add(b.sum) })
    }
}

struct Values<'a>(&'a [u8]);

impl<'a> Iterator for Values<'a> {
    type Item = Option<&'a [u8]>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let mut byte = *self.0.split_off_first()?;
        let (mut prefix, mut shift) = (usize::from(byte & 0x7f), 7);
        while byte >= 0x80 {
            byte = *self.0.split_off_first()?;
            (prefix, shift) = (prefix | usize::from(byte & 0x7f) << shift, shift + 7);
        }
        Some(if prefix == 0 { None } else { self.0.split_off(..prefix - 1) })
    }
}

impl<'a> Row<'a> {
    pub(crate) fn from_parts(key: &'a [u8], packed: &'a [u8]) -> Self {
        Self { key, packed }
    }

    pub(crate) fn packed_len(self) -> usize {
        self.packed.len()
    }

    /// Whatever the timestamps.
    pub fn has_values_of(self, other: Row) -> bool {
        self.packed[TIMESTAMP_LEN..] == other.packed[TIMESTAMP_LEN..]
    }

    /// A record's key starts with its table's number.
    #[inline(always)]
    pub(crate) fn of(record: Record<'a>) -> Self {
        Self { key: &record.key()[1..], packed: record.payload() }
    }

    #[inline(always)]
    pub fn timestamp(self) -> i64 {
        self.packed.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes))
    }

    /// The values of all families, `None` for NULL.
    #[inline(always)]
    pub fn values(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        Values(&self.packed[TIMESTAMP_LEN..])
    }
}

/// Which of a row's values belong to one family, and under which qualifiers.
pub struct FamilyLayout<'j> {
    pub family: &'j str,
    first_value: usize,
    qualifiers: Vec<&'j [u8]>,
    deletes_nulls: bool,
}

impl<'j> FamilyLayout<'j> {
    /// One for each family of the table.
    pub fn of_table(job: &'j Job, table: usize) -> Vec<Self> {
        let (table, deletes_nulls) = (&job.tables[table], job.on_null == OnNull::Delete);
        let layout = |(number, family): (usize, &'j Family)| Self {
            family: &family.name,
            first_value: table.families[..number].iter().map(|earlier| earlier.cells.len()).sum(),
            qualifiers: family.cells.iter().map(|cell| cell.qualifier.as_bytes()).collect(),
            deletes_nulls,
        };
        table.families.iter().enumerate().map(layout).collect()
    }

    /// The row's cells in this family, in HBase's order.
    #[inline(always)]
    pub fn cells<'a>(&'a self, row: Row<'a>) -> impl Iterator<Item = Column<'a>> {
        let (timestamp, mut values) = (row.timestamp(), row.values());
        values.by_ref().take(self.first_value).for_each(drop);
        self.qualifiers.iter().filter_map(move |&qualifier| match values.next()? {
            Some(value) => Some(Column { qualifier, timestamp, kind: CellKind::Put, value }),
            None => {
                self.deletes_nulls.then_some(Column { qualifier, timestamp, kind: CellKind::DeleteColumn, value: b"" })
            }
        })
    }

    /// What the row's cells count against the block size.
    #[inline]
    pub fn unencoded_len(&self, row: Row) -> usize {
        let len =
            |cell: Column| unencoded_cell_len(row.key.len(), self.family.len(), cell.qualifier.len(), cell.value.len());
        self.cells(row).map(len).sum()
    }
}

/// Rows in the order of their keys, each key once, a batch at a time.
pub trait RowStream: Send {
    /// A batch may be empty. Gives `None` at the end.
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>>;
}
