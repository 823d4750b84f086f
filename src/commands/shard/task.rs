//! The tasks of a plan, what each covers, and what each leaves as its result.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use hfilegen_base::{stored_as_text, word_enum};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{FORMAT_VERSION, Shards};
use crate::build::{InputStats, TablePart, share_of};
use crate::sort::SortStats;
use crate::storage::{FsPath, versioned};
use crate::{Error, Result, in_parallel};

word_enum! {
    Wave, "wave" {
        Sort = "sort",
        Merge = "merge",
        /// Where duplicates have a winner, the indexes must wait until all losers are known.
        Index = "index",
    }
}

impl Wave {
    pub const ALL: [Self; 3] = [Self::Sort, Self::Merge, Self::Index];

    pub fn stage(self) -> &'static str {
        match self {
            Self::Sort => "reading",
            Self::Merge => "writing",
            Self::Index => "writing the indexes",
        }
    }
}

/// Such as `sort-3`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    pub(super) wave: Wave,
    pub(super) number: usize,
}

stored_as_text!(Task);

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}-{}", self.wave, self.number)
    }
}

impl FromStr for Task {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let task = |(wave, number): (&str, &str)| Some(Self { wave: wave.parse().ok()?, number: number.parse().ok()? });
        text.trim().split_once('-').and_then(task).ok_or_else(|| format!("`{text}` is not a task such as sort-0"))
    }
}

/// The result of one attempt at a task.
#[derive(Serialize, Deserialize)]
pub(super) struct Done<T> {
    pub format_version: u32,
    #[serde(rename = "division")]
    pub plan: String,
    pub task: Task,
    /// Its directory, within the task's.
    pub attempt: u64,
    #[serde(flatten)]
    pub outcome: T,
}

#[derive(Serialize, Deserialize)]
pub(super) struct SortedShare {
    #[serde(rename = "intake")]
    pub input_stats: InputStats,
    pub stats: SortStats,
    pub index_digest: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WrittenRegions {
    /// For each table of the wave.
    pub tables: Vec<TablePart>,
    pub losers_digest: Option<u64>,
}

pub(super) fn attempt_dir(within: &FsPath, task: Task, attempt: u64) -> FsPath {
    within.join(&task.to_string()).join(&format!("{attempt:x}"))
}

impl Shards<'_> {
    /// The numbers of the tables that a wave writes.
    pub(super) fn tables_of(&self, wave: Wave) -> Range<usize> {
        let all = self.job().tables.len();
        let merged = if self.job().index_depends_on_dedup() { 1 } else { all };
        match wave {
            Wave::Sort => 0..0,
            Wave::Merge => 0..merged,
            Wave::Index => merged..all,
        }
    }

    fn task_count(&self, wave: Wave) -> usize {
        let regions = self.job().tables[self.tables_of(wave)].iter().map(|table| table.splits.len() + 1).max();
        if wave == Wave::Sort { self.plan.tasks } else { regions.unwrap_or(0).min(self.plan.tasks) }
    }

    pub(super) fn tasks_of(&self, wave: Wave) -> Vec<Task> {
        (0..self.task_count(wave)).map(|number| Task { wave, number }).collect()
    }

    pub(super) fn source_rows_of(&self, task: Task) -> Range<u64> {
        share_of(0..self.job().source.rows(), task.number, self.task_count(task.wave))
    }

    /// Whole regions, so that none gets an extra file. There may be none.
    pub(super) fn regions_of(&self, task: Task, table: usize) -> Range<u64> {
        share_of(0..self.job().tables[table].splits.len() as u64 + 1, task.number, self.task_count(task.wave))
    }

    /// How many rows or records all tasks of a wave go through.
    pub(super) fn rows_in(&self, wave: Wave) -> Result<u64> {
        if wave == Wave::Sort {
            return Ok(self.job().source.rows());
        }
        Ok(input_stats_of(&self.results(Wave::Sort)?).records[self.tables_of(wave)].iter().sum())
    }

    pub(super) fn files_dir(&self) -> FsPath {
        self.dir.join("files")
    }

    pub(super) fn result_path(&self, task: Task) -> FsPath {
        self.dir.join(&format!("{task}.json"))
    }

    /// Of every task of the wave, in order.
    pub(super) fn results<T: DeserializeOwned + Send>(&self, wave: Wave) -> Result<Vec<Done<T>>> {
        const REMEDY: &str = "Remove it, and run that task again";
        in_parallel(&self.tasks_of(wave), 16, |&task| {
            let path = self.result_path(task);
            match versioned::read::<Done<T>>(&path, FORMAT_VERSION, REMEDY)? {
                Some(done) if done.plan == self.plan.id && done.task == task => Ok(done),
                Some(_) => Err(Error::damaged(path, format!("it is the result of another task or job. {REMEDY}"))),
                None => Err(Error::export(&self.out, format!("the task {task} is not done. Run it first"))),
            }
        })
    }
}

/// Of all shares together; there is at least one.
pub(super) fn input_stats_of(shares: &[Done<SortedShare>]) -> InputStats {
    let mut input_stats = shares[0].outcome.input_stats.clone();
    shares[1..].iter().for_each(|share| input_stats.merge(&share.outcome.input_stats));
    input_stats
}
