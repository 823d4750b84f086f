//! What a check must know of a receipt's loads: the keys that were kept, and the loads that were replaced.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::series::folders_of;
use super::{ClusterId, ClusterRecord, Receipt};
use crate::load::ClusterLoad;
use crate::storage::{FsPath, JsonLines};
use crate::stored::KeyDigest;
use crate::vars::var_names;
use crate::verify::{EarlierLoad, LoadHistory};
use crate::{Error, EscapedBytes, Result};

/// A line of the file of kept keys.
#[derive(Serialize, Deserialize)]
struct Kept {
    /// Its position in the job: 0, then the indexes.
    table: usize,
    key: EscapedBytes,
}

fn digest_of(keys: &BTreeSet<EscapedBytes>) -> KeyDigest {
    let mut digest = KeyDigest::default();
    keys.iter().for_each(|key| digest.add(key));
    digest
}

impl ClusterRecord {
    /// `file` is a new one beside the receipt.
    pub(super) fn note_kept(&mut self, load: &ClusterLoad, file: &FsPath) -> Result<()> {
        let lines = JsonLines::new(file)?;
        for (table, (_, loaded)) in load.tables.iter().enumerate() {
            loaded.kept.iter().try_for_each(|key| lines.write(&serde_json::json!(Kept { table, key: key.clone() })))?;
        }
        self.kept_file = lines.close()?.map(|_| file.name().into());
        self.left_out = load.tables.iter().map(|(_, table)| digest_of(&table.kept)).collect();
        Ok(())
    }

    fn kept(&self, folder: &FsPath) -> Result<Vec<BTreeSet<EscapedBytes>>> {
        let Some(file) = self.kept_file.as_ref().map(|name| folder.join(name)) else { return Ok(Vec::new()) };
        let mut kept = vec![BTreeSet::new(); self.left_out.len()];
        for line in file.entry()?.map(|_| file.stream()).transpose()?.into_iter().flat_map(BufRead::lines) {
            if let Ok(Kept { table, key }) = serde_json::from_str(&line.map_err(file.failed("read"))?) {
                kept.get_mut(table).map(|keys| keys.insert(key));
            }
        }
        if !kept.iter().map(digest_of).eq(self.left_out.iter().copied()) {
            let problem = "it is missing, or lists other keys than were kept. Restore it, or use `run --again --on-existing keep`";
            return Err(Error::damaged(file, problem));
        }
        Ok(kept)
    }
}

impl Receipt {
    /// `folder` is the receipt's.
    pub(super) fn history(&self, folder: &FsPath, clusters: &[&ClusterId]) -> Result<LoadHistory> {
        let kept = |cluster: &&ClusterId| {
            let keys = self.record_on(cluster).map_or(Ok(Vec::new()), |record| record.kept(folder))?;
            Ok((cluster.name.clone(), keys))
        };
        Ok(LoadHistory {
            kept: clusters.iter().map(kept).collect::<Result<_>>()?,
            earlier: self.earlier_loads(folder)?,
            is_shared: self.is_shared(folder)?,
            accepts_unplaced: self.accepts_unplaced,
        })
    }

    /// Whether another series loads its table, and a variable that tells the two apart is not in the rows.
    fn is_shared(&self, folder: &FsPath) -> Result<bool> {
        let source = &self.job.source;
        let shows = |(name, value): (&String, &String)| {
            source.files.iter().flat_map(|file| file.partition.values().flatten()).any(|folder| folder == value)
                || source.options.filter.iter().flat_map(|sql| var_names(sql)).any(|other| other == *name)
        };
        let Some(work) = folder.parent().filter(|_| !self.vars.iter().all(shows)) else { return Ok(false) };
        Ok(folders_of(&work, Some(&self.job.tables[0].name))?.len() > 1)
    }

    fn earlier_loads(&self, folder: &FsPath) -> Result<Vec<EarlierLoad>> {
        let read = |name: &String| {
            let place = folder.join(name);
            let missing =
                || Error::damaged(&place, "it is missing, so the rows of that load cannot be looked for. Restore it");
            let earlier = Self::read(&place)?.ok_or_else(missing)?;
            let times = [earlier.times(), earlier.other_times].concat();
            Ok(EarlierLoad { times, job: earlier.job, key_digests: earlier.key_digests })
        };
        self.replaced.iter().map(read).collect()
    }

    /// The timestamps that its own cells may have.
    pub(super) fn times(&self) -> Vec<Range<i64>> {
        let values = self.job.timestamp.values();
        if values.is_empty() || self.clusters.iter().any(|record| record.has_restamped) {
            return std::iter::once(values.into_iter().min().unwrap_or(0)..i64::MAX).collect();
        }
        values.into_iter().map(|millis| millis..millis + 1).collect()
    }

    /// Saves it at `place` as a replaced receipt. Gives the names of those whose rows its successor must look for.
    pub(super) fn retire(&mut self, place: &FsPath, folder: &FsPath) -> Result<Vec<String>> {
        self.other_times.extend(self.earlier_loads(folder)?.into_iter().flat_map(|load| load.times));
        self.other_times.sort_by_key(|times| (times.start, times.end));
        self.other_times.dedup();
        self.save(place)?;
        // Once it is verified, all rows that are left of the loads before it are its own.
        let unsettled = self.replaced.iter().filter(|_| !self.is_verified()).cloned();
        Ok(unsettled.chain([place.name().into()]).collect())
    }
}
