//! The last load into a table, which the next one must not contradict: the same row would get a second key.

use super::series::{dirs_of, receipt_in, spans_in};
use super::{ClusterId, Receipt, Run};
use crate::job::Job;
use crate::storage::FsPath;
use crate::{Error, Result};

pub(super) struct Precedent {
    receipt_file: FsPath,
    job: Job,
}

impl Precedent {
    pub fn of(receipt_file: &FsPath, receipt: &Receipt) -> Option<Self> {
        receipt.has_written().then(|| Self { receipt_file: receipt_file.clone(), job: receipt.job.clone() })
    }

    /// The latest in the series' own `dir`, or else in any of the table's, on any of `clusters`.
    pub fn find(run: &Run, job: &Job, dir: &FsPath, clusters: &[ClusterId]) -> Result<Option<Self>> {
        let latest_in = |dirs: &[FsPath]| {
            let mut latest: Option<Self> = None;
            for dir in dirs {
                for path in spans_in(dir)?.into_iter().map(|span| receipt_in(dir, span)) {
                    let is_relevant = |receipt: &Receipt| {
                        clusters.iter().any(|cluster| receipt.record_on(cluster).is_some())
                            && !receipt.job.source.files.is_empty()
                            && latest.as_ref().is_none_or(|latest| latest.job.started_at < receipt.job.started_at)
                    };
                    let receipt = Receipt::read(&path)?.filter(is_relevant);
                    latest = receipt.and_then(|receipt| Self::of(&path, &receipt)).or(latest);
                }
            }
            Ok(latest)
        };
        match latest_in(std::slice::from_ref(dir))? {
            None => latest_in(&dirs_of(run.work, Some(&job.tables[0].name))?),
            own => Ok(own),
        }
    }

    pub fn check(&self, job: &Job, allows_new_key: bool) -> Result<()> {
        let earlier = &self.receipt_file;
        for table in job.tables.iter().filter(|_| !allows_new_key) {
            if let Some(old) = self.job.tables.iter().find(|old| old.name == table.name && old.rowkey != table.rowkey) {
                let problem = format!(
                    "{} was last loaded with the key {} (see {earlier}), and this job has {}. \
                    The application finds rows under one of them only. If the change is meant, use --allow-new-key",
                    table.name, old.rowkey, table.rowkey
                );
                return Err(Error::setting("--rowkey", problem));
            }
        }
        let Some((name, now, then)) = job.undeclared_type_change(&self.job) else { return Ok(()) };
        let problem = format!(
            "`{name}` is {now} here and was {then} in the last load (see {earlier}), which gives other keys or cells. \
            Declare the type that the table is to have: --type '{name}={then}' or --type '{name}={now}'"
        );
        Err(Error::setting("--type", problem))
    }
}
