//! `hfilegen registry`, and the flag `--key-registry`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use hfilegen::build::KeyCheck;

use super::report::Report;

#[derive(Args)]
pub struct RegistryFlags {
    /// The directory that --key-registry made
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    /// Forget the partition with this number; repeat for several
    #[arg(long, value_name = "ID")]
    drop: Vec<u32>,
}

#[derive(Args)]
pub struct RegistryFlag {
    /// A directory that remembers the keys of earlier builds, and stops on one that comes again with other values
    #[arg(long, value_name = "DIR")]
    key_registry: Option<PathBuf>,
}

impl RegistryFlag {
    /// No other process can use the registry until this is dropped.
    pub fn open(&self) -> Result<Option<Box<dyn KeyCheck>>> {
        self.key_registry.as_deref().map(commands::open).transpose()
    }
}

#[cfg(feature = "registry")]
mod commands {
    use hfilegen::registry::{RegisteredPartition, Registry};

    use super::*;
    use crate::cli::report::count;

    pub fn open(dir: &Path) -> Result<Box<dyn KeyCheck>> {
        Ok(Box::new(Registry::open(dir, true)?))
    }

    impl RegistryFlags {
        pub fn run(self) -> Result<Report> {
            let registry = Registry::open(&self.dir, false)?;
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
        let problem = "this hfilegen was built without the key registry. \
            Get it with: cargo install --locked --path . --features registry";
        Err(hfilegen::Error::setting(dir.display(), problem).into())
    }

    pub fn open(dir: &Path) -> Result<Box<dyn KeyCheck>> {
        missing(dir)
    }

    impl RegistryFlags {
        pub fn run(self) -> Result<Report> {
            missing(&self.dir)
        }
    }
}
