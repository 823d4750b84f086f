//! A batch on the clusters: trying them out, loading and verifying.

use std::sync::Mutex;

use serde_json::json;

use super::batch::{Batch, State};
use super::{Run, Stage};
use crate::build::Manifest;
use crate::hbase::Cluster;
use crate::load::{Destination, LoadOptions, load_announcing, remove_staged};
use crate::verify::{LiveOptions, Repair, TableVerdict, verify_tables};
use crate::{Error, Fault, Result, lock};

impl<'a> Batch<'a> {
    fn destination<'c>(&self, cluster: &'c Cluster<'c>) -> Result<Destination<'c>> {
        let Run { spec, dates, .. } = *self.run;
        let spec = dates.zip(self.span).map_or_else(|| spec.clone(), |(dates, span)| dates.spec_on(spec, span.first));
        Destination::of(cluster, &spec)
    }

    /// One that does not answer is left for the next run. One that refuses us stops all, before any work.
    pub fn try_out_clusters(&self, state: &mut State) -> Result<()> {
        let probe = format!(".hfilegen-probe-{:016x}", xxhash_rust::xxh3::xxh3_64(self.scratch().path().as_bytes()));
        for cluster in state.clusters_where(Stage::needs_loading) {
            let tables = &state.receipt.job.tables;
            match self.destination(cluster)?.try_out(tables, &self.build_folder(), self.run.load.creates_tables, &probe)
            {
                Err(error) if error.fault() == Fault::Environment && !cluster.has_answered() => {
                    state.fail(cluster, error)
                }
                other => other?,
            }
        }
        Ok(())
    }

    pub fn load(&self, manifest: &Manifest, state: &mut State) -> Result<()> {
        let clusters = state.clusters_where(Stage::needs_loading);
        let destinations = clusters.iter().map(|cluster| self.destination(cluster)).collect::<Result<Vec<_>>>()?;
        let receipt = Mutex::new(&mut state.receipt);
        let announce = |cluster: &Cluster, staged: Option<&crate::storage::Place>| {
            let receipt = &mut **lock(&receipt);
            // Only a copy that is named after the build is the load's own.
            let staged = staged.filter(|staged| staged.name() == manifest.id()).map(ToString::to_string);
            let record = receipt.record_of(cluster);
            if let Some(earlier) = record.staged.as_ref().filter(|earlier| Some(*earlier) != staged.as_ref()) {
                remove_staged(cluster, manifest, earlier)?;
            }
            record.reach(Stage::Loading);
            record.staged = staged;
            self.save(receipt)
        };
        let options = LoadOptions { backup: self.new_file("overwritten"), ..self.run.load.clone() };
        let done =
            load_announcing(&self.build_folder(), manifest, &destinations, &options, &announce, self.run.progress)?;

        for (cluster, load) in clusters.into_iter().zip(done.clusters) {
            let record = state.receipt.record_of(cluster);
            record.load = json!({ "tables": load.tables_by_name(), "backup": done.backup });
            let finish = || {
                record.staged.iter().try_for_each(|staged| remove_staged(cluster, manifest, staged))?;
                record.left_out = load.tables.iter().map(|(_, table)| table.left_out).collect();
                record.staged = None;
                record.reach(Stage::Loaded);
                Ok(())
            };
            if let Some(error) = load.was_written.then(finish).and_then(Result::err).or(load.error) {
                // The next run then builds it again.
                if matches!(&error, Error::Damaged { file, .. } | Error::HFile { file, .. } if self.holds(file)) {
                    self.discard_work(self.span)?;
                }
                state.fail(cluster, error);
            }
        }
        self.save(&state.receipt)
    }

    pub fn verify(&self, state: &mut State) -> Result<()> {
        let Run { storage, resources, progress, sample, .. } = *self.run;
        let clusters = state.clusters_where(|stage| !stage.needs_loading() && !self.is_enough(stage));
        if clusters.is_empty() {
            return Ok(());
        }
        let options = LiveOptions {
            sample,
            whole_table: false,
            repair: Repair::Nothing,
            differences: self.new_file("differences"),
        };
        let resources = resources.spilling_beside(&self.series.folder);
        let found = verify_tables(&state.receipt.job, &clusters, &options, storage, &resources, progress)?;

        for (cluster, place) in clusters.into_iter().zip(found.places) {
            if let Some(error) = place.error {
                state.fail(cluster, error);
                continue;
            }
            let record = state.receipt.record_of(cluster);
            record.verify =
                json!({ "tables": place.tables, "sampled": sample.is_some(), "differences": found.differences });
            // Each row that was left out is a difference, so with as many of both there is no other.
            let is_explained = |(table, &left_out): (&TableVerdict, &u64)| {
                table.differences() == left_out || (sample.is_some() && table.differences() < left_out)
            };
            let left_out = record.left_out.iter().chain(std::iter::repeat(&0));
            let Some((table, _)) = place.tables.iter().zip(left_out).find(|&pair| !is_explained(pair)) else {
                record.reach(if sample.is_some() { Stage::Sampled } else { Stage::Verified });
                continue;
            };
            record.reach(Stage::Differs);
            let problem = format!(
                "{} rows differ from the source, such as {}. All are in {}. Mend them with `hfilegen verify --repair`, and run again",
                table.differences(),
                table.first_differences.first().map_or("none", String::as_str),
                options.differences,
            );
            state.fail(cluster, Error::export(format_args!("{} on {}", table.name, cluster.name), problem));
        }
        Ok(())
    }
}
