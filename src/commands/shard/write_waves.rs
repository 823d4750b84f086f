//! A build's later waves: each task writes the files of a share of the regions.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::Shards;
use super::results::{Done, read_guarded, write_guarded};
use super::task::{Task, Wave};
use crate::build::{REJECTS_TABLE, Resources, RowSet, Share, TablePart, record_range};
use crate::storage::FsPath;
use crate::{Progress, Result, Unit};

/// No table's directory starts with a dot.
const LOSERS: &str = ".losers";

#[derive(Serialize, Deserialize)]
pub(super) struct WrittenRegions {
    /// For each table of the wave.
    pub tables: Vec<TablePart>,
    losers_digest: Option<u64>,
}

impl Shards<'_> {
    /// The numbers of the tables that a wave writes.
    pub(super) fn tables_of(&self, wave: Wave) -> Range<usize> {
        let all = self.job().tables.len();
        let merged = if self.job().index_depends_on_dedup() { 1 } else { all };
        match wave {
            Wave::Merge => 0..merged,
            Wave::Index => merged..all,
            _ => 0..0,
        }
    }

    pub(super) fn tasks_of(&self, wave: Wave) -> Vec<Task> {
        let regions = self.job().tables[self.tables_of(wave)].iter().map(|table| table.splits.len() + 1).max();
        wave.tasks(if wave == Wave::Sort { self.plan.tasks } else { regions.unwrap_or(0).min(self.plan.tasks) })
    }

    /// Each attempt's directory in it is laid out as a build.
    pub(super) fn files_dir(&self) -> FsPath {
        self.dir.join("files")
    }

    pub(super) fn written_by(&self, wave: Wave) -> Result<Vec<Done<WrittenRegions>>> {
        self.results().read(&self.tasks_of(wave))
    }

    pub(super) fn write(
        &self,
        task: Task,
        dir: &FsPath,
        resources: &Resources,
        progress: &dyn Progress,
    ) -> Result<WrittenRegions> {
        let tables = self.tables_of(task.wave);
        let share = Share { number: task.number, of: self.tasks_of(task.wave).len() };
        let ranges = tables.clone().map(|table| record_range(table, &share.keys_of(&self.job().tables[table])));
        let rejects = share.has_rejects(&tables).then(|| [vec![REJECTS_TABLE], vec![REJECTS_TABLE, 0]]);
        let sorted = self.sort_wave()?.open(&Vec::from_iter(ranges.chain(rejects)), resources, progress)?;
        if task.wave == Wave::Index {
            let losers = self.read_losers()?;
            sorted.losers.get_or_init(|| losers);
        }

        let records: u64 = sorted.input_stats.records[tables.clone()].iter().sum();
        progress.begin(task.wave.stage(), records / share.of as u64, Unit::Rows);
        let (tables, losers) = sorted.write_share(tables, share, dir, progress)?;
        let losers_digest = match losers.as_ref().or(sorted.losers.get()) {
            Some(losers) if task.wave == Wave::Merge => Some(write_guarded(&dir.join(LOSERS), &losers.to_bytes())?),
            _ => None,
        };
        Ok(WrittenRegions { tables, losers_digest })
    }

    fn read_losers(&self) -> Result<RowSet> {
        let mut losers = RowSet::new(self.job().source.rows());
        for done in self.written_by(Wave::Merge)? {
            let path = done.dir_in(&self.files_dir()).join(LOSERS);
            losers.insert_from(&read_guarded(&path, done.outcome.losers_digest.unwrap_or_default())?);
        }
        Ok(losers)
    }
}
