//! The local file system.

use std::fs::{self, DirBuilder, File, Metadata, Permissions};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::time::UNIX_EPOCH;

use bytes::Bytes;

use crate::{Entry, FileSystem, NewFile, ReadAt};

pub(crate) struct Local;

fn text(name: impl AsRef<Path>) -> io::Result<String> {
    let name = name.as_ref();
    name.to_str().map(Into::into).ok_or_else(|| io::Error::other(format!("the name {name:?} is not UTF-8")))
}

/// Without `..`, so that each of the path's directories is one that the file is really in.
pub(crate) fn absolute(path: &str) -> io::Result<String> {
    let mut absolute = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        absolute.push(part);
        if part == Component::ParentDir {
            absolute = absolute.canonicalize()?;
        }
    }
    text(absolute)
}

/// The bytes free on the disk that holds `path`, or would hold it.
pub fn free_space(path: &Path) -> Option<u64> {
    let disk = path.ancestors().find_map(|dir| rustix::fs::statvfs(dir).ok())?;
    Some(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Has the system bring these bytes into its cache, without waiting for that.
pub fn start_reading(file: &File, offset: u64, len: usize) {
    // Linux cuts a larger hint down to its read-ahead size.
    const PIECE_LEN: u64 = 128 << 10;
    for start in (offset..offset + len as u64).step_by(PIECE_LEN as usize) {
        let _ = rustix::fs::fadvise(file, start, std::num::NonZero::new(PIECE_LEN), rustix::fs::Advice::WillNeed);
    }
}

fn entry(name: String, metadata: &Metadata) -> io::Result<Entry> {
    let modified = metadata.modified()?.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    Ok(Entry { name, is_dir: metadata.is_dir(), len: metadata.len(), modified })
}

impl FileSystem for Local {
    fn url(&self) -> &str {
        ""
    }

    fn entry(&self, path: &str) -> io::Result<Entry> {
        entry(path.rsplit('/').next().unwrap_or_default().into(), &fs::metadata(path)?)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for found in fs::read_dir(path)? {
            let found = found?;
            let name = text(found.file_name())?;
            // Links are followed; a broken one may be a file that the export has lost.
            match fs::metadata(found.path()) {
                Ok(metadata) => entries.push(entry(name, &metadata)?),
                Err(cause) if cause.kind() == io::ErrorKind::NotFound && !found.path().is_symlink() => {}
                Err(cause) => return Err(io::Error::other(format!("{name}: {cause}"))),
            }
        }
        Ok(entries)
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn ReadAt>> {
        let file = File::open(path)?;
        Ok(Arc::new(OpenFile { size: file.metadata()?.len(), file }))
    }

    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let file = File::options().write(true).create_new(true).mode(mode).open(path)?;
        if mode & 0o077 != 0 {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        Ok(Box::new(file))
    }

    fn create_dir(&self, path: &str, mode: u32) -> io::Result<()> {
        let missing: Vec<&Path> = Path::new(path).ancestors().take_while(|dir| !dir.exists()).collect();
        DirBuilder::new().recursive(true).mode(mode).create(path)?;
        // The umask may have taken the group's access away.
        for dir in missing.into_iter().filter(|_| mode & 0o077 != 0) {
            fs::set_permissions(dir, Permissions::from_mode(fs::metadata(dir)?.permissions().mode() | mode))?;
        }
        Ok(())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        if fs::symlink_metadata(path)?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, Permissions::from_mode(mode))
    }

    fn sync_dir(&self, path: &str) -> io::Result<()> {
        File::open(path)?.sync_all()
    }
}

impl NewFile for File {
    fn close(self: Box<Self>) -> io::Result<()> {
        self.sync_all()
    }

    fn close_uncached(self: Box<Self>) -> io::Result<()> {
        self.sync_all()?;
        // Only a hint. Direct I/O would save as much, and make every pause of the disk stop the build.
        let _ = rustix::fs::fadvise(&self, 0, None, rustix::fs::Advice::DontNeed);
        Ok(())
    }
}

struct OpenFile {
    file: File,
    size: u64,
}

impl ReadAt for OpenFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut bytes = vec![0; super::len_within(&range, self.size)?];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes.into())
    }

    fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(out, offset)
    }

    fn will_read(&self, offset: u64, len: usize) {
        start_reading(&self.file, offset, len);
    }

    /// The system sees by itself that one range is read in order, but not that many are, by turns.
    fn prefetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Arc<dyn ReadAt> {
        const MAX_HINTED: u64 = 128 << 20;
        for range in ranges.iter().filter(|_| ranges.len() > 1) {
            let len = range.end.min(self.size).saturating_sub(range.start).min(MAX_HINTED / ranges.len() as u64);
            self.will_read(range.start, len as usize);
        }
        self
    }
}
