//! The tasks' results into one directory, which appears only if every task is done.

use std::collections::HashSet;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{RESULT_FILE, RangeResult, RangeTasks, Work};
use crate::artifact::Draft;
use crate::export::{Exported, Form};
use crate::load::{CheckedBuild, OnExisting};
use crate::run::NotedReceipt;
use crate::shard::{FORMAT_VERSION, move_once};
use crate::storage::{FsPath, versioned};
use crate::verify::VerifyReport;
use crate::{Error, Result, in_parallel};

/// What a join has published.
#[derive(Serialize, Deserialize)]
pub struct Finished {
    format_version: u32,
    plan_id: String,
    /// When the first snapshot was taken, in milliseconds since 1970. `None` if no table existed.
    pub as_of: Option<i64>,
    pub outcome: Outcome,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Checked { checked: CheckedBuild, on_existing: OnExisting },
    Verified { report: VerifyReport, receipt: Option<NotedReceipt> },
    Exported { exported: Exported, cluster: String, form: Form, types_from: Option<String> },
}

impl Finished {
    /// `None` if no tasks were joined into `out`.
    pub fn read(out: &FsPath) -> Result<Option<Self>> {
        versioned::read(&out.join(RESULT_FILE), FORMAT_VERSION, "Remove its directory, and run the tasks again")
    }
}

impl RangeTasks<'_> {
    /// Publishes the result by one rename, if every task is done, and discards the rest. It can be run again.
    pub fn join(&self) -> Result<Finished> {
        // An earlier try may have stopped just after its rename.
        let published = Finished::read(&self.out)?.filter(|finished| finished.plan_id == self.plan.id);
        let finished = published.map_or_else(|| self.publish(), Ok)?;
        self.discard().map(|()| finished)
    }

    fn publish(&self) -> Result<Finished> {
        Draft::check_vacant(&self.out)?;
        let draft = Draft::resumable(self.dir.join("joined"), &self.out)?;
        let outcome = match &self.plan.work {
            Work::Check(work) => {
                Outcome::Checked { checked: work.join(self, self.collect(&draft.dir)?)?, on_existing: work.on_existing }
            }
            Work::Verify(work) => {
                let found = self.collect(&draft.dir)?;
                work.join(self, found, !draft.dir.is_vacant()?)?
            }
            Work::Export(work) => work.join(self, self.collect(&draft.dir)?, &draft.dir)?,
        };
        let snapshots = self.plan.clusters.iter().flat_map(|cluster| cluster.snapshots.iter().flatten());
        let (plan_id, as_of) = (self.plan.id.clone(), snapshots.map(|snapshot| snapshot.taken_at).min());
        let finished = Finished { format_version: FORMAT_VERSION, plan_id, as_of, outcome };
        draft.dir.join(RESULT_FILE).replace_with(&versioned::to_bytes(&finished), ".result")?;
        self.progress.check_interrupt()?;
        draft.rename().map(|()| finished)
    }

    /// Gives what each task of the last wave found, and leaves just their files in `joined`.
    fn collect<T: DeserializeOwned + Send>(&self, joined: &FsPath) -> Result<Vec<T>> {
        let done = self.results().read::<RangeResult<T>>(&self.tasks_of(self.last_wave()))?;
        let (mut moves, mut wanted) = (Vec::new(), HashSet::new());
        for done in &done {
            for (name, len) in &done.outcome.files {
                moves.push((done.dir_in(&self.files_dir()).join(name), joined.join(name)));
                wanted.insert((name.clone(), *len));
            }
        }
        in_parallel(&moves, 16, |(from, to)| self.progress.check_interrupt().and_then(|()| move_once(from, to)))?;
        // An earlier try may have moved the files of an attempt that another has since replaced.
        let names: HashSet<String> = wanted.iter().map(|(name, _)| name.clone()).collect();
        for file in joined.list()? {
            if !names.contains(&file.name) {
                joined.join(&file.name).remove()?;
            }
            wanted.remove(&(file.name, file.len));
        }
        if let Some((name, _)) = wanted.iter().next() {
            return Err(Error::damaged(joined.join(name), "its size has changed. Discard the tasks, and start again"));
        }
        Ok(done.into_iter().map(|done| done.outcome.found).collect())
    }
}
