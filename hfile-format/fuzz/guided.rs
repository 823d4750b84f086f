//! Any cells go through guided matching, and come back through the reader, which decompresses with the libraries.
#![no_main]

#[path = "../tests/support/cells.rs"]
#[allow(dead_code)]
mod cells;

use cells::OwnedCell;
use hfile_format::{CellKind, Compression, Encoding, Matching, Reader, WriterOptions};

/// A line is a byte of settings, then the row, the qualifier and the value, with tabs between them.
fn cell_of(line: &[u8]) -> Option<OwnedCell> {
    let (&settings, fields) = line.split_first()?;
    let mut fields = fields.splitn(3, |&byte| byte == b'\t');
    Some(OwnedCell {
        row: fields.next().filter(|row| !row.is_empty())?.into(),
        qualifier: fields.next()?.into(),
        timestamp: i64::from(settings & 3) << 8 | i64::from(settings & 4),
        kind: if settings & 8 == 0 { CellKind::Put } else { CellKind::DeleteColumn },
        // So that a short input can fill several chunks.
        value: fields.next()?.repeat(if settings >= 0xf8 { 300 } else { 1 }),
        tags: Vec::new(),
        sequence_id: 0,
    })
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&settings, lines)) = input.split_first() else { return };
    let mut cells: Vec<OwnedCell> = lines.split(|&byte| byte == b'\n').filter_map(cell_of).collect();
    cells.sort_by(|a, b| a.cell().key.cmp(&b.cell().key));
    cells.dedup_by(|a, b| a.cell().key == b.cell().key);
    let (encoding, block_size) = (Encoding::ALL[usize::from(settings) % 5], 256 << (settings >> 4));
    for compression in [Compression::Snappy, Compression::Lz4] {
        let options = WriterOptions { compression, encoding, block_size, ..WriterOptions::default() };
        let file = cells::write_matching(&cells, options, Matching::Guided);
        let mut reader = Reader::open(std::io::Cursor::new(file)).unwrap();
        for cell in &cells {
            assert!(reader.next_cell().unwrap() == Some(cell.cell()));
        }
        assert!(reader.next_cell().unwrap().is_none());
    }
});
