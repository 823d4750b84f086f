//! A file of frames: nameless, so that it vanishes with the process, or kept for another process to merge.
//! It goes through the page cache: with direct I/O, the merge would wait behind each HFile's sync.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::storage::{FsPath, NewFile, ReadAt, start_reading};
use crate::{Error, Result, lock};

pub(super) enum SpillFile {
    Scratch { file: File, dir: PathBuf, len: AtomicU64 },
    Keeping { path: FsPath, out: Mutex<Option<Box<dyn NewFile>>>, len: AtomicU64 },
    Kept { path: FsPath, opened: OnceLock<Arc<dyn ReadAt>> },
}

fn failed(verb: &str, dir: &Path, cause: io::Error) -> Error {
    Error::io(format_args!("{verb} a spill file in {} (--tmp-dir)", dir.display()), cause)
}

impl SpillFile {
    pub fn scratch(dir: &Path) -> Result<Self> {
        let file = tempfile::tempfile_in(dir).map_err(|cause| failed("create", dir, cause))?;
        Ok(Self::Scratch { file, dir: dir.into(), len: AtomicU64::new(0) })
    }

    pub fn keeping(path: FsPath) -> Result<Self> {
        Ok(Self::Keeping { out: Mutex::new(Some(path.create()?)), path, len: AtomicU64::new(0) })
    }

    pub fn kept(path: FsPath) -> Self {
        Self::Kept { path, opened: OnceLock::new() }
    }

    /// The bytes that this process has written to it.
    pub fn written(&self) -> u64 {
        match self {
            Self::Scratch { len, .. } | Self::Keeping { len, .. } => len.load(Relaxed),
            Self::Kept { .. } => 0,
        }
    }

    /// Gives the offset at which the bytes went.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        match self {
            Self::Scratch { file, dir, len } => {
                let offset = len.fetch_add(bytes.len() as u64, Relaxed);
                file.write_all_at(bytes, offset).map(|()| offset).map_err(|cause| failed("write", dir, cause))
            }
            Self::Keeping { path, out, len } => {
                let mut out = lock(out);
                out.iter_mut().try_for_each(|out| out.write_all(bytes)).map_err(path.failed("write"))?;
                Ok(len.fetch_add(bytes.len() as u64, Relaxed))
            }
            Self::Kept { .. } => unreachable!("another sorter's file is only read"),
        }
    }

    /// Makes a file that is being kept durable.
    pub fn close(&self) -> Result<()> {
        let Self::Keeping { path, out, .. } = self else { return Ok(()) };
        lock(out).take().map_or(Ok(()), |out| out.close()).map_err(path.failed("write"))
    }

    /// Only a hint, and only for a local file.
    pub fn will_read(&self, offset: u64, len: usize) {
        match self {
            Self::Scratch { file, .. } => start_reading(file, offset, len),
            Self::Kept { path, .. } if path.is_local() => {
                path.open().iter().for_each(|file| file.will_read(offset, len))
            }
            Self::Kept { .. } | Self::Keeping { .. } => {}
        }
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        match self {
            Self::Scratch { file, dir, .. } => {
                file.read_exact_at(out, offset).map_err(|cause| failed("read", dir, cause))
            }
            Self::Kept { path, opened } => {
                // Thousands of local files cannot all stay open. On HDFS, an open file holds no descriptor.
                let file = match opened.get() {
                    Some(file) => file.clone(),
                    None if path.is_local() => path.open()?,
                    None => path.open().map(|file| opened.get_or_init(|| file).clone())?,
                };
                file.read_into(offset, out).map_err(path.failed("read"))
            }
            Self::Keeping { .. } => unreachable!("a sorter that keeps its runs does not merge them"),
        }
    }

    /// The error for bytes that are not those that were written.
    pub fn changed(&self) -> Error {
        const PROBLEM: &str = "it has changed since it was written; check the disk";
        match self {
            Self::Scratch { dir, .. } => failed("read", dir, io::Error::other(PROBLEM)),
            Self::Keeping { path, .. } | Self::Kept { path, .. } => Error::damaged(path, PROBLEM),
        }
    }
}
