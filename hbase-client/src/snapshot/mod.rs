//! A table's rows from its own files, through a snapshot. No region server reads a row for it.

mod calls;
mod layout;
mod owner;
mod rows;
mod rules;
mod shared;
mod source;

use std::time::{Duration, Instant};

use hfilegen_base::{Backoff, Error, EscapedBytes, KeyRange, Refusal, Result, TableName};
use hfilegen_fs::FsPath;
use prost::Message;

pub use rows::{FileId, FileUse, SnapshotRows};
pub use shared::SharedSnapshot;
pub use source::ReadLimits;

use self::layout::MOB_REGION_START;
use crate::proto::{FamilyFiles, SnapshotDataManifest, SnapshotDescription};
use crate::{Cluster, Descriptor, Right};

/// The only layout with one manifest for the whole table. HBase has written it since 0.98.
const LAYOUT_VERSION: i32 = 2;
const ACL_SYNC: &str = "hbase.acl.sync.to.hdfs.enable";
const WAIT_FOR_ACLS: Duration = Duration::from_secs(30);

fn is_denied(error: &Error) -> bool {
    matches!(error, Error::Io { cause, .. } if cause.kind() == std::io::ErrorKind::PermissionDenied)
}

struct SnapshotRegion {
    /// Its encoded name, which is that of its directory.
    name: String,
    range: KeyRange,
    families: Vec<FamilyFiles>,
}

/// A snapshot that we took, and so delete.
struct Owned<'c> {
    cluster: &'c Cluster<'c>,
    name: Option<String>,
}

impl Drop for Owned<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.name.as_ref().map(|name| self.cluster.delete_snapshot(name)) {
            self.cluster.warn(&format!("{error}. The next run from this host deletes it, or else HBase after a day"));
        }
    }
}

pub struct Snapshot<'c> {
    cluster: &'c Cluster<'c>,
    pub name: String,
    pub table: TableName,
    pub descriptor: Descriptor,
    /// `hbase.rootdir`
    root: FsPath,
    /// In key order.
    regions: Vec<SnapshotRegion>,
    /// The time by which cells expire, in milliseconds since 1970.
    now: i64,
    /// By the master's clock.
    taken_at: i64,
    owned: Option<Owned<'c>>,
}

impl<'c> Cluster<'c> {
    /// Flushes the table and takes a snapshot, which is deleted when it is dropped, and expires if this process is killed.
    /// It refuses, with the reason, if the files cannot be read or cannot tell what a read of these `families` returns.
    pub fn take_snapshot(&'c self, table: &TableName, families: &[String]) -> Result<Snapshot<'c>> {
        self.take_snapshot_named(owner::new_name(true), table, families)
    }

    /// As [`take_snapshot`](Self::take_snapshot), for other processes to open. It stays until it is deleted or expires.
    pub fn take_shared_snapshot(&'c self, table: &TableName, families: &[String]) -> Result<Snapshot<'c>> {
        let mut snapshot = self.take_snapshot_named(owner::new_name(false), table, families)?;
        snapshot.owned.iter_mut().for_each(|owned| owned.name = None);
        Ok(snapshot)
    }

    fn take_snapshot_named(&'c self, name: String, table: &TableName, families: &[String]) -> Result<Snapshot<'c>> {
        // First, since a user with only READ may not see the descriptor either.
        if !self.has_right(Right::Admin, table, None)? {
            let problem = "the user lacks ADMIN on the table, which a snapshot takes. Grant it";
            return Err(self.files_refusal(Refusal::AccessDenied, table, problem));
        }
        let no_table = || self.refusal(Refusal::NoTable, format_args!("read {table}"), "there is no such table");
        let descriptor = self.descriptor(table)?.ok_or_else(no_table)?;
        self.check_files_tell(table, &descriptor, families)?;
        let root = self.root_dir(table)?;
        layout::table_dir(&root, table).list().map_err(|error| self.explain_closed(table, error))?;

        let owned = Owned { cluster: self, name: Some(name.clone()) };
        self.make_snapshot(&name, table)?;
        self.delete_abandoned_snapshots();
        // The master reports a snapshot as done before SnapshotScannerHDFSAclController has opened it to its readers.
        let gets_acls = descriptor.table_setting(ACL_SYNC).is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let (started, mut backoff) = (Instant::now(), Backoff::new(Duration::from_millis(50), Duration::from_secs(1)));
        let snapshot = loop {
            match self.read_snapshot(&name, root.clone()) {
                Err(error) if gets_acls && is_denied(&error) && started.elapsed() < WAIT_FOR_ACLS => {
                    backoff.wait(self.progress)?;
                }
                outcome => break outcome.map_err(|error| self.explain_closed(table, error))?,
            }
        };
        Ok(Snapshot { now: snapshot.taken_at, owned: Some(owned), ..snapshot })
    }

    /// One that exists, and stays. Cells expire by this host's clock.
    pub fn open_snapshot(&'c self, name: &str) -> Result<Snapshot<'c>> {
        let missing = || Error::setting(name, format!("there is no such snapshot on {}", self.name));
        let (root, is_name) = (self.root_dir(name)?, !name.is_empty() && !name.starts_with('.') && !name.contains('/'));
        if !is_name || layout::snapshot_dir(&root, name).entry()?.is_none() {
            return Err(missing());
        }
        let snapshot = self.read_snapshot(name, root)?;
        self.check_files_tell(&snapshot.table, &snapshot.descriptor, &[])?;
        Ok(snapshot)
    }

    fn files_refusal(&self, cause: Refusal, table: impl std::fmt::Display, problem: impl std::fmt::Display) -> Error {
        self.refusal(cause, format_args!("read the files of {table}"), problem)
    }

    fn explain_closed(&self, table: &TableName, error: Error) -> Error {
        if !is_denied(&error) {
            return error;
        }
        let problem = format!(
            "HDFS keeps the user from them ({error}). Grant READ with SnapshotScannerHDFSAclController on, or give the \
            user r-x on the table's directories and on .hbase-snapshot"
        );
        self.files_refusal(Refusal::AccessDenied, table, problem)
    }

    fn root_dir(&self, table: impl std::fmt::Display) -> Result<FsPath> {
        let Some(root) = self.config.get("hbase.rootdir") else {
            let problem = "hbase.rootdir is not set. Name the cluster by a directory whose hbase-site.xml has it";
            return Err(self.files_refusal(Refusal::Other, table, problem));
        };
        let default = self.config.get("fs.defaultFS").filter(|_| root.starts_with('/')).unwrap_or_default();
        self.storage.path(&format!("{}{root}", default.trim_end_matches('/')))
    }

    fn read_snapshot(&'c self, name: &str, root: FsPath) -> Result<Snapshot<'c>> {
        fn read<M: Message + Default>(file: &FsPath) -> Result<M> {
            M::decode(file.read_all()?).map_err(|cause| Error::damaged(file, cause))
        }
        let dir = layout::snapshot_dir(&root, name);
        let description: SnapshotDescription = read(&dir.join(".snapshotinfo"))?;
        if description.version != Some(LAYOUT_VERSION) {
            return Err(Error::setting(name, "this snapshot has a layout from before HBase 0.98. Take a new one"));
        }
        let file = dir.join("data.manifest");
        let SnapshotDataManifest { table_schema, region_manifests } = read(&file)?;
        let table = layout::table_name(&table_schema.table_name.namespace, &table_schema.table_name.qualifier);
        let table = table.ok_or_else(|| Error::damaged(&file, "it names no table"))?;

        let mut regions = Vec::new();
        for region in region_manifests {
            let info = region.region_info;
            // The parent of a split and the MOB files are listed only to keep their files alive.
            let is_mob = info.region_id == 0 && info.start_key == MOB_REGION_START;
            if !(is_mob || info.split || info.replica_id != 0) {
                let name = layout::region_name(&table, &info.start_key, info.region_id);
                let range = KeyRange { start: EscapedBytes(info.start_key), end: EscapedBytes(info.end_key) };
                regions.push(SnapshotRegion { name, range, families: region.family_files });
            }
        }
        regions.sort_by(|a, b| a.range.start.cmp(&b.range.start));
        if !KeyRange::ALL.is_made_of(regions.iter().map(|region| &region.range)) {
            return Err(self.error(format_args!("read the snapshot {name}"), "its regions have a gap or an overlap"));
        }
        let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
        let descriptor = Descriptor(table_schema);
        let taken_at = description.creation_time.unwrap_or(now);
        Ok(Snapshot { cluster: self, name: name.into(), table, descriptor, root, regions, now, taken_at, owned: None })
    }
}

impl Snapshot<'_> {
    /// In key order.
    pub fn regions(&self) -> impl Iterator<Item = &KeyRange> {
        self.regions.iter().map(|region| &region.range)
    }

    fn region_of(&self, row: &[u8]) -> usize {
        self.regions.partition_point(|region| *region.range.start <= *row) - 1
    }
}
