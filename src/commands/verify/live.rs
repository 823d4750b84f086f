//! The source against the live tables of each cluster, as the application would see them.

use std::collections::HashMap;
use std::sync::Mutex;

use hfilegen_base::WithinStage;

use super::table_check::{Findings, Unmatched};
use super::verifier::{Budget, Verifier};
use super::{LoadHistory, Verified, VerifyReport};
use crate::build::{InputStats, Resources, sort_rows};
use crate::hbase::{Cluster, TableLock};
use crate::job::Job;
use crate::load::check_may_verify;
use crate::storage::{FsPath, JsonLines, Storage};
use crate::stored::{Comparison, ReadOptions, TableReader};
use crate::{Error, Fault, Progress, Result, Unit, join};

/// A sample is drawn by chance, and one of a few rows could come out empty.
const MIN_SAMPLE: u64 = 20;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Repair {
    Nothing,
    Missing,
    /// Also overwrites different and deleted rows, and deletes stale index entries.
    All,
}

pub struct LiveOptions {
    /// Check about so many rows of each table, not all.
    pub sample: Option<u64>,
    /// Scan the tables whole, for extra rows and stale index entries.
    pub whole_table: bool,
    /// Its memory and threads are not used: they follow from the resources.
    pub reading: ReadOptions,
    pub repair: Repair,
    /// Whether a repair waits for loads into the same tables.
    pub takes_locks: bool,
    /// A new file for the differences, should there be any.
    pub differences: FsPath,
    pub history: LoadHistory,
}

/// The job need not be the one that loaded the tables.
pub fn verify_tables(
    job: &Job,
    clusters: &[&Cluster],
    options: &LiveOptions,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<VerifyReport> {
    let (log, repairs) = (JsonLines::new(&options.differences)?, options.repair > Repair::Nothing);
    // A wrong name or a cluster that is down should not take a sort to find out.
    let has_tables = |cluster: &Cluster| check_may_verify(cluster, job, repairs);
    let mut targets: Vec<Verified> = clusters
        .iter()
        .map(|cluster| Verified { name: cluster.name.clone(), tables: Vec::new(), error: has_tables(cluster).err() })
        .collect();
    // A repair may be replicated, so it must see every cluster.
    let stops_all = |error: &mut Error| repairs || error.fault() == Fault::Usage;
    if let Some(error) = targets.iter_mut().find_map(|target| target.error.take_if(stops_all)) {
        return Err(error);
    }
    if targets.iter().all(|target| target.error.is_some()) {
        return Ok(VerifyReport { targets, rejected: 0, differences: None });
    }

    // A build may name files that are gone, and no retry brings those back.
    job.source.check_unchanged(storage, progress)?;
    // By the key's hash, so that the rows of one key are all in or all out, and another sample has other rows.
    let (share, seed) = (sampled_share(job, options.sample, storage, resources, progress)?, fastrand::u64(..));
    let limit = (share * u64::MAX as f64) as u64;
    let is_sampled = move |_: usize, key: &[u8]| xxhash_rust::xxh3::xxh3_64_with_seed(key, seed) <= limit;
    let budget = Budget::of(resources, if share < 1.0 { options.reading.preferring_rpc() } else { options.reading });
    let resources = &budget.for_sorting;
    let open = |cluster, number: usize| {
        let families = Comparison::new(job, number).query().families;
        TableReader::open(cluster, &job.tables[number].name, &families, &budget.reading)
    };
    let (sorted, mut opened) = std::thread::scope(|scope| {
        // A snapshot is mostly waiting. A repair takes its own later, since it must see the table under its lock.
        let opening = scope.spawn(|| {
            let ready = clusters.iter().zip(&targets).enumerate().filter(|(_, (_, it))| !repairs && it.error.is_none());
            ready.map(|(at, (&cluster, _))| ((at, 0), open(cluster, 0))).collect::<HashMap<_, _>>()
        });
        let sorted = resources.run(|| {
            let sorted = sort_rows(job, (share < 1.0).then_some(&is_sampled), storage, resources, progress)?;
            sorted.find_all_losers(progress).map(|()| sorted)
        });
        sorted.map(|sorted| (sorted, join(opening)))
    })?;

    let locks = if repairs && options.takes_locks { lock_tables(job, clusters)? } else { Vec::new() };
    let unmatched = Mutex::new(if share < 1.0 { Unmatched::Unknown } else { Unmatched::default() });
    let mut verifier = Verifier::new(job, &sorted, &log, &budget, options, progress);
    (verifier.clusters, verifier.locks, verifier.unmatched) = (clusters, &locks, unmatched);
    // A repaired entry may be replicated, so a repair first learns which rows differ on any cluster.
    let middle = if repairs { 1 } else { job.tables.len() };
    for numbers in [0..middle, middle..job.tables.len()].into_iter().filter(|numbers| !numbers.is_empty()) {
        for (at, (cluster, target)) in
            clusters.iter().zip(&mut targets).enumerate().filter(|(_, (_, it))| it.error.is_none())
        {
            let records = sorted.input_stats.records[numbers.clone()].iter().sum();
            progress.begin(&format!("verifying {}", cluster.name), records, Unit::Rows);
            let check = |number: usize| {
                let reader = opened.remove(&(at, number)).unwrap_or_else(|| open(cluster, number))?;
                let findings = verifier.check(number, reader, None)?;
                let verdict = Findings::verdict([findings], job, number, sorted.input_stats.records[number]);
                verdict.map(|verdict| target.tables.push(verdict))
            };
            target.error = numbers.clone().try_for_each(check).err();
            if target.error.is_some() {
                progress.fail_stage();
                *crate::lock(&verifier.unmatched) = Unmatched::Unknown;
            }
        }
    }
    Ok(VerifyReport { targets, rejected: sorted.input_stats.rejected, differences: log.close()? })
}

/// Of the rows that pass the predicate.
fn sampled_share(
    job: &Job,
    sample: Option<u64>,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<f64> {
    let Some(wanted) = sample else { return Ok(1.0) };
    let mut rows = job.source.rows();
    if job.source.options.filter.is_some() {
        progress.begin("counting", rows, Unit::Rows);
        rows = InputStats::count(job, false, storage, resources, &WithinStage(progress))?.matched;
    }
    Ok(wanted.max(MIN_SAMPLE) as f64 / rows.max(1) as f64)
}

/// In the order in which loads take them.
fn lock_tables<'c>(job: &Job, clusters: &[&'c Cluster]) -> Result<Vec<TableLock<'c>>> {
    let by_id: std::collections::BTreeMap<&str, &Cluster> =
        clusters.iter().map(|cluster| Ok((cluster.id()?, *cluster))).collect::<Result<_>>()?;
    let mut locks = Vec::new();
    for cluster in by_id.into_values() {
        locks.extend(cluster.lock_tables(job.tables.iter().map(|table| &table.name))?);
    }
    Ok(locks)
}
