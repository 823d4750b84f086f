//! A check that tasks make ahead of a load, a few regions each, and what of it the load may rely on.
//!
//! The load relies on one thing only: a store file never changes, so one that had none of the build's keys still has
//! none. It reads all other files itself, under its lock, and so sees what was written since.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::check::{TableToCheck, conflict_error};
use super::range_check::CONFLICTS_SHOWN;
use super::{Load, LoadOptions, Method, OnExisting, StoreFileLimit, TableLoad};
use crate::artifact::Manifest;
use crate::job::TableName;
use crate::regions::KeyRange;
use crate::storage::{FsPath, JsonLines};
use crate::stored::{ReadOptions, TableReader, UnrelatedFiles};
use crate::{Error, Progress, Result};

#[derive(Serialize, Deserialize)]
pub struct CheckedBuild {
    pub(crate) build_id: String,
    pub clusters: Vec<CheckedCluster>,
}

#[derive(Serialize, Deserialize)]
pub struct CheckedCluster {
    pub name: String,
    /// HBase's own.
    pub(crate) id: String,
    pub tables: Vec<(TableName, TableLoad)>,
    /// For each table.
    pub(crate) unrelated_files: Vec<UnrelatedFiles>,
}

impl CheckedBuild {
    pub(super) fn require_build(&self, manifest: &Manifest) -> Result<()> {
        if self.build_id != manifest.id() {
            return Err(Error::setting(
                "--checked",
                "it is the check of another build. Check this one, or leave it out",
            ));
        }
        Ok(())
    }

    pub(super) fn unrelated_files(&self, cluster_id: &str, table: usize) -> Option<&UnrelatedFiles> {
        self.clusters.iter().find(|cluster| cluster.id == cluster_id)?.unrelated_files.get(table)
    }
}

impl CheckedCluster {
    /// What would stop a load that has no rule for conflicts.
    pub fn conflict(&self) -> Option<Error> {
        self.tables.iter().find_map(|(table, report)| conflict_error(table, &self.name, report))
    }
}

impl TableLoad {
    /// Adds what the check of other regions has found.
    pub(crate) fn add_findings(&mut self, other: Self) {
        self.read = self.read.or(other.read);
        self.same += other.same;
        self.conflicting += other.conflicting;
        self.deleted += other.deleted;
        for (column, rows) in other.conflicts_by_column {
            *self.conflicts_by_column.entry(column).or_default() += rows;
        }
        self.first_conflicts.extend(other.first_conflicts);
        self.first_conflicts.sort();
        self.first_conflicts.truncate(CONFLICTS_SHOWN);
    }
}

/// The check of some regions of one table. It only counts, and writes nothing into `scratch`.
pub(crate) fn check_regions(
    build: &FsPath,
    manifest: &Manifest,
    number: usize,
    reader: &TableReader,
    regions: &[KeyRange],
    scratch: &FsPath,
    progress: &dyn Progress,
) -> Result<(TableLoad, UnrelatedFiles)> {
    let options = &LoadOptions {
        method: Method::BulkLoad,
        checks_only: true,
        on_existing: OnExisting::Fail,
        restamps: false,
        keeps_newer: false,
        backup: scratch.join("overwritten"),
        creates_tables: false,
        takes_locks: false,
        allows_unnamed_peers: false,
        is_verified_next: false,
        earlier_check: None,
        reading: ReadOptions::FILES,
        upload: Default::default(),
        store_file_limit: StoreFileLimit { max_files: None, max_wait: Duration::ZERO },
    };
    let (client, backup) = (reader.client(), &JsonLines::new(&options.backup)?);
    let table = TableToCheck { number, client, reader: Some(reader), live: None, kept: None, unrelated_files: None };
    let (mut checked, outcome) =
        Load { build, manifest, options, progress }.check_ranges(table, regions.into(), reader.regions()?.1, backup);
    let files = std::mem::take(&mut checked.report.unrelated_files);
    outcome.map(|()| (checked.report, files))
}
