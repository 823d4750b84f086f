//! A file's digest, which is also its name: taken while it is written, or by reading it.

use std::io::{self, BufRead, Write};

use xxhash_rust::xxh3::Xxh3;

use crate::Result;
use crate::storage::{FsPath, NewFile};

/// Passes bytes on, and keeps their digest.
pub(crate) struct HashingWriter {
    file: io::BufWriter<Box<dyn NewFile>>,
    hasher: Box<Xxh3>,
}

impl HashingWriter {
    pub fn create(path: &FsPath) -> Result<Self> {
        Ok(Self { file: io::BufWriter::with_capacity(256 << 10, path.create()?), hasher: Box::default() })
    }

    /// Makes the file durable, and gives its digest. A file that went over a network is read back and compared.
    pub fn close(self, path: &FsPath) -> Result<String> {
        let digest = self.close_unread(path)?;
        if !path.is_local() && digest_of(path)? != digest {
            return Err(path.failed("write")(io::Error::other("it reads back as other bytes than were sent")));
        }
        Ok(digest)
    }

    /// As [`close`](Self::close), for a file that a later step reads whole.
    pub fn close_unread(self, path: &FsPath) -> Result<String> {
        let file = self.file.into_inner().map_err(io::IntoInnerError::into_error);
        // The next files can then reuse its pages, and need not push a spill or an export out of the cache.
        file.and_then(|file| file.close_uncached()).map_err(path.failed("write"))?;
        Ok(format!("{:032x}", self.hasher.digest128()))
    }
}

impl Write for HashingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).inspect(|&len| self.hasher.update(&bytes[..len]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// The XXH3-128 of a file, in hex.
pub(super) fn digest_of(path: &FsPath) -> Result<String> {
    let (mut file, mut hasher) = (path.stream()?, Xxh3::new());
    while let bytes @ [_, ..] = file.fill_buf().map_err(path.failed("read"))? {
        hasher.update(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(format!("{:032x}", hasher.digest128()))
}
