//! Stored rows and index entries that the source does not have. Most belong to other partitions, and are no fault.

use std::ops::Range;

use hfile_format::{Cell, CellKind, Key};

use super::membership::{Membership, Share};
use super::tally::{Recorder, Surplus, Tally};
use super::{EarlierLoad, LiveOptions, Repair};
use crate::hbase::{Mutations, Query, StoredRow, TableClient};
use crate::job::{Job, Role};
use crate::mapping::{INDEX_SEPARATOR, StoredColumn, Template};
use crate::row::{Row, RowBuf};
use crate::stored::{Comparison, StoredRows};
use crate::value::Zone;
use crate::{KeyTemplate, Result};

const BATCH: usize = 1000;

/// Which of the rows that the source does not have are looked at.
#[derive(Clone, Copy)]
pub(super) enum Search<'a> {
    WholeTable,
    /// Those with the job's own timestamps.
    Date,
    /// Those with the timestamps of a load that the job corrects.
    Earlier(&'a EarlierLoad),
}

/// One region's rows that wait for a lookup, until [`Extras::flush`].
#[derive(Default)]
pub(super) struct Candidates<'a> {
    rows: Vec<RowBuf>,
    /// If they come from a scan by time: its times, and all that the table holds.
    scanned: Option<(&'a [Range<i64>], &'a dyn StoredRows)>,
}

impl<'a> Candidates<'a> {
    pub fn scanned_by_time(times: &'a [Range<i64>], table: &'a dyn StoredRows) -> Self {
        Self { rows: Vec::new(), scanned: Some((times, table)) }
    }
}

/// What all regions of one table share.
pub(super) struct Extras<'a> {
    table: &'a TableClient<'a>,
    recorder: &'a Recorder<'a>,
    search: Search<'a>,
    /// By which an index's entries are read.
    pub entries: &'a Comparison<'a>,
    options: &'a LiveOptions,
    /// The main table, for looking up the rows that index entries point to.
    main: (TableClient<'a>, Comparison<'a>),
    /// By the job whose rows are looked for.
    membership: (Membership<'a>, Comparison<'a>),
    /// An index's key and the stored columns that it comes from, if all of them are stored.
    index_key: Option<(KeyTemplate, Vec<StoredColumn<'a>>)>,
    zone: Zone,
}

impl<'a> Extras<'a> {
    pub fn new(
        job: &'a Job,
        search: Search<'a>,
        table: &'a TableClient<'a>,
        recorder: &'a Recorder<'a>,
        entries: &'a Comparison<'a>,
        options: &'a LiveOptions,
    ) -> Self {
        let (source, stored, rowkey) = (&job.source, StoredColumn::all(job, 0), &recorder.comparison.table.rowkey);
        let names = Template::parse(rowkey).map_or(Vec::new(), |template| template.columns());
        let columns: Option<Vec<StoredColumn>> =
            names.iter().map(|name| stored.iter().find(|column| column.name == name).cloned()).collect();
        let types = source.columns.iter().map(|column| (column.name.clone(), column.kind));
        let index_key = KeyTemplate::new(rowkey, types, source.options.clone()).ok().zip(columns);
        let main = (table.cluster.table(&job.tables[0].name), Comparison::new(job, 0));
        let placed_by = if let Search::Earlier(earlier) = search { &earlier.job } else { job };
        let membership = (Membership::new(placed_by), Comparison::new(placed_by, 0));
        Self { table, recorder, search, entries, options, main, membership, index_key, zone: source.zone() }
    }

    pub fn add(&self, tally: &mut Tally, candidates: &mut Candidates, stored: Row) -> Result<()> {
        if self.is_main() && candidates.scanned.is_none() {
            return self.record(tally, stored, self.membership.0.share_of(stored));
        }
        candidates.rows.push(stored.into());
        if candidates.rows.len() < BATCH { Ok(()) } else { self.flush(tally, candidates) }
    }

    pub fn flush(&self, tally: &mut Tally, candidates: &mut Candidates) -> Result<()> {
        let rows = std::mem::take(&mut candidates.rows);
        let Some((times, table)) = candidates.scanned else { return self.check_entries(tally, &rows) };
        // A scan by time misses later markers and later values, so a Get says what is there now.
        let keys: Vec<&[u8]> = rows.iter().map(|row| &*row.key).collect();
        let has_time = |cell: Cell| times.iter().any(|times| times.contains(&cell.key.timestamp));
        // An earlier job may have had other families.
        let query = if let Search::Date = self.search { self.entries.query() } else { Query::default() };
        let mut stored = table.get(&keys, &query)?.into_iter().flatten().filter(|row| row.cells().any(has_time));
        if self.is_main() {
            stored.try_for_each(|stored| {
                self.record(tally, self.recorder.comparison.align(&stored).row(), self.share_of(&stored))
            })
        } else {
            self.check_entries(tally, &stored.map(|entry| self.entries.align(&entry)).collect::<Vec<_>>())
        }
    }

    fn is_main(&self) -> bool {
        self.recorder.comparison.table.role == Role::Main
    }

    fn share_of(&self, stored: &StoredRow) -> Share {
        self.membership.0.share_of(self.membership.1.align(stored).row())
    }

    fn record(&self, tally: &mut Tally, row: Row, share: Share) -> Result<()> {
        let history = &self.options.history;
        let is_unsure = history.is_shared || (matches!(self.search, Search::Date) && !self.membership.0.has_criteria());
        let surplus = match (if is_unsure { share.max(Share::Unplaced) } else { share }, self.search) {
            (Share::Other, _) => return Ok(()),
            (Share::Ours, Search::Earlier(_)) => Surplus::Leftover,
            (Share::Ours, _) => Surplus::Extra,
            (Share::Unplaced, Search::Earlier(_)) if !history.accepts_unplaced => Surplus::PossibleLeftover,
            (Share::Unplaced, _) => Surplus::Unplaced,
        };
        self.recorder.surplus(tally, row, surplus)
    }

    /// An entry is stale if its row is gone, or now has another key in the index.
    fn check_entries(&self, tally: &mut Tally, entries: &[RowBuf]) -> Result<()> {
        let comparison = self.entries;
        let mut pointing: Vec<(&[u8], Row)> =
            entries.iter().filter_map(|entry| Some((comparison.pointer(entry.row())?, entry.row()))).collect();
        pointing.retain(|(key, _)| (1..=hfile_format::MAX_ROW_LEN).contains(&key.len()));
        pointing.sort_by_key(|(key, _)| *key);
        let rows = self.main.0.get(&pointing.iter().map(|(key, _)| *key).collect::<Vec<_>>(), &Query::default())?;

        let mut stale = Vec::new();
        for ((_, entry), row) in pointing.into_iter().zip(rows) {
            match row.map(|row| (self.key_in_index(self.main.1.align(&row).row()), row)) {
                Some((Some(key), _)) if key == entry.key => {}
                Some((None, row)) => self.record(tally, entry, self.share_of(&row).max(Share::Unplaced))?,
                _ => stale.push(entry),
            }
        }
        // The rows are as of now, and the entries may be a snapshot's. The application may have changed both since.
        stale.sort_by_key(|entry| entry.key);
        let mut now = comparison.get(self.table, &Vec::from_iter(stale.iter().map(|entry| entry.key)))?.into_iter();
        stale.retain(|entry| now.next().flatten().is_some_and(|now| now.row() == *entry));
        let surplus = if let Search::Earlier(_) = self.search { Surplus::Leftover } else { Surplus::Stale };
        stale.iter().try_for_each(|&entry| self.recorder.surplus(tally, entry, surplus))?;
        if self.options.repair == Repair::All {
            tally.repaired += self.delete(&stale)?;
        }
        Ok(())
    }

    /// `None` unless the stored row determines it, so that no entry is called stale on a guess.
    fn key_in_index(&self, row: Row) -> Option<Vec<u8>> {
        let (template, columns) = self.index_key.as_ref()?;
        let texts = columns.iter().map(|column| column.as_typed(row, &self.zone)).collect::<Option<Vec<_>>>()?;
        let values: Vec<(&str, &str)> =
            columns.iter().map(|column| column.name).zip(texts.iter().map(String::as_str)).collect();
        let mut key = template.key(&values).ok()?;
        if self.recorder.comparison.table.role == Role::Index {
            key.push(INDEX_SEPARATOR);
            key.extend(row.key);
        }
        Some(key)
    }

    /// Gives how many a Get then no longer finds.
    fn delete(&self, entries: &[Row]) -> Result<u64> {
        let (comparison, mut deletes) = (self.entries, Mutations::default());
        let (keys, family): (Vec<&[u8]>, _) =
            (entries.iter().map(|entry| entry.key).collect(), &comparison.table.families[0].name);
        for (entry, stored) in entries.iter().zip(self.table.get(&keys, &comparison.query())?) {
            // Only the entry that was judged, and only up to its own time, so that one written meanwhile stays.
            let stored = stored.filter(|stored| comparison.align(stored).row() == *entry);
            let Some(timestamp) = stored.and_then(|stored| stored.cells().map(|cell| cell.key.timestamp).max()) else {
                continue;
            };
            let marker = Key {
                timestamp,
                kind: CellKind::DeleteFamily,
                ..Key::first_on_column(entry.key, family.as_bytes(), b"")
            };
            deletes.add([Cell::new(marker, b"")].into_iter());
        }
        self.table.mutate(&deletes)?;
        Ok(self.table.get(&keys, &comparison.query())?.iter().filter(|stored| stored.is_none()).count() as u64)
    }
}
