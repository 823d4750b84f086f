//! A build appears by one rename, or not at all.

use super::{Manifest, manifest_path};
use crate::storage::FsPath;
use crate::{Error, Result};

/// A hidden directory in which a build is put together, on the file system of its target.
pub(crate) struct Draft {
    pub dir: FsPath,
    target: FsPath,
    removes_on_drop: bool,
}

impl Draft {
    /// Fails unless a directory can be published at `out`.
    pub fn check_vacant(out: &FsPath) -> Result<()> {
        if out.parent().is_none() || !out.is_vacant()? {
            return Err(Error::setting(
                "--out",
                format!("{out} exists already; remove it or choose another directory"),
            ));
        }
        Ok(())
    }

    /// A new directory beside `target`, which is removed unless it is published.
    pub fn temporary(target: &FsPath) -> Result<Self> {
        let dir = target.beside(&format!(".{:.100}.building-{:016x}", target.name(), fastrand::u64(..)));
        dir.create_dir()?;
        Ok(Self { dir, target: target.clone(), removes_on_drop: true })
    }

    /// `dir` may exist, and stays after a failure, so that the next attempt goes on with what it holds.
    pub fn resumable(dir: FsPath, target: &FsPath) -> Result<Self> {
        dir.create_dir()?;
        Ok(Self { dir, target: target.clone(), removes_on_drop: false })
    }

    /// Writes the manifest, and renames the directory unless `last_check` of it fails. The files must be durable.
    pub fn publish(self, manifest: &Manifest, last_check: impl FnOnce(&FsPath) -> Result<()>) -> Result<()> {
        manifest_path(&self.dir).replace_with(&manifest.to_bytes(), ".manifest")?;
        last_check(&self.dir)?;
        self.rename()
    }

    /// Publishes the directory as it is. Its files and their names must be durable.
    pub fn rename(mut self) -> Result<()> {
        self.dir.rename_to(&self.target)?;
        self.removes_on_drop = false;
        self.target.sync_parent()
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if self.removes_on_drop {
            // The error that brought us here is the one to report.
            let _ = self.dir.remove();
        }
    }
}
