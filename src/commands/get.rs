//! Reads rows from every cluster, and says whether the clusters agree.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::hbase::{Cluster, Query, StoredRow};
use crate::job::{INDEX_QUALIFIER, TableName};
use crate::regions::KeyRange;
use crate::value::{ColumnType, java_bytes_to_text};
use crate::{Error, EscapedBytes, Result, in_parallel, readable};

pub struct Request {
    pub table: TableName,
    /// If set, `range` is of this index, and the rows are those that its entries point to.
    pub index: Option<TableName>,
    pub range: KeyRange,
    pub limit: usize,
    /// The types of the cells that are in binary form, by `family:qualifier`.
    pub binary_cells: HashMap<String, ColumnType>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FoundCell {
    /// Decoded, or else with `\xHH`.
    pub value: String,
    pub timestamp: i64,
    #[serde(skip)]
    bytes: Vec<u8>,
}

#[derive(Clone, Debug, Serialize)]
pub struct FoundRow {
    pub key: EscapedBytes,
    /// By `family:qualifier`.
    pub cells: BTreeMap<String, FoundCell>,
}

pub struct Answer {
    pub cluster: String,
    pub rows: Result<Vec<FoundRow>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Found,
    Absent,
    Differing,
    /// Those that answered agree, and some did not answer.
    Unanswered,
}

/// Asks all clusters at once. A refusal, as of a wrong name, ends the call.
pub fn get(clusters: &[Cluster], request: &Request) -> Result<Vec<Answer>> {
    in_parallel(clusters, clusters.len(), |cluster| match ask(cluster, request) {
        Err(error) if !matches!(error, Error::Cluster { .. }) => Err(error),
        rows => Ok(Answer { cluster: cluster.name.clone(), rows }),
    })
}

fn ask(cluster: &Cluster, request: &Request) -> Result<Vec<FoundRow>> {
    let first = request.index.as_ref().unwrap_or(&request.table);
    let (scanned, mut rest, mut rows) = (cluster.table(first), Some(request.range.clone()), Vec::new());
    while rest.is_some() && rows.len() < request.limit {
        rows.extend(scanned.scan(&mut rest, &Query::default(), (request.limit - rows.len()).min(1000))?);
    }
    let last = if rows.is_empty() { first } else { &request.table };
    if request.index.is_some() {
        let pointer = |entry| {
            StoredRow::cells(entry).find(|cell| cell.key.qualifier == INDEX_QUALIFIER.as_bytes()).map(|cell| cell.value)
        };
        let keys: Vec<&[u8]> = rows.iter().filter_map(pointer).filter(|key| !key.is_empty()).collect();
        rows = cluster.table(&request.table).get(&keys, &Query::default())?.into_iter().flatten().collect();
    }
    if rows.is_empty() && cluster.may_hide_rows() {
        cluster.check_sees_all(last, &[])?;
    }
    Ok(rows.iter().map(|row| decode(row, request)).collect())
}

fn decode(row: &StoredRow, request: &Request) -> FoundRow {
    let cell = |cell: hfile_format::Cell| {
        let name = format!("{}:{}", readable(cell.key.family), readable(cell.key.qualifier));
        let decoded = request.binary_cells.get(&name).and_then(|kind| java_bytes_to_text(*kind, cell.value));
        let value = readable(decoded.as_deref().unwrap_or(cell.value));
        (name, FoundCell { value, timestamp: cell.key.timestamp, bytes: cell.value.into() })
    };
    FoundRow { key: EscapedBytes(row.key().into()), cells: row.cells().map(cell).collect() }
}

/// The keys on which the clusters that answered differ, each with its columns that do. Timestamps do not count.
pub fn differences(answers: &[Answer]) -> BTreeMap<EscapedBytes, Vec<String>> {
    let answered: Vec<HashMap<&EscapedBytes, &FoundRow>> = answers
        .iter()
        .filter_map(|answer| Some(answer.rows.as_ref().ok()?.iter().map(|row| (&row.key, row)).collect()))
        .collect();
    let mut differing: BTreeMap<EscapedBytes, Vec<String>> = BTreeMap::new();
    for row in answered.iter().flat_map(HashMap::values) {
        for (name, cell) in &row.cells {
            let agrees = |other: &HashMap<_, &FoundRow>| {
                other.get(&row.key).and_then(|row| row.cells.get(name)).is_some_and(|other| other.bytes == cell.bytes)
            };
            if !answered.iter().all(agrees) {
                let columns = differing.entry(row.key.clone()).or_default();
                columns.extend(Some(name.clone()).filter(|name| !columns.contains(name)));
            }
        }
    }
    differing
}

pub fn outcome(answers: &[Answer]) -> Outcome {
    if !differences(answers).is_empty() {
        Outcome::Differing
    } else if answers.iter().any(|answer| answer.rows.is_err()) {
        Outcome::Unanswered
    } else if answers.iter().flat_map(|answer| &answer.rows).all(Vec::is_empty) {
        Outcome::Absent
    } else {
        Outcome::Found
    }
}
