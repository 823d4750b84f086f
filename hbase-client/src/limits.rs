//! How much each region server is asked at once, and how soon again.

use std::time::Instant;

use hfilegen_base::{Pace, lock};

use crate::Cluster;

/// Servers warn of batches over 5000 rows, and can be set to refuse them.
const MAX_BATCH_ROWS: usize = 2000;
/// What each word of overload adds to the wait of all our calls to that server.
const OVERLOAD_PAUSE_MILLIS: usize = 100;

pub(crate) struct ServerLimits {
    pace: Pace,
    batch_rows: usize,
}

impl Cluster<'_> {
    fn with_limits<T>(&self, server: &str, work: impl FnOnce(&mut ServerLimits) -> T) -> T {
        let unlimited = || ServerLimits { pace: Pace::default(), batch_rows: MAX_BATCH_ROWS };
        work(lock(&self.limits).entry(server.into()).or_insert_with(unlimited))
    }

    /// Waits until the server may be asked for so many more rows.
    pub(crate) fn pace(&self, server: &str, rows: usize) {
        let start: Instant = self.with_limits(server, |limits| limits.pace.book(rows, self.max_rate));
        // The next attempt reports an interruption.
        let _ = self.progress.sleep_until(start);
    }

    pub(crate) fn batch_rows(&self, server: &str) -> usize {
        self.with_limits(server, |limits| limits.batch_rows)
    }

    /// The server has turned down a batch of `rows`. Before HBase 2.6, a throttle never admits one above its limit.
    pub(crate) fn shrink_batches(&self, server: &str, rows: usize) {
        self.with_limits(server, |limits| limits.batch_rows = limits.batch_rows.min(rows / 2).max(1));
    }

    pub(crate) fn grow_batches(&self, server: &str) {
        self.with_limits(server, |limits| limits.batch_rows = (limits.batch_rows * 9 / 8 + 1).min(MAX_BATCH_ROWS));
    }

    pub(crate) fn hold_back(&self, server: &str) {
        self.with_limits(server, |limits| limits.pace.book(OVERLOAD_PAUSE_MILLIS, 1000));
    }
}
