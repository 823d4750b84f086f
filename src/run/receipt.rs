//! A run's state, which stays for good as its receipt.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Day;
use crate::build::{Manifest, RowCounts};
use crate::diff::KeyDigest;
use crate::hbase::Cluster;
use crate::job::{Job, TableName};
use crate::storage::Place;
use crate::words::word_enum;
use crate::{Result, versioned};

const FORMAT_VERSION: u32 = 1;

word_enum! {
    /// How far a run has come on one cluster.
    Stage, "stage" {
        /// Nothing has been written there.
        Pending = "pending",
        /// Some of the rows may be there.
        Loading = "loading",
        Loaded = "loaded",
        /// It was loaded, and the table differs from the source.
        Differs = "differs",
        Sampled = "sampled",
        Verified = "verified",
        /// It was loaded, and a later run found that the export has changed since.
        Outdated = "outdated",
    }
}

impl Stage {
    pub(super) fn needs_loading(self) -> bool {
        matches!(self, Self::Pending | Self::Loading | Self::Differs)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Receipt {
    format_version: u32,
    /// Empty until they are counted. A job with no date has one, with none.
    pub dates: Vec<DateTotals>,
    /// Empty until the build is finished.
    pub tables: Vec<BuiltTable>,
    pub clusters: Vec<ClusterRecord>,
    /// Whether the last run found another export than the one that was loaded.
    pub is_outdated: bool,
    /// Each time that the run was taken up with something left to do.
    pub attempts: Vec<Attempt>,
    /// The values of the variables that choose the rows, but for the date.
    pub vars: BTreeMap<String, String>,
    pub(super) stated_layout: Value,
    /// With the source files.
    pub job: Job,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DateTotals {
    pub date: Option<Day>,
    /// Those that pass the predicate.
    pub rows: u64,
    /// The sums of the decimal columns.
    pub totals: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuiltTable {
    pub name: TableName,
    pub rows: RowCounts,
    pub files: u64,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterRecord {
    pub name: String,
    /// Its ZooKeeper, or its servers. Another cluster under the same name is not taken for it.
    pub address: String,
    pub stage: Stage,
    /// When it reached that.
    pub since: String,
    /// Whether the user has said that it no longer counts.
    #[serde(default)]
    pub is_dropped: bool,
    /// What stopped the last attempt there.
    pub error: Option<String>,
    /// A copy of the build that has yet to be removed.
    pub staged: Option<String>,
    /// For each table, the keys that differ because `--on-existing keep` left their rows out.
    pub left_out: Vec<KeyDigest>,
    /// The reports of `load` and `verify`.
    pub load: Value,
    pub verify: Value,
}

/// How a run was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub started_at: String,
    pub version: String,
    /// The current folder.
    pub folder: String,
    pub command: Vec<String>,
    pub job_file: Option<String>,
    /// Each setting that lifts a safe default.
    pub overrides: Vec<String>,
    /// What stopped it, unless it was killed.
    pub error: Option<String>,
}

pub(super) fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

impl ClusterRecord {
    pub(super) fn pending(name: &str, address: &str) -> Self {
        let (name, address, stage, since) = (name.into(), address.into(), Stage::Pending, now());
        Self {
            name,
            address,
            stage,
            since,
            is_dropped: false,
            error: None,
            staged: None,
            left_out: Vec::new(),
            load: Value::Null,
            verify: Value::Null,
        }
    }

    pub(super) fn reach(&mut self, stage: Stage) {
        (self.stage, self.since, self.error) = (stage, now(), None);
    }
}

impl Receipt {
    pub(super) fn new(job: Job, stated_layout: Value, vars: BTreeMap<String, String>) -> Self {
        let (dates, tables, clusters, is_outdated, attempts) = Default::default();
        Self {
            format_version: FORMAT_VERSION,
            dates,
            tables,
            clusters,
            is_outdated,
            attempts,
            vars,
            stated_layout,
            job,
        }
    }

    pub fn read(place: &Place) -> Result<Option<Self>> {
        versioned::read(place, FORMAT_VERSION, "Restore it, or move it away to run its dates anew")
    }

    /// Only the holder of its dates' locks may.
    pub(super) fn save(&self, place: &Place) -> Result<()> {
        place.replace_with(&versioned::to_bytes(self), &format!(".{}", place.name()))
    }

    /// Whether any row may have reached any cluster.
    pub(super) fn has_written(&self) -> bool {
        self.clusters.iter().any(|record| record.stage != Stage::Pending)
    }

    pub fn stage_on(&self, address: &str) -> Stage {
        match self.clusters.iter().find(|record| record.address == address).map(|record| record.stage) {
            None | Some(Stage::Pending) => Stage::Pending,
            Some(_) if self.is_outdated => Stage::Outdated,
            Some(stage) => stage,
        }
    }

    /// Adds a cluster that is new, and forgets one whose name now stands for another.
    pub(super) fn expect_cluster(&mut self, name: &str, address: &str) {
        self.clusters.retain(|record| record.name != name || record.address == address);
        match self.clusters.iter_mut().find(|record| record.address == address) {
            Some(record) => record.is_dropped = false,
            None => self.clusters.push(ClusterRecord::pending(name, address)),
        }
    }

    pub(super) fn record_of(&mut self, cluster: &Cluster) -> &mut ClusterRecord {
        let address = cluster.address();
        self.expect_cluster(&cluster.name, &address);
        let at = self.clusters.iter().position(|record| record.address == address).unwrap_or_default();
        &mut self.clusters[at]
    }

    pub(super) fn note_build(&mut self, manifest: &Manifest) {
        let summary = |table: &crate::build::TableManifest| BuiltTable {
            name: table.name.clone(),
            rows: table.rows,
            files: table.files().count() as u64,
            bytes: table.files().map(|file| file.bytes).sum(),
        };
        (self.tables, self.job) = (manifest.tables.iter().map(summary).collect(), manifest.job.clone());
    }
}
