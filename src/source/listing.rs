//! Finds an export's data files, and refuses directories whose files alone are not the table.

mod commits;
mod formats;
mod staging;

use std::collections::{BTreeMap, HashSet};

use globset::GlobBuilder;
use xxhash_rust::xxh3::Xxh3;

pub(super) use self::formats::not_a_plain_table;
use super::partition::{Partition, is_partition_dir, partition_of};
use crate::storage::{Entry, FsPath, Storage};
use crate::{Error, Progress, Result};

/// Deeper than any table, so it is a link that leads in a circle.
const MAX_DEPTH: usize = 32;
/// So many skipped files are named, since manifests and receipts carry the list.
const MAX_SKIPPED: usize = 100;

const COPYING: &str = "._COPYING_";
const SUCCESS: &str = "_SUCCESS";

/// Whether the rows of a partition can be wanted.
type Wanted<'a> = &'a dyn Fn(&Partition) -> bool;

pub(super) struct Found {
    pub path: FsPath,
    pub entry: Entry,
    pub partition: Partition,
    /// The path below the input's own.
    pub relative: String,
}

/// A directory of the export, or of the table above it.
struct Dir {
    path: FsPath,
    /// How far it lies below the input's own path.
    depth: usize,
    /// Writers keep their marks and their unfinished files among these.
    hidden: Vec<Entry>,
    /// Whether all of its files are input.
    is_input: bool,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<Found>,
    pub empty_files: u64,
    /// What may hold rows and is not read, each as its URL and why.
    pub skipped: Vec<String>,
    /// The URLs of `files`.
    seen: HashSet<String>,
    /// By URL.
    dirs: BTreeMap<String, Dir>,
    /// The URLs of the directories that the inputs name, or that hold the files that they name.
    roots: HashSet<String>,
    /// Changes when any file is added, removed or rewritten.
    digest: Xxh3,
}

/// Spark's rule: `_SUCCESS`, `.crc` files, `_temporary`, `.hive-staging` and their like.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

/// Whether it is a writer's own record, which holds no rows.
fn is_bookkeeping(name: &str) -> bool {
    [SUCCESS, "_metadata", "_common_metadata", ".DS_Store"].contains(&name)
        || name.ends_with(".crc")
        || commits::is_record(name)
}

fn dir_of(url: &str) -> &str {
    url.rsplit_once('/').unwrap_or_default().0
}

/// `url`, then each directory above it.
fn upwards(url: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(url), |url| Some(url.rsplit_once('/')?.0))
}

impl Listing {
    /// Lists inputs in the order given, and the files of each by name.
    pub fn of(inputs: &[String], storage: &Storage, wanted: Wanted, progress: &dyn Progress) -> Result<Self> {
        let mut listing = Self::default();
        for input in inputs {
            let roots = expand(storage.path(input)?)?;
            if roots.is_empty() {
                return Err(Error::NoSuchInput { input: input.clone() });
            }
            for (root, entry, depth) in roots {
                let dir = if entry.is_dir { Some(root.clone()) } else { root.parent() };
                listing.add(root, entry, depth, wanted, progress)?;
                if let Some(dir) = dir.filter(|dir| listing.roots.insert(dir.to_string())) {
                    listing.add_surroundings(dir, wanted)?;
                }
            }
        }
        listing.skipped = staging::leftovers(&listing, wanted, progress)?;
        commits::drop_uncommitted(&mut listing)?;
        listing.finish();
        Ok(listing)
    }

    pub fn digest(&self) -> String {
        format!("{:016x}", self.digest.digest())
    }

    /// `depth` is how far below the input's own path `path` lies.
    fn add(&mut self, path: FsPath, entry: Entry, depth: usize, wanted: Wanted, progress: &dyn Progress) -> Result<()> {
        progress.check_interrupt()?;
        if !entry.is_dir {
            return self.add_file(Found::new(path, entry, depth), wanted);
        }
        if depth > MAX_DEPTH {
            return Err(Error::export(
                &path,
                format!("directories are nested over {MAX_DEPTH} deep; is a link going in a circle?"),
            ));
        }
        if !wanted(&partition_of(path.path(), depth)) {
            return Ok(());
        }
        let entries = path.list()?;
        formats::refuse_tables(&path, &entries)?;
        let (hidden, visible): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| is_hidden(&entry.name));
        for entry in visible {
            self.add(path.join(&entry.name), entry, depth + 1, wanted, progress)?;
        }
        self.dirs.insert(path.to_string(), Dir { path, depth, hidden, is_input: true });
        Ok(())
    }

    fn add_file(&mut self, found: Found, wanted: Wanted) -> Result<()> {
        if found.entry.name.ends_with(COPYING) {
            let problem = "it is still being copied. Wait for the copy to end, or remove it";
            return Err(Error::export(&found.path, problem));
        }
        // Inputs may overlap, and a file counts once.
        if wanted(&found.partition) && self.seen.insert(found.path.to_string()) {
            self.files.push(found);
        }
        Ok(())
    }

    /// An input may be one partition of a table, whose format's marks and whose writer's files lie further up.
    fn add_surroundings(&mut self, mut path: FsPath, wanted: Wanted) -> Result<()> {
        loop {
            if !self.dirs.contains_key(&path.to_string()) && wanted(&partition_of(path.path(), 0)) {
                // A table's top directory may be closed to listing, and still answer for a name.
                let marks = formats::MARKS.iter().chain(&[SUCCESS, staging::TEMPORARY, commits::SPARK_LOG]);
                let by_name = |_| marks.filter_map(|name| path.join(name).entry().ok()?).collect();
                let mut hidden = path.list().unwrap_or_else(by_name);
                formats::refuse_tables(&path, &hidden)?;
                hidden.retain(|entry| is_hidden(&entry.name));
                let dir = Dir { path: path.clone(), depth: 0, hidden, is_input: false };
                self.dirs.insert(path.to_string(), dir);
            }
            let is_in_table = is_partition_dir(path.name()) || formats::is_inner_dir(path.name());
            match path.parent() {
                Some(parent) if is_in_table => path = parent,
                _ => return Ok(()),
            }
        }
    }

    /// Takes the digest, and leaves out the files of zero bytes.
    fn finish(&mut self) {
        for dir in self.dirs.values().filter(|dir| dir.is_input) {
            for Entry { name, is_dir, len, .. } in &dir.hidden {
                let path = dir.path.join(name);
                let may_hold_rows = (*is_dir || *len > 0) && !is_bookkeeping(name) && !staging::is_staging(name);
                let is_named = || self.seen.contains(&path.to_string()) || self.roots.contains(&path.to_string());
                if may_hold_rows && !is_named() {
                    self.skipped.push(format!("{path}: its name starts with {}", &name[..1]));
                }
            }
        }
        for Found { path, entry, .. } in &self.files {
            self.digest.update(format!("{path}\0{}\0{}\0", entry.len, entry.modified).as_bytes());
        }
        for empty in self.files.extract_if(.., |found| found.entry.len == 0) {
            self.empty_files += 1;
            self.skipped.push(format!("{}: it has zero bytes", empty.path));
        }
        if self.skipped.len() > MAX_SKIPPED {
            let more = self.skipped.drain(MAX_SKIPPED..).count();
            self.skipped.push(format!("and {more} more"));
        }
    }
}

impl Found {
    /// `depth` is how far below the input's own path the file lies.
    fn new(path: FsPath, entry: Entry, depth: usize) -> Self {
        let (text, above) = (path.path(), depth.saturating_sub(1));
        let start = text.rmatch_indices('/').nth(above).map_or(0, |(at, _)| at + 1);
        Self { relative: text[start..].into(), partition: partition_of(dir_of(text), above), path, entry }
    }
}

/// What `read` gives for the first file of which it gives anything. Whatever fails is passed over, with the rest of
/// its directory: it may lie in a partition that the job does not want.
pub(super) fn peek<T>(
    inputs: &[String],
    storage: &Storage,
    progress: &dyn Progress,
    read: impl Fn(Found) -> Result<Option<T>>,
) -> Result<Option<T>> {
    let roots = inputs.iter().filter_map(|input| expand(storage.path(input).ok()?).ok());
    let mut pending: Vec<_> = roots.flatten().rev().collect();
    let mut failed_dir = None;
    while let Some((path, entry, depth)) = pending.pop() {
        progress.check_interrupt()?;
        let dir = Some(dir_of(path.path()).to_owned());
        if entry.is_dir && depth <= MAX_DEPTH {
            let visible = path.list().unwrap_or_default().into_iter().filter(|entry| !is_hidden(&entry.name));
            pending.extend(visible.rev().map(|entry| (path.join(&entry.name), entry, depth + 1)));
        } else if !entry.is_dir && entry.len > 0 && dir != failed_dir {
            match read(Found::new(path, entry, depth)) {
                Ok(None) => {}
                Ok(found) => return Ok(found),
                Err(_) => failed_dir = dir,
            }
        }
    }
    Ok(None)
}

/// What a path stands for: itself if it exists, else what its `*`, `?`, `[...]` and `{a,b}` match.
/// Each comes with its depth below the last directory that is spelled out.
fn expand(path: FsPath) -> Result<Vec<(FsPath, Entry, usize)>> {
    if let Some(entry) = path.entry()? {
        return Ok(vec![(path, entry, 0)]);
    }
    let Some(parent) = path.parent().filter(|_| path.path().contains(['*', '?', '[', '{'])) else {
        return Ok(Vec::new());
    };
    let pattern =
        GlobBuilder::new(path.name()).build().map_err(|cause| Error::setting(&path, cause))?.compile_matcher();
    let mut matches = Vec::new();
    for (dir, _, depth) in expand(parent)?.into_iter().filter(|(_, entry, _)| entry.is_dir) {
        let is_match = |entry: &Entry| {
            entry.name == path.name()
                || (!is_hidden(&entry.name) && pattern.is_match(entry.name.trim_end_matches(COPYING)))
        };
        matches.extend(dir.list()?.into_iter().filter(is_match).map(|entry| (dir.join(&entry.name), entry, depth + 1)));
    }
    Ok(matches)
}
