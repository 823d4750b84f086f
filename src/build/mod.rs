//! A job into HFiles and a manifest, which appear by one rename or not at all.
//!
//! Every build has the same steps: sort the rows, write each share of the regions, put the shares together,
//! and publish. [`build`] takes them in one process, with one share. Tasks take them one at a time.

mod blocks;
mod files;
mod fill;
mod input_stats;
mod part;
mod range_writers;
mod reading;
mod row_set;
mod rows;
mod totals;

use serde::Serialize;

pub use crate::resources::Resources;
pub(crate) use fill::fill;
pub(crate) use input_stats::InputStats;
pub(crate) use part::{Share, TablePart};
pub(crate) use reading::open_reader;
pub(crate) use row_set::RowSet;
pub(crate) use rows::{REJECTS_TABLE, SortedRows, record_range};
pub(crate) use totals::Sum;
use totals::Totals;
#[doc(hidden)]
pub use {files::write_table, fill::sort_rows};

use crate::artifact::{Draft, Manifest, TableManifest};
use crate::job::Job;
use crate::sort::SortStats;
use crate::storage::{FsPath, Storage, is_within};
use crate::{Error, Progress, Result, Unit};

/// A finished build.
#[derive(Debug, Serialize)]
pub struct Built {
    pub manifest: Manifest,
    /// For each table.
    pub rows_per_region: Vec<Vec<u64>>,
    #[doc(hidden)]
    pub sort: SortStats,
}

impl Built {
    /// Fails unless the rows add up. `tables` has all regions of each of the job's tables.
    pub(crate) fn new(job: &Job, input_stats: &InputStats, tables: Vec<TablePart>, sort: SortStats) -> Result<Self> {
        let (mut manifests, mut rows_per_region) = (Vec::new(), Vec::new());
        for (table, written) in job.tables.iter().zip(tables) {
            manifests.push(TableManifest::new(table, written.rows, written.families)?);
            rows_per_region.push(written.rows_per_region);
        }
        Ok(Self { manifest: Manifest::new(job, input_stats.checked_totals(job)?, manifests), rows_per_region, sort })
    }

    pub(crate) fn publish(&self, draft: Draft, check: Option<&dyn KeyCheck>, progress: &dyn Progress) -> Result<()> {
        draft.publish(&self.manifest, |dir| {
            progress.check_interrupt()?;
            check.map_or(Ok(()), |check| check.admit(dir, &self.manifest, progress))
        })
    }
}

/// A last check of a complete build, such as the key registry's.
pub trait KeyCheck: Sync {
    /// An error keeps the build in `dir` from being published or loaded. It may be asked about one build again.
    fn admit(&self, dir: &FsPath, manifest: &Manifest, progress: &dyn Progress) -> Result<()>;
}

/// Builds `job` into the directory `out`, which must not exist or be empty.
pub fn build(
    job: &Job,
    out: &FsPath,
    check: Option<&dyn KeyCheck>,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<Built> {
    check_out(job, out)?;
    let draft = Draft::temporary(out)?;
    let resources = resources.spilling_beside(&draft.dir);
    resources.run(|| {
        let sorted = sort_rows(job, None, storage, &resources, progress)?;
        progress.begin("writing", sorted.records(), Unit::Rows);
        let (tables, _) = sorted.write_share(0..job.tables.len(), Share::WHOLE, &draft.dir, progress)?;
        let built = Built::new(job, &sorted.input_stats, tables, sorted.stats())?;
        // The check can use the sorter's memory.
        drop(sorted);
        built.publish(draft, check, progress).map(|()| built)
    })
}

/// Fails unless a build of `job` can be published at `out`.
pub(crate) fn check_out(job: &Job, out: &FsPath) -> Result<()> {
    let inputs = &job.source.options.inputs;
    if let Some(input) = inputs.iter().find(|input| is_within(&out.to_string(), input)) {
        return Err(Error::setting("--out", format!("it is inside the input {input}; choose a directory elsewhere")));
    }
    Draft::check_vacant(out)
}
