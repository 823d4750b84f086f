//! The hidden places in which writers keep files until they commit: a writer at work, or an old one's leftovers.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap};

use super::{Listing, MAX_DEPTH, SUCCESS, Wanted, dir_of, is_bookkeeping, upwards};
use crate::source::partition::{is_partition_dir, partition_of};
use crate::storage::{Entry, FsPath};
use crate::{Error, Progress, Result};

/// Hadoop's committer, which ends a job by removing this directory and writing `_SUCCESS`.
pub(super) const TEMPORARY: &str = "_temporary";

/// How the names start that Hive, Spark, Flink, Impala, HCatalog, S3A and DistCp use.
const PREFIXES: [&str; 10] = [
    ".hive-staging",
    "_tmp.",
    "_task_tmp.",
    ".spark-staging",
    ".staging",
    "_impala_insert_staging",
    "_SCRATCH",
    "_DYN",
    "__magic",
    ".distcp.tmp",
];

pub(super) fn is_staging(name: &str) -> bool {
    // Flink's streaming sink writes `.part-0-0.inprogress.<id>`.
    name == TEMPORARY || name.contains(".inprogress") || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// For each partition's path below the staging directory's parent, such as `/dt=1`, the time of its newest staged file.
#[derive(Default)]
struct Staged(BTreeMap<String, u64>);

impl Staged {
    fn add(&mut self, path: &FsPath, entry: &Entry, partition: &str, depth: usize) {
        // A directory that is closed to us counts as a file of its own age.
        let entries = (entry.is_dir && depth < MAX_DEPTH).then(|| path.list().ok()).flatten();
        // On HDFS, a file that is still open may have no length yet. Hive leaves its row counts in `tmpstats`.
        let is_data = (entry.is_dir || entry.len > 0 || path.path().contains(TEMPORARY))
            && !is_bookkeeping(&entry.name)
            && !entry.name.starts_with("tmpstats");
        if entries.is_none() && is_data {
            let newest = self.0.entry(partition.into()).or_default();
            *newest = entry.modified.max(*newest);
        }
        for inner in entries.iter().flatten() {
            let is_partition = inner.is_dir && is_partition_dir(&inner.name);
            let partition = if is_partition { &format!("{partition}/{}", inner.name) } else { partition };
            self.add(&path.join(&inner.name), inner, partition, depth + 1);
        }
    }
}

/// For each directory's URL, the time of the oldest visible file at any depth below it.
fn oldest_files(listing: &Listing) -> HashMap<String, u64> {
    let mut oldest = HashMap::new();
    for found in &listing.files {
        for dir in upwards(dir_of(&found.path.to_string())) {
            let time = oldest.entry(dir.into()).or_insert(u64::MAX);
            *time = found.entry.modified.min(*time);
        }
    }
    oldest
}

/// Fails if a writer has files for the export that it has not committed. Gives the leftovers, with why each is skipped.
pub(super) fn leftovers(listing: &Listing, wanted: Wanted, progress: &dyn Progress) -> Result<Vec<String>> {
    let is_in_export = |url: &str| upwards(url).any(|url| listing.roots.contains(url));
    // A `_SUCCESS` above the export may be another day's.
    let last_success = |target: &str| {
        let dirs = upwards(target).filter(|url| is_in_export(url)).filter_map(|url| listing.dirs.get(url));
        dirs.flat_map(|dir| &dir.hidden).filter(|entry| entry.name == SUCCESS).map(|mark| mark.modified).max()
    };
    let oldest = LazyCell::new(|| oldest_files(listing));

    let mut skipped = Vec::new();
    for (url, dir) in &listing.dirs {
        for entry in dir.hidden.iter().filter(|entry| is_staging(&entry.name)) {
            progress.check_interrupt()?;
            let (path, mut staged) = (dir.path.join(&entry.name), Staged::default());
            // Whoever names it as an input wants its files.
            if listing.roots.iter().any(|root| upwards(root).any(|url| url == path.to_string())) {
                continue;
            }
            staged.add(&path, entry, "", 0);
            staged.0.retain(|partition, _| {
                let depth = dir.depth + partition.matches('/').count();
                is_in_export(&format!("{url}{partition}"))
                    && wanted(&partition_of(&format!("{}{partition}", dir.path.path()), depth))
            });
            for (partition, &newest) in &staged.0 {
                let target = format!("{url}{partition}");
                let is_older = || oldest.get(&target).or(oldest.get(url)).is_some_and(|visible| newest < *visible);
                let has_ended = last_success(&target).is_some_and(|success| newest <= success);
                if !(has_ended || (entry.name != TEMPORARY && is_older())) {
                    let problem = format!(
                        "a job is still writing here, or has failed: it has files in {}. Wait for it, or export \
                        again. If the export is known to be whole, remove those files",
                        entry.name
                    );
                    return Err(Error::export(&dir.path, problem));
                }
            }
            skipped.extend((!staged.0.is_empty()).then(|| format!("{path}: an earlier writer left it behind")));
        }
    }
    Ok(skipped)
}
