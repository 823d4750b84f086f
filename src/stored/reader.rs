//! The choice between a table's files and its region servers, and the change from the first to the second.

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hfilegen_base::word_enum;

use super::StoredRows;
use crate::hbase::{
    Cluster, FileId, FileUse, Query, ReadLimits, Refusal, Snapshot, SnapshotRows, StoredRow, TableClient,
};
use crate::job::TableName;
use crate::regions::KeyRange;
use crate::size::MIB;
use crate::{Error, Fault, Result, lock};

/// Below this a region's files are read in pieces too small to be cheap; above the other, larger ones gain nothing.
const MIN_MEMORY_PER_REGION: usize = 8 * MIB;
const MAX_MEMORY_PER_REGION: usize = 64 * MIB;

word_enum! {
    /// Where a table's rows are to be read from.
    Read, "way to read" {
        /// The files if they can be read and can tell, and otherwise the region servers.
        Auto = "auto",
        Files = "files",
        Rpc = "rpc",
    }
}

word_enum! {
    /// Where a table's rows were read from.
    ReadFrom, "way to read" { Files = "files", Rpc = "rpc" }
}

#[derive(Clone, Copy, Debug)]
pub struct ReadOptions {
    pub read: Read,
    /// For the reads of all regions together.
    pub memory: usize,
    pub threads: usize,
    /// Bytes a second from the files.
    pub max_bandwidth: Option<u64>,
}

impl ReadOptions {
    /// For the options of a step that is handed its readers.
    pub(crate) const FILES: Self = Self { read: Read::Files, memory: 0, threads: 1, max_bandwidth: None };

    /// For a read of so few rows that a snapshot would cost the cluster more.
    pub fn preferring_rpc(self) -> Self {
        Self { read: if self.read == Read::Auto { Read::Rpc } else { self.read }, ..self }
    }
}

/// The store files of a table in which a check has met none of a build's keys. No file ever changes, so a later
/// lookup of the same keys need not read them again.
pub(crate) type UnrelatedFiles = HashSet<FileId>;

/// Says which of a snapshot's files to read.
pub(crate) type FileFilter<'a> = &'a (dyn Fn(&FileId) -> bool + Sync);

/// One table on one cluster, for any number of threads.
pub(crate) struct TableReader<'c> {
    client: TableClient<'c>,
    snapshot: Option<Snapshot<'c>>,
    limits: ReadLimits,
    options: ReadOptions,
    /// Whether the files have turned out not to serve, so that the region servers answer from now on.
    has_given_up: AtomicBool,
}

impl<'c> TableReader<'c> {
    /// For reading these families, or with none, all. A snapshot that it takes is deleted with it.
    pub fn open(
        cluster: &'c Cluster<'c>,
        table: &TableName,
        families: &[String],
        options: &ReadOptions,
    ) -> Result<Self> {
        let mut reader = Self::new(cluster.table(table), None, *options);
        // A disabled table has files, but serves no row.
        reader.client.regions()?;
        if options.read != Read::Rpc {
            match cluster.take_snapshot(table, families) {
                Ok(snapshot) => reader.snapshot = Some(snapshot),
                Err(error) => reader.give_up(error)?,
            }
        }
        Ok(reader)
    }

    /// Of a snapshot that exists, and stays.
    pub fn of_snapshot(cluster: &'c Cluster<'c>, name: &str, options: &ReadOptions) -> Result<Self> {
        if options.read == Read::Rpc {
            return Err(Error::setting("--read", "a snapshot can be read only from its files"));
        }
        Ok(Self::reading(cluster, cluster.open_snapshot(name)?, options))
    }

    /// It never goes over to the region servers.
    pub fn reading(cluster: &'c Cluster<'c>, snapshot: Snapshot<'c>, options: &ReadOptions) -> Self {
        Self::new(cluster.table(&snapshot.table), Some(snapshot), ReadOptions { read: Read::Files, ..*options })
    }

    fn new(client: TableClient<'c>, snapshot: Option<Snapshot<'c>>, options: ReadOptions) -> Self {
        let limits = ReadLimits::new(options.max_bandwidth);
        Self { client, snapshot, limits, options, has_given_up: AtomicBool::new(false) }
    }

    /// Goes over to the region servers after `error`, or fails with it. A damaged file is a finding, and always fails.
    fn give_up(&self, error: Error) -> Result<()> {
        let is_final = error.fault() == Fault::Data
            || matches!(error, Error::Interrupted)
            || error.refusal() == Some(Refusal::NoTable);
        if is_final || self.options.read == Read::Files {
            return Err(error);
        }
        self.has_given_up.store(true, Relaxed);
        let message =
            format!("asking the region servers, which costs them far more than reading the table's files: {error}");
        self.client.cluster.warn_once(&format!("files of {}", self.client.name), &message);
        Ok(())
    }

    fn snapshot(&self) -> Option<&Snapshot<'c>> {
        self.snapshot.as_ref().filter(|_| !self.has_given_up.load(Relaxed))
    }

    /// The region servers, if they have answered any read so far.
    pub fn source(&self) -> ReadFrom {
        if self.snapshot().is_some() { ReadFrom::Files } else { ReadFrom::Rpc }
    }

    pub fn table(&self) -> &TableName {
        &self.client.name
    }

    /// The table's families, if it is read from files.
    pub fn snapshot_families(&self) -> Option<Vec<String>> {
        self.snapshot().map(|snapshot| snapshot.descriptor.family_names().collect())
    }

    /// The live table, for writing and for what must be known as of now.
    pub fn client(&self) -> &TableClient<'c> {
        &self.client
    }

    /// One thread waits for HDFS while another decodes.
    fn regions_at_once(&self) -> usize {
        let per_region = self.snapshot.as_ref().map_or(0, Snapshot::min_memory).max(MIN_MEMORY_PER_REGION);
        (2 * self.options.threads).min(self.options.memory / per_region).max(1)
    }

    /// In the order in which to read them, and how many to read at once.
    pub fn regions(&self) -> Result<(Vec<KeyRange>, usize)> {
        if let Some(snapshot) = self.snapshot() {
            return Ok((snapshot.regions().cloned().collect(), self.regions_at_once()));
        }
        let (regions, width) = self.client.regions_across_servers()?;
        Ok((regions.into_iter().map(|region| region.range).collect(), width))
    }

    /// For one thread, and best for one region at a time.
    pub fn rows(&self) -> Box<dyn StoredRows + '_> {
        self.rows_in(&|_| true)
    }

    /// As [`rows`](Self::rows), but from only some of the files. A region server would read them all.
    pub fn rows_in<'s>(&'s self, is_read: FileFilter<'s>) -> Box<dyn StoredRows + 's> {
        let memory = (self.options.memory / self.regions_at_once()).min(MAX_MEMORY_PER_REGION);
        let files = self.snapshot().map(|snapshot| Mutex::new(snapshot.rows(memory, &self.limits, is_read)));
        Box::new(ReaderRows { reader: self, files })
    }
}

struct ReaderRows<'r> {
    reader: &'r TableReader<'r>,
    files: Option<Mutex<SnapshotRows<'r>>>,
}

impl<'r> ReaderRows<'r> {
    fn files(&self) -> Option<&Mutex<SnapshotRows<'r>>> {
        self.files.as_ref().filter(|_| self.reader.source() == ReadFrom::Files)
    }

    /// `None` if the region servers are to answer.
    fn try_files<T>(&self, read: impl FnOnce(&mut SnapshotRows<'r>) -> Result<T>) -> Result<Option<T>> {
        self.files()
            .map(|files| read(&mut lock(files)))
            .transpose()
            .or_else(|error| self.reader.give_up(error).map(|()| None))
    }
}

impl StoredRows for ReaderRows<'_> {
    fn label(&self) -> String {
        self.reader.client.label()
    }

    fn get(&self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>> {
        self.try_files(|files| files.get(keys, query))?.map_or_else(|| self.reader.client.get(keys, query), Ok)
    }

    fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        self.try_files(|files| files.scan(range, query, limit))?
            .map_or_else(|| self.reader.client.scan(range, query, limit), Ok)
    }

    fn is_empty(&self, range: &KeyRange, query: &Query) -> Result<bool> {
        self.try_files(|files| files.has_no_file_in(range, query))?
            .map_or_else(|| self.reader.client.is_empty(range, query), Ok)
    }

    fn gets_are_cheapest(&self) -> bool {
        self.files().is_some()
    }

    fn take_file_uses(&self) -> Option<Vec<FileUse>> {
        self.files().map(|files| lock(files).take_file_uses())
    }
}
