//! Counts, control totals and the record of differences, for any part of a table.

use serde_json::{Value, json};

use super::{ControlTotal, TableVerdict};
use crate::Result;
use crate::build::Sum;
use crate::diff::{Comparison, KeyDigest, Verdict};
use crate::job::Job;
use crate::json_lines::JsonLines;
use crate::mapping::{Row, StoredColumn};
use crate::value::ColumnType;
use crate::words::Binary;

const DIFFERENCES_SHOWN: usize = 5;

/// What all tallies of one table in one place share.
pub(super) struct Ledger<'a> {
    pub comparison: Comparison<'a>,
    place: &'a str,
    log: &'a JsonLines,
    decimals: Vec<StoredColumn<'a>>,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    pub matched: u64,
    missing: u64,
    different: u64,
    extra: u64,
    pub repaired: u64,
    differing_keys: KeyDigest,
    first: Vec<(Binary, String)>,
    /// For each decimal column: in the source, and stored.
    pub sums: Vec<[Sum; 2]>,
}

impl Tally {
    pub fn merge(mut self, other: Self) -> Self {
        self.matched += other.matched;
        self.missing += other.missing;
        self.different += other.different;
        self.extra += other.extra;
        self.repaired += other.repaired;
        self.differing_keys.merge(other.differing_keys);
        self.first.extend(other.first);
        self.first.sort();
        self.first.truncate(DIFFERENCES_SHOWN);
        for (sums, more) in self.sums.iter_mut().zip(other.sums) {
            sums.iter_mut().zip(more).for_each(|(sum, more)| sum.merge(more));
        }
        self
    }
}

impl<'a> Ledger<'a> {
    pub fn new(job: &'a Job, table: usize, place: &'a str, log: &'a JsonLines) -> Self {
        let decimals = StoredColumn::all(job, table)
            .into_iter()
            .filter(|column| matches!(column.kind, ColumnType::Decimal { .. }));
        Self { comparison: Comparison::new(job, table), place, log, decimals: decimals.collect() }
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

    /// Holds a stored row against the source's, and records the outcome.
    pub fn compare(&self, tally: &mut Tally, expected: Row, stored: Option<Row>) -> Result<Verdict> {
        self.add_up(tally, 0, expected);
        stored.into_iter().for_each(|stored| self.add_up(tally, 1, stored));
        let verdict = self.comparison.verdict(expected, stored);
        match (&verdict, stored) {
            (Verdict::Different(cells) | Verdict::Incomplete(cells), Some(stored)) => {
                let value = |row: Row, at: usize| row.values().nth(at).flatten().map(|bytes| Binary(bytes.into()));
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

    pub fn extra(&self, tally: &mut Tally, row: Row, kind: &str) -> Result<()> {
        tally.extra += 1;
        self.add_up(tally, 1, row);
        self.record(tally, row, kind, Default::default())
    }

    fn record(&self, tally: &mut Tally, row: Row, kind: &str, columns: serde_json::Map<String, Value>) -> Result<()> {
        let key = Binary(row.key.into());
        tally.differing_keys.add(row.key);
        if tally.first.len() < DIFFERENCES_SHOWN {
            let names = if columns.is_empty() {
                String::new()
            } else {
                format!(" in {}", columns.keys().cloned().collect::<Vec<_>>().join(", "))
            };
            tally.first.push((key.clone(), format!("{key}: {kind}{names}")));
        }
        self.log.write(&json!({ "in": self.place, "table": self.comparison.table.name, "key": key, "kind": kind, "columns": columns }))
    }

    pub fn verdict(&self, tallies: impl IntoIterator<Item = Tally>) -> TableVerdict {
        let Tally { matched, missing, different, extra, repaired, differing_keys, first, sums } =
            tallies.into_iter().fold(self.tally(), Tally::merge);
        let total = |(column, sums): (&StoredColumn, [Sum; 2])| {
            let [source, stored] = sums.map(|sum| sum.to_text(column.kind.digits().map_or(0, |(_, scale)| scale)));
            (column.name.to_owned(), ControlTotal { source, stored })
        };
        let (first_differences, totals) =
            (first.into_iter().map(|(_, text)| text).collect(), self.decimals.iter().zip(sums).map(total).collect());
        TableVerdict {
            name: self.comparison.table.name.clone(),
            matched,
            missing,
            different,
            extra,
            repaired,
            differing_keys,
            first_differences,
            totals,
        }
    }
}
