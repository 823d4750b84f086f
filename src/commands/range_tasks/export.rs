//! An export, in one wave.

use serde::{Deserialize, Serialize};

use super::{Outcome, Preparation, RangeTasks, TaskContext, Work};
use crate::export::{Counts, Exported, Form, Origin, PartWriter, Plan, Request};
use crate::job::TableName;
use crate::shard::Task;
use crate::storage::FsPath;
use crate::stored::{ReadFrom, TableReader};
use crate::{Error, Result, Unit};

#[derive(Serialize, Deserialize)]
pub(super) struct ExportWork {
    table: TableName,
    types_from: Option<String>,
    pub plan: Plan,
}

impl Preparation<'_> {
    /// From the first cluster.
    pub fn export(&self, request: &Request, types_from: Option<String>) -> Result<Vec<Vec<Task>>> {
        self.divide(request, |shared| {
            let (shared, cluster) = (&mut shared[0], &self.clusters[0]);
            let snapshot = match &request.origin {
                Origin::Table(table) => {
                    let families = request.form.query().families;
                    cluster.check_sees_all(table, &Vec::from_iter(families.iter().map(String::as_str)))?;
                    shared.take_snapshot(cluster, table, &families)?
                }
                Origin::Snapshot(name, _) => {
                    let snapshot = cluster.open_snapshot(name)?;
                    (shared.snapshots, shared.owns_snapshots) = (vec![Some(snapshot.shared())], false);
                    snapshot
                }
            };
            let reader = TableReader::reading(cluster, snapshot, &self.reading);
            let (plan, _) = Plan::of(request, &reader)?;
            Ok(Work::Export(Box::new(ExportWork { table: reader.table().clone(), types_from, plan })))
        })
    }
}

impl ExportWork {
    pub fn run(&self, tasks: &RangeTasks, on: &TaskContext, dir: &FsPath) -> Result<Counts> {
        let (reader, _) = &tasks.plan.clusters[0].open(0, &on.clusters[0], on)?;
        let (plan, threads, progress) = (&self.plan, reader.regions()?.1, tasks.progress);
        progress.begin(on.task.wave.stage(), 0, Unit::Rows);
        PartWriter { plan, reader, dir, threads, memory: on.reading.memory, progress }
            .write(on.share.of_slice(&plan.parts))
    }

    /// `dir` has the files of all tasks.
    pub fn join(&self, tasks: &RangeTasks, found: Vec<Counts>, dir: &FsPath) -> Result<Outcome> {
        let counts: Counts = found.into_iter().sum();
        if let Form::Rows { max_rejects, .. } = self.plan.form
            && counts.rejected > max_rejects
        {
            let problem = format!(
                "the tasks have set {} rows aside, in {dir}/_rejects-*.jsonl. That is more than --max-rejects allows",
                counts.rejected
            );
            return Err(Error::export(&self.table, problem));
        }
        let (files, bytes) = self.plan.finish(dir, &counts, tasks.progress)?;
        Ok(Outcome::Exported {
            exported: Exported { table: self.table.clone(), read: ReadFrom::Files, counts, files, bytes },
            cluster: tasks.plan.clusters[0].name.clone(),
            form: self.plan.form.clone(),
            types_from: self.types_from.clone(),
        })
    }
}
