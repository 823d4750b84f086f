//! The master's calls for snapshots, in the one form that all releases of HBase 2 take.

use std::fmt::Display;
use std::time::{Duration, Instant};

use hfilegen_base::{Backoff, Refusal, Result, TableName};

use super::{layout, owner};
use crate::Cluster;
use crate::failure::Failure;
use crate::proto::{
    Empty, GetCompletedSnapshotsResponse, IsSnapshotDoneResponse, SnapshotDescription, SnapshotRequest,
};

/// After this HBase deletes a snapshot that a killed process has left.
const TTL_SECONDS: i64 = 24 * 3600;
/// For so long it tries again while another snapshot of the table is under way, or regions move.
const RETRY_FOR: Duration = Duration::from_secs(60);
/// The master gives a snapshot up after five minutes, unless it is set otherwise.
const WAIT_LIMIT: Duration = Duration::from_secs(1800);
/// A command that is being stopped has a few seconds.
const WAIT_TO_DELETE: Duration = Duration::from_secs(3);

fn request(name: &str) -> SnapshotRequest {
    SnapshotRequest { snapshot: SnapshotDescription { name: name.into(), ..SnapshotDescription::default() } }
}

impl Cluster<'_> {
    pub(super) fn make_snapshot(&self, name: &str, table: &TableName) -> Result<()> {
        let mut request = request(name);
        (request.snapshot.table, request.snapshot.ttl) = (Some(layout::full_name(table)), Some(TTL_SECONDS));
        let (started, mut backoff) = (Instant::now(), Backoff::new(Duration::from_millis(200), Duration::from_secs(5)));
        loop {
            match self.try_snapshot(&request, table) {
                Err(error) if error.refusal() == Some(Refusal::SnapshotFailed) && started.elapsed() > RETRY_FOR => {
                    return Err(self.error(format_args!("take a snapshot of {table} for a minute"), error));
                }
                Err(error) if error.refusal() == Some(Refusal::SnapshotFailed) => backoff.wait(self.progress)?,
                outcome => return outcome,
            }
        }
    }

    fn try_snapshot(&self, request: &SnapshotRequest, table: &TableName) -> Result<()> {
        let action = format!("take a snapshot of {table}");
        self.retrying(&action, || match self.ask_master::<Empty>("Snapshot", request) {
            // An earlier call got through, and its reply did not.
            Err(failure) if failure.is(Refusal::SnapshotExists) => Ok(()),
            outcome => outcome.map(drop),
        })?;
        let (started, mut backoff) =
            (Instant::now(), Backoff::new(Duration::from_millis(50), Duration::from_millis(400)));
        while started.elapsed() < WAIT_LIMIT {
            backoff.wait(self.progress)?;
            if self.retrying(&action, || self.ask_master::<IsSnapshotDoneResponse>("IsSnapshotDone", request))?.done {
                return Ok(());
            }
        }
        Err(self.error(action, "the master has not finished it in half an hour"))
    }

    /// It need not exist. A call that fails is not made again, so that this is over quickly when a command is being stopped.
    pub fn delete_snapshot(&self, name: &str) -> Result<()> {
        let (started, failed) =
            (Instant::now(), |problem: &dyn Display| self.error(format_args!("delete the snapshot {name}"), problem));
        // The master cannot stop one that is under way, and would say that there is none.
        while self.ask_master::<IsSnapshotDoneResponse>("IsSnapshotDone", &request(name)).is_ok_and(|it| !it.done) {
            if started.elapsed() > WAIT_TO_DELETE {
                return Err(failed(&"it is still being taken"));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        match self.ask_master::<Empty>("DeleteSnapshot", &request(name)) {
            Err(Failure::Refused(Refusal::NoSnapshot, _)) | Ok(_) => Ok(()),
            Err(failure) => Err(failed(&failure)),
        }
    }

    /// Those that processes of this host have left when they were killed. What fails here is left to their TTL.
    pub fn delete_abandoned_snapshots(&self) {
        let listed = self.ask_master::<GetCompletedSnapshotsResponse>("GetCompletedSnapshots", &Empty {});
        for snapshot in listed.iter().flat_map(|reply| &reply.snapshots).filter(|it| owner::is_abandoned(&it.name)) {
            self.delete_snapshot(&snapshot.name).unwrap_or_else(|error| self.warn(&error.to_string()));
        }
    }
}
