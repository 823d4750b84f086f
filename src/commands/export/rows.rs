//! Stored rows into typed lines, and what becomes of a row that does not fit them.

use std::cmp::Ordering;
use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde::Deserializer;
use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde_json::json;
use serde_json::value::RawValue;

use super::columns::{KEY_SLOT, OutputColumn, RowColumns};
use super::key::Misfit;
use super::parquet::ParquetFiles;
use super::values::{BadValue, Converter};
use super::write::Counts;
use crate::hbase::StoredRow;
use crate::job::TableName;
use crate::storage::{FsPath, JsonLines};
use crate::{Error, EscapedBytes, Result};

/// Why a row has no line. It holds no value, since it may end up in a log.
pub(super) struct BadRow {
    problem: String,
    remedy: &'static str,
}

impl BadRow {
    fn of_value(column: &OutputColumn, bad: BadValue) -> Self {
        let OutputColumn { name, kind, .. } = column;
        match bad {
            BadValue::NotOfItsType => Self {
                problem: format!("the value of `{name}` is not of type {kind}"),
                remedy: "Give the column a type that holds it, with --type",
            },
            BadValue::FinerThanMicroseconds => Self {
                problem: format!("the value of `{name}` is finer than microseconds"),
                remedy: "Keep nanoseconds with --hive-timestamps",
            },
        }
    }

    fn of_key(misfit: Misfit) -> Self {
        let how = if misfit == Misfit::NoWay { "does not fit the job's" } else { "fits the job's in several ways" };
        Self { problem: format!("the key has columns that no cell has, and {how}"), remedy: "Use --with-rowkey" }
    }
}

pub(super) struct Rejects<'a> {
    table: &'a TableName,
    file: JsonLines,
    count: AtomicU64,
}

impl<'a> Rejects<'a> {
    pub fn new(path: &FsPath, table: &'a TableName) -> Result<Self> {
        Ok(Self { table, file: JsonLines::new(path)?, count: AtomicU64::new(0) })
    }

    /// Sets the row aside with all its cells, or fails if that makes more than `limit`.
    pub fn add(&self, row: &StoredRow, BadRow { problem, remedy }: BadRow, limit: u64) -> Result<()> {
        let shown = |bytes: &[u8]| EscapedBytes(bytes.into()).to_string();
        if self.count.fetch_add(1, Relaxed) >= limit {
            let problem = format!(
                "{problem}. {remedy}, set {} such rows aside with --max-rejects, or export the table with --cells",
                if limit == 0 { "some".into() } else { format!("more than {limit}") }
            );
            return Err(Error::export(format_args!("{}, row {}", self.table, shown(row.key())), problem));
        }
        let cell = |cell: hfile_format::Cell| {
            (format!("{}:{}", shown(cell.key.family), shown(cell.key.qualifier)), shown(cell.value).into())
        };
        let cells: serde_json::Map<_, _> = row.cells().map(cell).collect();
        self.file.write(&json!({ "key": shown(row.key()), "problem": problem, "cells": cells }))
    }

    pub fn close(&self) -> Result<()> {
        self.file.close().map(drop)
    }
}

/// Puts the members of a JSON object into their slots, and counts those that have none.
struct Members<'a, 'r> {
    names: &'a [String],
    slots: &'a mut [Option<&'r [u8]>],
}

/// Finds a member's position. It tries `expected` first, since a build writes the members in order.
struct Name<'a> {
    names: &'a [String],
    expected: usize,
}

impl<'r> Visitor<'r> for Members<'_, 'r> {
    type Value = u64;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'r>>(self, mut object: A) -> Result<u64, A::Error> {
        let (mut expected, mut unmapped) = (0, 0);
        while let Some(position) = object.next_key_seed(Name { names: self.names, expected })? {
            let value = object.next_value::<&RawValue>()?.get().as_bytes();
            match position {
                Some(at) => (self.slots[at], expected) = (Some(value).filter(|value| *value != b"null"), at + 1),
                None => unmapped += 1,
            }
        }
        Ok(unmapped)
    }
}

impl<'r> DeserializeSeed<'r> for Name<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'r>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl Visitor<'_> for Name<'_> {
    type Value = Option<usize>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a name")
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok((self.expected..self.names.len()).chain(0..self.expected).find(|&at| self.names[at] == name))
    }
}

/// Fills the slots of a row's cells and their members. Gives the numbers of cells with a column, and without.
fn take_apart<'r>(
    row: &'r StoredRow,
    mapped: &RowColumns,
    slots: &mut [Option<&'r [u8]>],
) -> Result<(u64, u64), BadRow> {
    slots.fill(None);
    let (mut wanted, mut found, mut unmapped) = (mapped.cells.iter().peekable(), 0, 0);
    for cell in row.cells() {
        slots[KEY_SLOT] = Some(cell.key.row);
        let its = loop {
            let Some(next) = wanted.peek() else { break None };
            match cell.key.cmp_column(next.family.as_bytes(), next.qualifier.as_bytes()) {
                Ordering::Greater => wanted.next(),
                Ordering::Equal => break wanted.next(),
                Ordering::Less => break None,
            };
        };
        let Some(its) = its else {
            unmapped += 1;
            continue;
        };
        (slots[its.slot], found) = (Some(cell.value), found + 1);
        if !its.members.is_empty() {
            let mut json = serde_json::Deserializer::from_slice(cell.value);
            let others = json.deserialize_map(Members { names: &its.members, slots: &mut slots[its.slot + 1..] });
            unmapped += others.and_then(|others| json.end().map(|()| others)).map_err(|_| BadRow {
                problem: format!("the cell {}:{} is not a JSON object", its.family, its.qualifier),
                remedy: "Correct the row",
            })?;
        }
    }
    Ok((found, unmapped))
}

/// Gives each column its value of the next line, or none of them any. Gives the bytes that the values had.
fn add_line(
    slots: &[Option<&[u8]>],
    columns: &[OutputColumn],
    converter: &mut Converter,
    files: &mut ParquetFiles,
) -> Result<usize, BadRow> {
    let (line, mut bytes) = (files.page_lines, 0);
    for (at, column) in columns.iter().enumerate() {
        let Some(stored) = slots[column.slot] else {
            files.columns[at].push_null(line);
            continue;
        };
        if let Err(bad) = converter.put(files.columns[at].next_value(), column, stored) {
            files.columns[..=at].iter_mut().for_each(|writer| writer.undo(line));
            return Err(BadRow::of_value(column, bad));
        }
        bytes += stored.len();
    }
    // A short text may become a number of 16 bytes.
    Ok(bytes + 8 * columns.len())
}

pub(super) fn add_rows(
    rows: &[StoredRow],
    mapped: &RowColumns,
    files: &mut ParquetFiles,
    counts: &mut Counts,
    reject: impl Fn(&StoredRow, BadRow) -> Result<()>,
) -> Result<()> {
    let [mut converter, mut trial] = [(); 2].map(|()| Converter::new(mapped.zone.clone(), mapped.times_are_int96));
    let (mut slots, mut scratch) = (vec![None; mapped.slots], Vec::new());
    let mut is_value = |column: &OutputColumn, bytes: &[u8]| {
        scratch.clear();
        trial.put(&mut scratch, column, bytes) != Err(BadValue::NotOfItsType)
    };
    for row in rows {
        let added = take_apart(row, mapped, &mut slots).and_then(|cells| {
            if let Some(pattern) = &mapped.key {
                pattern.split(row.key(), &mapped.columns, &mut slots, &mut is_value).map_err(BadRow::of_key)?;
            }
            Ok((cells, add_line(&slots, &mapped.columns, &mut converter, files)?))
        });
        match added {
            Ok(((cells, unmapped), bytes)) => {
                counts.rows += 1;
                counts.cells += cells;
                counts.unmapped_cells += unmapped;
                files.end_row(1, bytes)?;
            }
            Err(bad) => {
                counts.rejected += 1;
                reject(row, bad)?;
            }
        }
    }
    counts.repeated_times += converter.repeated_times;
    Ok(())
}
