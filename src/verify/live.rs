//! The source against the live tables of each cluster, as the application would see them.

use super::stale::Extras;
use super::tally::{Ledger, Tally};
use super::{TableVerdict, Verified, VerifyReport};
use crate::build::{Resources, RowStream, SortedRows, sort_some_rows};
use crate::diff::{Lookup, TableScan, Verdict, repair, zip_streams};
use crate::hbase::{Cluster, REPLY_BYTES, Region, TableClient};
use crate::job::Job;
use crate::json_lines::JsonLines;
use crate::mapping::{Row, RowBuf};
use crate::size::MIB;
use crate::storage::{Place, Storage};
use crate::{Error, Progress, Result, Unit, in_parallel};

/// Each region that is being read holds a window of the sorted source, and replies.
const MEMORY_PER_REGION: usize = 64 * MIB;
const REPAIR_BATCH: usize = 1000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Repair {
    Nothing,
    Missing,
    /// Also overwrites different rows, and deletes stale index entries.
    All,
}

pub struct LiveOptions {
    /// Check about so many rows of each table, not all.
    pub sample: Option<u64>,
    /// Scan the tables whole, for extra rows and stale index entries.
    pub whole_table: bool,
    pub repair: Repair,
    /// A new file for the differences, should there be any.
    pub differences: Place,
}

/// The job need not be the one that loaded the tables.
pub fn verify_tables(
    job: &Job,
    clusters: &[&Cluster],
    options: &LiveOptions,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<VerifyReport> {
    let log = JsonLines::new(&options.differences)?;
    // A wrong name or a cluster that is down should not take a sort to find out.
    let has_tables = |cluster: &Cluster| cluster.check_may_verify(job, options.repair > Repair::Nothing);
    let mut places: Vec<Verified> = clusters
        .iter()
        .map(|cluster| Verified { name: cluster.name.clone(), tables: Vec::new(), error: has_tables(cluster).err() })
        .collect();
    if places.iter().all(|place| place.error.is_some()) {
        return Ok(VerifyReport { places, rejected: 0, differences: None });
    }

    // By the key's hash, so that the rows of one key are all in or all out, and another sample has other rows.
    let (one_in, seed) = (options.sample.map_or(1, |rows| (job.source.rows() / rows.max(1)).max(1)), fastrand::u64(..));
    let is_sampled = move |_: usize, key: &[u8]| xxhash_rust::xxh3::xxh3_64_with_seed(key, seed).is_multiple_of(one_in);
    // The servers' replies, and the rows made of them, need room beside the sorted source.
    let regions_at_once = (resources.memory / MEMORY_PER_REGION).clamp(8, 32);
    let for_replies = (resources.memory / 4).min(regions_at_once * 4 * REPLY_BYTES);
    let resources = &Resources { memory: resources.memory - for_replies, ..resources.clone() };
    let sorted =
        resources.run(|| sort_some_rows(job, (one_in > 1).then_some(&is_sampled), storage, resources, progress))?;

    let is_protected = |(_, place): &(_, &Verified)| place.error.is_none() && options.repair < Repair::All;
    let protected: Vec<&Cluster> =
        clusters.iter().zip(&places).filter(is_protected).map(|(cluster, _)| *cluster).collect();
    for (cluster, place) in clusters.iter().zip(&mut places).filter(|(_, place)| place.error.is_none()) {
        progress.begin(&format!("verifying {}", cluster.name), sorted.records(), Unit::Rows);
        for number in 0..job.tables.len() {
            let check = TableCheck {
                job,
                number,
                sorted: &sorted,
                table: cluster.table(&job.tables[number].name),
                protected: protected.iter().map(|cluster| cluster.table(&job.tables[number].name)).collect(),
                ledger: Ledger::new(job, number, &cluster.name, &log),
                regions_at_once,
                reply_bytes: for_replies / regions_at_once / 4,
                options,
                progress,
            };
            match check.run() {
                Ok(verdict) => place.tables.push(verdict),
                Err(error) => {
                    place.error = Some(error);
                    break;
                }
            }
        }
    }
    Ok(VerifyReport { places, rejected: sorted.intake.rejected, differences: log.close()? })
}

struct TableCheck<'a> {
    job: &'a Job,
    number: usize,
    sorted: &'a SortedRows<'a>,
    table: TableClient<'a>,
    /// The table on every cluster, since Puts may be replicated; none if overwriting is allowed.
    protected: Vec<TableClient<'a>>,
    ledger: Ledger<'a>,
    regions_at_once: usize,
    reply_bytes: usize,
    options: &'a LiveOptions,
    progress: &'a dyn Progress,
}

impl TableCheck<'_> {
    fn run(&self) -> Result<TableVerdict> {
        let (regions, width) = self.table.regions_across_servers()?;
        self.sorted.find_losers(self.number, self.progress)?;
        let outcomes =
            in_parallel(&regions, width.min(self.regions_at_once).min(self.sorted.max_ranges_at_once()), |region| {
                self.check_region(region)
            })?;
        let taken: u64 = outcomes.iter().map(|(_, records)| records).sum();
        if taken != self.sorted.intake.records[self.number] {
            return Err(Error::export(
                &self.table.name,
                "the sort did not give back as many rows as it was given. This is a bug in hfilegen",
            ));
        }
        Ok(self.ledger.verdict(outcomes.into_iter().map(|(tally, _)| tally)))
    }

    /// Also gives how many of the source's rows it took, duplicates included.
    fn check_region(&self, Region { range, .. }: &Region) -> Result<(Tally, u64)> {
        let (comparison, mut tally, mut to_write) = (&self.ledger.comparison, self.ledger.tally(), Vec::new());
        let mut expected = self.sorted.rows(self.number, range, self.progress)?.one_of(self.regions_at_once);
        let mut compare = |tally: &mut Tally, row: Row, stored: Option<Row>| {
            let needs = match self.ledger.compare(tally, row, stored)? {
                Verdict::Equal | Verdict::Same => return Ok(()),
                Verdict::Missing | Verdict::Incomplete(_) => Repair::Missing,
                Verdict::Different(_) => Repair::All,
            };
            to_write.extend((self.options.repair >= needs).then(|| RowBuf::from(row)));
            if to_write.len() < REPAIR_BATCH { Ok(()) } else { self.write(&mut to_write, tally) }
        };

        if self.options.whole_table {
            let mut extras =
                Extras::new(self.job, self.number, &self.table, &self.ledger, self.options.repair == Repair::All);
            zip_streams(
                &mut expected,
                &mut TableScan::new(&self.table, comparison, range.clone(), self.reply_bytes),
                |row, stored| match row {
                    Some(row) => compare(&mut tally, row, stored),
                    None => {
                        // Other days' rows count for nothing, but take most of the time.
                        self.progress.advance(0);
                        stored.map_or(Ok(()), |stored| extras.add(&mut tally, stored))
                    }
                },
            )?;
            extras.flush(&mut tally)?;
        } else {
            let mut lookup = Lookup::new(&self.table, comparison, self.reply_bytes);
            while let Some(rows) = expected.next_batch()? {
                lookup.for_each(&rows, |at, stored| compare(&mut tally, rows[at], stored))?;
            }
        }
        self.write(&mut to_write, &mut tally)?;
        let counts = expected.counts();
        Ok((tally, counts.written + counts.duplicates))
    }

    fn write(&self, rows: &mut Vec<RowBuf>, tally: &mut Tally) -> Result<()> {
        tally.repaired += repair(&self.table, &self.ledger.comparison, std::mem::take(rows), &self.protected)?;
        Ok(())
    }
}
