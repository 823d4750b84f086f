//! What all of hfilegen's crates share: errors, progress, sizes, retries, and HBase's names and key ranges.

mod backoff;
mod decimal;
mod error;
mod escaped_bytes;
mod key_range;
mod names;
mod progress;
mod protobuf;
pub mod size;
mod text_serde;
mod threads;

pub use backoff::Backoff;
pub use decimal::parse_decimal;
pub use error::{Error, Fault, Origin, Refusal, Result, unknown_name};
pub use escaped_bytes::{EscapedBytes, readable};
pub use key_range::KeyRange;
pub use names::{TableName, check_family_name};
pub use progress::{Progress, Silent, Unit, WithinStage};
pub use text_serde::{Text, Words, read_text};
pub use threads::{Pace, in_parallel, join, lock};
