//! `hfilegen shard`

use anyhow::Result;
use clap::{Args, Subcommand};
use hfilegen::Error;
use hfilegen::artifact::Manifest;
use hfilegen::build::Resources;
use hfilegen::job::JobSpec;
use hfilegen::plan::warn_after_build;
use hfilegen::range_tasks::{Finished, RangeTasks};
use hfilegen::shard::{Shards, Task};
use hfilegen::storage::FsPath;
use serde_json::json;

use super::Context;
use super::job_flags::{JobFlags, ResourceFlags};
use super::range_tasks::{CheckTasksFlags, ExportTasksFlags, VerifyTasksFlags};
use super::registry::RegistryFlag;
use super::report::Report;
use super::run::DateFlags;

#[derive(Subcommand)]
pub enum ShardCommand {
    /// Divide a build into waves of tasks, and print those that are left to do
    Prepare(Box<PrepareFlags>),
    /// Divide the check of a build's keys against the live tables into tasks, and print those that are left
    Check(Box<CheckTasksFlags>),
    /// Divide `verify` into waves of tasks, and print those that are left
    Verify(Box<VerifyTasksFlags>),
    /// Divide `export` into tasks, and print those that are left
    Export(Box<ExportTasksFlags>),
    /// Do one task, on any machine, once the waves before it are done
    Work {
        /// The --out of `prepare`, `check`, `verify` or `export`
        #[arg(value_name = "DIR")]
        out: String,
        /// Such as sort-0
        task: Task,
        #[command(flatten)]
        resources: ResourceFlags,
    },
    /// Check that every task is done, and publish the build or the result
    Join {
        /// The --out of `prepare`, `check`, `verify` or `export`
        #[arg(value_name = "DIR")]
        out: String,
        #[command(flatten)]
        registry: RegistryFlag,
    },
    /// Remove unfinished tasks, and their snapshots
    Discard {
        /// The --out of `prepare`, `check`, `verify` or `export`
        #[arg(value_name = "DIR")]
        out: String,
    },
}

#[derive(Args)]
pub struct PrepareFlags {
    /// A new directory for the build, which every machine can reach. The tasks work in a hidden one beside it
    #[arg(long, short, value_name = "DIR")]
    out: String,
    /// Tasks in each wave
    #[arg(long, value_name = "N")]
    tasks: usize,
    #[command(flatten)]
    dates: DateFlags,
    #[command(flatten)]
    job: JobFlags,
}

fn not_prepared(out: &FsPath) -> Error {
    Error::setting(out, "it has no tasks. Make them with `hfilegen shard prepare`, `check`, `verify` or `export`")
}

impl ShardCommand {
    pub fn run(self, context: &Context) -> Result<Report> {
        let storage = &context.storage;
        match self {
            Self::Prepare(flags) => flags.run(context),
            Self::Check(flags) => flags.run(context),
            Self::Verify(flags) => flags.run(context),
            Self::Export(flags) => flags.run(context),
            Self::Work { out, task, resources } => {
                let (out, mut spec) = (storage.path(&out)?, JobSpec::default());
                resources.apply(&mut spec);
                let resources = Resources::of(&spec)?;
                resources.limit_shared_threads();
                let was_done = !match RangeTasks::open(&out, storage, &context.terminal)? {
                    Some(tasks) => tasks.work(task, &resources)?,
                    None => {
                        let shards = Shards::open(&out, storage)?.ok_or_else(|| not_prepared(&out))?;
                        shards.work(task, &resources, &context.terminal)?
                    }
                };
                let text = format!("{task} {} done\n", if was_done { "was already" } else { "is" });
                Ok(Report::new(text, json!({ "task": task, "was_done": was_done })))
            }
            Self::Join { out, registry } => {
                let (out, registry) = (storage.path(&out)?, registry.open()?);
                if let Some(tasks) = RangeTasks::open(&out, storage, &context.terminal)? {
                    return super::range_tasks::report(&tasks.join()?, &out);
                }
                if let Some(shards) = Shards::open(&out, storage)? {
                    let built = shards.join(registry.as_deref(), &context.terminal)?;
                    return super::build::report(
                        &built,
                        &warn_after_build(&built, Vec::new(), &context.terminal),
                        &out,
                    );
                }
                if let Some(finished) = Finished::read(&out)? {
                    return super::range_tasks::report(&finished, &out);
                }
                let manifest = Manifest::read(&out).map_err(|_| not_prepared(&out))?;
                registry.map_or(Ok(()), |registry| registry.admit(&out, &manifest, &context.terminal))?;
                Shards::discard(&out, storage)?;
                let json = json!({ "out": out.to_string(), "fingerprint": manifest.fingerprint });
                Ok(Report::new(format!("{out} was already built\n"), json))
            }
            Self::Discard { out } => {
                let out = storage.path(&out)?;
                match RangeTasks::open(&out, storage, &context.terminal) {
                    Ok(Some(tasks)) => tasks.discard()?,
                    Ok(None) | Err(Error::Damaged { .. }) => Shards::discard(&out, storage)?,
                    Err(other) => return Err(other.into()),
                }
                Ok(Report::new(String::new(), json!({})))
            }
        }
    }
}

impl PrepareFlags {
    fn run(self, context: &Context) -> Result<Report> {
        let spec = self.dates.spec_over(self.job.spec()?)?;
        let (clusters, out) = (context.clusters(&spec)?, context.storage.path(&self.out)?);
        let waves =
            Shards::prepare(&spec, &Vec::from_iter(&clusters), &out, self.tasks, &context.storage, &context.terminal)?;
        Ok(waves_report(&out, &waves))
    }
}

/// A line for each wave.
pub fn waves_report(out: &FsPath, waves: &[Vec<Task>]) -> Report {
    let line = |tasks: &Vec<Task>| tasks.iter().map(Task::to_string).collect::<Vec<_>>().join(" ") + "\n";
    Report::new(waves.iter().map(line).collect(), json!({ "out": out.to_string(), "waves": waves }))
}
