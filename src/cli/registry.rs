//! `hfilegen registry`, and `build --key-registry`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use hfilegen::build::KeyCheck;
use hfilegen::job::Job;

use super::report::Report;

#[derive(Args)]
pub struct RegistryFlags {
    /// The directory that `build --key-registry` made
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// Forget the partition with this number; repeat for several
    #[arg(long, value_name = "ID")]
    drop: Vec<u32>,
}

#[cfg(feature = "registry")]
mod commands {
    use hfilegen::registry::{RegisteredPartition, Registry};

    use super::*;
    use crate::cli::report::count;

    pub fn with_registry<T>(
        dir: &Path,
        job: &Job,
        work: impl FnOnce(&mut dyn KeyCheck) -> hfilegen::Result<T>,
    ) -> Result<T> {
        Ok(work(&mut Registry::open(dir, true)?.admission(job)?)?)
    }

    impl RegistryFlags {
        pub fn run(self) -> Result<Report> {
            let mut registry = Registry::open(&self.dir, false)?;
            if !self.drop.is_empty() {
                registry.drop_partitions(&self.drop)?;
            }
            let line = |partition: &RegisteredPartition| {
                format!("{}\t{}\t{}\n", partition.id, count(partition.keys, "key"), partition.name)
            };
            Ok(Report::new(
                registry.partitions().iter().map(line).collect(),
                serde_json::json!({ "partitions": registry.partitions() }),
            ))
        }
    }
}

#[cfg(not(feature = "registry"))]
mod commands {
    use super::*;

    fn missing<T>(dir: &Path) -> Result<T> {
        let problem = "this hfilegen was built without the key registry. Get it with: cargo install --locked --path . --features registry";
        Err(hfilegen::Error::setting(dir.display(), problem).into())
    }

    pub fn with_registry<T>(
        dir: &Path,
        _: &Job,
        _: impl FnOnce(&mut dyn KeyCheck) -> hfilegen::Result<T>,
    ) -> Result<T> {
        missing(dir)
    }

    impl RegistryFlags {
        pub fn run(self) -> Result<Report> {
            missing(&self.dir)
        }
    }
}

pub use commands::with_registry;
