//! One batch of dates: resumes its receipt, does what is left, and cleans up.

use std::cell::RefCell;
use std::collections::BTreeMap;

use super::precedent::Precedent;
use super::receipt::now;
use super::series::{Series, name_of};
use super::{Attempt, BatchOutcome, ClusterId, ClusterRecord, Receipt, Run, Span, Stage};
use crate::artifact::{Manifest, is_build};
use crate::hbase::Cluster;
use crate::job::{DefaultTimestamp, Job, JobSpec, OnDuplicate, OnNull};
use crate::load::OnExisting;
use crate::resolve::{Change, resolve_for};
use crate::shard::Shards;
use crate::storage::FsPath;
use crate::stored::UnrelatedFiles;
use crate::{Error, Result};

/// Within its scratch directory.
const BUILD: &str = "build";

pub(super) struct DateBatch<'a> {
    pub run: &'a Run<'a>,
    pub series: &'a Series,
    pub span: Option<Span>,
    /// For all its dates.
    pub spec: JobSpec,
    /// Of the run's clusters.
    ids: &'a [ClusterId],
    /// The run's last load, or what was found in its place.
    precedent: &'a RefCell<Option<Precedent>>,
}

/// A batch under way. A cluster that has failed is left out of the later steps.
pub(super) struct BatchState<'a> {
    pub receipt: Receipt,
    pub clusters: Vec<(&'a Cluster<'a>, &'a ClusterId)>,
    pub errors: Vec<Error>,
    /// By cluster name, for each table, from this run's load.
    pub unrelated_files: BTreeMap<String, Vec<UnrelatedFiles>>,
    loaded_on: Vec<String>,
}

impl<'a> BatchState<'a> {
    pub fn fail(&mut self, cluster: &ClusterId, error: Error) {
        self.receipt.record_of(cluster).error = Some(error.to_string());
        self.clusters.retain(|(other, _)| other.name != cluster.name);
        self.errors.push(error);
    }

    pub fn clusters_where(&self, is_wanted: impl Fn(Stage) -> bool) -> Vec<(&'a Cluster<'a>, &'a ClusterId)> {
        self.clusters.iter().copied().filter(|(_, id)| is_wanted(self.receipt.stage_on(id))).collect()
    }
}

impl<'a> DateBatch<'a> {
    pub fn new(
        run: &'a Run<'a>,
        series: &'a Series,
        span: Option<Span>,
        ids: &'a [ClusterId],
        precedent: &'a RefCell<Option<Precedent>>,
    ) -> Self {
        let spec =
            run.dates.zip(span).map_or_else(|| run.spec.clone(), |(dates, span)| dates.spec_over(run.spec, span));
        Self { run, series, span, spec, ids, precedent }
    }

    pub fn run(&self) -> BatchOutcome {
        let (name, receipt_file) = (name_of(self.span), self.series.receipt(self.span));
        let receipt = match self.resume_or_start() {
            Ok(receipt) => receipt,
            Err(error) => {
                let (loaded_on, errors) = (Vec::new(), vec![error]);
                return BatchOutcome { name, receipt_file, receipt: None, was_done: false, loaded_on, errors };
            }
        };
        let was_done = self.is_done(&receipt) && !self.run.again;
        let mut state = BatchState {
            receipt,
            clusters: self.run.clusters.iter().zip(self.ids).collect(),
            errors: Vec::new(),
            unrelated_files: BTreeMap::new(),
            loaded_on: Vec::new(),
        };
        let worked =
            self.drop_clusters(&mut state.receipt).and_then(|()| if was_done { Ok(()) } else { self.work(&mut state) });
        let cleaned = worked.and_then(|()| self.clean_up(&state.receipt));
        state.errors.extend(cleaned.inspect_err(|_| self.run.progress.fail_stage()).err());
        if !was_done && !state.receipt.job.source.files.is_empty() {
            self.precedent.replace(Precedent::of(&receipt_file, &state.receipt));
        }
        let BatchState { receipt, loaded_on, errors, .. } = state;
        BatchOutcome { name, receipt_file, receipt: Some(receipt), was_done, loaded_on, errors }
    }

    fn drop_clusters(&self, receipt: &mut Receipt) -> Result<()> {
        let dropped =
            receipt.clusters.iter_mut().filter(|record| self.run.dropped_clusters.contains(&record.cluster.name));
        let newly = dropped.map(|record| std::mem::replace(&mut record.is_dropped, true)).filter(|was| !was).count();
        if newly > 0 { self.save(receipt) } else { Ok(()) }
    }

    pub fn save(&self, receipt: &Receipt) -> Result<()> {
        receipt.save(&self.series.receipt(self.span))
    }

    pub fn scratch(&self) -> FsPath {
        self.series.scratch(self.span)
    }

    pub fn build_dir(&self) -> FsPath {
        self.run.given_build.clone().unwrap_or_else(|| self.scratch().join(BUILD))
    }

    /// A name beside the receipt that no other attempt has.
    pub fn new_file(&self, what: &str) -> FsPath {
        self.series.beside_receipt(self.span, &format!("{what}-{}.jsonl", jiff::Timestamp::now().as_millisecond()))
    }

    pub fn is_enough(&self, stage: Stage) -> bool {
        stage == Stage::Verified || (stage == Stage::Sampled && self.run.sample.is_some())
    }

    fn is_done(&self, receipt: &Receipt) -> bool {
        self.ids.iter().all(|cluster| self.is_enough(receipt.stage_on(cluster)))
    }

    /// The receipt to go on with, or a new one.
    fn resume_or_start(&self) -> Result<Receipt> {
        let (path, progress) = (self.series.receipt(self.span), self.run.progress);
        let Some(mut receipt) = Receipt::read(&path)? else { return self.start_anew(None) };
        let change = self.note_change(&mut receipt)?;
        let may_overwrite =
            change.is_none() && !self.is_done(&receipt) && self.run.load.on_existing == OnExisting::Overwrite;
        if may_overwrite || self.run.again {
            self.refuse_other_dates()?;
        }
        let layout = Some(self.spec.file_layout());
        match change {
            Some(change) if receipt.has_written() && !self.run.again => Err(change
                .error(&path, &format!("since this was loaded. To load it again, use {}--again", self.range_flags()))),
            Some(change) => {
                progress.warn(&format!("{} has changed, so {} starts anew", change.subject(), name_of(self.span)));
                self.start_anew(Some(receipt))
            }
            None if receipt.file_layout != layout && (self.run.again || !self.is_done(&receipt)) => {
                // The cells are the same, so what has been loaded still counts, as does a build whose job is equal.
                let job = self.resolve(&self.spec.continuing(&receipt.job))?;
                receipt.job = Job { source: receipt.job.source, dates: receipt.job.dates, ..job };
                receipt.file_layout = layout;
                Ok(receipt)
            }
            None => Ok(receipt),
        }
    }

    /// How the export or the job differs from the receipt's. Rows loaded from an export that has since changed are
    /// marked as outdated, so that dropping that export does not make them count again.
    fn note_change(&self, receipt: &mut Receipt) -> Result<Option<Change>> {
        let Run { storage, progress, again, .. } = *self.run;
        let was_outdated = receipt.is_outdated;
        if !was_outdated && !again && self.is_done(receipt) && self.was_export_dropped(receipt)? {
            return self.spec.rule_change_from(&receipt.job, storage);
        }
        let change = self.spec.change_from(&receipt.job, storage, progress)?;
        receipt.is_outdated =
            receipt.has_written() && change.is_some_and(|change| was_outdated || change == Change::Input);
        if receipt.is_outdated != was_outdated {
            self.save(receipt)?;
        }
        Ok(change)
    }

    fn was_export_dropped(&self, receipt: &Receipt) -> Result<bool> {
        let (Run { storage, progress, .. }, now, then) =
            (self.run, self.spec.scan_options()?, &receipt.job.source.options);
        Ok(storage.urls(&now.inputs)? == then.inputs
            && now.filter == then.filter
            && receipt.was_export_dropped(self.span, storage, *progress)?)
    }

    /// `--again` and `overwrite` must not reach dates that the user did not name.
    fn refuse_other_dates(&self) -> Result<()> {
        let Some((dates, span)) = self.run.dates.zip(self.span) else { return Ok(()) };
        if dates.span.first <= span.first && span.last <= dates.span.last {
            return Ok(());
        }
        Err(Error::setting(
            span,
            format!("these dates are one load. To go over all of them, give {}", self.range_flags().trim_end()),
        ))
    }

    /// Those that name this batch, with a space after them; nothing for a single date.
    fn range_flags(&self) -> String {
        let batch = self.run.dates.zip(self.span).filter(|(_, span)| span.first < span.last);
        batch.map_or(String::new(), |(dates, span)| {
            format!("--from {} --to {} ", dates.from.on(span.first), dates.from.on(span.last))
        })
    }

    fn resolve(&self, spec: &JobSpec) -> Result<Job> {
        resolve_for(spec, &Vec::from_iter(self.run.clusters), false, self.run.storage, self.run.progress)
    }

    fn start_anew(&self, earlier: Option<Receipt>) -> Result<Receipt> {
        let earlier = earlier.filter(Receipt::has_written);
        let default_timestamp = earlier
            .as_ref()
            .map_or(DefaultTimestamp::FromData, |earlier| DefaultTimestamp::Above(earlier.job.timestamp.clone()));
        let job = self.resolve(&JobSpec { default_timestamp, ..self.spec.clone() })?;
        let mut precedent = self.precedent.borrow_mut();
        if precedent.is_none() {
            *precedent = Precedent::find(self.run, &job, &self.series.dir, self.ids)?;
        }
        precedent.iter().try_for_each(|precedent| precedent.check(&job, self.run.allows_new_key))?;

        let mut receipt = Receipt::new(job, self.spec.file_layout(), self.series.vars.clone());
        self.discard_work(self.span)?;
        // No load has begun on these, or they would have been this batch.
        for other in self.span.map_or(Ok(Vec::new()), |span| self.series.overlapping(span))? {
            if Some(other) != self.span {
                self.run.progress.warn(&format!("dropping the unfinished work on {other}, which has other dates"));
                self.discard_work(Some(other))?;
                self.series.receipt(Some(other)).remove()?;
            }
        }
        if let Some(mut earlier) = earlier {
            let path = self.series.beside_receipt(self.span, &format!("replaced-{}.json", earlier.job.started_at));
            receipt.replaced = earlier.retire(&path, &self.series.dir)?;
            // The old rows are still there.
            let stage = |old: &ClusterRecord| if old.stage == Stage::Pending { old.stage } else { Stage::Loading };
            let carry_over = |old: ClusterRecord| ClusterRecord {
                stage: stage(&old),
                staged: old.staged,
                is_dropped: old.is_dropped,
                has_extra_rows: old.has_extra_rows,
                extra_times: old.extra_times,
                ..ClusterRecord::pending(old.cluster)
            };
            receipt.clusters = earlier.clusters.into_iter().map(carry_over).collect();
        }
        Ok(receipt)
    }

    pub fn discard_work(&self, span: Option<Span>) -> Result<()> {
        let scratch = self.series.scratch(span);
        let build = scratch.join(BUILD);
        Shards::discard(&build, self.run.storage)?;
        if let Ok(manifest) = Manifest::read(&build) {
            manifest.remove(&build)?;
        } else if is_build(&build)? {
            build.remove()?;
        }
        build.remove_if_empty().and_then(|()| scratch.remove_if_empty())
    }

    fn work(&self, state: &mut BatchState) -> Result<()> {
        self.begin_attempt(&mut state.receipt)?;
        let outcome = self.take_steps(state);
        let error = outcome.as_ref().err().or(state.errors.first()).map(Error::to_string);
        if let Some(attempt) = state.receipt.attempts.last_mut() {
            attempt.error = error;
        }
        outcome.and(self.save(&state.receipt))
    }

    /// Notes in the receipt how this run was started, and on which clusters it has to load.
    fn begin_attempt(&self, receipt: &mut Receipt) -> Result<()> {
        let version = env!("CARGO_PKG_VERSION").into();
        let attempt =
            Attempt { started_at: now(), version, overrides: self.overrides(&receipt.job), ..self.run.attempt.clone() };
        receipt.attempts.push(attempt);
        receipt.accepts_unplaced |= self.run.accepts_unplaced;
        receipt.shares_date |= self.run.shares_date;
        let decides_conflicts = self.run.load.on_existing != OnExisting::Fail;
        for cluster in self.ids {
            let record = receipt.record_of(cluster);
            record.error = None;

            let is_asked = self.run.again && cluster.id.is_some() && record.stage != Stage::Pending;
            if is_asked || (record.stage == Stage::Differs && decides_conflicts) {
                record.reach(Stage::Loading);
            }
        }
        for later in &self.run.later_clusters {
            if !receipt.clusters.iter().any(|record| record.cluster.name == later.name && !record.is_dropped) {
                receipt.record_of(later);
            }
        }
        self.save(receipt)
    }

    fn take_steps(&self, state: &mut BatchState) -> Result<()> {
        for (cluster, id) in state.clusters_where(|stage| self.run.again && !stage.needs_loading()) {
            // It did not answer just now. What was proven there stays, but it has not been asked.
            let silent = || cluster.error("check again", "it did not answer at first. Run again");
            state.fail(id, cluster.id().err().unwrap_or_else(silent));
        }
        self.preflight_clusters(state)?;
        let to_load = state.clusters_where(Stage::needs_loading);
        if !to_load.is_empty() {
            let manifest = self.build(&mut state.receipt)?;
            self.load(&manifest, state)?;
            let loaded = to_load.iter().filter(|(_, id)| !state.receipt.stage_on(id).needs_loading());
            state.loaded_on = loaded.map(|(_, id)| id.name.clone()).collect();
        }
        if self.run.only_loads { Ok(()) } else { self.verify(state) }
    }

    fn overrides(&self, job: &Job) -> Vec<String> {
        let (run, load) = (self.run, &self.run.load);
        let overrides = [
            job.expected.may_be_empty.then(|| "--allow-empty".into()),
            self.spec.table.allow_lossy_key.then(|| "--allow-lossy-key".into()),
            run.allows_new_key.then(|| "--allow-new-key".into()),
            load.allows_unnamed_peers.then(|| "--allow-unnamed-peers".into()),
            run.accepts_unplaced.then(|| "--accept-unplaced".into()),
            run.shares_date.then(|| "--shared-date".into()),
            load.restamps.then(|| "--restamp".into()),
            job.source.options.allow_missing_columns.then(|| "--allow-missing-columns".into()),
            (job.max_rejects > 0).then(|| format!("--max-rejects {}", job.max_rejects)),
            self.spec.table.max_cell_size.map(|size| format!("--max-cell-size {}", size.0)),
            (job.on_duplicate != OnDuplicate::Fail).then(|| format!("--on-duplicate {}", job.on_duplicate)),
            (job.on_null != OnNull::Skip).then(|| format!("--on-null {}", job.on_null)),
            (load.on_existing != OnExisting::Fail).then(|| format!("--on-existing {}", load.on_existing)),
            load.creates_tables.then(|| "--create-table".into()),
            (!load.takes_locks).then(|| "--no-lock".into()),
            load.store_file_limit.max_files.map(|files| format!("--max-files {files}")),
            run.sample.map(|rows| format!("--sample {rows}")),
            run.only_loads.then(|| "--load-only".into()),
            run.again.then(|| "--again".into()),
        ];
        overrides.into_iter().flatten().collect()
    }

    /// Once every cluster has verified, only the receipt and the files beside it stay.
    fn clean_up(&self, receipt: &Receipt) -> Result<()> {
        if !self.is_done(receipt) || !receipt.is_verified() {
            return Ok(());
        }
        let build = self.build_dir();
        if self.run.removes_given_build
            && let Some(manifest) = Manifest::read(&build).ok().filter(|manifest| manifest.job == receipt.job)
        {
            manifest.remove(&build)?;
        }
        self.discard_work(self.span)
    }
}
