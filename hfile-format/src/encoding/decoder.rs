//! Steps through the cells of one data block, whatever its encoding.

use std::ops::Range;

use super::tag_dictionary::TagDictionary;
use super::{Encoding, diff, fast_diff, plain, prefix};
use crate::cell::KEY_TAIL_LEN;
use crate::error::{Malformed, Parsed};
use crate::wire::Input;
use crate::{Cell, Key, RowBuilder};

const BAD_LENGTHS: Malformed = Malformed("a cell's lengths disagree");

/// What follows each value. Only the file info tells.
#[derive(Clone, Copy, Default)]
pub(crate) struct CellExtras {
    pub tags: bool,
    pub compressed_tags: bool,
    pub sequence_ids: bool,
}

/// The cell last decoded, which the delta encodings build the next one from.
#[derive(Default)]
pub(super) struct Current {
    /// Flat; empty before the block's first cell.
    pub key: Vec<u8>,
    pub family: Vec<u8>,
    pub value_len: usize,
    /// How many bytes of cells follow the value.
    pub after_value: usize,
}

impl Current {
    pub fn take_value(&mut self, input: &mut Input, len: usize) -> Parsed<()> {
        input.take(len)?;
        (self.value_len, self.after_value) = (len, input.0.len());
        Ok(())
    }

    #[inline(always)]
    pub fn value_in(&self, block: &[u8]) -> Range<usize> {
        let end = block.len() - self.after_value;
        end - self.value_len..end
    }

    pub fn keep(&mut self, common: usize) -> Parsed<()> {
        if common > self.key.len() {
            return Err(BAD_LENGTHS);
        }
        self.key.truncate(common);
        Ok(())
    }

    pub fn remember_family(&mut self) -> Parsed<()> {
        Key::parse(&self.key)?.family.clone_into(&mut self.family);
        Ok(())
    }

    /// The timestamp and the kind.
    pub fn tail(&self) -> ([u8; 8], u8) {
        let [timestamp @ .., kind] = *self.key.last_chunk().unwrap_or(&[0; KEY_TAIL_LEN]);
        (timestamp, kind)
    }

    /// Reads the shared length and rebuilds the key up to the end of its qualifier.
    #[inline(always)]
    pub fn take_rest_without_family(&mut self, input: &mut Input, key_len: usize) -> Parsed<()> {
        let common = input.leb()?;
        self.keep(common)?;
        self.fill_to(input, common.max(2))?;
        let row_end = 2 + Input(&self.key).len16()?;
        if common <= row_end {
            self.fill_to(input, row_end)?;
            self.key.push(self.family.len() as u8);
            self.key.extend_from_slice(&self.family);
        }
        self.fill_to(input, key_len.saturating_sub(KEY_TAIL_LEN))
    }

    #[inline(always)]
    fn fill_to(&mut self, input: &mut Input, len: usize) -> Parsed<()> {
        let missing = len.checked_sub(self.key.len()).ok_or(BAD_LENGTHS)?;
        if missing > 0 {
            self.key.extend_from_slice(input.take(missing)?);
        }
        Ok(())
    }
}

pub(crate) struct BlockDecoder {
    encoding: Encoding,
    extras: CellExtras,
    /// Ends with the last cell.
    payload: Vec<u8>,
    at: usize,
    /// Where ROW_INDEX_V1 says that the rows not yet reached start, last row first.
    row_starts: Vec<usize>,
    current: Current,
    tags: Vec<u8>,
    dictionary: TagDictionary,
    sequence_id: i64,
}

impl BlockDecoder {
    pub fn new(mut payload: Vec<u8>, encoding: Encoding, extras: CellExtras) -> Parsed<Self> {
        let at = encoding.header_len();
        let header = Input(&payload).take(at)?;
        if encoding != Encoding::None && Input(header).len16()? != encoding as usize {
            return Err(Malformed("its encoding is not the one that the file info names"));
        }
        let mut row_starts = Vec::new();
        if encoding == Encoding::RowIndexV1 {
            let (body, cells_len) = payload[at..].split_last_chunk::<4>().ok_or(BAD_LENGTHS)?;
            let mut table = Input(body);
            let cells_len = table.take(Input(cells_len).len32()?)?.len();
            row_starts = (0..table.len32()?).map(|_| Ok(at + table.len32()?)).collect::<Parsed<_>>()?;
            row_starts.reverse();
            payload.truncate(at + cells_len);
        }
        let (current, tags, dictionary) = Default::default();
        Ok(Self { encoding, extras, payload, at, row_starts, current, tags, dictionary, sequence_id: 0 })
    }

    /// Moves to the next cell; false at the end of the block.
    pub fn advance(&mut self) -> Parsed<bool> {
        const BAD_ROW_TABLE: Malformed = Malformed("its table of rows does not match its cells");
        let mut input = Input(&self.payload[self.at..]);
        if input.0.is_empty() {
            return if self.row_starts.is_empty() { Ok(false) } else { Err(BAD_ROW_TABLE) };
        }
        if self.encoding == Encoding::RowIndexV1 {
            let mut ahead = Input(input.0);
            ahead.take(8)?;
            let row_field = Input(ahead.0).len16().and_then(|row_len| ahead.take(2 + row_len))?;
            if !self.current.key.starts_with(row_field) && self.row_starts.pop() != Some(self.at) {
                return Err(BAD_ROW_TABLE);
            }
        }
        match self.encoding {
            Encoding::None | Encoding::RowIndexV1 => plain::decode(&mut input, &mut self.current),
            Encoding::Prefix => prefix::decode(&mut input, &mut self.current),
            Encoding::Diff => diff::decode(&mut input, &mut self.current),
            Encoding::FastDiff => fast_diff::decode(&mut input, &mut self.current),
        }?;
        if self.extras.tags {
            let is_plain = matches!(self.encoding, Encoding::None | Encoding::RowIndexV1);
            let len = if is_plain { input.len16()? } else { input.leb()? };
            self.tags.clear();
            if len > u16::MAX.into() {
                return Err(BAD_LENGTHS);
            } else if self.extras.compressed_tags && !is_plain {
                self.dictionary.decode(&mut input, len, &mut self.tags)?;
            } else {
                self.tags.extend_from_slice(input.take(len)?);
            }
        }
        if self.extras.sequence_ids {
            self.sequence_id = input.vint()?;
        }
        self.at = self.payload.len() - input.0.len();
        Ok(true)
    }

    /// Moves past some next cells that differ from this one, which has no tags, only in a new qualifier and their value.
    /// It adds them to `row`, and gives their number.
    #[inline]
    pub fn take_alike(&mut self, row: &mut RowBuilder) -> Parsed<u64> {
        if self.encoding != Encoding::FastDiff {
            return Ok(0);
        }
        let (count, id) = fast_diff::take_alike(&self.payload, &mut self.at, &mut self.current, self.extras, row)?;
        self.sequence_id = if count > 0 { id } else { self.sequence_id };
        Ok(count)
    }

    /// The cell that `advance` moved to.
    #[inline]
    pub fn cell(&self) -> Parsed<Cell<'_>> {
        let value = &self.payload[self.current.value_in(&self.payload)];
        Ok(Cell { key: Key::parse(&self.current.key)?, value, tags: &self.tags, sequence_id: self.sequence_id })
    }
}
