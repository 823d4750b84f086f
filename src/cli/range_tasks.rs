//! `hfilegen shard check`, `shard verify` and `shard export`, and the reports of their joins.

use std::fmt::Write;
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use hfilegen::build::Resources;
use hfilegen::hbase::Cluster;
use hfilegen::load::{CheckedBuild, CheckedCluster, OnExisting};
use hfilegen::range_tasks::{Finished, Outcome, Preparation};
use hfilegen::storage::FsPath;
use hfilegen::{Error, ReadOptions};
use serde_json::{Value, json};

use super::Context;
use super::clusters::{ClusterFlags, worst};
use super::export::{ExportFlags, Resolved};
use super::job_flags::{JobFileFlags, JobFlags};
use super::reading::ReadFlags;
use super::report::Report;
use super::run::DateFlags;
use super::shard::waves_report;
use super::verify::ScopeFlags;
use super::words::one_of;

#[derive(Args)]
struct TaskFlags {
    /// A new directory for the result, which every machine can reach. The tasks work in a hidden one beside it
    #[arg(long, short, value_name = "DIR")]
    out: String,
    /// Tasks in each wave
    #[arg(long, value_name = "N")]
    tasks: usize,
}

fn preparation<'a>(
    out: &'a FsPath,
    tasks: usize,
    clusters: &'a [Cluster<'a>],
    reading: ReadOptions,
    context: &'a Context,
) -> Preparation<'a> {
    Preparation { out, tasks, clusters, reading, storage: &context.storage, progress: &context.terminal }
}

#[derive(Args)]
pub struct CheckTasksFlags {
    /// The directory of the build, which every machine can reach
    #[arg(value_name = "BUILD")]
    build: String,
    #[command(flatten)]
    tasks: TaskFlags,
    /// The rule that the load will have. With any but fail, the join only counts the conflicts
    #[arg(long, value_name = "RULE", default_value = "fail", value_parser = one_of::<OnExisting>())]
    on_existing: OnExisting,
    #[command(flatten)]
    file: JobFileFlags,
    #[command(flatten)]
    clusters: ClusterFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl CheckTasksFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut spec = self.file.spec()?;
        self.clusters.apply(&mut spec)?;
        let (clusters, reading) = (context.required_clusters(&spec)?, self.read.options(&Resources::of(&spec)?));
        let (build, out) = (context.storage.path(&self.build)?, context.storage.path(&self.tasks.out)?);
        let waves = preparation(&out, self.tasks.tasks, &clusters, reading, context).check(&build, self.on_existing)?;
        Ok(waves_report(&out, &waves))
    }
}

#[derive(Args)]
pub struct VerifyTasksFlags {
    #[command(flatten)]
    tasks: TaskFlags,
    #[command(flatten)]
    dates: DateFlags,
    #[command(flatten)]
    scope: ScopeFlags,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl VerifyTasksFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.dates.spec_over(self.job.clone().spec()?)?;
        let (clusters, reading) = (context.required_clusters(&spec)?, self.read.options(&Resources::of(&spec)?));
        let (job, receipt, history) = self.scope.resolve(&self.job, &spec, false, &clusters, context)?;
        let out = context.storage.path(&self.tasks.out)?;
        let preparation = preparation(&out, self.tasks.tasks, &clusters, reading, context);
        Ok(waves_report(&out, &preparation.verify(job, self.scope.whole_table, history, receipt.as_ref())?))
    }
}

#[derive(Args)]
pub struct ExportTasksFlags {
    /// How many tasks to divide it into
    #[arg(long, value_name = "N")]
    tasks: usize,
    #[command(flatten)]
    export: ExportFlags,
}

impl ExportTasksFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let Resolved { cluster, request, out, options, types_from } = self.export.resolve(context)?;
        let waves = preparation(&out, self.tasks, &[cluster], options, context).export(&request, types_from)?;
        Ok(waves_report(&out, &waves))
    }
}

#[derive(Args)]
pub struct CheckedFlag {
    /// The result of `shard check`: the check then skips the table's files in which that found none of the keys
    #[arg(long, value_name = "DIR")]
    checked: Option<String>,
}

impl CheckedFlag {
    pub fn read(&self, context: &Context) -> Result<Option<Arc<CheckedBuild>>> {
        let Some(dir) = &self.checked else { return Ok(None) };
        match Finished::read(&context.storage.path(dir)?)? {
            Some(Finished { outcome: Outcome::Checked { checked, .. }, .. }) => Ok(Some(checked.into())),
            _ => Err(Error::setting("--checked", format!("{dir} is not the result of a joined `shard check`")).into()),
        }
    }
}

pub fn report(finished: &Finished, out: &FsPath) -> Result<Report> {
    let mut report = match &finished.outcome {
        Outcome::Checked { checked, on_existing } => report_check(checked, *on_existing)?,
        Outcome::Verified { report, receipt } => {
            let mut report = super::verify::report(report, false, &Ok(None))?;
            if let Some(receipt) = receipt {
                let stages: Vec<String> =
                    receipt.stages.iter().map(|(name, stage)| format!("{stage} on {name}")).collect();
                writeln!(report.text, "The receipt {} says: {}", receipt.file, stages.join(", "))?;
            }
            report.json["receipt"] = json!(receipt);
            report
        }
        Outcome::Exported { exported, cluster, form, types_from } => {
            super::export::report(exported, cluster, out, form, types_from.as_deref())?
        }
    };
    let as_of = finished.as_of.and_then(|millis| jiff::Timestamp::from_millisecond(millis).ok());
    as_of.iter().try_for_each(|time| writeln!(report.text, "This is as of the snapshot of {time:.0}."))?;
    report.json["as_of"] = json!(as_of.map(|time| time.to_string()));
    report.json["out"] = json!(out.to_string());
    Ok(report)
}

fn report_check(checked: &CheckedBuild, on_existing: OnExisting) -> Result<Report> {
    let (mut text, mut clusters) = (String::new(), Vec::new());
    for CheckedCluster { name, tables, .. } in &checked.clusters {
        for (table, found) in tables {
            writeln!(text, "{table} on {name}: {}", super::load::describe(found, false, on_existing))?;
        }
        let tables: Value = tables.iter().map(|(table, found)| (table.to_string(), json!(found))).collect();
        clusters.push(json!({ "name": name, "tables": tables }));
    }
    let conflicts: Vec<Error> = checked.clusters.iter().filter_map(CheckedCluster::conflict).collect();
    let failure = if on_existing == OnExisting::Fail { worst(conflicts.iter()) } else { None };
    Ok(Report { text, json: json!({ "clusters": clusters }), failure })
}
