//! What a table was last loaded with, which its receipts still tell when the exports are gone.

use super::Receipt;
use super::series::{dirs_of, receipt_in, spans_in};
use crate::Result;
use crate::job::{Job, TableName};
use crate::storage::FsPath;

/// The job of the last date that had rows, and its receipt. Of several series, the one that ran last counts.
pub(crate) fn last_job_for(table: &TableName, work: &FsPath) -> Result<Option<(Job, FsPath)>> {
    let mut found = Vec::new();
    for dir in dirs_of(work, Some(table))? {
        for path in spans_in(&dir)?.into_iter().rev().map(|span| receipt_in(&dir, span)) {
            let has_loaded = |receipt: &Receipt| receipt.has_written() && !receipt.job.source.files.is_empty();
            if let Some(receipt) = Receipt::read(&path)?.filter(has_loaded) {
                found.push((receipt.job, path));
                break;
            }
        }
    }
    Ok(found.into_iter().max_by_key(|(job, _)| job.started_at))
}
