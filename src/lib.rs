//! Turns Parquet and ORC exports of a Hive table into HBase HFiles, with no JVM.
//!
//! Data flows one way: [`job`] fixes what to do, [`source`] reads, [`mapping`] makes keyed rows,
//! [`sort`] orders them, [`build`] writes the files, [`load`] hands them to HBase, and [`verify`] proves the result.
//! `docs/architecture.md` gives the reasons.
//!
//! ```no_run
//! use hfilegen::build::{Resources, build};
//! use hfilegen::job::{JobSpec, Target};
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

pub mod build;
mod diff;
mod error;
pub mod get;
pub mod hbase;
pub mod inspect;
pub mod job;
mod json_lines;
pub mod load;
pub mod mapping;
pub mod plan;
mod progress;
pub mod regions;
#[cfg(feature = "registry")]
pub mod registry;
mod resources;
pub mod run;
pub mod shard;
pub mod size;
pub mod sort;
pub mod source;
pub mod storage;
mod threads;
pub mod upload;
mod value;
mod vars;
pub mod verify;
mod versioned;
mod words;

pub use diff::KeyDigest;
pub use error::{Error, Fault, Origin, Result};
pub use mapping::KeyTemplate;
pub use progress::{Progress, Silent, Unit};
pub use value::{ColumnType, Zone};
pub use words::{Binary, Text};

use threads::{in_parallel, join, lock};
use words::read_text;
