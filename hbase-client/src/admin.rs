//! What the master knows and does: table descriptors, and new tables.

use hfilegen_base::{EscapedBytes, Result, TableName};
use prost::Message;

use crate::failure::{CallResult, Failure, Refusal};
use crate::proto::*;
use crate::{Cluster, Descriptor};

pub struct NewTable<'a> {
    pub name: &'a TableName,
    /// Each with its settings, such as `COMPRESSION`.
    pub families: Vec<(&'a str, Vec<(&'a str, String)>)>,
    /// Where each region but the first starts.
    pub splits: &'a [EscapedBytes],
}

impl Cluster<'_> {
    pub(crate) fn ask_master<R: Message + Default>(&self, method: &str, request: &impl Message) -> CallResult<R> {
        self.call(&self.master()?, "MasterService", method, request)
    }

    /// `None` if there is no such table.
    pub fn descriptor(&self, name: &TableName) -> Result<Option<Descriptor>> {
        let request = GetTableDescriptorsRequest { table_names: vec![name.into()] };
        let reply: GetTableDescriptorsResponse =
            self.retrying(format_args!("look up {name}"), || self.ask_master("GetTableDescriptors", &request))?;
        Ok(reply.table_schema.into_iter().next().map(Descriptor))
    }

    /// Where each region but the first starts, of a table that exists or is being created.
    pub fn await_splits(&self, name: &TableName) -> Result<Vec<EscapedBytes>> {
        // A table that is being created has its descriptor before its regions.
        let regions =
            self.retrying(format_args!("find the regions of {name}"), || match self.read_regions(name)? {
                none if none.is_empty() => Err(Failure::Retryable("it has none yet".into())),
                regions => Ok(regions),
            })?;
        Ok(regions.into_iter().skip(1).map(|region| region.range.start).collect())
    }

    /// Pre-split, and in a new namespace if need be. It is no error if someone else has just made it.
    pub fn create_table(&self, table: &NewTable) -> Result<()> {
        let family = |(name, settings): &(&str, Vec<(&str, String)>)| {
            let pairs = settings
                .iter()
                .map(|(name, value)| Pair { name: name.as_bytes().into(), value: value.as_bytes().into() });
            let (configuration, attributes) = pairs.partition(|pair| pair.name.contains(&b'.'));
            ColumnFamilySchema { name: name.as_bytes().into(), attributes, configuration }
        };
        let column_families = table.families.iter().map(family).collect();
        let mut request = CreateTableRequest {
            table_schema: TableSchema { table_name: table.name.into(), attributes: Vec::new(), column_families },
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
                    Err(Failure::Retryable(failure.to_string()))
                }
                other => other.or_else(tolerating(Refusal::TableExists)),
            })?;
        let Some(procedure) = started else { return Ok(()) };
        self.retrying(&action, || {
            let reply: GetProcedureResultResponse = self.ask_master("getProcedureResult", &procedure)?;
            match reply.exception.map(|exception| exception.generic_exception) {
                _ if reply.state == PROCEDURE_RUNNING => Err(Failure::Retryable("it is still being created".into())),
                Some(cause) => match Failure::remote(&cause.class_name, &cause.message, false) {
                    failure if failure.is_fatal() => tolerating(Refusal::TableExists)(failure).map(drop),
                    failure => Err(Failure::Fatal(failure.to_string())),
                },
                None => Ok(()),
            }
        })
    }
}
