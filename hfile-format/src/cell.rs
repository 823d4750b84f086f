//! Cells, their keys and their order.
//!
//! A flat key is: u16 row length, row, u8 family length, family, qualifier, i64 timestamp, u8 kind.

use std::cmp::{Ordering, Reverse};
use std::fmt;

use crate::Escaped;
use crate::error::{Malformed, Parsed};
use crate::wire::Input;

/// The longest row that HBase takes, in bytes.
pub const MAX_ROW_LEN: usize = i16::MAX as usize;
/// The longest family name that HBase takes, in bytes.
pub const MAX_FAMILY_LEN: usize = i8::MAX as usize;
/// The timestamp and the kind, which end every flat key.
pub(crate) const KEY_TAIL_LEN: usize = 9;
/// The bytes of a flat key that are not row, family or qualifier.
pub(crate) const KEY_OVERHEAD: usize = 3 + KEY_TAIL_LEN;

/// The size of a cell as HBase counts it against a family's block size.
#[inline]
pub const fn unencoded_cell_len(row: usize, family: usize, qualifier: usize, value: usize) -> usize {
    8 + KEY_OVERHEAD + row + family + qualifier + value
}

/// Whether a cell holds a value or hides others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
pub enum CellKind {
    /// A value.
    Put = 4,
    /// Hides the one version of its column that has its timestamp.
    Delete = 8,
    /// Hides, in every column of the family, the version that has its timestamp.
    DeleteFamilyVersion = 10,
    /// Hides the versions of its column up to its timestamp.
    DeleteColumn = 12,
    /// Hides the whole family up to its timestamp.
    DeleteFamily = 14,
    /// Sorts before all others. Only for keys to seek by; no cell has it.
    Maximum = 255,
}

impl CellKind {
    #[inline]
    pub(crate) fn from_code(code: u8) -> Parsed<Self> {
        [Self::Put, Self::Delete, Self::DeleteFamilyVersion, Self::DeleteColumn, Self::DeleteFamily, Self::Maximum]
            .into_iter()
            .find(|kind| *kind as u8 == code)
            .ok_or(Malformed("a key has an unknown type"))
    }

    pub(crate) fn deletes_family(self) -> bool {
        matches!(self, Self::DeleteFamily | Self::DeleteFamilyVersion)
    }
}

/// Where a cell stands. Keys sort by row, family and qualifier as unsigned bytes, then newest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    /// The rowkey.
    pub row: &'a [u8],
    /// The column family.
    pub family: &'a [u8],
    /// The column's name within its family.
    pub qualifier: &'a [u8],
    /// Milliseconds since 1970.
    pub timestamp: i64,
    /// A value or a delete marker.
    pub kind: CellKind,
}

impl<'a> Key<'a> {
    /// How its column sorts against this one.
    #[inline(always)]
    pub fn cmp_column(&self, family: &[u8], qualifier: &[u8]) -> std::cmp::Ordering {
        if crate::equals_short(self.qualifier, qualifier) && crate::equals_short(self.family, family) {
            return std::cmp::Ordering::Equal;
        }
        (self.family, self.qualifier).cmp(&(family, qualifier))
    }

    /// A key that sorts before every cell of `row`.
    pub fn first_on_row(row: &'a [u8]) -> Self {
        Self::first_on_column(row, b"", b"")
    }

    /// A key that sorts before every version of one column.
    pub fn first_on_column(row: &'a [u8], family: &'a [u8], qualifier: &'a [u8]) -> Self {
        Self { row, family, qualifier, timestamp: i64::MAX, kind: CellKind::Maximum }
    }

    /// The key that [`to_flat`](Self::to_flat) gave these bytes.
    pub fn from_flat(flat: &'a [u8]) -> Option<Self> {
        Self::parse(flat).ok()
    }

    #[inline]
    pub(crate) fn parse(flat: &'a [u8]) -> Parsed<Self> {
        let mut input = Input(flat);
        let row_len = input.len16()?;
        let row = input.take(row_len)?;
        let family_len = input.u8()?;
        let family = input.take(family_len.into())?;
        let qualifier = input.take(input.0.len().saturating_sub(KEY_TAIL_LEN))?;
        let timestamp = input.u64()? as i64;
        Ok(Self { row, family, qualifier, timestamp, kind: CellKind::from_code(input.u8()?)? })
    }

    /// The key as HBase lays it out in a file and on the wire.
    pub fn to_flat(self) -> Vec<u8> {
        let row_len = (self.row.len() as u16).to_be_bytes();
        let family_len = [self.family.len() as u8];
        let timestamp = self.timestamp.to_be_bytes();
        [&row_len, self.row, &family_len, self.family, self.qualifier, &timestamp, &[self.kind as u8]].concat()
    }
}

impl Key<'_> {
    /// The order of two keys of one row and family.
    #[inline]
    pub(crate) fn cmp_in_family(&self, other: &Self) -> Ordering {
        let rank = |key: &Self| Reverse((key.timestamp, key.kind));
        self.qualifier.iter().cmp(other.qualifier).then_with(|| rank(self).cmp(&rank(other)))
    }
}

impl Ord for Key<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.row, self.family).cmp(&(other.row, other.family)).then_with(|| self.cmp_in_family(other))
    }
}

impl PartialOrd for Key<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (row, family, qualifier) = (Escaped(self.row), Escaped(self.family), Escaped(self.qualifier));
        write!(f, "{row}/{family}:{qualifier}/{}/{:?}", self.timestamp, self.kind)
    }
}

/// A key that owns its bytes.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeyBuf {
    pub row: Vec<u8>,
    pub family: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
    pub kind: CellKind,
}

impl KeyBuf {
    pub fn key(&self) -> Key<'_> {
        let Self { row, family, qualifier, timestamp, kind } = self;
        Key { row, family, qualifier, timestamp: *timestamp, kind: *kind }
    }

    pub fn set(&mut self, key: &Key) {
        key.row.clone_into(&mut self.row);
        key.family.clone_into(&mut self.family);
        self.set_column(key);
    }

    /// For a key of the same row and family.
    #[inline]
    pub fn set_column(&mut self, key: &Key) {
        key.qualifier.clone_into(&mut self.qualifier);
        (self.timestamp, self.kind) = (key.timestamp, key.kind);
    }
}

impl From<Key<'_>> for KeyBuf {
    fn from(Key { row, family, qualifier, timestamp, kind }: Key) -> Self {
        Self { row: row.into(), family: family.into(), qualifier: qualifier.into(), timestamp, kind }
    }
}

/// A key and what is stored under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    /// Where the cell stands.
    pub key: Key<'a>,
    /// Empty for a delete marker.
    pub value: &'a [u8],
    /// Each tag as a u16 length, a type byte and its data. The writer takes no tags.
    pub tags: &'a [u8],
    /// Breaks ties between equal keys. The writer leaves it out: a bulk load gives the whole file one.
    pub sequence_id: i64,
}

impl<'a> Cell<'a> {
    /// A cell of any kind, without tags.
    pub fn new(key: Key<'a>, value: &'a [u8]) -> Self {
        Self { key, value, tags: b"", sequence_id: 0 }
    }

    /// A cell that holds a value.
    pub fn put(row: &'a [u8], family: &'a [u8], qualifier: &'a [u8], timestamp: i64, value: &'a [u8]) -> Self {
        Self::new(Key { row, family, qualifier, timestamp, kind: CellKind::Put }, value)
    }
}

/// A cell less its row and family, for appending a whole row at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column<'a> {
    /// The column's name within its family.
    pub qualifier: &'a [u8],
    /// Milliseconds since 1970.
    pub timestamp: i64,
    /// A value or a delete marker.
    pub kind: CellKind,
    /// Empty for a delete marker.
    pub value: &'a [u8],
}

impl<'a> Column<'a> {
    /// Its key, given the rest.
    #[inline(always)]
    pub fn key(&self, row: &'a [u8], family: &'a [u8]) -> Key<'a> {
        Key { row, family, qualifier: self.qualifier, timestamp: self.timestamp, kind: self.kind }
    }
}
