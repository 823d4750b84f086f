//! A small, blocking client for HBase 2's own RPC, with Kerberos and with no JVM.
//! Every call has a time limit, and retries are bounded.
//!
//! ```no_run
//! use hfilegen_base::Silent;
//! use hfilegen_hbase::{Cluster, Query};
//!
//! let cluster = Cluster::new("primary", "/etc/hbase/conf", &Default::default(), &Silent)?;
//! let rows = cluster.table(&"ledger:orders".parse()?).get(&[b"a key"], &Query::default())?;
//! println!("{:?}", rows[0].as_ref().and_then(|row| row.value(b"d", b"amount")));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod admin;
mod bulk;
mod connection;
mod data;
mod descriptor;
mod failure;
mod gssapi;
mod limits;
mod proto;
mod registry;
mod replication;
mod rights;
mod scan;
mod snapshot;
mod status;
mod table;
mod table_lock;

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::net::ToSocketAddrs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;

pub use admin::NewTable;
pub use bulk::{BulkLoad, Loaded};

pub use data::{Mutations, Query, REPLY_BYTES};
pub use descriptor::Descriptor;
pub use hfile_format::StoredRow;
pub use hfilegen_base::Refusal;
pub use replication::Peer;
pub use rights::Right;
pub use snapshot::{FileId, FileUse, ReadLimits, SharedSnapshot, Snapshot, SnapshotRows};
pub use table::{Region, TableClient};
pub use table_lock::TableLock;

use self::connection::{CallTimeout, Connection, Login, Protection};
use self::failure::{CallResult, Failure};
use self::limits::ServerLimits;
use self::registry::ZooKeeper;
use hfilegen_fs::{HadoopConfig, Storage};

use hfilegen_base::{Backoff, Error, Progress, Result, lock};

/// How long to try a cluster that has never answered. One that has is given time to recover.
const FIRST_CONTACT_LIMIT: Duration = Duration::from_secs(6);

/// Each makes HBase's own client speak TLS.
const TLS_SETTINGS: [&str; 3] =
    ["hbase.client.netty.tls.enabled", "hbase.zookeeper.property.client.secure", "zookeeper.client.secure"];

pub struct Cluster<'p> {
    pub name: String,
    pub config: HadoopConfig,
    /// Reaches HDFS with this cluster's config.
    pub storage: Storage,
    /// Rows a second that checks, reads and Puts may ask of each region server.
    pub max_rate: u64,
    progress: &'p dyn Progress,
    zookeeper: Option<ZooKeeper>,
    bootstrap: Vec<String>,
    user: String,
    /// Empty without Kerberos.
    protections: Vec<Protection>,
    idle: Mutex<HashMap<(String, &'static str), Vec<Connection>>>,
    /// For each server.
    limits: Mutex<HashMap<String, ServerLimits>>,
    /// The other clusters that the command names, even if a step leaves them out.
    named_with: Vec<Cluster<'p>>,
    has_answered: AtomicBool,
    warned_of: Mutex<HashSet<String>>,
    id: OnceLock<String>,
    guards: OnceLock<rights::Guards>,
}

/// The settings that an address such as `zk://a,b:2181/hbase` or `hbase://master:16000` stands for.
fn settings_of_address(address: &str) -> Option<Vec<(&'static str, String)>> {
    let (scheme, rest) = address.split_once("://").unwrap_or(("zk", address));
    let (hosts, parent) = rest.split_once('/').unwrap_or((rest, ""));
    match scheme {
        "zk" if hosts.contains(':') || address.contains("://") => {
            Some(vec![("hbase.zookeeper.quorum", hosts.into()), ("zookeeper.znode.parent", parent.into())])
        }
        "hbase" => Some(vec![("hbase.client.bootstrap.servers", hosts.into())]),
        _ => None,
    }
}

/// The name that the server's address has, if that name leads back to it, as Java demands too.
fn canonical_host(server: &str) -> Option<String> {
    let address = server.to_socket_addrs().ok()?.next()?.ip();
    let name = dns_lookup::lookup_addr(&address).ok()?;
    let leads_back = (name.as_str(), 0).to_socket_addrs().ok()?.any(|found| found.ip() == address);
    leads_back.then_some(name)
}

impl<'p> Cluster<'p> {
    pub const DEFAULT_RATE: u64 = 200_000;

    /// `location` is a directory of site files, or an address. Nothing is contacted yet.
    pub fn new(name: &str, location: &str, storage: &Storage, progress: &'p dyn Progress) -> Result<Self> {
        let inherited = storage.named_config()?;
        let config = match settings_of_address(location).filter(|_| !std::path::Path::new(location).is_dir()) {
            Some(mut settings) => {
                // An address says where the cluster is, and not that it may be spoken to in the clear.
                settings.extend(TLS_SETTINGS.iter().filter_map(|&name| Some((name, inherited.get(name)?.into()))));
                inherited.for_another_hbase(settings)
            }
            None => inherited.overridden_by(HadoopConfig::load(location.as_ref())?),
        };
        Self::with_config(name, location, config, storage, progress)
    }

    /// Tells each cluster of the others, so that a replication peer among them counts as named.
    pub fn name_together(clusters: &mut [Self]) -> Result<()> {
        for at in 0..clusters.len() {
            let others = clusters.iter().enumerate().filter(|(other, _)| *other != at);
            let copy = |(_, it): (_, &Self)| {
                Self::with_config(&it.name, &it.name, it.config.clone(), &it.storage, it.progress)
            };
            clusters[at].named_with = others.map(copy).collect::<Result<_>>()?;
        }
        Ok(())
    }

    /// `location` says where the config is from, for errors.
    pub fn with_config(
        name: &str,
        location: &str,
        config: HadoopConfig,
        storage: &Storage,
        progress: &'p dyn Progress,
    ) -> Result<Self> {
        let invalid = |problem: &str| Error::setting(location, problem);
        if let Some(setting) = TLS_SETTINGS.iter().find(|setting| config.is_on(setting)) {
            return Err(invalid(&format!(
                "{setting} asks for TLS, which hfilegen does not speak, and it will not talk in the clear instead. \
                Build with --offline, and load with `hfilegen upload` and HBase's completebulkload"
            )));
        }
        let (zookeeper, bootstrap) = (ZooKeeper::of(&config), registry::bootstrap_servers(&config));
        if zookeeper.is_none() && bootstrap.is_empty() {
            return Err(invalid("it does not say where HBase is: hbase-site.xml needs hbase.zookeeper.quorum"));
        }
        let uses_kerberos =
            config.get("hbase.security.authentication").is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos"));
        let protection = |word: &str| match word.to_lowercase().as_str() {
            "authentication" => Ok(Protection::Authentication),
            "integrity" => Ok(Protection::Integrity),
            "privacy" => Ok(Protection::Privacy),
            _ => Err(invalid("hbase.rpc.protection must be authentication, integrity or privacy")),
        };
        let protections =
            config.get("hbase.rpc.protection").unwrap_or("authentication").split(',').filter(|_| uses_kerberos);
        Ok(Self {
            name: name.into(),
            protections: protections.map(protection).collect::<Result<_>>()?,
            // The one that HDFS sees too, since HBase moves the files as this user.
            user: std::env::var("HADOOP_USER_NAME").or_else(|_| whoami::username()).unwrap_or_default(),
            storage: storage.with_config(config.clone()),
            max_rate: Self::DEFAULT_RATE,
            idle: Mutex::default(),
            limits: Mutex::default(),
            named_with: Vec::new(),
            has_answered: AtomicBool::new(false),
            warned_of: Mutex::default(),
            id: OnceLock::new(),
            guards: OnceLock::new(),
            config,
            progress,
            zookeeper,
            bootstrap,
        })
    }

    /// Its ZooKeeper or its servers, as the config spells them. Only [`id`](Self::id) tells clusters apart.
    pub fn address(&self) -> String {
        self.zookeeper.as_ref().map_or(self.bootstrap.join(","), |zookeeper| zookeeper.key.to_string())
    }

    pub fn warn(&self, message: &str) {
        self.progress.warn(message);
    }

    /// Unless it has warned of this `subject` before.
    pub fn warn_once(&self, subject: &str, message: &str) {
        if lock(&self.warned_of).insert(subject.into()) {
            self.warn(message);
        }
    }

    pub fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    fn duration(&self, setting: &str, default_seconds: u64) -> Duration {
        let millis = self.config.get(setting).and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
        millis.map_or(Duration::from_secs(default_seconds), Duration::from_millis)
    }

    fn login(&self, server: &str, service: &str) -> CallResult<Login<'_>> {
        if self.protections.is_empty() {
            return Ok(Login::Simple { user: &self.user });
        }
        let setting = if matches!(service, "ClientService" | "AdminService") {
            "hbase.regionserver.kerberos.principal"
        } else {
            "hbase.master.kerberos.principal"
        };
        let pattern = self
            .config
            .get(setting)
            .ok_or_else(|| Failure::refused(format!("the config directory lacks {setting}")))?;
        let as_given = || server.rsplit_once(':').map_or(server, |(host, _)| host).to_owned();
        let looks_up =
            pattern.contains("_HOST") && !self.config.is_on("hbase.unsafe.client.kerberos.hostname.disable.reversedns");
        let host = looks_up.then(|| canonical_host(server)).flatten().unwrap_or_else(as_given).to_lowercase();
        Ok(Login::Kerberos {
            server_principal: pattern.replace("_HOST", &host),
            keytab: self.storage.keytab(),
            protections: &self.protections,
        })
    }

    fn call<R: Message + Default>(
        &self,
        server: &str,
        service: &'static str,
        method: &str,
        request: &impl Message,
    ) -> CallResult<R> {
        self.call_with_cells(server, service, method, request, &[], None).map(|(reply, _)| reply)
    }

    fn call_with_cells<R: Message + Default>(
        &self,
        server: &str,
        service: &'static str,
        method: &str,
        request: &impl Message,
        cells: &[u8],
        limit: Option<Duration>,
    ) -> CallResult<(R, Bytes)> {
        let usual = self.duration("hbase.rpc.timeout", 60);
        let limit = limit.unwrap_or(usual);
        let (key, timeout) = ((server.to_owned(), service), CallTimeout { limit: usual, progress: self.progress });
        let idle = lock(&self.idle).get_mut(&key).and_then(Vec::pop);
        let mut connection =
            idle.map_or_else(|| Connection::open(server, service, self.login(server, service)?, timeout), Ok)?;
        // The others to that server have most likely broken too.
        let outcome = connection
            .call(method, request, cells, CallTimeout { limit, ..timeout })
            .inspect_err(|_| drop(lock(&self.idle).remove(&key)))?;
        self.has_answered.store(true, Relaxed);
        lock(&self.idle).entry(key).or_default().push(connection);

        outcome
    }

    pub fn error(&self, action: impl Display, problem: impl Display) -> Error {
        Error::Cluster { cluster: self.name.clone(), action: action.to_string(), problem: problem.to_string() }
    }

    pub fn refusal(&self, cause: Refusal, action: impl Display, problem: impl Display) -> Error {
        Error::Refused { cluster: self.name.clone(), action: action.to_string(), problem: problem.to_string(), cause }
    }

    /// Makes attempts, with growing pauses, until one succeeds, one fails for good, or time is up.
    fn retrying<T>(&self, action: impl Display, mut attempt: impl FnMut() -> CallResult<T>) -> Result<T> {
        let (started, mut backoff) = (Instant::now(), Backoff::new(Duration::from_millis(50), Duration::from_secs(2)));
        loop {
            self.progress.check_interrupt()?;
            let failure = match attempt() {
                Ok(value) => return Ok(value),
                Err(failure) => failure,
            };
            self.progress.check_interrupt()?;
            let limit = if self.has_answered() {
                self.duration("hbase.client.operation.timeout", 180)
            } else {
                FIRST_CONTACT_LIMIT
            };
            if let Failure::Refused(cause, problem) = failure {
                return Err(self.refusal(cause, action, problem));
            }
            let pause = backoff.next_pause();
            if failure.is_fatal() || started.elapsed() + pause > limit {
                return Err(self.error(action, failure));
            }
            self.progress.sleep_until(Instant::now() + pause)?;
        }
    }
}
