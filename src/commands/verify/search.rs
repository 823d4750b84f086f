//! The search by timestamp for rows that the source does not have: an earlier load's leftovers, and the date's extra rows.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::date_files::{DateFiles, FEW_CELLS, JobTimes};
use super::extra::{Candidates, Extras, Search};
use super::table_check::TableCheck;
use super::tally::{Tally, key_digest, span_of};
use super::{Repair, Searched};
use crate::hbase::FileId;
use crate::regions::KeyRange;
use crate::stored::{Comparison, ScanLimit, StoredRows, TableScan, zip_streams};
use crate::{Result, Silent, in_parallel};

/// What the lookups of the source's keys have shown of where a region keeps the date's rows.
pub(super) enum Trace {
    Files(DateFiles),
    Servers { rows: u64, rows_of_job_time: u64, took: Duration },
}

impl TableCheck<'_> {
    pub(super) fn add_leftovers(&self, mut tally: Tally, regions: &[KeyRange], width: usize) -> Result<Tally> {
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
                let search = |range| Ok(self.search(&*self.reader.rows(), range, &earlier.times, &extras, None)?.0);
                tally = in_parallel(regions, width, search)?.into_iter().fold(tally, Tally::merge);
            }
        }
        Ok(tally)
    }

    /// Its cost follows the date's size, so it leaves out the regions where the date is merged with others.
    pub(super) fn search_date(
        &self,
        regions: &[KeyRange],
        traces: &[Trace],
        width: usize,
    ) -> Result<(Tally, Searched)> {
        let (extras, has_given_up) = (self.extras(Search::Date, &self.recorder.comparison), AtomicBool::new(false));
        let (job_times, found_before) = (JobTimes::of(self.job).ranges(), &self.options.history.extra_times);
        let search_region = |&(range, trace): &(&KeyRange, &Trace)| match trace {
            // Rows that were once found must be seen to be gone, wherever a compaction has put them.
            _ if !found_before.is_empty() => {
                let times = if let Trace::Files(files) = trace { &files.times } else { &job_times };
                let times = [&times[..], found_before].concat();
                Ok((self.search(&*self.reader.rows(), range, &times, &extras, None)?.0, Searched::Timestamp))
            }
            Trace::Files(files) => {
                let is_read = |file: &FileId| files.unexplained.contains(file);
                let times = if files.unexplained.is_empty() { &[][..] } else { &files.times };
                let (tally, _) = self.search(&*self.reader.rows_in(&is_read), range, times, &extras, None)?;
                Ok((tally, if files.are_apart { Searched::DateFiles } else { Searched::Nowhere }))
            }
            // A server skips other dates' files by their times. Whether they are still apart shows only by trying.
            &Trace::Servers { rows, rows_of_job_time, took } => {
                if job_times.is_empty() || 2 * rows_of_job_time < rows || has_given_up.load(Relaxed) {
                    return Ok((self.recorder.tally(), Searched::Nowhere));
                }
                let limit = Some(ScanLimit { rows: FEW_CELLS + 2 * rows, time: 2 * took });
                let (tally, is_whole) = self.search(self.reader.client(), range, &job_times, &extras, limit)?;
                has_given_up.fetch_or(!is_whole, Relaxed);
                Ok((tally, if is_whole { Searched::Timestamp } else { Searched::Nowhere }))
            }
        };
        let found = in_parallel(&Vec::from_iter(regions.iter().zip(traces)), width, search_region)?;
        let searched = found.iter().map(|(_, searched)| *searched).reduce(Searched::and).unwrap_or(Searched::Nowhere);
        let mut tally = found.into_iter().map(|(tally, _)| tally).fold(self.recorder.tally(), Tally::merge);
        if !self.options.history.earlier.is_empty() {
            // The search for leftovers has counted them.
            tally.unplaced = 0;
        }
        Ok((tally, searched))
    }

    /// Looks among the cells of `table` with these times. Also gives whether it got to the end within the `limit`.
    fn search(
        &self,
        table: &dyn StoredRows,
        range: &KeyRange,
        times: &[Range<i64>],
        extras: &Extras,
        limit: Option<ScanLimit>,
    ) -> Result<(Tally, bool)> {
        let mut tally = self.recorder.tally();
        let Some(span) = span_of(times.iter().cloned()) else { return Ok((tally, true)) };
        // A snapshot does not show what a repair has done since.
        let (in_all_files, live) = (self.reader.rows(), self.reader.client());
        let whole: &dyn StoredRows = if self.options.repair == Repair::Nothing { &*in_all_files } else { live };
        let mut pending = Candidates::scanned_by_time(times, whole);
        let mut scan =
            TableScan::new(table, extras.entries, range.clone(), self.reply_bytes).keys_within(span).up_to(limit);
        let mut expected = self.sorted.rows(self.number, range, &Silent)?.with_memory_share(self.regions_at_once);
        zip_streams(&mut expected, &mut scan, |row, stored| {
            self.progress.check_interrupt()?;
            stored.filter(|_| row.is_none()).map_or(Ok(()), |stored| extras.add(&mut tally, &mut pending, stored))
        })?;
        extras.flush(&mut tally, &mut pending).map(|()| (tally, !scan.was_cut_short()))
    }
}
