//! A packed row, and the one function that makes cells of it.
//!
//! A row has a value for each cell of each family, in the table's order. A value's first byte says what follows it:
//!
//! | Byte | Then |
//! |---|---|
//! | 0 | Nothing: it is NULL |
//! | 1 to 253 | One byte fewer than that |
//! | 254 | A u8 start and a u8 length: it is that part of the rowkey |
//! | 255 | A u32 length (little-endian), and so many bytes |

use hfile_format::{CellKind, Column, Padded, Qualifiers, equals_short, unencoded_cell_len};
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128_with_seed};

use crate::Result;
use crate::job::{Family, Job, OnNull};
use crate::sort::Record;

pub(crate) const TIMESTAMP_LEN: usize = 8;
pub(crate) const KEY_PART_LEN: usize = 3;
const NULL: u8 = 0;
const KEY_PART: u8 = 254;
const LONG: u8 = 255;
pub(crate) const MAX_SHORT_LEN: usize = 252;

#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub key: &'a [u8],
    timestamp: i64,
    values: &'a [u8],
    /// [`FamilyLayout::unencoded_len`] for the table's first family, or 0 if that is not known.
    first_family_len: u16,
    /// Whether a value may be packed as a part of the key.
    is_compact: bool,
}

impl PartialEq for Row<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.timestamp == other.timestamp && self.has_values_of(*other)
    }
}

/// A row that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct RowBuf {
    pub key: Vec<u8>,
    timestamp: i64,
    values: Vec<u8>,
}

impl RowBuf {
    /// From a value for each cell of the table, in order.
    pub fn new(key: &[u8], timestamp: i64, values: &[Option<&[u8]>]) -> Self {
        let mut packed = vec![0; values.iter().map(|&value| packed_len(value)).sum()];
        values.iter().fold(0, |at, &value| put_value(&mut packed, at, value));
        Self { key: key.into(), timestamp, values: packed }
    }

    pub fn row(&self) -> Row<'_> {
        Row { key: &self.key, timestamp: self.timestamp, values: &self.values, first_family_len: 0, is_compact: false }
    }
}

impl From<Row<'_>> for RowBuf {
    fn from(row: Row) -> Self {
        if !row.is_compact {
            return Self { key: row.key.into(), timestamp: row.timestamp, values: row.values.into() };
        }
        let mut values = Vec::with_capacity(row.values.len() + row.key.len());
        row.values().for_each(|value| push_value(&mut values, value));
        Self { key: row.key.into(), timestamp: row.timestamp, values }
    }
}

#[inline(always)]
pub(crate) fn packed_len(value: Option<&[u8]>) -> usize {
    match value.map_or(0, <[u8]>::len) {
        len @ ..=MAX_SHORT_LEN => 1 + len,
        len => 1 + size_of::<u32>() + len,
    }
}

/// Writes a value at `at`, and gives the position after it.
#[inline(always)]
pub(crate) fn put_value(out: &mut [u8], mut at: usize, value: Option<&[u8]>) -> usize {
    let bytes = value.unwrap_or_default();
    if bytes.len() <= MAX_SHORT_LEN {
        out[at] = value.map_or(NULL, |bytes| bytes.len() as u8 + 1);
    } else {
        out[at] = LONG;
        out[at + 1..][..size_of::<u32>()].copy_from_slice(&(bytes.len() as u32).to_le_bytes());
        at += size_of::<u32>();
    }
    hfile_format::copy_short(&mut out[at + 1..at + 1 + bytes.len()], bytes);
    at + 1 + bytes.len()
}

/// As [`put_value`], for the value that is `len` bytes of the row's key from `start` on.
#[inline(always)]
pub(crate) fn put_key_part(out: &mut [u8], at: usize, [start, len]: [u8; 2]) -> usize {
    out[at..at + KEY_PART_LEN].copy_from_slice(&[KEY_PART, start, len]);
    at + KEY_PART_LEN
}

#[inline]
pub(crate) fn push_value(packed: &mut Vec<u8>, value: Option<&[u8]>) {
    if let Some(short) = value.filter(|value| value.len() <= MAX_SHORT_LEN) {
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
        if row.is_compact {
            return self.add(RowBuf::from(row).row());
        }
        self.rows += 1;
        let seed = xxh3_64_with_seed(row.key, row.timestamp as u64);
        self.sum = self.sum.wrapping_add(xxh3_128_with_seed(row.values, seed));
    }
}

impl std::iter::Sum for RowDigest {
    fn sum<I: Iterator<Item = Self>>(digests: I) -> Self {
        digests.fold(Self::default(), |a, b| Self { rows: a.rows + b.rows, sum: a.sum.wrapping_add(b.sum) })
    }
}

/// Both slices may run on past their ends, if the caller knows how many values to take.
struct Values<'a> {
    key: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Iterator for Values<'a> {
    type Item = Option<Padded<'a>>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (&first, mut rest) = self.rest.split_first()?;
        let mut len = usize::from(first.wrapping_sub(1));
        if len > MAX_SHORT_LEN {
            if first == NULL {
                self.rest = rest;
                return Some(None);
            }
            if first == KEY_PART {
                let (&[start, len], rest) = rest.split_first_chunk()?;
                self.rest = rest;
                return Padded::new(self.key.get(start.into()..)?, len.into()).map(Some);
            }
            let (long_len, bytes) = rest.split_first_chunk()?;
            (len, rest) = (u32::from_le_bytes(*long_len) as usize, bytes);
        }
        self.rest = rest.get(len..)?;
        Padded::new(rest, len).map(Some)
    }
}

impl<'a> Row<'a> {
    /// `packed` is an i64 timestamp (little-endian) and the values, none of them packed as a part of the key.
    #[inline(always)]
    pub(crate) fn from_parts(key: &'a [u8], packed: &'a [u8]) -> Self {
        let (timestamp, values) = packed.split_first_chunk().unwrap_or((&[0; TIMESTAMP_LEN], &[]));
        Self { key, timestamp: i64::from_le_bytes(*timestamp), values, first_family_len: 0, is_compact: false }
    }

    /// For a record that is not compact. Its key starts with its table's number.
    #[inline(always)]
    pub(crate) fn of(record: Record<'a>) -> Self {
        Self { first_family_len: record.weight(), ..Self::from_parts(&record.key()[1..], record.payload()) }
    }

    /// For a compact record, which has no timestamp if all rows have the same.
    #[inline(always)]
    pub(crate) fn of_compact(record: Record<'a>, fixed_timestamp: Option<i64>) -> Self {
        let Some(timestamp) = fixed_timestamp else { return Self { is_compact: true, ..Self::of(record) } };
        let (key, values) = (&record.key()[1..], record.payload());
        Self { key, timestamp, values, first_family_len: record.weight(), is_compact: true }
    }

    /// About the bytes of its timestamp and values.
    pub(crate) fn packed_len(self) -> usize {
        TIMESTAMP_LEN + self.values.len()
    }

    /// Whatever the timestamps.
    pub fn has_values_of(self, other: Row) -> bool {
        if !self.is_compact && !other.is_compact {
            return self.values == other.values;
        }
        let (mut theirs, are_equal) =
            (other.values(), |a: Option<_>, b| a.zip(b).map_or(a == b, |(a, b)| equals_short(a, b)));
        self.values().all(|ours| theirs.next().is_some_and(|theirs| are_equal(ours, theirs))) && theirs.next().is_none()
    }

    #[inline(always)]
    pub fn timestamp(self) -> i64 {
        self.timestamp
    }

    /// The values of all families, `None` for NULL.
    #[inline(always)]
    pub fn values(self) -> impl Iterator<Item = Option<&'a [u8]>> {
        Values { key: self.key, rest: self.values }.map(|value| value.map(Padded::bytes))
    }
}

/// Copies of a few rows, side by side. Fetching them together overlaps the waits for memory, and every value
/// then has bytes after it, as [`Padded`] wants.
#[derive(Default)]
pub(crate) struct RowCopies(Vec<u8>);

impl RowCopies {
    /// So many rows at a time stay in the fastest cache.
    pub const ROWS: usize = 32;
    /// A longer row is read where it lies.
    const MAX_LEN: usize = 1024;

    /// Each row with its values in `family`, which may go on with others.
    #[inline(always)]
    pub fn of<'a>(
        &'a mut self,
        rows: &'a [Row<'a>],
        family: &FamilyLayout,
    ) -> impl Iterator<Item = (Row<'a>, impl Iterator<Item = Option<Padded<'a>>>)> {
        let is_copied = |row: &Row| row.key.len() + row.values.len() <= Self::MAX_LEN;
        self.0.clear();
        for row in rows.iter().filter(|row| is_copied(row)) {
            self.0.extend_from_slice(row.key);
            self.0.extend_from_slice(row.values);
        }
        self.0.extend_from_slice(&[0; Padded::STRIDE]);
        let (mut copies, first_value) = (self.0.as_slice(), family.first_value);
        rows.iter().map(move |&row| {
            let mut values = Values { key: row.key, rest: row.values };
            if is_copied(&row) {
                values = Values { key: copies, rest: &copies[row.key.len()..] };
                copies = &values.rest[row.values.len()..];
            }
            values.by_ref().take(first_value).for_each(drop);
            (row, values)
        })
    }
}

/// Which of a row's values belong to one family, and under which qualifiers.
pub struct FamilyLayout<'j> {
    pub family: &'j str,
    is_first: bool,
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
            is_first: number == 0,
            first_value: table.families[..number].iter().map(|earlier| earlier.cells.len()).sum(),
            qualifiers: family.cells.iter().map(|cell| cell.qualifier.as_bytes()).collect(),
            deletes_nulls,
        };
        table.families.iter().enumerate().map(layout).collect()
    }

    /// For writing rows as values by position. `None` if their cells are more than a Put for each value.
    pub(crate) fn qualifiers_of_puts(&self) -> Option<Qualifiers> {
        Qualifiers::new(&self.qualifiers).ok().filter(|_| !self.deletes_nulls)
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
        if self.is_first && row.first_family_len > 0 {
            return row.first_family_len.into();
        }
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
