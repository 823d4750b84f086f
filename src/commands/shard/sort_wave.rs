//! The first wave: each task sorts a share of the export into runs, which later waves read by key range.

use serde::{Deserialize, Serialize};

use super::results::{Done, Results, read_guarded, write_guarded};
use super::task::{Task, Wave};
use crate::build::{InputStats, Resources, RowSet, Share, SortedRows, fill};
use crate::job::Job;
use crate::sort::{SortStats, Sorter};
use crate::storage::{FsPath, Storage};
use crate::{Progress, Result};

const RUN_INDEX: &str = "index";

#[derive(Serialize, Deserialize)]
struct SortedShare {
    #[serde(rename = "intake")]
    input_stats: InputStats,
    stats: SortStats,
    index_digest: u64,
}

pub(crate) struct SortWave<'p> {
    pub job: &'p Job,
    pub tasks: usize,
    /// They share the runs.
    pub run_dirs: Vec<FsPath>,
    pub results: Results<'p>,
}

impl<'p> SortWave<'p> {
    pub fn work(&self, task: Task, storage: &Storage, resources: &Resources, progress: &dyn Progress) -> Result<()> {
        let rows = Share { number: task.number, of: self.tasks }.part_of(0..self.job.source.rows());
        let sort = |dirs: &[FsPath]| {
            let new_sorter = |sizes| Sorter::keeping(sizes, dirs.into(), self.tasks);
            let (sorter, input_stats) = fill(self.job, rows, None, new_sorter, storage, resources, progress)?;
            let (index, stats) = sorter.keep(progress)?;
            Ok(SortedShare { input_stats, stats, index_digest: write_guarded(&dirs[0].join(RUN_INDEX), &index)? })
        };
        self.results.attempt(task, &self.run_dirs, |dirs| resources.run(|| sort(dirs)))
    }

    fn shares(&self) -> Result<Vec<Done<SortedShare>>> {
        self.results.read(&Wave::Sort.tasks(self.tasks))
    }

    /// Of all tasks together.
    pub fn stats(&self) -> Result<(InputStats, SortStats)> {
        self.shares().map(|shares| add_up(&shares))
    }

    /// The records of all tasks within `ranges`, on the current thread pool.
    pub fn open(
        &self,
        ranges: &[[Vec<u8>; 2]],
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<SortedRows<'p>> {
        let shares = self.shares()?;
        let (_, sizes) = RowSet::resources_beside(self.job, resources)?.split_memory(0)?;
        let mut sorter = Sorter::new(sizes, resources.spill_dirs());
        for share in &shares {
            progress.check_interrupt()?;
            let dirs: Vec<FsPath> = self.run_dirs.iter().map(|parent| share.dir_in(parent)).collect();
            sorter.adopt(&read_guarded(&dirs[0].join(RUN_INDEX), share.outcome.index_digest)?, &dirs, ranges)?;
        }
        SortedRows::new(self.job, sorter, add_up(&shares).0, progress)
    }
}

/// There is at least one share.
fn add_up(shares: &[Done<SortedShare>]) -> (InputStats, SortStats) {
    let (mut input_stats, mut stats) = (shares[0].outcome.input_stats.clone(), shares[0].outcome.stats);
    for Done { outcome, .. } in &shares[1..] {
        input_stats.merge(&outcome.input_stats);
        stats.runs_on_disk += outcome.stats.runs_on_disk;
        stats.spilled_bytes += outcome.stats.spilled_bytes;
    }
    (input_stats, stats)
}
