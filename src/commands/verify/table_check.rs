//! One live table against the sorted source, a region at a time, and its repair.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use super::extra::Extras;
use super::tally::{Recorder, Tally, key_digest};
use super::{EarlierLoad, LiveOptions, Repair, TableVerdict};
use crate::build::SortedRows;
use crate::hbase::{TableClient, TableLock};
use crate::job::Job;
use crate::row::{Row, RowBuf, RowStream};
use crate::stored::{Comparison, Lookup, TableScan, Verdict, fill_in, overwrite, zip_streams};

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
    pub table: TableClient<'a>,
    /// The table on every cluster, since Puts may be replicated.
    pub on_all_clusters: Vec<TableClient<'a>>,
    pub recorder: Recorder<'a>,
    pub kept: Option<&'a BTreeSet<EscapedBytes>>,
    pub unmatched: &'a Mutex<Unmatched>,
    pub locks: &'a [TableLock<'a>],
    pub regions_at_once: usize,
    pub reply_bytes: usize,
    pub options: &'a LiveOptions,
    pub progress: &'a dyn Progress,
}

impl TableCheck<'_> {
    pub fn run(&self) -> Result<TableVerdict> {
        let (regions, width) = self.table.regions_across_servers()?;
        let width = width.min(self.regions_at_once).min(self.sorted.max_ranges_at_once());
        let extras = self.options.whole_table.then(|| self.extras(None, &self.recorder.comparison));
        let outcomes = in_parallel(&regions, width, |region| self.check_region(&region.range, extras.as_ref()))?;
        if outcomes.iter().map(|(_, records)| records).sum::<u64>() != self.sorted.input_stats.records[self.number] {
            let problem = "the sort did not give back as many rows as it was given. This is a bug in hfilegen";
            return Err(Error::export(&self.table.name, problem));
        }
        let mut tally = outcomes.into_iter().map(|(tally, _)| tally).fold(self.recorder.tally(), Tally::merge);

        let keys = key_digest(tally.key_sum);
        for earlier in self.options.history.earlier.iter().filter(|_| self.options.sample.is_none()) {
            // Another search would count the same rows again.
            let is_needless = (tally.surplus() > 0 && self.options.repair < Repair::All)
                || earlier.key_digests.get(&self.table.name.to_string()) == Some(&keys);
            // The main table's rows may have had other families, and an empty export gives no cells to go by.
            let has_cells = self.number > 0 && !self.job.source.files.is_empty();
            let in_earlier =
                earlier.job.tables.iter().position(|table| table.name == self.recorder.comparison.table.name);
            let (job, number) =
                in_earlier.filter(|_| !has_cells).map_or((self.job, self.number), |number| (&earlier.job, number));
            if !is_needless {
                let comparison = Comparison::new(job, number);
                let extras = self.extras(Some(earlier), &comparison);
                let found = in_parallel(&regions, width, |region| {
                    self.find_leftovers(earlier, &comparison, &extras, &region.range)
                })?;
                tally = found.into_iter().fold(tally, Tally::merge);
            }
        }
        Ok(self.recorder.verdict(tally, self.options.whole_table))
    }

    fn extras<'s>(&'s self, earlier: Option<&'s EarlierLoad>, entries: &'s Comparison) -> Extras<'s> {
        Extras::new(self.job, earlier, &self.table, &self.recorder, entries, self.options)
    }

    /// Also gives how many of the source's rows it took, duplicates included.
    fn check_region(&self, range: &KeyRange, extras: Option<&Extras>) -> Result<(Tally, u64)> {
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
            let mut pending = Vec::new();
            let mut scan = TableScan::new(&self.table, comparison, range.clone(), self.reply_bytes);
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
            let mut lookup = Lookup::new(&self.table, comparison, self.reply_bytes);
            while let Some(rows) = expected.next_batch()? {
                lookup.for_each(&rows, |at, stored| compare(&mut tally, rows[at], stored))?;
            }
        }
        self.write(&mut to_write, &mut tally)?;
        let counts = expected.counts();
        Ok((tally, counts.written + counts.duplicates))
    }

    /// Looks among the cells of an earlier load's time.
    fn find_leftovers(
        &self,
        earlier: &EarlierLoad,
        comparison: &Comparison,
        extras: &Extras,
        range: &KeyRange,
    ) -> Result<Tally> {
        let (mut tally, mut pending) = (self.recorder.tally(), Vec::new());
        let Some(times) = earlier.times.iter().cloned().reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)) else {
            return Ok(tally);
        };
        let mut scan = TableScan::new(&self.table, comparison, range.clone(), self.reply_bytes).within(times);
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
            tally.cells_restamped += overwrite(&self.table, comparison, rows, true)?;
        } else {
            let standing = fill_in(&self.table, comparison, rows, &self.on_all_clusters)?;
            tally.repaired -= standing.len() as u64;
            self.leave(standing);
        }
        Ok(())
    }
}
