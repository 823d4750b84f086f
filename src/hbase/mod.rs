//! A small, blocking client for HBase 2's own RPC. Every call has a time limit, and retries are bounded.

mod admin;
mod bulk;
mod connection;
mod data;
mod failure;
mod gssapi;
mod proto;
mod registry;
mod table;
mod turn;

use std::collections::HashMap;
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, Instant};

use bytes::Bytes;
use prost::Message;

pub use admin::resolve_for;
pub(crate) use bulk::{BulkLoad, Loaded};
pub use data::StoredRow;
pub(crate) use data::{Mutations, Query, REPLY_BYTES};
pub(crate) use table::{Region, TableClient};
pub(crate) use turn::Turn;

use self::connection::{Connection, Login, Patience, Protection};
use self::failure::{Attempt, Failure};
use self::registry::ZooKeeper;
use crate::storage::{HadoopConfig, Storage};
use crate::threads::Pace;
use crate::{Error, Progress, Result, lock};

/// How long to try a cluster that has never answered. One that has is given time to recover.
const FIRST_CONTACT_LIMIT: Duration = Duration::from_secs(6);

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
    paces: Mutex<HashMap<String, Pace>>,
    has_answered: AtomicBool,
    id: OnceLock<String>,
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

impl<'p> Cluster<'p> {
    pub const DEFAULT_RATE: u64 = 200_000;

    /// `location` is a folder of site files, or an address. Nothing is contacted yet.
    pub fn new(name: &str, location: &str, storage: &Storage, progress: &'p dyn Progress) -> Result<Self> {
        let config = match settings_of_address(location).filter(|_| !std::path::Path::new(location).is_dir()) {
            Some(settings) => storage.config()?.for_another_hbase(settings),
            None => storage.config()?.overridden_by(HadoopConfig::load(location.as_ref())?),
        };
        let invalid = |problem: &str| Error::setting(location, problem);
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
            paces: Mutex::default(),
            has_answered: AtomicBool::new(false),
            id: OnceLock::new(),
            config,
            progress,
            zookeeper,
            bootstrap,
        })
    }

    /// Its ZooKeeper or its servers, as the config spells them. Only [`id`](Self::id) tells clusters apart.
    pub fn address(&self) -> String {
        self.zookeeper
            .as_ref()
            .map_or(self.bootstrap.join(","), |zookeeper| format!("{}{}", zookeeper.quorum, zookeeper.parent))
    }

    pub(crate) fn has_answered(&self) -> bool {
        self.has_answered.load(Relaxed)
    }

    fn duration(&self, setting: &str, default_seconds: u64) -> Duration {
        let millis = self.config.get(setting).and_then(|millis| millis.parse().ok()).filter(|millis| *millis > 0);
        millis.map_or(Duration::from_secs(default_seconds), Duration::from_millis)
    }

    fn login(&self, server: &str, service: &str) -> Attempt<Login<'_>> {
        if self.protections.is_empty() {
            return Ok(Login::Simple { user: &self.user });
        }
        let setting = if matches!(service, "ClientService" | "AdminService") {
            "hbase.regionserver.kerberos.principal"
        } else {
            "hbase.master.kerberos.principal"
        };
        let pattern =
            self.config.get(setting).ok_or_else(|| Failure::Final(format!("the config folder lacks {setting}")))?;
        let host = server.rsplit_once(':').map_or(server, |(host, _)| host).to_lowercase();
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
    ) -> Attempt<R> {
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
    ) -> Attempt<(R, Bytes)> {
        let usual = self.duration("hbase.rpc.timeout", 60);
        let limit = limit.unwrap_or(usual);
        let (key, patience) = ((server.to_owned(), service), Patience { limit: usual, progress: self.progress });
        let idle = lock(&self.idle).get_mut(&key).and_then(Vec::pop);
        let mut connection =
            idle.map_or_else(|| Connection::open(server, service, self.login(server, service)?, patience), Ok)?;
        // The others to that server have most likely broken too.
        let outcome = connection
            .call(method, request, cells, Patience { limit, ..patience })
            .inspect_err(|_| drop(lock(&self.idle).remove(&key)))?;
        self.has_answered.store(true, Relaxed);
        lock(&self.idle).entry(key).or_default().push(connection);
        outcome
    }

    /// Waits until the server may be asked for so many more rows.
    fn pace(&self, server: &str, rows: usize) {
        let start = lock(&self.paces).entry(server.into()).or_default().book(rows, self.max_rate);
        // The next attempt reports an interruption.
        let _ = self.progress.sleep_until(start);
    }

    pub(crate) fn error(&self, action: impl Display, problem: impl Display) -> Error {
        Error::Cluster { cluster: self.name.clone(), action: action.to_string(), problem: problem.to_string() }
    }

    /// Makes attempts, with growing pauses, until one succeeds, one fails for good, or time is up.
    fn retrying<T>(&self, action: impl Display, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(50));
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
            if failure.is_final() || started.elapsed() + pause > limit {
                return Err(self.error(action, failure));
            }
            std::thread::sleep(pause.mul_f64(0.75 + fastrand::f64() / 2.0));
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }
}
