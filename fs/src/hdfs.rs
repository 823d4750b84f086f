//! HDFS, through hdfs-native. Every call has a time limit, which the library's own calls lack.

use std::collections::HashMap;
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use hdfs_native::acl::FsAction;
use hdfs_native::client::FileStatus;
use hdfs_native::file::{FileReader, FileWriter};
use hdfs_native::{Client, ClientBuilder, HdfsError, Token, WriteOptions};
use hfilegen_base::size::MIB;
use hfilegen_base::{Error, Result};
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use crate::read_ahead::ReadAhead;
use crate::{Entry, FileSystem, HadoopConfig, Keytab, NewFile, PendingRead, ReadAt};

const CALL_LIMIT: Duration = Duration::from_secs(60);
/// Long enough for the library to give up on one DataNode and try the next.
const TRANSFER_LIMIT: Duration = Duration::from_secs(300);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    runtime.expect("the system should have room for a few more threads")
});

/// Each read in flight holds a socket.
static READS: Semaphore = Semaphore::const_new(24);

async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
    let silent = |_| io::Error::new(ErrorKind::TimedOut, format!("HDFS gave no answer in {} s", limit.as_secs()));
    tokio::time::timeout(limit, call).await.map_err(silent)?.map_err(explain)
}

fn wait<T>(limit: Duration, call: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
    RUNTIME.block_on(within(limit, call))
}

fn explain(error: HdfsError) -> io::Error {
    // The server's messages end in Java stack traces.
    let first_line = |kind, text: &str| io::Error::new(kind, text.lines().next().unwrap_or_default());
    match error {
        HdfsError::FileNotFound(_) => ErrorKind::NotFound.into(),
        HdfsError::AlreadyExists(_) => ErrorKind::AlreadyExists.into(),
        HdfsError::PermissionDenied(text) => first_line(ErrorKind::PermissionDenied, &text),
        HdfsError::RPCError(class, text) if class.ends_with("QuotaExceededException") => {
            first_line(ErrorKind::QuotaExceeded, &text)
        }
        // The library raises this for encrypted files alone.
        HdfsError::UnsupportedFeature(_) => io::Error::new(
            ErrorKind::Unsupported,
            "it is in an HDFS encryption zone, where hfilegen cannot read or write. \
            Choose a directory outside the zone",
        ),
        HdfsError::IOError(cause) => {
            io::Error::other(format!("HDFS is not reachable ({cause}). Check the address, and that it is up"))
        }
        HdfsError::GSSAPIError(.., text) => io::Error::other(format!(
            "Kerberos login failed ({}). Get a ticket with kinit, or give --keytab and --principal",
            text.trim()
        )),
        other => first_line(ErrorKind::Other, &other.to_string()),
    }
}

pub(crate) struct Hdfs {
    url: String,
    client: Client,
    is_secure: bool,
}

/// The name service or `host:port` that a URL's authority stands for. No port is ever assumed.
fn resolve(authority: &str, config: &HadoopConfig) -> Result<String> {
    let default =
        config.get("fs.defaultFS").and_then(|url| url.strip_prefix("hdfs://")).map(|url| url.trim_end_matches('/'));
    let names_default = |default: &&str| authority.is_empty() || default.split(':').next() == Some(authority);
    let resolved = default.filter(names_default).unwrap_or(authority);
    if resolved.contains(':') || config.get(&format!("dfs.ha.namenodes.{resolved}")).is_some() {
        return Ok(resolved.into());
    }
    let single = config.get(&format!("dfs.namenode.rpc-address.{resolved}"));
    single.map(Into::into).ok_or_else(|| {
        let problem = "this is no name service in the Hadoop config. Give the NameNode's port, as in \
            hdfs://namenode:8020/path, or point HADOOP_CONF_DIR at the directory with hdfs-site.xml";
        Error::setting(format_args!("hdfs://{authority}"), problem)
    })
}

impl Hdfs {
    pub fn connect(authority: &str, config: &HadoopConfig, keytab: Option<&Keytab>) -> Result<Self> {
        let authority = resolve(authority, config)?;
        let clean = |(name, value): (&str, &str)| {
            let value = match name {
                "hadoop.security.authentication" => value.to_lowercase(),
                // With a scheme here, the library hangs.
                _ if name.starts_with("dfs.namenode.rpc-address") => value.trim_start_matches("hdfs://").into(),
                _ => value.into(),
            };
            (name.to_owned(), value)
        };
        let mut settings: HashMap<String, String> = config.iter().map(clean).collect();
        // Enough to ride out a failover; the default takes minutes to report a wrong address.
        let attempts = if authority.contains(':') { "2" } else { "10" };
        settings.entry("dfs.client.failover.max.attempts".into()).or_insert(attempts.into());

        let url = format!("hdfs://{authority}");
        // A directory with no site files keeps the library from reading them again in its own way.
        let mut builder = ClientBuilder::new().with_url(&url).with_config_dir("/dev/null").with_config(settings);
        let is_secure =
            config.get("hadoop.security.authentication").is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos"));
        if let Some(keytab) = keytab.filter(|_| is_secure) {
            builder = builder.with_kerberos_principal(&keytab.principal).with_kerberos_keytab(&keytab.file);
        }
        let client = builder.with_io_runtime(RUNTIME.handle().clone()).build();
        Ok(Self { client: client.map_err(|cause| Error::setting(&url, cause))?, url, is_secure })
    }

    /// HDFS applies the client's umask, which may take others' access away.
    fn restore_access(&self, path: &str, mode: u32) -> io::Result<()> {
        if mode & 0o077 == 0 { Ok(()) } else { self.set_mode(path, mode) }
    }
}

fn entry(status: FileStatus) -> Entry {
    let name = status.path.rsplit('/').next().unwrap_or_default().into();
    Entry { name, is_dir: status.isdir, len: status.length as u64, modified: status.modification_time }
}

impl FileSystem for Hdfs {
    fn url(&self) -> &str {
        &self.url
    }

    fn entry(&self, path: &str) -> io::Result<Entry> {
        wait(CALL_LIMIT, self.client.get_file_info(path)).map(entry)
    }

    fn list(&self, path: &str) -> io::Result<Vec<Entry>> {
        Ok(wait(CALL_LIMIT, self.client.list_status(path, false))?.into_iter().map(entry).collect())
    }

    fn open(&self, path: &str) -> io::Result<Arc<dyn ReadAt>> {
        Ok(Arc::new(OpenFile(wait(CALL_LIMIT, self.client.read(path))?)))
    }

    fn create(&self, path: &str, mode: u32) -> io::Result<Box<dyn NewFile>> {
        let options = WriteOptions::default().permission(mode).create_parent(false);
        let writer = wait(CALL_LIMIT, self.client.create(path, options))?;
        self.restore_access(path, mode)?;
        Ok(Box::new(Upload { writer, pending: Vec::new() }))
    }

    fn create_dir(&self, path: &str, mode: u32) -> io::Result<()> {
        match self.entry(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {}
            found => return found.map(drop),
        }
        // One at a time, since HDFS would give missing parents a mode of its own.
        if let Some((parent, _)) = path.rsplit_once('/').filter(|(parent, _)| !parent.is_empty()) {
            self.create_dir(parent, mode)?;
        }
        // Others may pass through, though not list or read: under quotas, a region server sizes files as its own user.
        let mode = mode | 0o011;
        wait(CALL_LIMIT, self.client.mkdirs(path, mode, false))?;
        self.restore_access(path, mode)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        wait(CALL_LIMIT, self.client.rename(from, to, true))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        wait(CALL_LIMIT, self.client.delete(path, true)).map(drop)
    }

    fn set_mode(&self, path: &str, mode: u32) -> io::Result<()> {
        wait(CALL_LIMIT, self.client.set_permission(path, mode))
    }

    fn is_closed(&self, path: &str) -> bool {
        wait(CALL_LIMIT, self.client.get_file_info(path)).is_ok_and(|status| status.permission & 0o001 == 0)
    }

    fn check_writable(&self, path: &str) -> io::Result<()> {
        wait(CALL_LIMIT, self.client.check_access(path, FsAction::WriteExecute))
    }

    fn delegation_token(&self) -> io::Result<Option<Token>> {
        // The renewer's name is the one that HBase's own loader gives.
        if self.is_secure {
            Ok(wait(CALL_LIMIT, self.client.get_delegation_tokens("renewer"))?.pop())
        } else {
            Ok(None)
        }
    }

    fn cancel_delegation_token(&self, token: &Token) -> io::Result<()> {
        wait(CALL_LIMIT, self.client.cancel_delegation_token(token))
    }

    fn sync_dir(&self, _: &str) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) struct OpenFile(FileReader);

impl OpenFile {
    pub async fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let len = super::len_within(&range, self.size())?;
        if len == 0 {
            return Ok(Bytes::new());
        }
        let _turn = READS.acquire().await;
        within(TRANSFER_LIMIT, self.0.read_range(range.start as usize, len)).await
    }
}

impl ReadAt for OpenFile {
    fn size(&self) -> u64 {
        self.0.file_length() as u64
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        RUNTIME.block_on(self.fetch(range))
    }

    fn start_read(self: Arc<Self>, range: Range<u64>) -> PendingRead {
        let task = RUNTIME.spawn(async move { self.fetch(range).await });
        Box::new(move || RUNTIME.block_on(task)?)
    }

    fn prefetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Arc<dyn ReadAt> {
        Arc::new(ReadAhead::new(self, ranges))
    }
}

struct Upload {
    writer: FileWriter,
    pending: Vec<u8>,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= MIB / 2 {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        wait(TRANSFER_LIMIT, self.writer.write_bytes(mem::take(&mut self.pending).into())).map(drop)
    }
}

impl NewFile for Upload {
    fn close(mut self: Box<Self>) -> io::Result<()> {
        self.flush()?;
        wait(TRANSFER_LIMIT, self.writer.close())
    }
}
