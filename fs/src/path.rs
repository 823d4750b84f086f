//! A path on some file system, and what can be done there. Every error names the path.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use hfilegen_base::{Error, Result};

use crate::{Access, Entry, FileSystem, NewFile, ReadAt};

#[derive(Clone)]
pub struct FsPath {
    system: Arc<dyn FileSystem>,
    /// Absolute, with no slash at the end unless it is the root.
    path: String,
    access: Access,
}

impl fmt::Display for FsPath {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.system.url(), self.path)
    }
}

impl FsPath {
    pub(crate) fn new(system: Arc<dyn FileSystem>, path: String, access: Access) -> Self {
        Self { system, path, access }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn is_local(&self) -> bool {
        self.system.url().is_empty()
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn join(&self, name: &str) -> Self {
        Self { path: format!("{}/{name}", self.path.trim_end_matches('/')), ..self.clone() }
    }

    pub fn parent(&self) -> Option<Self> {
        let (parent, _) = self.path.rsplit_once('/').filter(|_| self.path != "/")?;
        Some(Self { path: if parent.is_empty() { "/" } else { parent }.into(), ..self.clone() })
    }

    /// Another name in the same directory.
    pub fn beside(&self, name: &str) -> Self {
        self.parent().unwrap_or_else(|| self.clone()).join(name)
    }

    pub fn failed(&self, verb: &str) -> impl Fn(io::Error) -> Error {
        move |cause| Error::io(format_args!("{verb} {self}"), cause)
    }

    /// `None` if nothing is there.
    pub fn entry(&self) -> Result<Option<Entry>> {
        match self.system.entry(&self.path) {
            Err(cause) if matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            found => found.map(Some).map_err(self.failed("look at")),
        }
    }

    /// Sorted by name.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let mut entries = self.system.list(&self.path).map_err(self.failed("list"))?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    /// Whether a directory can be published here: nothing is, or an empty directory.
    pub fn is_vacant(&self) -> Result<bool> {
        Ok(match self.entry()? {
            Some(entry) => entry.is_dir && self.list()?.is_empty(),
            None => true,
        })
    }

    pub fn open(&self) -> Result<Arc<dyn ReadAt>> {
        self.system.open(&self.path).map_err(self.failed("open"))
    }

    /// For reading a file from start to end.
    pub fn stream(&self) -> Result<RangeReader> {
        let file = self.open()?;
        let whole = 0..file.size();
        Ok(RangeReader::new(file.prefetch(vec![whole]), 0, 1 << 20))
    }

    pub fn read_all(&self) -> Result<Bytes> {
        let file = self.open()?;
        file.read_at(0..file.size()).map_err(self.failed("read"))
    }

    /// Fails if the file exists.
    pub fn create(&self) -> Result<Box<dyn NewFile>> {
        self.system.create(&self.path, self.access.file_mode()).map_err(self.failed("create"))
    }

    pub fn write_all(&self, bytes: &[u8]) -> Result<()> {
        let mut file = self.create()?;
        file.write_all(bytes).and_then(|()| file.close()).map_err(self.failed("write"))
    }

    /// Copies a file, in place of any that is at `to`.
    pub fn copy_to(&self, to: &Self) -> Result<()> {
        to.remove()?;
        let (mut from, mut out) = (self.stream()?, to.create()?);
        io::copy(&mut from, &mut out).and_then(|_| out.close()).map_err(to.failed("write"))
    }

    pub fn file_mode(&self) -> u32 {
        self.access.file_mode()
    }

    /// Gives the file these bytes at one stroke, and for good.
    /// `draft` is a name in its directory that nobody else uses now.
    pub fn replace_with(&self, bytes: &[u8], draft: &str) -> Result<()> {
        let draft = self.beside(draft);
        draft.remove()?;
        draft.write_all(bytes)?;
        draft.rename_to(self)?;
        self.sync_parent()
    }

    /// With its parents; it may exist already.
    pub fn create_dir(&self) -> Result<()> {
        self.system.create_dir(&self.path, self.access.dir_mode()).map_err(self.failed("create"))
    }

    /// Replaces a file or an empty directory, atomically.
    pub fn rename_to(&self, to: &Self) -> Result<()> {
        let Err(cause) = self.system.rename(&self.path, &to.path) else { return Ok(()) };
        // HDFS may have done it and lost only the reply.
        if matches!((self.entry(), to.entry()), (Ok(None), Ok(Some(_)))) && cause.kind() != io::ErrorKind::NotFound {
            return Ok(());
        }
        Err(Error::io(format_args!("rename {self} to {to}"), cause))
    }

    /// With all that is in it; it need not exist.
    pub fn remove(&self) -> Result<()> {
        match self.system.remove(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(()),
            done => done.map_err(self.failed("remove")),
        }
    }

    /// Removes a directory, unless something is in it.
    pub fn remove_if_empty(&self) -> Result<()> {
        if self.is_vacant()? { self.remove() } else { Ok(()) }
    }

    /// Makes a file as private as a new one.
    pub fn restrict(&self) -> Result<()> {
        self.system.set_mode(&self.path, self.access.file_mode()).map_err(self.failed("restrict access to"))
    }

    /// Whether HDFS keeps users outside its group from passing through this directory.
    pub fn is_closed(&self) -> bool {
        self.system.is_closed(&self.path)
    }

    /// This path, and each directory above it.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::parent)
    }

    /// Fails if HDFS says that we cannot make files in this directory, which must exist.
    pub fn check_writable(&self) -> Result<()> {
        self.system.check_writable(&self.path).map_err(self.failed("write to"))
    }

    pub fn delegation_token(&self) -> Result<Option<hdfs_native::Token>> {
        self.system.delegation_token().map_err(self.failed("get a delegation token for"))
    }

    /// Should this fail, the token still expires by itself.
    pub fn cancel_delegation_token(&self, token: &hdfs_native::Token) {
        let _ = self.system.cancel_delegation_token(token);
    }

    /// Makes this name survive a power cut.
    pub fn sync_parent(&self) -> Result<()> {
        self.parent().map_or(Ok(()), |parent| parent.sync_dir())
    }

    /// Makes a directory's entries survive a power cut.
    pub fn sync_dir(&self) -> Result<()> {
        self.system.sync_dir(&self.path).map_err(self.failed("sync"))
    }
}

/// A buffered, seekable cursor over an open file.
pub struct RangeReader {
    file: Arc<dyn ReadAt>,
    buffered: Bytes,
    /// Where the bytes after `buffered` start.
    next: u64,
    step: u64,
}

impl RangeReader {
    pub fn new(file: Arc<dyn ReadAt>, start: u64, step: u64) -> Self {
        Self { file, buffered: Bytes::new(), next: start, step }
    }
}

impl BufRead for RangeReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.buffered.is_empty() && self.next < self.file.size() {
            let end = self.file.size().min(self.next + self.step);
            self.buffered = self.file.read_at(self.next..end)?;
            self.next = end;
        }
        Ok(&self.buffered)
    }

    fn consume(&mut self, len: usize) {
        self.buffered.advance(len);
    }
}

impl Read for RangeReader {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

impl Seek for RangeReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.file.size().checked_add_signed(by),
            SeekFrom::Current(by) => (self.next - self.buffered.len() as u64).checked_add_signed(by),
        };
        self.next = target.ok_or(io::ErrorKind::InvalidInput)?;
        self.buffered.clear();
        Ok(self.next)
    }
}
