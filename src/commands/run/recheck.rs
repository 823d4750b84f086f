//! A later `verify` of dates that have a receipt: it is told what the load kept, and its findings go into the receipt.

use serde_json::json;

use super::series::{Series, dirs_of, receipt_in, spans_in};
use super::{ClusterId, ClusterRecord, Receipt, Span, Stage};
use crate::hbase::Cluster;
use crate::job::{Job, JobSpec};
use crate::storage::{FsPath, Storage};
use crate::verify::{LiveOptions, LoadHistory, TableVerdict, Verified, VerifyReport};
use crate::{Error, Result};

pub struct Recheck {
    pub(super) series: Series,
    pub(super) span: Option<Span>,
    pub(super) receipt: Receipt,
    /// Whether the check is of all the receipt's dates.
    pub(super) is_whole: bool,
    pub(super) clusters: Vec<ClusterId>,
}

impl Recheck {
    /// `None` if no run in `work` has loaded `job`'s rows by its rules. `spec` is what `job` was resolved from, if anything.
    pub fn find(
        job: &Job,
        spec: Option<&JobSpec>,
        work: &FsPath,
        clusters: &[Cluster],
        storage: &Storage,
    ) -> Result<Option<Self>> {
        let has_date = |span: &Option<Span>| {
            job.dates.first().is_none_or(|day| span.is_some_and(|span| span.overlaps(Span::of(day.date))))
        };
        for dir in dirs_of(work, Some(&job.tables[0].name))? {
            for span in spans_in(&dir)?.into_iter().filter(has_date) {
                let Some(receipt) = Receipt::read(&receipt_in(&dir, span))?.filter(Receipt::has_written) else {
                    continue;
                };
                let is_whole = Job { timestamp: receipt.job.timestamp.clone(), ..job.clone() }.cell_rules()
                    == receipt.job.cell_rules();
                let in_batch = spec.filter(|spec| {
                    !job.dates.is_empty()
                        && span.is_some_and(|span| span.first < span.last)
                        && receipt.has_vars_of(spec)
                });
                if is_whole || in_batch.map(|spec| receipt.change_in(spec, span, storage)).transpose()? == Some(None) {
                    let (series, clusters) =
                        (Series { dir, vars: receipt.vars.clone() }, clusters.iter().map(ClusterId::of).collect());
                    return Ok(Some(Self { series, span, receipt, is_whole, clusters }));
                }
            }
        }
        Ok(None)
    }

    pub fn history(&self) -> Result<LoadHistory> {
        let mut history = self.receipt.history(&self.series.dir, &Vec::from_iter(&self.clusters))?;
        // The batch's other dates would pass for leftovers.
        history.earlier.retain(|_| self.is_whole);
        Ok(history)
    }

    /// Takes "verified" back wherever differences stand, and then gives the receipt's place. It never grants it.
    pub fn note(&self, job: &Job, report: &VerifyReport, options: &LiveOptions) -> Result<Option<FsPath>> {
        let tables = || report.targets.iter().flat_map(|target| &target.tables);
        if tables().all(|table| table.differences() == 0 && table.repaired == 0) {
            return Ok(None);
        }
        let (_locks, file) = (self.series.lock(self.span)?, self.series.receipt(self.span));
        let is_same = |now: &Receipt| now.job.started_at == self.receipt.job.started_at;
        let Some(mut receipt) = Receipt::read(&file)?.filter(is_same) else { return Ok(None) };
        if tables().any(|table| table.repaired > 0) {
            receipt.other_times.extend(job.timestamp.values().into_iter().map(|millis| millis..millis + 1));
        }
        let mut is_marked = false;
        for (cluster, target) in self.clusters.iter().zip(&report.targets) {
            let Some(record) = receipt.clusters.iter_mut().find(|record| record.cluster.is(cluster)) else { continue };
            record.has_restamped |= target.tables.iter().any(|table| table.cells_restamped > 0);
            if !record.stage.needs_loading() && target.tables.iter().any(|table| table.differences() > 0) {
                record.error = record
                    .note_differences(target, options, report.differences.as_deref())
                    .map(|error| error.to_string());
                is_marked = true;
            }
        }
        receipt.save(&file).map(|()| is_marked.then_some(file))
    }
}

impl Receipt {
    /// Keeps the report of a check of all its dates on one cluster. Gives what keeps that cluster from its next stage.
    pub(super) fn note_check(
        &mut self,
        cluster: &ClusterId,
        target: &Verified,
        options: &LiveOptions,
        file: Option<&str>,
    ) -> Option<Error> {
        if options.sample.is_none() {
            let digest = |table: &TableVerdict| (table.name.to_string(), table.key_digest.clone());
            self.key_digests = target.tables.iter().map(digest).collect();
        }
        let record = self.record_of(cluster);
        if let Some(error) = record.note_differences(target, options, file) {
            return Some(error);
        }
        if options.sample.is_none() {
            (record.has_extra_rows, record.extra_times) = Default::default();
            record.reach(Stage::Verified);
        } else if record.stage == Stage::Loaded {
            record.reach(Stage::Sampled);
        } else {
            let problem = "a check has found differences, and a sample cannot show that they are gone. Run without it";
            return Some(Error::export(format_args!("--sample on {}", cluster.name), problem));
        }
        None
    }
}

impl ClusterRecord {
    /// Keeps a check's report. If it found differences, the stage says so, and so does the error that this gives.
    pub(super) fn note_differences(
        &mut self,
        target: &Verified,
        options: &LiveOptions,
        file: Option<&str>,
    ) -> Option<Error> {
        self.verify = json!({ "tables": target.tables, "sampled": options.sample.is_some(), "differences": file });
        for times in target.tables.iter().filter_map(|table| table.extra_times.clone()) {
            self.has_extra_rows |= options.whole_table;
            self.extra_times.extend((!options.whole_table && !self.extra_times.contains(&times)).then_some(times));
        }
        let left = |table: &TableVerdict| table.leftovers + table.possible_leftovers;
        let differing = || target.tables.iter().filter(|table| table.differences() > 0);
        let table = differing().find(|table| table.differences() > left(table)).or(differing().next())?;
        let (rows, file) = (table.differences(), file.unwrap_or_default());
        let first = table.first_differences.first().map_or("none", String::as_str);
        let problem = if table.extra == Some(rows) {
            self.reach(Stage::Differs);
            format!(
                "it holds rows of this date, or index entries, that the source does not have: {rows}, such as {first}. \
                All are in {file}. Delete them, and run again; if another job loads this date too, add --shared-date"
            )
        } else if rows > left(table) {
            self.reach(Stage::Differs);
            format!(
                "it differs from the source in {rows} of the rows, such as {first}. All are in {file}. If the application \
                changed them, run again with --on-existing keep; if they were lost, with --again; or use `hfilegen verify --repair`"
            )
        } else if table.possible_leftovers > 0 {
            self.reach(Stage::Leftovers);
            format!(
                "rows with the earlier load's timestamp are not in the source: {rows}, such as {first}. \
                All are in {file}. A possible leftover may be another date's or another job's row: delete only those that \
                are this one's, and run again, with --accept-unplaced if any stay"
            )
        } else {
            self.reach(Stage::Leftovers);
            format!(
                "rows are left from the earlier load that the source no longer has: {rows}, such as {first}. \
                All are in {file}. Delete them, and run again"
            )
        };
        Some(Error::export(format_args!("{} on {}", table.name, target.name), problem))
    }
}
