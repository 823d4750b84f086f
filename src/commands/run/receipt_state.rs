//! A `verify` in tasks and its receipt. Hours may pass between their snapshots and their join, so they prove a load
//! only if the receipt has stayed as it was.

use serde::{Deserialize, Serialize};

use super::series::{Series, receipt_in};
use super::{ClusterId, Receipt, Recheck, Span, Stage};
use crate::job::Job;
use crate::storage::Storage;
use crate::verify::{LiveOptions, LoadHistory, VerifyReport};
use crate::{Error, Result};

#[derive(Serialize, Deserialize)]
pub(crate) struct ReceiptState {
    dir: String,
    span: Option<String>,
    /// Of its job.
    started_at: i64,
    clusters: Vec<ClusterId>,
    /// Of the receipt, if the tasks check all that `run` would.
    digest: Option<String>,
}

/// What a receipt says once it has been told.
#[derive(Serialize, Deserialize)]
pub struct NotedReceipt {
    pub file: String,
    /// By the name of each cluster that was verified.
    pub stages: Vec<(String, Stage)>,
}

/// A `run` that finds nothing to load only adds an attempt.
fn digest_of(receipt: &Receipt) -> String {
    let mut json = serde_json::json!(receipt);
    json["attempts"].take();
    format!("{:032x}", xxhash_rust::xxh3::xxh3_128(json.to_string().as_bytes()))
}

impl Recheck {
    /// Whether a difference stands that only a scan of the whole table shows.
    pub(crate) fn needs_whole_table(&self) -> bool {
        self.clusters.iter().filter_map(|cluster| self.receipt.record_on(cluster)).any(|record| record.has_extra_rows)
    }

    /// The receipt's job, if a check of `job` by `history` is all that `run` would make.
    pub(crate) fn proven_by(&self, job: &Job, history: &LoadHistory) -> Result<Option<&Job>> {
        let has_same_export = job.source.files == self.receipt.job.source.files;
        let is_as_strict = history.is_shared == self.history()?.is_shared;
        Ok((self.is_whole && has_same_export && is_as_strict).then_some(&self.receipt.job))
    }

    pub(crate) fn state(&self, is_proof: bool) -> ReceiptState {
        ReceiptState {
            dir: self.series.dir.to_string(),
            span: self.span.map(|span| span.to_string()),
            started_at: self.receipt.job.started_at,
            clusters: self.clusters.clone(),
            digest: is_proof.then(|| digest_of(&self.receipt)),
        }
    }
}

impl ReceiptState {
    /// Differences always take "verified" back, as those of any `verify` do.
    pub fn note(
        &self,
        job: &Job,
        report: &VerifyReport,
        options: &LiveOptions,
        storage: &Storage,
    ) -> Result<NotedReceipt> {
        let (dir, span) = (storage.path(&self.dir)?, self.span.as_deref().and_then(Span::parse));
        let file = receipt_in(&dir, span);
        let missing = || Error::setting(&file, "the receipt is not there. Join on the machine that has it");
        let read = || Receipt::read(&file)?.ok_or_else(missing);
        let receipt = read()?;
        let (series, clusters) = (Series { dir, vars: receipt.vars.clone() }, self.clusters.clone());
        let locks = series.lock(span)?;
        let mut receipt = read()?;
        if self.digest == Some(digest_of(&receipt)) {
            for (cluster, target) in clusters.iter().zip(&report.targets) {
                if !receipt.stage_on(cluster).needs_loading() {
                    // The report has the differences that this error would repeat.
                    let error = receipt.note_check(cluster, target, options, report.differences.as_deref());
                    receipt.record_of(cluster).error = error.map(|error| error.to_string());
                }
            }
            receipt.save(&file)?;
        } else if receipt.job.started_at == self.started_at {
            drop(locks);
            Recheck { series, span, receipt, is_whole: false, clusters }.note(job, report, options)?;
        }
        let receipt = read()?;
        let stages = self.clusters.iter().map(|cluster| (cluster.name.clone(), receipt.stage_on(cluster))).collect();
        Ok(NotedReceipt { file: file.to_string(), stages })
    }
}
