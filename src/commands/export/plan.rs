//! What an export is to write. Nothing in it is looked up again, so a task on another machine can be handed it.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::columns::RowColumns;
use super::parquet::Field;
use crate::hbase::Query;
use crate::regions::KeyRange;
use crate::value::ColumnType;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub form: Form,
    /// Milliseconds since 1970.
    pub times: Option<Range<i64>>,
    /// In the order in which to read them.
    pub parts: Vec<Part>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Form {
    /// A line for each cell of these families, or with none, of all.
    Cells { families: Vec<String>, versions: u32 },
    /// A line for each row.
    Rows { columns: RowColumns, max_rejects: u64 },
}

/// A key range that one thread reads into files of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Part {
    /// It names the files, and rises with the keys.
    pub number: usize,
    pub range: KeyRange,
}

impl Part {
    /// What each of `regions` has of `wanted`, in their order.
    pub(super) fn of_regions(regions: &[KeyRange], wanted: &KeyRange) -> Vec<Self> {
        let overlap = |region: &KeyRange| {
            let end = [&region.end, &wanted.end].into_iter().filter(|end| !end.is_empty()).min();
            let start = (&region.start).max(&wanted.start).clone();
            Some(KeyRange { start, end: end.cloned().unwrap_or_default() }).filter(|range| range.contains(&range.start))
        };
        let ranges: Vec<KeyRange> = regions.iter().filter_map(overlap).collect();
        let mut starts: Vec<_> = ranges.iter().map(|range| range.start.clone()).collect();
        starts.sort();
        let numbered = |range: KeyRange| Self { number: starts.partition_point(|start| *start < range.start), range };
        ranges.into_iter().map(numbered).collect()
    }
}

impl Form {
    /// Each column's name and type.
    pub fn columns(&self) -> Vec<(&str, ColumnType)> {
        use ColumnType::*;
        match self {
            Self::Cells { .. } => {
                vec![
                    ("rowkey", Binary),
                    ("family", String),
                    ("qualifier", Binary),
                    ("timestamp", BigInt),
                    ("value", Binary),
                ]
            }
            Self::Rows { columns, .. } => columns.columns.iter().map(|column| (&*column.name, column.kind)).collect(),
        }
    }

    pub(super) fn fields(&self) -> Vec<Field<'_>> {
        let (is_nullable, times_are_int96) = match self {
            Self::Cells { .. } => (false, false),
            Self::Rows { columns, .. } => (true, columns.times_are_int96),
        };
        self.columns().into_iter().map(|(name, kind)| Field { name, kind, is_nullable, times_are_int96 }).collect()
    }

    pub(crate) fn query(&self) -> Query {
        match self {
            Self::Cells { families, versions } => {
                Query { families: families.clone(), versions: Some(*versions), ..Query::default() }
            }
            Self::Rows { columns, .. } => Query { families: columns.families(), ..Query::default() },
        }
    }
}
