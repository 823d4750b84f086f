//! Attempts at tasks and their results, whatever the tasks do.
//!
//! An attempt works in directories of its own, and counts once `TASK.json` names them.
//! So attempts may fail, overlap and be repeated.

use std::collections::HashSet;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{FORMAT_VERSION, Task};
use crate::storage::{FsPath, versioned};
use crate::{Error, Result, in_parallel};

const REMEDY: &str = "Remove it, and run that task again";

/// The result of one attempt at a task.
#[derive(Serialize, Deserialize)]
pub(crate) struct Done<T> {
    format_version: u32,
    #[serde(rename = "division")]
    plan_id: String,
    pub task: Task,
    attempt: u64,
    #[serde(flatten)]
    pub outcome: T,
}

impl<T> Done<T> {
    /// The directory that the attempt had in `parent`.
    pub fn dir_in(&self, parent: &FsPath) -> FsPath {
        attempt_dir(parent, self.task, self.attempt)
    }
}

fn attempt_dir(parent: &FsPath, task: Task, attempt: u64) -> FsPath {
    parent.join(&task.to_string()).join(&format!("{attempt:x}"))
}

/// The results of one plan's tasks.
pub(crate) struct Results<'p> {
    pub dir: &'p FsPath,
    /// It follows the task's name in that of its result.
    pub suffix: &'p str,
    pub plan_id: &'p str,
    /// What the user calls the whole work, for errors.
    pub subject: &'p FsPath,
}

impl Results<'_> {
    fn path(&self, task: Task) -> FsPath {
        self.dir.join(&format!("{task}{}.json", self.suffix))
    }

    pub fn is_done(&self, task: Task) -> Result<bool> {
        Ok(self.path(task).entry()?.is_some())
    }

    /// Leaves out the tasks that are done, and the waves that then have none.
    pub fn left_of(&self, mut waves: Vec<Vec<Task>>) -> Result<Vec<Vec<Task>>> {
        let names: HashSet<String> = self.dir.list()?.into_iter().map(|entry| entry.name).collect();
        waves.iter_mut().for_each(|tasks| tasks.retain(|&task| !names.contains(self.path(task).name())));
        waves.retain(|tasks| !tasks.is_empty());
        Ok(waves)
    }

    /// `work` gets a new directory within each of `parents`, and what it gives becomes the task's result.
    pub fn attempt<T: Serialize>(
        &self,
        task: Task,
        parents: &[FsPath],
        work: impl FnOnce(&[FsPath]) -> Result<T>,
    ) -> Result<()> {
        let attempt = fastrand::u64(..1 << 53);
        let dirs: Vec<FsPath> = parents.iter().map(|parent| attempt_dir(parent, task, attempt)).collect();
        let outcome = dirs.iter().try_for_each(FsPath::create_dir).and_then(|()| work(&dirs));
        // The error that brought us here is the one to report.
        let outcome = outcome.inspect_err(|_| dirs.iter().for_each(|dir| drop(dir.remove())))?;
        for dir in dirs.iter().flat_map(|dir| dir.ancestors().take(3)) {
            dir.sync_dir()?;
        }
        let done = Done { format_version: FORMAT_VERSION, plan_id: self.plan_id.into(), task, attempt, outcome };
        self.path(task).replace_with(&versioned::to_bytes(&done), &format!("draft-{attempt:x}"))
    }

    /// Fails unless all of `tasks` are done.
    pub fn read<T: DeserializeOwned + Send>(&self, tasks: &[Task]) -> Result<Vec<Done<T>>> {
        in_parallel(tasks, 16, |&task| match versioned::read::<Done<T>>(&self.path(task), FORMAT_VERSION, REMEDY)? {
            Some(done) if done.plan_id == self.plan_id && done.task == task => Ok(done),
            Some(_) => Err(self.damaged(task, "it is the result of another task or job")),
            None => Err(Error::export(self.subject, format!("the task {task} is not done. Run it first"))),
        })
    }

    pub fn damaged(&self, task: Task, problem: &str) -> Error {
        Error::damaged(self.path(task), format!("{problem}. {REMEDY}"))
    }
}

/// Removes what killed attempts at `task` have left in `parents`. Nobody may be at work on it.
pub(crate) fn remove_attempts(task: Task, parents: &[FsPath]) -> Result<()> {
    parents.iter().try_for_each(|parent| parent.join(&task.to_string()).remove())
}

/// Gives the digest with which to read it again.
pub(crate) fn write_guarded(path: &FsPath, bytes: &[u8]) -> Result<u64> {
    path.write_all(bytes).map(|()| xxh3_64(bytes))
}

pub(crate) fn read_guarded(path: &FsPath, digest: u64) -> Result<Bytes> {
    let bytes = path.entry()?.map(|_| path.read_all()).transpose()?.filter(|bytes| xxh3_64(bytes) == digest);
    bytes.ok_or_else(|| Error::damaged(path, "it is missing or has changed. Discard the tasks, and start again"))
}
