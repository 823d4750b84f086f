//! What the region servers last reported to the master: their clocks and their coprocessors.

use std::time::{Duration, Instant};

use hfilegen_base::Result;

use crate::Cluster;
use crate::failure::{CallResult, Failure, Refusal};
use crate::proto::{ClusterStatus, GetClusterStatusRequest, GetClusterStatusResponse, LIVE_SERVERS};

/// A timestamp that is further ahead of the cluster's clock is not waited for.
const MAX_AHEAD_MILLIS: i64 = 60_000;
/// The master admits no server whose clock is further off, so an older report is that of one that hangs.
const MAX_SKEW_MILLIS: i64 = 30_000;
const WAIT_LIMIT: Duration = Duration::from_secs(180);

impl Cluster<'_> {
    pub(crate) fn status(&self, option: i32) -> CallResult<ClusterStatus> {
        let request = GetClusterStatusRequest { options: vec![option] };
        self.ask_master("GetClusterStatus", &request).map(|reply: GetClusterStatusResponse| reply.cluster_status)
    }

    /// A time that every server's clock has passed, in milliseconds since 1970. Servers report every few seconds.
    fn clock(&self) -> Result<i64> {
        self.retrying("read the clock", || {
            let servers = self.status(LIVE_SERVERS)?.live_servers;
            let times = || servers.iter().map(|server| server.server_load.report_end_time as i64);
            let newest = times().max().filter(|newest| *newest > 0);
            let slowest = newest.and_then(|newest| times().filter(|time| newest - time <= MAX_SKEW_MILLIS).min());
            slowest.ok_or_else(|| Failure::Retryable("no region server has reported yet".into()))
        })
    }

    /// Waits until the application's writes get later timestamps than this one, and gives the cluster's time.
    pub fn wait_until_past(&self, timestamp: i64) -> Result<i64> {
        let (started, mut has_told) = (Instant::now(), false);
        loop {
            let clock = self.clock()?;
            let ahead = timestamp.saturating_sub(clock);
            if ahead < 0 {
                return Ok(clock);
            }
            let how_far = format!("the cells' timestamp is {} s ahead of the clock of {}", ahead / 1000, self.name);
            if ahead > MAX_AHEAD_MILLIS {
                let problem = format!(
                    "{how_far}, so they would hide the application's next writes. Set right the clock of the host \
                    that the timestamp came from, or state an earlier --timestamp, and build again"
                );
                return Err(self.refusal(Refusal::Other, "write", problem));
            }
            if started.elapsed() > WAIT_LIMIT {
                return Err(self.error("write", format!("{how_far}, whose servers have stopped reporting")));
            }
            if ahead > 5000 && !std::mem::replace(&mut has_told, true) {
                self.progress.warn(&format!("{how_far}; waiting for it to catch up"));
            }
            // Up to a report's age, the clock only seems to be behind.
            let pause = (ahead as u64 / 2).max(started.elapsed().as_millis().min(1000) as u64).max(100);
            self.progress.sleep_until(Instant::now() + Duration::from_millis(pause))?;
        }
    }

    /// Those of all regions of all servers, each by its class's name without the package.
    pub(crate) fn server_coprocessors(&self) -> Result<Vec<String>> {
        let servers = self.retrying("ask for the servers' coprocessors", || self.status(LIVE_SERVERS))?.live_servers;
        Ok(servers.into_iter().flat_map(|server| server.server_load.coprocessors).map(|it| it.name).collect())
    }

    /// A client's config may lack the setting, but it makes every region load this coprocessor.
    pub fn replicates_bulk_loads(&self) -> Result<bool> {
        Ok(self.server_coprocessors()?.iter().any(|name| name == "ReplicationObserver")
            || self.config.is_on("hbase.replication.bulkload.enabled"))
    }
}
