//! What can fail early does: the build, the staging directory, the tables, their families, and our access.

use hfile_format::ZstdFraming;

use super::access::{check_may_put, fit_table};
use super::{ClusterState, Destination, Load, Method, OnExisting};
use crate::artifact::{BuiltFile, open_hfile};
use crate::resolve::{LiveTable, zstd_framing};
use crate::storage::FsPath;
use crate::{Error, Result, Unit, in_parallel};

/// What a file of the build says of itself.
struct HFileFacts {
    path: FsPath,
    table: usize,
    family: usize,
    earliest_put: Option<i64>,
    newest: i64,
    zstd_framing: Option<ZstdFraming>,
}

impl Load<'_> {
    /// The directory that holds the staged copy, or will; `None` if the servers read the build itself.
    pub(super) fn staging_for(&self, destination: &Destination) -> Result<Option<FsPath>> {
        if self.options.method != Method::BulkLoad || self.options.checks_only {
            return Ok(None);
        }
        let Some(staging) = destination.usable_staging(self.build)? else { return Ok(None) };
        let holds_the_build = staging.entry()?.is_some() && self.manifest.is_in(staging);
        Ok(Some(if holds_the_build { staging.clone() } else { staging.join(&self.manifest.id()) }))
    }

    pub(super) fn lock_tables(&self, state: &mut ClusterState) -> Result<()> {
        if self.options.takes_locks && !self.options.checks_only {
            state.locks = state.cluster.lock_tables(self.manifest.tables.iter().map(|table| &table.name))?;
        }
        Ok(())
    }

    pub(super) fn check_tables(&self, state: &mut ClusterState) -> Result<()> {
        let (job, files) = (&self.manifest.job, self.read_file_facts()?);
        let fit = |table| fit_table(state.cluster, job, table, self.options.method, self.options.creates_tables);
        let tables: Vec<Option<LiveTable>> = job.tables.iter().map(fit).collect::<Result<_>>()?;

        let now = state.cluster.wait_until_past(files.iter().map(|file| file.newest).max().unwrap_or(0))?;
        for (number, (table, live)) in job.tables.iter().zip(&tables).enumerate() {
            let Some(live) = live else { continue };
            let mut files = files.iter().filter(|file| file.table == number);
            files.try_for_each(|file| self.check_family(file, live, state, now))?;
            if self.options.method != Method::Puts {
                let client = state.cluster.table(&table.name);
                state.staging.as_ref().map_or(Ok(()), |staging| super::bulk::end_earlier_loads(&client, staging))?;
                client.check_may_bulk_load()?;
                // Puts and Deletes follow where the files alone do not replace a row.
                if self.options.on_existing == OnExisting::Overwrite {
                    check_may_put(state.cluster, table)?;
                }
            }
        }
        state.live = tables;
        Ok(())
    }

    /// The staging directory, or else the files that the servers take from the build itself. Staging checks its copies.
    pub(super) fn check_files(&self, state: &ClusterState) -> Result<()> {
        if self.options.method == Method::Puts || state.checked.iter().all(|table| table.needed.is_empty()) {
            return Ok(());
        }
        if let Some(staging) = &state.staging {
            return super::access::check_staging(staging);
        }
        let is_needed = |built: &BuiltFile| state.checked.iter().any(|table| table.needed.contains(&built.file.name));
        let files: Vec<_> = self.manifest.files().filter(is_needed).collect();
        self.progress.begin("checking the files", files.iter().map(|built| built.file.bytes).sum(), Unit::Bytes);
        let check = |built: &BuiltFile| {
            self.progress.check_interrupt()?;
            built.file.check_digest(&built.path_in(self.build))?;
            self.progress.advance(built.file.bytes);
            Ok(())
        };
        in_parallel(&files, self.options.upload.parallel, check).map(drop)
    }

    /// Every later step finds a row's file by the manifest's key ranges, so each is compared with its file here.
    fn read_file_facts(&self) -> Result<Vec<HFileFacts>> {
        let files: Vec<_> = self.manifest.files().collect();
        in_parallel(&files, 8, |built| {
            let (&BuiltFile { table, family, file, .. }, path) = (built, &built.path_in(self.build));
            let reader = open_hfile(path)?;
            if !file.describes(&reader) {
                let problem = format!("{path} has other rows than the manifest says. Build again");
                return Err(Error::damaged(self.build, problem));
            }
            let info = reader.file_info();
            let (earliest_put, newest) = (info.earliest_put(), info.time_range().map_or(0, |(_, newest)| newest));
            Ok(HFileFacts {
                path: path.clone(),
                table,
                family,
                earliest_put,
                newest,
                zstd_framing: reader.zstd_framing(),
            })
        })
    }

    /// `now` is the cluster's time.
    fn check_family(&self, file: &HFileFacts, live: &LiveTable, state: &ClusterState, now: i64) -> Result<()> {
        let (table, by_puts) = (&self.manifest.tables[file.table], self.options.method == Method::Puts);
        let family = &table.families[file.family].name;
        let ttl = live.family(&table.name, family, by_puts)?.settings.ttl;
        if ttl.zip(file.earliest_put).is_some_and(|(seconds, oldest)| oldest <= now - seconds as i64 * 1000) {
            let problem = format!(
                "it has cells older than the TTL of `{family}` on {}, which would be gone at once",
                state.cluster.name
            );
            return Err(Error::export(&file.path, problem));
        }
        let wanted = zstd_framing(state.cluster).filter(|_| !by_puts).map(ZstdFraming::from);
        if file.zstd_framing.zip(wanted).is_some_and(|(found, wanted)| found != wanted) {
            let problem = format!("{} reads the other one. Build again", state.cluster.name);
            return Err(Error::setting("--zstd-framing", problem));
        }
        Ok(())
    }
}
