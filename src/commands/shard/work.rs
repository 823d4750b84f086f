//! One attempt at one task.

use bytes::Bytes;
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use super::task::{Done, SortedShare, Wave, WrittenRegions, attempt_dir, input_stats_of};
use super::{FORMAT_VERSION, Shards, Task};
use crate::artifact::REJECTS;
use crate::build::{REJECTS_TABLE, Resources, RowSet, SortedRows, fill, record_range};
use crate::regions::KeyRange;
use crate::sort::Sorter;
use crate::storage::{FsPath, versioned};
use crate::{Error, Progress, Result, Unit};

const RUN_INDEX: &str = "index";
/// No table's directory starts with a dot.
const LOSERS: &str = ".losers";

/// Gives the digest with which to read it again.
fn write_guarded(path: &FsPath, bytes: &[u8]) -> Result<u64> {
    path.write_all(bytes).map(|()| xxh3_64(bytes))
}

fn read_guarded(path: &FsPath, digest: u64) -> Result<Bytes> {
    let bytes = path.entry()?.map(|_| path.read_all()).transpose()?.filter(|bytes| xxh3_64(bytes) == digest);
    bytes.ok_or_else(|| Error::damaged(path, "it is missing or has changed. Discard the tasks, and start again"))
}

impl Shards<'_> {
    /// Gives whether there was anything left to do.
    pub fn work(&self, task: Task, resources: &Resources, progress: &dyn Progress) -> Result<bool> {
        if !self.tasks_of(task.wave).contains(&task) {
            return Err(Error::setting(task, format!("the build {} has no such task", self.out)));
        }
        if self.result_path(task).entry()?.is_some() {
            return Ok(false);
        }
        let resources = resources.spilling_beside(&self.dir);
        match task.wave {
            Wave::Sort => self
                .attempt(task, &self.run_dirs()?, |dirs| resources.run(|| self.sort(task, dirs, &resources, progress))),
            Wave::Merge | Wave::Index => self.attempt(task, &[self.files_dir()], |dirs| {
                resources.run(|| self.merge(task, &dirs[0], &resources, progress))
            }),
        }?;
        Ok(true)
    }

    /// `work` gets a new directory within each of `parents`.
    fn attempt<T: Serialize>(
        &self,
        task: Task,
        parents: &[FsPath],
        work: impl FnOnce(&[FsPath]) -> Result<T>,
    ) -> Result<()> {
        let attempt = fastrand::u64(..1 << 53);
        let dirs: Vec<FsPath> = parents.iter().map(|parent| attempt_dir(parent, task, attempt)).collect();
        let outcome = dirs.iter().try_for_each(FsPath::create_dir).and_then(|()| work(&dirs));
        // The error that brought us here is the one to report.
        let outcome = outcome.inspect_err(|_| dirs.iter().for_each(|dir| drop(dir.remove())))?;
        for dir in dirs.iter().flat_map(|dir| std::iter::successors(Some(dir.clone()), FsPath::parent).take(3)) {
            dir.sync_dir()?;
        }
        let done = Done { format_version: FORMAT_VERSION, plan: self.plan.id.clone(), task, attempt, outcome };
        self.result_path(task).replace_with(&versioned::to_bytes(&done), &format!("draft-{attempt:x}"))
    }

    fn sort(&self, task: Task, dirs: &[FsPath], resources: &Resources, progress: &dyn Progress) -> Result<SortedShare> {
        let new_sorter = |sizes| Sorter::keeping(sizes, dirs.into(), self.plan.tasks);
        let (sorter, input_stats) =
            fill(self.job(), self.source_rows_of(task), None, new_sorter, self.storage, resources, progress)?;
        let (index, stats) = sorter.keep(progress)?;
        Ok(SortedShare { input_stats, stats, index_digest: write_guarded(&dirs[0].join(RUN_INDEX), &index)? })
    }

    fn merge(
        &self,
        task: Task,
        dir: &FsPath,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<WrittenRegions> {
        let (job, tables) = (self.job(), self.tables_of(task.wave));
        let writes_rejects = task == Task { wave: Wave::Merge, number: 0 };
        let ranges = tables.clone().map(|table| {
            record_range(table, &KeyRange::of_regions(&job.tables[table].splits, &self.regions_of(task, table)))
        });
        let rejects = writes_rejects.then(|| [vec![REJECTS_TABLE], vec![REJECTS_TABLE, 0]]);
        let sorted = self.open_runs(&ranges.chain(rejects).collect::<Vec<_>>(), resources, progress)?;
        if task.wave == Wave::Index {
            let losers = self.read_losers()?;
            sorted.losers.get_or_init(|| losers);
        }

        let records: u64 = sorted.input_stats.records[tables.clone()].iter().sum();
        progress.begin(task.wave.stage(), records / self.tasks_of(task.wave).len() as u64, Unit::Rows);
        let mut written = WrittenRegions { tables: Vec::new(), losers_digest: None };
        for table in tables {
            let (part, losers) = sorted.write_regions(table, self.regions_of(task, table), dir, None, progress)?;
            // A task that has the whole table has kept them for its own use.
            if let Some(losers) = losers.as_ref().or(sorted.losers.get()).filter(|_| table == 0) {
                written.losers_digest = Some(write_guarded(&dir.join(LOSERS), &losers.to_bytes())?);
            }
            written.tables.push(part);
        }
        if writes_rejects {
            sorted.write_rejects(&dir.join(REJECTS))?;
        }
        Ok(written)
    }

    /// The records of all sort tasks within `ranges`.
    fn open_runs(
        &self,
        ranges: &[[Vec<u8>; 2]],
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<SortedRows<'_>> {
        let (shares, parents) = (self.results::<SortedShare>(Wave::Sort)?, self.run_dirs()?);
        let mut sorter =
            Sorter::new(RowSet::resources_beside(self.job(), resources)?.split_memory(0)?.1, resources.spill_dirs());
        for share in &shares {
            progress.check_interrupt()?;
            let dirs: Vec<FsPath> =
                parents.iter().map(|parent| attempt_dir(parent, share.task, share.attempt)).collect();
            sorter.adopt(&read_guarded(&dirs[0].join(RUN_INDEX), share.outcome.index_digest)?, &dirs, ranges)?;
        }
        SortedRows::new(self.job(), sorter, input_stats_of(&shares), progress)
    }

    fn read_losers(&self) -> Result<RowSet> {
        let mut losers = RowSet::new(self.job().source.rows());
        for done in self.results::<WrittenRegions>(Wave::Merge)? {
            let path = attempt_dir(&self.files_dir(), done.task, done.attempt).join(LOSERS);
            losers.insert_from(&read_guarded(&path, done.outcome.losers_digest.unwrap_or_default())?);
        }
        Ok(losers)
    }
}
