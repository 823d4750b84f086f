//! A job as data: a [`JobSpec`] as the user states it, and the [`Job`] that [`resolve`](crate::resolve) makes of it.

mod dates;
mod file;
mod file_layout;
mod settings;
mod starter;
mod timestamp;

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

pub(crate) use dates::choosing_vars;
pub use dates::{AllowEmpty, DateSource, Dates, Day, Span};
pub use file::{ClusterSpec, FamilySpec, IndexSpec, JobSpec, ResourcesSpec, SourceSpec, TableSpec};
pub(crate) use file_layout::FileLayout;
pub use hfilegen_base::TableName;
pub(crate) use hfilegen_base::check_family_name;
pub use settings::{BloomName, Codec, EncodingName, FileSettings, Framing};
pub use starter::starter_job_file;
pub use timestamp::{DateTimestamp, DefaultTimestamp, Timestamp};

use hfilegen_base::word_enum;

use crate::source::Dataset;
use crate::value::ColumnType;
use crate::{Error, EscapedBytes};

/// The qualifier under which an index holds the row's key.
pub(crate) const INDEX_QUALIFIER: &str = "rowkey";
/// These two lie in a build beside its tables, so no table can have their names.
pub const MANIFEST: &str = "manifest.json";
pub const REJECTS: &str = "rejects.jsonl";

/// Everything that decides a build's cells and files. Nothing in it is looked up again,
/// so a retry or another machine that is handed it does the same work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub source: Dataset,
    /// Milliseconds since 1970.
    pub started_at: i64,
    pub timestamp: Timestamp,
    /// Whether the job states no timestamp, so that this one follows from its date or its export.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_default_timestamp: bool,
    /// The dates that choose its rows, if any do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub dates: Vec<Day>,
    /// The table, then its indexes.
    pub tables: Vec<Table>,
    pub on_duplicate: OnDuplicate,
    /// The column by which one duplicate is first and another last, before file and row.
    pub order_by: Option<String>,
    pub on_null: OnNull,
    /// How many bad rows may be set aside.
    pub max_rejects: u64,
    pub max_cell_size: u64,
    pub expected: Expected,
    /// Whether its keys and cells are in Phoenix's own layout, so that it may write to a Phoenix table.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub phoenix_layout: bool,
}

/// What upstream says of the rows that pass the predicate.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub may_be_empty: bool,
    pub rows: Option<u64>,
    pub sums: BTreeMap<String, String>,
}

word_enum! {
    /// What happens when differing rows have one key.
    OnDuplicate, "rule" { Fail = "fail", First = "first", Last = "last" }
}

word_enum! {
    /// What a NULL value becomes.
    OnNull, "rule" {
        /// No cell.
        Skip = "skip",
        /// A marker that hides the column's older values.
        Delete = "delete",
    }
}

word_enum! {
    Role, "role" { Main = "main", UniqueIndex = "unique_index", Index = "index" }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub name: TableName,
    pub role: Role,
    pub rowkey: String,
    /// Sorted by name.
    pub families: Vec<Family>,
    /// Where each region but the first starts.
    pub splits: Vec<EscapedBytes>,
    /// A file ends at the first row past this size.
    pub max_file_size: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Family {
    pub name: String,
    /// Sorted by qualifier.
    pub cells: Vec<CellRule>,
    pub settings: FileSettings,
    /// In seconds.
    pub ttl: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CellRule {
    pub qualifier: String,
    #[serde(flatten)]
    pub value: CellValue,
    /// In the form of HBase's `Bytes.toBytes`, not as text.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub binary: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CellValue {
    Column(String),
    Template(String),
    /// One object of these cells.
    Json(Vec<CellRule>),
    /// In an index, the key of the row in this table.
    KeyOf(TableName),
}

impl Job {
    /// Equal for jobs that give the same files.
    pub fn fingerprint(&self) -> String {
        let timeless = Self { started_at: self.files_created_at(), ..self.clone() };
        format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&serde_json::to_vec(&timeless).unwrap_or_default()))
    }

    /// Whether an index entry can come from a row that then loses to another with its key.
    pub(crate) fn index_depends_on_dedup(&self) -> bool {
        self.on_duplicate != OnDuplicate::Fail && self.tables.len() > 1
    }

    pub(crate) fn column_types(&self) -> HashMap<&str, ColumnType> {
        self.source.columns.iter().map(|column| (column.name.as_str(), column.kind)).collect()
    }

    /// `None` where a column gives each row its own.
    pub fn newest_timestamp(&self) -> Option<i64> {
        self.timestamp.values().into_iter().max()
    }

    /// Where the timestamps are known, the newest is the files' time too, so that building again gives the same bytes.
    pub(crate) fn files_created_at(&self) -> i64 {
        self.newest_timestamp().unwrap_or(self.started_at)
    }
}

/// The error for an export that has none.
pub(crate) fn no_rows(source: &Dataset, days: &[Day]) -> Error {
    let which = if source.options.filter.is_some() { " that match --where" } else { "" };
    let dates: Vec<String> = days.iter().map(Day::to_string).collect();
    let dates = if dates.is_empty() { String::new() } else { format!("={}", dates.join(",")) };
    let problem =
        format!("it has no rows{which}. If that is right, and the export is not just late, use --allow-empty{dates}");
    Error::export(source.options.inputs.join(", "), problem)
}

impl Table {
    pub fn cells(&self) -> impl Iterator<Item = (&Family, &CellRule)> {
        self.families.iter().flat_map(|family| family.cells.iter().map(move |cell| (family, cell)))
    }
}

impl Family {
    /// Its settings as the attributes of an HBase column family.
    pub fn attributes(&self) -> Vec<(&'static str, String)> {
        let settings = &self.settings;
        let mut attributes = vec![
            ("COMPRESSION", settings.compression.to_string().to_uppercase()),
            ("DATA_BLOCK_ENCODING", settings.encoding.to_string().to_uppercase()),
            ("BLOOMFILTER", settings.bloom.to_string().to_uppercase()),
            ("BLOCKSIZE", settings.block_size.to_string()),
        ];
        attributes.extend(self.ttl.map(|seconds| ("TTL", seconds.to_string())));
        attributes.extend(settings.bloom_prefix.map(|len| ("RowPrefixBloomFilter.prefix_length", len.to_string())));
        attributes
    }
}
