//! What the master knows and does: table descriptors, and new tables.

use prost::Message;

use super::failure::{Attempt, Failure, Refusal};
use super::proto::*;
use super::{Cluster, Descriptor};
use crate::job::{self, Framing, Job, JobSpec, LiveTable, Table, Target};
use crate::storage::Storage;
use crate::{Error, Progress, Result};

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
    pub(super) fn ask_master<R: Message + Default>(&self, method: &str, request: &impl Message) -> Attempt<R> {
        self.call(&self.master()?, "MasterService", method, request)
    }

    /// Only if the config folder names the codec: a client's copy may lack what the servers have.
    pub fn zstd_framing(&self) -> Option<Framing> {
        self.config.get("hbase.io.compress.zstd.codec").and_then(Framing::of_codec_class)
    }

    /// `None` if there is no such table.
    pub(crate) fn descriptor(&self, name: &job::TableName) -> Result<Option<Descriptor>> {
        let request = GetTableDescriptorsRequest { table_names: vec![name.to_message()] };
        let reply: GetTableDescriptorsResponse =
            self.retrying(format_args!("look up {name}"), || self.ask_master("GetTableDescriptors", &request))?;
        Ok(reply.table_schema.into_iter().next().map(Descriptor))
    }

    /// `None` if there is no such table.
    pub fn describe(&self, name: &job::TableName) -> Result<Option<LiveTable>> {
        self.descriptor(name)?.map(|descriptor| self.live_table(name, &descriptor)).transpose()
    }

    pub(crate) fn live_table(&self, name: &job::TableName, descriptor: &Descriptor) -> Result<LiveTable> {
        let max_file_size = descriptor.table_setting("MAX_FILESIZE").or(self.config.get("hbase.hregion.max.filesize"));
        // A table that is being created has its descriptor before its regions.
        let regions =
            self.retrying(format_args!("find the regions of {name}"), || match self.read_regions(name)? {
                none if none.is_empty() => Err(Failure::Passing("it has none yet".into())),
                regions => Ok(regions),
            })?;
        Ok(LiveTable {
            splits: regions.into_iter().skip(1).map(|region| region.range.start).collect(),
            max_file_size: max_file_size.and_then(|size| size.parse().ok()),
            families: descriptor.families(),
        })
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
            |refusal: Refusal| move |failure: Failure| if failure.is(refusal) { Ok(None) } else { Err(failure) };
        let action = format!("create {}", table.name);
        let started: Option<Procedure> =
            self.retrying(&action, || match self.ask_master("CreateTable", &request).map(Some) {
                Err(failure) if failure.is(Refusal::NoNamespace) => {
                    let namespace = CreateNamespaceRequest {
                        descriptor: NamespaceDescriptor { name: table.name.parts().0.into() },
                    };
                    self.ask_master::<Procedure>("CreateNamespace", &namespace)
                        .map(Some)
                        .or_else(tolerating(Refusal::NamespaceExists))?;
                    request.nonce = fastrand::u64(1..);
                    Err(Failure::Passing(failure.to_string()))
                }
                other => other.or_else(tolerating(Refusal::TableExists)),
            })?;
        let Some(procedure) = started else { return Ok(()) };
        self.retrying(&action, || {
            let reply: GetProcedureResultResponse = self.ask_master("getProcedureResult", &procedure)?;
            match reply.exception.map(|exception| exception.generic_exception) {
                _ if reply.state == PROCEDURE_RUNNING => Err(Failure::Passing("it is still being created".into())),
                Some(cause) => match Failure::remote(&cause.class_name, &cause.message, false) {
                    failure if failure.is_final() => tolerating(Refusal::TableExists)(failure).map(drop),
                    failure => Err(Failure::Final(failure.to_string())),
                },
                None => Ok(()),
            }
        })
    }
}
