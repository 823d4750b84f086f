//! `hfilegen run`

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use hfilegen::build::Resources;
use hfilegen::job::{Dates, Day, JobSpec};
use hfilegen::load::Method;
use hfilegen::run::{Attempt, BatchOutcome, ClusterId, ClusterRecord, Receipt, Run, Stage};
use hfilegen::size::Size;
use hfilegen::storage::FsPath;
use hfilegen::{Error, Progress};
use serde_json::{Value, json};

use super::Context;
use super::clusters::worst;
use super::job_flags::JobFlags;
use super::load::{StagingFlags, WriteFlags, restamped};
use super::reading::describe_reading;
use super::registry::RegistryFlag;
use super::report::{Report, count};

/// Its state is safe at any moment, so a run need not wait for a server that does not answer.
const STOP_WITHIN: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct DateFlags {
    /// The first of a range of dates, spelled as the export spells them
    #[arg(long, value_name = "DATE", requires = "to")]
    from: Option<Day>,
    /// The last of them
    #[arg(long, value_name = "DATE", requires = "from")]
    to: Option<Day>,
}

impl DateFlags {
    pub fn range(&self) -> Option<(Day, Day)> {
        self.from.zip(self.to)
    }

    /// `spec` for all of these dates at once.
    pub fn spec_over(&self, spec: JobSpec) -> Result<JobSpec> {
        Ok(Dates::of(&spec, self.range())?.map(|dates| dates.spec_over(&spec, dates.span)).unwrap_or(spec))
    }
}

#[derive(Args)]
pub struct WorkFlags {
    /// A local directory for builds and receipts [default: the job file's name with .work]
    #[arg(long, value_name = "DIR")]
    work: Option<String>,
}

impl WorkFlags {
    pub fn dir(&self, job_file: Option<&Path>, context: &Context) -> Result<FsPath> {
        Ok(self
            .dir_if_any(job_file, context)?
            .ok_or_else(|| Error::setting("--work", "it is missing; give it, or a --job"))?)
    }

    pub fn dir_if_any(&self, job_file: Option<&Path>, context: &Context) -> Result<Option<FsPath>> {
        let beside_job = || job_file.map(|file| file.with_extension("work").to_string_lossy().into());
        Ok(self.work.clone().or_else(beside_job).map(|dir| context.storage.path(&dir)).transpose()?)
    }
}

/// How this process was started.
pub fn this_command(job_file: Option<&Path>) -> Result<Attempt> {
    let text = |path: &Path| path.to_string_lossy().into();
    Ok(Attempt {
        dir: text(&std::env::current_dir()?),
        command: std::env::args_os().map(|word| text(word.as_ref())).collect(),
        job_file: job_file.map(std::path::absolute).transpose()?.as_deref().map(text),
        ..Attempt::default()
    })
}

#[derive(Args)]
pub struct RunFlags {
    #[command(flatten)]
    work: WorkFlags,
    #[command(flatten)]
    dates: DateFlags,
    /// How many dates go into one load, since each load adds a file to every region
    #[arg(long, value_name = "N", default_value_t = 1, requires = "from", conflicts_with = "build")]
    batch_days: u32,
    /// Verify only about so many rows, which proves less; the build is then kept
    #[arg(long, value_name = "ROWS")]
    sample: Option<u64>,
    /// Check, load and verify dates that were loaded before, from their export and job as they are now
    #[arg(long)]
    again: bool,
    /// Go on although the table was last loaded with another rowkey
    #[arg(long)]
    allow_new_key: bool,
    /// After a correction: the possible leftovers that were reported are not this job's rows
    #[arg(long)]
    accept_unplaced: bool,
    /// Another job loads the same date into the table, so rows of that date that the source lacks are not extra
    #[arg(long)]
    shared_date: bool,
    /// Stop waiting for a cluster that an earlier run of these dates named
    #[arg(long, value_name = "NAME")]
    drop_cluster: Vec<String>,
    /// Load this build of all the dates, as `shard` or `build` made it, and make none
    #[arg(long, value_name = "DIR")]
    build: Option<String>,
    /// Remove that build once every cluster has verified
    #[arg(long, requires = "build")]
    remove_build: bool,
    /// Stop once the dates are loaded, and leave their proof to `shard verify` or to a later run
    #[arg(long, conflicts_with = "sample")]
    load_only: bool,
    /// Build in this many tasks; a run that stops loses the work of one at most
    /// [default: one for 2 million rows, up to 16]
    #[arg(long, value_name = "N", conflicts_with = "build")]
    tasks: Option<usize>,
    #[command(flatten)]
    registry: RegistryFlag,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    staging: StagingFlags,
    #[command(flatten)]
    write: WriteFlags,
}

impl RunFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        context.terminal.stop_within(STOP_WITHIN, context.ending.clone());
        let (file, mut spec) = (self.job.file.clone(), self.job.spec()?);
        self.staging.apply(&mut spec)?;
        let dates = Dates::required_by(&spec, self.dates.range(), &context.terminal)?;
        let on_first =
            |spec: &JobSpec| dates.as_ref().map_or(spec.clone(), |dates| dates.spec_on(spec, dates.span.first));
        let clusters = context.required_clusters(&on_first(&spec))?;

        // Where --cluster picks some of the job file's, the others are still to come.
        let mut others = on_first(&file.spec()?);
        let is_chosen = |name: &String| spec.clusters.iter().any(|(chosen, _)| chosen == name);
        let is_a_choice = others.clusters.iter().any(|(name, _)| is_chosen(name));
        others.clusters.retain(|(name, _)| is_a_choice && !is_chosen(name));

        let (work, resources) = (self.work.dir(file.job.as_deref(), context)?, Resources::of(&on_first(&spec))?);
        resources.limit_shared_threads();
        let registry = self.registry.open()?;
        let run = Run {
            spec: &spec,
            dates: dates.as_ref(),
            batch_days: self.batch_days,
            work: &work,
            clusters: &clusters,
            later_clusters: context.clusters(&others)?.iter().map(ClusterId::unasked).collect(),
            dropped_clusters: &self.drop_cluster,
            given_build: self.build.map(|build| context.storage.path(&build)).transpose()?,
            removes_given_build: self.remove_build,
            only_loads: self.load_only,
            tasks: self.tasks,
            key_check: registry.as_deref(),
            load: self.staging.options(
                self.write.options(Method::BulkLoad, work.clone(), &resources),
                &resources,
                context,
            )?,
            sample: self.sample,
            again: self.again,
            allows_new_key: self.allow_new_key,
            accepts_unplaced: self.accept_unplaced,
            shares_date: self.shared_date,
            attempt: this_command(file.job.as_deref())?,
            storage: &context.storage,
            resources: &resources,
            progress: &context.terminal,
        };
        let report = report(&run.run()?)?;
        // The clusters' own errors only repeat that.
        if report.failure.is_some() {
            context.terminal.check_interrupt()?;
        }
        Ok(report)
    }
}

fn report(outcomes: &[BatchOutcome]) -> Result<Report> {
    let (mut text, mut batches, mut rows, mut bytes) = (String::new(), Vec::<Value>::new(), 0, 0);
    for BatchOutcome { name, receipt_file, receipt, was_done, loaded_on, .. } in outcomes {
        let Some(receipt) = receipt else { continue };
        writeln!(text, "{name}{}", if *was_done { ": nothing left to do" } else { "" })?;
        for table in receipt.tables.iter().filter(|_| !was_done) {
            let (written, files) = (count(table.rows.written, "row"), count(table.files, "file"));
            let rejected = if table.rows.rejected > 0 {
                format!(", {} set aside", count(table.rows.rejected, "bad row"))
            } else {
                String::new()
            };
            writeln!(text, "  {}: {written} in {files} ({}){rejected}", table.name, Size(table.bytes))?;
            (rows, bytes) = (rows + table.rows.written, bytes + table.bytes);
        }
        if !was_done {
            receipt
                .clusters
                .iter()
                .filter(|record| !record.is_dropped)
                .try_for_each(|record| describe(&mut text, receipt, record, loaded_on))?;
            receipt.job.source.skipped.iter().try_for_each(|skipped| writeln!(text, "  Skipped: {skipped}"))?;
            writeln!(text, "  The receipt is {receipt_file}")?;
        }
        let to_json = |record: &ClusterRecord| {
            let (name, stage) = (&record.cluster.name, receipt.proof_on(&record.cluster, None));
            let files = files_loaded(record, loaded_on).unwrap_or(0);
            json!({ "name": name, "stage": stage, "error": record.error, "files_loaded": files })
        };
        let clusters: Vec<Value> = receipt.clusters.iter().filter(|record| !record.is_dropped).map(to_json).collect();
        batches.push(json!({
            "name": name,
            "was_done": was_done,
            "dates": receipt.dates,
            "tables": receipt.tables,
            "clusters": clusters,
            "receipt": receipt_file.to_string(),
        }));
    }
    let failure = worst(outcomes.iter().flat_map(|outcome| &outcome.errors));
    Ok(Report { text, json: json!({ "rows": rows, "bytes": bytes, "batches": batches }), failure })
}

/// A figure of the cluster's last load, over all tables.
fn load_total(record: &ClusterRecord, figure: &str) -> u64 {
    let tables = record.load["tables"].as_object().into_iter().flat_map(|tables| tables.values());
    tables.filter_map(|table| table[figure].as_u64()).sum()
}

/// `None` unless this run did the cluster's load.
fn files_loaded(record: &ClusterRecord, loaded_on: &[String]) -> Option<u64> {
    loaded_on.contains(&record.cluster.name).then(|| load_total(record, "files_loaded"))
}

fn describe(text: &mut String, receipt: &Receipt, record: &ClusterRecord, loaded_on: &[String]) -> std::fmt::Result {
    write!(text, "  {}: {}", record.cluster.name, receipt.proof_on(&record.cluster, None))?;
    if record.kept_rows() > 0 {
        write!(text, ", but for {} with other values", count(record.kept_rows(), "kept row"))?;
    }
    match files_loaded(record, loaded_on) {
        Some(0) => write!(text, "; no file had to be loaded")?,
        None if !matches!(record.stage, Stage::Pending | Stage::Loading) => write!(text, "; an earlier run loaded it")?,
        _ => {}
    }
    match load_total(record, "cells_restamped") {
        0 => writeln!(text)?,
        cells => writeln!(text, "; {}", restamped(cells))?,
    }
    let is_current = matches!(record.stage, Stage::Verified | Stage::Sampled);
    for table in record.verify["tables"].as_array().into_iter().flatten().filter(|_| is_current) {
        if let Ok((name, read, searched)) =
            serde_json::from_value::<(String, _, _)>(json!([table["name"], table["read"], table["searched"]]))
        {
            writeln!(text, "    {name}: {}", describe_reading(read, searched))?;
        }
    }
    Ok(())
}
