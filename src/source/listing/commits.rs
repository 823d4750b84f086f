//! Writers that put their files in place first, and say afterwards which of them count.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader};

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::formats::HOW_TO_EXPORT;
use super::{Dir, Found, Listing, SUCCESS, dir_of, upwards};
use crate::source::partition::is_partition_dir;
use crate::storage::FsPath;
use crate::{Error, Result};

/// The log of Structured Streaming's file sink.
pub(super) const SPARK_LOG: &str = "_spark_metadata";
/// Databricks' marks, each followed by a transaction's id.
const STARTED: &str = "_started_";
const COMMITTED: &str = "_committed_";

pub(super) fn is_record(name: &str) -> bool {
    name == SPARK_LOG || name.starts_with(STARTED) || name.starts_with(COMMITTED)
}

/// Leaves out the files that Spark's log does not name, and refuses those that Databricks' marks rule out.
pub(super) fn drop_uncommitted(listing: &mut Listing) -> Result<()> {
    let mut transactions = HashMap::new();
    for (url, dir) in &listing.dirs {
        if dir.hidden.iter().any(|entry| entry.is_dir && entry.name == SPARK_LOG) {
            let committed = committed_by_spark(listing, dir)?;
            let is_orphan = |found: &mut Found| {
                !committed.contains(&found.entry.name) && upwards(&found.path.to_string()).any(|above| above == url)
            };
            for orphan in listing.files.extract_if(.., is_orphan).collect::<Vec<_>>() {
                refuse_other_writer(listing, &orphan)?;
                listing.skipped.push(format!("{}: {SPARK_LOG} does not list it", orphan.path));
            }
        } else if dir.hidden.iter().any(|entry| is_record(&entry.name)) {
            transactions.insert(url.as_str(), Transactions::read(dir)?);
        }
    }
    for found in listing.files.iter().filter(|_| !transactions.is_empty()) {
        let marks = transactions.get(dir_of(&found.path.to_string()));
        if let Some(fate) = marks.and_then(|marks| marks.rule_out(&found.entry.name)) {
            let problem = format!(
                "by Databricks' marks in its directory, {fate}. Wait for the writer, then VACUUM the directory or \
                export the table anew"
            );
            return Err(Error::export(&found.path, problem));
        }
    }
    Ok(())
}

/// What another writer has added to a sink's directory is part of the table for Hive, and not for Spark.
fn refuse_other_writer(listing: &Listing, orphan: &Found) -> Result<()> {
    let url = orphan.path.to_string();
    let mut marks = upwards(&url).filter_map(|above| listing.dirs.get(above)).flat_map(|dir| &dir.hidden);
    // The sink itself never writes `_SUCCESS`.
    if orphan.entry.name.starts_with("part-") && marks.all(|mark| mark.name != SUCCESS) {
        return Ok(());
    }
    let problem = format!(
        "{SPARK_LOG} does not list it, and a job other than the stream has written here, so Hive and Spark may see \
        different rows. {HOW_TO_EXPORT}"
    );
    Err(Error::export(&url, problem))
}

#[derive(Deserialize)]
struct SinkFile {
    /// A URL, from where the directory was when it was written.
    path: String,
    action: String,
}

/// The files of the log that count: the last `N.compact`, which holds all before it, and each batch since.
fn spark_batches(log: &FsPath) -> Result<Vec<FsPath>> {
    let numbered = |name: String| Some((name.trim_end_matches(".compact").parse::<u64>().ok()?, name));
    let mut batches: Vec<_> = log.list()?.into_iter().filter_map(|entry| numbered(entry.name)).collect();
    batches.sort();
    let compact = batches.iter().rposition(|(_, name)| name.ends_with(".compact"));
    let (first, batches) = (compact.map_or(0, |at| batches[at].0), &batches[compact.unwrap_or(0)..]);
    match batches.iter().zip(0..).find(|((number, _), since)| number - first != *since) {
        Some((_, since)) => Err(Error::damaged(log, format!("batch {} is missing. {HOW_TO_EXPORT}", first + since))),
        None => Ok(batches.iter().map(|(_, name)| log.join(name)).collect()),
    }
}

/// The names of the listed files that the log has. They hold a UUID, so they still tell once the directory has moved.
fn committed_by_spark(listing: &Listing, sink: &Dir) -> Result<HashSet<String>> {
    let partition_levels = |dir: &str| dir.rsplit('/').take_while(|name| is_partition_dir(name)).count();
    let listed: HashSet<&String> = listing.files.iter().map(|found| &found.entry.name).collect();
    let mut committed = HashSet::new();
    for batch in spark_batches(&sink.path.join(SPARK_LOG))? {
        let unknown =
            || Error::export(&batch, format!("this is no version 1 log of Spark's file sink. {HOW_TO_EXPORT}"));
        let mut lines = BufReader::new(batch.stream()?).split(b'\n').map(|line| line.map_err(batch.failed("read")));
        lines.next().transpose()?.filter(|version| version == b"v1").ok_or_else(unknown)?;
        for line in lines {
            let file = serde_json::from_slice::<SinkFile>(&line?).ok().filter(|file| file.action == "add");
            let path = percent_decode_str(&file.ok_or_else(unknown)?.path).decode_utf8_lossy().into_owned();
            let (dir, name) = path.rsplit_once('/').unwrap_or_default();
            let levels = partition_levels(dir).saturating_sub(partition_levels(sink.path.path()));
            let above = upwards(dir).nth(levels).unwrap_or_default();
            let now_at = format!("{}{}", sink.path, &path[above.len()..]);
            if let Some(name) = listed.get(&name.to_owned()) {
                committed.insert(name.to_string());
            } else if listing.dirs.get(dir_of(&now_at)).is_some_and(|dir| dir.is_input) {
                return Err(Error::export(now_at, format!("it is missing, though {batch} lists it. Export again")));
            }
        }
    }
    Ok(committed)
}

#[derive(Deserialize)]
struct Commit {
    #[serde(default)]
    added: HashSet<String>,
    #[serde(default)]
    removed: Vec<String>,
}

/// What Databricks' marks say of the files in one directory.
#[derive(Default)]
struct Transactions {
    /// By id, the files that each has added; `None` until it commits.
    added: HashMap<String, Option<HashSet<String>>>,
    removed: HashSet<String>,
}

impl Transactions {
    fn read(dir: &Dir) -> Result<Self> {
        let mut all = Self::default();
        for name in dir.hidden.iter().map(|entry| &entry.name) {
            if let Some(id) = name.strip_prefix(STARTED) {
                all.added.entry(id.into()).or_default();
            } else if let Some(id) = name.strip_prefix(COMMITTED) {
                let path = dir.path.join(name);
                let commit: Commit = serde_json::from_slice(&path.read_all()?).map_err(|_| {
                    Error::export(&path, format!("this is no whole commit mark of Databricks. {HOW_TO_EXPORT}"))
                })?;
                all.added.insert(id.into(), Some(commit.added));
                all.removed.extend(commit.removed);
            }
        }
        Ok(all)
    }

    /// Why a file is no part of the table, if so. Its name has `-tid-` and its transaction's id.
    fn rule_out(&self, name: &str) -> Option<&'static str> {
        if self.removed.contains(name) {
            return Some("a later write has replaced it");
        }
        match self.added.get(name.split_once("-tid-")?.1.split('-').next()?)? {
            None => Some("its write was never committed"),
            Some(added) => (!added.contains(name)).then_some("it is from a task that failed"),
        }
    }
}
