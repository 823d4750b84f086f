//! Proves that a build, or a live table, holds the source's rows. The source is read afresh.

mod live;
mod offline;
mod stale;
mod tally;

use std::collections::BTreeMap;

use serde::Serialize;

pub use live::{LiveOptions, Repair, verify_tables};
pub use offline::verify_build;

use crate::Error;
use crate::job::TableName;

/// Of one decimal column, exactly.
#[derive(Debug, Default, Serialize)]
pub struct ControlTotal {
    pub source: String,
    pub stored: String,
}

#[derive(Debug, Serialize)]
pub struct TableVerdict {
    pub name: TableName,
    pub matched: u64,
    pub missing: u64,
    pub different: u64,
    /// Rows that the source does not have; in an index, stale entries.
    pub extra: u64,
    /// Of the three above, how many were mended.
    pub repaired: u64,
    #[serde(skip)]
    pub differing_keys: crate::KeyDigest,
    /// The first few, by key and column.
    pub first_differences: Vec<String>,
    pub totals: BTreeMap<String, ControlTotal>,
}

impl TableVerdict {
    /// Those that still stand.
    pub fn differences(&self) -> u64 {
        self.missing + self.different + self.extra - self.repaired
    }
}

/// What was found on one cluster, or in a build.
pub struct Verified {
    pub name: String,
    pub tables: Vec<TableVerdict>,
    /// What kept it from being checked to the end.
    pub error: Option<Error>,
}

pub struct VerifyReport {
    pub places: Vec<Verified>,
    /// Bad rows of the source that `--max-rejects` set aside, and so are in no table.
    pub rejected: u64,
    /// The file that has every difference, if there are any.
    pub differences: Option<String>,
}
