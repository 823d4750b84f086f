//! Column types, batches of typed values, and the bytes that values are stored as.

mod binary;
mod cast;
mod column;
pub(crate) mod json;
mod parse;
mod scalar;
mod text;
mod time;
mod types;

pub(crate) use binary::{java_bytes_to_text, put_java_bytes, put_ordered};
pub(crate) use column::{Bytes, BytesBuilder, Column, Data, RowFaults, Slots};
pub(crate) use parse::{parse_decimal, parse_moment};
pub(crate) use scalar::Scalar;
pub(crate) use text::{put_padded, put_text};
pub use time::Zone;
pub(crate) use time::{Civil, DAY, MILLI, SECOND, days_from_civil, split_seconds};
pub use types::ColumnType;
