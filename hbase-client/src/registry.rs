//! Where a cluster's meta region and master are: in ZooKeeper, or from the servers' own RPC registry.

use std::sync::Mutex;
use std::time::Duration;

use hfilegen_base::lock;
use hfilegen_fs::{HadoopConfig, RUNTIME};
use prost::Message;
use zookeeper_client::Client;

use crate::Cluster;
use crate::failure::{CallResult, Failure, Refusal};
use crate::proto::{ClusterId, Empty, GetMetaRegionLocationsResponse, REGION_OPEN, ServerAddress, ServerName};

/// Also how long a dead loader's lock outlives it.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

/// A cluster's ZooKeeper, as its servers and its replication peers know it.
pub(crate) struct ClusterKey {
    /// Each as `host:port`.
    servers: Vec<String>,
    /// The cluster's node, such as `/hbase`.
    pub parent: String,
}

impl ClusterKey {
    fn new(servers: Vec<String>, parent: &str) -> Self {
        Self { servers, parent: format!("/{}", parent.trim_matches('/')) }
    }

    /// From `a,b:2181:/hbase` or `a:2181,b:2182:/hbase`. The last port is also that of the hosts without one.
    pub fn parse(key: &str) -> Option<Self> {
        let (rest, parent) = key.rsplit_once(':').filter(|(_, parent)| !parent.starts_with("//"))?;
        let (hosts, port) = rest.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok())?;
        Some(Self::new(with_ports(hosts, port), parent))
    }

    /// A server belongs to one ensemble, so one that both name is enough.
    pub fn overlaps(&self, other: &Self) -> bool {
        let is_shared = |server: &String| other.servers.iter().any(|other| other.eq_ignore_ascii_case(server));
        self.parent == other.parent && self.servers.iter().any(is_shared)
    }
}

impl std::fmt::Display for ClusterKey {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}{}", self.servers.join(","), self.parent)
    }
}

pub(crate) struct ZooKeeper {
    pub key: ClusterKey,
    /// The servers that clients use, which may be an ensemble of their own.
    quorum: String,
    session: Mutex<Option<Client>>,
}

fn with_ports(hosts: &str, default_port: &str) -> Vec<String> {
    // A third field is a port of the servers among themselves, and so is the one before it.
    let address = |host: &str| match host.split(':').collect::<Vec<_>>()[..] {
        [_, _] => host.to_owned(),
        [name, ..] => format!("{name}:{default_port}"),
        [] => String::new(),
    };
    hosts.split(',').filter(|host| !host.is_empty()).map(address).collect()
}

impl ZooKeeper {
    pub fn of(config: &HadoopConfig) -> Option<Self> {
        let port = config.get("hbase.zookeeper.property.clientPort").unwrap_or("2181");
        let client_port = config.get("hbase.client.zookeeper.property.clientPort").unwrap_or(port);
        let for_clients = config.get("hbase.client.zookeeper.quorum").map(|hosts| with_ports(hosts, client_port));
        let servers =
            config.get("hbase.zookeeper.quorum").map(|hosts| with_ports(hosts, port)).or(for_clients.clone())?;
        let own = Self::at(ClusterKey::new(servers, config.get("zookeeper.znode.parent").unwrap_or("hbase")));
        Some(Self { quorum: for_clients.map_or(own.quorum, |servers| servers.join(",")), ..own })
    }

    pub fn at(key: ClusterKey) -> Self {
        Self { quorum: key.servers.join(","), key, session: Mutex::default() }
    }

    pub fn cluster_id(&self) -> CallResult<String> {
        self.read("hbaseid").map(|found: ClusterId| found.cluster_id)
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T, zookeeper_client::Error>>) -> CallResult<T> {
        let outcome = RUNTIME.block_on(async { tokio::time::timeout(SESSION_TIMEOUT, call).await });
        outcome.unwrap_or(Err(zookeeper_client::Error::Timeout)).map_err(|cause| match cause {
            zookeeper_client::Error::NoAuth => {
                Failure::Refused(Refusal::AccessDenied, format!("ZooKeeper at {} denies access", self.quorum))
            }
            zookeeper_client::Error::NoNode => Failure::Retryable(format!(
                "ZooKeeper has no running HBase under {}; check zookeeper.znode.parent",
                self.key.parent
            )),
            other => Failure::Unreachable {
                server: format!("ZooKeeper at {}", self.quorum),
                cause: std::io::Error::other(other),
            },
        })
    }

    pub fn connect(&self) -> CallResult<Client> {
        self.wait(async {
            Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly().connect(&self.quorum).await
        })
    }

    /// A node holds `FF`, an i32 length, that many bytes to skip, `PBUF`, and the message.
    fn read<M: Message + Default>(&self, node: &str) -> CallResult<M> {
        let mut session = lock(&self.session);
        let client =
            session.take().filter(|client| !client.state().is_terminated()).map_or_else(|| self.connect(), Ok)?;
        let (data, _) = self.wait(session.insert(client).get_data(&format!("{}/{node}", self.key.parent)))?;
        let skipped =
            data.get(1..).and_then(|rest| rest.first_chunk()).map_or(0, |len| u32::from_be_bytes(*len) as usize);
        let message = data.get(5 + skipped..).and_then(|rest| rest.strip_prefix(b"PBUF"));
        Ok(M::decode(
            message.ok_or_else(|| Failure::Fatal(format!("{}/{node} in ZooKeeper is not HBase's", self.key.parent)))?,
        )?)
    }
}

/// The servers to ask, where the config says to ask servers or names no ZooKeeper.
pub(crate) fn bootstrap_servers(config: &HadoopConfig) -> Vec<String> {
    let prefers_rpc = config.get("hbase.client.registry.impl").is_some_and(|class| !class.contains("ZK"));
    let hosts = config.get("hbase.client.bootstrap.servers").or(config.get("hbase.masters"));
    let hosts = hosts.filter(|_| prefers_rpc || ZooKeeper::of(config).is_none());
    with_ports(hosts.unwrap_or_default(), config.get("hbase.master.port").unwrap_or("16000"))
}

fn address(server: Option<ServerName>, what: &str) -> CallResult<String> {
    server
        .map(|server| format!("{}:{}", server.host_name, server.port))
        .ok_or_else(|| Failure::Retryable(format!("{what} is not up")))
}

impl Cluster<'_> {
    fn ask_registry<R: Message + Default>(&self, method: &str) -> CallResult<R> {
        let mut answers = self.bootstrap.iter().map(|server| self.call(server, "ClientMetaService", method, &Empty {}));
        let first = answers.next().unwrap_or_else(|| Err(Failure::Fatal("no server is named".into())));
        first.or_else(|failure| answers.find_map(Result::ok).ok_or(failure))
    }

    fn zookeeper_as_registry(&self) -> Option<&ZooKeeper> {
        self.zookeeper.as_ref().filter(|_| self.bootstrap.is_empty())
    }

    /// HBase's own id of the cluster: the same by whatever address it is reached, and new when it is rebuilt.
    pub fn id(&self) -> hfilegen_base::Result<&str> {
        if let Some(id) = self.id.get() {
            return Ok(id);
        }
        let ask_servers = || self.ask_registry("GetClusterId").map(|found: ClusterId| found.cluster_id);
        let found = self.retrying("ask for the cluster's id", || {
            self.zookeeper_as_registry().map_or_else(ask_servers, ZooKeeper::cluster_id)
        })?;
        Ok(self.id.get_or_init(|| found))
    }

    pub(crate) fn master(&self) -> CallResult<String> {
        let found = self.zookeeper_as_registry().map_or_else(
            || self.ask_registry("GetActiveMaster"),
            |zookeeper| zookeeper.read::<ServerAddress>("master"),
        );
        address(found?.server, "the master")
    }

    pub(crate) fn meta_server(&self) -> CallResult<String> {
        let server = match self.zookeeper_as_registry() {
            Some(zookeeper) => {
                let found: ServerAddress = zookeeper.read("meta-region-server")?;
                found.server.filter(|_| found.state.is_none_or(|state| state == REGION_OPEN))
            }
            None => {
                let replicas =
                    self.ask_registry::<GetMetaRegionLocationsResponse>("GetMetaRegionLocations")?.meta_locations;
                replicas
                    .into_iter()
                    .find(|replica| replica.region_info.replica_id == 0)
                    .and_then(|primary| primary.server_name)
            }
        };
        address(server, "the meta region")
    }
}
