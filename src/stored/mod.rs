//! What a table or a build holds, against what it should: missing, different, extra.

mod lookup;
mod markers;
mod reader;
mod repair;
mod rows;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;

pub(crate) use lookup::{Lookup, ScanLimit, TableScan};
pub(crate) use markers::RawRow;
pub use reader::{Read, ReadFrom, ReadOptions};
pub(crate) use reader::{TableReader, UnrelatedFiles};
pub(crate) use repair::{fill_in, needs_restamp, overwrite};
pub(crate) use rows::{StoredRows, WritableRows};

use crate::Result;
use crate::hbase::{Query, StoredRow};
use crate::job::{CellRule, CellValue, Day, Family, Job, Table};
use crate::row::{Row, RowBuf, RowStream};

/// How a stored row stands to the one that should be there. Timestamps do not count.
#[derive(Debug, PartialEq)]
pub(crate) enum Verdict {
    Missing,
    /// Every value is there.
    Equal,
    /// Only the date's column is lacking, as in a row that the application wrote.
    Same,
    /// Whole families are lacking and the others are the same, as when a load was cut short.
    Incomplete(Vec<usize>),
    /// With the positions of the cells that differ.
    Different(Vec<usize>),
}

impl Verdict {
    pub fn is_match(&self) -> bool {
        matches!(self, Self::Equal | Self::Same)
    }
}

/// The partition column that holds the date: `dt`, or else the only one whose directories are dates.
fn date_column(job: &Job) -> Option<&str> {
    let partition = &job.source.files.first()?.partition;
    let mut dated =
        partition.iter().filter(|(_, value)| value.as_ref().is_some_and(|value| value.parse::<Day>().is_ok()));
    let only = dated.next().filter(|_| dated.next().is_none());
    let (name, _) = partition.get_key_value("dt").or(only)?;
    job.source.columns.iter().any(|column| column.is_partition && column.name == *name).then_some(name)
}

/// Counts a set of keys and guards a stored list of them, in any order.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct KeyDigest {
    pub count: u64,
    /// Of 48 bits, which any reader of JSON keeps exact.
    sum: u64,
}

impl KeyDigest {
    pub(crate) fn add(&mut self, key: &[u8]) {
        self.merge(Self { count: 1, sum: xxhash_rust::xxh3::xxh3_64(key) });
    }

    pub(crate) fn merge(&mut self, other: Self) {
        *self = Self { count: self.count + other.count, sum: self.sum.wrapping_add(other.sum) % (1 << 48) };
    }
}

/// One table's cells, for comparing rows of it.
pub(crate) struct Comparison<'j> {
    pub table: &'j Table,
    pub cells: Vec<(&'j Family, &'j CellRule)>,
    /// For each cell, whether it holds the date's column.
    is_date: Vec<bool>,
}

impl<'j> Comparison<'j> {
    pub fn new(job: &'j Job, table: usize) -> Self {
        let (table, date) = (&job.tables[table], date_column(job));
        let is_date =
            |(_, rule): (_, &CellRule)| matches!(&rule.value, CellValue::Column(name) if Some(&**name) == date);
        Self { table, cells: table.cells().collect(), is_date: table.cells().map(is_date).collect() }
    }

    /// In an index entry, the key of its row.
    pub fn pointer<'r>(&self, entry: Row<'r>) -> Option<&'r [u8]> {
        entry.values().nth(self.cells.iter().position(|(_, rule)| matches!(rule.value, CellValue::KeyOf(_)))?)?
    }

    /// Whether `stored` has a value that writing `row` would replace or remove.
    pub fn would_overwrite(&self, row: Row, stored: Row) -> bool {
        row.values().zip(stored.values()).any(|(ours, theirs)| theirs.is_some() && theirs != ours)
    }

    pub fn query(&self) -> Query {
        Query { families: self.table.families.iter().map(|family| family.name.clone()).collect(), ..Query::default() }
    }

    pub fn cell_name(&self, position: usize) -> String {
        format!("{}:{}", self.cells[position].0.name, self.cells[position].1.qualifier)
    }

    /// What `table` holds under each of `keys`, by Gets.
    pub fn get(&self, table: &dyn StoredRows, keys: &[&[u8]]) -> Result<Vec<Option<RowBuf>>> {
        Ok(table.get(keys, &self.query())?.into_iter().map(|stored| Some(self.align(&stored?))).collect())
    }

    /// The mapped columns of a stored row. Its timestamp is the oldest of theirs.
    pub fn align(&self, stored: &StoredRow) -> RowBuf {
        let (mut cells, mut oldest) = (stored.cells().peekable(), i64::MAX);
        let value = |(family, rule): &(&Family, &CellRule)| {
            loop {
                let order = cells.peek()?.key.cmp_column(family.name.as_bytes(), rule.qualifier.as_bytes());
                let cell = cells.next_if(|_| order.is_le())?;
                if order.is_eq() {
                    oldest = oldest.min(cell.key.timestamp);
                    return Some(cell.value);
                }
            }
        };
        let values: Vec<Option<&[u8]>> = self.cells.iter().map(value).collect();
        RowBuf::new(stored.key(), oldest, &values)
    }

    pub fn verdict(&self, expected: Row, stored: Option<Row>) -> Verdict {
        // A row of nothing but delete markers is right by being absent.
        let Some(stored) = stored else {
            return if expected.values().any(|value| value.is_some()) { Verdict::Missing } else { Verdict::Equal };
        };
        if expected.has_values_of(stored) {
            return Verdict::Equal;
        }
        let values: Vec<_> = expected.values().zip(stored.values()).collect();
        let differs = |&at: &usize| values[at].0 != values[at].1 && !(self.is_date[at] && values[at].1.is_none());
        let differing: Vec<usize> = (0..values.len()).filter(differs).collect();
        let stored_families: Vec<&str> =
            (0..values.len()).filter(|&at| values[at].1.is_some()).map(|at| self.cells[at].0.name.as_str()).collect();
        match differing {
            none if none.is_empty() => Verdict::Same,
            some if !stored_families.is_empty()
                && some.iter().all(|&at| !stored_families.contains(&self.cells[at].0.name.as_str())) =>
            {
                Verdict::Incomplete(some)
            }
            some => Verdict::Different(some),
        }
    }
}

/// Walks two streams in key order, and visits each key with its row from either side or both.
pub(crate) fn zip_streams(
    expected: &mut dyn RowStream,
    found: &mut dyn RowStream,
    mut visit: impl FnMut(Option<Row>, Option<Row>) -> Result<()>,
) -> Result<()> {
    // Last first.
    let (mut pending, mut has_more): (Vec<RowBuf>, _) = (Vec::new(), true);
    let mut refill = |pending: &mut Vec<RowBuf>| -> Result<()> {
        while pending.is_empty() && has_more {
            let batch = found.next_batch()?;
            has_more = batch.is_some();
            pending.extend(batch.into_iter().flatten().rev().map(RowBuf::from));
        }
        Ok(())
    };
    while let Some(rows) = expected.next_batch()? {
        let mut rows = rows.into_iter().peekable();
        while let Some(&row) = rows.peek() {
            refill(&mut pending)?;
            let order = pending.last().map_or(Ordering::Less, |other| row.key.cmp(&other.key));
            let other = pending.pop_if(|_| order.is_ge());
            visit(rows.next_if(|_| order.is_le()), other.as_ref().map(RowBuf::row))?;
        }
    }
    loop {
        refill(&mut pending)?;
        let Some(extra) = pending.pop() else { return Ok(()) };
        visit(None, Some(extra.row()))?;
    }
}
