//! Which store files to search for a date's extra rows, so that the cost follows the date's size and not the table's.

use std::collections::HashSet;
use std::ops::Range;

use crate::hbase::{FileId, FileUse};
use crate::job::Job;

/// A batch has up to 100 dates, which need not be of one size.
const MAX_CELLS_PER_CELL_FOUND: u64 = 200;
/// Reading so many costs no more than opening the file.
pub(super) const FEW_CELLS: u64 = 10_000;

/// The timestamps that a job gives its cells.
pub(super) struct JobTimes {
    values: Vec<i64>,
    /// Whether they follow from the date. One that a job states may be that of every date.
    are_the_dates: bool,
}

/// A region's files that are the date's own, or may hold rows of it and are cheap to read.
pub(super) struct DateFiles {
    /// Those of them with cells that are in none of the source's rows.
    pub unexplained: HashSet<FileId>,
    /// The timestamps to look for.
    pub times: Vec<Range<i64>>,
    /// Whether the source's rows are mostly in them, and no compaction has merged any of a load's with other dates.
    pub are_apart: bool,
}

impl JobTimes {
    pub fn of(job: &Job) -> Self {
        Self { values: job.timestamp.values(), are_the_dates: job.has_default_timestamp }
    }

    pub fn contains(&self, time: i64) -> bool {
        self.values.contains(&time)
    }

    pub fn ranges(&self) -> Vec<Range<i64>> {
        self.values.iter().map(|&time| time..time + 1).collect()
    }

    /// `files` are those of one region, after all of the source's keys in it have been looked up.
    pub fn date_files(&self, files: Vec<FileUse>) -> DateFiles {
        let found: u64 = files.iter().map(|file| file.cells_found).sum();
        let is_own = |file: &FileUse| {
            file.is_bulk_loaded && file.cells_found.saturating_mul(MAX_CELLS_PER_CELL_FOUND) >= file.cells.max(1)
        };
        let has_job_time = |file: &FileUse| self.values.iter().any(|time| file.times.contains(time));
        let mut times = self.ranges();
        let of_other_time = files.iter().filter(|file| is_own(file) && !has_job_time(file));
        times.extend(of_other_time.map(|file| *file.times.start()..file.times.end().saturating_add(1)));

        let is_chosen = |file: &FileUse| {
            let is_another_load = file.is_bulk_loaded && !self.are_the_dates;
            let is_small = file.cells <= FEW_CELLS + if is_another_load { 0 } else { 2 * found };
            let has_only_job_times = self.are_the_dates
                && [file.times.start(), file.times.end()].iter().all(|time| self.values.contains(time));
            let has_time = times.iter().any(|it| it.start <= *file.times.end() && *file.times.start() < it.end);
            is_own(file) || (has_time && is_small) || has_only_job_times
        };
        let (chosen, others): (Vec<FileUse>, Vec<FileUse>) = files.into_iter().partition(is_chosen);
        let mut found_in_others = others.iter().filter_map(|file| file.times_found.as_ref());
        let are_apart = 2 * chosen.iter().map(|file| file.cells_found).sum::<u64>() >= found
            && !found_in_others.any(|found| self.values.iter().any(|time| found.contains(time)));
        let unexplained = chosen.into_iter().filter(|file| file.cells_found < file.cells).map(|file| file.id).collect();
        DateFiles { unexplained, times, are_apart }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOADED: bool = true;

    /// Each file is its name, whether it was bulk-loaded, its cells, those found, and its oldest and newest timestamp.
    /// Those found have the oldest.
    fn choose(are_the_dates: bool, files: &[(&str, bool, u64, u64, [i64; 2])]) -> (Vec<String>, bool) {
        let file =
            |&(name, is_bulk_loaded, cells, cells_found, [oldest, newest]): &(&str, _, _, _, [i64; 2])| FileUse {
                id: serde_json::from_value(name.into()).unwrap(),
                cells,
                cells_found,
                times_found: (cells_found > 0).then_some(oldest..=oldest),
                is_bulk_loaded,
                times: oldest..=newest,
            };
        let chosen = JobTimes { values: vec![50], are_the_dates }.date_files(files.iter().map(file).collect());
        let name = |id: &FileId| serde_json::json!(id).as_str().unwrap().to_owned();
        let mut names: Vec<String> = chosen.unexplained.iter().map(name).collect();
        names.sort();
        (names, chosen.are_apart)
    }

    #[test]
    fn only_the_dates_files_and_small_ones_of_its_time_are_searched() {
        let files = [
            ("all found", LOADED, 100_000, 100_000, [50, 50]),
            ("compacted", !LOADED, 900_000, 0, [10, 90]),
            ("flushed", !LOADED, 100_000, 0, [10, 90]),
            ("flushed later", !LOADED, 10, 0, [60, 90]),
            ("other day", LOADED, 100_000, 0, [40, 40]),
            ("other load", LOADED, 900_000, 0, [50, 50]),
            ("some found", LOADED, 1000, 999, [49, 49]),
        ];
        assert_eq!(choose(true, &files), (vec!["flushed".into(), "other load".into(), "some found".into()], true));
        assert_eq!(choose(false, &files), (vec!["flushed".into(), "some found".into()], true));
    }

    #[test]
    fn a_date_that_is_merged_with_others_is_not_apart() {
        assert_eq!(choose(true, &[("compacted", !LOADED, 900_000, 100_000, [10, 90])]), (vec![], false));
        assert_eq!(choose(true, &[("alone", !LOADED, 900_000, 100_000, [50, 50])]), (vec!["alone".into()], true));
        let beside_a_load = |oldest| {
            choose(true, &[("rest", LOADED, 6000, 6000, [50, 50]), ("compacted", !LOADED, 900_000, 4000, [oldest, 90])])
                .1
        };
        assert_eq!([50, 10].map(beside_a_load), [false, true]);
    }
}
