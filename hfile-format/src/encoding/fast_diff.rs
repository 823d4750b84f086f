//! FAST_DIFF. A cell is: flags, [leb key length], [leb value length], leb shared length, the rest
//! of row and qualifier, the unshared timestamp bytes, [kind], [value].
//! A block's first cell has no flags set, and its whole flat key.

use super::decoder::Current;
use super::{Delta, Layout, key_len, prefix};
use crate::Key;
use crate::error::Parsed;
use crate::wire::{Input, Output};

const SHARED_TIMESTAMP_BYTES: u8 = 7;
const SAME_KEY_LEN: u8 = 8;
const SAME_VALUE_LEN: u8 = 16;
const SAME_KIND: u8 = 32;
const SAME_VALUE: u8 = 64;

pub(crate) struct FastDiff;

impl Layout for FastDiff {
    const OMITS_REPEATED_VALUE: bool = true;

    #[inline(always)]
    fn put_first(out: &mut Output, key: &Key, value_len: usize) -> usize {
        out.u8(0);
        prefix::Prefix::put_first(out, key, value_len)
    }

    #[inline(always)]
    fn put_next(out: &mut Output, key: &Key, value_len: usize, delta: &Delta) -> usize {
        let previous = &delta.previous;
        let same_key_len = key_len(key) == key_len(previous);
        let same_kind = key.kind == previous.kind;
        let shared_timestamp = ((key.timestamp ^ previous.timestamp) | 1).leading_zeros() as u8 / 8;
        out.u8(shared_timestamp
            | (u8::from(same_key_len) * SAME_KEY_LEN)
            | (u8::from(delta.same_value_len) * SAME_VALUE_LEN)
            | (u8::from(same_kind) * SAME_KIND)
            | (u8::from(delta.omits_value) * SAME_VALUE));
        out.leb_if(!same_key_len, key_len(key));
        out.leb_if(!delta.same_value_len, value_len);
        let common = delta.common(key);
        out.leb(common);
        let row_end = delta.put_rest_without_family(out, key, common);
        if shared_timestamp == SHARED_TIMESTAMP_BYTES {
            out.u8(key.timestamp as u8);
        } else {
            out.bytes(&key.timestamp.to_be_bytes()[shared_timestamp.into()..]);
        }
        if !same_kind {
            out.u8(key.kind as u8);
        }
        row_end
    }
}

#[inline]
pub(super) fn decode(input: &mut Input, cell: &mut Current) -> Parsed<()> {
    let flags = input.u8()?;
    if cell.key.is_empty() {
        prefix::decode(input, cell)?;
        return cell.remember_family();
    }
    let key_len = if flags & SAME_KEY_LEN == 0 { input.leb()? } else { cell.key.len() };
    let value_len = if flags & SAME_VALUE_LEN == 0 { input.leb()? } else { cell.value_len };
    let (mut timestamp, previous_kind) = cell.tail();
    cell.take_rest_without_family(input, key_len)?;
    let unshared = &mut timestamp[usize::from(flags & SHARED_TIMESTAMP_BYTES)..];
    unshared.copy_from_slice(input.take(unshared.len())?);
    cell.key.extend_from_slice(&timestamp);
    cell.key.push(if flags & SAME_KIND == 0 { input.u8()? } else { previous_kind });
    if flags & SAME_VALUE == 0 { cell.take_value(input, value_len) } else { Ok(()) }
}
