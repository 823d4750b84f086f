//! The key registry: a digest of each row of many partitions, so that a backfill which never talks
//! to HBase still stops on a key that an earlier partition holds with other values.
//!
//! An entry's key is its table's number and the rowkey. Its value has, for each partition with that key,
//! the partition's u32 id and the row's u64 digest. Only ids in the catalog count, and the catalog
//! is one value: so a partition enters, is replaced or is dropped by a single write.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, RwLock};

use rayon::prelude::*;
use rocksdb::{
    BlockBasedOptions, CompactionDecision, DB, IngestExternalFileOptions, Options, SstFileWriter, WriteOptions,
};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::build::KeyCheck;
use crate::job::{Job, Role};
use crate::row::Row;
use crate::stored::Comparison;
use crate::{Error, EscapedBytes, Result};

const FORMAT_VERSION: u32 = 1;
/// Shorter than the key of any entry.
const CATALOG: &[u8] = b"c";
const TABLE_LEN: usize = 2;
const HOLDER_LEN: usize = 12;
/// A file's Bloom filter is built in memory.
const KEYS_PER_FILE: u64 = 4_000_000;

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
    catalog: Catalog,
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
        Ok(Self { dir: dir.into(), db, catalog, live })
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

    pub fn partitions(&self) -> &[RegisteredPartition] {
        &self.catalog.partitions
    }

    /// `entering` is an id that is not in the catalog yet, and must outlast compaction all the same.
    fn save(&self, entering: Option<u32>) -> Result<()> {
        let mut durably = WriteOptions::default();
        durably.set_sync(true);
        let bytes = serde_json::to_vec(&self.catalog).map_err(|cause| failed(&self.dir, cause))?;
        self.db.put_opt(CATALOG, bytes, &durably).map_err(|cause| failed(&self.dir, cause))?;
        if let Ok(mut live) = self.live.write() {
            *live = Some(self.catalog.partitions.iter().map(|partition| partition.id).chain(entering).collect());
        }
        Ok(())
    }

    /// Forgets the partitions with these ids, and frees their room.
    pub fn drop_partitions(&mut self, ids: &[u32]) -> Result<()> {
        if let Some(unknown) = ids.iter().find(|id| self.partitions().iter().all(|partition| partition.id != **id)) {
            return Err(Error::setting("--drop", format!("there is no partition {unknown}")));
        }
        self.catalog.partitions.retain(|partition| !ids.contains(&partition.id));
        self.save(None)?;
        self.db.compact_range(None::<&[u8]>, None::<&[u8]>);
        Ok(())
    }

    /// Checks a build's rows as they are written, and takes them in when it is complete.
    pub fn admission<'r>(&'r mut self, job: &'r Job) -> Result<Admission<'r>> {
        let mut tables = Vec::new();
        for (number, table) in job.tables.iter().enumerate() {
            let name = format!("{}:{}", table.name.parts().0, table.name.parts().1);
            let known =
                self.catalog.tables.iter().position(|known| *known == name).unwrap_or(self.catalog.tables.len());
            self.catalog.tables.extend((known == self.catalog.tables.len()).then_some(name));
            let prefix =
                u16::try_from(known).map_err(|_| Error::setting("--key-registry", "it is full, with 65,536 tables"))?;
            tables.push((prefix.to_be_bytes(), Comparison::new(job, number)));
        }
        self.catalog.last_id += 1;
        self.save(Some(self.catalog.last_id))?;

        let options = &job.source.options;
        let filter = options
            .filter
            .as_ref()
            .map(|sql| crate::vars::expand_vars(sql, &options.vars, |value| value.into()).unwrap_or(sql.clone()));
        let vars: String = options.vars.iter().map(|(name, value)| format!(", {name}={value}")).collect();
        let name = format!(
            "{} from {}{}{vars}",
            job.tables[0].name,
            options.inputs.join(", "),
            filter.map_or(String::new(), |sql| format!(" where {sql}"))
        );
        let incoming = self.dir.join("incoming");
        let _ = std::fs::remove_dir_all(&incoming);
        std::fs::create_dir(&incoming).map_err(|cause| failed(&self.dir, cause))?;
        Ok(Admission { registry: self, name, tables, incoming, files: Vec::new(), open: None, keys: 0 })
    }
}

pub struct Admission<'r> {
    registry: &'r mut Registry,
    name: String,
    tables: Vec<([u8; TABLE_LEN], Comparison<'r>)>,
    incoming: PathBuf,
    files: Vec<PathBuf>,
    /// The last of `files`, with its table and how many keys it has.
    open: Option<(SstFileWriter<'static>, usize, u64)>,
    keys: u64,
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
        let (Registry { db, catalog, dir, .. }, (prefix, comparison)) = (&*self.registry, &self.tables[table]);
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
                if earlier.name != self.name && holder[4..] != value[4..HOLDER_LEN] {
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
}

impl Admission<'_> {
    fn append(
        &mut self,
        table: usize,
        entries: impl Iterator<Item = (Vec<u8>, Vec<u8>)>,
    ) -> Result<(), rocksdb::Error> {
        for (key, value) in entries {
            self.open
                .take_if(|(_, of, keys)| *of != table || *keys == KEYS_PER_FILE)
                .map_or(Ok(()), |(mut file, ..)| file.finish())?;
            let (file, _, keys) = match &mut self.open {
                Some(open) => open,
                vacant => {
                    let (file, path) =
                        (SstFileWriter::create(&FILE_OPTIONS), self.incoming.join(self.files.len().to_string()));
                    file.open(&path)?;
                    self.files.push(path);
                    vacant.insert((file, table, 0))
                }
            };
            file.put(key, value)?;
            (*keys, self.keys) = (*keys + 1, self.keys + 1);
        }
        Ok(())
    }

    fn ingest(&mut self) -> Result<(), rocksdb::Error> {
        let Some((mut file, ..)) = self.open.take() else { return Ok(()) };
        file.finish()?;
        let mut moving = IngestExternalFileOptions::default();
        moving.set_move_files(true);
        self.registry.db.ingest_external_file_opts(&moving, std::mem::take(&mut self.files))
    }
}

impl KeyCheck for Admission<'_> {
    fn check(&mut self, table: usize, rows: &[Row]) -> Result<()> {
        // A non-unique index has its row's key in its own.
        if self.tables[table].1.table.role == Role::Index {
            return Ok(());
        }
        let entries: Vec<Result<Vec<_>>> = rows.par_chunks(1024).map(|rows| self.entries(table, rows)).collect();
        let entries = entries.into_iter().collect::<Result<Vec<_>>>()?;
        self.append(table, entries.into_iter().flatten()).map_err(|cause| failed(&self.registry.dir, cause))
    }

    fn commit(&mut self) -> Result<()> {
        self.ingest().map_err(|cause| failed(&self.registry.dir, cause))?;
        let Registry { catalog, .. } = &mut *self.registry;
        catalog.partitions.retain(|earlier| earlier.name != self.name);
        let registered_at = jiff::Timestamp::now().as_millisecond();
        catalog.partitions.push(RegisteredPartition {
            id: catalog.last_id,
            name: self.name.clone(),
            keys: self.keys,
            registered_at,
        });
        self.registry.save(None)?;
        // Ending the process would throw away a compaction under way, every time.
        self.registry.db.wait_for_compact(&Default::default()).map_err(|cause| failed(&self.registry.dir, cause))
    }
}

impl Drop for Admission<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.incoming);
    }
}
