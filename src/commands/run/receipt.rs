//! A run's state, which stays for good as its receipt.

use std::collections::BTreeMap;
use std::ops::Range;

use hfilegen_base::word_enum;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ClusterId, Day};
use crate::artifact::{Manifest, RowCounts};
use crate::stored::KeyDigest;
use crate::verify::Searched;

use crate::Result;
use crate::job::{FileLayout, Job, TableName};
use crate::storage::{FsPath, versioned};

const FORMAT_VERSION: u32 = 2;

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
        /// The source's rows are there, and so are others from a load that this one corrects.
        Leftovers = "leftovers",
        Sampled = "sampled",
        Verified = "verified",
        // The rest are never stored: they follow from the receipt as a whole.
        /// It was verified, but for rows that were rejected.
        Partial = "partial",
        /// It was allowed to have no rows, and had none.
        Empty = "empty",
        /// It was loaded, and the export has changed since.
        Outdated = "outdated",
        /// It was loaded by another job than the one that is asked about.
        OtherJob = "other_job",
    }
}

impl Stage {
    /// One that differs does not: its rows may have been deleted on purpose.
    pub(super) fn needs_loading(self) -> bool {
        matches!(self, Self::Pending | Self::Loading)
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
    /// Says so if neither checksums nor upstream's totals cover the export.
    #[serde(default)]
    pub unchecked: Option<String>,
    /// The receipts, beside this one, of the loads that this one corrects and whose rows it looks for.
    #[serde(default)]
    pub(super) replaced: Vec<String>,
    /// Other timestamps than the job's that its rows may have: of repairs, and of the loads whose equal rows it left alone.
    #[serde(default)]
    pub(super) other_times: Vec<Range<i64>>,
    /// Whether the user has said that the possible leftovers are not its rows.
    #[serde(default)]
    pub(super) accepts_unplaced: bool,
    /// Whether the user has said that another job loads the same date into the table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) shares_date: bool,
    /// By table name, once it has been checked in full: equal for equal sets of keys.
    #[serde(default)]
    pub(super) key_digests: BTreeMap<String, String>,
    /// Format version 1 does not say.
    #[serde(default)]
    pub(super) file_layout: Option<FileLayout>,
    /// With the source files.
    pub job: Job,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DateTotals {
    pub date: Option<Day>,
    /// Those that pass the predicate.
    pub rows: u64,
    /// Of those, the bad ones, if the build had any. Format version 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<u64>,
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
    #[serde(flatten)]
    pub cluster: ClusterId,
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
    /// The file, beside the receipt, that lists them.
    #[serde(default)]
    pub(super) kept_file: Option<String>,
    /// Whether some cells got a higher timestamp than the job's.
    #[serde(default)]
    pub(super) has_restamped: bool,
    /// Whether a difference was found that only a scan of the whole table shows.
    #[serde(default)]
    pub(super) has_extra_rows: bool,
    /// The timestamps of the extra rows that were found without such a scan.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) extra_times: Vec<Range<i64>>,
    /// The reports of `load` and `verify`.
    pub load: Value,
    pub verify: Value,
}

/// How a run was started.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Attempt {
    pub started_at: String,
    pub version: String,
    /// The current directory.
    #[serde(rename = "folder")]
    pub dir: String,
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
    pub(super) fn pending(cluster: ClusterId) -> Self {
        let (stage, since) = (Stage::Pending, now());
        Self {
            cluster,
            kept_file: None,
            has_restamped: false,
            has_extra_rows: false,
            extra_times: Vec::new(),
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

    /// How many rows were kept with other values, in the table or index that has the most.
    pub fn kept_rows(&self) -> u64 {
        self.left_out.iter().map(|keys| keys.count).max().unwrap_or(0)
    }

    /// Whether it was verified without a full search for them.
    pub(super) fn may_have_extra_rows(&self) -> bool {
        let mut tables = self.verify["tables"].as_array().into_iter().flatten();
        self.stage == Stage::Verified && tables.any(|table| table["searched"] == serde_json::json!(Searched::Nowhere))
    }

    pub(super) fn reach(&mut self, stage: Stage) {
        (self.stage, self.since, self.error) = (stage, now(), None);
    }
}

impl Receipt {
    pub(super) fn new(job: Job, file_layout: FileLayout, vars: BTreeMap<String, String>) -> Self {
        let (dates, tables, clusters, is_outdated, attempts, replaced, other_times, key_digests) = Default::default();
        Self {
            format_version: FORMAT_VERSION,
            unchecked: job.unchecked_note(),
            accepts_unplaced: false,
            shares_date: false,
            file_layout: Some(file_layout),
            dates,
            tables,
            clusters,
            is_outdated,
            attempts,
            vars,
            replaced,
            other_times,
            key_digests,
            job,
        }
    }

    pub fn read(path: &FsPath) -> Result<Option<Self>> {
        let receipt: Option<Self> =
            versioned::read(path, FORMAT_VERSION, "Restore it, or move it away to run its dates anew")?;
        receipt
            .map(|receipt| if receipt.format_version == 1 { receipt.migrated(path) } else { Ok(receipt) })
            .transpose()
    }

    /// Version 1 did not look for the rows of a replaced load, nor list the keys that were kept.
    fn migrated(mut self, path: &FsPath) -> Result<Self> {
        let prefix = format!("{}.replaced-", path.name().trim_end_matches(".json"));
        let had = |flag: &str| self.attempts.iter().flat_map(|attempt| &attempt.overrides).any(|other| other == flag);
        let (beside, overwrites) = (path.parent().filter(|_| had("--again")), had("--on-existing overwrite"));
        let beside = beside.map_or(Ok(Vec::new()), |dir| dir.list())?;
        self.replaced = beside.into_iter().map(|entry| entry.name).filter(|name| name.starts_with(&prefix)).collect();
        for record in &mut self.clusters {
            record.has_restamped = overwrites;
            if record.stage == Stage::Verified && !self.replaced.is_empty() {
                record.stage = Stage::Loaded;
            }
            if matches!(record.stage, Stage::Loaded | Stage::Sampled)
                && record.left_out.iter().any(|keys| keys.count > 0)
            {
                record.stage = Stage::Loading;
            }
        }
        Ok(Self { format_version: FORMAT_VERSION, ..self })
    }

    /// Only the holder of its dates' locks may.
    pub(super) fn save(&self, path: &FsPath) -> Result<()> {
        path.replace_with(&versioned::to_bytes(self), &format!(".{}", path.name()))
    }

    /// Whether any row may have reached any cluster.
    pub(super) fn has_written(&self) -> bool {
        self.clusters.iter().any(|record| record.stage != Stage::Pending)
    }

    pub fn record_on(&self, cluster: &ClusterId) -> Option<&ClusterRecord> {
        self.clusters.iter().find(|record| record.cluster.is(cluster))
    }

    pub fn stage_on(&self, cluster: &ClusterId) -> Stage {
        match self.record_on(cluster).map(|record| record.stage) {
            None | Some(Stage::Pending) => Stage::Pending,
            Some(_) if self.is_outdated => Stage::Outdated,
            Some(stage) => stage,
        }
    }

    /// Of one of its dates, or of all. For a batch of format version 1, each date has those of all.
    pub fn rejected_rows(&self, date: Option<&DateTotals>) -> u64 {
        date.and_then(|date| date.rejected).unwrap_or(self.tables.first().map_or(0, |table| table.rows.rejected))
    }

    /// As [`stage_on`](Self::stage_on) for one of its dates, or for all, where "verified" means that every row is there.
    pub fn proof_on(&self, cluster: &ClusterId, date: Option<&DateTotals>) -> Stage {
        let rows = date.map_or_else(|| self.dates.iter().map(|date| date.rows).sum(), |date| date.rows);
        match self.stage_on(cluster) {
            Stage::Verified if self.rejected_rows(date) > 0 => Stage::Partial,
            Stage::Verified if rows == 0 => Stage::Empty,
            stage => stage,
        }
    }

    /// Adds a cluster that is new. One whose name now stands for another no longer counts, but what it got is not forgotten.
    pub(super) fn record_of(&mut self, cluster: &ClusterId) -> &mut ClusterRecord {
        let is_its = |record: &ClusterRecord| record.cluster.name == cluster.name || record.cluster.is(cluster);
        let first = self.clusters.iter().position(|record| record.cluster.is(cluster));
        let mut at = 0..;
        self.clusters.retain(|record| at.next() == first || record.stage != Stage::Pending || !is_its(record));
        for record in self.clusters.iter_mut().filter(|record| cluster.id.is_some() && is_its(record)) {
            record.is_dropped = true;
        }
        let at = self.clusters.iter().position(|record| record.cluster.is(cluster)).unwrap_or_else(|| {
            self.clusters.push(ClusterRecord::pending(cluster.clone()));
            self.clusters.len() - 1
        });
        let record = &mut self.clusters[at];
        record.cluster = ClusterId { id: cluster.id.clone().or(record.cluster.id.take()), ..cluster.clone() };
        record.is_dropped = false;
        record
    }

    /// Whether nothing more is to be done on any cluster that counts.
    pub(super) fn is_verified(&self) -> bool {
        self.clusters.iter().all(|record| record.stage == Stage::Verified || record.is_dropped)
    }

    pub(super) fn note_build(&mut self, manifest: &Manifest) {
        let summary = |table: &crate::artifact::TableManifest| BuiltTable {
            name: table.name.clone(),
            rows: table.rows,
            files: table.files().count() as u64,
            bytes: table.files().map(|file| file.bytes).sum(),
        };
        if self.has_written() && self.job.timestamp != manifest.job.timestamp {
            self.other_times.extend(self.times());
        }
        (self.tables, self.job) = (manifest.tables.iter().map(summary).collect(), manifest.job.clone());
    }
}
