//! `hfilegen verify`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::artifact::Manifest;
use hfilegen::build::Resources;
use hfilegen::hbase::Cluster;
use hfilegen::job::{Job, JobSpec};
use hfilegen::run::Recheck;
use hfilegen::storage::FsPath;
use hfilegen::verify::{
    LiveOptions, LoadHistory, Repair, Searched, TableVerdict, Verified, VerifyReport, verify_build, verify_tables,
};
use hfilegen::{Error, Fault, Text};
use indicatif::HumanCount;
use serde_json::json;

use super::Context;
use super::clusters::{new_file_name, worst};
use super::job_flags::JobFlags;
use super::load::restamped;
use super::reading::{ReadFlags, describe_reading};
use super::report::{Report, count};
use super::run::WorkFlags;

/// Those that `shard verify` has too.
#[derive(Args)]
pub struct ScopeFlags {
    /// Scan the tables whole, for extra rows and stale index entries
    #[arg(long)]
    pub whole_table: bool,
    /// Another job loads the same date into the table, so rows of that date that the source lacks are not extra
    #[arg(long)]
    shared_date: bool,
    #[command(flatten)]
    work: WorkFlags,
}

impl ScopeFlags {
    /// The job to verify, the receipt of its load if there is one, and what is known of that load.
    pub fn resolve(
        &self,
        flags: &JobFlags,
        spec: &JobSpec,
        repairs: bool,
        clusters: &[Cluster],
        context: &Context,
    ) -> Result<(Job, Option<Recheck>, LoadHistory)> {
        let (job, stated) = match flags.build_dir(context)? {
            Some(build) => (Manifest::read(&build)?.job, None),
            None => (resolve(spec, repairs, context)?, Some(spec)),
        };
        let find = |work| Recheck::find(&job, stated, &work, clusters, &context.storage);
        let receipt = self.work.dir_if_any(flags.file.job.as_deref(), context)?.map(find).transpose()?.flatten();
        let mut history = receipt.as_ref().map_or(Ok(LoadHistory::default()), Recheck::history)?;
        history.is_shared |= self.shared_date;
        Ok((job, receipt, history))
    }
}

#[derive(Args)]
pub struct VerifyFlags {
    /// Check only about so many rows, for a quick answer that proves less
    #[arg(long, value_name = "ROWS", conflicts_with = "whole_table")]
    sample: Option<u64>,
    #[command(flatten)]
    scope: ScopeFlags,
    /// Write the missing rows by Puts
    #[arg(long)]
    repair: bool,
    /// With --repair: also overwrite different and deleted rows, and delete stale index entries
    #[arg(long, requires = "repair")]
    overwrite: bool,
    /// With --repair: do not wait for loads into the same table
    #[arg(long, requires = "repair")]
    no_lock: bool,
    /// A new file for every difference, with both values [default: one in the current directory]
    #[arg(long, value_name = "FILE")]
    differences: Option<String>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    read: ReadFlags,
}

impl VerifyFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.job.clone().spec()?;
        let (resources, clusters, build) =
            (Resources::of(&spec)?, context.clusters(&spec)?, self.job.build_dir(context)?);
        let differences = context.storage.path(&self.differences.unwrap_or_else(|| new_file_name("differences")))?;
        resources.limit_shared_threads();
        let mut marked = Ok(None);
        let found = if clusters.is_empty() {
            let build = build.filter(|_| self.sample.is_none() && !self.scope.whole_table && !self.repair).ok_or_else(
                || {
                    Error::setting(
                        "--cluster",
                        "it is missing; without one, give just the directory that `hfilegen build` made",
                    )
                },
            )?;
            verify_build(&build, &differences, &context.storage, &resources, &context.terminal)?
        } else {
            let (job, receipt, history) = self.scope.resolve(&self.job, &spec, self.repair, &clusters, context)?;
            let repair = if self.overwrite {
                Repair::All
            } else if self.repair {
                Repair::Missing
            } else {
                Repair::Nothing
            };
            let options = LiveOptions {
                sample: self.sample,
                whole_table: self.scope.whole_table,
                reading: self.read.options(&resources),
                repair,
                takes_locks: !self.no_lock,
                differences,
                history,
            };
            let found = verify_tables(
                &job,
                &Vec::from_iter(&clusters),
                &options,
                &context.storage,
                &resources,
                &context.terminal,
            )?;
            marked = receipt.map_or(Ok(None), |receipt| receipt.note(&job, &found, &options));
            found
        };
        report(&found, self.sample.is_some(), &marked)
    }
}

/// `marked` is the receipt that no longer says verified, if there is one.
pub fn report(found: &VerifyReport, is_sample: bool, marked: &hfilegen::Result<Option<FsPath>>) -> Result<Report> {
    let mut text = String::new();
    for target in &found.targets {
        target.tables.iter().try_for_each(|table| describe(&mut text, &target.name, table))?;
    }
    if found.rejected > 0 {
        writeln!(
            text,
            "Not stored and not checked: {} of the source, under --max-rejects.",
            count(found.rejected, "bad row")
        )?;
    }
    if is_sample {
        writeln!(text, "This was a sample: it does not prove that every row is there.")?;
    }
    let tables = || found.targets.iter().flat_map(|target| &target.tables);
    if tables().any(|table| table.searched == Searched::Nowhere) {
        writeln!(
            text,
            "Not checked: whether the tables hold rows that the source does not have. --whole-table does that."
        )?;
    }
    if tables().any(|table| table.extra > Some(table.repaired)) {
        writeln!(
            text,
            "hfilegen deletes no extra row. Delete them, or give --shared-date if another job loads this date too."
        )?;
    }
    marked.iter().flatten().try_for_each(|receipt| writeln!(text, "The receipt {receipt} no longer says verified."))?;
    found.differences.iter().try_for_each(|file| writeln!(text, "Every difference is in {file}"))?;
    let to_json = |Verified { name, tables, error }: &Verified| json!({ "name": name, "error": error.as_ref().map(Error::to_string), "tables": tables });
    let targets: Vec<_> = found.targets.iter().map(to_json).collect();
    let VerifyReport { rejected, differences, .. } = found;
    let json = json!({ "sampled": is_sample, "rejected": rejected, "places": targets, "differences": differences });

    let standing: u64 = tables().map(TableVerdict::differences).sum();
    let failure =
        match worst(found.targets.iter().filter_map(|target| target.error.as_ref()).chain(marked.as_ref().err())) {
            errors if standing == 0 => errors,
            errors => Some((
                Fault::Data as u8,
                format!(
                    "found {}{}",
                    count(standing, "difference"),
                    errors.map_or(String::new(), |(_, text)| format!("\n{text}"))
                ),
            )),
        };
    Ok(Report { text, json, failure })
}

/// A comparison ignores timestamps, so only a repair fails for want of a default one, as under a TTL.
fn resolve(spec: &JobSpec, repairs: bool, context: &Context) -> hfilegen::Result<Job> {
    match context.resolve_for(spec, true) {
        Err(Error::Setting { setting, .. })
            if setting == "--timestamp" && spec.table.timestamp.is_none() && !repairs =>
        {
            let mut spec = spec.clone();
            spec.table.timestamp = Some(Text("now".into()));
            context.resolve_for(&spec, true)
        }
        resolved => resolved,
    }
}

fn describe(text: &mut String, target: &str, table: &TableVerdict) -> std::fmt::Result {
    let [matched, missing, different] = [table.matched, table.missing, table.different].map(HumanCount);
    write!(text, "{} in {target}: {matched} matched, {missing} missing, {different} different", table.name)?;
    table.extra.iter().try_for_each(|extra| write!(text, ", {} extra", HumanCount(*extra)))?;
    let others = [
        (table.leftovers, "left by an earlier load"),
        (table.possible_leftovers, "possibly left by an earlier load"),
        (table.kept, "kept by their load"),
        (table.unplaced, "that do not show whose they are"),
        (table.repaired, "repaired"),
    ];
    others
        .iter()
        .filter(|(rows, _)| *rows > 0)
        .try_for_each(|(rows, what)| write!(text, "; {} {what}", HumanCount(*rows)))?;
    if table.cells_restamped > 0 {
        write!(text, "; {}", restamped(table.cells_restamped))?;
    }
    writeln!(text)?;
    table.read.iter().try_for_each(|&read| writeln!(text, "  {}", describe_reading(read, table.searched)))?;
    let stored = if table.extra.is_some() { "stored" } else { "under the same keys" };
    let when = if table.repaired > 0 { " before the repair" } else { "" };
    for (column, total) in &table.totals {
        writeln!(text, "  sum of {column}: {} in the source, {} {stored}{when}", total.source, total.stored)?;
    }
    table.first_differences.iter().try_for_each(|difference| writeln!(text, "  {difference}"))
}
