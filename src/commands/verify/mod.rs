//! Proves that a build, or a live table, holds the source's rows. The source is read afresh.

mod date_files;
mod extra;
mod live;
mod membership;
mod offline;
mod search;
mod table_check;
mod tally;
mod verifier;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use hfilegen_base::word_enum;
use serde::{Deserialize, Serialize};

pub use live::{LiveOptions, Repair, verify_tables};
pub use offline::verify_build;
pub(crate) use table_check::Findings;
pub(crate) use verifier::{Budget, Verifier};

use crate::job::{Job, TableName};
use crate::stored::{ReadFrom, UnrelatedFiles};
use crate::{Error, EscapedBytes};

word_enum! {
    /// Where extra rows and stale index entries were looked for.
    Searched, "search" {
        /// Or not in all regions.
        Nowhere = "nowhere",
        /// In the store files that the date's loads made, and in small ones with cells of its timestamp.
        DateFiles = "date_files",
        /// Among all cells with the date's timestamp.
        Timestamp = "timestamp",
        WholeTable = "whole_table",
    }
}

impl Searched {
    /// Of two parts of a table together.
    fn and(self, other: Self) -> Self {
        if self == other { self } else { Self::Nowhere }
    }
}

/// What a receipt knows of the loads of a job's rows.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct LoadHistory {
    /// By cluster name, for each table: the keys that `--on-existing keep` left as they were.
    pub(crate) kept: BTreeMap<String, Vec<BTreeSet<EscapedBytes>>>,
    /// By cluster name, for each table, if the load has only just been done.
    pub(crate) unrelated_files: BTreeMap<String, Vec<UnrelatedFiles>>,
    pub(crate) earlier: Vec<EarlierLoad>,
    /// The timestamps of the extra rows that a search of the date's files has found before.
    pub(crate) extra_times: Vec<Range<i64>>,
    /// Whether another job loads the same partitions into the table, so that they do not show whose a row is.
    pub is_shared: bool,
    /// Whether a row of an earlier load's time that does not show whose it is may stay.
    pub(crate) accepts_unplaced: bool,
}

/// A load of the same dates from another export or job, whose rows may still be there.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EarlierLoad {
    pub job: Job,
    /// The timestamps that its cells may have.
    pub times: Vec<Range<i64>>,
    /// By table name, as far as it was verified: each [`TableVerdict::key_digest`].
    pub key_digests: BTreeMap<String, String>,
}

/// Of one decimal column, exactly.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct ControlTotal {
    pub source: String,
    /// Of the rows under the source's keys, and of any extra ones that were found.
    pub stored: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TableVerdict {
    pub name: TableName,
    /// `None` for a build.
    pub read: Option<ReadFrom>,
    pub searched: Searched,
    pub matched: u64,
    pub missing: u64,
    pub different: u64,
    /// Rows that the source does not have; in an index, stale entries. `None` if some may have been overlooked, and none was found.
    pub extra: Option<u64>,
    /// It covers a timestamp of each of them.
    #[serde(skip)]
    pub(crate) extra_times: Option<Range<i64>>,
    /// Those that a corrected load has left behind.
    pub leftovers: u64,
    /// Those that have such a load's timestamp, and do not show whose they are.
    pub possible_leftovers: u64,
    /// Of the five above, how many were fixed.
    pub repaired: u64,
    /// Of the fixed rows' cells, those that took a higher timestamp than the job's.
    pub cells_restamped: u64,
    /// Rows that differ because their load was told to keep them.
    pub kept: u64,
    /// Rows that the source does not have, and that do not show which partition they are of.
    pub unplaced: u64,
    /// Equal for equal sets of source keys.
    #[serde(skip)]
    pub(crate) key_digest: String,
    /// The first few, by key and column.
    pub first_differences: Vec<String>,
    pub totals: BTreeMap<String, ControlTotal>,
}

impl TableVerdict {
    /// Those that still stand.
    pub fn differences(&self) -> u64 {
        self.missing + self.different + self.extra.unwrap_or(0) + self.leftovers + self.possible_leftovers
            - self.repaired
    }
}

/// What was found on one cluster, or in a build.
#[derive(Serialize, Deserialize)]
pub struct Verified {
    pub name: String,
    pub tables: Vec<TableVerdict>,
    /// What kept it from being checked to the end.
    #[serde(skip)]
    pub error: Option<Error>,
}

#[derive(Serialize, Deserialize)]
pub struct VerifyReport {
    pub targets: Vec<Verified>,
    /// Bad rows of the source that `--max-rejects` set aside, and so are in no table.
    pub rejected: u64,
    /// The file that has every difference, if there are any.
    pub differences: Option<String>,
}
