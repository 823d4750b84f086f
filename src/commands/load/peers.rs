//! Replication peers that a load does not name. They get its Puts unchecked, and none of its files.

use std::fmt;

use super::{ClusterState, Load, Method, OnExisting};
use crate::hbase::{Cluster, Peer};
use crate::job::{Job, TableName};
use crate::{Error, Result};

pub(super) struct UnnamedPeers {
    cluster: String,
    table: TableName,
    /// `None` if we may not list them.
    peers: Option<Vec<String>>,
}

impl fmt::Display for UnnamedPeers {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { cluster, table, peers } = self;
        match peers {
            Some(peers) => write!(
                f,
                "{table} on {cluster} replicates to the peer {}, which is not named here",
                peers.join(" and ")
            ),
            None => write!(
                f,
                "{table} on {cluster} is replicated, and without ADMIN the user cannot tell whether every peer is named here"
            ),
        }
    }
}

/// For each of the job's tables that has any. `named` is the clusters of the load.
pub(super) fn unnamed_peers(cluster: &Cluster, job: &Job, named: &[&Cluster]) -> Result<Vec<UnnamedPeers>> {
    let mut found = Vec::new();
    for table in &job.tables {
        let Some(descriptor) = cluster.descriptor(&table.name)? else { continue };
        let replicated = || table.families.iter().filter(|family| descriptor.is_replicated(&family.name));
        if replicated().next().is_none() {
            continue;
        }
        let is_unnamed = |peer: &&Peer| {
            replicated().any(|family| peer.gets(&table.name, &family.name)) && !cluster.is_named_with(peer, named)
        };
        let peers = cluster.peers()?.map(|peers| peers.iter().filter(is_unnamed).map(Peer::to_string).collect());
        if peers != Some(Vec::new()) {
            found.push(UnnamedPeers { cluster: cluster.name.clone(), table: table.name.clone(), peers });
        }
    }
    Ok(found)
}

impl Load<'_> {
    pub(super) fn check_peers(&self, states: &mut [ClusterState]) {
        let named: Vec<&Cluster> = states.iter().map(|state| state.cluster).collect();
        states.iter_mut().for_each(|state| state.step(|state| self.check_peers_of(state.cluster, &named)));
    }

    fn check_peers_of(&self, cluster: &Cluster, named: &[&Cluster]) -> Result<()> {
        for peers in unnamed_peers(cluster, &self.manifest.job, named)? {
            let (outcome, needs_consent) = match (self.options.method, self.options.on_existing) {
                (Method::Puts, _) => ("gets the Puts, with no check of its own rows", true),
                (_, OnExisting::Overwrite) => {
                    ("gets none of the files, but any Puts and Deletes that overwriting takes", true)
                }
                // Where HBase does not replicate bulk loads, nobody counts on it to.
                _ => ("gets none of the files", cluster.replicates_bulk_loads()?),
            };
            let problem = format!("{peers}. A peer that is not named {outcome}");
            if needs_consent && !self.options.allows_unnamed_peers {
                return Err(Error::setting(
                    "--cluster",
                    format!("{problem}. Name it too, or use --allow-unnamed-peers"),
                ));
            }
            self.progress.warn(&problem);
        }
        Ok(())
    }
}
