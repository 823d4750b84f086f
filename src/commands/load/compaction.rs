//! Waits while regions hold too many files: each load adds one, and past a limit HBase blocks their flushes.

use std::time::{Duration, Instant};

use hfilegen_base::Backoff;

use super::{ClusterState, Load, Method};
use crate::artifact::FileManifest;
use crate::hbase::{Descriptor, Refusal};
use crate::job::TableName;
use crate::{Result, in_parallel};

#[derive(Clone, Copy, Debug)]
pub struct StoreFileLimit {
    /// A load waits for a family of a region that has this many files.
    /// By default, three quarters of `hbase.hstore.blockingStoreFiles`, which a table or a family can set too.
    pub max_files: Option<usize>,
    pub max_wait: Duration,
}

/// A file that is to go into a table's family.
#[derive(Clone, Copy)]
struct Arrival<'a> {
    table: &'a TableName,
    family: &'a str,
    file: &'a FileManifest,
    /// It waits while its region has so many.
    max_files: usize,
}

impl Load<'_> {
    /// Gives whether it had to wait.
    pub(super) fn wait_for_compaction(&self, state: &ClusterState) -> Result<bool> {
        let (started, mut has_waited) = (Instant::now(), false);
        let (mut crowded, mut backoff) =
            (self.arrivals(state)?, Backoff::new(Duration::from_millis(500), Duration::from_secs(30)));
        loop {
            crowded = self.still_crowded(state, &crowded)?;
            let Some(Arrival { table, family, file, max_files }) = crowded.first() else { return Ok(has_waited) };
            let which = format!(
                "{} of the regions to load have {max_files} files or more, such as the family `{family}` of {table} at {}",
                crowded.len(),
                file.first_row
            );
            if started.elapsed() >= self.options.store_file_limit.max_wait {
                let remedy = "Compact them and run again, or raise --max-files or --max-wait";
                return Err(state.cluster.error(format_args!("load into {table}"), format!("{which}. {remedy}")));
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.progress.warn(&format!("waiting for a compaction on {}: {which}", state.cluster.name));
            }
            self.progress.sleep_until(
                (Instant::now() + backoff.next_pause()).min(started + self.options.store_file_limit.max_wait),
            )?;
        }
    }

    fn max_files(&self, state: &ClusterState, table: &Descriptor, family: &str) -> usize {
        const SETTING: &str = "hbase.hstore.blockingStoreFiles";
        let blocking = table.setting(family, SETTING).or(state.cluster.config.get(SETTING));
        let blocking: u32 = blocking.and_then(|files| files.trim().parse().ok()).unwrap_or(16);
        self.options.store_file_limit.max_files.unwrap_or((blocking as usize * 3).div_ceil(4).max(1))
    }

    fn arrivals(&self, state: &ClusterState) -> Result<Vec<Arrival<'_>>> {
        let mut arrivals = Vec::new();
        let tables = self.manifest.tables.iter().zip(&state.checked);
        for (table, checked) in tables.filter(|_| self.options.method == Method::BulkLoad) {
            let Some(descriptor) = state.cluster.descriptor(&table.name)? else { continue };
            for family in &table.families {
                let max_files = self.max_files(state, &descriptor, &family.name);
                let needed = family.files.iter().filter(|file| checked.needed.contains(&file.name));
                arrivals.extend(needed.map(|file| Arrival {
                    table: &table.name,
                    family: &family.name,
                    file,
                    max_files,
                }));
            }
        }
        Ok(arrivals)
    }

    fn still_crowded<'a>(&self, state: &ClusterState, arrivals: &[Arrival<'a>]) -> Result<Vec<Arrival<'a>>> {
        let mut crowded = Vec::new();
        for of_table in arrivals.chunk_by(|a, b| a.table == b.table) {
            let table = state.cluster.table(of_table[0].table);
            match in_parallel(of_table, 8, |it| table.count_files(&it.file.first_row, it.family)) {
                Ok(counts) => crowded.extend(
                    of_table.iter().zip(counts).filter(|(it, files)| *files >= it.max_files).map(|(it, _)| *it),
                ),
                // A cluster may close its servers' admin calls to those who load.
                Err(error) if error.refusal() == Some(Refusal::AccessDenied) => self.progress.warn(&error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Ok(crowded)
    }
}
