//! What a load needs of a cluster, as far as that can be asked before there is a build.

use super::{Destination, Method};
use crate::hbase::Cluster;
use crate::job::{LiveTable, Table};
use crate::storage::Place;
use crate::{Error, Result};

impl Destination<'_> {
    /// The staging folder, if it is one that the servers can read. A build on HDFS needs none.
    pub(super) fn usable_staging(&self, build: &Place) -> Result<Option<&Place>> {
        let Self { cluster, staging } = self;
        let has_hdfs = cluster.config.get("hbase.rootdir").is_some_and(|root| root.starts_with("hdfs:"));
        let problem = match staging.as_ref().filter(|staging| staging.to_string() != build.to_string()) {
            Some(staging) if staging.is_local() && has_hdfs => {
                "the region servers cannot read a local folder; give an hdfs:// URL".into()
            }
            None if build.is_local() => {
                format!("it is missing for {}; give a folder on that cluster's HDFS", cluster.name)
            }
            usable => return Ok(usable),
        };
        Err(Error::setting("--staging", problem))
    }

    /// Tries out the tables, our right to load them, and the staging folder, where it makes a file named `probe`.
    pub(crate) fn try_out(
        &self,
        job: &crate::job::Job,
        build: &Place,
        creates_tables: bool,
        probe: &str,
    ) -> Result<()> {
        for table in &job.tables {
            if self.cluster.fit_table(table, Method::BulkLoad, creates_tables)?.is_some() {
                self.cluster.table(&table.name).check_may_bulk_load()?;
            }
        }
        let Some(staging) = self.usable_staging(build)? else { return Ok(()) };
        let probe = staging.join(probe);
        staging.create_folder()?;
        probe.remove()?;
        let written = probe.write_all(b"\n");
        written.and(probe.remove())
    }
}

impl Cluster<'_> {
    /// Fails unless the job's tables are there with its families.
    pub(crate) fn check_may_verify(&self, job: &crate::job::Job, _repairs: bool) -> Result<()> {
        job.tables.iter().try_for_each(|table| {
            let missing = || Error::setting(&table.name, format!("there is no such table on {}", self.name));
            let live = self.describe(&table.name)?.ok_or_else(missing)?;
            table.families.iter().try_for_each(|family| live.family(&table.name, &family.name, true).map(drop))
        })
    }

    /// The live table, if it has the job's families; `None` if it is missing and may be created.
    pub(super) fn fit_table(&self, table: &Table, method: Method, creates_tables: bool) -> Result<Option<LiveTable>> {
        let live = self.describe(&table.name)?;
        if live.is_none() && !creates_tables {
            let problem = format!("there is no such table on {}. Check the name, or use --create-table", self.name);
            return Err(Error::setting(&table.name, problem));
        }
        for (live, family) in live.iter().cycle().zip(&table.families) {
            live.family(&table.name, &family.name, method == Method::Puts)?;
        }
        Ok(live)
    }
}
