//! One live table against the sorted source, a region at a time, and its repair.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::date_files::JobTimes;
use super::extra::{Candidates, Extras, Search};
use super::search::Trace;
use super::tally::{Recorder, Tally};
use super::{LiveOptions, Repair, Searched, TableVerdict};
use crate::build::SortedRows;
use crate::hbase::{FileId, TableClient, TableLock};
use crate::job::Job;
use crate::row::{Row, RowBuf, RowStream};
use crate::stored::{
    Comparison, Lookup, ReadFrom, TableReader, TableScan, UnrelatedFiles, Verdict, fill_in, overwrite, zip_streams,
};

use crate::regions::KeyRange;
use crate::{Error, EscapedBytes, Progress, Result, in_parallel, lock};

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
    trace: Trace,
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
            searched: a.searched.and(b.searched),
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
        let (tallies, traces): (Vec<Tally>, Vec<_>) = outcomes.into_iter().map(|it| (it.tally, it.trace)).unzip();
        let mut tally = tallies.into_iter().fold(self.recorder.tally(), Tally::merge);
        let mut searched = if self.options.whole_table { Searched::WholeTable } else { Searched::Nowhere };

        if self.options.sample.is_none() {
            // A search has two readers of each region.
            let width = width.div_ceil(2);
            tally = self.add_leftovers(tally, regions, width)?;
            // After leftovers, it would count the same rows again.
            if !self.options.whole_table && tally.surplus() == 0 {
                let found;
                (found, searched) = self.search_date(regions, &traces, width)?;
                tally = tally.merge(found);
            }
        }
        Ok(Findings { tally, records, searched, read: self.reader.source() })
    }

    pub fn extras<'s>(&'s self, search: Search<'s>, entries: &'s Comparison) -> Extras<'s> {
        Extras::new(self.job, search, self.reader.client(), &self.recorder, entries, self.options)
    }

    fn check_region(&self, range: &KeyRange, extras: Option<&Extras>) -> Result<RegionOutcome> {
        let is_read =
            |file: &FileId| extras.is_some() || self.unrelated_files.is_none_or(|files| !files.contains(file));
        let table = self.reader.rows_in(&is_read);
        let (comparison, mut tally, mut to_write) = (&self.recorder.comparison, self.recorder.tally(), Vec::new());
        let mut expected = self.sorted.rows(self.number, range, self.progress)?.with_memory_share(self.regions_at_once);
        let (times, started, mut rows_of_job_time) = (JobTimes::of(self.job), Instant::now(), 0);
        let mut compare = |tally: &mut Tally, row: Row, stored: Option<Row>| {
            rows_of_job_time += u64::from(stored.is_some_and(|stored| times.contains(stored.timestamp())));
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
        let counts = expected.counts();
        let trace = match table.take_file_uses() {
            Some(files) => Trace::Files(times.date_files(files)),
            None => Trace::Servers { rows: counts.written, rows_of_job_time, took: started.elapsed() },
        };
        Ok(RegionOutcome { tally, records: counts.written + counts.duplicates, trace })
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
