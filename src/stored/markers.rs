//! What a table holds under a key beyond what a Get shows: delete markers, and the timestamp of each column.

use hfile_format::CellKind;

use super::{Comparison, StoredRows};
use crate::Result;
use crate::hbase::{Query, StoredRow};
use crate::row::Row;

/// The newest timestamps that bear on one column.
#[derive(Clone, Copy, Default)]
struct Newest {
    value: Option<i64>,
    /// Of any kind, on the column or its family.
    marker: Option<i64>,
}

/// An entry for each of a table's cells; none if nothing at all is stored under the key.
#[derive(Default)]
pub(crate) struct RawRow(Vec<Newest>);

impl RawRow {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether somebody has deleted a value that `row` would bring back. The marker's time does not count:
    /// whichever is newer, the application has said that it does not want the row.
    pub fn is_deleted(&self, row: Row, stored: Option<Row>) -> bool {
        differing_cells(row, stored).any(|(at, ours, theirs)| {
            ours.is_some() && theirs.is_none() && self.0.get(at).is_some_and(|newest| newest.marker.is_some())
        })
    }

    /// The lowest timestamp from `ours` on at which a value, or a marker for a NULL, wins in the cell `at`.
    /// Of two values with one timestamp the later write wins, and a marker beats both.
    pub fn winning_timestamp(&self, at: usize, ours: i64, is_null: bool) -> i64 {
        let Newest { value, marker } = self.0.get(at).copied().unwrap_or_default();
        let above = |time: i64| time.saturating_add(1);
        let needed = if is_null { value } else { value.filter(|time| *time > ours).max(marker).map(above) };
        // The server reads the greatest number as "now".
        needed.map_or(ours, |needed| needed.clamp(ours, i64::MAX - 1))
    }

    /// Whether `row` would show only with a higher timestamp than its own.
    pub fn hides(&self, row: Row, stored: Option<Row>) -> bool {
        let ours = row.timestamp();
        differing_cells(row, stored).any(|(at, value, _)| self.winning_timestamp(at, ours, value.is_none()) > ours)
    }
}

type Value<'r> = Option<&'r [u8]>;

/// Each with its position, its value in `row`, and the stored one.
pub(super) fn differing_cells<'r>(
    row: Row<'r>,
    stored: Option<Row<'r>>,
) -> impl Iterator<Item = (usize, Value<'r>, Value<'r>)> {
    let theirs = stored.into_iter().flat_map(Row::values).chain(std::iter::repeat(None));
    row.values().zip(theirs).enumerate().filter(|(_, (a, b))| a != b).map(|(at, (ours, theirs))| (at, ours, theirs))
}

impl Comparison<'_> {
    pub fn raw_query(&self) -> Query {
        Query { is_raw: true, ..self.query() }
    }

    pub fn get_raw(&self, table: &dyn StoredRows, keys: &[&[u8]]) -> Result<Vec<RawRow>> {
        let rows = table.get(keys, &self.raw_query())?;
        Ok(rows
            .iter()
            .map(|stored| stored.as_ref().map_or_else(RawRow::default, |stored| self.raw_row(stored)))
            .collect())
    }

    fn raw_row(&self, stored: &StoredRow) -> RawRow {
        let mut columns = vec![Newest::default(); self.cells.len()];
        for key in stored.cells().map(|cell| cell.key) {
            let is_of_family = matches!(key.kind, CellKind::DeleteFamily | CellKind::DeleteFamilyVersion);
            let name = |(family, rule): &(&'_ crate::job::Family, &'_ crate::job::CellRule)| {
                let by_family = family.name.as_bytes().cmp(key.family);
                if is_of_family { by_family } else { by_family.then(rule.qualifier.as_bytes().cmp(key.qualifier)) }
            };
            let covered = self.cells.partition_point(|cell| name(cell).is_lt())
                ..self.cells.partition_point(|cell| name(cell).is_le());
            for newest in &mut columns[covered] {
                let time = if key.kind == CellKind::Put { &mut newest.value } else { &mut newest.marker };
                *time = (*time).max(Some(key.timestamp));
            }
        }
        RawRow(columns)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_is_stamped_no_higher_than_it_takes_to_win() {
        let winning = |value, marker, is_null| RawRow(vec![Newest { value, marker }]).winning_timestamp(0, 10, is_null);
        let values = [(Some(9), Some(9)), (Some(10), None), (Some(11), None), (None, Some(10)), (Some(20), Some(30))];
        assert_eq!(values.map(|(value, marker)| winning(value, marker, false)), [10, 10, 12, 11, 31]);
        assert_eq!(values.map(|(value, marker)| winning(value, marker, true)), [10, 10, 11, 10, 20]);
    }
}
