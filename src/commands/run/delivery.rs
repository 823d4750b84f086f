//! A batch on the clusters: trying them out, loading and verifying.

use serde_json::json;

use super::batch::{BatchState, DateBatch};
use super::{ClusterId, Run, Stage};
use crate::artifact::Manifest;
use crate::hbase::Cluster;
use crate::load::{Announcement, Destination, LoadOptions, load_announcing, remove_staged};
use crate::storage::is_within;
use crate::verify::{LiveOptions, LoadHistory, Repair, verify_tables};
use crate::{Error, Fault, Result};

impl<'a> DateBatch<'a> {
    fn destination<'c>(&self, cluster: &'c Cluster<'c>) -> Result<Destination<'c>> {
        let Run { spec, dates, .. } = *self.run;
        let spec = dates.zip(self.span).map_or_else(|| spec.clone(), |(dates, span)| dates.spec_on(spec, span.first));
        Destination::of(cluster, &spec)
    }

    /// One that does not answer is left for the next run. One that refuses us stops all, before any work.
    pub fn preflight_clusters(&self, state: &mut BatchState) -> Result<()> {
        let probe = format!(".hfilegen-probe-{:016x}", xxhash_rust::xxh3::xxh3_64(self.scratch().path().as_bytes()));
        for (cluster, id) in state.clusters_where(Stage::needs_loading) {
            let job = &state.receipt.job;
            match self.destination(cluster)?.preflight(job, &self.build_dir(), self.run.load.creates_tables, &probe) {
                Err(error) if error.fault() == Fault::Environment && !cluster.has_answered() => state.fail(id, error),
                other => other?,
            }
        }
        Ok(())
    }

    pub fn load(&self, manifest: &Manifest, state: &mut BatchState) -> Result<()> {
        let clusters = state.clusters_where(Stage::needs_loading);
        let destinations = clusters.iter().map(|(cluster, _)| self.destination(cluster)).collect::<Result<Vec<_>>>()?;
        let receipt = &mut state.receipt;
        let keeps_newer = !receipt.replaced.is_empty() && receipt.job.has_default_timestamp && !self.run.load.restamps;
        let announce = |Announcement { cluster, staged, restamps }: Announcement| {
            // Only a copy that is named after the build is the load's own.
            let staged = staged.filter(|staged| staged.name() == manifest.id()).map(ToString::to_string);
            let record = receipt.record_of(&ClusterId::of(cluster));
            record.has_restamped |= restamps;
            if let Some(earlier) = record.staged.as_ref().filter(|earlier| Some(*earlier) != staged.as_ref()) {
                remove_staged(cluster, manifest, earlier)?;
            }
            record.reach(Stage::Loading);
            record.staged = staged;
            self.save(receipt)
        };
        let (backup, is_verified_next) =
            (self.new_file("overwritten"), self.run.sample.is_none() && !self.run.only_loads);
        let options = LoadOptions { backup, keeps_newer, is_verified_next, ..self.run.load.clone() };
        let done = load_announcing(&self.build_dir(), manifest, &destinations, &options, announce, self.run.progress)?;

        for (number, ((cluster, id), mut load)) in clusters.into_iter().zip(done.clusters).enumerate() {
            let unrelated = load.tables.iter_mut().map(|(_, table)| std::mem::take(&mut table.unrelated_files));
            state.unrelated_files.insert(cluster.name.clone(), unrelated.collect());
            let record = state.receipt.record_of(id);
            record.load = json!({ "tables": load.tables_by_name(), "backup": done.backup });
            let finish = || {
                record.staged.iter().try_for_each(|staged| remove_staged(cluster, manifest, staged))?;
                record.note_kept(&load, &self.new_file(&format!("kept{number}")))?;
                record.staged = None;
                record.reach(Stage::Loaded);
                Ok(())
            };
            let Some(mut error) = load.was_written.then(finish).and_then(Result::err).or(load.error) else { continue };
            if let (Error::Damaged { file, .. } | Error::HFile { file, .. }, Fault::Data) = (&error, error.fault())
                && is_within(file, self.scratch())
            {
                self.discard_work(self.span)?;
                let problem = format!("{file} is damaged, so the build was dropped. Run again");
                error = Error::io("load the build", std::io::Error::other(problem));
            }
            state.fail(id, error);
        }
        self.save(&state.receipt)
    }

    pub fn verify(&self, state: &mut BatchState) -> Result<()> {
        let Run { storage, resources, progress, sample, .. } = *self.run;
        let clusters = state.clusters_where(|stage| !stage.needs_loading() && !self.is_enough(stage));
        if clusters.is_empty() {
            return Ok(());
        }
        let (clusters, ids): (Vec<&Cluster>, Vec<&ClusterId>) = clusters.into_iter().unzip();
        let has_extra_rows = |id: &&ClusterId| state.receipt.record_on(id).is_some_and(|record| record.has_extra_rows);
        let options = LiveOptions {
            sample,
            whole_table: sample.is_none() && ids.iter().any(has_extra_rows),
            repair: Repair::Nothing,
            takes_locks: false,
            differences: self.new_file("differences"),
            reading: self.run.load.reading,
            history: LoadHistory {
                unrelated_files: std::mem::take(&mut state.unrelated_files),
                ..state.receipt.history(&self.series.dir, &ids)?
            },
        };
        let resources = resources.spilling_beside(&self.series.dir);
        let found = verify_tables(&state.receipt.job, &clusters, &options, storage, &resources, progress)?;

        for (id, target) in ids.into_iter().zip(found.targets) {
            if let Some(error) = target.error {
                state.fail(id, error);
                continue;
            }
            if let Some(error) = state.receipt.note_check(id, &target, &options, found.differences.as_deref()) {
                state.fail(id, error);
            }
        }
        Ok(())
    }
}
