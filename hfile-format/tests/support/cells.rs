//! Seeded cells of awkward shapes, shared by this crate's tests and those against HBase.

use fastrand::Rng;
use hfile_format::{
    BlockEncoder, Cell, CellKind, Compression, FileAssembler, Key, Matching, Writer, WriterOptions, ZstdFraming,
};

pub const FAMILY: &[u8] = b"fam";
pub const CODECS: [Compression; 5] = [
    Compression::Gz { level: 1 },
    Compression::Snappy,
    Compression::Lz4,
    Compression::Zstd { level: 1, framing: ZstdFraming::Hadoop },
    Compression::Zstd { level: 1, framing: ZstdFraming::HBase },
];

#[derive(Clone, Debug, PartialEq)]
pub struct OwnedCell {
    pub row: Vec<u8>,
    pub qualifier: Vec<u8>,
    pub timestamp: i64,
    pub kind: CellKind,
    pub value: Vec<u8>,
    pub tags: Vec<u8>,
    pub sequence_id: i64,
}

impl OwnedCell {
    pub fn cell(&self) -> Cell<'_> {
        let Self { row, qualifier, timestamp, kind, value, tags, sequence_id } = self;
        let key = Key { row, family: FAMILY, qualifier, timestamp: *timestamp, kind: *kind };
        Cell { key, value, tags, sequence_id: *sequence_id }
    }
}

fn bytes(random: &mut Rng, len: usize) -> Vec<u8> {
    (0..len).map(|_| [0, b'a', b'b', 0x7f, 0x80, 0xff][random.usize(..6)]).collect()
}

/// Sorted cells with keys over 127 bytes, bytes above 0x7F, rows that are prefixes of others,
/// wide rows, repeated values, several versions and every kind of delete marker.
pub fn awkward_cells(seed: u64, rows: usize) -> Vec<OwnedCell> {
    let (mut random, mut cells, mut row) = (Rng::with_seed(seed), Vec::new(), Vec::new());
    for _ in 0..rows {
        let (kept, added) =
            (random.usize(..=row.len().min(290)), if random.u8(..8) == 0 { 150 } else { random.usize(1..6) });
        row = [&row[..kept], &bytes(&mut random, added)].concat();
        let mut value = Vec::new();
        for _ in 0..if random.u8(..30) == 0 { 80 } else { random.usize(1..5) } {
            let len = if random.u8(..20) == 0 { 140 } else { random.usize(..3) };
            let mut qualifier = bytes(&mut random, len);
            let kinds =
                [CellKind::Delete, CellKind::DeleteColumn, CellKind::DeleteFamily, CellKind::DeleteFamilyVersion];
            let kind = kinds.get(random.usize(..40)).copied().unwrap_or(CellKind::Put);
            if matches!(kind, CellKind::DeleteFamily | CellKind::DeleteFamilyVersion) {
                qualifier.clear();
            }
            if random.u8(..4) > 0 {
                let len = if random.u8(..10) == 0 { 300 } else { random.usize(..12) };
                value = bytes(&mut random, len);
            }
            let now = 1_705_276_800_000;
            let timestamp =
                [now, now, now + random.i64(..70_000).max(-300), random.i64(0..i64::MAX), 0][random.usize(..5)];
            let value = if kind == CellKind::Put { value.clone() } else { Vec::new() };
            cells.push(OwnedCell {
                row: row.clone(),
                qualifier,
                timestamp,
                kind,
                value,
                tags: Vec::new(),
                sequence_id: 0,
            });
        }
    }
    cells.sort_by(|a, b| a.cell().key.cmp(&b.cell().key));
    cells.dedup_by(|a, b| a.cell().key == b.cell().key);
    cells
}

/// Sorted rows with the same columns, as a table has: one repeats a part of the key, one is JSON, and one is now and
/// then a delete marker. With `has_own_times`, each row has its own timestamp.
pub fn regular_cells(seed: u64, rows: usize, has_own_times: bool) -> Vec<OwnedCell> {
    let (mut random, mut cells) = (Rng::with_seed(seed), Vec::new());
    for _ in 0..rows {
        let (order, system) = (format!("20240115{:012}", random.u32(..)), ["PAY", "REFUND"][random.usize(..2)]);
        let row = format!("{:032x}_{order}_{system}", random.u128(..));
        let timestamp = 1_705_276_800_000 + if has_own_times { random.i64(0..86_400_000) } else { 0 };
        let details = format!(r#"{{"channel":"{system}","points":{},"currency":"CNY"}}"#, random.u16(..));
        let remark = random.bool().then(|| format!("refund #{}", random.u16(..)));
        let amount = format!("{}.{:02}", random.u16(..), random.u8(..100));
        let token: String = std::iter::repeat_with(|| random.alphanumeric()).take(60).collect();
        let values = [Some(amount), Some(details), Some(order), remark, Some(system.into()), Some(token)];
        for (qualifier, value) in ["amount", "details", "order_no", "remark", "system", "token"].into_iter().zip(values)
        {
            cells.push(OwnedCell {
                row: row.clone().into(),
                qualifier: qualifier.into(),
                timestamp,
                kind: if value.is_some() { CellKind::Put } else { CellKind::DeleteColumn },
                value: value.unwrap_or_default().into(),
                tags: Vec::new(),
                sequence_id: 0,
            });
        }
    }
    cells.sort_by(|a, b| a.cell().key.cmp(&b.cell().key));
    cells
}

/// With no trials: every block has this matching.
pub fn write_matching(cells: &[OwnedCell], options: WriterOptions, matching: Matching) -> Vec<u8> {
    let mut encoder = BlockEncoder::new(FAMILY, options).unwrap();
    let mut assembler = FileAssembler::new(Vec::new(), options).unwrap();
    for (number, cell) in cells.iter().enumerate() {
        encoder.append(&cell.cell()).unwrap();
        if encoder.is_full() || number + 1 == cells.len() {
            let block = encoder.finish_block(matching).unwrap().unwrap();
            assert_eq!(block.matching(), matching);
            assembler.append(block).unwrap();
        }
    }
    assembler.finish().unwrap().0
}

pub fn write(cells: &[OwnedCell], options: WriterOptions) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), FAMILY, options).unwrap();
    cells.iter().for_each(|cell| writer.append(&cell.cell()).unwrap());
    writer.finish().unwrap().0
}

/// Scans, seeks, asks the Bloom filter and checks, and demands just these cells.
pub fn assert_holds(file: &[u8], cells: &[OwnedCell], case: &str) {
    let mut reader =
        hfile_format::Reader::open(std::io::Cursor::new(file)).unwrap_or_else(|error| panic!("{case}: {error}"));
    for cell in cells {
        assert!(reader.next_cell().unwrap() == Some(cell.cell()), "{case}: the scan at {}", cell.cell().key);
    }
    assert_eq!(reader.next_cell().unwrap(), None, "{case}");
    assert_eq!(reader.check().unwrap_or_else(|error| panic!("{case}: {error}")).cells, cells.len() as u64, "{case}");
    for cell in cells.iter().step_by(cells.len() / 60 + 1) {
        assert!(reader.may_contain(&cell.row, Some(&cell.qualifier)).unwrap(), "{case}");
        let (longer, shorter) = ([&cell.row[..], b"\x01"].concat(), &cell.row[..cell.row.len() - 1]);
        for key in [cell.cell().key, Key::first_on_row(&longer), Key::first_on_row(shorter)] {
            reader.seek(&key).unwrap();
            let expected = cells.get(cells.partition_point(|cell| cell.cell().key < key));
            assert!(reader.next_cell().unwrap() == expected.map(OwnedCell::cell), "{case}: the seek to {key}");
        }
    }
}
