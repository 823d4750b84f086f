//! FAST_DIFF. A cell is: flags, [leb key length], [leb value length], leb shared length, the rest
//! of row and qualifier, the unshared timestamp bytes, [kind], [value].
//! A block's first cell has no flags set, and its whole flat key.

use super::decoder::{CellExtras, Current};
use super::{Delta, Layout, key_len, prefix};
use crate::cell::KEY_TAIL_LEN;
use crate::error::Parsed;
use crate::wire::{Input, Output, Padded};
use crate::{Key, RowBuilder};

const SHARED_TIMESTAMP_BYTES: u8 = 7;
const SAME_KEY_LEN: u8 = 8;
const SAME_VALUE_LEN: u8 = 16;
const SAME_KIND: u8 = 32;
const SAME_VALUE: u8 = 64;
/// Longer qualifiers are left to [`decode`].
const MAX_ALIKE_QUALIFIER_LEN: usize = 128;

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

/// Adds to `row` the next cells that have no tags, and whose keys differ from that of `cell` only in a new qualifier.
/// `cell` becomes the last of them. It stops before anything else, and gives how many it took and the last sequence id.
///
/// Most of a loaded row is such cells, and they need no whole key each.
pub(super) fn take_alike(
    block: &[u8],
    at: &mut usize,
    cell: &mut Current,
    extras: CellExtras,
    row: &mut RowBuilder,
) -> Parsed<(u64, i64)> {
    const ALIKE: u8 = SHARED_TIMESTAMP_BYTES | SAME_KIND;
    let (key, mut qualifier) = (Key::parse(&cell.key)?, [0; MAX_ALIKE_QUALIFIER_LEN + Padded::STRIDE]);
    let (mut len, qualifier_at) = (key.qualifier.len(), cell.key.len() - KEY_TAIL_LEN - key.qualifier.len());
    if len > MAX_ALIKE_QUALIFIER_LEN {
        return Ok((0, 0));
    }
    crate::copy_short(&mut qualifier[..len], key.qualifier);
    let (mut value, mut count, mut sequence_id) = (cell.value_in(block), 0, 0);
    let mut take_next = || {
        let mut input = Input(&block[*at..]);
        let flags = input.u8().ok().filter(|flags| flags & ALIKE == ALIKE)?;
        let mut length = |is_same: u8| if flags & is_same == 0 { input.leb().ok().map(Some) } else { Some(None) };
        let new_len =
            length(SAME_KEY_LEN)?.map_or(Some(len), |key_len| key_len.checked_sub(qualifier_at + KEY_TAIL_LEN))?;
        let value_len = length(SAME_VALUE_LEN)?.unwrap_or(value.len());
        let shared = input.leb().ok()?.checked_sub(qualifier_at)?;
        let rest = Padded::new(input.0, new_len.checked_sub(shared)?)?;
        let &first = input.take(rest.len()).ok()?.first()?;
        let is_new =
            new_len <= MAX_ALIKE_QUALIFIER_LEN && (shared == len || (shared < len && first != qualifier[shared]));
        if !is_new || input.u8().ok()? != key.timestamp as u8 {
            return None;
        }
        let start = block.len() - input.0.len();
        let new_value =
            if flags & SAME_VALUE == 0 { start..start + input.take(value_len).ok()?.len() } else { value.clone() };
        if extras.tags && input.u8().ok()? != 0 {
            return None;
        }
        sequence_id = if extras.sequence_ids { input.vint().ok()? } else { 0 };
        Output { buffer: &mut qualifier, at: shared }.padded(rest);
        (len, value, *at) = (new_len, new_value, block.len() - input.0.len());
        row.push_like(&key, Padded::new(&qualifier, len)?, Padded::new(&block[value.start..], value.len())?);
        Some(())
    };
    while take_next().is_some() {
        count += 1;
    }
    if count > 0 {
        let (timestamp, kind) = cell.tail();
        cell.key.truncate(qualifier_at);
        cell.key.extend_from_slice(&qualifier[..len]);
        cell.key.extend_from_slice(&timestamp);
        cell.key.push(kind);
        (cell.value_len, cell.after_value) = (value.len(), block.len() - value.end);
    }
    Ok((count, sequence_id))
}
