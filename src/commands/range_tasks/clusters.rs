//! A cluster and its snapshots as a plan stores them, so that a task needs none of its config files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::TaskContext;
use crate::hbase::{Cluster, SharedSnapshot, Snapshot};
use crate::job::TableName;
use crate::regions::KeyRange;
use crate::storage::{HadoopConfig, Storage};
use crate::stored::TableReader;
use crate::{Error, Progress, Result};

#[derive(Serialize, Deserialize)]
pub(super) struct SharedCluster {
    pub name: String,
    /// HBase's own.
    pub id: String,
    max_rate: u64,
    settings: BTreeMap<String, String>,
    /// For each table; `None` if it is yet to be created.
    pub snapshots: Vec<Option<SharedSnapshot>>,
    /// Not so where the user has named the snapshot.
    pub owns_snapshots: bool,
}

/// Site files may also hold the keys of object stores and the passwords of key stores, which no plan may copy.
fn is_needed(setting: &str) -> bool {
    const PREFIXES: [&str; 7] = ["hbase.", "zookeeper.", "dfs.", "hadoop.", "ipc.", "fs.default", "fs.viewfs."];
    PREFIXES.iter().any(|prefix| setting.starts_with(prefix))
        && !["password", "secret", "key"].iter().any(|word| setting.to_lowercase().rsplit('.').next() == Some(word))
}

impl SharedCluster {
    pub fn of(cluster: &Cluster) -> Result<Self> {
        let settings = cluster.config.iter().filter(|(name, _)| is_needed(name));
        Ok(Self {
            name: cluster.name.clone(),
            id: cluster.id()?.into(),
            max_rate: cluster.max_rate,
            settings: settings.map(|(name, value)| (name.into(), value.into())).collect(),
            snapshots: Vec::new(),
            owns_snapshots: true,
        })
    }

    /// Nothing is contacted yet.
    pub fn connect<'p>(&self, storage: &Storage, progress: &'p dyn Progress) -> Result<Cluster<'p>> {
        let config = HadoopConfig::default().for_another_hbase(self.settings.clone());
        storage.fall_back_on(&config);
        let mut cluster = Cluster::with_config(&self.name, &self.name, config, storage, progress)?;
        cluster.max_rate = self.max_rate;
        Ok(cluster)
    }

    /// Of the next table.
    pub fn take_snapshot<'c>(
        &mut self,
        cluster: &'c Cluster<'c>,
        table: &TableName,
        families: &[String],
    ) -> Result<Snapshot<'c>> {
        // A disabled table has files, but serves no row.
        cluster.table(table).regions()?;
        let snapshot = cluster.take_shared_snapshot(table, families)?;
        self.snapshots.push(Some(snapshot.shared()));
        Ok(snapshot)
    }

    pub fn has_snapshots_on(&self, cluster: &Cluster) -> bool {
        self.snapshots.iter().flatten().all(|snapshot| cluster.open_shared_snapshot(snapshot).is_ok())
    }

    /// One that cannot be deleted is left to expire.
    pub fn delete_snapshots(&self, storage: &Storage, progress: &dyn Progress) {
        for snapshot in self.snapshots.iter().flatten().filter(|_| self.owns_snapshots) {
            if let Err(error) = self.connect(storage, progress).and_then(|it| it.delete_snapshot(&snapshot.name)) {
                progress.warn(&format!("{error}. HBase deletes it a day after it was taken"));
            }
        }
    }

    pub fn most_regions(&self) -> usize {
        self.snapshots.iter().flatten().map(|snapshot| snapshot.regions).max().unwrap_or(0)
    }

    /// A reader of one table's snapshot, and the task's regions in it.
    pub fn open<'c>(
        &self,
        table: usize,
        cluster: &'c Cluster<'c>,
        on: &TaskContext,
    ) -> Result<(TableReader<'c>, Vec<KeyRange>)> {
        let missing = || Error::damaged(&self.name, "its tasks lack a snapshot. Discard them, and start again");
        let shared = self.snapshots.get(table).and_then(Option::as_ref).ok_or_else(missing)?;
        let snapshot = cluster.open_shared_snapshot(shared)?;
        let regions = on.share.of_slice(&Vec::from_iter(snapshot.regions().cloned())).to_vec();
        Ok((TableReader::reading(cluster, snapshot, &on.reading), regions))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_copies_addresses_and_no_secrets() {
        assert!(["hbase.rootdir", "fs.defaultFS", "dfs.ha.namenodes.keys"].into_iter().all(is_needed));
        let secrets = ["fs.s3a.secret.key", "hbase.rpc.tls.keystore.password", "hadoop.http.signature.secret"];
        assert!(!secrets.into_iter().any(is_needed));
    }
}
