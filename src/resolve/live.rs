//! What a cluster's live tables say of a job's regions and file settings.

use std::collections::{BTreeMap, HashMap};
use std::str::FromStr;

use crate::hbase::{Cluster, Descriptor};
use crate::job::{BloomName, Codec, EncodingName, FamilySpec, Framing, Job, JobSpec, TableName};
use crate::size::Size;
use crate::storage::Storage;
use crate::{Error, EscapedBytes, Progress, Result};

/// HBase's way of saying that cells never expire.
const FOREVER: u64 = i32::MAX as u64;

/// What is known of the cluster that a job is for. What the job leaves out comes from here.
#[derive(Default)]
pub struct Target {
    pub tables: HashMap<TableName, LiveTable>,
    pub zstd_framing: Option<Framing>,
    /// Whether no file of the job will be loaded as it is.
    pub takes_puts: bool,
}

#[derive(Clone, Debug)]
pub struct LiveTable {
    pub splits: Vec<EscapedBytes>,
    pub max_file_size: Option<u64>,
    pub families: BTreeMap<String, LiveFamily>,
}

#[derive(Clone, Debug, Default)]
pub struct LiveFamily {
    /// Only its file settings and TTL are set.
    pub settings: FamilySpec,
    pub is_encrypted: bool,
}

impl LiveTable {
    /// `None` if there is no such table.
    pub fn describe(cluster: &Cluster, name: &TableName) -> Result<Option<Self>> {
        cluster.descriptor(name)?.map(|descriptor| Self::of(cluster, name, &descriptor)).transpose()
    }

    pub(crate) fn of(cluster: &Cluster, name: &TableName, descriptor: &Descriptor) -> Result<Self> {
        let max_file_size =
            descriptor.table_setting("MAX_FILESIZE").or(cluster.config.get("hbase.hregion.max.filesize"));
        Ok(Self {
            splits: cluster.await_splits(name)?,
            max_file_size: max_file_size.and_then(|size| size.parse().ok()),
            families: descriptor
                .family_names()
                .map(|family| (family.clone(), live_family(descriptor, &family)))
                .collect(),
        })
    }

    /// A family that can be written to, by Puts or by files.
    pub(crate) fn family(&self, table: &TableName, name: &str, by_puts: bool) -> Result<&LiveFamily> {
        match self.families.get(name) {
            None => Err(Error::setting(
                table,
                hfilegen_base::unknown_name("family", name, self.families.keys().map(String::as_str)),
            )),
            Some(family) if family.is_encrypted && !by_puts => Err(Error::setting(
                table,
                format!(
                    "the family `{name}` is encrypted, and a bulk load would put plain text into it. Use `hfilegen put`"
                ),
            )),
            Some(family) => Ok(family),
        }
    }
}

fn parsed<T: FromStr>(text: Option<&str>, default: T) -> Option<T> {
    text.map_or(Some(default), |text| text.parse().ok())
}

/// A setting that we cannot write is left out: HBase reads any file, and compaction converts it.
fn live_family(descriptor: &Descriptor, family: &str) -> LiveFamily {
    let get = |name| descriptor.family_setting(family, name);
    let settings = FamilySpec {
        compression: parsed(get("COMPRESSION"), Codec::None),
        encoding: parsed(get("DATA_BLOCK_ENCODING"), EncodingName::None),
        bloom: parsed(get("BLOOMFILTER"), BloomName::Row),
        bloom_prefix: get("RowPrefixBloomFilter.prefix_length").and_then(|len| len.parse().ok()),
        block_size: parsed(get("BLOCKSIZE"), Size(64 << 10)),
        // MIN_VERSIONS keeps a column's newest cell, however old.
        ttl: parsed(get("TTL"), FOREVER)
            .filter(|seconds| *seconds < FOREVER && parsed(get("MIN_VERSIONS"), 0) == Some(0)),
        ..FamilySpec::default()
    };
    LiveFamily { settings, is_encrypted: get("ENCRYPTION").is_some() }
}

/// Only if the config directory names the codec: a client's copy may lack what the servers have.
pub(crate) fn zstd_framing(cluster: &Cluster) -> Option<Framing> {
    cluster.config.get("hbase.io.compress.zstd.codec").and_then(Framing::of_codec_class)
}

/// Resolves a job with the regions and settings of the live tables.
/// With `takes_puts`, the job's files will not be loaded as they are.
pub fn resolve_for(
    spec: &JobSpec,
    clusters: &[&Cluster],
    takes_puts: bool,
    storage: &Storage,
    progress: &dyn Progress,
) -> Result<Job> {
    let names = spec.table_names()?;
    let target = Target { takes_puts, ..target_of(clusters, &names)? };
    for name in names.iter().filter(|name| !clusters.is_empty() && !takes_puts && !target.tables.contains_key(name)) {
        progress.warn(&format!("there is no table {name} yet, so its regions and settings come from the job"));
    }
    spec.resolve(storage, &target, progress)
}

/// What the first of `clusters` that answers has of these tables.
fn target_of(clusters: &[&Cluster], tables: &[TableName]) -> Result<Target> {
    let mut first_error = None;
    for cluster in clusters {
        let describe = |name: &TableName| Ok(LiveTable::describe(cluster, name)?.map(|live| (name.clone(), live)));
        match tables.iter().filter_map(|name| describe(name).transpose()).collect::<Result<_>>() {
            Ok(tables) => return Ok(Target { tables, zstd_framing: zstd_framing(cluster), takes_puts: false }),
            Err(error @ Error::Cluster { .. }) => first_error = first_error.or(Some(error)),
            Err(other) => return Err(other),
        }
    }
    first_error.map_or(Ok(Target::default()), Err)
}
