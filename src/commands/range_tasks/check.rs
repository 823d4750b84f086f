//! The check of a build's keys, in one wave.

use serde::{Deserialize, Serialize};

use super::{Preparation, RangeTasks, TaskContext, Work};
use crate::artifact::Manifest;
use crate::load::{CheckedBuild, CheckedCluster, OnExisting, TableLoad, check_regions, exists_and_shows_all};
use crate::shard::Task;
use crate::storage::FsPath;
use crate::stored::{Comparison, UnrelatedFiles};
use crate::{Error, Result, Unit};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CheckWork {
    build: String,
    build_id: String,
    pub on_existing: OnExisting,
}

/// For each cluster and table.
pub(super) type Found = Vec<Vec<(TableLoad, UnrelatedFiles)>>;

impl Preparation<'_> {
    pub fn check(&self, build: &FsPath, on_existing: OnExisting) -> Result<Vec<Vec<Task>>> {
        let manifest = Manifest::read(build)?;
        manifest.check_sizes(build)?;
        let work = CheckWork { build: build.to_string(), build_id: manifest.id(), on_existing };
        self.divide(work.clone(), |shared| {
            for (shared, cluster) in shared.iter_mut().zip(self.clusters) {
                for (number, table) in manifest.job.tables.iter().enumerate() {
                    if exists_and_shows_all(cluster, table)? {
                        let families = Comparison::new(&manifest.job, number).query().families;
                        shared.take_snapshot(cluster, &table.name, &families)?;
                    } else {
                        shared.snapshots.push(None);
                    }
                }
            }
            Ok(Work::Check(work))
        })
    }
}

impl CheckWork {
    fn open_build(&self, tasks: &RangeTasks) -> Result<(FsPath, Manifest)> {
        let build = tasks.storage.path(&self.build)?;
        let manifest = Manifest::read(&build)?;
        if manifest.id() != self.build_id {
            return Err(Error::setting(build, "it is another build than the tasks were prepared for. Prepare again"));
        }
        Ok((build, manifest))
    }

    pub fn run(&self, tasks: &RangeTasks, on: &TaskContext, dir: &FsPath) -> Result<Found> {
        let ((build, manifest), mut found) = (self.open_build(tasks)?, Found::new());
        let rows = manifest.tables.iter().map(|table| table.rows.written).sum::<u64>() / on.share.of as u64;
        for (shared, cluster) in tasks.plan.clusters.iter().zip(on.clusters) {
            tasks.progress.begin(&format!("checking {}", cluster.name), rows, Unit::Rows);
            let check = |number: usize| {
                if shared.snapshots[number].is_none() {
                    return Ok(Default::default());
                }
                let (reader, regions) = shared.open(number, cluster, on)?;
                check_regions(&build, &manifest, number, &reader, &regions, dir, tasks.progress)
            };
            found.push((0..manifest.tables.len()).map(check).collect::<Result<_>>()?);
        }
        Ok(found)
    }

    pub fn join(&self, tasks: &RangeTasks, found: Vec<Found>) -> Result<CheckedBuild> {
        let (_, manifest) = self.open_build(tasks)?;
        let new = |shared: &super::SharedCluster| CheckedCluster {
            name: shared.name.clone(),
            id: shared.id.clone(),
            tables: manifest.tables.iter().map(|table| (table.name.clone(), TableLoad::default())).collect(),
            unrelated_files: vec![UnrelatedFiles::new(); shared.snapshots.len()],
        };
        let mut clusters: Vec<CheckedCluster> = tasks.plan.clusters.iter().map(new).collect();
        for of_task in found {
            for (cluster, tables) in clusters.iter_mut().zip(of_task) {
                for (number, (report, files)) in tables.into_iter().enumerate() {
                    cluster.tables[number].1.add_findings(report);
                    cluster.unrelated_files[number].extend(files);
                }
            }
        }
        Ok(CheckedBuild { build_id: self.build_id.clone(), clusters })
    }
}
