//! Makes a table show given rows, whatever it shows now.

use hfile_format::Cell;

use super::{Comparison, Verdict};
use crate::Result;
use crate::hbase::{Mutations, Query, TableClient};
use crate::mapping::{Layout, Row, RowBuf};
use crate::regions::KeyRange;
use crate::words::Binary;

/// The same cells that a build writes.
pub(crate) fn mutations_of<'r>(layouts: &[Layout], rows: impl IntoIterator<Item = Row<'r>>) -> Mutations {
    let mut mutations = Mutations::default();
    for row in rows {
        mutations.add(layouts.iter().flat_map(|layout| {
            layout.cells(row).map(|cell| Cell::new(cell.key(row.key, layout.family.as_bytes()), cell.value))
        }));
    }
    mutations
}

/// Writes `rows`, which are in key order, until a Get returns each. They are stamped with their own time,
/// then with the present, and last just above whatever still hides them.
///
/// A row that would overwrite a value in one of the `protected` tables is left out. Gives how many were not.
pub(crate) fn repair(
    table: &TableClient,
    comparison: &Comparison,
    mut rows: Vec<RowBuf>,
    protected: &[TableClient],
) -> Result<u64> {
    let (layouts, mut repaired) = (Layout::of(comparison.table, true), 0);
    let keep_if = |rows: &mut Vec<RowBuf>, table: &TableClient, is_kept: &dyn Fn(Row, Option<Row>) -> bool| {
        let keys: Vec<&[u8]> = rows.iter().map(|row| row.key.as_slice()).collect();
        let mut stored = comparison.get(table, &keys)?.into_iter();
        let dropped = rows.extract_if(.., |row| !is_kept(row.row(), stored.next().flatten().as_ref().map(RowBuf::row)));
        Ok::<_, crate::Error>(dropped.count() as u64)
    };
    for attempt in 0..3 {
        for other in protected {
            keep_if(&mut rows, other, &|row, stored| {
                !stored.is_some_and(|stored| comparison.would_overwrite(row, stored))
            })?;
        }
        for row in &mut rows {
            let timestamp = match attempt {
                0 => continue,
                1 => jiff::Timestamp::now().as_millisecond(),
                _ => {
                    let stored = table.scan(
                        &mut Some(KeyRange::of_row(&row.key)),
                        &Query { is_raw: true, ..comparison.query() },
                        1,
                    )?;
                    stored
                        .iter()
                        .flat_map(|stored| stored.cells())
                        .map(|cell| cell.key.timestamp)
                        .max()
                        .unwrap_or(0)
                        .saturating_add(1)
                }
            };
            *row = RowBuf::new(&row.key, timestamp.min(i64::MAX - 1), row.row().values());
        }
        table.mutate(&mutations_of(&layouts, rows.iter().map(RowBuf::row)))?;
        repaired += keep_if(&mut rows, table, &|row, stored| comparison.verdict(row, stored) != Verdict::Equal)?;
    }
    let Some(stubborn) = rows.pop() else { return Ok(repaired) };
    let problem = format!(
        "the row {} still reads otherwise after it was written; is something else writing it?",
        Binary(stubborn.key)
    );
    Err(table.cluster.error(format_args!("repair {}", table.name), problem))
}
