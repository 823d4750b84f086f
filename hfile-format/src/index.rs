//! Index blocks, which map keys to the blocks below them.
//!
//! Root form, per entry: i64 offset, i32 size, vint key length, key. The count is kept elsewhere.
//! Leaf and intermediate form: i32 count, count + 1 i32 offsets, then entries with no key length.

use crate::Key;
use crate::block::Extent;
use crate::error::{Malformed, Parsed};
use crate::wire::{Input, common_prefix_len, put_len32, put_vint_prefixed};

const EXTENT_LEN: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct IndexEntry {
    pub block: Extent,
    pub key: Vec<u8>,
}

impl IndexEntry {
    /// Its size in a leaf or intermediate block.
    pub fn stored_len(&self) -> usize {
        4 + EXTENT_LEN + self.key.len()
    }
}

pub(crate) fn put_extent(out: &mut Vec<u8>, extent: Extent) {
    out.extend_from_slice(&extent.offset.to_be_bytes());
    put_len32(out, extent.size);
}

pub(crate) fn parse_extent(input: &mut Input) -> Parsed<Extent> {
    Ok(Extent { offset: input.u64()?, size: input.len32()? })
}

pub(crate) fn put_root(out: &mut Vec<u8>, entries: &[IndexEntry]) {
    for entry in entries {
        put_extent(out, entry.block);
        put_vint_prefixed(out, &entry.key);
    }
}

pub(crate) fn parse_root(input: &mut Input, count: usize) -> Parsed<Vec<IndexEntry>> {
    (0..count).map(|_| Ok(IndexEntry { block: parse_extent(input)?, key: input.vint_prefixed()?.into() })).collect()
}

pub(crate) fn inner_to_bytes(entries: &[IndexEntry]) -> Vec<u8> {
    let (mut out, mut end) = (Vec::new(), 0);
    put_len32(&mut out, entries.len());
    put_len32(&mut out, 0);
    for entry in entries {
        end += EXTENT_LEN + entry.key.len();
        put_len32(&mut out, end);
    }
    for entry in entries {
        put_extent(&mut out, entry.block);
        out.extend_from_slice(&entry.key);
    }
    out
}

pub(crate) fn parse_inner(payload: &[u8]) -> Parsed<Vec<IndexEntry>> {
    const BAD_OFFSETS: Malformed = Malformed("the index block's offset table is invalid");
    let mut input = Input(payload);
    let count = input.len32()?;
    let mut ends = Input(input.take((count + 1) * 4)?);
    let mut start = ends.len32()?;
    if count == 0 || start != 0 {
        return Err(BAD_OFFSETS);
    }
    let next_entry = |_| {
        let end = ends.len32()?;
        let key_len = end.checked_sub(start + EXTENT_LEN).ok_or(BAD_OFFSETS)?;
        start = end;
        Ok(IndexEntry { block: parse_extent(&mut input)?, key: input.take(key_len)?.into() })
    };
    (0..count).map(next_entry).collect()
}

/// A short flat key that sorts after `left` and not after `right`, as `HFileWriterImpl.getMidpoint` picks it.
pub(crate) fn separator(left: &Key, right: &Key) -> Vec<u8> {
    let between = |left: &[u8], right: &[u8]| {
        let same = common_prefix_len(left, right);
        [&left[..same], &[left.get(same).map_or(0, |byte| byte + 1)]].concat()
    };
    if left.row != right.row {
        Key::first_on_row(&between(left.row, right.row)).to_flat()
    } else if left.qualifier != right.qualifier {
        Key::first_on_column(right.row, right.family, &between(left.qualifier, right.qualifier)).to_flat()
    } else {
        right.to_flat()
    }
}
