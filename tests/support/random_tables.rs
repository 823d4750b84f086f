//! Tables with random settings and pasts. What we read from their files must be what Java's client scans.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use fastrand::Rng;
use hfile_format::{Cell, CellKind, Escaped, Key, unescape};
use hfilegen::hbase::{self, Query, ReadLimits, Snapshot, StoredRow};
use hfilegen::regions::KeyRange;
use hfilegen::storage::{Access, Storage};
use hfilegen::{EscapedBytes, Silent};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::Shell;
use super::days::now;
use super::histories::Seen;
use super::java::Cluster;
use super::scenarios::field;

pub const ALL_CODECS: &[&str] = &["NONE", "GZ", "SNAPPY", "LZ4", "ZSTD"];

const FAMILIES: [&str; 2] = ["a", "b"];
const QUALIFIERS: [&str; 4] = ["", "p", "pq", "\\xFF"];
const ROWS: usize = 40;
const HOUR: i64 = 3_600_000;
/// Timestamps are whole hours before the table's start, and TTLs end on the half hour, so nothing expires during a test.
const HOURS: i64 = 8;
const STEPS: [&str; 14] = [
    "mutate",
    "mutate",
    "mutate",
    "mutate",
    "mutate",
    "load",
    "load",
    "flush",
    "flush",
    "compact-minor",
    "compact-major",
    "split",
    "merge",
    "clone",
];

/// What reads the files.
pub enum Reader<'a> {
    /// The client library in this process, by Scans and Gets.
    Library,
    /// `hfilegen export` in this shell, as a user whom the function gives the rights on each new table.
    Command(&'a Shell, &'a dyn Fn(&str)),
}

pub struct RandomTables<'a> {
    pub cluster: &'a Cluster,
    pub reader: Reader<'a>,
    /// The tables' names start with it.
    pub name: &'a str,
    /// Those that this release of HBase has without native libraries.
    pub codecs: &'a [&'a str],
    pub steps: usize,
}

/// One read, with the lines of Java's answer.
struct Case {
    range: KeyRange,
    query: Query,
    expected: Vec<String>,
}

struct Table<'a> {
    of: &'a RandomTables<'a>,
    name: String,
    random: Rng,
    started_at: i64,
    values: usize,
    /// The settings and steps so far, for the message of a failure.
    past: Vec<String>,
    seen: &'a mut Seen,
}

impl RandomTables<'_> {
    /// `TABLES=7..8` replaces the seeds.
    pub fn play(&self, seeds: Range<u64>) {
        let chosen = std::env::var("TABLES").ok();
        let chosen = chosen.and_then(|text| text.split_once("..").map(|(a, b)| a.parse().unwrap()..b.parse().unwrap()));
        let mut seen = Seen::new();
        for seed in chosen.unwrap_or(seeds) {
            let (name, random) = (format!("{}_{seed}", self.name), Rng::with_seed(seed));
            Table { of: self, name, random, started_at: now(), values: 0, past: Vec::new(), seen: &mut seen }
                .play(seed);
        }
        println!("{}: {seen:?}", self.name);
        assert!(seen["cells"] > 1000 && seen.contains_key("check while compacting"), "{seen:?}");
    }
}

/// Keys of several lengths, some the start of others, over the whole range of bytes.
fn row_key(number: usize) -> Vec<u8> {
    let mut key = vec![(number / 2 * 255 / (ROWS / 2 - 1)) as u8];
    key.resize(1 + number % 2 * (1 + number % 3), 0);
    key
}

/// As the Java commands print a cell.
fn line(Cell { key, value, .. }: Cell) -> String {
    let value = if key.kind == CellKind::Put { Escaped(value).to_string() } else { format!("({:?})", key.kind) };
    format!("{}\t{}\t{}\t{}\t{value}", Escaped(key.row), Escaped(key.family), Escaped(key.qualifier), key.timestamp)
}

fn lines<'r>(rows: impl IntoIterator<Item = &'r StoredRow>) -> Vec<String> {
    rows.into_iter().flat_map(StoredRow::cells).map(line).collect()
}

fn exported_lines(shell: &Shell, dir: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for name in shell.list(dir) {
        let file = File::open(shell.path(&format!("{dir}/{name}"))).unwrap();
        for batch in ParquetRecordBatchReaderBuilder::try_new(file).unwrap().build().unwrap().map(Result::unwrap) {
            lines.extend((0..batch.num_rows()).map(|at| {
                let [row, qualifier, value] = [0, 2, 4].map(|column| batch.column(column).as_binary::<i32>().value(at));
                let family = batch.column(1).as_string::<i32>().value(at).as_bytes();
                let timestamp = batch.column(3).as_primitive::<Int64Type>().value(at);
                line(Cell::new(Key { row, family, qualifier, timestamp, kind: CellKind::Put }, value))
            }));
        }
    }
    lines
}

impl Table<'_> {
    fn pick<'w>(&mut self, words: &[&'w str]) -> &'w str {
        words[self.random.usize(..words.len())]
    }

    fn note(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    fn ask(&self, command: &str, arguments: &[String]) -> Vec<String> {
        let words = [command, &self.name].into_iter().chain(arguments.iter().map(String::as_str));
        self.of.cluster.ask(&words.collect::<Vec<_>>())
    }

    fn random_row(&mut self) -> String {
        Escaped(&row_key(self.random.usize(..ROWS))).to_string()
    }

    fn random_time(&mut self) -> i64 {
        self.started_at - self.random.i64(1..=HOURS) * HOUR
    }

    fn random_ttl_millis(&mut self) -> i64 {
        self.random.i64(2..HOURS) * HOUR + HOUR / 2
    }

    /// `number` counts the families of all tables, so that even two tables have a TTL, MOB, both and neither.
    fn random_family(&mut self, name: &str, number: u64) -> String {
        let versions = [1, 1, 2, 3, 100][self.random.usize(..5)];
        let mut settings = BTreeMap::from([
            ("VERSIONS", versions.to_string()),
            ("KEEP_DELETED_CELLS", self.pick(&["FALSE", "FALSE", "TRUE", "TTL"]).into()),
            ("COMPRESSION", self.pick(self.of.codecs).into()),
            ("DATA_BLOCK_ENCODING", self.pick(&["NONE", "PREFIX", "DIFF", "FAST_DIFF", "ROW_INDEX_V1"]).into()),
            ("BLOOMFILTER", self.pick(&["NONE", "ROW", "ROW", "ROWCOL", "ROWPREFIX_FIXED_LENGTH"]).into()),
            ("RowPrefixBloomFilter.prefix_length", "2".into()),
            ("COMPRESS_TAGS", self.random.bool().to_string()),
            // Rows then span blocks, and indexes and Bloom filters have several chunks.
            ("BLOCKSIZE", self.pick(&["64", "300", "65536"]).into()),
            ("hfile.index.block.max.size", "128".into()),
            ("io.storefile.bloom.block.size", "16".into()),
        ]);
        if number % 2 == 1 {
            self.note("TTL");
            settings.insert("TTL", (self.random_ttl_millis() / 1000).to_string());
            settings.insert("MIN_VERSIONS", self.random.u32(..=versions.min(2)).to_string());
        }
        if matches!(number % 5, 2 | 3) {
            self.note("MOB");
            settings.extend([("IS_MOB", "true".into()), ("MOB_THRESHOLD", "12".into())]);
        }
        settings.iter().fold(name.into(), |text, (name, value)| format!("{text},{name}={value}"))
    }

    /// The seven words of each. Only a loaded marker can have a TTL.
    fn random_cells(&mut self, is_loaded: bool) -> Vec<String> {
        let (count, rows) = (self.random.usize(1..250), [4, ROWS, ROWS][self.random.usize(..3)]);
        let (first_row, mut words) = (self.random.usize(..=ROWS - rows), Vec::new());
        for _ in 0..count {
            let markers = ["Delete", "Delete", "DeleteColumn", "DeleteFamilyVersion", "DeleteFamily"];
            let kind = if self.random.u8(..6) == 0 { self.pick(&markers) } else { "Put" };
            let (row, family) = (row_key(first_row + self.random.usize(..rows)), self.pick(&FAMILIES));
            let qualifier = if kind.starts_with("DeleteFamily") { "" } else { self.pick(&QUALIFIERS) };
            // HBase's own scanner can loop for ever on a marker for the empty qualifier, beside a cell of its timestamp.
            let qualifier =
                if qualifier.is_empty() && matches!(kind, "Delete" | "DeleteColumn") { "p" } else { qualifier };
            self.values += 1;
            let value = format!("{}.", self.values).repeat(if kind == "Put" { self.random.usize(..7) } else { 0 });
            let has_ttl = (kind == "Put" || is_loaded) && self.random.u8(..8) == 0;
            let ttl = if has_ttl { self.random_ttl_millis().to_string() } else { String::new() };
            let (row, time) = (Escaped(&row).to_string(), self.random_time().to_string());
            words.extend([kind.into(), row, family.into(), qualifier.into(), time, value, ttl]);
        }
        words
    }

    fn give_rights(&self) {
        if let Reader::Command(_, give_rights) = self.of.reader {
            give_rights(&self.name);
        }
    }

    fn play(&mut self, seed: u64) {
        // A compaction may change what a Scan returns, so none is to start unasked.
        let table = ",COMPACTION_ENABLED=false,hbase.hstore.blockingStoreFiles=999,hbase.hstore.compaction.min=2,\
            hbase.table.sanity.checks=false";
        let mut settings = vec![self.pick(&["", "UniformSplit:3"]).into(), table.into()];
        settings.extend(FAMILIES.iter().zip(2 * seed..).map(|(name, number)| self.random_family(name, number)));
        self.ask("create", &settings);
        self.give_rights();
        self.past = settings;
        let mut steps: Vec<&str> = STEPS.into_iter().cycle().take(self.of.steps).collect();
        self.random.shuffle(&mut steps[1..]);
        for (step, number) in steps.into_iter().zip(1..) {
            self.past.push(step.into());
            self.note(step);
            self.take(step);
            if number == self.of.steps || ["split", "merge", "clone"].contains(&step) || self.random.u8(..5) == 0 {
                self.check();
            }
        }
        self.ask("drop", &[]);
    }

    fn take(&mut self, step: &str) {
        let (command, arguments) = match step {
            "mutate" => (step, self.random_cells(false)),
            "load" => ("load-cells", [vec![(self.random.u8(..4) > 0).to_string()], self.random_cells(true)].concat()),
            "split" => ("split-at", vec![self.random_row()]),
            "merge" => ("merge-at", vec![self.random_row()]),
            "clone" => return self.go_on_with_a_clone(),
            _ => (step, Vec::new()),
        };
        self.ask(command, &arguments);
    }

    /// Its files are links, to files that move to the archive as the original is dropped.
    fn go_on_with_a_clone(&mut self) {
        let snapshot = [self.name.replace(':', "_")];
        self.ask("snapshot", &snapshot);
        let clone = format!("{}-c.1", self.name);
        self.of.cluster.ask(&["clone", &clone, &snapshot[0]]);
        self.ask("drop", &[]);
        self.name = clone;
        self.give_rights();
    }

    /// The whole table first, as an application sees it and with all versions.
    fn cases(&mut self, parts: usize) -> Vec<Case> {
        let whole = [1, 100].map(|versions| (KeyRange::ALL, Query { versions: Some(versions), ..Query::default() }));
        let parts: Vec<_> = (0..parts).map(|_| self.random_read()).collect();
        let answered = |(range, query): (KeyRange, Query)| {
            let times = query.times.clone().unwrap_or(0..i64::MAX);
            let words = [query.versions.unwrap().to_string(), range.start.to_string(), range.end.to_string()];
            let words = [&words[..], &[times.start.to_string(), times.end.to_string()], &query.families].concat();
            Case { expected: self.ask("query", &words), range, query }
        };
        whole.into_iter().chain(parts).map(answered).collect()
    }

    fn random_read(&mut self) -> (KeyRange, Query) {
        let first = self.random.usize(..ROWS / 2);
        let [start, end] = [first, self.random.usize(first + 1..ROWS)].map(|at| EscapedBytes(row_key(at)));
        let from = self.random_time();
        let query = Query {
            families: if self.random.bool() { vec![self.pick(&FAMILIES).into()] } else { Vec::new() },
            times: self.random.bool().then(|| from..from + self.random.i64(1..5) * HOUR),
            versions: Some(self.random.u32(1..4)),
            ..Query::default()
        };
        (KeyRange { start, end: if self.random.bool() { end } else { EscapedBytes::default() } }, query)
    }

    /// Java is asked after the snapshot, since its flush may drop versions that a marker would have uncovered.
    fn check(&mut self) {
        let compacts = self.past.iter().filter(|step| step.starts_with("check")).count() % 3 == 2;
        self.past.push(if compacts { "check while compacting" } else { "check" }.into());
        self.note(if compacts { "check while compacting" } else { "check" });
        match self.of.reader {
            Reader::Library => self.check_library(compacts),
            Reader::Command(shell, _) => self.check_command(shell, compacts),
        }
    }

    fn compact(&self) {
        ["compact-major", "archive"].into_iter().for_each(|command| drop(self.ask(command, &[])));
    }

    #[track_caller]
    fn assert_same(&mut self, found: &[String], expected: &[String], how: &str, Case { range, query, .. }: &Case) {
        *self.seen.entry("cells").or_default() += expected.len();
        let only_in =
            |a: &[String], b: &[String]| a.iter().filter(|it| !b.contains(it)).take(9).cloned().collect::<Vec<_>>();
        assert!(
            found == expected,
            "{how} of {} in {range:?}, times {:?}, versions {:?}\nonly ours: {:#?}\nonly Java's: {:#?}\nafter {:#?}",
            self.name,
            query.times,
            query.versions,
            only_in(found, expected),
            only_in(expected, found),
            self.past
        );
    }

    fn check_library(&mut self, compacts: bool) {
        let conf = &self.of.cluster.conf;
        let storage = Storage::new(Some(conf.into()), Access::Owner, None);
        let cluster = hbase::Cluster::new("the cluster", conf, &storage, &Silent).unwrap();
        let snapshot = cluster.take_snapshot(&self.name.parse().unwrap(), &[]).unwrap();
        let mut cases = self.cases(6);
        let raw = Query { is_raw: true, versions: Some(u32::MAX), ..Query::default() };
        cases.push(Case { range: KeyRange::ALL, query: raw, expected: self.ask("raw-scan", &[]) });
        for (number, case) in cases.iter().enumerate() {
            self.check_case(&snapshot, case, compacts && number == 0);
        }
    }

    fn check_case(&mut self, snapshot: &Snapshot, case: &Case, mut compacts: bool) {
        let limits = ReadLimits::default();
        let (mut reader, mut rest, mut scanned) =
            (snapshot.rows(1 << 20, &limits, &|_| true), Some(case.range.clone()), Vec::new());
        while rest.is_some() {
            scanned.extend(reader.scan(&mut rest, &case.query, self.random.usize(1..9)).unwrap());
            if std::mem::take(&mut compacts) {
                self.compact();
            }
        }
        self.assert_same(&lines(&scanned), &case.expected, "a Scan", case);

        // Also keys that no row has, and so few that blocks are passed over.
        let share = self.random.u8(1..5);
        let mut keys: Vec<Vec<u8>> = (0..ROWS).flat_map(|at| [row_key(at), [row_key(at), vec![1]].concat()]).collect();
        keys.retain(|key| case.range.contains(key) && self.random.u8(..share) == 0);
        keys.sort();
        let mut found = Vec::new();
        for batch in keys.chunks(self.random.usize(1..ROWS)) {
            found.extend(reader.get(&batch.iter().map(Vec::as_slice).collect::<Vec<_>>(), &case.query).unwrap());
        }
        let is_asked = |line: &&String| keys.contains(&unescape(field(line, 0)).unwrap());
        let expected: Vec<String> = case.expected.iter().filter(is_asked).cloned().collect();
        self.assert_same(&lines(found.iter().flatten()), &expected, "Gets", case);
    }

    fn check_command(&mut self, shell: &Shell, compacts: bool) {
        let snapshot = format!("{}-{}", self.name.replace(':', "_"), self.past.len());
        let origin = if compacts { format!("--snapshot {snapshot}") } else { format!("--table {}", self.name) };
        self.ask(if compacts { "snapshot" } else { "flush" }, &[snapshot]);
        for (number, case) in self.cases(1).iter().skip(1).enumerate() {
            let Case { range: KeyRange { start, end }, query, expected } = case;
            let times = query.times.iter().map(|times| format!("--since {} --until {}", times.start, times.end));
            let flags: Vec<String> =
                times.chain(query.families.iter().map(|name| format!("--family {name}"))).collect();
            let mut export = shell.command(&format!(
                r#"rm -rf cells; hfilegen export --cluster $CONF --read files {origin} --out cells \
                --start="$START" --stop="$STOP" --versions {} {}"#,
                query.versions.unwrap(),
                flags.join(" ")
            ));
            export.env("START", start.to_string()).env("STOP", end.to_string());
            std::thread::scope(|scope| {
                let exporting = scope.spawn(|| export.output().unwrap());
                if compacts && number == 0 {
                    self.compact();
                }
                super::Outcome::from(exporting.join().unwrap()).ok();
            });
            self.assert_same(&exported_lines(shell, "cells"), expected, "an export", case);
        }
    }
}
