//! Turns Parquet and ORC exports of a Hive table into HBase HFiles, with no JVM.
//!
//! Data flows one way: [`job`] says what to do, [`resolve`] fixes it against the live tables and the export
//! (a [`source`]), and [`plan`] tries it on a sample. [`build`] writes the files, which [`artifact`] describes.
//! [`upload`] copies them, [`load`] hands them to HBase, and [`verify`] proves the result.
//! [`storage`] and [`hbase`] are the clients.
//!
//! What these pages show is the library's API. Hidden items serve the `hfilegen` command, and change freely.
//!
//! ```no_run
//! use hfilegen::build::{Resources, build};
//! use hfilegen::job::JobSpec;
//! use hfilegen::resolve::Target;
//! use hfilegen::storage::Storage;
//! use hfilegen::Silent;
//!
//! let storage = Storage::default();
//! let spec = JobSpec::load("orders.toml".as_ref(), [("dt".into(), "2024-01-15".into())].into())?;
//! let job = spec.resolve(&storage, &Target::default(), &Silent)?;
//! let built = build(&job, &storage.path("out")?, None, &storage, &Resources::of(&spec)?, &Silent)?;
//! println!("{} rows", built.manifest.tables[0].rows.written);
//! # Ok::<(), hfilegen::Error>(())
//! ```

pub mod artifact;
pub mod build;
mod commands;
pub mod job;
mod mapping;
pub mod plan;
#[doc(hidden)]
pub mod regions;
pub mod resolve;
mod resources;
#[doc(hidden)]
pub mod row;
#[doc(hidden)]
pub mod sort;
pub mod source;
mod stored;
mod value;
mod vars;

pub use commands::*;
pub use hfilegen_base::{Error, EscapedBytes, Fault, Origin, Progress, Result, Silent, Text, Unit, size};
#[doc(hidden)]
pub use hfilegen_base::{Words, readable};
use hfilegen_base::{in_parallel, join, lock, read_text};
pub use hfilegen_fs as storage;
pub use hfilegen_hbase as hbase;
#[doc(hidden)]
pub use mapping::{INDEX_SEPARATOR, KeyTemplate};
#[doc(hidden)]
pub use stored::KeyDigest;
pub use stored::{Read, ReadFrom, ReadOptions};
pub use value::{ColumnType, Zone};
