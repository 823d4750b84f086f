//! Arithmetic, and numbers as binary.

use crate::mapping::expression::{Arguments, Bound, Expr, ValueProblem};
use crate::value::{ColumnType, put_java_bytes, put_ordered, put_padded};

pub(super) const MAX_BUCKETS: i64 = 1_000_000_000;

/// `number` modulo `buckets`, never negative, with as many digits as the last bucket so that buckets sort.
pub(super) fn put_bucket(out: &mut Vec<u8>, number: i64, buckets: i64) -> Result<(), ValueProblem> {
    put_padded(out, number.rem_euclid(buckets) as u64, (buckets - 1).max(1).ilog10() as usize + 1);
    Ok(())
}

pub(super) fn bucket(call: &mut Arguments) -> Bound {
    let (number, buckets) = (call.integer()?, call.number(1..=MAX_BUCKETS)?);
    Ok(number
        .each_to_bytes(ColumnType::String, move |input, row, out| put_bucket(out, input.exact(row) as i64, buckets)))
}

pub(super) fn div(call: &mut Arguments) -> Bound {
    let (number, divisor) = (call.integer()?, call.number(1..=i64::MAX)?);
    Ok(number.each_to_exact(ColumnType::BigInt, move |input, row| Ok((input.exact(row) as i64 / divisor).into())))
}

/// As Java's `Math.abs`, which widens to an int, and leaves the least int or long negative: keys must match the
/// application's.
pub(super) fn abs(call: &mut Arguments) -> Bound {
    let number = call.integer()?;
    let (kind, least) = match number.kind {
        ColumnType::BigInt => (ColumnType::BigInt, i64::MIN.into()),
        _ => (ColumnType::Int, i32::MIN.into()),
    };
    Ok(number.each_to_exact(kind, move |input, row| {
        Ok(Some(input.exact(row)).filter(|value| *value != least).map_or(least, i128::abs))
    }))
}

/// The value as HBase's `Bytes.toBytes` gives it.
pub(in crate::mapping) fn to_java_bytes(value: Expr) -> Result<Expr, String> {
    match value.kind {
        kind if kind.is_time() => {
            Err(format!("{} is a {kind}, which has no binary form; use epoch_millis()", value.label))
        }
        ColumnType::String | ColumnType::Binary | ColumnType::Json => Ok(value),
        _ => Ok(value.each_to_bytes(ColumnType::Binary, |input, row, out| {
            put_java_bytes(out, input, row);
            Ok(())
        })),
    }
}

pub(super) fn java_bytes(call: &mut Arguments) -> Bound {
    match call.value()? {
        text if text.kind == ColumnType::String => {
            call.wrong(format_args!("{} is a string, whose bytes are its text", text.label))
        }
        number => to_java_bytes(number).or_else(|problem| call.wrong(problem)),
    }
}

pub(super) fn sortable(call: &mut Arguments) -> Bound {
    let number = call.value()?;
    let own_width = match number.kind {
        ColumnType::Decimal { .. } => 16,
        kind if kind.is_number() => kind.integer_width().unwrap_or(8),
        other => return call.wrong(format_args!("{} is {other}, not a number", number.label)),
    };
    // A float cannot be narrowed, and takes no width.
    let width =
        if call.has_more() && number.kind.digits().is_some() { call.number(1..=16)? as usize } else { own_width };
    Ok(number.each_to_bytes(ColumnType::Binary, move |input, row, out| {
        if width == own_width {
            put_ordered(out, input, row);
            return Ok(());
        }
        let (value, spare_bits) = (input.exact(row), 128 - 8 * width);
        out.extend_from_slice(&((value << spare_bits) ^ i128::MIN).to_be_bytes()[..width]);
        if value << spare_bits >> spare_bits == value {
            Ok(())
        } else {
            Err("does not fit the width given to sortable()")
        }
    }))
}
