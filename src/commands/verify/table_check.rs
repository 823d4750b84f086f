//! One live table against the sorted source, a region at a time, and its repair.

use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::date_files::{DateFiles, JobTimes};
use super::extra::{Candidates, Extras, Search};
use super::tally::{Recorder, Tally, key_digest, span_of};
use super::{LiveOptions, Repair, Searched, TableVerdict};
use crate::build::SortedRows;
use crate::hbase::{FileId, TableClient, TableLock};
use crate::job::Job;
use crate::row::{Row, RowBuf, RowStream};
use crate::stored::{
    Comparison, Lookup, ReadFrom, StoredRows, TableReader, TableScan, UnrelatedFiles, Verdict, fill_in, overwrite,
    zip_streams,
};

use crate::regions::KeyRange;
use crate::{Error, EscapedBytes, Progress, Result, Silent, in_parallel, lock};

const REPAIR_BATCH: usize = 1000;
const MAX_UNMATCHED: usize = 1_000_000;

/// The keys of the main table's rows that still differ after their repair, and so must get no index entry.
pub(super) enum Unmatched {
    Keys(HashSet<EscapedBytes>),
    /// Not all rows were checked, or too many differ.
    Unknown,
}

impl Default for Unmatched {
    fn default() -> Self {
        Self::Keys(HashSet::new())
    }
}

impl Unmatched {
    fn extend(&mut self, more: impl IntoIterator<Item = EscapedBytes>) {
        if let Self::Keys(keys) = self {
            keys.extend(more);
            if keys.len() > MAX_UNMATCHED {
                *self = Self::Unknown;
            }
        }
    }

    fn may_contain(&self, key: &[u8]) -> bool {
        !matches!(self, Self::Keys(keys) if !keys.contains(key))
    }
}

pub(super) struct TableCheck<'a> {
    pub job: &'a Job,
    pub number: usize,
    pub sorted: &'a SortedRows<'a>,
    pub reader: TableReader<'a>,
    /// The table on every cluster, since Puts may be replicated.
    pub on_all_clusters: Vec<TableClient<'a>>,
    pub recorder: Recorder<'a>,
    pub kept: Option<&'a BTreeSet<EscapedBytes>>,
    pub unrelated_files: Option<&'a UnrelatedFiles>,
    pub unmatched: &'a Mutex<Unmatched>,
    pub locks: &'a [TableLock<'a>],
    pub regions_at_once: usize,
    pub reply_bytes: usize,
    pub options: &'a LiveOptions,
    pub progress: &'a dyn Progress,
}

/// What the lookups of the source's rows gave in one region.
struct RegionOutcome {
    tally: Tally,
    /// How many of the source's rows it took, duplicates included.
    records: u64,
    /// None, unless all of them were looked up in files.
    date_files: DateFiles,
}

/// What the check of some regions of one table gave. It is part of the tasks' stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Findings {
    tally: Tally,
    /// How many of the source's rows it took, duplicates included.
    records: u64,
    searched: Searched,
    read: ReadFrom,
}

impl Findings {
    /// Fails unless the `parts` together have taken all of the table's `records`.
    pub fn verdict(
        parts: impl IntoIterator<Item = Self>,
        job: &Job,
        table: usize,
        records: u64,
    ) -> Result<TableVerdict> {
        let merged = parts.into_iter().reduce(|a, b| Self {
            tally: a.tally.merge(b.tally),
            records: a.records + b.records,
            searched: if a.searched == b.searched { a.searched } else { Searched::Nowhere },
            read: a.read,
        });
        let Some(Self { tally, searched, read, .. }) = merged.filter(|merged| merged.records == records) else {
            let problem = "the sort did not give back as many rows as it was given. This is a bug in hfilegen";
            return Err(Error::export(&job.tables[table].name, problem));
        };
        Ok(TableVerdict { read: Some(read), ..tally.verdict(job, table, searched) })
    }
}

impl TableCheck<'_> {
    /// `width` is how many of the regions the table lets be read at once.
    pub fn run(&self, regions: &[KeyRange], width: usize) -> Result<Findings> {
        let width = width.min(self.regions_at_once).min(self.sorted.max_ranges_at_once());
        let extras = self.options.whole_table.then(|| self.extras(Search::WholeTable, &self.recorder.comparison));
        let outcomes = in_parallel(regions, width, |range| self.check_region(range, extras.as_ref()))?;
        let records = outcomes.iter().map(|outcome| outcome.records).sum();
        let (tallies, date_files): (Vec<Tally>, Vec<_>) =
            outcomes.into_iter().map(|it| (it.tally, it.date_files)).unzip();
        let mut tally = tallies.into_iter().fold(self.recorder.tally(), Tally::merge);
        let mut searched = if self.options.whole_table { Searched::WholeTable } else { Searched::Nowhere };

        if self.options.sample.is_none() {
            // A search has two readers of each region.
            let width = width.div_ceil(2);
            tally = self.add_leftovers(tally, regions, width)?;
            // After leftovers, it would count the same rows again.
            if !self.options.whole_table && tally.surplus() == 0 {
                tally = tally.merge(self.search_date_files(regions, &date_files, width)?);
                searched = if date_files.iter().all(|files| files.are_apart) { Searched::DateFiles } else { searched };
            }
        }
        Ok(Findings { tally, records, searched, read: self.reader.source() })
    }

    fn add_leftovers(&self, mut tally: Tally, regions: &[KeyRange], width: usize) -> Result<Tally> {
        let (keys, name) = (key_digest(tally.key_sum), self.reader.table());
        for earlier in &self.options.history.earlier {
            // Another search would count the same rows again.
            let is_needless = (tally.surplus() > 0 && self.options.repair < Repair::All)
                || earlier.key_digests.get(&name.to_string()) == Some(&keys);
            // The main table's rows may have had other families, and an empty export gives no cells to go by.
            let has_cells = self.number > 0 && !self.job.source.files.is_empty();
            let in_earlier = earlier.job.tables.iter().position(|table| table.name == *name);
            let (job, number) =
                in_earlier.filter(|_| !has_cells).map_or((self.job, self.number), |number| (&earlier.job, number));
            if !is_needless {
                let comparison = Comparison::new(job, number);
                let extras = self.extras(Search::Earlier(earlier), &comparison);
                let search = |range| self.search(&*self.reader.rows(), range, &earlier.times, &comparison, &extras);
                tally = in_parallel(regions, width, search)?.into_iter().fold(tally, Tally::merge);
            }
        }
        Ok(tally)
    }

    fn search_date_files(&self, regions: &[KeyRange], files: &[DateFiles], width: usize) -> Result<Tally> {
        let comparison = &self.recorder.comparison;
        let extras = self.extras(Search::Date, comparison);
        // Rows that were once found must be seen to be gone, wherever a compaction has put them.
        let found_before = &self.options.history.extra_times;
        let mut to_search: Vec<_> = regions.iter().zip(files).collect();
        to_search.retain(|(_, files)| !files.unexplained.is_empty() || !found_before.is_empty());
        let found = in_parallel(&to_search, width, |(range, files)| {
            let is_read = |file: &FileId| files.unexplained.contains(file) || !found_before.is_empty();
            let times = [&files.times[..], found_before].concat();
            self.search(&*self.reader.rows_in(&is_read), range, &times, comparison, &extras)
        })?;
        let mut tally = found.into_iter().fold(self.recorder.tally(), Tally::merge);
        // The search for leftovers has counted them.
        tally.unplaced *= u64::from(self.options.history.earlier.is_empty());
        Ok(tally)
    }

    fn extras<'s>(&'s self, search: Search<'s>, entries: &'s Comparison) -> Extras<'s> {
        Extras::new(self.job, search, self.reader.client(), &self.recorder, entries, self.options)
    }

    fn check_region(&self, range: &KeyRange, extras: Option<&Extras>) -> Result<RegionOutcome> {
        let is_read =
            |file: &FileId| extras.is_some() || self.unrelated_files.is_none_or(|files| !files.contains(file));
        let table = self.reader.rows_in(&is_read);
        let (comparison, mut tally, mut to_write) = (&self.recorder.comparison, self.recorder.tally(), Vec::new());
        let mut expected = self.sorted.rows(self.number, range, self.progress)?.with_memory_share(self.regions_at_once);
        let mut compare = |tally: &mut Tally, row: Row, stored: Option<Row>| {
            let is_kept = self.kept.is_some_and(|kept| kept.contains(row.key));
            let needs = match self.recorder.compare(tally, row, stored, is_kept)? {
                Verdict::Equal | Verdict::Same => return Ok(()),
                Verdict::Missing | Verdict::Incomplete(_) => Repair::Missing,
                Verdict::Different(_) => Repair::All,
            };
            // A Put may be replicated to a cluster that kept the row.
            let is_kept_on = |tables: &Vec<BTreeSet<EscapedBytes>>| {
                tables.get(self.number).is_some_and(|kept| kept.contains(row.key))
            };
            if self.options.repair >= needs && !self.options.history.kept.values().any(is_kept_on) {
                to_write.push(RowBuf::from(row));
            } else {
                self.leave([EscapedBytes(row.key.into())]);
            }
            if to_write.len() < REPAIR_BATCH { Ok(()) } else { self.write(&mut to_write, tally) }
        };

        if let Some(extras) = extras {
            let mut pending = Candidates::default();
            let mut scan = TableScan::new(&*table, comparison, range.clone(), self.reply_bytes);
            zip_streams(&mut expected, &mut scan, |row, stored| match row {
                Some(row) => compare(&mut tally, row, stored),
                None => {
                    // Other days' rows count for nothing, but take most of the time.
                    self.progress.advance(0);
                    stored.map_or(Ok(()), |stored| extras.add(&mut tally, &mut pending, stored))
                }
            })?;
            extras.flush(&mut tally, &mut pending)?;
        } else {
            let mut lookup = Lookup::new(&*table, comparison, self.reply_bytes);
            while let Some(rows) = expected.next_batch()? {
                lookup.for_each(&rows, |at, stored| compare(&mut tally, rows[at], stored))?;
            }
        }
        self.write(&mut to_write, &mut tally)?;
        let (counts, files) = (expected.counts(), table.take_file_uses());
        let date_files = files.map(|files| JobTimes::of(self.job).date_files(files)).unwrap_or_default();
        Ok(RegionOutcome { tally, records: counts.written + counts.duplicates, date_files })
    }

    /// Looks among the cells of `table` with these times for rows that the source does not have.
    fn search(
        &self,
        table: &dyn StoredRows,
        range: &KeyRange,
        times: &[Range<i64>],
        comparison: &Comparison,
        extras: &Extras,
    ) -> Result<Tally> {
        let mut tally = self.recorder.tally();
        let Some(span) = span_of(times.iter().cloned()) else {
            return Ok(tally);
        };
        // A snapshot does not show what a repair has done since.
        let (in_all_files, live) = (self.reader.rows(), self.reader.client());
        let whole: &dyn StoredRows = if self.options.repair == Repair::Nothing { &*in_all_files } else { live };
        let mut pending = Candidates::scanned_by_time(times, whole);
        let mut scan = TableScan::new(table, comparison, range.clone(), self.reply_bytes).within(span);
        let mut expected = self.sorted.rows(self.number, range, &Silent)?.with_memory_share(self.regions_at_once);
        zip_streams(&mut expected, &mut scan, |row, stored| {
            self.progress.check_interrupt()?;
            stored.filter(|_| row.is_none()).map_or(Ok(()), |stored| extras.add(&mut tally, &mut pending, stored))
        })?;
        extras.flush(&mut tally, &mut pending).map(|()| tally)
    }

    fn leave(&self, keys: impl IntoIterator<Item = EscapedBytes>) {
        if self.number == 0 && self.job.tables.len() > 1 && self.options.repair > Repair::Nothing {
            lock(self.unmatched).extend(keys);
        }
    }

    fn write(&self, rows: &mut Vec<RowBuf>, tally: &mut Tally) -> Result<()> {
        let (comparison, mut rows) = (&self.recorder.comparison, std::mem::take(rows));
        rows.retain(|row| comparison.pointer(row.row()).is_none_or(|key| !lock(self.unmatched).may_contain(key)));
        if rows.is_empty() {
            return Ok(());
        }
        self.locks.iter().try_for_each(TableLock::check)?;
        tally.repaired += rows.len() as u64;
        if self.options.repair == Repair::All {
            tally.cells_restamped += overwrite(self.reader.client(), comparison, rows, true)?;
        } else {
            let standing = fill_in(self.reader.client(), comparison, rows, &self.on_all_clusters)?;
            tally.repaired -= standing.len() as u64;
            self.leave(standing);
        }
        Ok(())
    }
}
