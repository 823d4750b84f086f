//! An export on disk into batches of typed columns.

mod convert;
mod dataset;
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
pub use dataset::{Dataset, DatasetColumn, DatasetFile, ScanOptions};

pub(crate) use filter::Filter;
pub(crate) use reader::{Batch, Reader, SAMPLE_STARTS, Sampling};
