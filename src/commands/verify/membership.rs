//! Whether a stored row belongs to a job's share of its table, by its stored partition columns and the predicate.

use std::collections::HashSet;

use crate::job::Job;
use crate::mapping::StoredColumn;
use crate::row::Row;
use crate::source::Filter;
use crate::value::{Column, RowFaults, Zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Share {
    Ours,
    /// What would tell is not stored.
    Unplaced,
    /// It is of another partition, or fails the predicate.
    Other,
}

/// As a text cell has it; `None` is NULL.
type Text = Option<Vec<u8>>;

pub(super) struct Membership<'j> {
    job: &'j Job,
    zone: Zone,
    stored: Vec<StoredColumn<'j>>,
    /// The partition columns that are stored, each with the values that the export has.
    partition_columns: Vec<(StoredColumn<'j>, HashSet<Text>)>,
    /// The combinations of those values.
    partitions: HashSet<Vec<Text>>,
    filter: Option<Filter>,
    /// Whether those are all that chose the job's rows.
    is_complete: bool,
}

impl<'j> Membership<'j> {
    pub fn new(job: &'j Job) -> Self {
        let (source, zone, stored) = (&job.source, job.source.zone(), StoredColumn::all(job, 0));
        let dirs: HashSet<_> = source.files.iter().map(|file| &file.partition).collect();
        let names: HashSet<&str> = dirs.iter().flat_map(|dir| dir.keys()).map(String::as_str).collect();
        let columns: Vec<&StoredColumn> = stored.iter().filter(|column| names.contains(column.name)).collect();
        let text = |column: &StoredColumn, dir: Option<&Option<String>>| {
            Some(Column::parse(column.kind, 1, dir?.as_ref()?, &zone)?.to_text(&zone).bytes(0)?.to_vec())
        };
        let partitions: HashSet<Vec<Text>> =
            dirs.iter().map(|dir| columns.iter().map(|column| text(column, dir.get(column.name))).collect()).collect();
        let values = |at: usize| partitions.iter().map(|partition| partition[at].clone()).collect();
        let partition_columns =
            columns.iter().enumerate().map(|(at, column)| ((*column).clone(), values(at))).collect();

        // A date may also be in a directory's plain name, or a file's.
        let shows_date = |date: String| {
            let in_filter = |sql: &String| {
                sql.contains(&date)
                    || crate::vars::var_names(sql).any(|name| source.options.vars.get(&name) == Some(&date))
            };
            dirs.iter().flat_map(|dir| dir.values()).any(|value| value.as_ref() == Some(&date))
                || source.options.filter.as_ref().is_some_and(in_filter)
        };
        let filter = Filter::for_rows(source).ok();
        let is_complete = !dirs.is_empty()
            && filter.is_some()
            && columns.len() == names.len()
            && (job.dates.is_empty() || job.dates.iter().any(|date| shows_date(date.to_string())));
        Self { job, zone, partition_columns, partitions, filter: filter.flatten(), is_complete, stored }
    }

    /// Whether anything chooses the job's rows. If not, other jobs' rows in the table look like its own.
    pub fn has_criteria(&self) -> bool {
        !self.partition_columns.is_empty() || self.filter.is_some()
    }

    /// `row` has the job's cells.
    pub fn share_of(&self, row: Row) -> Share {
        let by_partition = self.by_partition(row);
        if by_partition == Share::Other {
            return by_partition;
        }
        let at_best = if self.is_complete { Share::Ours } else { Share::Unplaced };
        by_partition.max(at_best).max(self.filter.as_ref().map_or(Share::Ours, |filter| self.by_predicate(filter, row)))
    }

    fn by_partition(&self, row: Row) -> Share {
        let texts: Vec<Text> = self.partition_columns.iter().map(|(column, _)| column.text(row)).collect();
        if self.partition_columns.iter().zip(&texts).any(|((_, ours), text)| text.is_some() && !ours.contains(text)) {
            Share::Other
        } else if texts.contains(&None) {
            // The application may have left it out.
            Share::Unplaced
        } else if self.partitions.contains(&texts) {
            Share::Ours
        } else {
            Share::Other
        }
    }

    fn by_predicate(&self, filter: &Filter, row: Row) -> Share {
        let mut columns: Vec<Column> =
            self.job.source.columns.iter().map(|column| Column::all_null(column.kind, 0)).collect();
        for &at in &filter.columns {
            let of_source = &self.job.source.columns[at];
            let value = |stored: &StoredColumn| match stored.is_null(row) && !of_source.is_partition {
                true => Some(Column::all_null(stored.kind, 1)),
                false => stored.value(row, &self.zone),
            };
            let Some(value) = self.stored.iter().find(|stored| stored.name == of_source.name).and_then(value) else {
                return Share::Unplaced;
            };
            columns[at] = value;
        }
        let mut faults = RowFaults::default();
        match filter.matches(&columns, 1, &mut faults)[0] {
            _ if !faults.is_empty() => Share::Unplaced,
            true => Share::Ours,
            false => Share::Other,
        }
    }
}
