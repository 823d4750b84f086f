//! `verify`: the sort wave of a build, and then a wave that compares a key range of each table with the sorted rows.

use serde::{Deserialize, Serialize};

use super::{Outcome, Preparation, RangeResult, RangeTasks, TaskContext, Work};
use crate::build::{RowSet, SortedRows, record_range};
use crate::job::Job;
use crate::load::check_may_verify;
use crate::regions::KeyRange;
use crate::row::RowStream;
use crate::run::{ReceiptState, Recheck};
use crate::shard::{SortWave, Task, Wave, read_guarded, write_guarded};
use crate::storage::{FsPath, JsonLines};
use crate::stored::{Comparison, ReadOptions};
use crate::verify::{Budget, Findings, LiveOptions, LoadHistory, Repair, Verified, Verifier, VerifyReport};
use crate::{Result, Unit};

const LOSERS: &str = "losers";

#[derive(Serialize, Deserialize)]
pub(super) struct VerifyWork {
    pub job: Job,
    whole_table: bool,
    history: LoadHistory,
    /// As it was before the snapshots were taken.
    receipt: Option<ReceiptState>,
}

/// For each cluster and table.
pub(super) type Found = Vec<Vec<Findings>>;

impl Preparation<'_> {
    /// `history` is that of `receipt`, if there is one.
    pub fn verify(
        &self,
        job: Job,
        whole_table: bool,
        history: LoadHistory,
        receipt: Option<&Recheck>,
    ) -> Result<Vec<Vec<Task>>> {
        let whole_table = whole_table || receipt.is_some_and(Recheck::needs_whole_table);
        let proven = receipt.map(|receipt| receipt.proven_by(&job, &history)).transpose()?.flatten();
        let (receipt, job) = (receipt.map(|receipt| receipt.state(proven.is_some())), proven.cloned().unwrap_or(job));
        let work = VerifyWork { job, whole_table, history, receipt };
        // Each time that a job is resolved it gets another start, and perhaps another timestamp.
        let mut request = serde_json::json!(work);
        for varying in ["started_at", "timestamp"] {
            request["job"][varying].take();
        }
        self.divide(request, |shared| {
            for (shared, cluster) in shared.iter_mut().zip(self.clusters) {
                check_may_verify(cluster, &work.job, false)?;
                for (number, table) in work.job.tables.iter().enumerate() {
                    shared.take_snapshot(cluster, &table.name, &Comparison::new(&work.job, number).query().families)?;
                }
            }
            Ok(Work::Verify(Box::new(work)))
        })
    }
}

/// The records of a table's neighbouring `regions`, if there are any.
fn records_of(table: usize, regions: &[KeyRange]) -> Option<[Vec<u8>; 2]> {
    Some(record_range(table, &span_of(regions)?))
}

fn span_of(regions: &[KeyRange]) -> Option<KeyRange> {
    Some(KeyRange { start: regions.first()?.start.clone(), end: regions.last()?.end.clone() })
}

impl VerifyWork {
    fn sort_wave<'p>(&'p self, tasks: &'p RangeTasks) -> SortWave<'p> {
        let run_dirs = vec![tasks.dir.join("runs")];
        SortWave { job: &self.job, tasks: tasks.plan.tasks, run_dirs, results: tasks.results() }
    }

    fn options(&self, reading: ReadOptions, differences: FsPath) -> LiveOptions {
        let (whole_table, history) = (self.whole_table, self.history.clone());
        LiveOptions {
            sample: None,
            whole_table,
            reading,
            repair: Repair::Nothing,
            takes_locks: false,
            differences,
            history,
        }
    }

    pub fn run(&self, tasks: &RangeTasks, on: &TaskContext) -> Result<()> {
        match on.task.wave {
            Wave::Sort => self.sort_wave(tasks).work(on.task, tasks.storage, on.resources, tasks.progress),
            Wave::Dedup => tasks.attempt(on.task, |dir| on.resources.run(|| self.find_losers(tasks, on, dir))),
            _ => tasks.attempt(on.task, |dir| self.compare(tasks, on, dir)),
        }
    }

    /// Writes which rows lose to another with their key, and so have no index entry. Gives that file's digest.
    fn find_losers(&self, tasks: &RangeTasks, on: &TaskContext, dir: &FsPath) -> Result<u64> {
        let (_, regions) = tasks.plan.clusters[0].open(0, &on.clusters[0], on)?;
        let Some(range) = span_of(&regions) else { return write_guarded(&dir.join(LOSERS), &[]) };
        let sorted = self.sort_wave(tasks).open(&[record_range(0, &range)], on.resources, tasks.progress)?;
        tasks.progress.begin(on.task.wave.stage(), sorted.input_stats.records[0] / on.share.of as u64, Unit::Rows);
        let mut rows = sorted.rows(0, &range, tasks.progress)?;
        while rows.next_batch()?.is_some() {}
        // The stream hands them over if it has read the whole table.
        let losers = rows.into_losers();
        write_guarded(&dir.join(LOSERS), &losers.as_ref().or(sorted.losers.get()).map_or(Vec::new(), RowSet::to_bytes))
    }

    fn read_losers(&self, tasks: &RangeTasks, sorted: &SortedRows) -> Result<()> {
        let mut losers = RowSet::new(self.job.source.rows());
        for done in tasks.results().read::<RangeResult<u64>>(&tasks.tasks_of(Wave::Dedup))? {
            losers.insert_from(&read_guarded(&done.dir_in(&tasks.files_dir()).join(LOSERS), done.outcome.found)?);
        }
        sorted.losers.get_or_init(|| losers);
        Ok(())
    }

    fn compare(&self, tasks: &RangeTasks, on: &TaskContext, dir: &FsPath) -> Result<Found> {
        let (job, progress, budget) = (&self.job, tasks.progress, Budget::of(on.resources, on.reading));
        let options = self.options(on.reading, dir.join(&format!("differences-{:05}.jsonl", on.task.number)));
        let (log, on) = (JsonLines::new(&options.differences)?, &TaskContext { reading: budget.reading, ..*on });
        let mut found = Found::new();
        for (shared, cluster) in tasks.plan.clusters.iter().zip(on.clusters) {
            let open = |number| shared.open(number, cluster, on);
            let tables = (0..job.tables.len()).map(open).collect::<Result<Vec<_>>>()?;
            let ranges = tables.iter().enumerate().filter_map(|(number, (_, regions))| records_of(number, regions));
            let (ranges, resources) = (Vec::from_iter(ranges), &budget.for_sorting);
            let sorted = resources.run(|| self.sort_wave(tasks).open(&ranges, resources, progress))?;
            if job.index_depends_on_dedup() {
                self.read_losers(tasks, &sorted)?;
            }
            progress.begin(&format!("verifying {}", cluster.name), sorted.records() / on.share.of as u64, Unit::Rows);
            let verifier = Verifier::new(job, &sorted, &log, &budget, &options, progress);
            let check = |(number, (reader, regions)): (usize, (_, Vec<KeyRange>))| {
                verifier.check(number, reader, Some(regions))
            };
            found.push(tables.into_iter().enumerate().map(check).collect::<Result<_>>()?);
        }
        log.close().map(|_| found)
    }

    /// Tells the receipt too, if there is one.
    pub fn join(&self, tasks: &RangeTasks, found: Vec<Found>, has_differences: bool) -> Result<Outcome> {
        let (input_stats, _) = self.sort_wave(tasks).stats()?;
        let mut targets = Vec::new();
        for (at, shared) in tasks.plan.clusters.iter().enumerate() {
            let verdict = |number: usize| {
                let parts = found.iter().filter_map(|of_task| of_task.get(at)?.get(number)).cloned();
                Findings::verdict(parts, &self.job, number, input_stats.records[number])
            };
            let tables = (0..self.job.tables.len()).map(verdict).collect::<Result<_>>()?;
            targets.push(Verified { name: shared.name.clone(), tables, error: None });
        }
        let differences = has_differences.then(|| tasks.out.join("differences-*.jsonl").to_string());
        let report = VerifyReport { targets, rejected: input_stats.rejected, differences };
        let options = self.options(ReadOptions::FILES, tasks.out.clone());
        let note = |receipt: &ReceiptState| receipt.note(&self.job, &report, &options, tasks.storage);
        let receipt = self.receipt.as_ref().map(note).transpose()?;
        Ok(Outcome::Verified { report, receipt })
    }
}
