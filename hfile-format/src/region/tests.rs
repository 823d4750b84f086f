//! The merge against a plain model of HBase's rules. The tests against HBase judge the model's rules on top.

use std::cmp::Reverse;
use std::io::{self, Cursor, SeekFrom};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use fastrand::Rng;

use super::*;
use crate::CellKind::{Delete, DeleteColumn, DeleteFamily, DeleteFamilyVersion, Put};
use crate::{Bloom, Cell, CellKind, Compression, Encoding, Key, Reader, Writer, WriterOptions};

const NOW: i64 = 10_000;

#[derive(Clone, Debug)]
struct Written {
    row: String,
    qualifier: &'static str,
    timestamp: i64,
    kind: CellKind,
    /// The sequence id of its file, which is also its value.
    file: usize,
}

impl Written {
    fn key(&self) -> Key<'_> {
        let column = Key::first_on_column(self.row.as_bytes(), b"d", self.qualifier.as_bytes());
        Key { timestamp: self.timestamp, kind: self.kind, ..column }
    }

    fn hides(&self, put: &Self) -> bool {
        let (in_column, in_time) = (self.qualifier == put.qualifier, self.timestamp >= put.timestamp);
        match self.kind {
            DeleteFamily => in_time,
            DeleteFamilyVersion => self.timestamp == put.timestamp,
            DeleteColumn => in_column && in_time,
            Delete => in_column && self.timestamp == put.timestamp,
            _ => false,
        }
    }
}

/// A file in memory that counts the bytes read from it.
struct Counted<'a>(Cursor<Vec<u8>>, &'a AtomicUsize);

impl Read for Counted<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|&len| _ = self.1.fetch_add(len, Relaxed))
    }
}

impl Seek for Counted<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}

impl Source for Counted<'_> {}

fn store_file<'a>(
    cells: &[Written],
    id: usize,
    options: WriterOptions,
    half: Option<Half>,
    bytes_read: &'a AtomicUsize,
) -> StoreFile<Counted<'a>> {
    let mut keys: Vec<Key> = cells.iter().filter(|cell| cell.file == id).map(Written::key).collect();
    keys.sort();
    keys.dedup();
    let (mut writer, value) = (Writer::new(Vec::new(), b"d", options).unwrap(), id.to_string());
    keys.into_iter().for_each(|key| writer.append(&Cell::new(key, value.as_bytes())).unwrap());
    let reader = Reader::open(Counted(Cursor::new(writer.finish().unwrap().0), bytes_read)).unwrap();
    StoreFile::new(&format!("f_SeqId_{}_", 2 * id), reader, half)
}

fn selection(versions: u32) -> Selection {
    Selection { families: Vec::new(), times: 0..i64::MAX, is_raw: false, versions, now: NOW }
}

fn lines(row: Option<&StoredRow>) -> Vec<String> {
    let line = |Cell { key, value, .. }: Cell| {
        let [row, qualifier, value] = [key.row, key.qualifier, value].map(String::from_utf8_lossy);
        format!("{row} {qualifier} {} {value}", key.timestamp)
    };
    row.into_iter().flat_map(StoredRow::cells).map(line).collect()
}

fn expected_lines(cells: &[Written], row: &str, rules: FamilyRules, versions: u32) -> Vec<String> {
    let cells: Vec<&Written> = cells.iter().filter(|cell| cell.row == row).collect();
    let mut puts = cells.clone();
    puts.retain(|put| put.kind == Put && !cells.iter().any(|marker| marker.hides(put)));
    puts.sort_by_key(|put| (put.qualifier, Reverse((put.timestamp, put.file))));
    puts.dedup_by_key(|put| (put.qualifier, put.timestamp));
    let is_alive = |put: &Written| rules.ttl_seconds.is_none_or(|ttl| put.timestamp >= NOW - 1000 * i64::from(ttl));
    let columns = puts.chunk_by(|a, b| a.qualifier == b.qualifier);
    let shown = columns.flat_map(|column| column.iter().zip(1..=versions.min(rules.versions)));
    let shown = shown.filter(|(put, version)| is_alive(put) || *version <= rules.min_versions);
    shown.map(|(put, _)| format!("{row} {} {} {}", put.qualifier, put.timestamp, put.file)).collect()
}

#[test]
fn gets_and_scans_of_any_files_give_what_the_rules_say() {
    let bytes_read = AtomicUsize::new(0);
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let (files, rows) =
            (random.usize(1..6), Vec::from_iter((0..random.usize(1..40)).map(|at| format!("r{at:02}"))));
        // With few times, most cells of a row are alike.
        let times = random.choice([1..9, 4..6, 6..7]).unwrap();
        let any_cell = |_| {
            let kind =
                *[Delete, DeleteColumn, DeleteFamily, DeleteFamilyVersion].get(random.usize(..24)).unwrap_or(&Put);
            let qualifier = if kind.deletes_family() { "" } else { ["", "a", "ab", "abc", "b"][random.usize(..5)] };
            let (row, timestamp) = (random.choice(&rows).unwrap().clone(), 1000 * random.i64(times.clone()));
            Written { row, qualifier, timestamp, kind, file: random.usize(..files) }
        };
        let mut cells: Vec<Written> = (0..rows.len() * 6).map(any_cell).collect();
        let mut store = Vec::new();
        for id in 0..files {
            let options = WriterOptions {
                compression: Compression::None,
                encoding: random.choice(Encoding::ALL).unwrap(),
                bloom: random.choice([Bloom::None, Bloom::Row, Bloom::RowCol, Bloom::RowPrefix(2)]).unwrap(),
                block_size: 1 << random.usize(..10),
                index_block_size: 1 << random.usize(..10),
                created_at: Some(1),
            };
            let (split, which) = (random.choice(&rows).unwrap(), random.usize(..5));
            let half = [Half::Top, Half::Bottom].get(which).map(|half| half(split.clone().into()));
            store.push(store_file(&cells, id, options, half, &bytes_read));
            cells.retain(|cell| cell.file != id || which > 1 || (cell.row >= *split) == (which == 0));
        }
        random.shuffle(&mut store);
        let ttl_seconds = random.bool().then_some(5);
        let rules = FamilyRules {
            versions: random.u32(1..4),
            min_versions: random.u32(..2),
            ttl_seconds,
            ..Default::default()
        };
        let (mut region, selection) =
            (Region::new(vec![Store::new("d", rules, store, None)]), selection(random.u32(1..4)));
        let expected = |row: &String| expected_lines(&cells, row, rules, selection.versions);

        for _ in 0..3 {
            let asked: Vec<&String> = rows.iter().flat_map(|row| vec![row; random.usize(..3)]).collect();
            let found = region.get(&Vec::from_iter(asked.iter().map(|row| row.as_bytes())), &selection).unwrap();
            let found: Vec<_> = found.iter().map(|row| lines(row.as_ref())).collect();
            assert_eq!(found, Vec::from_iter(asked.into_iter().map(expected)), "seed {seed}");

            let start = random.usize(..rows.len());
            let end = random.usize(start..=rows.len());
            region.scan(rows[start].as_bytes(), rows.get(end).map_or(b"", String::as_bytes), &selection).unwrap();
            let scanned = std::iter::from_fn(|| region.next_row(&selection).unwrap()).flat_map(|row| lines(Some(&row)));
            assert_eq!(
                Vec::from_iter(scanned),
                Vec::from_iter(rows[start..end].iter().flat_map(expected)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn gets_read_only_the_blocks_that_may_hold_their_rows() {
    let row = |at: usize| format!("row{at:06}");
    let put = |at: usize| Written { row: row(2 * at), qualifier: "a", timestamp: 1, kind: Put, file: 0 };
    let (cells, bytes_read) = (Vec::from_iter((0..20_000).map(put)), AtomicUsize::new(0));
    let options = WriterOptions {
        compression: Compression::None,
        encoding: Encoding::None,
        block_size: 512,
        ..Default::default()
    };
    let file = store_file(&cells, 0, options, None, &bytes_read);
    let mut region = Region::new(vec![Store::new("d", FamilyRules::default(), vec![file], None)]);
    let mut cost = |rows: Vec<String>| {
        bytes_read.store(0, Relaxed);
        let found = region.get(&Vec::from_iter(rows.iter().map(String::as_bytes)), &selection(1)).unwrap();
        (found.iter().flatten().count(), bytes_read.load(Relaxed))
    };
    let (all, whole_file) = cost((0..40_000).step_by(2).map(row).collect());
    let (none, for_absent) = cost((1..40_000).step_by(20).map(row).collect());
    let (few, for_few) = cost((0..40_000).step_by(4000).map(row).collect());
    assert_eq!([all, none, few], [20_000, 0, 10]);
    assert!(for_absent.max(for_few) * 10 < whole_file, "{for_absent} and {for_few} of {whole_file}");
    assert_eq!(cost(vec!["zzz".into()]), (0, 0));
    assert_eq!(region.files().map(|(_, file)| file.cells_found).sum::<u64>(), 20_010);
}
