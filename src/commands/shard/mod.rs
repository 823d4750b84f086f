//! A build as waves of independent, repeatable tasks: for many machines, and for going on after a stop.
//!
//! Each sort task reads its share of the export and leaves sorted runs. Each merge task reads its
//! regions' keys from all runs and writes their files. Joining moves those into one build.
//!
//! All of it lies in a hidden directory beside the build. `results` and `sort_wave` know nothing of builds.

mod join;
mod results;
mod sort_wave;
mod task;
mod write_waves;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use hfilegen_base::WithinStage;
pub(crate) use join::move_once;
use results::remove_attempts;
pub(crate) use results::{Results, read_guarded, write_guarded};
pub(crate) use sort_wave::SortWave;
pub use task::Task;
pub(crate) use task::Wave;

use crate::artifact::{Manifest, is_build};
use crate::build::{Built, KeyCheck, Resources, check_out};
use crate::hbase::Cluster;
use crate::job::{FileLayout, Job, JobSpec};
use crate::plan::warn_before_build;
use crate::resolve::resolve_for;
use crate::storage::{FsPath, Storage, is_within, versioned};
use crate::{Error, Progress, Result, Unit};

/// It covers the tasks' results, the runs' index and the layout of their records too.
pub(crate) const FORMAT_VERSION: u32 = 2;
const PLAN_FILE: &str = "division.json";
pub const MAX_TASKS: usize = 4096;

/// How a job is divided.
#[derive(Serialize, Deserialize)]
struct ShardPlan {
    format_version: u32,
    /// Tells its results from those of any other plan.
    id: String,
    /// In each wave, at most.
    tasks: usize,
    /// Where the runs go, if not with the rest.
    #[serde(rename = "run_folders")]
    run_dirs: Vec<String>,
    /// Format version 1 does not say.
    #[serde(default)]
    file_layout: Option<FileLayout>,
    job: Job,
}

pub struct Shards<'s> {
    out: FsPath,
    dir: FsPath,
    plan: ShardPlan,
    storage: &'s Storage,
}

pub(crate) fn dir_for(out: &FsPath) -> FsPath {
    let name = match out.name() {
        long if long.len() > 200 => format!("{:032x}", xxhash_rust::xxh3::xxh3_128(long.as_bytes())),
        name => name.into(),
    };
    out.beside(&format!(".{name}.shards"))
}

pub(crate) fn check_task_count(tasks: usize) -> Result<()> {
    if !(1..=MAX_TASKS).contains(&tasks) {
        return Err(Error::setting("--tasks", format!("it must be from 1 to {MAX_TASKS}")));
    }
    Ok(())
}

fn own_dirs(parents: &[PathBuf], id: &str, storage: &Storage) -> Result<Vec<String>> {
    parents
        .iter()
        .map(|path| Ok(storage.path(&path.to_string_lossy())?.join(&format!("hfilegen-{id}")).to_string()))
        .collect()
}

impl<'s> Shards<'s> {
    /// Divides a job for many machines, or resumes its earlier plan. Gives the waves of tasks that are left.
    pub fn prepare(
        spec: &JobSpec,
        clusters: &[&Cluster],
        out: &FsPath,
        tasks: usize,
        storage: &'s Storage,
        progress: &dyn Progress,
    ) -> Result<Vec<Vec<Task>>> {
        let require_same = |earlier: &Job, problem: &str| {
            spec.change_from(earlier, storage, progress)?.map_or(Ok(()), |change| Err(change.error(out, problem)))
        };
        if is_build(out)? {
            require_same(&Manifest::read(out)?.job, "since this was built. Remove it, or choose another directory")?;
            return Ok(Vec::new());
        }
        if let Some(shards) = Self::open(out, storage)? {
            require_same(shards.job(), "since its tasks were prepared. Drop them with `hfilegen shard discard`")?;
            let layout = shards.plan.file_layout.as_ref();
            if shards.plan.tasks == tasks && layout.is_none_or(|layout| *layout == spec.file_layout()) {
                return shards.waves_left();
            }
        }
        let job = resolve_for(spec, clusters, false, storage, progress)?;
        warn_before_build(&job, out, progress);
        Self::create(job, spec.file_layout(), out, tasks, &[], storage)?.waves_left()
    }

    /// Divides `job` into so many `tasks` a wave, in place of any earlier plan for `out`.
    /// `run_dirs` share the sorted runs, and every task must be able to reach them.
    pub(crate) fn create(
        job: Job,
        file_layout: FileLayout,
        out: &FsPath,
        tasks: usize,
        run_dirs: &[PathBuf],
        storage: &'s Storage,
    ) -> Result<Self> {
        check_task_count(tasks)?;
        check_out(&job, out)?;
        Self::discard(out, storage)?;
        let id = format!("{:016x}", fastrand::u64(..));
        let run_dirs = own_dirs(run_dirs, &id, storage)?;
        let (dir, plan) = (
            dir_for(out),
            ShardPlan { format_version: FORMAT_VERSION, id, tasks, run_dirs, file_layout: Some(file_layout), job },
        );
        dir.create_dir()?;
        dir.join(PLAN_FILE).replace_with(&versioned::to_bytes(&plan), "draft")?;
        Ok(Self { out: out.clone(), dir, plan, storage })
    }

    /// `None` if no build into `out` is under way.
    pub fn open(out: &FsPath, storage: &'s Storage) -> Result<Option<Self>> {
        let Some(shards) = Self::read(out, storage)? else { return Ok(None) };
        // Its results do not count, so they cannot show that it was joined.
        let was_joined = shards.plan.format_version == 1 && is_build(out)?;
        Ok((!was_joined).then_some(shards))
    }

    fn read(out: &FsPath, storage: &'s Storage) -> Result<Option<Self>> {
        let dir = dir_for(out);
        let plan = versioned::read(&dir.join(PLAN_FILE), FORMAT_VERSION, "Discard the tasks, and start again")?;
        Ok(plan.map(|plan| Self { out: out.clone(), dir, plan, storage }))
    }

    /// Removes all that tasks have left for `out`, but not a build that is there.
    pub fn discard(out: &FsPath, storage: &Storage) -> Result<()> {
        match Shards::read(out, storage) {
            Ok(Some(shards)) => shards.run_dirs()?.iter().try_for_each(FsPath::remove)?,
            Ok(None) | Err(Error::Damaged { .. }) => {}
            Err(other) => return Err(other),
        }
        // First, so that half a directory is never taken for tasks under way.
        dir_for(out).join(PLAN_FILE).remove()?;
        dir_for(out).remove()
    }

    pub fn job(&self) -> &Job {
        &self.plan.job
    }

    /// The tasks of one wave may run in any order or at once, when the waves before it are done.
    fn waves_left(&self) -> Result<Vec<Vec<Task>>> {
        self.results().left_of(Wave::OF_BUILD.map(|wave| self.tasks_of(wave)).into())
    }

    fn results(&self) -> Results<'_> {
        Results { dir: &self.dir, suffix: self.suffix(), plan_id: &self.plan.id, subject: &self.out }
    }

    /// The runs of version 1 hold records of another layout. So its tasks are done again from the stored job, and
    /// their results get other names. Nothing is changed in place, since tasks may start on many machines at once.
    fn suffix(&self) -> &'static str {
        if self.plan.format_version == 1 { ".redone" } else { "" }
    }

    fn sort_wave(&self) -> Result<SortWave<'_>> {
        Ok(SortWave { job: self.job(), tasks: self.plan.tasks, run_dirs: self.run_dirs()?, results: self.results() })
    }

    fn run_dirs(&self) -> Result<Vec<FsPath>> {
        match &self.plan.run_dirs[..] {
            [] => Ok(vec![self.dir.join("runs")]),
            urls => urls.iter().map(|url| self.storage.path(url)).collect(),
        }
    }

    /// Whether sorting is unfinished, and its runs go elsewhere than into `dirs`, as when a disk has filled up.
    pub(crate) fn would_sort_outside(&self, dirs: &[PathBuf]) -> Result<bool> {
        let is_sorting = self.waves_left()?.first().is_some_and(|tasks| tasks[0].wave == Wave::Sort);
        Ok(is_sorting && own_dirs(dirs, &self.plan.id, self.storage)? != self.plan.run_dirs)
    }

    /// Whether `file` is something that the tasks have made.
    pub(crate) fn holds(&self, file: &str) -> bool {
        self.plan.run_dirs.iter().chain([&self.dir.to_string()]).any(|dir| is_within(file, dir))
    }

    /// Gives whether there was anything left to do.
    pub fn work(&self, task: Task, resources: &Resources, progress: &dyn Progress) -> Result<bool> {
        if !self.tasks_of(task.wave).contains(&task) {
            return Err(Error::setting(task, format!("the build {} has no such task", self.out)));
        }
        if self.results().is_done(task)? {
            return Ok(false);
        }
        let resources = &resources.spilling_beside(&self.dir);
        match task.wave {
            Wave::Sort => self.sort_wave()?.work(task, self.storage, resources, progress)?,
            _ => self.results().attempt(task, &[self.files_dir()], |dirs| {
                resources.run(|| self.write(task, &dirs[0], resources, progress))
            })?,
        }
        Ok(true)
    }

    /// Does the tasks that are not done yet, one after another, and joins them. Nobody else may be at work on them.
    pub(crate) fn finish(
        &self,
        check: Option<&dyn KeyCheck>,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<Built> {
        let parents = [self.run_dirs()?, vec![self.files_dir()]].concat();
        for left in self.waves_left()? {
            let wave = left[0].wave;
            // They would otherwise take room until the end.
            left.iter().try_for_each(|&task| remove_attempts(task, &parents))?;
            let rows = self.rows_in(wave)? * left.len() as u64 / self.tasks_of(wave).len() as u64;
            progress.begin(wave.stage(), rows, Unit::Rows);
            left.iter().try_for_each(|&task| self.work(task, resources, &WithinStage(progress)).map(drop))?;
        }
        self.join(check, progress)
    }

    /// How many rows or records all tasks of a wave go through.
    fn rows_in(&self, wave: Wave) -> Result<u64> {
        if wave == Wave::Sort {
            return Ok(self.job().source.rows());
        }
        Ok(self.sort_wave()?.stats()?.0.records[self.tables_of(wave)].iter().sum())
    }
}
