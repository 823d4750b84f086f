//! A build into live tables, on any number of clusters, without overwriting anything unseen.
//!
//! It keeps no state: the check of the build's keys against the table also tells which files are
//! loaded already. So it can be run again after any interruption, from any host.

mod access;
mod bulk;
mod check;
mod left_out;
mod peers;
mod prepare;
mod puts;
mod range_check;
mod recut;
mod room;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub(crate) use access::check_may_verify;
pub(crate) use bulk::remove_staged;
pub use room::Crowding;

use hfilegen_base::word_enum;

use self::check::Checked;
use crate::artifact::{FileRows, Manifest};
use crate::hbase::{Cluster, NewTable, Turn};
use crate::job::{JobSpec, TableName};
use crate::regions::KeyRange;
use crate::storage::{JsonLines, Place};
use crate::upload::UploadOptions;
use crate::{Binary, Error, Progress, Result};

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
    pub backup: Place,
    pub creates_tables: bool,
    /// Whether to wait for other loads into the same tables.
    pub takes_turns: bool,
    /// Whether to go on although the tables replicate to a cluster that the load does not name.
    pub allows_unnamed_peers: bool,
    pub upload: UploadOptions,
    pub crowding: Crowding,
}

pub struct Destination<'c> {
    pub cluster: &'c Cluster<'c>,
    /// The build's staged copy, or a folder to make one in. With none, the servers copy from a build on HDFS.
    pub staging: Option<Place>,
}

impl<'c> Destination<'c> {
    /// With the staging folder that `spec` has for the cluster.
    pub fn of(cluster: &'c Cluster<'c>, spec: &JobSpec) -> Result<Self> {
        let url = spec
            .clusters
            .iter()
            .find(|(name, _)| *name == cluster.name)
            .and_then(|(_, stated)| stated.staging.as_ref());
        let staging = url.map(|url| cluster.storage.place(&spec.expand("clusters.staging", url)?)).transpose()?;
        Ok(Self { cluster, staging })
    }
}

#[derive(Debug, Default, Serialize)]
pub struct TableLoad {
    pub created: bool,
    /// Rows that the table held already, with the same values.
    pub same: u64,
    /// Rows that it held with other values, or that were deleted.
    pub conflicting: u64,
    /// Of those, the deleted.
    pub deleted: u64,
    pub conflicts_by_column: BTreeMap<String, u64>,
    pub first_conflicts: Vec<Binary>,
    /// Under `keep`, the keys at which the table will differ: those of the conflicting rows and their index entries.
    #[serde(skip)]
    pub kept: BTreeSet<Binary>,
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
    build: &'a Place,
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
struct Site<'a> {
    cluster: &'a Cluster<'a>,
    progress: &'a dyn Progress,
    staging: Option<Place>,
    turns: Vec<Turn<'a>>,
    /// For each table.
    exists: Vec<bool>,
    checked: Vec<Checked>,
    error: Option<Error>,
}

impl Site<'_> {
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
    build: &Place,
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
    pub staged: Option<&'a Place>,
    /// Whether some cells will get a higher timestamp than the job's.
    pub restamps: bool,
}

/// `announce` is called for each cluster, just before the first write to it.
pub(crate) fn load_announcing(
    build: &Place,
    manifest: &Manifest,
    destinations: &[Destination],
    options: &LoadOptions,
    mut announce: impl FnMut(Announcement) -> Result<()>,
    progress: &dyn Progress,
) -> Result<LoadReport> {
    let load = Load { build, manifest, options, progress };
    let backup = JsonLines::new(&options.backup)?;
    manifest.check_sizes(build)?;
    let mut sites = Vec::new();
    for destination in destinations {
        let mut site = Site {
            cluster: destination.cluster,
            progress,
            staging: None,
            turns: Vec::new(),
            exists: Vec::new(),
            checked: Vec::new(),
            error: None,
        };
        site.step(|site| load.staging_for(destination).map(|staging| site.staging = staging));
        sites.push(site);
    }

    // Every load takes its turns in the same order, so that no two wait for each other.
    let mut in_order: Vec<(&str, &mut Site)> = Vec::new();
    for site in &mut sites {
        let (cluster, mut id) = (site.cluster, None);
        site.step(|_| cluster.id().map(|found| id = Some(found)));
        in_order.extend(id.map(|id| (id, site)));
    }
    in_order.sort_by_key(|(id, _)| *id);
    if let Some([(_, a), (_, b)]) = in_order.array_windows().find(|[a, b]| a.0 == b.0) {
        return Err(Error::setting("--cluster", format!("{} and {} are one cluster", a.cluster.name, b.cluster.name)));
    }
    in_order.into_iter().for_each(|(_, site)| site.step(|site| load.take_turns(site)));
    sites.iter_mut().for_each(|site| site.step(|site| load.check_tables(site)));
    load.check_peers(&mut sites);
    let check_rows =
        |sites: &mut [Site]| sites.iter_mut().for_each(|site| site.step(|site| load.check_rows(site, &backup)));
    let may_write = |sites: &[Site]| {
        let mut errors = sites.iter().filter_map(|site| site.error.as_ref());
        !options.checks_only && errors.all(|error| error.fault() == crate::Fault::Environment)
    };
    check_rows(&mut sites);
    let mut has_waited = false;
    if may_write(&sites) {
        sites.iter_mut().for_each(|site| site.step(|site| load.wait_for_room(site).map(|waited| has_waited |= waited)));
    }
    // The application has gone on writing meanwhile.
    if has_waited {
        backup.clear()?;
        check_rows(&mut sites);
    }
    sites.iter_mut().for_each(|site| site.step(|site| load.check_files(site)));
    let backup = backup.close()?;
    load.check_kept_rows_agree(&sites)?;

    let writes = may_write(&sites);
    for site in sites.iter_mut().filter(|_| writes) {
        let restamps = site.checked.iter().any(|checked| checked.restamps);
        site.step(|site| {
            announce(Announcement { cluster: site.cluster, staged: site.staging.as_ref(), restamps })?;
            load.write(site)
        });
    }
    let report = |site: Site| {
        let names = manifest.tables.iter().map(|table| table.name.clone());
        let with_kept = |checked: Checked| TableLoad { kept: checked.kept, ..checked.report };
        let tables = names.zip(site.checked.into_iter().map(with_kept)).collect();
        ClusterLoad {
            cluster: site.cluster.name.clone(),
            tables,
            was_written: writes && site.error.is_none(),
            error: site.error,
        }
    };
    Ok(LoadReport { clusters: sites.into_iter().map(report).collect(), backup })
}

impl Load<'_> {
    /// An index comes after its table, so that no entry points to a row that is not there yet.
    fn write(&self, site: &mut Site) -> Result<()> {
        for (number, table) in self.manifest.job.tables.iter().enumerate().filter(|(number, _)| !site.exists[*number]) {
            let families = table.families.iter().map(|family| (family.name.as_str(), family.attributes())).collect();
            site.cluster.create_table(&NewTable { name: &table.name, families, splits: &table.splits })?;
            site.checked[number].report.created = true;
        }
        if self.options.method == Method::BulkLoad {
            self.stage(site)?;
        }
        for (number, checked) in site.checked.iter_mut().enumerate() {
            let table = site.cluster.table(&self.manifest.tables[number].name);
            let still_our_turn = || site.turns.iter().try_for_each(Turn::check);
            if self.options.method == Method::BulkLoad {
                self.bulk_load(&table, number, site.staging.as_ref(), checked, &still_our_turn)?;
            } else {
                self.put(&table, number, checked, &still_our_turn)?;
            }
            self.settle(&table, number, checked)?;
        }
        site.staging.as_ref().map_or(Ok(()), bulk::remove_work_folder)
    }
}
