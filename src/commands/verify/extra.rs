//! Stored rows and index entries that the source does not have. Most belong to other partitions, and are no fault.

use hfile_format::{Cell, CellKind, Key};

use super::membership::{Membership, Share};
use super::tally::{Recorder, Surplus, Tally};
use super::{EarlierLoad, LiveOptions, Repair};
use crate::hbase::{Mutations, Query, StoredRow, TableClient};
use crate::job::{Job, Role};
use crate::mapping::{INDEX_SEPARATOR, StoredColumn, Template};
use crate::row::{Row, RowBuf};
use crate::stored::Comparison;
use crate::value::Zone;
use crate::{KeyTemplate, Result};

const BATCH: usize = 1000;

/// What all regions of one table share.
pub(super) struct Extras<'a> {
    table: &'a TableClient<'a>,
    recorder: &'a Recorder<'a>,
    /// The load whose rows are looked for; with none, any row of the job's share is.
    earlier: Option<&'a EarlierLoad>,
    /// By which an index's entries are read.
    entries: &'a Comparison<'a>,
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
        earlier: Option<&'a EarlierLoad>,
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
        let placed_by = earlier.map_or(job, |earlier| &earlier.job);
        let membership = (Membership::new(placed_by), Comparison::new(placed_by, 0));
        Self { table, recorder, earlier, entries, options, main, membership, index_key, zone: source.zone() }
    }

    /// `pending` holds those that wait for a lookup, until [`flush`](Self::flush).
    pub fn add(&self, tally: &mut Tally, pending: &mut Vec<RowBuf>, stored: Row) -> Result<()> {
        if self.is_main() && self.earlier.is_none() {
            return self.record(tally, stored, self.membership.0.share_of(stored));
        }
        pending.push(stored.into());
        if pending.len() < BATCH { Ok(()) } else { self.flush(tally, pending) }
    }

    pub fn flush(&self, tally: &mut Tally, pending: &mut Vec<RowBuf>) -> Result<()> {
        let rows = std::mem::take(pending);
        let Some(earlier) = self.earlier else { return self.check_entries(tally, &rows) };
        // A scan by time misses later markers and later values, so a Get says what is there now.
        let keys: Vec<&[u8]> = rows.iter().map(|row| &*row.key).collect();
        let is_of_load = |stored: &StoredRow| stored.cells().any(|cell| earlier.has_time(cell.key.timestamp));
        let mut stored = self.table.get(&keys, &Query::default())?.into_iter().flatten().filter(is_of_load);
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
        let surplus = match (if history.is_shared { share.max(Share::Unplaced) } else { share }, self.earlier) {
            (Share::Other, _) => return Ok(()),
            (Share::Ours, None) => Surplus::Extra,
            (Share::Unplaced, None) => Surplus::Unplaced,
            (Share::Ours, Some(_)) => Surplus::Leftover,
            (Share::Unplaced, Some(_)) if history.accepts_unplaced => Surplus::Unplaced,
            (Share::Unplaced, Some(_)) => Surplus::PossibleLeftover,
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
                _ => {
                    self.recorder.surplus(
                        tally,
                        entry,
                        if self.earlier.is_some() { Surplus::Leftover } else { Surplus::Stale },
                    )?;
                    stale.push(entry);
                }
            }
        }
        if self.options.repair == Repair::All {
            stale.sort_by_key(|entry| entry.key);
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
