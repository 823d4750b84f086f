//! How a receipt tells one cluster from another.

use serde::{Deserialize, Serialize};

use crate::hbase::Cluster;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClusterId {
    /// As the user called it.
    pub name: String,
    /// Its ZooKeeper, or its servers.
    pub address: String,
    /// HBase's own, which outlasts a change of hosts and not a rebuild.
    /// `None` if the cluster was not asked, or did not answer.
    #[serde(default)]
    pub id: Option<String>,
}

impl ClusterId {
    /// Asks the cluster. Whatever keeps it from answering, the first real call reports.
    pub fn of(cluster: &Cluster) -> Self {
        Self { id: cluster.id().ok().map(Into::into), ..Self::unasked(cluster) }
    }

    pub fn unasked(cluster: &Cluster) -> Self {
        Self { name: cluster.name.clone(), address: cluster.address(), id: None }
    }

    pub fn is(&self, other: &Self) -> bool {
        self.id.as_ref().zip(other.id.as_ref()).map_or(self.address == other.address, |(a, b)| a == b)
    }
}
