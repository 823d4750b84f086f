//! A private file of JSON lines, shared by threads, which comes into being with its first line.

use std::io::{BufWriter, Write};
use std::sync::Mutex;

use hfilegen_base::{Result, lock};

use crate::{FsPath, NewFile};

pub struct JsonLines {
    path: FsPath,
    out: Mutex<Option<BufWriter<Box<dyn NewFile>>>>,
}

impl JsonLines {
    /// Refuses a file that exists now, rather than after hours of work.
    pub fn new(path: &FsPath) -> Result<Self> {
        match path.entry()? {
            Some(_) => Err(hfilegen_base::Error::setting(path, "it exists already; name a new file")),
            None => Ok(Self { path: path.clone(), out: Mutex::default() }),
        }
    }

    pub fn write(&self, line: &serde_json::Value) -> Result<()> {
        let mut out = lock(&self.out);
        let out = match &mut *out {
            Some(out) => out,
            vacant => vacant.insert(BufWriter::new(self.path.create()?)),
        };
        writeln!(out, "{line}").map_err(self.path.failed("write"))
    }

    /// Removes the lines so far.
    pub fn clear(&self) -> Result<()> {
        self.close()?.map_or(Ok(()), |_| self.path.remove())
    }

    /// Makes the file durable, and gives its path if there is one.
    pub fn close(&self) -> Result<Option<String>> {
        let Some(out) = lock(&self.out).take() else { return Ok(None) };
        out.into_inner()
            .map_err(|unflushed| unflushed.into_error())
            .and_then(|file| file.close())
            .map_err(self.path.failed("write"))?;
        Ok(Some(self.path.to_string()))
    }
}
