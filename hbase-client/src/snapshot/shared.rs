//! One snapshot for many processes, which all read the same rows from it, and need only HDFS for that.

use hfilegen_base::{Error, Result};
use serde::{Deserialize, Serialize};

use super::{Snapshot, layout};
use crate::Cluster;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SharedSnapshot {
    pub name: String,
    pub regions: usize,
    /// Milliseconds since 1970. It tells the snapshot from a later one of the same name.
    pub taken_at: i64,
    /// The time by which cells expire.
    now: i64,
}

impl Snapshot<'_> {
    pub fn shared(&self) -> SharedSnapshot {
        SharedSnapshot { name: self.name.clone(), regions: self.regions.len(), taken_at: self.taken_at, now: self.now }
    }
}

impl<'c> Cluster<'c> {
    /// It asks no HBase server: whoever shared the snapshot has seen that its files tell what a read returns.
    pub fn open_shared_snapshot(&'c self, shared: &SharedSnapshot) -> Result<Snapshot<'c>> {
        let (name, root) = (&shared.name, self.root_dir(&shared.name)?);
        let snapshot =
            layout::snapshot_dir(&root, name).entry()?.map(|_| self.read_snapshot(name, root)).transpose()?;
        let Some(snapshot) = snapshot.filter(|snapshot| snapshot.taken_at == shared.taken_at) else {
            let problem = format!("this snapshot has expired or was deleted on {}. Prepare the tasks again", self.name);
            return Err(Error::setting(name, problem));
        };
        Ok(Snapshot { now: shared.now, ..snapshot })
    }
}
