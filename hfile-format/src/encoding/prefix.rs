//! PREFIX. A cell is: leb length of the key's rest, leb value length, leb shared length, rest, value.

use super::decoder::Current;
use super::{Delta, Layout, key_len, put_key_from};
use crate::Key;
use crate::cell::KEY_TAIL_LEN;
use crate::error::Parsed;
use crate::wire::{Input, Output, common_prefix_len};

pub(crate) struct Prefix;

#[inline(always)]
fn put_lengths(out: &mut Output, key: &Key, value_len: usize, common: usize) {
    out.leb(key_len(key) - common);
    out.leb(value_len);
    out.leb(common);
}

#[inline(always)]
fn tail(key: &Key) -> [u8; KEY_TAIL_LEN] {
    let mut tail = [key.kind as u8; KEY_TAIL_LEN];
    tail[..8].copy_from_slice(&key.timestamp.to_be_bytes());
    tail
}

impl Layout for Prefix {
    #[inline(always)]
    fn put_first(out: &mut Output, key: &Key, value_len: usize) -> usize {
        put_lengths(out, key, value_len, 0);
        put_key_from(out, key, 0)
    }

    #[inline(always)]
    fn put_next(out: &mut Output, key: &Key, value_len: usize, delta: &Delta) -> usize {
        let common = delta.common(key);
        if delta.same_row {
            // The shared part reaches into the timestamp only between versions of one column.
            let same_column = delta.shared == key.qualifier.len();
            let shared_tail = if same_column { common_prefix_len(&tail(key), &tail(&delta.previous)) } else { 0 };
            put_lengths(out, key, value_len, common + shared_tail);
            out.padded(delta.qualifier.skip(delta.shared));
            out.bytes(&tail(key)[shared_tail..]);
            out.at
        } else {
            put_lengths(out, key, value_len, common);
            put_key_from(out, key, common)
        }
    }
}

pub(super) fn decode(input: &mut Input, cell: &mut Current) -> Parsed<()> {
    let (rest_len, value_len, common) = (input.leb()?, input.leb()?, input.leb()?);
    cell.keep(common)?;
    cell.key.extend_from_slice(input.take(rest_len)?);
    cell.take_value(input, value_len)
}
