//! One row's cells into a block's payload.

use super::block_encoder::Totals;
use crate::encoding::{Delta, Layout, key_len};
use crate::error::{Error, Result};
use crate::guided::CellMark;
use crate::wire::{Output, Padded};
use crate::{CellKind, Key, unencoded_cell_len};

/// Keeps a block's lengths well within an i32, and within what the reader takes.
const MAX_UNENCODED_LEN: u64 = 256 << 20;
const TOO_LARGE: &str = "makes its block larger than 256 MiB";
/// The most by which any encoding's cell exceeds the unencoded one, and what a padded copy may write beyond it.
const ENCODING_SLACK: usize = 16 + Padded::STRIDE;
/// Below this, a key's length and what it shares are one byte each.
const SHORT_KEY_LEN: usize = 0x80;
/// For any cell with a short key, and a qualifier and a value of one stride each.
const SHORT_CELL_ROOM: usize = 256;

/// A cell that is about to be written, less its row and family.
#[derive(Clone, Copy)]
pub(super) struct Pending<'a> {
    pub qualifier: Padded<'a>,
    /// The qualifier's [`column_tag`](crate::guided::column_tag).
    pub tag: u32,
    pub timestamp: i64,
    pub kind: CellKind,
    pub value: Padded<'a>,
    /// If it is one of [`Qualifiers`](super::Qualifiers): the leading bytes that its qualifier shares with that of the cell before it.
    pub shared: usize,
}

impl<'a> Pending<'a> {
    #[inline(always)]
    pub fn key(&self, row: &'a [u8], family: &'a [u8]) -> Key<'a> {
        Key { row, family, qualifier: self.qualifier.bytes(), timestamp: self.timestamp, kind: self.kind }
    }
}

#[inline(always)]
pub(super) fn room(buffer: &mut Vec<u8>, at: usize, len: usize) -> Output<'_> {
    if buffer.len() < at + len {
        grow(buffer, at + len);
    }
    Output { buffer, at }
}

#[cold]
fn grow(buffer: &mut Vec<u8>, len: usize) {
    buffer.resize(len + 4096, 0);
}

/// The end of the payload while a row is being written; the encoder adopts it if the whole row is valid.
pub(super) struct RowWriter<'a> {
    pub buffer: &'a mut Vec<u8>,
    pub marks: Option<&'a mut Vec<CellMark>>,
    pub at: usize,
    /// Where the last value that was written starts.
    pub value_at: usize,
    pub totals: Totals,
}

impl RowWriter<'_> {
    /// Gives where the rowkey ends, if the cell has it.
    #[inline(always)]
    pub fn write<L: Layout>(&mut self, key: &Key, cell: &Pending, delta: Option<&Delta>) -> Result<usize> {
        let value = cell.value;
        let len = unencoded_cell_len(key.row.len(), key.family.len(), key.qualifier.len(), value.len());
        let totals = &mut self.totals;
        totals.unencoded_bytes += len as u64;
        if totals.unencoded_bytes > MAX_UNENCODED_LEN {
            return Err(invalid_cell(*key, TOO_LARGE));
        }
        totals.cells += 1;
        totals.value_bytes += value.len() as u64;
        // Most cells repeat the timestamp and kind of the one before, which changes no total below.
        let repeats = |delta: &Delta| delta.previous.timestamp == key.timestamp && delta.previous.kind == key.kind;
        if key.kind != CellKind::Put || !delta.is_some_and(repeats) {
            if !(0..i64::MAX).contains(&key.timestamp) || key.kind == CellKind::Maximum {
                return Err(invalid_cell(*key, "needs a real kind, and a timestamp from 0 to below 2^63 - 1"));
            }
            // These hide all that is older, so a read of any earlier time must not skip the file.
            let reaches_back = matches!(key.kind, CellKind::DeleteColumn | CellKind::DeleteFamily);
            totals.min_timestamp = totals.min_timestamp.min(if reaches_back { 0 } else { key.timestamp });
            totals.max_timestamp = totals.max_timestamp.max(key.timestamp);
            totals.family_deletes += u64::from(key.kind.deletes_family());
            if key.kind == CellKind::Put {
                totals.earliest_put = totals.earliest_put.min(key.timestamp);
            }
        }

        let mut out = room(self.buffer, self.at, len + ENCODING_SLACK);
        let key_end = match delta {
            Some(delta) => L::put_next(&mut out, key, value.len(), delta),
            None => L::put_first(&mut out, key, value.len()),
        };
        let value_start = out.at as u32;
        if !delta.is_some_and(|delta| delta.omits_value) {
            self.value_at = out.at;
            out.padded(value);
        }
        if let Some(marks) = &mut self.marks {
            marks.push(CellMark { start: self.at as u32, value_start, end: out.at as u32, column: cell.tag });
        }
        self.at = out.at;
        Ok(key_end)
    }

    /// After `head`, which has the key `first`: Puts of its timestamp that are known to be in order. Gives the last.
    ///
    /// Nearly all cells take this loop. It is a function of its own so that its state fits the registers.
    #[inline(never)]
    pub fn write_alike<'c, L: Layout>(
        &mut self,
        first: &Key,
        head: Pending<'c>,
        cells: impl Iterator<Item = Pending<'c>>,
    ) -> Result<Pending<'c>> {
        let first = Key { kind: CellKind::Put, ..*first };
        let bare_len = unencoded_cell_len(first.row.len(), first.family.len(), 0, 0);
        let (mut at, mut value_at, mut qualifier, mut value) = (self.at, self.value_at, head.qualifier, head.value);
        let (mut count, mut qualifier_bytes, mut value_bytes) = (0, 0, 0);
        let (mut buffer, mut marks) = (self.buffer.as_mut_slice(), self.marks.as_deref_mut());
        for cell in cells {
            let (previous, key) =
                (Key { qualifier: qualifier.bytes(), ..first }, Key { qualifier: cell.qualifier.bytes(), ..first });
            let delta = Delta::new::<L>((previous, value), (cell.qualifier, cell.value), true, cell.shared);
            let is_short = key_len(&key) < SHORT_KEY_LEN
                && cell.shared <= key.qualifier.len()
                && cell.qualifier.len() <= Padded::STRIDE
                && cell.value.len() <= Padded::STRIDE;
            // Both arms write the same. In the first, the compiler can see that no write leaves the room.
            let (header_len, len) = match buffer.get_mut(at..).and_then(<[u8]>::first_chunk_mut::<SHORT_CELL_ROOM>) {
                Some(room) if is_short => put_next::<L>(room, &key, cell.value, &delta),
                _ => {
                    let needed = bare_len + key.qualifier.len() + cell.value.len() + ENCODING_SLACK;
                    if (at + needed) as u64 > 2 * MAX_UNENCODED_LEN {
                        return Err(invalid_cell(key, TOO_LARGE));
                    }
                    buffer = room(self.buffer, at, needed).buffer;
                    put_next::<L>(&mut buffer[at..], &key, cell.value, &delta)
                }
            };
            if let Some(marks) = &mut marks {
                let [start, value_start, end] = [at as u32, (at + header_len) as u32, (at + len) as u32];
                marks.push(CellMark { start, value_start, end, column: cell.tag });
            }
            value_at = if delta.omits_value { value_at } else { at + header_len };
            (at, qualifier, value) = (at + len, cell.qualifier, cell.value);
            (count, qualifier_bytes, value_bytes) =
                (count + 1, qualifier_bytes + qualifier.len(), value_bytes + value.len());
        }
        (self.at, self.value_at) = (at, value_at);
        self.totals.cells += count as u64;
        self.totals.value_bytes += value_bytes as u64;
        self.totals.unencoded_bytes += (count * bare_len + qualifier_bytes + value_bytes) as u64;
        if self.totals.unencoded_bytes > MAX_UNENCODED_LEN {
            return Err(invalid_cell(Key { qualifier: qualifier.bytes(), ..first }, TOO_LARGE));
        }
        Ok(Pending { qualifier, value, ..head })
    }
}

/// Gives where the value starts, and where the cell ends.
#[inline(always)]
fn put_next<L: Layout>(buffer: &mut [u8], key: &Key, value: Padded, delta: &Delta) -> (usize, usize) {
    let mut out = Output { buffer, at: 0 };
    L::put_next(&mut out, key, value.len(), delta);
    let header_len = out.at;
    if !delta.omits_value {
        out.padded(value);
    }
    (header_len, out.at)
}

#[cold]
fn invalid_cell(key: Key, problem: &str) -> Error {
    Error::Invalid(format!("the cell {key} {problem}"))
}
