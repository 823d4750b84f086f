//! `hfilegen shard`

use anyhow::Result;
use clap::{Args, Subcommand};
use hfilegen::Error;
use hfilegen::artifact::Manifest;
use hfilegen::build::Resources;
use hfilegen::job::{Dates, JobSpec};
use hfilegen::plan::warn_after_build;
use hfilegen::shard::{Shards, Task};
use hfilegen::storage::FsPath;
use serde_json::json;

use super::Context;
use super::job_flags::{JobFlags, ResourceFlags};
use super::registry::RegistryFlag;
use super::report::Report;
use super::run::DateFlags;

#[derive(Subcommand)]
pub enum ShardCommand {
    /// Divide a build into waves of tasks, and print those that are left to do
    Prepare(Box<PrepareFlags>),
    /// Do one task, on any machine, once the waves before it are done
    Work {
        /// The --out of `prepare`
        #[arg(value_name = "DIR")]
        out: String,
        /// Such as sort-0
        task: Task,
        #[command(flatten)]
        resources: ResourceFlags,
    },
    /// Check that every task is done, and publish the build
    Join {
        /// The --out of `prepare`
        #[arg(value_name = "DIR")]
        out: String,
        #[command(flatten)]
        registry: RegistryFlag,
    },
    /// Remove the tasks of an unfinished build
    Discard {
        /// The --out of `prepare`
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
    Error::setting(out, "no build into it is under way. Start one with `hfilegen shard prepare`")
}

impl ShardCommand {
    pub fn run(self, context: &Context) -> Result<Report> {
        let storage = &context.storage;
        match self {
            Self::Prepare(flags) => flags.run(context),
            Self::Work { out, task, resources } => {
                let (out, mut spec) = (storage.path(&out)?, JobSpec::default());
                resources.apply(&mut spec);
                let shards = Shards::open(&out, storage)?.ok_or_else(|| not_prepared(&out))?;
                let was_done = !shards.work(task, &Resources::of(&spec)?, &context.terminal)?;
                let text = format!("{task} {} done\n", if was_done { "was already" } else { "is" });
                Ok(Report::new(text, json!({ "task": task, "was_done": was_done })))
            }
            Self::Join { out, registry } => {
                let (out, registry) = (storage.path(&out)?, registry.open()?);
                if let Some(shards) = Shards::open(&out, storage)? {
                    let built = shards.join(registry.as_deref(), &context.terminal)?;
                    return super::build::report(
                        &built,
                        &warn_after_build(&built, Vec::new(), &context.terminal),
                        &out,
                    );
                }
                let manifest = Manifest::read(&out).map_err(|_| not_prepared(&out))?;
                registry.map_or(Ok(()), |registry| registry.admit(&out, &manifest, &context.terminal))?;
                Shards::discard(&out, storage)?;
                let json = json!({ "out": out.to_string(), "fingerprint": manifest.fingerprint });
                Ok(Report::new(format!("{out} was already built\n"), json))
            }
            Self::Discard { out } => {
                Shards::discard(&storage.path(&out)?, storage)?;
                Ok(Report::new(String::new(), json!({})))
            }
        }
    }
}

impl PrepareFlags {
    fn run(self, context: &Context) -> Result<Report> {
        let mut spec = self.job.spec()?;
        if let Some(dates) = Dates::of(&spec, self.dates.range())? {
            spec = dates.spec_over(&spec, dates.span);
        }
        let (clusters, out) = (context.clusters(&spec)?, context.storage.path(&self.out)?);
        let waves =
            Shards::prepare(&spec, &Vec::from_iter(&clusters), &out, self.tasks, &context.storage, &context.terminal)?;
        let line = |tasks: &Vec<Task>| tasks.iter().map(Task::to_string).collect::<Vec<_>>().join(" ") + "\n";
        Ok(Report::new(waves.iter().map(line).collect(), json!({ "out": out.to_string(), "waves": waves })))
    }
}
