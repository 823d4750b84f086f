//! A share of the regions into files, in several range writers side by side.
//!
//! Merging, deduplicating and appending each have a part that only one thread can do. With a range writer for each
//! stretch of regions, the other threads have work meanwhile. Any thread still helps any range writer.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::files::write_table;
use super::{RowSet, Share, SortedRows, TablePart};
use crate::artifact::{rejects_path, table_dir};
use crate::regions::KeyRange;

use crate::storage::FsPath;
use crate::{Error, Progress, Result};

/// Each holds open files.
const MAX_RANGE_WRITERS: usize = 16;

/// Stops all range writers once one has failed.
struct Together<'p>(&'p dyn Progress, AtomicBool);

impl Progress for Together<'_> {
    fn advance(&self, done: u64) {
        self.0.advance(done);
    }

    fn is_interrupted(&self) -> bool {
        self.1.load(Relaxed) || self.0.is_interrupted()
    }
}

impl SortedRows<'_> {
    /// Writes a share of the regions of `tables` as they lie in a build in `dir`, on the current thread pool.
    ///
    /// Also gives the main table's rows that lost, if an index needs to know and [`Self::losers`] does not have them.
    pub(crate) fn write_share(
        &self,
        tables: Range<usize>,
        share: Share,
        dir: &FsPath,
        progress: &dyn Progress,
    ) -> Result<(Vec<TablePart>, Option<RowSet>)> {
        let (mut parts, mut losers) = (Vec::new(), None);
        for table in tables.clone() {
            let (part, lost) = self.write_regions(table, share.regions_of(&self.job.tables[table]), dir, progress)?;
            parts.push(part);
            losers = losers.or(lost);
        }
        if share.has_rejects(&tables) {
            self.write_rejects(&rejects_path(dir))?;
        }
        Ok((parts, losers))
    }

    fn write_regions(
        &self,
        table: usize,
        regions: Range<u64>,
        dir: &FsPath,
        progress: &dyn Progress,
    ) -> Result<(TablePart, Option<RowSet>)> {
        let rules = &self.job.tables[table];
        let dir = table_dir(dir, &rules.name);
        let write = |regions: Range<u64>, range_writers, progress: &dyn Progress| {
            let keys = KeyRange::of_regions(&rules.splits, &regions);
            let mut rows = self.rows(table, &keys, progress)?.with_memory_share(range_writers);
            let files = write_table(self.job, table, &mut rows, &dir, range_writers, progress)?;
            let rows_per_region = files.rows_per_region[regions.start as usize..regions.end as usize].into();
            Ok((TablePart { rows: rows.counts(), families: files.families, rows_per_region }, rows.into_losers()))
        };
        let range_writers = rayon::current_num_threads()
            .min(MAX_RANGE_WRITERS)
            .min(regions.clone().count())
            .min(self.max_ranges_at_once());
        if range_writers < 2 || (table == 0 && self.job.index_depends_on_dedup()) {
            return write(regions, 1, progress);
        }

        self.find_losers(table, progress)?;
        let together = Together(progress, AtomicBool::new(false));
        let outcomes = rayon::broadcast(|thread| {
            let share = Share { number: thread.index(), of: range_writers };
            let outcome = (share.number < share.of).then(|| write(share.part_of(regions.clone()), share.of, &together));
            outcome.map(|outcome: Result<_>| outcome.inspect_err(|_| together.1.store(true, Relaxed)))
        });
        let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        // The failure, not what it did to the others.
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Interrupted)));
        let mut parts = outcomes.into_iter().map(|outcome| outcome.map(|(part, _)| part));
        Ok((parts.try_fold(TablePart::default(), |all, part| part.map(|part| all.followed_by(part)))?, None))
    }
}
