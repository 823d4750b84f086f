//! A build into live tables, on any number of clusters, without overwriting anything unseen.
//!
//! It keeps no state: the check of the build's keys against the table also tells which files are
//! loaded already. So it can be run again after any interruption, from any host.

mod access;
mod bulk;
mod check;
mod compaction;
mod earlier_check;
mod left_out;
mod peers;
mod prepare;
mod puts;
mod range_check;
mod split_hfiles;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use access::{check_may_verify, exists_and_shows_all};
pub(crate) use bulk::remove_staged;
pub use compaction::StoreFileLimit;
pub(crate) use earlier_check::check_regions;
#[doc(hidden)]
pub use earlier_check::{CheckedBuild, CheckedCluster};

use hfilegen_base::word_enum;

use self::check::Checked;
use crate::artifact::{FileRows, Manifest};
use crate::hbase::{Cluster, NewTable, TableLock};
use crate::job::{JobSpec, TableName};
use crate::regions::KeyRange;
use crate::resolve::LiveTable;
use crate::storage::{FsPath, JsonLines};
use crate::stored::{ReadFrom, ReadOptions, UnrelatedFiles};
use crate::upload::UploadOptions;
use crate::{Error, EscapedBytes, Progress, Result};

word_enum! {
    /// What to do with rows that the table holds with other values.
    OnExisting, "rule" { Fail = "fail", Keep = "keep", Overwrite = "overwrite" }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    BulkLoad,
    Puts,
}

#[derive(Clone)]
pub struct LoadOptions {
    pub method: Method,
    /// Whether to stop after the checks.
    pub checks_only: bool,
    pub on_existing: OnExisting,
    /// Whether `Overwrite` may go above a timestamp that the job states, to beat newer cells.
    pub restamps: bool,
    /// Whether `Overwrite` keeps the rows that have newer cells, as the correction of an earlier load does.
    pub keeps_newer: bool,
    /// A new file for the cells that `Overwrite` replaces.
    pub backup: FsPath,
    pub creates_tables: bool,
    /// Whether to wait for other loads into the same tables.
    pub takes_locks: bool,
    /// Whether to go on although the tables replicate to a cluster that the load does not name.
    pub allows_unnamed_peers: bool,
    /// Whether every row is verified next, which proves all that a first look at the loaded rows would.
    pub is_verified_next: bool,
    /// What `shard check` has found. The check passes over the store files that had none of the keys then.
    pub earlier_check: Option<Arc<CheckedBuild>>,
    /// How the check reads the tables.
    pub reading: ReadOptions,
    pub upload: UploadOptions,
    pub store_file_limit: StoreFileLimit,
}

pub struct Destination<'c> {
    pub cluster: &'c Cluster<'c>,
    /// The build's staged copy, or a directory to make one in. With none, the servers copy from a build on HDFS.
    pub staging: Option<FsPath>,
}

impl<'c> Destination<'c> {
    /// With the staging directory that `spec` has for the cluster.
    pub fn of(cluster: &'c Cluster<'c>, spec: &JobSpec) -> Result<Self> {
        let url = spec
            .clusters
            .iter()
            .find(|(name, _)| *name == cluster.name)
            .and_then(|(_, stated)| stated.staging.as_ref());
        let staging = url.map(|url| cluster.storage.path(&spec.expand("clusters.staging", url)?)).transpose()?;
        Ok(Self { cluster, staging })
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct TableLoad {
    pub created: bool,
    /// How the check read it; `None` if it did not exist yet.
    pub read: Option<ReadFrom>,
    #[serde(skip)]
    pub(crate) unrelated_files: UnrelatedFiles,
    /// Rows that the table held already, with the same values.
    pub same: u64,
    /// Rows that it held with other values, or that were deleted.
    pub conflicting: u64,
    /// Of those, the deleted.
    pub deleted: u64,
    pub conflicts_by_column: BTreeMap<String, u64>,
    pub first_conflicts: Vec<EscapedBytes>,
    /// Under `keep`, the keys at which the table will differ: those of the conflicting rows and their index entries.
    #[serde(skip)]
    pub kept: BTreeSet<EscapedBytes>,
    /// Under `overwrite`, those that got a higher timestamp than the job's, to beat newer ones.
    pub cells_restamped: u64,
    /// Files of the build whose every row was there.
    pub files_already_loaded: u64,
    pub files_loaded: u64,
    /// Files that no longer fitted one region, or had rows to leave out.
    pub files_recut: u64,
    pub rows_put: u64,
}

pub struct ClusterLoad {
    pub cluster: String,
    /// As far as it got.
    pub tables: Vec<(TableName, TableLoad)>,
    /// Whether it now has all of the build.
    pub was_written: bool,
    pub error: Option<Error>,
}

impl ClusterLoad {
    pub fn tables_by_name(&self) -> serde_json::Value {
        self.tables.iter().map(|(name, table)| (name.to_string(), serde_json::json!(table))).collect()
    }
}

pub struct LoadReport {
    pub clusters: Vec<ClusterLoad>,
    /// Where the overwritten cells were saved.
    pub backup: Option<String>,
}

/// A build, and what all steps of its load need.
struct Load<'a> {
    build: &'a FsPath,
    manifest: &'a Manifest,
    options: &'a LoadOptions,
    progress: &'a dyn Progress,
}

impl<'a> Load<'a> {
    fn may_restamp(&self) -> bool {
        self.options.restamps || (self.manifest.job.has_default_timestamp && !self.options.keeps_newer)
    }

    fn rows(&self, table: usize, range: &'a KeyRange) -> FileRows<'a> {
        self.manifest.rows(self.build, table, range)
    }
}

/// One cluster's share of a load.
struct ClusterState<'a> {
    cluster: &'a Cluster<'a>,
    progress: &'a dyn Progress,
    staging: Option<FsPath>,
    locks: Vec<TableLock<'a>>,
    /// For each table; `None` if it is yet to be created.
    live: Vec<Option<LiveTable>>,
    checked: Vec<Checked>,
    error: Option<Error>,
}

impl ClusterState<'_> {
    /// A cluster that has failed is left out of all later steps.
    fn step(&mut self, work: impl FnOnce(&mut Self) -> Result<()>) {
        if self.error.is_none() {
            self.error = work(self).inspect_err(|_| self.progress.fail_stage()).err();
        }
    }
}

/// Nothing is written to any cluster until all that answer have passed the checks.
/// One that is down does not hold the others back.
pub fn load(
    build: &FsPath,
    manifest: &Manifest,
    destinations: &[Destination],
    options: &LoadOptions,
    progress: &dyn Progress,
) -> Result<LoadReport> {
    load_announcing(build, manifest, destinations, options, |_| Ok(()), progress)
}

/// What is about to be done on one cluster.
pub(crate) struct Announcement<'a> {
    pub cluster: &'a Cluster<'a>,
    pub staged: Option<&'a FsPath>,
    /// Whether some cells will get a higher timestamp than the job's.
    pub restamps: bool,
}

/// `announce` is called for each cluster, just before the first write to it.
pub(crate) fn load_announcing(
    build: &FsPath,
    manifest: &Manifest,
    destinations: &[Destination],
    options: &LoadOptions,
    mut announce: impl FnMut(Announcement) -> Result<()>,
    progress: &dyn Progress,
) -> Result<LoadReport> {
    let load = Load { build, manifest, options, progress };
    let backup = JsonLines::new(&options.backup)?;
    manifest.check_sizes(build)?;
    options.earlier_check.iter().try_for_each(|check| check.require_build(manifest))?;
    let mut states = Vec::new();
    for destination in destinations {
        let mut state = ClusterState {
            cluster: destination.cluster,
            progress,
            staging: None,
            locks: Vec::new(),
            live: Vec::new(),
            checked: Vec::new(),
            error: None,
        };
        state.step(|state| load.staging_for(destination).map(|staging| state.staging = staging));
        states.push(state);
    }

    // Every load takes its locks in the same order, so that no two wait for each other.
    let mut in_order: Vec<(&str, &mut ClusterState)> = Vec::new();
    for state in &mut states {
        let (cluster, mut id) = (state.cluster, None);
        state.step(|_| cluster.id().map(|found| id = Some(found)));
        in_order.extend(id.map(|id| (id, state)));
    }
    in_order.sort_by_key(|(id, _)| *id);
    if let Some([(_, a), (_, b)]) = in_order.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(Error::setting("--cluster", format!("{} and {} are one cluster", a.cluster.name, b.cluster.name)));
    }
    in_order.into_iter().for_each(|(_, state)| state.step(|state| load.lock_tables(state)));
    states.iter_mut().for_each(|state| state.step(|state| load.check_tables(state)));
    load.check_peers(&mut states);
    let check_rows = |states: &mut [ClusterState]| {
        states.iter_mut().for_each(|state| state.step(|state| load.check_rows(state, &backup)))
    };
    let may_write = |states: &[ClusterState]| {
        let mut errors = states.iter().filter_map(|state| state.error.as_ref());
        !options.checks_only && errors.all(|error| error.fault() == crate::Fault::Environment)
    };
    check_rows(&mut states);
    let mut has_waited = false;
    if may_write(&states) {
        states
            .iter_mut()
            .for_each(|state| state.step(|state| load.wait_for_compaction(state).map(|waited| has_waited |= waited)));
    }
    // The application has gone on writing meanwhile.
    if has_waited {
        backup.clear()?;
        check_rows(&mut states);
    }
    states.iter_mut().for_each(|state| state.step(|state| load.check_files(state)));
    let backup = backup.close()?;
    load.check_kept_rows_agree(&states)?;

    let writes = may_write(&states);
    for state in states.iter_mut().filter(|_| writes) {
        let restamps = state.checked.iter().any(|checked| checked.restamps);
        state.step(|state| {
            announce(Announcement { cluster: state.cluster, staged: state.staging.as_ref(), restamps })?;
            load.write(state)
        });
    }
    let report = |state: ClusterState| {
        let names = manifest.tables.iter().map(|table| table.name.clone());
        let with_kept = |checked: Checked| TableLoad { kept: checked.kept, ..checked.report };
        let tables = names.zip(state.checked.into_iter().map(with_kept)).collect();
        ClusterLoad {
            cluster: state.cluster.name.clone(),
            tables,
            was_written: writes && state.error.is_none(),
            error: state.error,
        }
    };
    Ok(LoadReport { clusters: states.into_iter().map(report).collect(), backup })
}

impl Load<'_> {
    /// An index comes after its table, so that no entry points to a row that is not there yet.
    fn write(&self, state: &mut ClusterState) -> Result<()> {
        for (number, table) in
            self.manifest.job.tables.iter().enumerate().filter(|(number, _)| state.live[*number].is_none())
        {
            let families = table.families.iter().map(|family| (family.name.as_str(), family.attributes())).collect();
            state.cluster.create_table(&NewTable { name: &table.name, families, splits: &table.splits })?;
            state.checked[number].report.created = true;
        }
        if self.options.method == Method::BulkLoad {
            self.stage(state)?;
        }
        for (number, checked) in state.checked.iter_mut().enumerate() {
            let table = state.cluster.table(&self.manifest.tables[number].name);
            let check_lock = || state.locks.iter().try_for_each(TableLock::check);
            if self.options.method == Method::BulkLoad {
                self.bulk_load(&table, number, state.staging.as_ref(), checked, &check_lock)?;
            } else {
                self.put(&table, number, checked, &check_lock)?;
            }
            self.post_check(&table, number, checked)?;
        }
        state.staging.as_ref().map_or(Ok(()), bulk::remove_work_dir)
    }
}
