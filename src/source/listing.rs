//! Finds an export's data files, and refuses folders whose files alone are not the table.

use std::collections::HashSet;

use globset::GlobBuilder;
use xxhash_rust::xxh3::Xxh3;

use super::partition::{Partition, is_partition_folder, partition_of};
use crate::storage::{Entry, Place, Storage};
use crate::{Error, Progress, Result};

/// Deeper than any table, so it is a link that leads in a circle.
const MAX_DEPTH: usize = 32;

const COPYING: &str = "._COPYING_";
const HOW_TO_EXPORT: &str = "Export it first, as with INSERT OVERWRITE DIRECTORY '...' STORED AS PARQUET SELECT ...";

pub(super) struct Found {
    pub place: Place,
    pub entry: Entry,
    pub partition: Partition,
    /// The path below the input's own.
    pub relative: String,
}

#[derive(Default)]
pub(super) struct Listing {
    pub files: Vec<Found>,
    pub empty_files: u64,
    pub skipped: Vec<String>,
    seen: HashSet<String>,
    /// Changes when any file is added, removed or rewritten.
    digest: Xxh3,
}

/// Spark's rule: `_SUCCESS`, `.crc` files, `_temporary`, `.hive-staging` and their like.
fn is_hidden(name: &str) -> bool {
    name.starts_with('.') || (name.starts_with('_') && !name.contains('='))
}

pub(super) fn not_a_plain_table(place: &Place, format: &str) -> Error {
    Error::export(place, format!("this is {format}, whose files also hold deleted and replaced rows. {HOW_TO_EXPORT}"))
}

impl Listing {
    /// Lists inputs in the order given, and the files of each by name. `wanted` can rule out a partition's folder.
    pub fn of(
        inputs: &[String],
        storage: &Storage,
        wanted: &dyn Fn(&Partition) -> bool,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let mut listing = Self::default();
        for input in inputs {
            let roots = expand(storage.place(input)?)?;
            if roots.is_empty() {
                return Err(Error::NoSuchInput { input: input.clone() });
            }
            for (root, entry, depth) in roots {
                let folder = if entry.is_folder { Some(root.clone()) } else { root.parent() };
                if let Some(folder) = folder.filter(|folder| listing.seen.insert(folder.to_string())) {
                    check_surroundings(folder)?;
                }
                listing.add(root, entry, depth, wanted, progress)?;
            }
        }
        Ok(listing)
    }

    pub fn digest(&self) -> String {
        format!("{:016x}", self.digest.digest())
    }

    /// `depth` is how far below the input's own path `place` lies.
    fn add(
        &mut self,
        place: Place,
        entry: Entry,
        depth: usize,
        wanted: &dyn Fn(&Partition) -> bool,
        progress: &dyn Progress,
    ) -> Result<()> {
        progress.check_interrupt()?;
        if !entry.is_folder {
            return self.add_file(place, entry, depth, wanted);
        }
        if depth > MAX_DEPTH {
            return Err(Error::export(
                &place,
                format!("folders are nested over {MAX_DEPTH} deep; is a link going in a circle?"),
            ));
        }
        if !wanted(&partition_of(place.path(), depth)) {
            return Ok(());
        }
        let entries = place.list()?;
        refuse_table_formats(&place, &entries)?;
        if entries.iter().any(|entry| entry.name == "_temporary") {
            refuse_unfinished_job(&place, "")?;
        }
        for entry in entries.into_iter().filter(|entry| !is_hidden(&entry.name)) {
            self.add(place.join(&entry.name), entry, depth + 1, wanted, progress)?;
        }
        Ok(())
    }

    fn add_file(
        &mut self,
        place: Place,
        entry: Entry,
        depth: usize,
        wanted: &dyn Fn(&Partition) -> bool,
    ) -> Result<()> {
        if entry.name.ends_with(COPYING) {
            return Err(Error::export(&place, "it is still being copied. Wait for the copy to end, or remove it"));
        }
        let folder = place.path().rsplit_once('/').unwrap_or_default().0;
        let partition = partition_of(folder, depth.saturating_sub(1));
        // Inputs may overlap, and a file counts once.
        if !wanted(&partition) || !self.seen.insert(place.to_string()) {
            return Ok(());
        }
        self.digest.update(format!("{place}\0{}\0{}\0", entry.len, entry.modified).as_bytes());
        if entry.len == 0 {
            self.empty_files += 1;
            self.skipped.push(format!("{place}: it has zero bytes"));
        } else {
            let start = place.path().rmatch_indices('/').nth(depth.saturating_sub(1)).map_or(0, |(at, _)| at + 1);
            self.files.push(Found { relative: place.path()[start..].into(), place, entry, partition });
        }
        Ok(())
    }
}

/// What a path stands for: itself if it exists, else what its `*`, `?`, `[...]` and `{a,b}` match.
/// Each comes with its depth below the last folder that is spelled out.
fn expand(place: Place) -> Result<Vec<(Place, Entry, usize)>> {
    if let Some(entry) = place.entry()? {
        return Ok(vec![(place, entry, 0)]);
    }
    let Some(parent) = place.parent().filter(|_| place.path().contains(['*', '?', '[', '{'])) else {
        return Ok(Vec::new());
    };
    let pattern =
        GlobBuilder::new(place.name()).build().map_err(|cause| Error::setting(&place, cause))?.compile_matcher();
    let mut matches = Vec::new();
    for (folder, _, depth) in expand(parent)?.into_iter().filter(|(_, entry, _)| entry.is_folder) {
        let is_match = |entry: &Entry| {
            entry.name == place.name()
                || (!is_hidden(&entry.name) && pattern.is_match(entry.name.trim_end_matches(COPYING)))
        };
        matches.extend(
            folder.list()?.into_iter().filter(is_match).map(|entry| (folder.join(&entry.name), entry, depth + 1)),
        );
    }
    Ok(matches)
}

/// `partition` is the path below `folder` that we read. A `_SUCCESS` above it may be another day's.
fn refuse_unfinished_job(folder: &Place, partition: &str) -> Result<()> {
    let has = |name: &str| folder.join(name).entry().is_ok_and(|entry| entry.is_some());
    if has("_temporary")
        && !(partition.is_empty() && has("_SUCCESS"))
        && holds_a_file(&folder.join("_temporary"), partition, 0)?
    {
        let problem =
            "a job is still writing here, or has failed: it has files in _temporary. Wait for it, or export again";
        return Err(Error::export(folder, problem));
    }
    Ok(())
}

fn holds_a_file(folder: &Place, partition: &str, depth: usize) -> Result<bool> {
    for entry in folder.list()? {
        let place = folder.join(&entry.name);
        let is_found = match entry.is_folder {
            true => depth > MAX_DEPTH || holds_a_file(&place, partition, depth + 1)?,
            false => {
                place.path().rsplit("/_temporary").next().is_some_and(|below| below.contains(&format!("{partition}/")))
            }
        };
        if is_found {
            return Ok(true);
        }
    }
    Ok(false)
}

fn is_acid_folder(name: &str) -> bool {
    let numbers = ["base_", "delta_", "delete_delta_"].iter().find_map(|prefix| name.strip_prefix(prefix));
    // A write id has seven digits; `delta_20240115` is someone's own folder.
    numbers
        .is_some_and(|numbers| numbers.split('_').next().is_some_and(|id| id.len() == 7 && id.parse::<u32>().is_ok()))
}

fn refuse_table_formats(folder: &Place, entries: &[Entry]) -> Result<()> {
    for Entry { name, is_folder, .. } in entries {
        let format = match name.as_str() {
            "_delta_log" => "a Delta table",
            ".hoodie" | ".hoodie_partition_metadata" => "a Hudi table",
            "metadata" if *is_folder && is_iceberg_metadata(&folder.join(name))? => "an Iceberg table",
            _ if name == "_orc_acid_version" || (*is_folder && is_acid_folder(name)) => "a Hive ACID table",
            _ => continue,
        };
        return Err(not_a_plain_table(folder, format));
    }
    Ok(())
}

fn is_iceberg_metadata(folder: &Place) -> Result<bool> {
    Ok(folder.list()?.iter().any(|entry| entry.name.contains(".metadata.json")))
}

/// An input may be one partition of a table, whose format's marks and whose writer's files lie further up.
fn check_surroundings(mut folder: Place) -> Result<()> {
    let mut partition = String::new();
    loop {
        refuse_unfinished_job(&folder, &partition)?;
        partition = format!("/{}{partition}", folder.name());
        if is_acid_folder(folder.name()) {
            return Err(not_a_plain_table(&folder, "a Hive ACID table"));
        }
        // Looked up by name: a table's top folder may be long to list, or closed to us.
        let marks = ["_delta_log", ".hoodie", ".hoodie_partition_metadata", "metadata"];
        let found: Vec<Entry> = marks.iter().filter_map(|name| folder.join(name).entry().ok()?).collect();
        refuse_table_formats(&folder, &found)?;
        match folder.parent() {
            Some(parent) if is_partition_folder(folder.name()) || folder.name() == "data" => folder = parent,
            _ => return Ok(()),
        }
    }
}
