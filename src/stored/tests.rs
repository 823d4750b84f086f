//! The rules of lookups and repairs, on a table in memory. The tests against HBase judge the same on top.

use std::collections::BTreeMap;
use std::sync::Mutex;

use hfile_format::{Cell, CellKind, Key};

use super::lookup::Strategy;
use super::*;
use crate::hbase::Mutations;
use crate::job::{FamilySpec, FileSettings, Role};
use crate::regions::KeyRange;
use crate::{EscapedBytes, lock};

/// Family, qualifier, timestamp and kind.
type Version = (String, String, i64, CellKind);

/// Of one row, each with its value, in HBase's order.
type Versions = Vec<(Version, Vec<u8>)>;

#[derive(Default)]
struct Memory(Mutex<BTreeMap<Vec<u8>, Versions>>);

impl Memory {
    /// `column` is such as `a:x`; `a:` with no value deletes the family.
    fn write(&self, key: &[u8], column: &str, timestamp: i64, value: Option<&str>) {
        let (family, qualifier) = column.split_once(':').unwrap();
        let marker = if qualifier.is_empty() { CellKind::DeleteFamily } else { CellKind::DeleteColumn };
        let version = (family.into(), qualifier.into(), timestamp, value.map_or(marker, |_| CellKind::Put));
        let mut rows = lock(&self.0);
        let row = rows.entry(key.into()).or_default();
        row.retain(|(other, _)| *other != version);
        row.push((version, value.unwrap_or_default().into()));
        row.sort_by_key(|((family, qualifier, time, kind), _)| {
            (family.clone(), qualifier.clone(), -time, !(*kind as u8))
        });
    }

    /// As in files that a time range skips, markers outside it hide nothing.
    fn row(&self, key: &[u8], query: &Query) -> Option<StoredRow> {
        let mut versions = lock(&self.0).get(key)?.clone();
        versions.retain(|(version, _)| query.times.as_ref().is_none_or(|times| times.contains(&version.2)));
        if !query.is_raw {
            let markers: Vec<Version> =
                versions.iter().map(|(it, _)| it.clone()).filter(|it| it.3 != CellKind::Put).collect();
            let hides = |marker: &Version, it: &Version| {
                marker.0 == it.0 && (marker.1.is_empty() || marker.1 == it.1) && marker.2 >= it.2
            };
            versions.retain(|(it, _)| !markers.iter().any(|marker| hides(marker, it)));
            versions.dedup_by(|(a, _), (b, _)| (&a.0, &a.1) == (&b.0, &b.1));
        }
        StoredRow::of_cells(versions.iter().map(|((family, qualifier, timestamp, kind), value)| {
            let column = Key::first_on_column(key, family.as_bytes(), qualifier.as_bytes());
            Cell::new(Key { timestamp: *timestamp, kind: *kind, ..column }, value)
        }))
    }

    fn shown(&self, key: &[u8]) -> Vec<String> {
        let text = |cell: Cell| format!("{}@{}", String::from_utf8_lossy(cell.value), cell.key.timestamp);
        self.row(key, &Query::default()).iter().flat_map(StoredRow::cells).map(text).collect()
    }
}

impl StoredRows for Memory {
    fn label(&self) -> String {
        "memory".into()
    }

    fn get(&self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>> {
        Ok(keys.iter().map(|key| self.row(key, query)).collect())
    }

    fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        let Some(rest) = range.take() else { return Ok(Vec::new()) };
        let keys: Vec<Vec<u8>> = lock(&self.0).keys().filter(|key| rest.contains(key)).cloned().collect();
        let rows: Vec<StoredRow> = keys.iter().filter_map(|key| self.row(key, query)).take(limit.min(50)).collect();
        *range = rows.last().map(|last| KeyRange { start: KeyRange::after(last.key()), ..rest });
        Ok(rows)
    }
}

impl WritableRows for Memory {
    fn mutate(&self, mutations: &Mutations) -> Result<()> {
        for Cell { key, value, .. } in mutations.cells() {
            let [family, qualifier, value] =
                [key.family, key.qualifier, value].map(|bytes| str::from_utf8(bytes).unwrap());
            self.write(
                key.row,
                &format!("{family}:{qualifier}"),
                key.timestamp,
                (key.kind == CellKind::Put).then_some(value),
            );
        }
        Ok(())
    }
}

const COLUMNS: [&str; 3] = ["a:dt", "a:x", "b:y"];

fn table() -> Table {
    let family = |name: &str, qualifiers: &[&str]| Family {
        name: name.into(),
        cells: qualifiers
            .iter()
            .map(|&it| CellRule { qualifier: it.into(), value: CellValue::Column(it.into()), binary: false })
            .collect(),
        settings: FileSettings::resolve(&FamilySpec::default(), &FamilySpec::default()).unwrap(),
        ttl: None,
    };
    let families = vec![family("a", &["dt", "x"]), family("b", &["y"])];
    Table {
        name: "t".parse().unwrap(),
        role: Role::Main,
        rowkey: String::new(),
        families,
        splits: Vec::new(),
        max_file_size: 0,
    }
}

fn comparison(table: &Table) -> Comparison<'_> {
    Comparison { table, cells: table.cells().collect(), is_date: vec![true, false, false] }
}

/// With the timestamp 10, and `-` for NULL.
fn row(key: &[u8], values: &str) -> RowBuf {
    RowBuf::new(key, 10, &Vec::from_iter(values.split(' ').map(|value| (value != "-").then_some(value.as_bytes()))))
}

#[test]
fn a_stored_row_may_lack_the_date_or_whole_families_and_nothing_else() {
    let table = table();
    let verdict = |stored: &str| comparison(&table).verdict(row(b"k", "d x y").row(), Some(row(b"k", stored).row()));
    assert_eq!(verdict("d x y"), Verdict::Equal);
    assert_eq!(verdict("- x y"), Verdict::Same);
    assert_eq!(verdict("d x -"), Verdict::Incomplete(vec![2]));
    assert_eq!(verdict("d - y"), Verdict::Different(vec![1]));
    assert_eq!(verdict("e x y"), Verdict::Different(vec![0]));
}

#[test]
fn every_strategy_finds_what_gets_find() {
    let table = table();
    let comparison = comparison(&table);
    for seed in 0..20 {
        let (memory, mut random) = (Memory::default(), fastrand::Rng::with_seed(seed));
        let keys: Vec<[u8; 2]> = (0..400_u16).map(u16::to_be_bytes).collect();
        for (number, key) in keys.iter().enumerate() {
            COLUMNS
                .iter()
                .filter(|_| random.u8(..9) > 0)
                .for_each(|column| memory.write(key, column, 10, Some("ours")));
            // The first Gets see only our time, so the scans that follow ask for no other.
            if number > 100 && random.u8(..4) == 0 {
                let (column, value) = (["a:", "a:x", "b:y"][random.usize(..3)], random.bool().then_some("other"));
                memory.write(key, column, [5, 20][random.usize(..2)], value.filter(|_| column != "a:"));
            }
        }
        let rows: Vec<RowBuf> = keys.iter().filter(|_| random.u8(..5) > 0).map(|key| row(key, "d x y")).collect();
        let rows: Vec<Row> = rows.iter().map(RowBuf::row).collect();
        let expected = comparison.get(&memory, &rows.iter().map(|row| row.key).collect::<Vec<_>>()).unwrap();
        for strategy in [Strategy::Gets, Strategy::ScanByTime, Strategy::ScanOfAll] {
            let (mut lookup, mut found) = (Lookup::new(&memory, &comparison, 1 << 20).forcing(strategy), Vec::new());
            let keep = |_, stored: Option<Row>| {
                found.push(stored.map(RowBuf::from));
                Ok(())
            };
            lookup.for_each(&rows, keep).unwrap();
            assert!(found == expected, "seed {seed}, {strategy:?}");
        }
    }
}

#[test]
fn filling_in_adds_only_what_no_cluster_has_changed_or_deleted() {
    let (table, tables) = (table(), [Memory::default(), Memory::default()]);
    tables[0].write(b"half", "b:y", 3, Some("y"));
    tables[1].write(b"changed", "a:x", 3, Some("other"));
    tables[1].write(b"deleted", "a:", 3, None);
    let rows = ["changed", "deleted", "half", "new"].map(|key| row(key.as_bytes(), "d x y"));
    let standing = fill_in(&tables[0], &comparison(&table), rows.to_vec(), &tables).unwrap();
    assert_eq!(standing, ["changed", "deleted"].map(|key| EscapedBytes(key.into())));
    assert_eq!(rows.map(|row| tables[0].shown(&row.key).join(" ")), ["", "", "d@10 x@10 y@3", "d@10 x@10 y@10"]);
}

#[test]
fn overwriting_stamps_only_hidden_cells_higher_and_only_if_it_may() {
    let (table, memory) = (table(), Memory::default());
    memory.write(b"k", "a:x", 20, Some("newer"));
    memory.write(b"k", "b:y", 30, Some("where we have NULL"));
    let write = |may_restamp| overwrite(&memory, &comparison(&table), vec![row(b"k", "d x -")], may_restamp);
    assert_eq!(write(false).unwrap_err().fault(), crate::Fault::Data);
    assert_eq!(memory.shown(b"k").len(), 2);
    assert_eq!((write(true).unwrap(), memory.shown(b"k").join(" ")), (2, "d@10 x@21".into()));
}
