//! Local files and HDFS behind one small, blocking interface. The files that it creates are private to their owner.

mod hadoop_config;
mod hdfs;
mod json_lines;
mod local;
mod path;
mod read_ahead;
pub mod versioned;

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;

pub use hadoop_config::HadoopConfig;
pub use hdfs::RUNTIME;
pub use json_lines::JsonLines;
pub use local::free_space;
pub use local::start_reading;
pub use path::{FsPath, RangeReader};

use hfilegen_base::{Error, Result};

/// Who may read what is created.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Access {
    #[default]
    Owner,
    /// Write access too: HBase moves files as the user who loads them.
    Group,
}

impl Access {
    fn file_mode(self) -> u32 {
        self.dir_mode() & 0o666
    }

    fn dir_mode(self) -> u32 {
        if self == Self::Group { 0o770 } else { 0o700 }
    }
}

/// A file or directory as a listing shows it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: String,
    pub is_dir: bool,
    pub len: u64,
    /// Milliseconds since 1970.
    pub modified: u64,
}

/// A read that is under way. Calling it waits for the bytes.
pub type PendingRead = Box<dyn FnOnce() -> io::Result<Bytes> + Send>;

/// An open file, read by position from any thread.
pub trait ReadAt: Send + Sync + 'static {
    fn size(&self) -> u64;

    /// Exactly these bytes; a range past the end is [`io::ErrorKind::UnexpectedEof`].
    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// As [`read_at`](Self::read_at), into the caller's buffer.
    fn read_into(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.read_at(offset..offset + out.len() as u64).map(|bytes| out.copy_from_slice(&bytes))
    }

    /// A hint that these bytes will be read soon.
    fn will_read(&self, _offset: u64, _len: usize) {}

    /// As [`read_at`](Self::read_at), but it starts now and is waited for later.
    fn start_read(self: Arc<Self>, range: Range<u64>) -> PendingRead {
        self.will_read(range.start, range.end.saturating_sub(range.start) as usize);
        Box::new(move || self.read_at(range))
    }

    /// The same file, for a reader that will go through each of `ranges` from start to end.
    /// Over a network, fetching starts at once and stays ahead of the reader.
    fn prefetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Arc<dyn ReadAt>;
}

/// A new file. It is durable once closed.
pub trait NewFile: Write + Send {
    fn close(self: Box<Self>) -> io::Result<()>;

    /// As [`close`](Self::close), for a file that is not worth the memory that caching it takes.
    fn close_uncached(self: Box<Self>) -> io::Result<()> {
        self.close()
    }
}

trait FileSystem: Send + Sync {
    /// What precedes a path in a URL; empty for local files.
    fn url(&self) -> &str;
    fn entry(&self, path: &str) -> io::Result<Entry>;
    fn list(&self, path: &str) -> io::Result<Vec<Entry>>;
    fn open(&self, path: &str) -> io::Result<Arc<dyn ReadAt>>;
    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>>;
    /// With its parents; it may exist already.
    fn create_dir(&self, path: &str, mode: u32) -> io::Result<()>;
    /// Replaces a file or an empty directory, atomically.
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, path: &str) -> io::Result<()>;
    /// Makes a directory's entries survive a power cut.
    fn sync_dir(&self, path: &str) -> io::Result<()>;
    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()>;

    /// Whether it is known that users outside its group cannot pass through this directory.
    fn is_closed(&self, _path: &str) -> bool {
        false
    }

    /// Fails if the file system says that we cannot make files in this directory. It makes none.
    fn check_writable(&self, _path: &str) -> io::Result<()> {
        Ok(())
    }

    /// Lets another process act as us, where the file system asks for proof.
    fn delegation_token(&self) -> io::Result<Option<hdfs_native::Token>> {
        Ok(None)
    }

    fn cancel_delegation_token(&self, _: &hdfs_native::Token) -> io::Result<()> {
        Ok(())
    }
}

/// A Kerberos login that needs no ticket cache.
#[derive(Clone, Debug)]
pub struct Keytab {
    pub file: String,
    pub principal: String,
}

/// Turns paths and URLs into [`FsPath`]s, with one client for each HDFS.
#[derive(Default)]
pub struct Storage {
    config_dir: Option<PathBuf>,
    config: Option<HadoopConfig>,
    /// A cluster's settings, for the places that belong to no cluster.
    fallback: OnceLock<HadoopConfig>,
    access: Access,
    keytab: Option<Keytab>,
    clients: Mutex<HashMap<String, Arc<dyn FileSystem>>>,
}

impl Storage {
    /// With no `config_dir`, Hadoop's settings come from `HADOOP_CONF_DIR` or `HADOOP_HOME`, if set.
    pub fn new(config_dir: Option<PathBuf>, access: Access, keytab: Option<Keytab>) -> Self {
        Self { config_dir, access, keytab, ..Self::default() }
    }

    pub fn with_config(&self, config: HadoopConfig) -> Self {
        Self { config: Some(config), ..Self::new(None, self.access, self.keytab.clone()) }
    }

    /// Uses a cluster's settings if none have been named for HDFS.
    pub fn fall_back_on(&self, config: &HadoopConfig) {
        self.fallback.get_or_init(|| config.clone());
    }

    fn config(&self) -> Result<HadoopConfig> {
        let named = self.named_config()?;
        Ok(self.fallback.get().filter(|_| named.iter().next().is_none()).cloned().unwrap_or(named))
    }

    /// Without the fallback, which no other cluster may inherit.
    pub fn named_config(&self) -> Result<HadoopConfig> {
        match (&self.config, &self.config_dir) {
            (Some(config), _) => Ok(config.clone()),
            (None, Some(dir)) => HadoopConfig::load(dir),
            (None, None) => HadoopConfig::from_environment(),
        }
    }

    pub fn keytab(&self) -> Option<&Keytab> {
        self.keytab.as_ref()
    }

    /// A local path, a `file://` URL or an `hdfs://` URL. Nothing is read yet.
    pub fn path(&self, location: &str) -> Result<FsPath> {
        let is_scheme = |(scheme, _): &(&str, &str)| scheme.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let (scheme, rest) = location.split_once("://").filter(is_scheme).unwrap_or(("file", location));
        let (system, path): (Arc<dyn FileSystem>, _) = match scheme.to_lowercase().as_str() {
            "file" if rest.starts_with("hdfs:") => {
                return Err(Error::setting(location, "an HDFS URL starts with hdfs://, with two slashes"));
            }
            "file" => (Arc::new(local::Local), local::absolute(rest).map_err(|cause| Error::setting(location, cause))?),
            "hdfs" => {
                let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
                let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
                (self.hdfs(authority)?, format!("/{}", parts.join("/")))
            }
            _ => return Err(Error::setting(location, "only local paths and hdfs:// URLs are supported")),
        };
        Ok(FsPath::new(system, path, self.access))
    }

    /// Each location in its one spelling.
    pub fn urls(&self, locations: &[String]) -> Result<Vec<String>> {
        locations.iter().map(|location| Ok(self.path(location)?.to_string())).collect()
    }

    fn hdfs(&self, authority: &str) -> Result<Arc<dyn FileSystem>> {
        let mut clients = hfilegen_base::lock(&self.clients);
        if let Some(client) = clients.get(authority) {
            return Ok(client.clone());
        }
        let client = Arc::new(hdfs::Hdfs::connect(authority, &self.config()?, self.keytab())?);
        clients.insert(authority.into(), client.clone());
        Ok(client)
    }
}

/// Whether `url` is `dir` or lies below it. Both must be spelled as a [`FsPath`] shows itself.
pub fn is_within(url: &str, dir: impl std::fmt::Display) -> bool {
    std::path::Path::new(url).starts_with(dir.to_string())
}

/// Checked before anything is allocated, since ranges come from footers that may be damaged.
fn len_within(range: &Range<u64>, size: u64) -> io::Result<usize> {
    if range.start <= range.end && range.end <= size {
        return Ok((range.end - range.start) as usize);
    }
    Err(io::Error::new(io::ErrorKind::UnexpectedEof, "it refers to bytes past its own end"))
}
