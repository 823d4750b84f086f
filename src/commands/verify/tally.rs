//! Counts, control totals and the record of differences, for any part of a table.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{ControlTotal, Searched, TableVerdict};
use crate::build::Sum;
use crate::job::Job;
use crate::mapping::StoredColumn;
use crate::row::Row;
use crate::storage::JsonLines;
use crate::stored::{Comparison, Verdict};
use crate::value::ColumnType;
use crate::{EscapedBytes, Result};

const DIFFERENCES_SHOWN: usize = 5;

/// A stored row or index entry that the source does not have.
#[derive(Clone, Copy)]
pub(super) enum Surplus {
    Extra,
    Stale,
    /// It may be of another partition, so it is no fault.
    Unplaced,
    /// From a load that this job corrects.
    Leftover,
    /// It has such a load's timestamp, and nothing shows that it is of another partition.
    PossibleLeftover,
}

/// What all tallies of one table in one place share.
pub(super) struct Recorder<'a> {
    pub comparison: Comparison<'a>,
    target: &'a str,
    log: &'a JsonLines,
    decimals: Vec<StoredColumn<'a>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Tally {
    pub matched: u64,
    missing: u64,
    different: u64,
    extra: u64,
    extra_times: Option<Range<i64>>,
    pub unplaced: u64,
    leftovers: u64,
    possible_leftovers: u64,
    kept: u64,
    pub repaired: u64,
    pub cells_restamped: u64,
    /// The sum of the hashes of the source's keys.
    #[serde(with = "halves")]
    pub key_sum: u128,
    first: Vec<(EscapedBytes, String)>,
    /// For each decimal column: in the source, and stored.
    pub sums: Vec<[Sum; 2]>,
}

impl Tally {
    /// Of any kind that is a fault.
    pub fn surplus(&self) -> u64 {
        self.extra + self.leftovers + self.possible_leftovers
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.matched += other.matched;
        self.missing += other.missing;
        self.different += other.different;
        self.extra += other.extra;
        self.extra_times = span_of(self.extra_times.into_iter().chain(other.extra_times));
        self.repaired += other.repaired;
        self.unplaced += other.unplaced;
        self.leftovers += other.leftovers;
        self.possible_leftovers += other.possible_leftovers;
        self.kept += other.kept;
        self.cells_restamped += other.cells_restamped;
        self.key_sum = self.key_sum.wrapping_add(other.key_sum);
        self.first.extend(other.first);
        self.first.sort();
        self.first.truncate(DIFFERENCES_SHOWN);
        for (sums, more) in self.sums.iter_mut().zip(other.sums) {
            sums.iter_mut().zip(more).for_each(|(sum, more)| sum.merge(more));
        }
        self
    }
}

impl<'a> Recorder<'a> {
    pub fn new(job: &'a Job, table: usize, target: &'a str, log: &'a JsonLines) -> Self {
        Self { comparison: Comparison::new(job, table), target, log, decimals: decimals_of(job, table) }
    }

    pub fn tally(&self) -> Tally {
        Tally { sums: vec![Default::default(); self.decimals.len()], ..Tally::default() }
    }

    /// Adds a row's decimals to the source's side (0) or the stored side (1).
    pub fn add_up(&self, tally: &mut Tally, side: usize, row: Row) {
        for (column, sums) in self.decimals.iter().zip(&mut tally.sums) {
            sums[side].add(column.unscaled(row).unwrap_or(0));
        }
    }

    /// Compares a stored row with the source's, and records the outcome. A row that `is_kept` may differ.
    pub fn compare(&self, tally: &mut Tally, expected: Row, stored: Option<Row>, is_kept: bool) -> Result<Verdict> {
        tally.key_sum = tally.key_sum.wrapping_add(xxhash_rust::xxh3::xxh3_128(expected.key));
        self.add_up(tally, 0, expected);
        stored.into_iter().for_each(|stored| self.add_up(tally, 1, stored));
        let verdict = self.comparison.verdict(expected, stored);
        match (&verdict, stored) {
            _ if is_kept && !verdict.is_match() => tally.kept += 1,
            (Verdict::Different(cells) | Verdict::Incomplete(cells), Some(stored)) => {
                let value =
                    |row: Row, at: usize| row.values().nth(at).flatten().map(|bytes| EscapedBytes(bytes.into()));
                let both = |&at: &usize| {
                    (
                        self.comparison.cell_name(at),
                        json!({ "source": value(expected, at), "stored": value(stored, at) }),
                    )
                };
                self.different(tally, expected, cells.iter().map(both).collect())?;
            }
            (Verdict::Missing, _) => {
                tally.missing += 1;
                self.record(tally, expected, "missing", Default::default())?;
            }
            _ => tally.matched += 1,
        }
        Ok(verdict)
    }

    pub fn different(&self, tally: &mut Tally, row: Row, columns: serde_json::Map<String, Value>) -> Result<()> {
        tally.different += 1;
        self.record(tally, row, "different", columns)
    }

    pub fn surplus(&self, tally: &mut Tally, row: Row, surplus: Surplus) -> Result<()> {
        let (count, kind) = match surplus {
            Surplus::Extra => (&mut tally.extra, "extra"),
            Surplus::Stale => (&mut tally.extra, "stale"),
            Surplus::Leftover => (&mut tally.leftovers, "leftover"),
            Surplus::PossibleLeftover => (&mut tally.possible_leftovers, "possible leftover"),
            Surplus::Unplaced => {
                tally.unplaced += 1;
                return Ok(());
            }
        };
        *count += 1;
        if matches!(surplus, Surplus::Extra | Surplus::Stale) {
            let time = row.timestamp()..row.timestamp().saturating_add(1);
            tally.extra_times = span_of(tally.extra_times.take().into_iter().chain([time]));
        }
        self.add_up(tally, 1, row);
        self.record(tally, row, kind, Default::default())
    }

    fn record(&self, tally: &mut Tally, row: Row, kind: &str, columns: serde_json::Map<String, Value>) -> Result<()> {
        let key = EscapedBytes(row.key.into());

        if tally.first.len() < DIFFERENCES_SHOWN {
            let names = if columns.is_empty() {
                String::new()
            } else {
                format!(" in {}", columns.keys().cloned().collect::<Vec<_>>().join(", "))
            };
            tally.first.push((key.clone(), format!("{key}: {kind}{names}")));
        }
        let table = &self.comparison.table.name;
        self.log.write(&json!({ "in": self.target, "table": table, "key": key, "kind": kind, "columns": columns }))
    }
}

fn decimals_of(job: &Job, table: usize) -> Vec<StoredColumn<'_>> {
    let mut columns = StoredColumn::all(job, table);
    columns.retain(|column| matches!(column.kind, ColumnType::Decimal { .. }));
    columns
}

impl Tally {
    /// It is of all of the job's table with this number.
    pub fn verdict(self, job: &Job, table: usize, searched: Searched) -> TableVerdict {
        let total = |(column, sums): (&StoredColumn, [Sum; 2])| {
            let [source, stored] = sums.map(|sum| sum.to_text(column.kind.digits().map_or(0, |(_, scale)| scale)));
            (column.name.to_owned(), ControlTotal { source, stored })
        };
        let (first_differences, totals) = (
            self.first.into_iter().map(|(_, text)| text).collect(),
            decimals_of(job, table).iter().zip(self.sums).map(total).collect(),
        );
        TableVerdict {
            name: job.tables[table].name.clone(),
            read: None,
            searched,
            matched: self.matched,
            missing: self.missing,
            different: self.different,
            unplaced: self.unplaced,
            leftovers: self.leftovers,
            possible_leftovers: self.possible_leftovers,
            kept: self.kept,
            repaired: self.repaired,
            cells_restamped: self.cells_restamped,
            extra: (searched != Searched::Nowhere || self.extra > 0).then_some(self.extra),
            extra_times: self.extra_times,
            key_digest: key_digest(self.key_sum),
            first_differences,
            totals,
        }
    }
}

pub(super) fn key_digest(key_sum: u128) -> String {
    format!("{key_sum:032x}")
}

/// From the first of these times to the last.
pub(super) fn span_of(times: impl Iterator<Item = Range<i64>>) -> Option<Range<i64>> {
    times.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
}

/// JSON has no number of 128 bits.
mod halves {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(number: &u128, serializer: S) -> Result<S::Ok, S::Error> {
        [(number >> 64) as u64, *number as u64].serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u128, D::Error> {
        <[u64; 2]>::deserialize(deserializer).map(|[high, low]| u128::from(high) << 64 | u128::from(low))
    }
}
