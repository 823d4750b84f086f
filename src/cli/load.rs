//! `hfilegen load` and `put`

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context as _, Result};
use clap::Args;
use hfilegen::Error;
use hfilegen::artifact::Manifest;
use hfilegen::build::Resources;
use hfilegen::job::{Codec, JobSpec, ResourcesSpec};
use hfilegen::load::{ClusterLoad, Destination, LoadOptions, Method, OnExisting, StoreFileLimit, TableLoad, load};
use hfilegen::size::Size;
use hfilegen::storage::FsPath;
use hfilegen::upload::UploadOptions;
use serde_json::json;

use super::Context;
use super::clusters::{ClusterFlags, new_file_name, worst};
use super::job_flags::{JobFileFlags, JobFlags};
use super::range_tasks::CheckedFlag;
use super::reading::{ReadFlags, source_words};
use super::report::{Report, count};
use super::words::one_of;

#[derive(Args)]
#[command(next_help_heading = "Loading")]
pub struct WriteFlags {
    /// Create the table and its indexes, pre-split, where they are missing
    #[arg(long)]
    create_table: bool,
    /// What to do with rows that the table holds with other values, or that were deleted
    #[arg(long, value_name = "RULE", default_value = "fail", value_parser = one_of::<OnExisting>())]
    on_existing: OnExisting,
    /// With overwrite: also replace cells that were written later, where the job states its timestamp or corrects a date
    #[arg(long)]
    restamp: bool,
    /// Do not wait for other loads into the same table
    #[arg(long)]
    no_lock: bool,
    /// Go on although the table replicates to a cluster that is not named here
    #[arg(long)]
    allow_unnamed_peers: bool,
}

impl WriteFlags {
    pub fn options(&self, method: Method, backup: FsPath, resources: &Resources) -> LoadOptions {
        LoadOptions {
            method,
            checks_only: false,
            on_existing: self.on_existing,
            restamps: self.restamp,
            keeps_newer: false,
            backup,
            creates_tables: self.create_table,
            takes_locks: !self.no_lock,
            allows_unnamed_peers: self.allow_unnamed_peers,
            is_verified_next: false,
            earlier_check: None,
            reading: ReadFlags::by_rpc().options(resources),
            upload: UploadOptions::default(),
            store_file_limit: StoreFileLimit { max_files: None, max_wait: Duration::ZERO },
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Loading")]
pub struct StagingFlags {
    /// Where the build was uploaded, or a directory to upload it into; one for each --cluster
    #[arg(long, value_name = "URL")]
    staging: Vec<String>,
    /// Wait while a region has so many files in a family [default: three quarters of hbase.hstore.blockingStoreFiles]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_files: Option<u32>,
    /// How long to wait for that, such as 90s or 4h
    #[arg(long, value_name = "TIME", default_value = "1h", value_parser = duration)]
    max_wait: Duration,
    #[command(flatten)]
    read: ReadFlags,
    #[command(flatten)]
    checked: CheckedFlag,
}

fn duration(text: &str) -> Result<Duration, String> {
    let duration =
        text.to_lowercase().parse::<jiff::SignedDuration>().ok().filter(|duration| duration.as_hours() < 10_000);
    duration.and_then(|duration| duration.try_into().ok()).ok_or_else(|| "write a time such as 90s, 30m or 4h".into())
}

impl StagingFlags {
    pub fn apply(&self, spec: &mut JobSpec) -> Result<()> {
        if !spec.clusters.is_empty() && ![0, spec.clusters.len()].contains(&self.staging.len()) {
            return Err(Error::setting("--staging", "give one for each cluster, in the same order").into());
        }
        let clusters = spec.clusters.iter_mut().zip(&self.staging);
        clusters.for_each(|((_, cluster), staging)| cluster.staging = Some(staging.clone()));
        Ok(())
    }

    pub fn options(&self, others: LoadOptions, resources: &Resources, context: &Context) -> Result<LoadOptions> {
        let store_file_limit =
            StoreFileLimit { max_files: self.max_files.map(|files| files as usize), max_wait: self.max_wait };
        let upload = UploadOptions { max_bandwidth: self.read.max_bandwidth, ..others.upload };
        let (reading, earlier_check) = (self.read.options(resources), self.checked.read(context)?);
        Ok(LoadOptions { reading, earlier_check, upload, store_file_limit, ..others })
    }
}

/// Those that `load` and `put` have, and `run` has not.
#[derive(Args)]
#[command(next_help_heading = "Loading")]
struct StepFlags {
    #[command(flatten)]
    write: WriteFlags,
    /// A new file for the cells that are overwritten [default: one in the current directory]
    #[arg(long, value_name = "FILE")]
    backup: Option<String>,
    /// Stop after the checks, and write nothing
    #[arg(long)]
    check_only: bool,
}

impl StepFlags {
    fn options(&self, method: Method, resources: &Resources, context: &Context) -> Result<LoadOptions> {
        let backup = context.storage.path(&self.backup.clone().unwrap_or_else(|| new_file_name("overwritten")))?;
        Ok(LoadOptions { checks_only: self.check_only, ..self.write.options(method, backup, resources) })
    }
}

#[derive(Args)]
pub struct LoadFlags {
    /// The directory that `build` made
    #[arg(value_name = "DIR")]
    build: String,
    #[command(flatten)]
    file: JobFileFlags,
    #[command(flatten)]
    clusters: ClusterFlags,
    /// The memory for reading the tables' files, such as 2GiB [default: 2GiB, or more with many threads]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Size>,
    /// The threads that read the tables' files, and split the build's files if the regions have changed [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    #[command(flatten)]
    staging: StagingFlags,
    #[command(flatten)]
    step: StepFlags,
}

impl LoadFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut spec = self.file.spec()?;
        let (threads, memory) = (self.threads.or(spec.resources.threads), self.memory.or(spec.resources.memory));
        spec.resources = ResourcesSpec { threads, memory, ..ResourcesSpec::default() };
        let resources = Resources::of(&spec)?;
        resources.limit_shared_threads();
        self.clusters.apply(&mut spec)?;
        context.required_clusters(&spec)?;
        self.staging.apply(&mut spec)?;
        let options =
            self.staging.options(self.step.options(Method::BulkLoad, &resources, context)?, &resources, context)?;
        load_and_report(&context.storage.path(&self.build)?, &options, &spec, context)
    }
}

#[derive(Args)]
pub struct PutFlags {
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    step: StepFlags,
}

impl PutFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let mut spec = self.job.clone().spec()?;
        context.required_clusters(&spec)?;
        let resources = Resources::of(&spec)?;
        let options = self.step.options(Method::Puts, &resources, context)?;
        resources.limit_shared_threads();
        if let Some(build) = self.job.build_dir(context)? {
            return load_and_report(&build, &options, &spec, context);
        }
        // A build of its own gives the same cells, under the same rules.
        let scratch = tempfile::Builder::new().prefix(".hfilegen-put-").tempdir_in(&resources.spill_dirs()[0]);
        let scratch = scratch.context("cannot make a scratch directory (--tmp-dir)")?;
        let out = context.storage.path(&scratch.path().join("build").to_string_lossy())?;
        // The codec of a table that exists is its own business; a new one gets the job's.
        if !options.creates_tables {
            spec.table.families.values_mut().for_each(|family| family.compression = Some(Codec::Lz4));
        }
        let job = context.resolve_for(&spec, true)?;
        if job.max_rejects > 0 {
            return Err(Error::setting(
                "--max-rejects",
                "rejected rows are kept with a build: run `build`, then `put` its directory",
            )
            .into());
        }
        super::build::build_and_warn(&job, &out, None, &resources, context)?;
        load_and_report(&out, &options, &spec, context)
    }
}

fn load_and_report(build: &FsPath, options: &LoadOptions, spec: &JobSpec, context: &Context) -> Result<Report> {
    let (manifest, clusters) = (Manifest::read(build)?, context.clusters(spec)?);
    let destinations = clusters.iter().map(|cluster| Destination::of(cluster, spec)).collect::<Result<Vec<_>, _>>()?;
    let done = load(build, &manifest, &destinations, options, &context.terminal)?;

    let mut text = String::new();
    for cluster in done.clusters.iter().filter(|cluster| cluster.error.is_none()) {
        for (name, table) in &cluster.tables {
            writeln!(
                text,
                "{name} on {}: {}",
                cluster.cluster,
                describe(table, cluster.was_written, options.on_existing)
            )?;
            let read = table.read.filter(|_| options.method == Method::BulkLoad).map(source_words);
            read.iter().try_for_each(|read| writeln!(text, "  checked against {read}"))?;
        }
    }
    done.backup.iter().try_for_each(|backup| writeln!(text, "The old cells are in {backup}"))?;
    let to_json = |cluster: &ClusterLoad| {
        let tables = cluster.tables_by_name();
        json!({ "name": cluster.cluster, "loaded": cluster.was_written, "error": cluster.error.as_ref().map(Error::to_string), "tables": tables })
    };
    let json = json!({ "clusters": done.clusters.iter().map(to_json).collect::<Vec<_>>(), "backup": done.backup });
    Ok(Report { text, json, failure: worst(done.clusters.iter().filter_map(|cluster| cluster.error.as_ref())) })
}

pub fn describe(table: &TableLoad, was_written: bool, rule: OnExisting) -> String {
    let mut parts = vec![match table {
        _ if !was_written => "checked, and nothing written".into(),
        TableLoad { rows_put: 1.., .. } => format!("put {}", count(table.rows_put, "row")),
        TableLoad { files_loaded: 1.., .. } => format!("loaded {}", count(table.files_loaded, "file")),
        _ => "nothing left to load".into(),
    }];
    parts.extend(table.created.then(|| "the table is new".into()));
    parts.extend((table.files_recut > 0).then(|| format!("{} cut again", count(table.files_recut, "file"))));
    parts.extend((table.same > 0).then(|| format!("{} there already", count(table.same, "row"))));
    let different = table.conflicting - table.deleted;
    parts.extend((different > 0).then(|| format!("{} with other values ({rule})", count(different, "row"))));
    parts.extend((table.deleted > 0).then(|| format!("{} deleted before ({rule})", count(table.deleted, "row"))));
    parts.extend((table.cells_restamped > 0).then(|| restamped(table.cells_restamped)));
    parts.join("; ")
}

pub fn restamped(cells: u64) -> String {
    format!("{} stamped higher, to beat newer ones", count(cells, "cell"))
}
