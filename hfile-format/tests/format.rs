//! The writer against the reader, and the reader against damage. The tests against HBase are in the root package.

#[path = "support/cells.rs"]
mod cells;
#[path = "support/damage.rs"]
mod damage;

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Cursor;

use cells::{FAMILY, OwnedCell, assert_holds, awkward_cells, regular_cells, write, write_matching};
use damage::{blocks, exercise, without_checksums};
use fastrand::Rng;
use hfile_format::*;

thread_local!(static LARGEST_ALLOCATION: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });

struct Watching;

// SAFETY: every call goes to the system's allocator unchanged, and the thread-local needs no allocation.
#[expect(unsafe_code, reason = "only an allocator can see allocations")]
unsafe impl GlobalAlloc for Watching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Watching = Watching;

const PLAIN: WriterOptions = WriterOptions {
    compression: Compression::None,
    encoding: Encoding::None,
    bloom: Bloom::Row,
    block_size: 512,
    index_block_size: 256,
    created_at: Some(1),
};

fn any_options(random: &mut Rng) -> WriterOptions {
    WriterOptions {
        compression: cells::CODECS.get(random.usize(..10)).copied().unwrap_or(Compression::None),
        encoding: random.choice(Encoding::ALL).unwrap(),
        bloom: random.choice([Bloom::None, Bloom::Row, Bloom::RowCol, Bloom::RowPrefix(3)]).unwrap(),
        block_size: 1 << random.usize(..13),
        index_block_size: 1 << random.usize(..13),
        created_at: Some(1),
    }
}

#[test]
fn any_cells_and_options_read_back() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let (cells, options) = (awkward_cells(seed, random.usize(..3).pow(7)), any_options(&mut random));
        assert_holds(&write(&cells, options), &cells, &format!("seed {seed}, {options:?}"));
    }
}

#[test]
fn blocks_of_whole_rows_made_in_any_order_give_the_same_cells() {
    for seed in 0..60 {
        let (cells, options) = (awkward_cells(seed, 200), any_options(&mut Rng::with_seed(seed)));
        let mut encoder = BlockEncoder::new(FAMILY, options).unwrap();
        let encode = |part: &[OwnedCell]| {
            for row in part.chunk_by(|a, b| a.row == b.row) {
                let columns = row.iter().map(|cell| Column {
                    qualifier: &cell.qualifier,
                    timestamp: cell.timestamp,
                    kind: cell.kind,
                    value: &cell.value,
                });
                encoder.append_row(&row[0].row, columns).unwrap();
            }
            encoder.finish_block(Matching::Guided).unwrap().unwrap()
        };
        let last_first: Vec<DataBlock> = cells.chunks(37).rev().map(encode).collect();
        let mut assembler = FileAssembler::new(Vec::new(), options).unwrap();
        last_first.into_iter().rev().for_each(|block| assembler.append(block).unwrap());
        assert_holds(&assembler.finish().unwrap().0, &cells, &format!("seed {seed}"));
    }
}

#[test]
fn rows_of_values_give_the_very_file_that_their_cells_do() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let options = any_options(&mut random);
        let mut text = |least: usize| {
            let most = [3, 3, 12, 40, 140][random.usize(..5)];
            Vec::from_iter((0..random.usize(least..most)).map(|_| b"ab_"[random.usize(..3)]))
        };
        let [names, rows] = [0, 1].map(|least| std::collections::BTreeSet::from_iter((0..20).map(|_| text(least))));
        let names: Vec<&[u8]> = names.iter().map(Vec::as_slice).collect();
        let qualifiers = Qualifiers::new(&names).unwrap();
        let mut encoders = [0, 1].map(|_| BlockEncoder::new(FAMILY, options).unwrap());
        for (timestamp, row) in (0..).step_by(100).zip(&rows) {
            // What follows a value must not get into the block.
            let values = Vec::from_iter(names.iter().map(|_| (text(0), text(0))).map(|(value, after)| {
                (after.len() % 4 != 3).then(|| (value.len(), [value, after.repeat(9)].concat()))
            }));
            let padded = values.iter().map(|value| value.as_ref().and_then(|(len, bytes)| Padded::new(bytes, *len)));
            encoders[0].append_values(row, &qualifiers, timestamp, padded.clone()).unwrap();
            for (name, value) in names.iter().zip(padded).filter_map(|(name, value)| Some((name, value?))) {
                encoders[1].append(&Cell::put(row, FAMILY, name, timestamp, value.bytes())).unwrap();
            }
        }
        let [by_rows, by_cells] = encoders.map(|mut encoder| {
            let mut assembler = FileAssembler::new(Vec::new(), options).unwrap();
            assembler.append(encoder.finish_block(Matching::Guided).unwrap().unwrap()).unwrap();
            assembler.finish().unwrap().0
        });
        assert!(by_rows == by_cells, "seed {seed}, {options:?}");
    }
}

#[test]
fn guided_blocks_of_any_size_read_back() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let cells = if seed % 2 == 0 { awkward_cells(seed, 600) } else { regular_cells(seed, 1500, random.bool()) };
        let compression = [Compression::Snappy, Compression::Lz4][random.usize(..2)];
        let options = WriterOptions { compression, block_size: 1 << (seed % 21), ..any_options(&mut random) };
        assert_holds(&write_matching(&cells, options, Matching::Guided), &cells, &format!("seed {seed}, {options:?}"));
    }
}

#[test]
fn a_table_is_matched_by_its_cells_and_prose_by_the_library() {
    let (table, mut random) = (regular_cells(1, 8000, false), Rng::with_seed(1));
    let mut prose = table.clone();
    for cell in prose.iter_mut().filter(|cell| cell.qualifier == b"details") {
        cell.value =
            (0..30).flat_map(|_| ["ledger ", "payment ", "order ", "refund "][random.usize(..4)].bytes()).collect();
    }
    for compression in [Compression::Snappy, Compression::Lz4] {
        let options = WriterOptions { compression, created_at: Some(1), ..WriterOptions::default() };
        assert!(write(&table, options) == write_matching(&table, options, Matching::Guided), "{compression:?}");
        assert!(write(&prose, options) == write_matching(&prose, options, Matching::Library), "{compression:?}");
    }
}

#[test]
fn cells_that_hbase_would_misread_are_refused() {
    let good = Cell::put(b"m", FAMILY, b"q", 5, b"");
    let bad = [
        (Cell::put(b"l", FAMILY, b"z", 5, b""), "out of order: l/fam:z/5/Put does not sort after m/fam:q/5/Put"),
        (Cell::put(b"m", FAMILY, b"", 5, b""), "out of order"),
        (Cell::put(b"m", FAMILY, b"q", 6, b""), "out of order"),
        (good, "out of order"),
        (Cell::put(b"n", b"fan", b"q", 5, b""), "not of the file's family"),
        (Cell::put(b"n", FAMILY, b"q", -1, b""), "timestamp"),
        (Cell::put(b"n", FAMILY, b"q", i64::MAX, b""), "timestamp"),
        (Cell::put(&[b'n'; 32768], FAMILY, b"q", 5, b""), "1 to 32767 bytes"),
        (Cell { tags: b"\0\x01x", ..Cell::put(b"n", FAMILY, b"q", 5, b"") }, "tags"),
    ];
    // Within a block, and at its edge.
    for ((cell, expected), block_size) in bad.iter().flat_map(|case| [(case, 1), (case, 999)]) {
        let mut writer = Writer::new(Vec::new(), FAMILY, WriterOptions { block_size, ..PLAIN }).unwrap();
        writer.append(&good).unwrap();
        let message = writer.append(cell).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn a_filter_of_several_chunks_has_every_row_and_few_others() {
    for (bloom, chunks, most_passing) in [(Bloom::Row, 4, 330), (Bloom::RowCol, 8, 180)] {
        let mut writer = Writer::new(Vec::new(), FAMILY, WriterOptions { block_size: 1000, bloom, ..PLAIN }).unwrap();
        for (row, qualifier) in (0..250_000_u32).flat_map(|i| [(2 * i, b"a"), (2 * i, b"b")]) {
            writer.append(&Cell::put(&row.to_be_bytes(), FAMILY, qualifier, 1, b"")).unwrap();
        }
        let file = writer.finish().unwrap().0;
        assert_eq!(blocks(&file).iter().filter(|block| file[block.start..].starts_with(b"BLMFBLK2")).count(), chunks);
        let mut reader = Reader::open(Cursor::new(file)).unwrap();
        let mut passing = |parity: u32| {
            (0..250_000).filter(|i| reader.may_contain(&(2 * i + parity).to_be_bytes(), Some(b"a")).unwrap()).count()
        };
        assert_eq!(passing(0), 250_000);
        assert!(passing(1) < most_passing, "{bloom}: {}", passing(1));
    }
}

fn offset_at_fault(file: &[u8]) -> Option<usize> {
    match Reader::open(Cursor::new(file)).and_then(|mut reader| reader.check()) {
        Err(Error::Damaged { offset, .. }) => Some(offset as usize),
        _ => None,
    }
}

#[test]
fn a_flipped_bit_in_any_block_is_blamed_on_that_block() {
    let (file, mut random) = (write(&awkward_cells(1, 150), PLAIN), Rng::with_seed(1));
    for block in blocks(&file) {
        let mut damaged = file.clone();
        damaged[random.usize(block.clone())] ^= 1 << random.u8(..8);
        assert_eq!(offset_at_fault(&damaged), Some(block.start));
    }
}

#[test]
fn check_finds_what_checksums_cannot() {
    let cell = |row: u32| OwnedCell { row: format!("row{row:04}").into(), ..awkward_cells(0, 1).remove(0) };
    let file = without_checksums(write(&(0..400).map(cell).collect::<Vec<_>>(), PLAIN));
    let nth = |magic: &[u8], n: usize| {
        blocks(&file).into_iter().filter(|block| file[block.start..].starts_with(magic)).nth(n).unwrap()
    };
    let find = |block: &std::ops::Range<usize>, text: &[u8]| {
        block.start + file[block.clone()].windows(text.len()).rposition(|at| at == text).unwrap()
    };
    let (data, leaf, bloom, info) =
        (nth(b"DATABLK*", 3), nth(b"IDXLEAF2", 1), nth(b"BLMFBLK2", 0), nth(b"FILEINF2", 0));
    let cases = [
        (data.start, find(&data, b"row0") + 2, &b"a"[..], "comes after"),
        (data.start, data.start + 23, b"\x01", "link back"),
        (leaf.start, find(&leaf, b"row0") + 3, b"1", "would make a seek miss"),
        (bloom.start, bloom.start + 40, &[0; 20], "Bloom filter denies"),
        (info.start, find(&info, b"row0399"), b"s", "last key"),
        (info.start, find(&info, b"TIMERANGE") + 11, b"\x7f\xff", "time range"),
    ];
    for (block, at, bytes, expected) in cases {
        let mut damaged = file.clone();
        damaged[at..at + bytes.len()].copy_from_slice(bytes);
        let message = exercise(&damaged).unwrap_err().to_string();
        assert!(message.contains(expected) && offset_at_fault(&damaged) == Some(block), "{expected}: {message}");
    }
}

#[test]
fn no_damage_makes_the_reader_panic_or_allocate_wildly() {
    let mut refused = 0;
    for seed in 0..120 {
        let mut random = Rng::with_seed(seed);
        let options = any_options(&mut random);
        let file = without_checksums(write(&awkward_cells(seed, 12), options));
        for _ in 0..150 {
            let mut damaged = file.clone();
            for _ in 0..random.usize(1..4) {
                let at = random.usize(..file.len() - 4096 + 100);
                damaged[at] = [0, 0x7f, 0xff, damaged[at].wrapping_add(1), random.u8(..)][random.usize(..5)];
            }
            LARGEST_ALLOCATION.set(0);
            refused += usize::from(exercise(&damaged).is_err());
            let ratio = if options.compression == Compression::None { 16 } else { 32768 };
            assert!(LARGEST_ALLOCATION.get() <= ratio * file.len(), "seed {seed}");
        }
        assert!(matches!(exercise(&file[..random.usize(..file.len())]), Err(Error::NotAnHFile)));
    }
    assert!(refused > 8000, "{refused}");
}

#[test]
fn an_unsupported_codec_is_named() {
    let mut file = write(&awkward_cells(1, 3), PLAIN);
    let codec = file.windows(14).position(|at| at == b"KVComparator\x60\x02").unwrap() + 13;
    file[codec] = 0;
    assert_eq!(exercise(&file).unwrap_err().to_string(), "the codec LZO is not supported");
}
