//! A job into HFiles and a manifest, which appear by one rename or not at all.

mod blocks;
mod files;
mod fill;
mod input_stats;
mod part;
mod range_writers;
mod row_set;
mod rows;
mod totals;

use serde::Serialize;

pub use crate::resources::Resources;
pub use files::{TableFiles, write_table};
pub use fill::sort_rows;
pub(crate) use fill::{fill, sort_some_rows};
pub(crate) use input_stats::InputStats;
pub(crate) use part::{TablePart, share_of};
pub(crate) use row_set::RowSet;
pub(crate) use rows::{REJECTS_TABLE, record_range};
pub use rows::{SortedRows, TableRows};
pub(crate) use totals::Sum;
use totals::Totals;

use crate::artifact::{MANIFEST, Manifest, REJECTS, TableManifest};
use crate::job::Job;
use crate::plan::{Finding, findings_after_build, findings_before_build};
use crate::row::Row;
use crate::sort::SortStats;
use crate::storage::{FsPath, Storage, is_within};
use crate::{Error, Progress, Result, Unit};

/// A finished build.
#[derive(Debug, Serialize)]
pub struct Built {
    pub manifest: Manifest,
    /// For each table.
    pub rows_per_region: Vec<Vec<u64>>,
    pub sort: SortStats,
    pub findings: Vec<Finding>,
}

impl Built {
    /// Adds the findings that take true counts to the earlier ones, and warns of them.
    pub(crate) fn new(
        manifest: Manifest,
        rows_per_region: Vec<Vec<u64>>,
        sort: SortStats,
        mut findings: Vec<Finding>,
        progress: &dyn Progress,
    ) -> Self {
        for finding in findings_after_build(&manifest.job, &manifest, &rows_per_region, &findings) {
            progress.warn(&finding.to_string());
            findings.push(finding);
        }
        Self { manifest, rows_per_region, sort, findings }
    }
}

/// Sees every row of a build before it is written, and can stop the build.
pub trait KeyCheck: Send {
    /// Called in the order of the tables and of their keys.
    fn check(&mut self, table: usize, rows: &[Row]) -> Result<()>;

    /// Called once all files are written, just before the build is published.
    fn commit(&mut self) -> Result<()>;
}

/// Builds `job` into the directory `out`, which must not exist or be empty.
pub fn build(
    job: &Job,
    out: &FsPath,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<Built> {
    build_checked(job, out, None, storage, resources, progress)
}

/// As [`build`], with a further check of the rows.
pub fn build_checked(
    job: &Job,
    out: &FsPath,
    mut check: Option<&mut dyn KeyCheck>,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<Built> {
    check_out(job, out)?;
    let draft = Draft::create(out)?;
    let resources = resources.spilling_beside(&draft.dir);
    let findings = findings_before_build(job, out);
    findings.iter().for_each(|finding| progress.warn(&finding.to_string()));

    let (manifest, rows_per_region, sort) = resources.run(|| {
        let sorted = sort_rows(job, storage, &resources, progress)?;
        progress.begin("writing", sorted.records(), Unit::Rows);
        let (mut tables, mut rows_per_region) = (Vec::new(), Vec::new());
        for (number, table) in job.tables.iter().enumerate() {
            let regions = 0..table.splits.len() as u64 + 1;
            let (written, _) = sorted.write_regions(number, regions, &draft.dir, check.as_deref_mut(), progress)?;
            tables.push(TableManifest::new(table, written.rows, written.families)?);
            rows_per_region.push(written.rows_per_region);
        }
        sorted.write_rejects(&draft.dir.join(REJECTS))?;
        Ok((Manifest::new(job, sorted.totals.clone(), tables), rows_per_region, sorted.stats()))
    })?;
    draft.dir.join(MANIFEST).write_all(&manifest.to_bytes())?;
    progress.check_interrupt()?;
    check.map_or(Ok(()), KeyCheck::commit)?;
    draft.publish()?;

    Ok(Built::new(manifest, rows_per_region, sort, findings, progress))
}

/// Fails unless a build of `job` can be published at `out`.
pub(crate) fn check_out(job: &Job, out: &FsPath) -> Result<()> {
    let inputs = &job.source.options.inputs;
    if let Some(input) = inputs.iter().find(|input| is_within(&out.to_string(), input)) {
        return Err(Error::setting("--out", format!("it is inside the input {input}; choose a directory elsewhere")));
    }
    if out.parent().is_none() || !out.is_vacant()? {
        return Err(Error::setting("--out", format!("{out} exists already; remove it or choose another directory")));
    }
    Ok(())
}

/// A hidden directory beside its target, which is removed unless it is published.
struct Draft {
    dir: FsPath,
    target: FsPath,
    is_published: bool,
}

impl Draft {
    fn create(target: &FsPath) -> Result<Self> {
        let dir = target.beside(&format!(".{:.100}.building-{:016x}", target.name(), fastrand::u64(..)));
        dir.create_dir()?;
        Ok(Self { dir, target: target.clone(), is_published: false })
    }

    fn publish(mut self) -> Result<()> {
        self.dir.sync_dir()?;
        self.dir.rename_to(&self.target)?;
        self.is_published = true;
        self.target.sync_parent()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_published {
            // The error that brought us here is the one to report.
            let _ = self.dir.remove();
        }
    }
}
