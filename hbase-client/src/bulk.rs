//! The three calls of a bulk load, and the one that tells whether a region has room for it.

use std::time::Duration;

use hfilegen_base::Result;
use hfilegen_fs::FsPath;

use crate::TableClient;

use crate::proto::*;

/// A load waits for a flush, and may have to copy its files.
const LOAD_LIMIT: Duration = Duration::from_secs(1800);

/// A load in progress: a directory in HBase's own staging area, through which the servers move the files.
pub struct BulkLoad<'t> {
    table: &'t TableClient<'t>,
    /// That directory's URL.
    pub token: String,
    fs_token: Option<DelegationToken>,
}

pub enum Loaded {
    Yes,
    /// The files are not all within one region any more.
    Straddling,
    /// The server says no more than that.
    Refused,
    /// The reply was lost, or the region was busy or on its way elsewhere.
    Unknown(String),
}

impl<'t> TableClient<'t> {
    /// This is also where the servers check that we may load.
    pub fn prepare_bulk_load(&'t self) -> Result<BulkLoad<'t>> {
        let reply: PrepareBulkLoadResponse = self.at_row("start a load into", b"", |region| {
            let request = PrepareBulkLoadRequest { table_name: (&self.name).into(), region: region.specifier() };
            self.cluster.call(&region.server, "ClientService", "PrepareBulkLoad", &request)
        })?;
        Ok(self.resume_bulk_load(reply.bulk_token))
    }

    /// The servers check our rights when a load starts, so this starts one and ends it.
    pub fn check_may_bulk_load(&'t self) -> Result<()> {
        self.prepare_bulk_load()?.clean_up()
    }

    /// How many files a family has in the region that holds `row`.
    pub fn count_files(&self, row: &[u8], family: &str) -> Result<usize> {
        let reply: GetStoreFileResponse = self.at_row("count the files of", row, |region| {
            let request = GetStoreFileRequest { region: region.specifier(), family: family.into() };
            self.cluster.call(&region.server, "AdminService", "GetStoreFile", &request)
        })?;
        Ok(reply.store_file.len())
    }

    pub fn resume_bulk_load(&'t self, token: String) -> BulkLoad<'t> {
        BulkLoad { table: self, token, fs_token: None }
    }
}

impl BulkLoad<'_> {
    /// On a secure HDFS, the servers move our files with a token of ours.
    pub fn delegate(&mut self, token: &hdfs_native::Token) {
        let (identifier, password) = (token.identifier().into(), token.password().into());
        self.fs_token =
            Some(DelegationToken { identifier, password, kind: token.kind().into(), service: token.service().into() });
    }

    /// One call, never repeated here: what became of the files must be looked at first.
    pub fn load(&self, (first_row, last_row): (&[u8], &[u8]), files: &[(&str, &FsPath)], copy: bool) -> Result<Loaded> {
        self.table.at_row("load into", first_row, |region| {
            if !region.range.contains(last_row) {
                return Ok(Loaded::Straddling);
            }
            let request = BulkLoadHFileRequest {
                region: region.specifier(),
                family_path: files
                    .iter()
                    .map(|(family, file)| FamilyPath { family: (*family).into(), path: file.to_string() })
                    .collect(),
                assign_seq_num: true,
                fs_token: self.fs_token.clone(),
                bulk_token: self.token.clone(),
                copy_file: copy,
                // A peer would take the files unchecked, and a second time if the load names it too.
                replicate: false,
            };
            match self.table.cluster.call_with_cells(
                &region.server,
                "ClientService",
                "BulkLoadHFile",
                &request,
                &[],
                Some(LOAD_LIMIT),
            ) {
                Ok((BulkLoadHFileResponse { loaded: true }, _)) => Ok(Loaded::Yes),
                Ok(_) => {
                    self.table.forget(region);
                    Ok(Loaded::Refused)
                }
                Err(failure) if failure.is_fatal() => Err(failure),
                Err(failure) => {
                    self.table.note(region, &failure);
                    Ok(Loaded::Unknown(failure.to_string()))
                }
            }
        })
    }

    /// Deletes the directory, with any file left in it.
    pub fn clean_up(&self) -> Result<()> {
        self.table.at_row("end a load into", b"", |region| {
            let request = CleanupBulkLoadRequest { bulk_token: self.token.clone(), region: region.specifier() };
            self.table.cluster.call::<Empty>(&region.server, "ClientService", "CleanupBulkLoad", &request).map(drop)
        })
    }
}
