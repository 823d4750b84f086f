//! Checks, build, upload, load and verify in one go, for a date or a range of them.
//!
//! Every step is noted in a receipt before the next begins, so a run can be killed anywhere and run again.

mod batch;
mod building;

mod cluster_id;
mod delivery;
mod history;
mod last_job;
mod matching;
mod next_command;
mod precedent;
mod receipt;
mod receipt_state;
mod recheck;
mod series;
mod status;

use std::cell::RefCell;

use jiff::ToSpan;

pub use cluster_id::ClusterId;
pub(crate) use last_job::last_job_for;
pub use receipt::{Attempt, BuiltTable, ClusterRecord, DateTotals, Receipt, Stage};
pub use receipt_state::NotedReceipt;
pub(crate) use receipt_state::ReceiptState;
pub use recheck::Recheck;
pub use status::{DateStatus, SeriesStatus, Status};

use self::batch::DateBatch;
use self::series::Series;
use crate::build::{KeyCheck, Resources};
use crate::hbase::Cluster;
use crate::job::{Dates, Day, JobSpec, Span};
use crate::load::LoadOptions;
use crate::storage::{FsPath, Storage};
use crate::{Error, Progress, Result};

/// Each date of a batch holds an open lock file.
pub const MAX_BATCH_DAYS: u32 = 100;

pub struct Run<'a> {
    pub spec: &'a JobSpec,
    pub dates: Option<&'a Dates>,
    /// How many dates go into one load.
    pub batch_days: u32,
    /// A local directory.
    pub work: &'a FsPath,
    /// Those of the job, in its order.
    pub clusters: &'a [Cluster<'a>],
    /// Those that are left for a later run. The build is kept for them.
    pub later_clusters: Vec<ClusterId>,
    /// The names of clusters that earlier attempts had, and that no longer count.
    pub dropped_clusters: &'a [String],
    /// A build that was made elsewhere, in place of one of its own.
    pub given_build: Option<FsPath>,
    pub removes_given_build: bool,
    /// Whether to leave the proof to tasks, or to a later run.
    pub only_loads: bool,
    /// How many tasks each wave of the build has; by default, it follows from the rows.
    pub tasks: Option<usize>,
    /// Asked about each build before it is loaded.
    pub key_check: Option<&'a dyn KeyCheck>,
    /// Its backup file is not used: each attempt has its own.
    pub load: LoadOptions,
    /// Verify only about so many rows.
    pub sample: Option<u64>,
    /// Whether loaded dates are checked, loaded and verified again, from their export and job as of now.
    pub again: bool,
    /// Whether the table may get another rowkey than its last load had.
    pub allows_new_key: bool,
    /// Whether rows may stay that have a corrected load's timestamp, and do not show whose they are.
    pub accepts_unplaced: bool,
    /// Whether another job loads the same date into the table, so that a row's date does not show whose it is.
    pub shares_date: bool,
    /// For the receipts. The time, the version and the overrides are filled in.
    pub attempt: Attempt,
    pub storage: &'a Storage,
    pub resources: &'a Resources,
    pub progress: &'a dyn Progress,
}

/// What became of one batch of dates.
pub struct BatchOutcome {
    /// Its dates, or `undated`.
    pub name: String,
    pub receipt_file: FsPath,
    /// `None` if it stopped before it had one.
    pub receipt: Option<Receipt>,
    /// Whether there was nothing left to do.
    pub was_done: bool,
    /// By name, the clusters on which this run did the load. The others had it from an earlier run, or have failed.
    pub loaded_on: Vec<String>,
    /// One at most for each cluster.
    pub errors: Vec<Error>,
}

impl Run<'_> {
    /// Takes the batches in order, and stops after the first that fails.
    pub fn run(&self) -> Result<Vec<BatchOutcome>> {
        if !self.work.is_local() {
            return Err(Error::setting("--work", "it must be a local directory, since it holds the lock"));
        }
        let mut named = self
            .clusters
            .iter()
            .map(|cluster| &cluster.name)
            .chain(self.later_clusters.iter().map(|cluster| &cluster.name));
        if let Some(name) = named.find(|name| self.dropped_clusters.contains(name)) {
            return Err(Error::setting("--drop-cluster", format!("the job still has {name}; take it out there first")));
        }
        let (ids, precedent) = (Vec::from_iter(self.clusters.iter().map(ClusterId::of)), RefCell::default());
        let Some(dates) = self.dates else {
            let series = Series::of(self.spec, None, self.work, self.storage)?;
            let _locks = series.lock(None)?;
            return Ok(vec![DateBatch::new(self, &series, None, &ids, &precedent).run()]);
        };
        let days = if self.given_build.is_some() { dates.span.dates().count() } else { self.batch_days as usize };
        if !(1..=MAX_BATCH_DAYS as usize).contains(&days) {
            return Err(Error::setting("--batch-days", format!("one load takes 1 to {MAX_BATCH_DAYS} dates")));
        }
        let (mut outcomes, mut first) = (Vec::<BatchOutcome>::new(), dates.span.first);
        // The batch that an earlier listing suggests is locked, and a listing under that lock confirms it.
        let mut listed = None;
        while first <= dates.span.last && outcomes.last().is_none_or(|outcome| outcome.errors.is_empty()) {
            let wanted = Span { first, last: dates.span.last.min(first.saturating_add((days as i64 - 1).days())) };
            let series = Series::of(&dates.spec_on(self.spec, first), Some(&dates.var), self.work, self.storage)?;
            let span = series.batch_within(wanted, &listed.map_or_else(|| series.spans(), Ok)?)?;
            let _locks = series.lock(Some(span))?;
            // Another run may have loaded some of them just before.
            let spans = series.spans()?;
            let is_confirmed = series.batch_within(wanted, &spans)? == span;
            listed = Some(spans);
            if is_confirmed {
                outcomes.push(DateBatch::new(self, &series, Some(span), &ids, &precedent).run());
                first = span.last.saturating_add(1.day());
            }
        }
        Ok(outcomes)
    }
}
