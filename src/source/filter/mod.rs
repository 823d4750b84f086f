//! `--where`: a SQL predicate over rows, and over what is known of a partition's rows from its folder.
//!
//! Both use one evaluation, which gives the set of truth values that are possible.
//! For a row whose values can all be read, that is a single one.

mod bind;
mod like;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::collections::BTreeMap;

use self::like::Like;
use super::partition::Partition;
use super::{Export, ScanOptions};
use crate::Result;
use crate::value::{Column, ColumnType, RowFaults, Scalar, Zone, parse_decimal, parse_moment};

type Possible = u8;
const TRUE: Possible = 1;
const FALSE: Possible = 2;
const NULL: Possible = 4;

#[allow(dead_code)]
pub(super) struct Bounds {
    pub range: Option<(Scalar<'static>, Scalar<'static>)>,
    pub may_be_null: bool,
    pub may_have_value: bool,
}

impl Bounds {
    pub const UNKNOWN: Self = Self { range: None, may_be_null: true, may_have_value: true };
}

enum Known<'a> {
    Value(Option<Scalar<'a>>),
    Nothing,
}

/// How a column's text is read when it meets a value of another type.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Unchanged,
    AsNumber,
    AsTime,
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
    zone: Zone,
}

impl Filter {
    pub fn for_rows(export: &Export) -> Result<Option<Self>> {
        export.options.filter.as_ref().map(|sql| Self::of_sql(export, sql)).transpose()
    }

    /// Another predicate than the export's own, over the same columns.
    pub fn of_sql(export: &Export, sql: &str) -> Result<Self> {
        let lookup = |name: &str| export.column(name).map(|at| Some((at, export.columns[at].kind)));
        bind::bind(&ScanOptions { filter: Some(sql.into()), ..export.options.clone() }, export.zone(), &lookup)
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
        let filter = bind::bind(options, options.time_zone.clone().unwrap_or(Zone::UNKNOWN), &lookup)?;
        Ok(Self { partition_columns: columns, ..filter })
    }

    pub fn matches(&self, columns: &[Column], rows: usize, _faults: &mut RowFaults) -> Vec<bool> {
        (0..rows).map(|row| self.predicate.evaluate(&|at| Known::Value(columns[at].scalar(row))) == TRUE).collect()
    }

    pub(super) fn may_match(&self, _: impl Fn(usize) -> Bounds) -> bool {
        true
    }

    pub(super) fn may_match_partition(&self, partition: &Partition) -> bool {
        let value = |(name, kind): &(String, ColumnType)| match partition.get(name)? {
            Some(text) => Column::parse(*kind, 1, text, &self.zone),
            None => Some(Column::all_null(*kind, 1)),
        };
        let values: Vec<Option<Column>> = self.partition_columns.iter().map(value).collect();
        let known = |at: usize| values[at].as_ref().map_or(Known::Nothing, |column| Known::Value(column.scalar(0)));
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
    fn get<'a>(&'a self, column: &impl Fn(usize) -> Known<'a>) -> Known<'a> {
        match *self {
            Self::Literal(ref value) => Known::Value(value.as_ref().map(Scalar::borrowed)),
            Self::Column(at, Reading::Unchanged) => column(at),
            Self::Column(at, reading) => match column(at) {
                Known::Nothing => Known::Nothing,
                Known::Value(value) => Known::Value(value.and_then(|value| {
                    let Scalar::Bytes(bytes) = &value else { return None };
                    let text = str::from_utf8(bytes).ok()?.trim();
                    match reading {
                        Reading::AsTime => parse_moment(text).map(|moment| Scalar::Exact(moment.wall, 0)),
                        _ => parse_decimal(text).map(|(digits, scale)| Scalar::Exact(digits, scale)),
                    }
                })),
            },
        }
    }
}

impl Predicate {
    fn evaluate<'a>(&'a self, column: &impl Fn(usize) -> Known<'a>) -> Possible {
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
