//! Keys for rows that have none. They follow from a row's place in the export, so a retry gives the same.

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::numbers::{MAX_BUCKETS, put_bucket};
use super::strings::put_hex;
use crate::mapping::expression::{Arguments, Bound, Expr};
use crate::source::Batch;
use crate::value::{Column, ColumnType};

fn from_path(
    call: &mut Arguments,
    kind: ColumnType,
    compute: impl Fn(&Batch, Column) -> Column + Send + Sync + 'static,
) -> Bound {
    if call.binder.export.files.is_empty() {
        return call.wrong("this comes from a row's place in an export, and cannot be computed from values");
    }
    call.binder.varies = true;
    Ok(Expr::new(kind, "", move |scope| {
        compute(scope.batch, Column::constant(kind, scope.batch.len, Default::default()))
    }))
}

fn random(batch: &Batch, row: usize) -> u128 {
    xxh3_128_with_seed(batch.file.identity.as_bytes(), batch.row_in_file(row))
}

/// Shaped like a random one, version 4.
pub(super) fn uuid(call: &mut Arguments) -> Bound {
    from_path(call, ColumnType::String, |batch, rows| {
        rows.map_to_bytes(ColumnType::String, |row, out| {
            let mut bytes = random(batch, row).to_be_bytes();
            (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
            for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
                out.extend((group.start > 0).then_some(b'-'));
                put_hex(out, &bytes[group], b'a');
            }
        })
    })
}

/// From 1, over the files in their order, before `--where`.
pub(super) fn row_number(call: &mut Arguments) -> Bound {
    from_path(call, ColumnType::BigInt, |batch, rows| {
        rows.map_to_exact(ColumnType::BigInt, |row| i128::from(batch.ordinal(row)) + 1)
    })
}

pub(super) fn random_salt(call: &mut Arguments) -> Bound {
    let buckets = call.number(1..=MAX_BUCKETS)?;
    from_path(call, ColumnType::String, move |batch, rows| {
        rows.map_to_bytes(ColumnType::String, |row, out| {
            put_bucket(out, random(batch, row) as i64, buckets).unwrap_or(())
        })
    })
}
