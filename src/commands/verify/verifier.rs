//! What the checks of all tables share, in one process or in a task: the memory's division, and the sorted source.

use std::sync::Mutex;

use super::LiveOptions;
use super::table_check::{Findings, TableCheck, Unmatched};
use super::tally::Recorder;
use crate::build::{Resources, SortedRows};
use crate::hbase::{Cluster, REPLY_BYTES, TableLock};
use crate::job::Job;
use crate::regions::KeyRange;
use crate::size::MIB;
use crate::storage::JsonLines;
use crate::stored::{Read, ReadOptions, TableReader};
use crate::{Progress, Result};

/// Each region that is being read holds a window of the sorted source, and replies.
const MEMORY_PER_REGION: usize = 64 * MIB;

pub(crate) struct Budget {
    regions_at_once: usize,
    reply_bytes: usize,
    pub reading: ReadOptions,
    pub for_sorting: Resources,
}

impl Budget {
    /// The servers' replies, and the rows made of them, need room beside the sorted source.
    pub fn of(resources: &Resources, reading: ReadOptions) -> Self {
        let regions_at_once = (resources.memory / MEMORY_PER_REGION).clamp(8, 32);
        let for_replies = (resources.memory / 4).min(regions_at_once * 4 * REPLY_BYTES);
        let for_files =
            if reading.read == Read::Rpc { 0 } else { (resources.memory / 8).min(resources.threads * 64 * MIB) };
        Self {
            regions_at_once,
            reply_bytes: for_replies / regions_at_once / 4,
            reading: ReadOptions { memory: for_files, threads: resources.threads, ..reading },
            for_sorting: Resources { memory: resources.memory - for_replies - for_files, ..resources.clone() },
        }
    }
}

pub(crate) struct Verifier<'a> {
    job: &'a Job,
    sorted: &'a SortedRows<'a>,
    log: &'a JsonLines,
    budget: &'a Budget,
    options: &'a LiveOptions,
    progress: &'a dyn Progress,
    /// These three are for a repair.
    pub(super) clusters: &'a [&'a Cluster<'a>],
    pub(super) locks: &'a [TableLock<'a>],
    pub(super) unmatched: Mutex<Unmatched>,
}

impl<'a> Verifier<'a> {
    pub fn new(
        job: &'a Job,
        sorted: &'a SortedRows<'a>,
        log: &'a JsonLines,
        budget: &'a Budget,
        options: &'a LiveOptions,
        progress: &'a dyn Progress,
    ) -> Self {
        Self { job, sorted, log, budget, options, progress, clusters: &[], locks: &[], unmatched: Mutex::default() }
    }

    /// Of these regions of the table that `reader` reads, or else of all.
    pub fn check(&self, number: usize, reader: TableReader<'a>, regions: Option<Vec<KeyRange>>) -> Result<Findings> {
        let Self { job, options, .. } = *self;
        let ((all, width), cluster) = (reader.regions()?, &reader.client().cluster.name);
        let check = TableCheck {
            job,
            number,
            sorted: self.sorted,
            on_all_clusters: self.clusters.iter().map(|cluster| cluster.table(&job.tables[number].name)).collect(),
            recorder: Recorder::new(job, number, cluster, self.log),
            kept: options.history.kept.get(cluster).and_then(|tables| tables.get(number)),
            unrelated_files: options.history.unrelated_files.get(cluster).and_then(|tables| tables.get(number)),
            unmatched: &self.unmatched,
            locks: self.locks,
            regions_at_once: self.budget.regions_at_once,
            reply_bytes: self.budget.reply_bytes,
            options,
            progress: self.progress,
            reader,
        };
        check.run(&regions.unwrap_or(all), width)
    }
}
