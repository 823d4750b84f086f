//! Hashes and salts.

use md5::Digest;

use super::md5_lanes;
use super::numbers::{MAX_BUCKETS, put_bucket};
use super::strings::put_hex;
use crate::mapping::expression::{Arguments, Bound, text_of};
use crate::value::ColumnType;

pub(super) fn md5(call: &mut Arguments) -> Bound {
    hex_digests(call, md5_lanes::digests)
}

pub(super) fn sha<D: Digest + 'static>(call: &mut Arguments) -> Bound {
    hex_digests(call, |values| values.iter().map(D::digest).collect())
}

fn hex_digests<D: AsRef<[u8]> + 'static>(call: &mut Arguments, digests_of: fn(&[&[u8]]) -> Vec<D>) -> Bound {
    Ok(call.text()?.map(ColumnType::String, move |input| {
        // The rows of one order or account often come together, and then share a digest.
        let (mut distinct, mut positions) = (Vec::with_capacity(input.len), Vec::with_capacity(input.len));
        for value in (0..input.len).map(|row| input.bytes(row).unwrap_or_default()) {
            if distinct.last() != Some(&value) {
                distinct.push(value);
            }
            positions.push(distinct.len() - 1);
        }
        let digests = digests_of(&distinct);
        input.map_to_bytes(ColumnType::String, |row, out| put_hex(out, digests[positions[row]].as_ref(), b'a'))
    }))
}

fn crc32_of(bytes: Option<&[u8]>) -> u32 {
    crc_fast::crc32_iso_hdlc(bytes.unwrap_or_default())
}

pub(super) fn crc32(call: &mut Arguments) -> Bound {
    Ok(call.text()?.each_to_exact(ColumnType::BigInt, |input, row| Ok(crc32_of(input.bytes(row)).into())))
}

fn java_hash(start: i32, items: impl Iterator<Item = i32>) -> i32 {
    items.fold(start, |hash, item| hash.wrapping_mul(31).wrapping_add(item))
}

/// `String.hashCode` of the value's text.
pub(super) fn java_hash_code(call: &mut Arguments) -> Bound {
    Ok(call.text()?.each_to_exact(ColumnType::Int, |input, row| {
        Ok(java_hash(0, text_of(input, row)?.encode_utf16().map(i32::from)).into())
    }))
}

pub(super) fn salt(call: &mut Arguments) -> Bound {
    let (value, buckets) = (call.text()?, call.number(1..=MAX_BUCKETS)?);
    Ok(value.each_to_bytes(ColumnType::String, move |input, row, out| {
        put_bucket(out, crc32_of(input.bytes(row)).into(), buckets)
    }))
}

/// `SaltingUtil.getSaltingByte`, of the rest of the key.
pub(super) fn phoenix_salt(call: &mut Arguments) -> Bound {
    let (value, buckets) = (call.text()?, call.number(1..=256)? as i32);
    Ok(value.each_to_bytes(ColumnType::Binary, move |input, row, out| {
        let hash = java_hash(1, input.bytes(row).unwrap_or_default().iter().map(|&byte| (byte as i8).into()));
        out.push((hash % buckets).unsigned_abs() as u8);
        Ok(())
    }))
}
