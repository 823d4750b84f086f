//! What a check must know of a receipt's loads: the keys that were kept, and the loads that were replaced.

use std::collections::BTreeSet;
use std::io::BufRead;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::series::dirs_of;
use super::{ClusterId, ClusterRecord, Receipt};
use crate::load::ClusterLoad;
use crate::storage::{FsPath, JsonLines};
use crate::stored::KeyDigest;
use crate::vars::var_names;
use crate::verify::{EarlierLoad, LoadHistory};
use crate::{Error, EscapedBytes, Result};

/// A line of the file of kept keys.
#[derive(Serialize, Deserialize)]
struct KeptKey {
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
            loaded
                .kept
                .iter()
                .try_for_each(|key| lines.write(&serde_json::json!(KeptKey { table, key: key.clone() })))?;
        }
        self.kept_file = lines.close()?.map(|_| file.name().into());
        self.left_out = load.tables.iter().map(|(_, table)| digest_of(&table.kept)).collect();
        Ok(())
    }

    fn kept(&self, dir: &FsPath) -> Result<Vec<BTreeSet<EscapedBytes>>> {
        let Some(file) = self.kept_file.as_ref().map(|name| dir.join(name)) else { return Ok(Vec::new()) };
        let mut kept = vec![BTreeSet::new(); self.left_out.len()];
        for line in file.entry()?.map(|_| file.stream()).transpose()?.into_iter().flat_map(BufRead::lines) {
            if let Ok(KeptKey { table, key }) = serde_json::from_str(&line.map_err(file.failed("read"))?) {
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
    /// `dir` is the receipt's.
    pub(super) fn history(&self, dir: &FsPath, clusters: &[&ClusterId]) -> Result<LoadHistory> {
        let kept = |cluster: &&ClusterId| {
            let keys = self.record_on(cluster).map_or(Ok(Vec::new()), |record| record.kept(dir))?;
            Ok((cluster.name.clone(), keys))
        };
        Ok(LoadHistory {
            kept: clusters.iter().map(kept).collect::<Result<_>>()?,
            earlier: self.earlier_loads(dir)?,
            is_shared: self.shares_date || self.is_shared(dir)?,
            extra_times: clusters
                .iter()
                .filter_map(|cluster| self.record_on(cluster))
                .flat_map(|record| record.extra_times.clone())
                .collect(),
            unrelated_files: Default::default(),
            accepts_unplaced: self.accepts_unplaced,
        })
    }

    /// Whether another series loads its table, and a variable that tells the two apart is not in the rows.
    fn is_shared(&self, dir: &FsPath) -> Result<bool> {
        let source = &self.job.source;
        let shows = |(name, value): (&String, &String)| {
            source.files.iter().flat_map(|file| file.partition.values().flatten()).any(|dir| dir == value)
                || source.options.filter.iter().flat_map(|sql| var_names(sql)).any(|other| other == *name)
        };
        let Some(work) = dir.parent().filter(|_| !self.vars.iter().all(shows)) else { return Ok(false) };
        Ok(dirs_of(&work, Some(&self.job.tables[0].name))?.len() > 1)
    }

    fn earlier_loads(&self, dir: &FsPath) -> Result<Vec<EarlierLoad>> {
        let read = |name: &String| {
            let path = dir.join(name);
            let missing =
                || Error::damaged(&path, "it is missing, so the rows of that load cannot be looked for. Restore it");
            let earlier = Self::read(&path)?.ok_or_else(missing)?;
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

    /// Saves it at `path` as a replaced receipt. Gives the names of those whose rows its successor must look for.
    pub(super) fn retire(&mut self, path: &FsPath, dir: &FsPath) -> Result<Vec<String>> {
        self.other_times.extend(self.earlier_loads(dir)?.into_iter().flat_map(|load| load.times));
        self.other_times.sort_by_key(|times| (times.start, times.end));
        self.other_times.dedup();
        self.save(path)?;
        // Once it is verified, all rows that are left of the loads before it are its own.
        let unsettled = self.replaced.iter().filter(|_| !self.is_verified()).cloned();
        Ok(unsettled.chain([path.name().into()]).collect())
    }
}
