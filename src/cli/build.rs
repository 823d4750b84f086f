//! `hfilegen build`

use std::fmt::Write;

use anyhow::Result;
use clap::Args;
use hfilegen::artifact::{TableManifest, rejects_path};
use hfilegen::build::{Built, KeyCheck, Resources, build};
use hfilegen::job::Job;
use hfilegen::plan::{Finding, warn_after_build, warn_before_build};
use hfilegen::regions::skew;
use hfilegen::size::Size;
use hfilegen::storage::FsPath;
use hfilegen::upload::completebulkload_commands;
use indicatif::HumanCount;
use serde_json::{Value, json};

use super::Context;
use super::job_flags::JobFlags;
use super::registry::RegistryFlag;
use super::report::{Report, count};

#[derive(Args)]
pub struct BuildFlags {
    /// A new directory for the files, local or hdfs://
    #[arg(long, short, value_name = "DIR")]
    out: String,
    #[command(flatten)]
    registry: RegistryFlag,
    #[command(flatten)]
    job: JobFlags,
}

impl BuildFlags {
    pub fn run(self, context: &Context) -> Result<Report> {
        let spec = self.job.spec()?;
        let resources = Resources::of(&spec)?;
        resources.limit_shared_threads();
        let job = context.resolve(&spec)?;
        let out = context.storage.path(&self.out)?;
        let (built, findings) = build_and_warn(&job, &out, self.registry.open()?.as_deref(), &resources, context)?;
        report(&built, &findings, &out)
    }
}

pub fn build_and_warn(
    job: &Job,
    out: &FsPath,
    check: Option<&dyn KeyCheck>,
    resources: &Resources,
    context: &Context,
) -> Result<(Built, Vec<Finding>)> {
    let findings = warn_before_build(job, out, &context.terminal);
    let built = build(job, out, check, &context.storage, resources, &context.terminal)?;
    let findings = warn_after_build(&built, findings, &context.terminal);
    Ok((built, findings))
}

fn describe_table(text: &mut String, table: &TableManifest, rows_per_region: &[u64]) -> Result<Value> {
    let (rows, files, regions) = (table.rows, table.files().count(), rows_per_region.len());
    let (cells, bytes) = table.files().fold((0, 0), |(cells, bytes), file| (cells + file.cells, bytes + file.bytes));
    let spread = match regions {
        1 => "one region (see --splits)".into(),
        _ => format!("{}, skew {:.2}", count(regions, "region"), skew(rows_per_region)),
    };
    let (written, size) = (count(rows.written, "row"), Size(bytes));
    writeln!(
        text,
        "{}: {written}, {} in {} ({size}), {spread}",
        table.name,
        count(cells, "cell"),
        count(files, "file")
    )?;
    if rows.read != rows.written {
        let parts = [
            (rows.duplicates - rows.superseded, "identical duplicates"),
            (rows.superseded, "lost to another row with their key"),
            (rows.filtered - rows.null_keys, "filtered"),
            (rows.null_keys, "NULL in the index's key"),
            (rows.rejected, "rejected"),
        ];
        let parts =
            parts.iter().filter(|(rows, _)| *rows > 0).map(|(rows, what)| format!("{} {what}", HumanCount(*rows)));
        writeln!(text, "  of {} read: {}", HumanCount(rows.read), parts.collect::<Vec<_>>().join(", "))?;
    }
    let skew = (skew(rows_per_region) * 1000.0).round() / 1000.0;
    Ok(json!({
        "name": table.name, "rows": rows, "cells": cells, "files": files, "bytes": bytes,
        "regions": regions, "skew": skew,
    }))
}

pub fn report(Built { manifest, rows_per_region, sort }: &Built, findings: &[Finding], out: &FsPath) -> Result<Report> {
    let (mut text, source) = (String::new(), &manifest.job.source);
    let tables =
        manifest.tables.iter().zip(rows_per_region).map(|(table, rows)| describe_table(&mut text, table, rows));
    let tables: Vec<Value> = tables.collect::<Result<_>>()?;
    source.skipped.iter().try_for_each(|skipped| writeln!(text, "Skipped: {skipped}"))?;
    let rejects = (manifest.tables[0].rows.rejected > 0).then(|| rejects_path(out).to_string());
    rejects.iter().try_for_each(|rejects| writeln!(text, "The rejected rows are in {rejects}"))?;
    writeln!(text, "Built {out}")?;
    let commands = if out.is_local() { Vec::new() } else { completebulkload_commands(manifest, out) };
    commands.iter().try_for_each(|command| writeln!(text, "{command}"))?;
    let json = json!({
        "out": out.to_string(),
        "fingerprint": manifest.fingerprint,
        "timestamp": manifest.job.timestamp,
        "source_files": source.files.len(),
        "empty_files": source.empty_files,
        "skipped": source.skipped,
        "tables": tables,
        "totals": manifest.totals,
        "rejects": rejects,
        "sort": sort,
        "findings": findings,
        "commands": commands,
    });
    Ok(Report::new(text, json))
}
