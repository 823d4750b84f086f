//! Writes rows by Puts, cell by cell, and reads them back. No clock has a say in their timestamps.

use hfile_format::{Cell, CellKind, Key};

use super::markers::{RawRow, differing_cells};
use super::{Comparison, StoredRows, WritableRows};
use crate::hbase::Mutations;
use crate::row::{Row, RowBuf};
use crate::{Error, EscapedBytes, Result};

/// Something else may write a row meanwhile, or a marker uncover an older value.
const ATTEMPTS: usize = 3;

/// A row that the table does not show as it should be.
struct UnmatchedRow {
    row: RowBuf,
    stored: Option<RowBuf>,
    raw: RawRow,
}

impl UnmatchedRow {
    fn rows(&self) -> (Row<'_>, Option<Row<'_>>) {
        (self.row.row(), self.stored.as_ref().map(RowBuf::row))
    }
}

impl Comparison<'_> {
    fn unmatched(&self, table: &dyn StoredRows, rows: Vec<RowBuf>) -> Result<Vec<UnmatchedRow>> {
        let stored = self.get(table, &rows.iter().map(|row| &*row.key).collect::<Vec<_>>())?;
        let mut left: Vec<_> = rows.into_iter().zip(stored).collect();
        left.retain(|(row, stored)| !self.verdict(row.row(), stored.as_ref().map(RowBuf::row)).is_match());
        let raw = self.get_raw(table, &left.iter().map(|(row, _)| &*row.key).collect::<Vec<_>>())?;
        Ok(left.into_iter().zip(raw).map(|((row, stored), raw)| UnmatchedRow { row, stored, raw }).collect())
    }

    /// A NULL becomes a marker.
    fn cell<'a>(&'a self, key: &'a [u8], at: usize, timestamp: i64, value: Option<&'a [u8]>) -> Cell<'a> {
        let (family, rule) = self.cells[at];
        let kind = if value.is_some() { CellKind::Put } else { CellKind::DeleteColumn };
        let column = Key::first_on_column(key, family.name.as_bytes(), rule.qualifier.as_bytes());
        Cell::new(Key { timestamp, kind, ..column }, value.unwrap_or_default())
    }
}

/// Adds the values that `table` lacks, with the rows' own timestamps. `rows` are in key order.
///
/// A row is left alone if it has another value or was deleted in any of the `protected` tables, to which a Put
/// may be replicated. Gives the keys of the rows that still do not match.
pub(crate) fn fill_in(
    table: &dyn WritableRows,
    comparison: &Comparison,
    mut rows: Vec<RowBuf>,
    protected: &[impl StoredRows],
) -> Result<Vec<EscapedBytes>> {
    let mut standing = Vec::new();
    for other in protected {
        for found in comparison.unmatched(other, rows.clone())? {
            let (row, stored) = found.rows();
            if found.raw.is_deleted(row, stored) || stored.is_some_and(|stored| comparison.would_overwrite(row, stored))
            {
                standing.push(EscapedBytes(found.row.key));
            }
        }
        standing.sort();
        rows.retain(|row| standing.binary_search_by(|key| key.0.cmp(&row.key)).is_err());
    }
    let (lacking, mut mutations) = (comparison.unmatched(table, rows)?, Mutations::default());
    for (row, stored) in lacking.iter().map(UnmatchedRow::rows) {
        let cells = differing_cells(row, stored).filter(|(_, _, theirs)| theirs.is_none());
        mutations.add(cells.map(|(at, value, _)| comparison.cell(row.key, at, row.timestamp(), value)));
    }
    table.mutate(&mutations)?;
    let left = comparison.unmatched(table, lacking.into_iter().map(|found| found.row).collect())?;
    standing.extend(left.into_iter().map(|found| EscapedBytes(found.row.key)));
    Ok(standing)
}

/// Makes `table` show `rows`, which are in key order. A cell that something newer hides is stamped just above that,
/// if it `may_restamp`. Gives how many were.
pub(crate) fn overwrite(
    table: &dyn WritableRows,
    comparison: &Comparison,
    rows: Vec<RowBuf>,
    may_restamp: bool,
) -> Result<u64> {
    let (mut left, mut restamped) = (comparison.unmatched(table, rows)?, 0);
    for _ in 0..ATTEMPTS {
        let mut mutations = Mutations::default();
        for found in &left {
            let (row, stored) = found.rows();
            if !may_restamp && found.raw.hides(row, stored) {
                return Err(needs_restamp(table, row.key));
            }
            mutations.add(differing_cells(row, stored).map(|(at, value, _)| {
                let timestamp = found.raw.winning_timestamp(at, row.timestamp(), value.is_none());
                restamped += u64::from(timestamp > row.timestamp());
                comparison.cell(row.key, at, timestamp, value)
            }));
        }
        table.mutate(&mutations)?;
        left = comparison.unmatched(table, left.into_iter().map(|found| found.row).collect())?;
    }
    let Some(stubborn) = left.pop() else { return Ok(restamped) };
    let problem = format!(
        "the row {} still reads otherwise after it was written; is something else writing it?",
        EscapedBytes(stubborn.row.key)
    );
    Err(Error::io(format_args!("repair {}", table.label()), std::io::Error::other(problem)))
}

pub(crate) fn needs_restamp(table: &dyn StoredRows, key: &[u8]) -> Error {
    let problem = format!(
        "the row {} has a value or a delete marker that is newer than the job's timestamp. \
        To beat such cells with a higher timestamp, add --restamp; to leave them, use --on-existing keep",
        EscapedBytes(key.into())
    );
    Error::export(table.label(), problem)
}
