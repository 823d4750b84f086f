//! One load into a table at a time, from any host: a node in ZooKeeper that goes when its owner does.

use std::time::Duration;

use hfilegen_base::{Backoff, Error, Result, TableName};
use zookeeper_client::{Acls, Client, CreateMode};

use crate::Cluster;
use crate::registry::ZooKeeper;

pub struct TableLock<'c> {
    cluster: &'c Cluster<'c>,
    zookeeper: &'c ZooKeeper,
    session: Client,
    node: String,
}

impl Cluster<'_> {
    /// Takes the locks in the order of the names, so that no two callers wait for each other.
    pub fn lock_tables<'t>(&self, tables: impl IntoIterator<Item = &'t TableName>) -> Result<Vec<TableLock<'_>>> {
        let mut tables = Vec::from_iter(tables);
        tables.sort_by_key(|table| table.parts());
        tables.into_iter().map(|table| self.lock_table(table)).collect()
    }

    /// Waits for as long as another load has the table.
    fn lock_table(&self, table: &TableName) -> Result<TableLock<'_>> {
        let problem = "loads lock their tables in ZooKeeper, and none is named. \
            If nothing else loads this table now, use --no-lock";
        let zookeeper = self.zookeeper.as_ref().ok_or_else(|| Error::setting(&self.name, problem))?;
        // Outside HBase's own node, which a secure cluster closes to clients.
        let (dir, (namespace, name)) = (format!("/hfilegen{}", zookeeper.key.parent), table.parts());
        let node = format!("{dir}/{namespace}:{name}");
        let me = format!("{} on {}, process {}", self.user, whoami::hostname().unwrap_or_default(), std::process::id());
        let action = format!("lock {table} (see --no-lock)");
        let (mut has_told, mut backoff) = (false, Backoff::new(Duration::from_millis(50), Duration::from_millis(250)));
        self.retrying(&action, || zookeeper.connect()).and_then(|mut session| {
            loop {
                let holder = self.retrying(&action, || {
                    if session.state().is_terminated() {
                        session = zookeeper.connect()?;
                    }
                    zookeeper.wait(async {
                        session.mkdir(&dir, &CreateMode::Persistent.with_acls(Acls::anyone_all())).await?;
                        match session
                            .create(&node, me.as_bytes(), &CreateMode::Ephemeral.with_acls(Acls::anyone_read()))
                            .await
                        {
                            Ok(_) | Err(zookeeper_client::Error::NodeExists) => session.get_data(&node).await,
                            Err(other) => Err(other),
                        }
                    })
                })?;
                if holder.1.ephemeral_owner == session.session_id().0 {
                    return Ok(TableLock { cluster: self, zookeeper, session, node });
                }
                if !std::mem::replace(&mut has_told, true) {
                    self.progress.warn(&format!(
                        "waiting for another load into {table} on {}, by {}",
                        self.name,
                        String::from_utf8_lossy(&holder.0)
                    ));
                }
                backoff.wait(self.progress)?;
            }
        })
    }
}

impl TableLock<'_> {
    /// Fails if ZooKeeper has given up on us, since another load may then have passed the check too.
    pub fn check(&self) -> Result<()> {
        let is_ours = || match self.session.state().is_terminated() {
            true => Ok(false),
            false => self
                .zookeeper
                .wait(self.session.check_stat(&self.node))
                .map(|node| node.is_some_and(|node| node.ephemeral_owner == self.session.session_id().0)),
        };
        if self.cluster.retrying("check the lock", is_ours)? {
            Ok(())
        } else {
            Err(self.cluster.error("go on", "the lock on the table was lost. Run again"))
        }
    }
}

impl Drop for TableLock<'_> {
    fn drop(&mut self) {
        // Otherwise it goes with the session, some seconds later.
        if !self.session.state().is_terminated() {
            let _ = self.zookeeper.wait(self.session.delete(&self.node, None));
        }
    }
}
