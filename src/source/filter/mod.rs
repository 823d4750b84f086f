//! `--where`: a SQL predicate over rows, and over what is known of a partition's rows from its directory.
//!
//! Both use one evaluation, which gives the set of truth values that are possible.
//! For a row whose values can all be read, that is a single one.

mod bind;
mod like;
mod reading;
mod syntax;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use self::like::Like;
use self::reading::Reading;
use super::partition::Partition;
use super::{Dataset, ScanOptions};
use crate::Result;
use crate::value::{Column, ColumnType, RowFaults, Scalar, Zone};

type Possible = u8;
const TRUE: Possible = 1;
const FALSE: Possible = 2;
const NULL: Possible = 4;

enum Known<'a> {
    Value(Option<Scalar<'a>>),
    /// Not read yet, or text that is not what it is compared with.
    Nothing,
}

enum Operand {
    Literal(Option<Scalar<'static>>),
    Column(usize, Reading),
}

enum Predicate {
    /// True for the orderings listed.
    Compare(Operand, &'static [Ordering], Operand),
    /// The values are sorted.
    In(Operand, Vec<Scalar<'static>>),
    Like(Operand, Like),
    IsNull(Operand),
    Not(Box<Predicate>),
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Always(Possible),
}

pub(crate) struct Filter {
    predicate: Predicate,
    /// The positions of the columns that it reads.
    pub columns: Vec<usize>,
    /// For a filter of partitions, the names and types behind those positions.
    partition_columns: Vec<(String, ColumnType)>,
    /// The position and name of each string column that is read as something else.
    readings: Vec<(usize, String, Reading)>,
    /// `None` until the footers have told it.
    zone: Option<Zone>,
}

impl Filter {
    pub fn for_rows(export: &Dataset) -> Result<Option<Self>> {
        export.options.filter.as_ref().map(|sql| Self::of_sql(export, sql)).transpose()
    }

    /// Another predicate than the export's own, over the same columns.
    pub fn of_sql(export: &Dataset, sql: &str) -> Result<Self> {
        let lookup = |name: &str| export.column(name).map(|at| Some((at, export.columns[at].kind)));
        bind::bind(&ScanOptions { filter: Some(sql.into()), ..export.options.clone() }, Some(export.zone()), &lookup)
    }

    /// Before any footer is read: all that concerns other columns may be anything.
    pub(super) fn for_partitions(options: &ScanOptions, types: &BTreeMap<String, ColumnType>) -> Result<Self> {
        // The job's zone is not known yet.
        let is_usable = |(_, kind): &(String, ColumnType)| {
            options.time_zone.is_some() || !matches!(kind, ColumnType::Instant | ColumnType::Timestamp)
        };
        let columns: Vec<(String, ColumnType)> = types.clone().into_iter().filter(is_usable).collect();
        let lookup = |name: &str| {
            Ok(columns.iter().position(|(known, _)| *known == name.to_lowercase()).map(|at| (at, columns[at].1)))
        };
        let filter = bind::bind(options, options.time_zone.clone(), &lookup)?;
        Ok(Self { partition_columns: columns, ..filter })
    }

    /// For a filter of partitions, the columns that it reads.
    pub(super) fn used_partitions(&self) -> impl Iterator<Item = (String, ColumnType)> {
        self.columns.iter().map(|&at| self.partition_columns[at].clone())
    }

    /// A row whose fate hangs on text that cannot be read passes, as a bad row: it must not be dropped unseen.
    pub fn matches(&self, columns: &[Column], rows: usize, faults: &mut RowFaults) -> Vec<bool> {
        let is_match = |row: usize| {
            let known = |at: usize, reading: Reading| reading.of(columns[at].scalar(row), self.zone.as_ref());
            let possible = self.predicate.evaluate(&known);
            if possible > TRUE && possible & TRUE != 0 {
                let is_unread = |(at, _, reading): &&(_, _, _)| matches!(known(*at, *reading), Known::Nothing);
                if let Some((_, name, reading)) = self.readings.iter().find(is_unread) {
                    let noun = reading.noun();
                    faults.add(row, format_args!("the column `{name}` is no {noun}, and --where compares it with one"));
                }
            }
            possible & TRUE != 0
        };
        (0..rows).map(is_match).collect()
    }

    pub(super) fn may_match_partition(&self, partition: &Partition) -> bool {
        let value = |(name, kind): &(String, ColumnType)| match partition.get(name)? {
            Some(text) => Column::parse(*kind, 1, text, &self.zone.clone().unwrap_or(Zone::UNKNOWN)),
            None => Some(Column::all_null(*kind, 1)),
        };
        let values: Vec<Option<Column>> = self.partition_columns.iter().map(value).collect();
        let known = |at: usize, reading: Reading| {
            values[at].as_ref().map_or(Known::Nothing, |column| reading.of(column.scalar(0), self.zone.as_ref()))
        };
        self.predicate.evaluate(&known) & TRUE != 0
    }
}

fn truth(holds: bool) -> Possible {
    if holds { TRUE } else { FALSE }
}

fn negate(possible: Possible) -> Possible {
    (possible & NULL) | (possible & TRUE) << 1 | (possible & FALSE) >> 1
}

fn both(a: Possible, b: Possible) -> Possible {
    let null = (a & NULL != 0 && b & !FALSE != 0) || (b & NULL != 0 && a & !FALSE != 0);
    (a & b & TRUE) | ((a | b) & FALSE) | if null { NULL } else { 0 }
}

impl Known<'_> {
    #[inline]
    fn test(&self, holds: impl Fn(&Scalar) -> bool) -> Possible {
        match self {
            Self::Value(value) => value.as_ref().map_or(NULL, |value| truth(holds(value))),
            Self::Nothing => TRUE | FALSE | NULL,
        }
    }
}

impl Operand {
    #[inline]
    fn get<'a>(&'a self, column: &impl Fn(usize, Reading) -> Known<'a>) -> Known<'a> {
        match *self {
            Self::Literal(ref value) => Known::Value(value.as_ref().map(Scalar::borrowed)),
            Self::Column(at, reading) => column(at, reading),
        }
    }
}

impl Predicate {
    fn evaluate<'a>(&'a self, column: &impl Fn(usize, Reading) -> Known<'a>) -> Possible {
        match self {
            Self::Always(possible) => *possible,
            Self::Not(inner) => negate(inner.evaluate(column)),
            Self::All(parts) => parts
                .iter()
                .fold(TRUE, |so_far, part| if so_far == FALSE { FALSE } else { both(so_far, part.evaluate(column)) }),
            Self::Any(parts) => parts.iter().fold(FALSE, |so_far, part| {
                if so_far == TRUE { TRUE } else { negate(both(negate(so_far), negate(part.evaluate(column)))) }
            }),
            Self::IsNull(operand) => {
                let possible = operand.get(column).test(|_| true);
                (if possible & NULL != 0 { TRUE } else { 0 }) | if possible & !NULL != 0 { FALSE } else { 0 }
            }
            Self::Like(operand, like) => {
                operand.get(column).test(|value| matches!(value, Scalar::Bytes(text) if like.matches(text)))
            }
            Self::In(operand, values) => {
                operand.get(column).test(|value| values.binary_search_by(|listed| listed.compare(value)).is_ok())
            }
            Self::Compare(left, wanted, right) => match right.get(column) {
                Known::Value(None) => NULL,
                Known::Value(Some(right)) => left.get(column).test(|left| wanted.contains(&left.compare(&right))),
                Known::Nothing => TRUE | FALSE | NULL,
            },
        }
    }
}
