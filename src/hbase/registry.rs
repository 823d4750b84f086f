//! Where a cluster's meta region and master are: in ZooKeeper, or from the servers' own RPC registry.

use std::sync::Mutex;
use std::time::Duration;

use prost::Message;
use zookeeper_client::Client;

use super::Cluster;
use super::failure::{Attempt, Failure};
use super::proto::{ClusterId, Empty, GetMetaRegionLocationsResponse, REGION_OPEN, ServerAddress, ServerName};
use crate::lock;
use crate::storage::{HadoopConfig, RUNTIME};

/// Also how long a dead loader's lock outlives it.
const SESSION_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) struct ZooKeeper {
    pub quorum: String,
    /// The cluster's node, such as `/hbase`.
    pub parent: String,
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
        let quorum = with_ports(config.get("hbase.zookeeper.quorum")?, port).join(",");
        let parent = format!("/{}", config.get("zookeeper.znode.parent").unwrap_or("hbase").trim_matches('/'));
        Some(Self { quorum, parent, session: Mutex::default() })
    }

    pub fn wait<T>(&self, call: impl Future<Output = Result<T, zookeeper_client::Error>>) -> Attempt<T> {
        let outcome = RUNTIME.block_on(async { tokio::time::timeout(SESSION_TIMEOUT, call).await });
        outcome.unwrap_or(Err(zookeeper_client::Error::Timeout)).map_err(|cause| match cause {
            zookeeper_client::Error::NoAuth => Failure::Final(format!("ZooKeeper at {} denies access", self.quorum)),
            zookeeper_client::Error::NoNode => Failure::Passing(format!(
                "ZooKeeper has no running HBase under {}; check zookeeper.znode.parent",
                self.parent
            )),
            other => Failure::Unreachable {
                server: format!("ZooKeeper at {}", self.quorum),
                cause: std::io::Error::other(other),
            },
        })
    }

    pub fn connect(&self) -> Attempt<Client> {
        self.wait(async {
            Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly().connect(&self.quorum).await
        })
    }

    /// A node holds `FF`, an i32 length, that many bytes to skip, `PBUF`, and the message.
    fn read<M: Message + Default>(&self, node: &str) -> Attempt<M> {
        let mut session = lock(&self.session);
        let client =
            session.take().filter(|client| !client.state().is_terminated()).map_or_else(|| self.connect(), Ok)?;
        let (data, _) = self.wait(session.insert(client).get_data(&format!("{}/{node}", self.parent)))?;
        let skipped =
            data.get(1..).and_then(|rest| rest.first_chunk()).map_or(0, |len| u32::from_be_bytes(*len) as usize);
        let message = data.get(5 + skipped..).and_then(|rest| rest.strip_prefix(b"PBUF"));
        Ok(M::decode(
            message.ok_or_else(|| Failure::Final(format!("{}/{node} in ZooKeeper is not HBase's", self.parent)))?,
        )?)
    }
}

/// The servers to ask, where the config says to ask servers or names no ZooKeeper.
pub(super) fn bootstrap_servers(config: &HadoopConfig) -> Vec<String> {
    let prefers_rpc = config.get("hbase.client.registry.impl").is_some_and(|class| !class.contains("ZK"));
    let hosts = config.get("hbase.client.bootstrap.servers").or(config.get("hbase.masters"));
    let hosts = hosts.filter(|_| prefers_rpc || config.get("hbase.zookeeper.quorum").is_none());
    with_ports(hosts.unwrap_or_default(), config.get("hbase.master.port").unwrap_or("16000"))
}

fn address(server: Option<ServerName>, what: &str) -> Attempt<String> {
    server
        .map(|server| format!("{}:{}", server.host_name, server.port))
        .ok_or_else(|| Failure::Passing(format!("{what} is not up")))
}

impl Cluster<'_> {
    fn ask_registry<R: Message + Default>(&self, method: &str) -> Attempt<R> {
        let mut answers = self.bootstrap.iter().map(|server| self.call(server, "ClientMetaService", method, &Empty {}));
        let first = answers.next().unwrap_or_else(|| Err(Failure::Final("no server is named".into())));
        first.or_else(|failure| answers.find_map(Result::ok).ok_or(failure))
    }

    fn zookeeper_as_registry(&self) -> Option<&ZooKeeper> {
        self.zookeeper.as_ref().filter(|_| self.bootstrap.is_empty())
    }

    /// HBase's own id of the cluster: the same by whatever address it is reached, and new when it is rebuilt.
    pub fn id(&self) -> crate::Result<&str> {
        if let Some(id) = self.id.get() {
            return Ok(id);
        }
        let found: ClusterId = self.retrying("ask for the cluster's id", || {
            self.zookeeper_as_registry()
                .map_or_else(|| self.ask_registry("GetClusterId"), |zookeeper| zookeeper.read("hbaseid"))
        })?;
        Ok(self.id.get_or_init(|| found.cluster_id))
    }

    pub(super) fn master(&self) -> Attempt<String> {
        let found = self.zookeeper_as_registry().map_or_else(
            || self.ask_registry("GetActiveMaster"),
            |zookeeper| zookeeper.read::<ServerAddress>("master"),
        );
        address(found?.server, "the master")
    }

    pub(super) fn meta_server(&self) -> Attempt<String> {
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
