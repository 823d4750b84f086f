//! What a load needs of a cluster, as far as that can be asked before there is a build.

use std::io::ErrorKind;

use super::peers::unnamed_peers;
use super::{Destination, Method};
use crate::hbase::{Cluster, Refusal, Right};
use crate::job::{Job, Table};
use crate::resolve::LiveTable;
use crate::storage::FsPath;
use crate::{Error, Result};

impl Destination<'_> {
    /// The staging directory, if it is one that the servers can read. A build on HDFS needs none.
    pub(super) fn usable_staging(&self, build: &FsPath) -> Result<Option<&FsPath>> {
        let Self { cluster, staging } = self;
        let scheme = cluster.config.get("hbase.rootdir").and_then(|root| Some(root.split_once("://")?.0));
        let is_distributed = scheme.is_some_and(|scheme| scheme != "file");
        let problem = match staging.as_ref().filter(|staging| staging.to_string() != build.to_string()) {
            Some(staging) if staging.is_local() && is_distributed => {
                "the region servers cannot read a local directory; give an hdfs:// URL".into()
            }
            None if build.is_local() => {
                format!("it is missing for {}; give a directory on that cluster's HDFS", cluster.name)
            }
            usable => return Ok(usable),
        };
        Err(Error::setting("--staging", problem))
    }

    /// Tries out the tables, our right to load them, and the staging directory, where it makes a file named `probe`.
    pub(crate) fn preflight(&self, job: &Job, build: &FsPath, creates_tables: bool, probe: &str) -> Result<()> {
        for table in &job.tables {
            if fit_table(self.cluster, job, table, Method::BulkLoad, creates_tables)?.is_some() {
                self.cluster.table(&table.name).check_may_bulk_load()?;
            }
        }
        wait_for_timestamp_of(self.cluster, job)?;
        let Some(staging) = self.usable_staging(build)? else { return Ok(()) };
        check_staging(staging)?;
        let probe = staging.join(probe);
        staging.create_dir()?;
        probe.remove()?;
        let written = probe.write_all(b"\n");
        written.and(probe.remove())
    }
}

/// Fails if HDFS would refuse our files in this directory, which need not exist yet. Nothing is written.
pub(super) fn check_staging(staging: &FsPath) -> Result<()> {
    for dir in staging.ancestors() {
        if dir.entry()?.is_some() {
            return dir.check_writable().map_err(|error| match &error {
                Error::Io { cause, .. } if cause.kind() == ErrorKind::PermissionDenied => {
                    Error::setting("--staging", error)
                }
                _ => error,
            });
        }
    }
    Ok(())
}

fn family_names(table: &Table) -> Vec<&str> {
    table.families.iter().map(|family| family.name.as_str()).collect()
}

/// Fails unless the job's tables are there with its families, and we see all of those.
/// One that `repairs` must pass the checks of a `put` too.
pub(crate) fn check_may_verify(cluster: &Cluster, job: &Job, repairs: bool) -> Result<()> {
    for table in &job.tables {
        if !exists_and_shows_all(cluster, table)? {
            return Err(Error::setting(&table.name, format!("there is no such table on {}", cluster.name)));
        }
        if repairs {
            fit_table(cluster, job, table, Method::Puts, false)?;
        }
    }
    if repairs {
        wait_for_timestamp_of(cluster, job)?;
        unnamed_peers(cluster, job, &[])?
            .iter()
            .for_each(|peers| cluster.warn(&format!("{peers}. Repairs go there unchecked")));
    }
    Ok(())
}

/// Whether the table exists. If it does, this fails unless it has the job's families, and the user sees all rows.
pub(crate) fn exists_and_shows_all(cluster: &Cluster, table: &Table) -> Result<bool> {
    let Some(live) = LiveTable::describe(cluster, &table.name)? else { return Ok(false) };
    table.families.iter().try_for_each(|family| live.family(&table.name, &family.name, true).map(drop))?;
    cluster.check_sees_all(&table.name, &family_names(table)).map(|()| true)
}

fn wait_for_timestamp_of(cluster: &Cluster, job: &Job) -> Result<()> {
    job.newest_timestamp().map_or(Ok(()), |millis| cluster.wait_until_past(millis).map(drop))
}

fn lacking(cluster: &Cluster, action: &str, table: &Table, right: &str) -> Error {
    let problem = format!("the user lacks {right}. Grant it");
    cluster.refusal(Refusal::AccessDenied, format_args!("{action} {}", table.name), problem)
}

pub(super) fn check_may_put(cluster: &Cluster, table: &Table) -> Result<()> {
    for family in family_names(table) {
        if !cluster.has_right(Right::Write, &table.name, Some(family))? {
            return Err(lacking(cluster, "write to", table, &format!("WRITE on the whole family `{family}`")));
        }
    }
    Ok(())
}

/// The live table, if the job can be checked against it and written to it; `None` if it is missing and may be created.
pub(super) fn fit_table(
    cluster: &Cluster,
    job: &Job,
    table: &Table,
    method: Method,
    creates_tables: bool,
) -> Result<Option<LiveTable>> {
    let name = &table.name;
    let Some(descriptor) = cluster.descriptor(name)? else {
        if !creates_tables {
            let problem = format!("there is no such table on {}. Check the name, or use --create-table", cluster.name);
            return Err(Error::setting(name, problem));
        }
        let may_create =
            cluster.has_right(Right::Create, name, None)? || cluster.has_right(Right::Admin, name, None)?;
        return if may_create { Ok(None) } else { Err(lacking(cluster, "create", table, "CREATE on its namespace")) };
    };
    if descriptor.is_phoenix_table() && !job.phoenix_layout {
        let problem = format!(
            "it is a Phoenix table on {}, where SQL would show no rows or wrong values for these cells. Load it \
            with Phoenix's own tools, or set phoenix_layout if the job writes Phoenix's keys and cells itself",
            cluster.name
        );
        return Err(Error::setting(name, problem));
    }
    let live = LiveTable::of(cluster, name, &descriptor)?;
    for family in family_names(table) {
        let ttl = live.family(name, family, method == Method::Puts)?.settings.ttl;
        if let Some(seconds) = ttl.filter(|_| job.has_default_timestamp) {
            let problem = format!(
                "the family `{family}` of {name} on {} has a TTL of {seconds} s, so the timestamp decides when \
                the data expires. State one in the job, such as `now`, and build again",
                cluster.name
            );
            return Err(Error::setting("--timestamp", problem));
        }
    }
    if method == Method::Puts {
        check_may_put(cluster, table)?;
    }
    cluster.check_sees_all(name, &family_names(table))?;
    Ok(Some(live))
}
