//! The tasks' results into one build.

use std::collections::BTreeSet;

use super::Shards;
use super::task::{Done, SortedShare, Wave, WrittenRegions, attempt_dir, input_stats_of};
use crate::artifact::{MANIFEST, Manifest, REJECTS, TableManifest};
use crate::build::{Built, TablePart, check_out};
use crate::sort::SortStats;
use crate::{Error, Progress, Result, in_parallel};

/// A path within the build, and the directory of the attempt that wrote it.
type TaskFile = (String, crate::storage::FsPath);

impl Shards<'_> {
    /// Publishes the build by one rename, if every task is done and the rows add up. It can be run again.
    pub fn join(&self, progress: &dyn Progress) -> Result<Built> {
        let (job, shares) = (self.job(), self.results::<SortedShare>(Wave::Sort)?);
        let (input_stats, mut sort) = (input_stats_of(&shares), SortStats::default());
        for share in &shares {
            sort.runs_on_disk += share.outcome.stats.runs_on_disk;
            sort.spilled_bytes += share.outcome.stats.spilled_bytes;
        }

        let (mut tables, mut rows_per_region, mut pieces) = (Vec::new(), Vec::new(), Vec::new());
        for wave in [Wave::Merge, Wave::Index] {
            let results = self.results::<WrittenRegions>(wave)?;
            for (at, table) in self.tables_of(wave).enumerate() {
                let (built, rows) = self.join_table(table, at, &results, &mut pieces)?;
                tables.push(built);
                rows_per_region.push(rows);
            }
            if let Some(first) = results.first().filter(|_| wave == Wave::Merge && input_stats.rejected > 0) {
                pieces.push((REJECTS.into(), attempt_dir(&self.files_dir(), first.task, first.attempt)));
            }
        }
        let manifest = Manifest::new(job, input_stats.checked_totals(job)?, tables);
        // An earlier try may have stopped just after its rename.
        if !Manifest::read(&self.out).is_ok_and(|published| published == manifest) {
            check_out(job, &self.out)?;
            self.publish(&manifest, &pieces, progress)?;
        }
        Self::discard(&self.out, self.storage)?;
        Ok(Built::new(manifest, rows_per_region, sort, Vec::new(), progress))
    }

    /// The table is at the position `at` in each result. Also gives its rows for each region.
    fn join_table(
        &self,
        table: usize,
        at: usize,
        results: &[Done<WrittenRegions>],
        pieces: &mut Vec<TaskFile>,
    ) -> Result<(TableManifest, Vec<u64>)> {
        let table = &self.job().tables[table];
        let mut whole = TablePart::default();
        for done in results {
            let lacking =
                || Error::damaged(self.result_path(done.task), "it lacks a table. Remove it, and run that task again");
            let part = done.outcome.tables.get(at).ok_or_else(lacking)?;
            let dir = attempt_dir(&self.files_dir(), done.task, done.attempt);
            for family in &part.families {
                let path = |name: &str| format!("{}/{}/{name}", table.name.dir(), family.name);
                pieces.extend(family.files.iter().map(|file| (path(&file.name), dir.clone())));
            }
            whole = whole.followed_by(part.clone());
        }
        Ok((TableManifest::new(table, whole.rows, whole.families)?, whole.rows_per_region))
    }

    fn publish(&self, manifest: &Manifest, pieces: &[TaskFile], progress: &dyn Progress) -> Result<()> {
        let draft = self.dir.join("joined");
        let dirs: BTreeSet<String> = manifest.files().map(|(dir, _)| dir).collect();
        draft.create_dir()?;
        dirs.iter().try_for_each(|dir| draft.join(dir).create_dir())?;
        in_parallel(pieces, 16, |(path, attempt)| {
            progress.check_interrupt()?;
            // An earlier try may have moved it.
            match (attempt.join(path), draft.join(path)) {
                (from, to) if from.entry()?.is_some() => from.rename_to(&to),
                (_, to) if to.entry()?.is_some() => Ok(()),
                (from, _) => Err(Error::damaged(from, "it is missing. Discard the tasks, and start again")),
            }
        })?;
        manifest.check_sizes(&draft)?;
        for dir in dirs.iter().map(|dir| draft.join(dir)) {
            dir.sync_dir().and_then(|()| dir.sync_parent())?;
        }
        draft.join(MANIFEST).replace_with(&manifest.to_bytes(), ".manifest")?;
        draft.rename_to(&self.out)?;
        self.out.sync_parent()
    }
}
