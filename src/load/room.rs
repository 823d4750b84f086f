//! Waits while regions hold too many files: each load adds one, and past a limit HBase blocks their flushes.

use std::time::{Duration, Instant};

use super::{Load, Method, Site};
use crate::build::FileManifest;
use crate::job::TableName;
use crate::{Result, in_parallel};

#[derive(Clone, Copy, Debug)]
pub struct Crowding {
    /// A load waits for a family of a region that has this many files.
    /// By default, three quarters of `hbase.hstore.blockingStoreFiles`.
    pub max_files: Option<usize>,
    pub max_wait: Duration,
}

/// A table, a family, and a file that is to go into it.
type Arrival<'a> = (&'a TableName, &'a str, &'a FileManifest);

impl Load<'_> {
    /// Gives whether it had to wait.
    pub(super) fn wait_for_room(&self, site: &Site) -> Result<bool> {
        let blocking = site.cluster.config.get("hbase.hstore.blockingStoreFiles").and_then(|files| files.parse().ok());
        let limit = self.options.crowding.max_files.unwrap_or((blocking.unwrap_or(16_usize) * 3).div_ceil(4));
        let (started, mut has_waited) = (Instant::now(), false);
        let mut crowded = self.arrivals(site);
        loop {
            crowded = self.still_crowded(site, &crowded, limit)?;
            let Some((table, family, file)) = crowded.first() else { return Ok(has_waited) };
            let which = format!(
                "{} of the regions to load have {limit} files or more, such as the family `{family}` of {table} at {}",
                crowded.len(),
                file.first_row
            );
            if started.elapsed() >= self.options.crowding.max_wait {
                let remedy = "Compact them and run again, or raise --max-files or --max-wait";
                return Err(site.cluster.error(format_args!("load into {table}"), format!("{which}. {remedy}")));
            }
            if !std::mem::replace(&mut has_waited, true) {
                self.progress.warn(&format!("waiting for a compaction on {}: {which}", site.cluster.name));
            }
            let pause = (started.elapsed() / 4).clamp(Duration::from_millis(500), Duration::from_secs(30));
            self.progress.sleep_until((Instant::now() + pause).min(started + self.options.crowding.max_wait))?;
        }
    }

    fn arrivals(&self, site: &Site) -> Vec<Arrival<'_>> {
        let mut arrivals = Vec::new();
        for ((table, checked), exists) in self.manifest.tables.iter().zip(&site.checked).zip(&site.exists) {
            for family in table.families.iter().filter(|_| *exists && self.options.method == Method::BulkLoad) {
                let needed = family.files.iter().filter(|file| checked.needed.contains(&file.name));
                arrivals.extend(needed.map(|file| (&table.name, family.name.as_str(), file)));
            }
        }
        arrivals
    }

    fn still_crowded<'a>(&self, site: &Site, arrivals: &[Arrival<'a>], limit: usize) -> Result<Vec<Arrival<'a>>> {
        let mut crowded = Vec::new();
        for of_table in arrivals.chunk_by(|a, b| a.0 == b.0) {
            let table = site.cluster.table(of_table[0].0);
            match in_parallel(of_table, 8, |(_, family, file)| table.count_files(&file.first_row, family)) {
                Ok(counts) => {
                    crowded.extend(of_table.iter().zip(counts).filter(|(_, files)| *files >= limit).map(|(it, _)| *it))
                }
                // A cluster may close its servers' admin calls to those who load.
                Err(error) if error.to_string().contains("is not authorized") => self.progress.warn(&error.to_string()),
                Err(error) => return Err(error),
            }
        }
        Ok(crowded)
    }
}
