//! Some regions of a table into files, in several range writers side by side.
//!
//! Merging, deduplicating and appending each have a part that only one thread can do. With a range writer for each
//! stretch of regions, the other threads have work meanwhile. Any thread still helps any range writer.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::files::write_range;
use super::{KeyCheck, RowSet, SortedRows, TablePart, share_of};
use crate::regions::KeyRange;
use crate::row::{Row, RowStream};
use crate::storage::FsPath;
use crate::{Error, Progress, Result};

/// Each holds open files.
const MAX_RANGE_WRITERS: usize = 16;

struct CheckedRows<'a, 'c>(&'a mut dyn RowStream, usize, Option<&'a mut (dyn KeyCheck + 'c)>);

impl RowStream for CheckedRows<'_, '_> {
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>> {
        let rows = self.0.next_batch()?;
        self.2.as_mut().zip(rows.as_ref()).map_or(Ok(()), |(check, rows)| check.check(self.1, rows))?;
        Ok(rows)
    }
}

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
    /// Writes under the table's directory within `dir`, on the current thread pool.
    /// For a part of the main table, it also gives the rows that lost, if an index needs to know.
    pub(crate) fn write_regions(
        &self,
        table: usize,
        regions: Range<u64>,
        dir: &FsPath,
        check: Option<&mut (dyn KeyCheck + '_)>,
        progress: &dyn Progress,
    ) -> Result<(TablePart, Option<RowSet>)> {
        let rules = &self.job.tables[table];
        let write =
            |regions: Range<u64>, range_writers, check: Option<&mut (dyn KeyCheck + '_)>, progress: &dyn Progress| {
                let mut rows = self
                    .rows(table, &KeyRange::of_regions(&rules.splits, &regions), progress)?
                    .with_memory_share(range_writers);
                let mut checked = CheckedRows(&mut rows, table, check);
                let files =
                    write_range(self.job, table, &mut checked, &dir.join(&rules.name.dir()), range_writers, progress)?;
                let rows_per_region = files.rows_per_region[regions.start as usize..regions.end as usize].into();
                Ok((TablePart { rows: rows.counts(), families: files.families, rows_per_region }, rows.into_losers()))
            };
        let range_writers = rayon::current_num_threads()
            .min(MAX_RANGE_WRITERS)
            .min(regions.clone().count())
            .min(self.max_ranges_at_once());
        if range_writers < 2 || check.is_some() || (table == 0 && self.job.index_depends_on_dedup()) {
            return write(regions, 1, check, progress);
        }

        self.find_losers(table, progress)?;
        let together = Together(progress, AtomicBool::new(false));
        let outcomes = rayon::broadcast(|thread| {
            let outcome = (thread.index() < range_writers).then(|| {
                write(share_of(regions.clone(), thread.index(), range_writers), range_writers, None, &together)
            });
            outcome.map(|outcome: Result<_>| outcome.inspect_err(|_| together.1.store(true, Relaxed)))
        });
        let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        // The failure, not what it did to the others.
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Interrupted)));
        let mut parts = outcomes.into_iter().map(|outcome| outcome.map(|(part, _)| part));
        Ok((parts.try_fold(TablePart::default(), |all, part| part.map(|part| all.followed_by(part)))?, None))
    }
}
