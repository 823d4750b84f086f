//! Cell timestamps. A wrong one loads without error, and then hides the row or hides later writes.

use super::expression::{Binder, Expr, Scope, ValueProblem};
use crate::Result;
use crate::job::{DateTimestamp, Job};
use crate::source::{Dataset, Filter};
use crate::value::{Column, ColumnType, RowFaults};

/// How far another host's clock may be ahead of ours, in milliseconds.
const CLOCK_SKEW: i64 = 60_000;

/// Refuses the numbers that are a few weeks after 1970 as milliseconds, but today as seconds or as a date.
pub(crate) fn plausible_millis(number: i64) -> Result<i64, ValueProblem> {
    match number {
        19_700_101..=21_001_231 => Err("looks like a date, not like milliseconds since 1970"),
        1_000_000_000..=4_000_000_000 => Err("looks like seconds, and a timestamp is in milliseconds"),
        millis => Ok(millis),
    }
}

pub(crate) fn check_timestamp(job: &Job) -> impl Fn(i64) -> Result<(), ValueProblem> + use<> {
    let shortest_ttl = job.tables.iter().flat_map(|table| &table.families).filter_map(|family| family.ttl).min();
    let expired =
        shortest_ttl.map_or(-1, |seconds| job.started_at.saturating_sub_unsigned(seconds.saturating_mul(1000)));
    let latest = job.started_at + CLOCK_SKEW;
    move |millis| match millis {
        ..0 => Err("is before 1970, which HBase does not take as a timestamp"),
        _ if millis > latest => Err("is in the future, where it would hide later writes"),
        _ if millis <= expired => Err("is older than the family's TTL, so the cells would be gone at once"),
        _ => Ok(()),
    }
}

pub(super) fn cell_time(binder: &Binder, expr: Expr) -> Result<Expr, String> {
    match expr.kind.integer_width() {
        Some(_) => Ok(expr
            .each_to_exact(ColumnType::BigInt, |input, row| plausible_millis(input.exact(row) as i64).map(i128::from))),
        None => binder.millis(expr),
    }
}

/// The timestamp of each row's own date. Predicates are asked only where several dates share a file.
pub(super) fn by_date(export: &Dataset, dates: &[DateTimestamp]) -> Result<Expr> {
    let bind = |date: &DateTimestamp| {
        Ok((date.clone(), date.filter.as_ref().map(|sql| Filter::of_sql(export, sql)).transpose()?))
    };
    let dates: Vec<(DateTimestamp, Option<Filter>)> = dates.iter().map(bind).collect::<Result<_>>()?;
    Ok(Expr::new(ColumnType::BigInt, "the start of its date", move |Scope { batch, .. }| {
        let mut candidates =
            dates.iter().filter(|(date, _)| date.rows.iter().any(|rows| rows.contains(&batch.file_start)));
        // A row that passes the job's predicate and no other date's is the last one's.
        let mut millis = vec![candidates.next_back().unwrap_or(&dates[0]).0.millis; batch.len];
        for (date, filter) in candidates.rev() {
            let matches =
                filter.as_ref().map(|filter| filter.matches(&batch.columns, batch.len, &mut RowFaults::default()));
            let rows = (0..batch.len).filter(|&row| matches.as_ref().is_none_or(|matches| matches[row]));
            rows.for_each(|row| millis[row] = date.millis);
        }
        let rows = Column::constant(ColumnType::Binary, batch.len, Default::default());
        rows.map_to_exact(ColumnType::BigInt, |row| millis[row].into())
    }))
}

pub(super) fn evaluate(expr: &Expr, job: &Job, scope: &mut Scope) -> Column {
    let (millis, check) = (expr.evaluate(scope), check_timestamp(job));
    for row in 0..millis.len {
        let checked = if millis.is_valid(row) { check(millis.exact(row) as i64) } else { Err("is NULL") };
        checked.unwrap_or_else(|why| scope.faults.add(row, format_args!("its timestamp, {}, {why}", expr.label)));
    }
    millis
}
