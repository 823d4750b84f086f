//! DIFF. The family's length and name come once, before the first cell. A cell is: flags,
//! [leb key length], [leb value length], leb shared length, the rest of row and qualifier,
//! the timestamp or its distance from the previous one (little-endian), [kind], value.

use super::decoder::Current;
use super::{Delta, Layout, key_len, put_row_from};
use crate::Key;
use crate::error::Parsed;
use crate::wire::{Input, Output};

const SAME_KEY_LEN: u8 = 1;
const SAME_VALUE_LEN: u8 = 2;
const SAME_KIND: u8 = 4;
const TIMESTAMP_IS_DIFFERENCE: u8 = 8;
const TIMESTAMP_LEN_SHIFT: u8 = 4;
const TIMESTAMP_IS_NEGATIVE: u8 = 128;

pub(crate) struct Diff;

#[inline(always)]
fn byte_count(magnitude: u64) -> usize {
    8 - (magnitude | 1).leading_zeros() as usize / 8
}

#[inline(always)]
fn timestamp_flags(stored: i64) -> u8 {
    let len = byte_count(stored.unsigned_abs()) as u8;
    (len - 1) << TIMESTAMP_LEN_SHIFT | (u8::from(stored < 0) * TIMESTAMP_IS_NEGATIVE)
}

#[inline(always)]
fn put_timestamp(out: &mut Output, stored: i64) {
    let magnitude = stored.unsigned_abs();
    out.bytes(&magnitude.to_le_bytes()[..byte_count(magnitude)]);
}

impl Layout for Diff {
    #[inline(always)]
    fn put_first(out: &mut Output, key: &Key, value_len: usize) -> usize {
        out.u8(key.family.len() as u8);
        out.bytes(key.family);
        out.u8(timestamp_flags(key.timestamp));
        out.leb(key_len(key));
        out.leb(value_len);
        out.leb(0);
        let row_end = put_row_from(out, key.row, 0);
        out.bytes(key.qualifier);
        put_timestamp(out, key.timestamp);
        out.u8(key.kind as u8);
        row_end
    }

    #[inline(always)]
    fn put_next(out: &mut Output, key: &Key, value_len: usize, delta: &Delta) -> usize {
        let difference = delta.previous.timestamp - key.timestamp;
        let is_difference = byte_count(difference.unsigned_abs()) < byte_count(key.timestamp.unsigned_abs());
        let stored = if is_difference { difference } else { key.timestamp };
        let flags = timestamp_flags(stored)
            | (u8::from(is_difference) * TIMESTAMP_IS_DIFFERENCE)
            | (u8::from(key_len(key) == key_len(&delta.previous)) * SAME_KEY_LEN)
            | (u8::from(delta.same_value_len) * SAME_VALUE_LEN)
            | (u8::from(key.kind == delta.previous.kind) * SAME_KIND);
        out.u8(flags);
        out.leb_if(flags & SAME_KEY_LEN == 0, key_len(key));
        out.leb_if(!delta.same_value_len, value_len);
        let common = delta.common(key);
        out.leb(common);
        let row_end = delta.put_rest_without_family(out, key, common);
        put_timestamp(out, stored);
        if flags & SAME_KIND == 0 {
            out.u8(key.kind as u8);
        }
        row_end
    }
}

pub(super) fn decode(input: &mut Input, cell: &mut Current) -> Parsed<()> {
    if cell.key.is_empty() {
        let family_len = input.u8()?;
        input.take(family_len.into())?.clone_into(&mut cell.family);
    }
    let flags = input.u8()?;
    let key_len = if flags & SAME_KEY_LEN == 0 { input.leb()? } else { cell.key.len() };
    let value_len = if flags & SAME_VALUE_LEN == 0 { input.leb()? } else { cell.value_len };
    let (previous_timestamp, previous_kind) = cell.tail();
    cell.take_rest_without_family(input, key_len)?;

    let stored = input.take(usize::from(flags >> TIMESTAMP_LEN_SHIFT & 7) + 1)?;
    let mut timestamp = stored.iter().rfold(0_i64, |sum, &byte| sum << 8 | i64::from(byte));
    if flags & TIMESTAMP_IS_NEGATIVE != 0 {
        timestamp = timestamp.wrapping_neg();
    }
    if flags & TIMESTAMP_IS_DIFFERENCE != 0 {
        timestamp = i64::from_be_bytes(previous_timestamp).wrapping_sub(timestamp);
    }
    cell.key.extend_from_slice(&timestamp.to_be_bytes());
    cell.key.push(if flags & SAME_KIND == 0 { input.u8()? } else { previous_kind });
    cell.take_value(input, value_len)
}
