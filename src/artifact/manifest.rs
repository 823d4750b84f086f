//! What a build holds. It has no region numbers and no load state, so it serves any cluster.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FileRows, MANIFEST, digest_of, family_dir, manifest_path, rejects_path, table_dir};
use crate::job::{Job, Table, TableName};
use crate::regions::KeyRange;
use crate::storage::{FsPath, RangeReader, versioned};
use crate::{Error, EscapedBytes, Result, in_parallel};

const FORMAT_VERSION: u32 = 2;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub format_version: u32,
    pub written_by: String,
    /// The job's fingerprint.
    pub fingerprint: String,
    /// The table, then its indexes: the order in which to load them.
    pub tables: Vec<TableManifest>,
    /// The sums of the decimal columns, over the source rows that pass the predicate.
    pub totals: BTreeMap<String, String>,
    pub job: Job,
}

/// `read` = `written` + `duplicates` + `filtered` + `rejected`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RowCounts {
    pub read: u64,
    pub written: u64,
    pub duplicates: u64,
    pub filtered: u64,
    pub rejected: u64,
    /// Of the duplicates, those that lost to a different row. The others were identical.
    pub superseded: u64,
    /// Of the filtered, those that have no entry in an index because its column is NULL.
    pub null_keys: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableManifest {
    pub name: TableName,
    pub rows: RowCounts,
    pub families: Vec<FamilyManifest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FamilyManifest {
    pub name: String,
    /// In key order.
    pub files: Vec<FileManifest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileManifest {
    /// Also its digest: the XXH3-128 of its bytes.
    pub name: String,
    pub bytes: u64,
    pub cells: u64,
    pub first_row: EscapedBytes,
    pub last_row: EscapedBytes,
}

impl TableManifest {
    pub(crate) fn new(table: &Table, rows: RowCounts, families: Vec<FamilyManifest>) -> Result<Self> {
        let accounted = rows.written + rows.duplicates + rows.filtered + rows.rejected;
        if accounted != rows.read {
            let problem = format!(
                "{} rows were read, and {accounted} came out of the sort. This is a bug in hfilegen",
                rows.read
            );
            return Err(Error::export(&table.name, problem));
        }
        Ok(Self { name: table.name.clone(), rows, families })
    }

    pub fn files(&self) -> impl Iterator<Item = &FileManifest> {
        self.families.iter().flat_map(|family| &family.files)
    }
}

impl FileManifest {
    /// Whether the open file has this one's first row, last row and number of cells.
    pub(crate) fn describes(&self, reader: &hfile_format::Reader<RangeReader>) -> bool {
        let rows = [reader.first_key(), reader.last_key()].map(|key| key.map(|key| key.row));
        reader.trailer().cells == self.cells && rows == [Some(&*self.first_row), Some(&*self.last_row)]
    }

    /// Fails unless `path` has this file's bytes.
    pub(crate) fn check_digest(&self, path: &FsPath) -> Result<()> {
        self.check_against(&digest_of(path)?, path)
    }

    /// Fails unless `digest`, which was taken of `path`, is this file's.
    pub(crate) fn check_against(&self, digest: &str, path: &FsPath) -> Result<()> {
        let damaged = || Error::damaged(path, "its bytes are not those that were built. Build again");
        (digest == self.name).then_some(()).ok_or_else(damaged)
    }
}

impl FamilyManifest {
    /// The files that may have rows in `range`.
    pub fn files_in(&self, range: &KeyRange) -> &[FileManifest] {
        let rest = &self.files[self.files.partition_point(|file| file.last_row < range.start)..];
        &rest[..rest.partition_point(|file| range.end.is_empty() || file.first_row < range.end)]
    }
}

impl Manifest {
    /// Whether `dir` has a manifest of the same files.
    pub(crate) fn is_in(&self, dir: &FsPath) -> bool {
        Self::read(dir).is_ok_and(|there| there.tables == self.tables)
    }

    /// Fails unless every file is in `build`, at its size.
    pub(crate) fn check_sizes(&self, build: &FsPath) -> Result<()> {
        for built in self.files() {
            let path = built.path_in(build);
            if path.entry()?.is_none_or(|entry| entry.len != built.file.bytes) {
                return Err(Error::damaged(
                    build,
                    format!("{path} is missing, or has another size than the manifest says. Build again"),
                ));
            }
        }
        Ok(())
    }

    /// The rows of one table of the build in `build`.
    pub(crate) fn rows<'a>(&'a self, build: &FsPath, table: usize, range: &'a KeyRange) -> FileRows<'a> {
        let (rules, built) = (&self.job.tables[table], &self.tables[table]);
        FileRows::new(&self.job, &table_dir(build, &built.name), rules.families.iter().zip(&built.families), range)
    }

    pub(crate) fn new(job: &Job, totals: BTreeMap<String, String>, tables: Vec<TableManifest>) -> Self {
        let written_by = concat!("hfilegen ", env!("CARGO_PKG_VERSION")).into();
        Self {
            format_version: FORMAT_VERSION,
            written_by,
            fingerprint: job.fingerprint(),
            tables,
            totals,
            job: job.clone(),
        }
    }

    /// Of the build in `dir`.
    pub fn read(dir: &FsPath) -> Result<Self> {
        let path = manifest_path(dir);
        let missing =
            || Error::setting(dir, format!("it has no {MANIFEST}; give the directory that `hfilegen build` made"));
        let manifest: Self = versioned::read(&path, FORMAT_VERSION, "Build again")?.ok_or_else(missing)?;
        if !manifest.is_consistent() {
            return Err(Error::damaged(&path, "its tables and files do not fit its job. Build again"));
        }
        Ok(manifest)
    }

    /// Its names become paths, and its tables are looked up in its job by position.
    fn is_consistent(&self) -> bool {
        let is_digest = |name: &str| name.len() == 32 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let fits = |(built, table): (&TableManifest, &Table)| {
            built.name == table.name
                && built.families.iter().map(|family| &family.name).eq(table.families.iter().map(|family| &family.name))
                && built.families.iter().all(|family| crate::job::check_family_name(&family.name).is_ok())
                && built.files().all(|file| is_digest(&file.name))
        };
        !self.tables.is_empty()
            && self.tables.len() == self.job.tables.len()
            && self.tables.iter().zip(&self.job.tables).all(fits)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        versioned::to_bytes(self)
    }

    /// Removes the build in `build`, and leaves whatever else has been put there.
    pub(crate) fn remove(&self, build: &FsPath) -> Result<()> {
        let files: Vec<FsPath> = self.files().map(|file| file.path_in(build)).collect();
        in_parallel(&files, 8, FsPath::remove)?;
        for table in &self.tables {
            for family in &table.families {
                family_dir(build, &table.name, &family.name).remove_if_empty()?;
            }
            table_dir(build, &table.name).remove_if_empty()?;
        }
        rejects_path(build).remove()?;
        manifest_path(build).remove()?;
        build.remove_if_empty()
    }
}
