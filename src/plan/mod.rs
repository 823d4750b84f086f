//! What a build would give, from a sample, before anything is written.

mod findings;
mod key_shape;
mod sample;
mod statements;

use serde::Serialize;

pub(crate) use findings::TOO_LITTLE_DISK;
pub use findings::{Finding, warn_after_build, warn_before_build};
pub use sample::SampleRow;
pub(crate) use sample::sampled_splits;
#[doc(hidden)]
pub use statements::{create_statements, hive_ddl};

use self::sample::{KeySample, SizeSample};
use crate::job::{Job, TableName};
use crate::regions::{region_of, skew};
use crate::resources::Resources;
use crate::storage::{FsPath, Storage};
use crate::{Progress, Result};

/// The trailer and the file info.
const BYTES_PER_FILE: f64 = 4700.0;

#[derive(Debug, Serialize)]
pub struct Plan {
    /// From the footers.
    pub source_rows: u64,
    /// How many of them the figures for keys and regions come from.
    pub sampled_rows: u64,
    pub tables: Vec<TablePlan>,
    pub spill_bytes: u64,
    pub findings: Vec<Finding>,
    /// The files and directories that may hold rows and are not read, each as its URL and why.
    pub skipped: Vec<String>,
    /// Set if damage to the export could pass unnoticed.
    pub unchecked: Option<String>,
}

/// All figures are estimates.
#[derive(Debug, Serialize)]
pub struct TablePlan {
    pub name: TableName,
    pub rows: u64,
    pub bytes: u64,
    pub rows_per_region: Vec<u64>,
    pub skew: f64,
    pub sample_keys: Vec<crate::EscapedBytes>,
    /// Left out of JSON, which ends up in logs and holds no values.
    #[serde(skip)]
    pub sample_rows: Vec<SampleRow>,
    /// Of its largest family.
    #[serde(skip)]
    bytes_per_row: f64,
}

/// Reads the key columns of the whole export, and the other columns at a few places.
pub fn plan(
    job: &Job,
    out: Option<&FsPath>,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<Plan> {
    resources.run(|| {
        let regions = job.tables.iter().map(|table| table.splits.len() + 1).max().unwrap_or(1);
        let keys = KeySample::take(job, regions, storage, resources, progress)?;
        let sizes = SizeSample::take(job, keys.starts, storage, resources, progress)?;
        let mut record_bytes = 0.0;
        let mut tables = Vec::new();
        for ((table, keys_seen), size) in job.tables.iter().zip(&keys.tables).zip(sizes.tables) {
            let mut rows_per_region = vec![0; table.splits.len() + 1];
            keys_seen.iter().for_each(|key| rows_per_region[region_of(&table.splits, key)] += keys.step);
            let rows: u64 = rows_per_region.iter().sum();
            let files = rows_per_region.iter().filter(|rows| **rows > 0).count() * table.families.len();
            record_bytes += rows as f64 * size.record_len;
            tables.push(TablePlan {
                name: table.name.clone(),
                rows,
                bytes: (rows as f64 * size.bytes_per_row.iter().sum::<f64>() + files as f64 * BYTES_PER_FILE) as u64,
                skew: skew(&rows_per_region),
                rows_per_region,
                sample_keys: sample::telling_keys(keys_seen),
                sample_rows: size.rows,
                bytes_per_row: size.bytes_per_row.iter().copied().fold(0.0, f64::max),
            });
        }
        let spill_bytes = (record_bytes as u64).saturating_sub(sizes.resident as u64);
        let mut plan = Plan {
            source_rows: job.source.rows(),
            sampled_rows: keys.rows,
            tables,
            spill_bytes,
            findings: Vec::new(),
            skipped: job.source.skipped.clone(),
            unchecked: job.unchecked_note(),
        };
        let resources = out.map_or_else(|| resources.clone(), |out| resources.spilling_beside(out));
        plan.findings = findings::findings_of_plan(job, &plan, &keys, sizes.bad_row, out, &resources);
        Ok(plan)
    })
}
