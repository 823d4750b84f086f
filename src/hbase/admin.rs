//! What the master knows and does: table descriptors, and new tables.

use std::str::FromStr;

use prost::Message;

use super::Cluster;
use super::failure::{Attempt, Failure};
use super::proto::*;
use crate::job::{
    self, BloomName, Codec, EncodingName, FamilySpec, Framing, Job, JobSpec, LiveFamily, LiveTable, Table, Target,
};
use crate::size::Size;
use crate::storage::Storage;
use crate::{Error, Progress, Result};

/// HBase's way of saying that cells never expire.
const FOREVER: u64 = i32::MAX as u64;

fn text<'a>(pairs: impl IntoIterator<Item = &'a Pair>, name: &str) -> Option<&'a str> {
    str::from_utf8(&pairs.into_iter().find(|pair| pair.name == name.as_bytes())?.value).ok()
}

fn parsed<T: FromStr>(text: Option<&str>, default: T) -> Option<T> {
    text.map_or(Some(default), |text| text.parse().ok())
}

/// A setting that we cannot write is left out: HBase reads any file, and compaction converts it.
fn live_family(schema: &ColumnFamilySchema) -> LiveFamily {
    let get = |name| text(schema.attributes.iter().chain(&schema.configuration), name);
    let settings = FamilySpec {
        compression: parsed(get("COMPRESSION"), Codec::None),
        encoding: parsed(get("DATA_BLOCK_ENCODING"), EncodingName::None),
        bloom: parsed(get("BLOOMFILTER"), BloomName::Row),
        bloom_prefix: get("RowPrefixBloomFilter.prefix_length").and_then(|len| len.parse().ok()),
        block_size: parsed(get("BLOCKSIZE"), Size(64 << 10)),
        ttl: parsed(get("TTL"), FOREVER).filter(|seconds| *seconds < FOREVER),
        ..FamilySpec::default()
    };
    LiveFamily { settings, is_encrypted: get("ENCRYPTION").is_some() }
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
fn target_of(clusters: &[&Cluster], tables: &[job::TableName]) -> Result<Target> {
    let mut first_error = None;
    for cluster in clusters {
        let describe = |name: &job::TableName| Ok(cluster.describe(name)?.map(|live| (name.clone(), live)));
        match tables.iter().filter_map(|name| describe(name).transpose()).collect::<Result<_>>() {
            Ok(tables) => return Ok(Target { tables, zstd_framing: cluster.zstd_framing(), takes_puts: false }),
            Err(error @ Error::Cluster { .. }) => first_error = first_error.or(Some(error)),
            Err(other) => return Err(other),
        }
    }
    first_error.map_or(Ok(Target::default()), Err)
}

impl Cluster<'_> {
    fn ask_master<R: Message + Default>(&self, method: &str, request: &impl Message) -> Attempt<R> {
        self.call(&self.master()?, "MasterService", method, request)
    }

    /// Only if the config folder names the codec: a client's copy may lack what the servers have.
    pub fn zstd_framing(&self) -> Option<Framing> {
        self.config.get("hbase.io.compress.zstd.codec").and_then(Framing::of_codec_class)
    }

    /// `None` if there is no such table.
    pub fn describe(&self, name: &job::TableName) -> Result<Option<LiveTable>> {
        let request = GetTableDescriptorsRequest { table_names: vec![name.to_message()] };
        let reply: GetTableDescriptorsResponse =
            self.retrying(format_args!("look up {name}"), || self.ask_master("GetTableDescriptors", &request))?;
        let Some(schema) = reply.table_schema.first() else { return Ok(None) };
        let max_file_size = text(&schema.attributes, "MAX_FILESIZE").or(self.config.get("hbase.hregion.max.filesize"));
        let family = |family: &ColumnFamilySchema| (String::from_utf8_lossy(&family.name).into(), live_family(family));
        // A table that is being created has its descriptor before its regions.
        let regions =
            self.retrying(format_args!("find the regions of {name}"), || match self.read_regions(name)? {
                none if none.is_empty() => Err(Failure::Passing("it has none yet".into())),
                regions => Ok(regions),
            })?;
        Ok(Some(LiveTable {
            splits: regions.into_iter().skip(1).map(|region| region.range.start).collect(),
            max_file_size: max_file_size.and_then(|size| size.parse().ok()),
            families: schema.column_families.iter().map(family).collect(),
        }))
    }

    /// Pre-split, and in a new namespace if need be. It is no error if someone else has just made it.
    pub fn create_table(&self, table: &Table) -> Result<()> {
        let family = |family: &job::Family| {
            let pairs =
                family.attributes().into_iter().map(|(name, value)| Pair { name: name.into(), value: value.into() });
            let (configuration, attributes) = pairs.partition(|pair| pair.name.contains(&b'.'));
            ColumnFamilySchema { name: family.name.as_bytes().into(), attributes, configuration }
        };
        let column_families = table.families.iter().map(family).collect();
        let mut request = CreateTableRequest {
            table_schema: TableSchema { table_name: table.name.to_message(), attributes: Vec::new(), column_families },
            split_keys: table.splits.iter().map(|point| point.to_vec()).collect(),
            nonce_group: fastrand::u64(1..),
            nonce: fastrand::u64(1..),
        };
        let tolerating =
            |class: &'static str| move |failure: Failure| if failure.is(class) { Ok(None) } else { Err(failure) };
        let action = format!("create {}", table.name);
        let started: Option<Procedure> =
            self.retrying(&action, || match self.ask_master("CreateTable", &request).map(Some) {
                Err(failure) if failure.is("NamespaceNotFoundException") => {
                    let namespace = CreateNamespaceRequest {
                        descriptor: NamespaceDescriptor { name: table.name.parts().0.into() },
                    };
                    self.ask_master::<Procedure>("CreateNamespace", &namespace)
                        .map(Some)
                        .or_else(tolerating("NamespaceExistException"))?;
                    request.nonce = fastrand::u64(1..);
                    Err(Failure::Passing(failure.to_string()))
                }
                other => other.or_else(tolerating("TableExistsException")),
            })?;
        let Some(procedure) = started else { return Ok(()) };
        self.retrying(&action, || {
            let reply: GetProcedureResultResponse = self.ask_master("getProcedureResult", &procedure)?;
            match reply.exception.map(|exception| exception.generic_exception) {
                _ if reply.state == PROCEDURE_RUNNING => Err(Failure::Passing("it is still being created".into())),
                Some(cause) => {
                    tolerating("TableExistsException")(Failure::remote(&cause.class_name, &cause.message, true))
                        .map(drop)
                }
                None => Ok(()),
            }
        })
    }
}
