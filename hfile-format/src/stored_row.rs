//! The cells of one row, packed into one buffer.
//!
//! A u16 length and the rowkey. Then for each cell: u8 kind, u8 family length, u32 qualifier length,
//! u32 value length, i64 timestamp (all little-endian), family, qualifier, value.

use crate::{Cell, CellKind, Key};

const CELL_HEADER_LEN: usize = 18;

/// What a read returns for one row: at least one cell, in HBase's order, without tags.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredRow(Box<[u8]>);

/// Makes [`StoredRow`]s, one after another.
#[derive(Default)]
pub struct RowBuilder(Vec<u8>);

impl RowBuilder {
    /// Adds the row's next cell.
    #[inline]
    pub fn push(&mut self, key: &Key, value: &[u8]) {
        if self.0.is_empty() {
            self.0.extend_from_slice(&(key.row.len() as u16).to_le_bytes());
            self.0.extend_from_slice(key.row);
        }
        let mut header = [0; CELL_HEADER_LEN];
        (header[0], header[1]) = (key.kind as u8, key.family.len() as u8);
        header[2..6].copy_from_slice(&(key.qualifier.len() as u32).to_le_bytes());
        header[6..10].copy_from_slice(&(value.len() as u32).to_le_bytes());
        header[10..].copy_from_slice(&key.timestamp.to_le_bytes());
        self.0.extend_from_slice(&header);
        self.0.extend(key.family.iter().copied());
        self.0.extend_from_slice(key.qualifier);
        self.0.extend_from_slice(value);
    }

    /// The bytes of the row so far.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// The key of the row so far, if it has a cell.
    pub fn key(&self) -> Option<&[u8]> {
        Some(split_key(&self.0)?.0)
    }

    /// Ends the row; `None` if it has no cell.
    pub fn take(&mut self) -> Option<StoredRow> {
        let row = (!self.0.is_empty()).then(|| StoredRow(self.0[..].into()));
        self.0.clear();
        row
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
