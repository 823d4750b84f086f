//! How cells are laid out inside a data block. Each encoding has its writer beside its reader.
//!
//! An encoded payload starts with the encoding's i16 id. The three delta encodings go on with
//! an i32, the size that the block would have unencoded.

mod decoder;
mod diff;
mod fast_diff;
mod plain;
mod prefix;
mod tag_dictionary;

use std::fmt;

pub(crate) use decoder::{BlockDecoder, CellExtras};
pub(crate) use diff::Diff;
pub(crate) use fast_diff::FastDiff;
pub(crate) use plain::Plain;
pub(crate) use prefix::Prefix;

use crate::cell::KEY_OVERHEAD;
use crate::error::{Error, Result};
use crate::wire::{Output, Padded};
use crate::{Escaped, Key};

/// A family's `DATA_BLOCK_ENCODING`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Encoding {
    /// Every cell in full.
    None = 0,
    /// Keys lose the prefix that they share with the key before.
    Prefix = 2,
    /// As `Prefix`, with the family stored once and timestamps as differences.
    Diff = 3,
    /// As `Diff`, quicker to read, and a repeated value is left out.
    FastDiff = 4,
    /// Every cell in full, and a table of rows for binary search.
    RowIndexV1 = 7,
}

impl Encoding {
    /// Every encoding that this crate reads and writes.
    pub const ALL: [Self; 5] = [Self::None, Self::Prefix, Self::Diff, Self::FastDiff, Self::RowIndexV1];

    /// The name that HBase uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "NONE",
            Self::Prefix => "PREFIX",
            Self::Diff => "DIFF",
            Self::FastDiff => "FAST_DIFF",
            Self::RowIndexV1 => "ROW_INDEX_V1",
        }
    }

    pub(crate) fn from_name(name: &[u8]) -> Result<Self> {
        let known = Self::ALL.into_iter().find(|encoding| encoding.name().as_bytes() == name);
        known.ok_or_else(|| Error::Unsupported(format!("the block encoding {}", Escaped(name))))
    }

    /// The bytes of a payload that come before its first cell.
    pub(crate) fn header_len(self) -> usize {
        match self {
            Self::None => 0,
            Self::RowIndexV1 => 2,
            Self::Prefix | Self::Diff | Self::FastDiff => 6,
        }
    }
}

impl fmt::Display for Encoding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How a cell relates to the one before it in its block.
pub(crate) struct Delta<'a> {
    pub previous: Key<'a>,
    pub same_row: bool,
    /// The leading bytes that the qualifiers share if the row is the same, else those that the rows share.
    pub shared: usize,
    /// The cell's own qualifier.
    pub qualifier: Padded<'a>,
    pub same_value_len: bool,
    /// Whether the value is the previous one, and the encoding leaves it out.
    pub omits_value: bool,
}

/// Writes in one encoding what comes before a cell's value. Each call returns where the row ends, if it is written.
pub(crate) trait Layout {
    const OMITS_REPEATED_VALUE: bool = false;

    fn put_first(out: &mut Output, key: &Key, value_len: usize) -> usize;
    fn put_next(out: &mut Output, key: &Key, value_len: usize, delta: &Delta) -> usize;
}

#[inline(always)]
pub(crate) fn key_len(key: &Key) -> usize {
    KEY_OVERHEAD + key.row.len() + key.family.len() + key.qualifier.len()
}

impl<'a> Delta<'a> {
    #[inline(always)]
    pub fn new<L: Layout>(
        (previous, previous_value): (Key<'a>, Padded),
        (qualifier, value): (Padded<'a>, Padded),
        same_row: bool,
        shared: usize,
    ) -> Self {
        let omits_value = L::OMITS_REPEATED_VALUE && value.equals(previous_value);
        Self { previous, same_row, shared, qualifier, same_value_len: value.len() == previous_value.len(), omits_value }
    }

    /// The leading bytes that the flat keys share, up to the end of the qualifier.
    #[inline(always)]
    fn common(&self, key: &Key) -> usize {
        let (row_len, previous_len) = (key.row.len(), self.previous.row.len());
        if self.same_row {
            3 + row_len + key.family.len() + self.shared
        } else if row_len == previous_len {
            2 + self.shared
        } else {
            usize::from(row_len >> 8 == previous_len >> 8)
        }
    }

    /// The row and qualifier from `common` on. DIFF and FAST_DIFF never repeat the family.
    #[inline(always)]
    fn put_rest_without_family(&self, out: &mut Output, key: &Key, common: usize) -> usize {
        let row_end = if self.same_row { out.at } else { put_row_from(out, key.row, common) };
        out.padded(self.qualifier.skip(if self.same_row { self.shared } else { 0 }));
        row_end
    }
}

/// The row's length and the row, less the first `skip` of those bytes. Gives where they end.
#[inline(always)]
fn put_row_from(out: &mut Output, row: &[u8], skip: usize) -> usize {
    out.bytes(&(row.len() as u16).to_be_bytes()[skip.min(2)..]);
    out.bytes(&row[skip.saturating_sub(2)..]);
    out.at
}

/// The flat key, less the first `skip` bytes, which end within the row. Gives where the row ends.
#[inline(always)]
fn put_key_from(out: &mut Output, key: &Key, skip: usize) -> usize {
    let row_end = put_row_from(out, key.row, skip);
    out.u8(key.family.len() as u8);
    out.bytes(key.family);
    out.bytes(key.qualifier);
    out.bytes(&key.timestamp.to_be_bytes());
    out.u8(key.kind as u8);
    row_end
}
