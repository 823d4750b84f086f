//! A share of the regions into files, in several range writers side by side.
//!
//! Merging, deduplicating and appending each have a part that only one thread can do. With a range writer for each
//! stretch of regions, the other threads have work meanwhile. Any thread still helps any range writer.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::files::write_table;
use super::{RowSet, Share, SortedRows, TablePart, record_range};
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
        let records_below = |region: u64| {
            let keys = KeyRange::of_regions(&rules.splits, &(region - 1..region));
            self.sorted.records_below(&record_range(table, &keys)[1])
        };
        let before = self.sorted.records_below(&record_range(table, &KeyRange::of_regions(&rules.splits, &regions))[0]);
        let most = rayon::current_num_threads().min(MAX_RANGE_WRITERS).min(self.max_ranges_at_once());
        let stretches = divide_by_rows(regions.clone(), most, |end| records_below(end) - before);
        if stretches.len() < 2 || (table == 0 && self.job.index_depends_on_dedup()) {
            return write(regions, 1, progress);
        }

        self.find_losers(table, progress)?;
        let together = Together(progress, AtomicBool::new(false));
        let outcomes = rayon::broadcast(|thread| {
            let outcome = stretches.get(thread.index()).map(|own| write(own.clone(), stretches.len(), &together));
            outcome.map(|outcome: Result<_>| outcome.inspect_err(|_| together.1.store(true, Relaxed)))
        });
        let mut outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
        // The failure, not what it did to the others.
        outcomes.sort_by_key(|outcome| matches!(outcome, Err(Error::Interrupted)));
        let mut parts = outcomes.into_iter().map(|outcome| outcome.map(|(part, _)| part));
        Ok((parts.try_fold(TablePart::default(), |all, part| part.map(|part| all.followed_by(part)))?, None))
    }
}

/// At most `most` stretches of whole regions, with about as many rows each. None is without rows, unless it is the only one.
/// `rows_before` is asked about the end of a stretch that starts with `regions`.
fn divide_by_rows(regions: Range<u64>, most: usize, rows_before: impl Fn(u64) -> u64) -> Vec<Range<u64>> {
    let ends: Vec<u64> = (regions.start + 1..regions.end).collect();
    let total = if ends.is_empty() { 0 } else { rows_before(regions.end) };
    let (mut stretches, mut start, mut taken) = (Vec::new(), regions.start, 0);
    for number in 1..most as u64 {
        let wanted = total * number / most as u64;
        let next = ends.partition_point(|&end| rows_before(end) < wanted);
        let near = ends[next.saturating_sub(1)..].iter().take(2).map(|&end| (end, rows_before(end)));
        let useful = near.filter(|&(_, rows)| taken < rows && rows < total);
        if let Some((end, rows)) = useful.min_by_key(|(_, rows)| rows.abs_diff(wanted)) {
            stretches.push(start..end);
            (start, taken) = (end, rows);
        }
    }
    stretches.push(start..regions.end);
    stretches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stretches_have_about_as_many_rows() {
        let divide = |rows: &[u64], most| {
            let stretches =
                divide_by_rows(10..10 + rows.len() as u64, most, |end| rows[..end as usize - 10].iter().sum());
            Vec::from_iter(stretches.iter().map(|stretch| (stretch.start - 10, stretch.end - 10)))
        };
        assert_eq!(divide(&[5, 5, 5, 5, 5, 5], 3), [(0, 2), (2, 4), (4, 6)]);
        assert_eq!(divide(&[9, 9, 1, 1, 0, 0, 0, 0], 2), [(0, 1), (1, 8)]);
        assert_eq!(divide(&[1, 1, 90, 1], 4), [(0, 2), (2, 3), (3, 4)]);
        assert_eq!(divide(&[0, 0, 7, 0], 4), [(0, 4)]);
        assert_eq!(divide(&[], 4), [(0, 0)]);
    }
}
