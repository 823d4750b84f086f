//! The key registry: a digest of each row of many partitions, so that a backfill which never talks
//! to HBase still stops on a key that an earlier partition holds with other values.
//!
//! An entry's key is its table's number and the rowkey. Its value has, for each partition with that key,
//! the partition's u32 id and the row's u64 digest. Only ids in the catalog count, and the catalog
//! is one value: so a partition enters, is replaced or is dropped by a single write.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, RwLock};

use rayon::prelude::*;
use rocksdb::{
    BlockBasedOptions, CompactionDecision, DB, IngestExternalFileOptions, Options, SstFileWriter, WriteOptions,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::artifact::Manifest;
use crate::build::{KeyCheck, Share};
use crate::job::{Job, Role, TableName};
use crate::row::{Row, RowStream};
use crate::storage::FsPath;
use crate::stored::Comparison;
use crate::{Error, EscapedBytes, Progress, Result, Unit, lock};

const FORMAT_VERSION: u32 = 1;
/// Shorter than the key of any entry.
const CATALOG: &[u8] = b"c";
const TABLE_LEN: usize = 2;
const HOLDER_LEN: usize = 12;
/// A file's Bloom filter is built in memory.
const KEYS_PER_FILE: u64 = 4_000_000;
/// Each builds such a filter.
const MAX_RANGES_AT_ONCE: usize = 8;

static FILE_OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let (mut options, mut blocks) = (Options::default(), BlockBasedOptions::default());
    blocks.set_bloom_filter(12.0, false);
    options.set_block_based_table_factory(&blocks);
    options.set_compression_type(rocksdb::DBCompressionType::Lz4);
    options
});

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegisteredPartition {
    pub id: u32,
    /// The table, the inputs, the predicate and the variables.
    pub name: String,
    pub keys: u64,
    /// Milliseconds since 1970.
    pub registered_at: i64,
}

#[derive(Default, Serialize, Deserialize)]
struct Catalog {
    format_version: u32,
    last_id: u32,
    tables: Vec<String>,
    partitions: Vec<RegisteredPartition>,
}

pub struct Registry {
    dir: PathBuf,
    db: DB,
    catalog: Mutex<Catalog>,
    /// The ids whose entries compaction must keep; `None` until the catalog has been read.
    live: Arc<RwLock<Option<HashSet<u32>>>>,
}

type LookupResult<'db> = Result<Option<rocksdb::DBPinnableSlice<'db>>, rocksdb::Error>;

fn holders(value: &[u8]) -> impl Iterator<Item = (u32, &[u8; HOLDER_LEN])> {
    value
        .as_chunks::<HOLDER_LEN>()
        .0
        .iter()
        .map(|holder @ &[a, b, c, d, ..]| (u32::from_be_bytes([a, b, c, d]), holder))
}

fn failed(dir: &Path, cause: impl std::fmt::Display) -> Error {
    Error::io(format_args!("use the key registry in {}", dir.display()), std::io::Error::other(cause.to_string()))
}

impl Registry {
    /// Only one process can have it open.
    pub fn open(dir: &Path, creates: bool) -> Result<Self> {
        // Its first file is there before RocksDB's, so that a registry killed at birth is still known as one.
        let mark = dir.join("hfilegen-registry");
        if !mark.exists() {
            if !creates || dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                return Err(Error::setting(dir.display(), "it is not a key registry"));
            }
            let created =
                std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700).create(dir);
            created.and_then(|()| std::fs::write(&mark, "")).map_err(|cause| failed(dir, cause))?;
        }
        let live = Arc::<RwLock<Option<HashSet<u32>>>>::default();
        let options = Self::options(live.clone());
        let db = DB::open_cf_with_opts(&options, dir, [(rocksdb::DEFAULT_COLUMN_FAMILY_NAME, options.clone())])
            .map_err(|cause| failed(dir, cause))?;
        let catalog = match db.get(CATALOG).map_err(|cause| failed(dir, cause))? {
            Some(bytes) => serde_json::from_slice(&bytes).map_err(|cause| Error::damaged(dir.display(), cause))?,
            None => Catalog { format_version: FORMAT_VERSION, ..Catalog::default() },
        };
        if catalog.format_version != FORMAT_VERSION {
            return Err(Error::setting(
                dir.display(),
                format!("it has format version {}; use a newer hfilegen", catalog.format_version),
            ));
        }
        Ok(Self { dir: dir.into(), db, catalog: catalog.into(), live })
    }

    fn options(live: Arc<RwLock<Option<HashSet<u32>>>>) -> Options {
        let mut options = FILE_OPTIONS.clone();
        options.create_if_missing(true);
        options.set_keep_log_file_num(2);
        // Every partition spans all keys, so levels would rewrite everything each time.
        options.set_compaction_style(rocksdb::DBCompactionStyle::Universal);
        options.set_num_levels(40);
        options.set_level_zero_file_num_compaction_trigger(24);
        options.set_level_zero_slowdown_writes_trigger(i32::MAX);
        options.set_level_zero_stop_writes_trigger(i32::MAX);
        options.set_compaction_filter("dropped partitions", move |_, key: &[u8], value: &[u8]| {
            let is_dead = |live: &HashSet<u32>| key != CATALOG && holders(value).all(|(id, _)| !live.contains(&id));
            if live.read().is_ok_and(|live| live.as_ref().is_some_and(is_dead)) {
                CompactionDecision::Remove
            } else {
                CompactionDecision::Keep
            }
        });
        options
    }

    pub fn partitions(&self) -> Vec<RegisteredPartition> {
        lock(&self.catalog).partitions.clone()
    }

    /// `entering` is an id that is not in the catalog yet, and must outlast compaction all the same.
    fn save(&self, catalog: &Catalog, entering: Option<u32>) -> Result<()> {
        let mut durably = WriteOptions::default();
        durably.set_sync(true);
        let bytes = serde_json::to_vec(catalog).map_err(|cause| failed(&self.dir, cause))?;
        self.db.put_opt(CATALOG, bytes, &durably).map_err(|cause| failed(&self.dir, cause))?;
        if let Ok(mut live) = self.live.write() {
            *live = Some(catalog.partitions.iter().map(|partition| partition.id).chain(entering).collect());
        }
        Ok(())
    }

    /// Forgets the partitions with these ids, and frees their room.
    pub fn drop_partitions(&self, ids: &[u32]) -> Result<()> {
        let catalog = &mut *lock(&self.catalog);
        if let Some(unknown) = ids.iter().find(|id| catalog.partitions.iter().all(|partition| partition.id != **id)) {
            return Err(Error::setting("--drop", format!("there is no partition {unknown}")));
        }
        catalog.partitions.retain(|partition| !ids.contains(&partition.id));
        self.save(catalog, None)?;
        self.db.compact_range(None::<&[u8]>, None::<&[u8]>);
        Ok(())
    }
}

impl Catalog {
    /// What the keys of a table's entries start with. A new table gets the next number.
    fn prefix_of(&mut self, table: &TableName) -> Result<[u8; TABLE_LEN]> {
        let name = format!("{}:{}", table.parts().0, table.parts().1);
        let number = self.tables.iter().position(|known| *known == name).unwrap_or(self.tables.len());
        let prefix =
            u16::try_from(number).map_err(|_| Error::setting("--key-registry", "it is full, with 65,536 tables"))?;
        if number == self.tables.len() {
            self.tables.push(name);
        }
        Ok(prefix.to_be_bytes())
    }
}

fn partition_name(job: &Job) -> String {
    let options = &job.source.options;
    let expanded =
        |sql: &String| crate::vars::expand_vars(sql, &options.vars, |value| value.into()).unwrap_or(sql.clone());
    let filter = options.filter.as_ref().map_or(String::new(), |sql| format!(" where {}", expanded(sql)));
    let vars: String = options.vars.iter().map(|(name, value)| format!(", {name}={value}")).collect();
    format!("{} from {}{filter}{vars}", job.tables[0].name, options.inputs.join(", "))
}

impl KeyCheck for Registry {
    /// Reads the build's files, and takes their keys in unless one conflicts.
    fn admit(&self, dir: &FsPath, manifest: &Manifest, progress: &dyn Progress) -> Result<()> {
        let (catalog, job) = (&mut *lock(&self.catalog), &manifest.job);
        let mut tables = Vec::new();
        for (number, table) in job.tables.iter().enumerate() {
            tables.push((catalog.prefix_of(&table.name)?, Comparison::new(job, number)));
        }
        catalog.last_id += 1;
        self.save(catalog, Some(catalog.last_id))?;

        let (name, incoming) = (partition_name(job), self.dir.join("incoming"));
        let _ = std::fs::remove_dir_all(&incoming);
        std::fs::create_dir(&incoming).map_err(|cause| failed(&self.dir, cause))?;
        let admission = Admission { registry: self, catalog, name: &name, tables, incoming };
        let keys = admission.ingest(dir, manifest, progress)?;
        drop(admission);

        catalog.partitions.retain(|earlier| earlier.name != name);
        let registered_at = jiff::Timestamp::now().as_millisecond();
        catalog.partitions.push(RegisteredPartition { id: catalog.last_id, name, keys, registered_at });
        self.save(catalog, None)?;
        // Ending the process would throw away a compaction under way, every time.
        self.db.wait_for_compact(&Default::default()).map_err(|cause| failed(&self.dir, cause))
    }
}

/// One partition on its way in, under the catalog's last id.
struct Admission<'r> {
    registry: &'r Registry,
    catalog: &'r Catalog,
    name: &'r str,
    tables: Vec<([u8; TABLE_LEN], Comparison<'r>)>,
    incoming: PathBuf,
}

impl Admission<'_> {
    /// Without the timestamp, which differs between any two builds.
    fn digest(comparison: &Comparison, row: Row) -> u64 {
        let cells = row.values().zip(&comparison.cells);
        cells.fold(0, |digest, (value, (_, rule))| {
            value.map_or(digest, |value| xxh3_64_with_seed(value, xxh3_64_with_seed(rule.qualifier.as_bytes(), digest)))
        })
    }

    /// Each row's key and its new value, or the conflict.
    fn entries(&self, table: usize, rows: &[Row]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let (Registry { db, dir, .. }, catalog) = (self.registry, self.catalog);
        let (prefix, comparison) = &self.tables[table];
        let keys: Vec<Vec<u8>> = rows.iter().map(|row| [prefix, row.key].concat()).collect();
        let family =
            db.cf_handle(rocksdb::DEFAULT_COLUMN_FAMILY_NAME).ok_or_else(|| failed(dir, "it has no column family"))?;
        let stored = db.batched_multi_get_cf(&family, &keys, true);
        let entry = |((key, &row), stored): ((Vec<u8>, &Row), LookupResult)| {
            let mut value = [&catalog.last_id.to_be_bytes()[..], &Self::digest(comparison, row).to_be_bytes()].concat();
            for (id, holder) in holders(stored.map_err(|cause| failed(dir, cause))?.as_deref().unwrap_or_default()) {
                let Some(earlier) = catalog.partitions.iter().find(|partition| partition.id == id) else {
                    continue;
                };
                if earlier.name != *self.name && holder[4..] != value[4..HOLDER_LEN] {
                    let problem = format!(
                        "the key {} has other values in partition {id} of the key registry, {}. \
                        Fix one of the two exports, or drop that partition with `hfilegen registry`",
                        EscapedBytes(row.key.into()),
                        earlier.name,
                    );
                    return Err(Error::export(&comparison.table.name, problem));
                }
                // That of an earlier build of this partition too: it counts until this one is complete.
                value.extend_from_slice(holder);
            }
            Ok((key, value))
        };
        keys.into_iter().zip(rows).zip(stored).map(entry).collect()
    }

    /// Gives the number of keys. Their entries do not count until the catalog has the partition.
    fn ingest(&self, build: &FsPath, manifest: &Manifest, progress: &dyn Progress) -> Result<u64> {
        let failed = |cause| failed(&self.registry.dir, cause);
        // A non-unique index has its row's key in its own.
        let tables = manifest.job.tables.iter().enumerate().filter(|(_, table)| table.role != Role::Index);
        let keys = tables.clone().map(|(number, _)| manifest.tables[number].rows.written).sum();
        progress.begin("registering", keys, Unit::Rows);
        let (mut paths, mut keys) = (Vec::new(), 0);
        for (number, table) in tables {
            let of = rayon::current_num_threads().min(MAX_RANGES_AT_ONCE).min(table.splits.len() + 1);
            let write_share = |share: usize| {
                let range = Share { number: share, of }.keys_of(table);
                let mut rows = manifest.rows(build, number, &range);
                let mut files = EntryFiles::new(self.incoming.join(format!("{number}-{share}")));
                while let Some(rows) = rows.next_batch()? {
                    progress.check_interrupt()?;
                    let entries: Vec<Result<_>> =
                        rows.par_chunks(1024).map(|rows| self.entries(number, rows)).collect();
                    entries.into_iter().try_for_each(|entries| files.append(entries?).map_err(failed))?;
                    progress.advance(rows.len() as u64);
                }
                files.close().map_err(failed)?;
                Ok((files.paths, files.keys))
            };
            // Collected first, so that the conflict to be reported does not depend on the threads.
            for written in (0..of).into_par_iter().map(write_share).collect::<Vec<Result<_>>>() {
                let (files, count) = written?;
                paths.extend(files);
                keys += count;
            }
        }
        if !paths.is_empty() {
            let mut moving = IngestExternalFileOptions::default();
            moving.set_move_files(true);
            self.registry.db.ingest_external_file_opts(&moving, paths).map_err(failed)?;
        }
        Ok(keys)
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.incoming);
    }
}

/// The entries of one key range, as files for RocksDB to ingest.
struct EntryFiles {
    stem: PathBuf,
    paths: Vec<PathBuf>,
    open: Option<SstFileWriter<'static>>,
    keys: u64,
}

impl EntryFiles {
    fn new(stem: PathBuf) -> Self {
        Self { stem, paths: Vec::new(), open: None, keys: 0 }
    }

    fn append(&mut self, entries: Vec<(Vec<u8>, Vec<u8>)>) -> Result<(), rocksdb::Error> {
        for (key, value) in entries {
            let file = match &mut self.open {
                Some(file) => file,
                vacant => {
                    let file = SstFileWriter::create(&FILE_OPTIONS);
                    let path = self.stem.with_extension(self.paths.len().to_string());
                    file.open(&path)?;
                    self.paths.push(path);
                    vacant.insert(file)
                }
            };
            file.put(key, value)?;
            self.keys += 1;
            if self.keys.is_multiple_of(KEYS_PER_FILE) {
                self.close()?;
            }
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), rocksdb::Error> {
        self.open.take().map_or(Ok(()), |mut file| file.finish())
    }
}
