//! The check, `verify` and `export` as tasks, each of which reads a key range of one snapshot for each table.
//!
//! Attempts and their results are as for a build's tasks. Joining publishes a directory with the files that the tasks
//! made and [`RESULT_FILE`], and then deletes the snapshots.

mod check;
mod clusters;
mod export;
mod join;
mod verify;

use serde::{Deserialize, Serialize};

use self::check::CheckWork;
use self::clusters::SharedCluster;
use self::export::ExportWork;
pub use self::join::{Finished, Outcome};
use self::verify::VerifyWork;
use crate::artifact::Draft;
use crate::build::{Resources, Share};
use crate::hbase::Cluster;
use crate::shard::{FORMAT_VERSION, Results, Shards, Task, Wave, check_task_count, dir_for};
use crate::storage::{FsPath, Storage, versioned};
use crate::stored::{Read, ReadOptions};
use crate::{Error, Progress, Result};

const PLAN_FILE: &str = "ranges.json";
/// Hive and Spark pass over a name that starts with an underscore.
const RESULT_FILE: &str = "_result.json";

#[derive(Serialize, Deserialize)]
struct RangePlan {
    format_version: u32,
    /// Tells its results from those of any other plan.
    id: String,
    /// The digest of what was asked for. Only the same request goes on with these tasks.
    request: String,
    /// In each wave, at most.
    tasks: usize,
    /// Of each task.
    max_bandwidth: Option<u64>,
    clusters: Vec<SharedCluster>,
    work: Work,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Work {
    Check(CheckWork),
    Verify(Box<VerifyWork>),
    Export(Box<ExportWork>),
}

/// What one task gave, and the name and size of each file that it made.
#[derive(Serialize, Deserialize)]
struct RangeResult<T> {
    found: T,
    files: Vec<(String, u64)>,
}

/// Work that is to be divided. Each of its methods gives the waves of tasks that are left.
pub struct Preparation<'a> {
    /// A new directory, which every machine can reach.
    pub out: &'a FsPath,
    pub tasks: usize,
    pub clusters: &'a [Cluster<'a>],
    /// Its memory and threads are not used: each task has its own.
    pub reading: ReadOptions,
    pub storage: &'a Storage,
    pub progress: &'a dyn Progress,
}

impl Preparation<'_> {
    /// Goes on with the tasks of the same `request`, or else starts anew. `share` takes the snapshots.
    fn divide(
        &self,
        request: impl Serialize,
        share: impl FnOnce(&mut [SharedCluster]) -> Result<Work>,
    ) -> Result<Vec<Vec<Task>>> {
        let Self { out, tasks, storage, progress, reading: ReadOptions { read, max_bandwidth, .. }, .. } = *self;
        check_task_count(tasks)?;
        if read == Read::Rpc {
            return Err(Error::setting("--read", "tasks read the table's files. For rpc, leave out `shard`"));
        }
        if Shards::open(out, storage)?.is_some() {
            return Err(Error::setting("--out", format!("a build into {out} is under way; choose another directory")));
        }
        Draft::check_vacant(out)?;
        let mut clusters = self.clusters.iter().map(SharedCluster::of).collect::<Result<Vec<_>>>()?;
        let request = serde_json::json!([request, tasks, max_bandwidth, clusters]).to_string();
        let request = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(request.as_bytes()));
        if let Some(earlier) = RangeTasks::open(out, storage, progress)? {
            let mut shared = earlier.plan.clusters.iter().zip(self.clusters);
            if earlier.plan.request == request && shared.all(|(shared, cluster)| shared.has_snapshots_on(cluster)) {
                return earlier.waves_left();
            }
            progress.warn("the earlier tasks were of another request, or their snapshot is gone, so they start anew");
            earlier.discard()?;
        }

        let delete_snapshots =
            |clusters: &[SharedCluster]| clusters.iter().for_each(|it| it.delete_snapshots(storage, progress));
        let work = share(&mut clusters).inspect_err(|_| delete_snapshots(&clusters))?;
        let id = format!("{:016x}", fastrand::u64(..));
        let plan = RangePlan { format_version: FORMAT_VERSION, id, request, tasks, max_bandwidth, clusters, work };
        let created = RangeTasks { out: out.clone(), dir: dir_for(out), plan, storage, progress };
        created.save().inspect_err(|_| delete_snapshots(&created.plan.clusters))?;
        created.waves_left()
    }
}

pub struct RangeTasks<'a> {
    out: FsPath,
    dir: FsPath,
    plan: RangePlan,
    storage: &'a Storage,
    progress: &'a dyn Progress,
}

impl<'a> RangeTasks<'a> {
    /// `None` if no check, `verify` or `export` into `out` is under way.
    pub fn open(out: &FsPath, storage: &'a Storage, progress: &'a dyn Progress) -> Result<Option<Self>> {
        let dir = dir_for(out);
        let plan = versioned::read(&dir.join(PLAN_FILE), FORMAT_VERSION, "Discard the tasks, and start again")?;
        Ok(plan.map(|plan| Self { out: out.clone(), dir, plan, storage, progress }))
    }

    fn save(&self) -> Result<()> {
        self.dir.remove()?;
        self.dir.create_dir()?;
        self.dir.join(PLAN_FILE).replace_with(&versioned::to_bytes(&self.plan), "draft")
    }

    /// Deletes the snapshots that were taken, and all that the tasks have left.
    pub fn discard(&self) -> Result<()> {
        self.plan.clusters.iter().for_each(|cluster| cluster.delete_snapshots(self.storage, self.progress));
        self.dir.join(PLAN_FILE).remove()?;
        self.dir.remove()
    }

    fn results(&self) -> Results<'_> {
        Results { dir: &self.dir, suffix: "", plan_id: &self.plan.id, subject: &self.out }
    }

    /// Each attempt has a directory in it.
    fn files_dir(&self) -> FsPath {
        self.dir.join("files")
    }

    /// The wave that reads the snapshots.
    fn last_wave(&self) -> Wave {
        match self.plan.work {
            Work::Check(_) => Wave::Check,
            Work::Verify(_) => Wave::Verify,
            Work::Export(_) => Wave::Export,
        }
    }

    fn tasks_of(&self, wave: Wave) -> Vec<Task> {
        let regions = self.plan.clusters.iter().map(SharedCluster::most_regions).max().unwrap_or(0);
        wave.tasks(match (&self.plan.work, wave) {
            (Work::Verify(_), Wave::Sort) => self.plan.tasks,
            (Work::Verify(work), Wave::Dedup) if work.job.index_depends_on_dedup() => regions.min(self.plan.tasks),
            (Work::Export(work), Wave::Export) => work.plan.parts.len().min(self.plan.tasks),
            _ if wave == self.last_wave() => regions.min(self.plan.tasks),
            _ => 0,
        })
    }

    fn waves_left(&self) -> Result<Vec<Vec<Task>>> {
        self.results().left_of([Wave::Sort, Wave::Dedup, self.last_wave()].map(|wave| self.tasks_of(wave)).into())
    }

    /// Gives whether there was anything left to do.
    pub fn work(&self, task: Task, resources: &Resources) -> Result<bool> {
        let tasks = self.tasks_of(task.wave);
        if !tasks.contains(&task) {
            return Err(Error::setting(task, format!("{} has no such task", self.out)));
        }
        if self.results().is_done(task)? {
            return Ok(false);
        }
        let connect = |shared: &SharedCluster| shared.connect(self.storage, self.progress);
        let clusters = self.plan.clusters.iter().map(connect).collect::<Result<Vec<_>>>()?;
        let (memory, threads, max_bandwidth) = (resources.memory / 2, resources.threads, self.plan.max_bandwidth);
        let on = TaskContext {
            task,
            share: Share { number: task.number, of: tasks.len() },
            clusters: &clusters,
            reading: ReadOptions { read: Read::Files, memory, threads, max_bandwidth },
            resources: &resources.spilling_beside(&self.dir),
        };
        match &self.plan.work {
            Work::Check(work) => self.attempt(task, |dir| work.run(self, &on, dir)),
            Work::Verify(work) => work.run(self, &on),
            Work::Export(work) => self.attempt(task, |dir| work.run(self, &on, dir)),
        }?;
        Ok(true)
    }

    /// `work` gets a new directory for its files.
    fn attempt<T: Serialize>(&self, task: Task, work: impl FnOnce(&FsPath) -> Result<T>) -> Result<()> {
        self.results().attempt(task, &[self.files_dir()], |dirs| {
            let found = work(&dirs[0])?;
            Ok(RangeResult { found, files: dirs[0].list()?.into_iter().map(|file| (file.name, file.len)).collect() })
        })
    }
}

/// One task at work.
struct TaskContext<'a> {
    task: Task,
    share: Share,
    /// Those of the plan, in its order.
    clusters: &'a [Cluster<'a>],
    reading: ReadOptions,
    resources: &'a Resources,
}
