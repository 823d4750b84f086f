//! An export, fixed: its files, and one schema for them all. Every footer is read before any work starts.

use std::collections::{BTreeMap, HashMap, HashSet};

use hfilegen_base::unknown_name;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::convert::Calendar;
use super::filter::Filter;
use super::footer::Footer;
use super::listing::{Found, Listing, peek};
use super::partition::Partition;
use super::schema::{FileFacts, Schema};
use crate::size::MIB;
use crate::storage::Storage;
use crate::value::{Column, ColumnType, Zone};
use crate::{Error, Origin, Progress, Result};

/// Footers read at a time, since those of wide tables are large.
const FOOTERS_AT_ONCE: usize = 64;
/// Up to this size, a file is known by all of its bytes. With few rows, a changed value often leaves the footer as it is.
const SMALL_FILE: u64 = MIB as u64;

/// What the user says of an export.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ScanOptions {
    /// Files, directories or globs.
    pub inputs: Vec<String>,
    /// A SQL predicate.
    pub filter: Option<String>,
    /// What `${name}` stands for in the predicate's strings, and in templates where no column has the name.
    pub vars: BTreeMap<String, String>,
    pub time_zone: Option<Zone>,
    /// For files that do not name theirs.
    pub calendar: Option<Calendar>,
    /// The names of `_col0`, `_col1` and so on.
    pub column_names: Vec<String>,
    /// Types to widen columns to, or to read partition directories as.
    pub types: BTreeMap<String, ColumnType>,
    /// Whether a column that some files lack is NULL there.
    pub allow_missing_columns: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DatasetFile {
    pub url: String,
    pub len: u64,
    pub rows: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub partition: Partition,
    /// From its footer, its partition and its path within the export: the same wherever the export is copied to.
    pub identity: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatasetColumn {
    /// In lower case, as in Hive.
    pub name: String,
    #[serde(rename = "type")]
    pub kind: ColumnType,
    pub is_partition: bool,
    /// Why a job cannot use it, if so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// The most memory that decoding it takes in any one row group or stripe.
    pub decode_memory: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub options: ScanOptions,
    pub files: Vec<DatasetFile>,
    pub columns: Vec<DatasetColumn>,
    /// The option, or else the zone that all the files' writers recorded.
    pub zone: Option<Zone>,
    /// Files of zero bytes, which were skipped.
    pub empty_files: u64,
    /// The files and directories that may hold rows and were not read, each as its URL and why.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<String>,
    /// How many files have data that no checksum covers. Format version 1 does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub files_without_checksums: Option<u64>,
    /// The oldest modification time among the files, in milliseconds since 1970.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub oldest_modified: Option<i64>,
    /// The types with which the predicate ruled out partitions.
    partition_types: BTreeMap<String, ColumnType>,
    listing_digest: String,
    /// Of the contents of the small files. Format version 1 has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    content_digest: Option<String>,
}

fn list(
    options: &ScanOptions,
    types: &BTreeMap<String, ColumnType>,
    storage: &Storage,
    progress: &dyn Progress,
) -> Result<Listing> {
    let filter = options.filter.as_ref().map(|_| Filter::for_partitions(options, types)).transpose()?;
    let wanted = |partition: &Partition| filter.as_ref().is_none_or(|filter| filter.may_match_partition(partition));
    Listing::of(&options.inputs, storage, &wanted, progress)
}

/// The types of the partition columns: as declared, or as the first file with rows has them if it stores them too.
fn partition_types(
    options: &ScanOptions,
    storage: &Storage,
    progress: &dyn Progress,
) -> Result<BTreeMap<String, ColumnType>> {
    if options.filter.is_none() {
        return Ok(BTreeMap::new());
    }
    let types_in = |found: Found| {
        let (_, footer) = Footer::read(found.path)?;
        let typed = |name: String| {
            let stored = footer.columns.iter().find(|(stored, _)| stored.to_lowercase() == name);
            let kind = options.types.get(&name).map(|kind| kind.as_read()).or(stored.map(|(_, stored)| stored.kind));
            (name, kind.filter(|kind| *kind != ColumnType::Void).unwrap_or(ColumnType::String))
        };
        Ok((footer.rows() > 0).then(|| found.partition.into_keys().map(typed).collect()))
    };
    Ok(peek(&options.inputs, storage, progress, types_in)?.unwrap_or_default())
}

fn content_digest(found: &Found) -> Result<u64> {
    Ok(if found.entry.len <= SMALL_FILE { xxh3_64(&found.path.read_all()?) } else { 0 })
}

impl Dataset {
    pub fn scan(mut options: ScanOptions, storage: &Storage, progress: &dyn Progress) -> Result<Self> {
        options.inputs = storage.urls(&options.inputs)?;
        options.types = options.types.into_iter().map(|(name, kind)| (name.to_lowercase(), kind)).collect();
        let mut types = partition_types(&options, storage, progress)?;
        let mut export = Self::scan_with(options, types.clone(), storage, progress)?;
        // A partition must be ruled out by the type that its rows would be compared by.
        if export.retyped_partitions()?.next().is_some() {
            types.extend(export.retyped_partitions()?.map(|column| (column.name.clone(), column.kind)));
            export = Self::scan_with(export.options, types, storage, progress)?;
        }
        if let Some(DatasetColumn { name, .. }) = export.retyped_partitions()?.next() {
            let problem =
                format!("the files disagree on the type of the partition `{name}`. Give it with --type {name}=...");
            return Err(Error::setting("--where", problem));
        }
        export.check_partition_values()?;
        Ok(export)
    }

    fn scan_with(
        options: ScanOptions,
        partition_types: BTreeMap<String, ColumnType>,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Self> {
        let listing = list(&options, &partition_types, storage, progress)?;
        let (mut schema, mut contents) = (Schema::default(), Xxh3::new());
        for files in listing.files.chunks(FOOTERS_AT_ONCE) {
            progress.check_interrupt()?;
            let read = |found| Ok((FileFacts::read(found, &options)?, content_digest(found)?));
            for outcome in files.par_iter().map(read).collect::<Vec<Result<_>>>() {
                let (facts, digest) = outcome?;
                schema.add(facts, &options);
                contents.update(&digest.to_le_bytes());
            }
        }
        Ok(Self {
            zone: options.time_zone.clone().or(schema.writers_zone.clone().flatten()),
            columns: schema.finish(&options)?,
            files_without_checksums: Some(schema.files_without_checksums),
            files: schema.files,
            empty_files: listing.empty_files,
            oldest_modified: listing.files.iter().map(|found| found.entry.modified as i64).min(),
            listing_digest: listing.digest(),
            content_digest: Some(format!("{:016x}", contents.digest())),
            skipped: listing.skipped,
            partition_types,
            options,
        })
    }

    /// The columns by which the predicate ruled out partitions under another type than the files then gave them.
    fn retyped_partitions(&self) -> Result<impl Iterator<Item = &DatasetColumn>> {
        let filter = self.options.filter.as_ref().map(|_| Filter::for_partitions(&self.options, &self.partition_types));
        let used: Vec<(String, ColumnType)> = filter.transpose()?.iter().flat_map(Filter::used_partitions).collect();
        Ok(self.columns.iter().filter(move |column| {
            column.problem.is_none() && used.iter().any(|(name, kind)| *name == column.name && *kind != column.kind)
        }))
    }

    fn check_partition_values(&self) -> Result<()> {
        for column in self.columns.iter().filter(|column| column.is_partition) {
            let is_invalid = |file: &&DatasetFile| {
                let text = file.partition.get(&column.name).cloned().flatten();
                text.is_some_and(|text| Column::parse(column.kind, 1, &text, &self.zone()).is_none())
            };
            if let Some(file) = self.files.iter().find(is_invalid) {
                return Err(Error::export(
                    &file.url,
                    format!("its partition `{}` is not of type {}", column.name, column.kind),
                ));
            }
        }
        Ok(())
    }

    /// Whether the inputs still list the same files, by name, size and time, with no writer at work among them.
    /// It reads no footer. An input that is gone is [`Error::NoSuchInput`].
    pub fn has_same_listing(&self, storage: &Storage, progress: &dyn Progress) -> Result<bool> {
        match list(&self.options, &self.partition_types, storage, progress) {
            Ok(listing) => Ok(listing.digest() == self.listing_digest),
            Err(Error::Export { .. }) => Ok(false),
            Err(other) => Err(other),
        }
    }

    /// Fails if a file has been added, removed or rewritten since the scan.
    pub fn check_unchanged(&self, storage: &Storage, progress: &dyn Progress) -> Result<()> {
        match list(&self.options, &self.partition_types, storage, progress) {
            Ok(listing) if listing.digest() == self.listing_digest => Ok(()),
            Ok(_) | Err(Error::Setting { .. } | Error::NoSuchInput { .. }) => {
                let problem = "its files have changed since the job started. Run again once nothing writes there";
                Err(Error::export(self.options.inputs.join(", "), problem))
            }
            Err(other) => Err(other),
        }
    }

    /// Whether its files are gone or, if `in_part`, whole directories of them, with none of the rest written after `since`.
    pub(crate) fn was_dropped(
        &self,
        in_part: bool,
        since: i64,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let mut left = HashMap::new();
        for input in &self.options.inputs {
            let options = ScanOptions { inputs: vec![input.clone()], ..self.options.clone() };
            match list(&options, &self.partition_types, storage, progress) {
                Ok(listing) => {
                    left.extend(listing.files.into_iter().map(|found| (found.path.to_string(), found.entry)))
                }
                Err(Error::NoSuchInput { .. }) => {}
                Err(other) => return Err(other),
            }
        }
        let dir = |url: &str| url.rsplit_once('/').unwrap_or_default().0.to_owned();
        let dirs: HashSet<String> = left.keys().map(|url| dir(url)).collect();
        let (kept, gone): (Vec<_>, Vec<_>) = self.files.iter().partition(|file| dirs.contains(&dir(&file.url)));
        let is_untouched = |file: &&DatasetFile| {
            left.get(&file.url).is_some_and(|entry| entry.len == file.len && entry.modified as i64 <= since)
        };
        Ok(!gone.is_empty()
            && (in_part || left.is_empty())
            && kept.len() == left.len()
            && kept.iter().all(is_untouched))
    }

    /// Whether both found the same files: by name, size, time and footer, and small ones by their contents.
    pub(crate) fn has_files_of(&self, other: &Self) -> bool {
        let contents = self.content_digest.as_ref().zip(other.content_digest.as_ref());
        self.listing_digest == other.listing_digest
            && self.files == other.files
            && contents.is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    pub(crate) fn zone(&self) -> Zone {
        self.zone.clone().unwrap_or(Zone::UNKNOWN)
    }

    /// The position of a column that a job can use, or else what is wrong.
    pub(crate) fn column(&self, name: &str) -> Result<usize, String> {
        let wanted = name.to_lowercase();
        let Some(at) = self.columns.iter().position(|column| column.name == wanted) else {
            let problem = unknown_name("column", name, self.columns.iter().map(|column| column.name.as_str()));
            let is_positional = self.columns.iter().any(|column| column.name == "_col0");
            return Err(problem + if is_positional { ". Name the columns, in order, with --column-names" } else { "" });
        };
        self.columns[at].problem.clone().map_or(Ok(at), Err)
    }

    /// Where the row with this position in the whole export came from.
    pub(crate) fn origin(&self, mut ordinal: u64) -> Origin {
        let is_here = |file: &&DatasetFile| ordinal.checked_sub(file.rows).map(|rest| ordinal = rest).is_none();
        let file = self.files.iter().find(is_here).map(|file| file.url.clone()).unwrap_or_default();
        Origin { file, row: ordinal + 1 }
    }

    /// An export of no files with these columns, for values that do not come from files.
    pub fn of_columns(options: ScanOptions, columns: impl IntoIterator<Item = (String, ColumnType)>) -> Self {
        let column = |(name, kind): (String, ColumnType)| DatasetColumn {
            kind: kind.as_read(),
            ..DatasetColumn::new(&name.to_lowercase())
        };
        Self {
            zone: options.time_zone.clone(),
            columns: columns.into_iter().map(column).collect(),
            files: Vec::new(),
            empty_files: 0,
            skipped: Vec::new(),
            files_without_checksums: None,
            oldest_modified: None,
            partition_types: BTreeMap::new(),
            listing_digest: String::new(),
            content_digest: None,
            options,
        }
    }
}

impl DatasetColumn {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.into(), kind: ColumnType::Void, is_partition: false, problem: None, decode_memory: 0 }
    }
}
