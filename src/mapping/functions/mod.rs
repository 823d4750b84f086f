//! The functions of templates. Those that Hive has mean what they mean there.

mod generated;
mod growth;
mod hashes;
mod md5_lanes;
mod numbers;
mod strings;
mod times;

pub(super) use growth::Growth;
pub(super) use numbers::to_java_bytes;

use super::expression::{Arguments, Bound};

pub(crate) struct Function {
    pub name: &'static str,
    pub usage: &'static str,
    pub output: Output,
    pub(super) bind: fn(&mut Arguments) -> Bound,
}

/// What a function's result is like, for judging a key before any row is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Output {
    /// So many evenly spread lower-case hex digits.
    HexHash(u32),
    /// A hash of 32 bits.
    SmallHash,
    /// One of as many buckets as its last argument says.
    Bucket,
    /// Made up for each row, not computed from it.
    Generated,
    Other,
}

macro_rules! functions {
    ($($name:ident $arguments:literal $output:expr => $bind:expr,)+) => {
        pub(crate) static FUNCTIONS: &[Function] = &[
            $(Function { name: stringify!($name), usage: concat!(stringify!($name), $arguments), output: $output, bind: $bind }),+
        ];
    };
}

use Output::*;

functions! {
    md5 "(value)" HexHash(32) => hashes::md5,
    sha1 "(value)" HexHash(40) => hashes::sha::<sha1::Sha1>,
    sha256 "(value)" HexHash(64) => hashes::sha::<sha2::Sha256>,
    crc32 "(value)" SmallHash => hashes::crc32,
    hashcode "(value)" SmallHash => hashes::java_hash_code,
    salt "(value, buckets)" Bucket => hashes::salt,
    phoenix_salt "(value, buckets)" Bucket => hashes::phoenix_salt,
    bucket "(integer, buckets)" Bucket => numbers::bucket,
    div "(integer, divisor)" Other => numbers::div,
    abs "(integer)" Other => numbers::abs,
    bytes "(number)" Other => numbers::java_bytes,
    sortable "(number[, width])" Other => numbers::sortable,
    substr "(value, start[, length])" Other => strings::substr,
    reverse "(value)" Other => strings::reverse,
    lpad "(value, length, 'padding')" Other => strings::pad::<true>,
    rpad "(value, length, 'padding')" Other => strings::pad::<false>,
    upper "(value)" Other => strings::change_case::<true>,
    lower "(value)" Other => strings::change_case::<false>,
    trim "(value)" Other => strings::trim::<true, true>,
    ltrim "(value)" Other => strings::trim::<true, false>,
    rtrim "(value)" Other => strings::trim::<false, true>,
    hex "(value)" Other => strings::hex,
    unhex "(value)" Other => strings::unhex,
    coalesce "(value, fallback...)" Other => strings::coalesce,
    date_format "(time, 'yyyyMMdd')" Other => times::date_format,
    time_bucket "(time, '15m')" Other => times::time_bucket,
    epoch_millis "(time)" Other => |call| call.millis(),
    reverse_time "(time)" Other => times::reverse_time,
    uuid "()" Generated => generated::uuid,
    row_number "()" Generated => generated::row_number,
    random_salt "(buckets)" Bucket => generated::random_salt,
}
