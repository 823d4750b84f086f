//! An export on disk into batches of typed columns.

mod convert;
mod export;
mod filter;
mod footer;
mod guard;
mod listing;
mod nested;
mod orc;
mod parquet;
mod part;
mod partition;
mod reader;
mod schema;
mod times;
mod writers;

pub use convert::Calendar;
pub use export::{Export, ExportColumn, ExportFile, ScanOptions};

pub(crate) use filter::Filter;
pub(crate) use reader::{Batch, PLACES, Reader, Sampling};
