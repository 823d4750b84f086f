//! Turns Parquet and ORC exports of a Hive table into HBase HFiles, with no JVM.
//!
//! Data flows one way: [`job`] fixes what to do, [`source`] reads, [`mapping`] makes keyed rows,
//! [`sort`] orders them, [`build`] writes the files, [`load`] hands them to HBase, and [`verify`] proves the result.
//! `docs/architecture.md` gives the reasons.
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
//! let built = build(&job, &storage.place("out")?, &storage, &Resources::of(&spec)?, &Silent)?;
//! println!("{} rows", built.manifest.tables[0].rows.written);
//! # Ok::<(), hfilegen::Error>(())
//! ```

pub mod artifact;
pub mod build;
mod commands;
pub mod job;
mod mapping;
pub mod plan;
pub mod regions;
pub mod resolve;
mod resources;
pub mod row;
pub mod sort;
pub mod source;
mod stored;
mod value;
mod vars;

pub use commands::*;
pub use hfilegen_base::{Error, EscapedBytes, Fault, Origin, Progress, Result, Silent, Text, Unit, Words, size};
use hfilegen_base::{in_parallel, join, lock, read_text};
pub use hfilegen_fs as storage;
pub use hfilegen_hbase as hbase;
pub use mapping::{INDEX_SEPARATOR, KeyTemplate};
pub use stored::KeyDigest;
pub use value::{ColumnType, Zone};
