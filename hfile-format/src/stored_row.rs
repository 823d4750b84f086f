//! The cells of one row, packed into one buffer.
//!
//! A u16 length and the rowkey. Then for each cell: u8 kind, u8 family length, u32 qualifier length,
//! u32 value length, i64 timestamp (all little-endian), family, qualifier, value.

use crate::wire::{Output, Padded};
use crate::{Cell, CellKind, Key};

const CELL_HEADER_LEN: usize = 18;

/// What a read returns for one row: at least one cell, in HBase's order, without tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRow(Box<[u8]>);

/// Makes [`StoredRow`]s, one after another.
#[derive(Default)]
pub struct RowBuilder {
    /// The row so far, and then room for more.
    buffer: Vec<u8>,
    len: usize,
}

impl RowBuilder {
    /// Adds the row's next cell.
    #[inline]
    pub fn push(&mut self, key: &Key, value: &[u8]) {
        if self.len == 0 {
            let mut out = self.room(2 + key.row.len());
            out.bytes(&(key.row.len() as u16).to_le_bytes());
            out.bytes(key.row);
            self.len = out.at;
        }
        self.push_like(key, key.qualifier.into(), value.into());
    }

    /// Adds a cell after the row's first, with all of `key` but its qualifier.
    #[inline(always)]
    pub(crate) fn push_like(&mut self, key: &Key, qualifier: Padded, value: Padded) {
        let mut header = [0; CELL_HEADER_LEN];
        (header[0], header[1]) = (key.kind as u8, key.family.len() as u8);
        header[2..6].copy_from_slice(&(qualifier.len() as u32).to_le_bytes());
        header[6..10].copy_from_slice(&(value.len() as u32).to_le_bytes());
        header[10..].copy_from_slice(&key.timestamp.to_le_bytes());
        let mut out = self.room(CELL_HEADER_LEN + key.family.len() + qualifier.len() + value.len());
        out.bytes(&header);
        out.bytes(key.family);
        out.padded(qualifier);
        out.padded(value);
        self.len = out.at;
    }

    #[inline(always)]
    fn room(&mut self, len: usize) -> Output<'_> {
        let end = self.len + len + Padded::STRIDE;
        if self.buffer.len() < end {
            self.buffer.resize(end, 0);
        }
        Output { buffer: &mut self.buffer, at: self.len }
    }

    /// Ends the row; `None` if it has no cell.
    pub fn take(&mut self) -> Option<StoredRow> {
        let len = std::mem::take(&mut self.len);
        (len > 0).then(|| StoredRow(self.buffer[..len].into()))
    }
}

#[inline]
fn split_key(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_le_bytes(*len).into())
}

impl StoredRow {
    /// Of one row's cells, in HBase's order; `None` if there are none.
    pub fn of_cells<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Option<Self> {
        let mut row = RowBuilder::default();
        cells.into_iter().for_each(|cell| row.push(&cell.key, cell.value));
        row.take()
    }

    /// The rowkey.
    #[inline]
    pub fn key(&self) -> &[u8] {
        split_key(&self.0).unwrap_or_default().0
    }

    /// The bytes that it takes in memory.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Its cells, in HBase's order.
    #[inline]
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let (row, mut rest) = split_key(&self.0).unwrap_or_default();
        std::iter::from_fn(move || {
            let header: &[u8; CELL_HEADER_LEN];
            (header, rest) = rest.split_first_chunk()?;
            let len = |at: usize| Some(u32::from_le_bytes(*header[at..].first_chunk()?) as usize);
            let (family, qualifier) = (rest.split_off(..header[1].into())?, rest.split_off(..len(2)?)?);
            let (timestamp, kind) = (i64::from_le_bytes(*header.last_chunk()?), CellKind::from_code(header[0]).ok()?);
            Some(Cell::new(Key { row, family, qualifier, timestamp, kind }, rest.split_off(..len(6)?)?))
        })
    }

    /// The newest value of one column.
    pub fn value(&self, family: &[u8], qualifier: &[u8]) -> Option<&[u8]> {
        self.cells().find(|cell| cell.key.family == family && cell.key.qualifier == qualifier).map(|cell| cell.value)
    }
}
