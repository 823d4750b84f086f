//! A cluster's replication peers: which families they get, and which cluster each is.

use hfilegen_base::{Result, TableName};

use crate::Cluster;
use crate::failure::Refusal;
use crate::proto::{Empty, ListReplicationPeersResponse, ReplicationPeer, ReplicationPeerDescription, TableCf};
use crate::registry::{ClusterKey, ZooKeeper};

pub struct Peer(ReplicationPeerDescription);

impl std::fmt::Display for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let ReplicationPeer { clusterkey, replication_endpoint_impl, .. } = &self.0.config;
        write!(f, "`{}` ({})", self.0.id, if clusterkey.is_empty() { replication_endpoint_impl } else { clusterkey })
    }
}

impl Peer {
    /// Of a family whose scope lets it be replicated. A disabled peer gets it later.
    pub fn gets(&self, table: &TableName, family: &str) -> bool {
        let peer = &self.0.config;
        let lists = |namespaces: &[String], tables: &[TableCf]| {
            let has_family = |listed: &TableCf| listed.families.is_empty() || listed.families.contains(&family.into());
            namespaces.iter().any(|namespace| namespace == table.parts().0)
                || tables.iter().any(|listed| listed.table_name == table.into() && has_family(listed))
        };
        if peer.replicate_all.unwrap_or(true) {
            !lists(&peer.exclude_namespaces, &peer.exclude_table_cfs)
        } else {
            lists(&peer.namespaces, &peer.table_cfs)
        }
    }

    /// By its address or, since one cluster can have several, by the id that its ZooKeeper holds.
    fn is_among(&self, clusters: &[&Cluster]) -> bool {
        let Some(key) = ClusterKey::parse(&self.0.config.clusterkey) else { return false };
        let has_address = |cluster: &&Cluster| cluster.zookeeper.as_ref().is_some_and(|named| named.key.overlaps(&key));
        if clusters.iter().any(has_address) {
            return true;
        }
        let has_id = |id: String| clusters.iter().any(|cluster| cluster.id().is_ok_and(|named| named == id));
        !clusters.is_empty() && ZooKeeper::at(key).cluster_id().is_ok_and(has_id)
    }
}

impl Cluster<'_> {
    /// `None` if our user may not list them, which takes ADMIN on the whole cluster.
    pub fn peers(&self) -> Result<Option<Vec<Peer>>> {
        let list = || self.ask_master::<ListReplicationPeersResponse>("ListReplicationPeers", &Empty {});
        // That one feeds this cluster's own read replicas.
        let leaves_cluster = |peer: &ReplicationPeerDescription| peer.id != "region_replica_replication";
        match self.retrying("list the replication peers", list) {
            Err(error) if error.refusal() == Some(Refusal::AccessDenied) => Ok(None),
            reply => Ok(Some(reply?.peer_desc.into_iter().filter(leaves_cluster).map(Peer).collect())),
        }
    }

    /// Whether the peer is one of `others`, or of those that this cluster was named together with.
    pub fn is_named_with(&self, peer: &Peer, others: &[&Cluster]) -> bool {
        let is_new = |named: &&Cluster| others.iter().all(|other| other.name != named.name);
        let others = others.iter().copied().chain(self.named_with.iter().filter(is_new));
        peer.is_among(&others.filter(|other| other.name != self.name).collect::<Vec<_>>())
    }
}
