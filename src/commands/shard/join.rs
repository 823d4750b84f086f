//! The tasks' results into one build.

use super::Shards;
use super::task::Wave;
use crate::artifact::{Draft, Manifest, family_dir, rejects_path};
use crate::build::{Built, KeyCheck, TablePart, check_out};
use crate::storage::FsPath;
use crate::{Error, Progress, Result, in_parallel};

/// A file where its task wrote it, and where it goes.
type Move = (FsPath, FsPath);

impl Shards<'_> {
    /// Publishes the build by one rename, if every task is done and the rows add up. It can be run again.
    pub fn join(&self, check: Option<&dyn KeyCheck>, progress: &dyn Progress) -> Result<Built> {
        let (input_stats, sort) = self.sort_wave()?.stats()?;
        let joined = self.dir.join(&format!("joined{}", self.suffix()));
        let (tables, moves) = self.collect(&joined, input_stats.rejected > 0)?;
        let built = Built::new(self.job(), &input_stats, tables, sort)?;
        // An earlier try may have stopped just after its rename.
        if Manifest::read(&self.out).is_ok_and(|published| published == built.manifest) {
            check.map_or(Ok(()), |check| check.admit(&self.out, &built.manifest, progress))?;
        } else {
            check_out(self.job(), &self.out)?;
            let draft = Draft::resumable(joined, &self.out)?;
            move_files(&built.manifest, &moves, &draft.dir, progress)?;
            built.publish(draft, check, progress)?;
        }
        Self::discard(&self.out, self.storage)?;
        Ok(built)
    }

    /// What all tasks wrote of each table, and the moves that make a build of it in `joined`.
    fn collect(&self, joined: &FsPath, has_rejects: bool) -> Result<(Vec<TablePart>, Vec<Move>)> {
        let (mut tables, mut moves) = (vec![TablePart::default(); self.job().tables.len()], Vec::new());
        for wave in [Wave::Merge, Wave::Index] {
            for done in self.written_by(wave)? {
                let attempt = done.dir_in(&self.files_dir());
                if done.outcome.tables.len() < self.tables_of(wave).len() {
                    return Err(self.results().damaged(done.task, "it lacks a table"));
                }
                if has_rejects && wave == Wave::Merge && done.task.number == 0 {
                    moves.push((rejects_path(&attempt), rejects_path(joined)));
                }
                for (table, part) in self.tables_of(wave).zip(done.outcome.tables) {
                    for family in &part.families {
                        let [from, to] =
                            [&attempt, joined].map(|dir| family_dir(dir, &self.job().tables[table].name, &family.name));
                        moves.extend(family.files.iter().map(|file| (from.join(&file.name), to.join(&file.name))));
                    }
                    tables[table] = std::mem::take(&mut tables[table]).followed_by(part);
                }
            }
        }
        Ok((tables, moves))
    }
}

fn move_files(manifest: &Manifest, moves: &[Move], joined: &FsPath, progress: &dyn Progress) -> Result<()> {
    let mut dirs: Vec<FsPath> = manifest.files().map(|file| file.dir_in(joined)).collect();
    dirs.dedup_by(|a, b| a.path() == b.path());
    dirs.iter().try_for_each(FsPath::create_dir)?;
    in_parallel(moves, 16, |(from, to)| progress.check_interrupt().and_then(|()| move_once(from, to)))?;
    manifest.check_sizes(joined)?;
    dirs.iter().try_for_each(|dir| dir.sync_dir().and_then(|()| dir.sync_parent()))
}

/// An earlier try may have moved it.
pub(crate) fn move_once(from: &FsPath, to: &FsPath) -> Result<()> {
    if from.entry()?.is_some() {
        return from.rename_to(to);
    }
    to.entry()?.ok_or_else(|| Error::damaged(from, "it is missing. Discard the tasks, and start again")).map(drop)
}
