//! What went into a sort: counted for a share of the export, and added up over all shares.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Resources, Totals, open_reader};
use crate::job::Job;
use crate::mapping::Mapping;
use crate::source::{Batch, Sampling};
use crate::storage::Storage;
use crate::{Error, Progress, Result, lock};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct InputStats {
    pub read: u64,
    /// Those that pass the predicate.
    pub matched: u64,
    pub rejected: u64,
    /// For each table.
    pub records: Vec<u64>,
    pub totals: Totals,
}

impl InputStats {
    pub fn new(job: &Job, mapping: &Mapping) -> Self {
        let totals = Totals::new(job, &mapping.columns);
        Self { read: 0, matched: 0, rejected: 0, records: vec![0; job.tables.len()], totals }
    }

    /// Of the whole export. Unless it `finds_rejects`, it reads only the columns that are summed or in the predicate.
    pub fn count(
        job: &Job,
        finds_rejects: bool,
        storage: &Storage,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mapping = Mapping::new(job)?;
        let empty = Self::new(job, &mapping);
        let mapped = mapping.columns.iter().copied().filter(|_| finds_rejects);
        let (reader, _) = open_reader(job, empty.totals.columns().chain(mapped), Sampling::All, storage, resources)?;
        let all = std::sync::Mutex::new(empty.clone());
        let add = |batch: &Batch| {
            let mut part = empty.clone();
            part.add(batch);
            if finds_rejects {
                part.rejected = part.matched - mapping.map(batch).tables[0].rows.len() as u64;
            }
            lock(&all).merge(&part);
            progress.advance(batch.len as u64);
            Ok(true)
        };
        resources.run(|| reader.for_each(progress, add))?;
        Ok(lock(&all).clone())
    }

    /// Gives how many of the batch's rows pass the predicate.
    pub fn add(&mut self, batch: &Batch) -> usize {
        let matched = (0..batch.len).filter(|&row| batch.is_match(row)).count();
        self.read += batch.len as u64;
        self.matched += matched as u64;
        self.totals.add(batch);
        matched
    }

    pub fn merge(&mut self, other: &Self) {
        self.read += other.read;
        self.matched += other.matched;
        self.rejected += other.rejected;
        self.records.iter_mut().zip(&other.records).for_each(|(sum, count)| *sum += count);
        self.totals.merge(&other.totals);
    }

    /// The sums by name, once this is all of the export, and as the job expects it.
    pub fn checked_totals(&self, job: &Job) -> Result<BTreeMap<String, String>> {
        let (listed, Self { read, rejected, .. }) = (job.source.rows(), self);
        let problem = if *read != listed {
            format!("its footers count {listed} rows, and {read} were read. This is a bug in hfilegen")
        } else if *rejected > job.max_rejects {
            format!("it has {rejected} bad rows, more than the {} that --max-rejects allows", job.max_rejects)
        } else {
            return self.totals.checked(job, self.matched);
        };
        Err(Error::export(job.source.options.inputs.join(", "), problem))
    }
}
