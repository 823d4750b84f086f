//! What the encoder notes about a block's payload while it writes it.

/// Positions are in the payload, which is under 4 GiB.
#[derive(Default)]
pub(crate) struct Outline {
    pub rows: Vec<RowMark>,
    pub cells: Vec<CellMark>,
}

#[derive(Clone, Copy)]
pub(crate) struct RowMark {
    /// Its position in [`Outline::cells`].
    pub first_cell: u32,
    /// Where the rowkey ends. The bytes that it shares with the one before may be left out of its start.
    pub key_end: u32,
    pub key_len: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct CellMark {
    pub start: u32,
    pub value_start: u32,
    pub end: u32,
    /// From [`column_tag`].
    pub column: u32,
}

/// A hash that stands for a column.
#[inline]
pub(crate) fn column_tag(qualifier: &[u8]) -> u32 {
    qualifier.iter().fold(0x811c_9dc5, |tag, &byte| (tag ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

impl Outline {
    pub fn clear(&mut self) {
        self.rows.clear();
        self.cells.clear();
    }

    #[inline(always)]
    pub(super) fn rows_with_cells(&self) -> impl Iterator<Item = (RowMark, &[CellMark])> {
        let ends = self.rows.iter().skip(1).map(|next| next.first_cell as usize).chain([self.cells.len()]);
        self.rows.iter().zip(ends).map(|(&row, end)| (row, &self.cells[row.first_cell as usize..end]))
    }
}
