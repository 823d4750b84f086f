//! A batch on the clusters: trying them out, loading and verifying.

use serde_json::json;

use super::batch::{Batch, State};
use super::{Run, Stage};
use crate::build::Manifest;
use crate::hbase::Cluster;
use crate::load::{Destination, LoadOptions, load_announcing, remove_staged};
use crate::storage::{Place, is_within};
use crate::verify::{LiveOptions, Repair, TableVerdict, verify_tables};
use crate::{Error, Fault, Result};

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
            let job = &state.receipt.job;
            match self.destination(cluster)?.try_out(job, &self.build_folder(), self.run.load.creates_tables, &probe) {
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
        let receipt = &mut state.receipt;
        let announce = |cluster: &Cluster, staged: Option<&Place>| {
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
            load_announcing(&self.build_folder(), manifest, &destinations, &options, announce, self.run.progress)?;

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
            let Some(mut error) = load.was_written.then(finish).and_then(Result::err).or(load.error) else { continue };
            if let (Error::Damaged { file, .. } | Error::HFile { file, .. }, Fault::Data) = (&error, error.fault())
                && is_within(file, self.scratch())
            {
                self.discard_work(self.span)?;
                let problem = format!("{file} is damaged, so the build was dropped. Run again");
                error = Error::io("load the build", std::io::Error::other(problem));
            }
            state.fail(cluster, error);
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
            // A sample meets only some of the rows that were left out.
            let is_explained =
                |at: usize, table: &TableVerdict| match record.left_out.get(at).copied().unwrap_or_default() {
                    kept if sample.is_some() => table.differences() <= kept.count && (at > 0 || table.missing == 0),
                    kept => table.differences() == 0 || table.differing_keys == kept,
                };
            let Some((_, table)) = place.tables.iter().enumerate().find(|(at, table)| !is_explained(*at, table)) else {
                record.reach(if sample.is_some() { Stage::Sampled } else { Stage::Verified });
                continue;
            };
            record.reach(Stage::Differs);
            let problem = format!(
                "it differs from the source in {} of the rows, such as {}. All are in {}. Mend them with `hfilegen verify --repair`, and run again",
                table.differences(),
                table.first_differences.first().map_or("none", String::as_str),
                options.differences,
            );
            state.fail(cluster, Error::export(format_args!("{} on {}", table.name, cluster.name), problem));
        }
        Ok(())
    }
}
