//! Reads what a live table holds under sorted keys, as the application would see it, by whatever is cheaper.
//!
//! Gets are quick for absent keys, thanks to Bloom filters, and slow for present ones. A Scan is
//! quick for present ones if it can skip the table's other days, so it asks only for the times found
//! so far. Gets then look for cells before and after those times, where they could matter. Once a
//! compaction has merged the days, those Gets are slow, and a Scan of everything can be the quickest.
use std::ops::Range;
use std::time::{Duration, Instant};

use super::{Comparison, StoredRows};
use crate::hbase::Query;
use crate::regions::KeyRange;
use crate::row::{Row, RowBuf, RowStream};
use crate::{Error, EscapedBytes, Result};

const FIRST_STEP: usize = 32;
const LARGEST_STEP: usize = 4096;
/// A strategy that was slower is tried again when the others have had so many times as long as it took.
const RETRY_AFTER: u32 = 24;
/// After a compaction, a scan by time can have a whole region to skip.
const SCAN_LIMIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Strategy {
    Gets,
    ScanByTime,
    ScanOfAll,
}

/// How a strategy did when it was last taken.
struct Trial {
    strategy: Strategy,
    seconds_a_row: f64,
    /// What other strategies may spend before it is tried again.
    rest: Duration,
}

pub(crate) struct Lookup<'a> {
    table: &'a dyn StoredRows,
    comparison: &'a Comparison<'a>,
    /// About the most to ask for at once.
    reply_bytes: usize,
    /// The oldest timestamp seen in a row that was looked for.
    since: i64,
    /// Just after the newest one among the rows last found.
    until: i64,
    step: usize,
    trials: [Trial; 3],
    forced: Option<Strategy>,
}

impl<'a> Lookup<'a> {
    pub fn new(table: &'a dyn StoredRows, comparison: &'a Comparison<'a>, reply_bytes: usize) -> Self {
        let trials = [Strategy::Gets, Strategy::ScanByTime, Strategy::ScanOfAll].map(|strategy| Trial {
            strategy,
            seconds_a_row: 0.0,
            rest: Duration::ZERO,
        });
        Self {
            table,
            comparison,
            reply_bytes,
            since: i64::MAX,
            until: i64::MAX,
            step: FIRST_STEP,
            trials,
            forced: None,
        }
    }

    /// With only this strategy, once Gets have found a row.
    #[cfg(test)]
    pub(super) fn forcing(mut self, strategy: Strategy) -> Self {
        self.forced = Some(strategy);
        self
    }

    /// Visits the position of each of `rows` with what is stored under its key.
    pub fn for_each(
        &mut self,
        mut rows: &[Row],
        mut visit: impl FnMut(usize, Option<Row>) -> Result<()>,
    ) -> Result<()> {
        let mut positions = 0..;
        while !rows.is_empty() {
            // Until a row has been found, nothing beats Gets.
            let only_gets = self.since == i64::MAX || self.table.gets_are_cheapest();
            let known = &self.trials[..if only_gets { 1 } else { self.trials.len() }];
            let best = (0..known.len()).min_by(|&a, &b| known[a].seconds_a_row.total_cmp(&known[b].seconds_a_row));
            let due = known.iter().position(|trial| trial.rest.is_zero());
            let forced = known.iter().position(|trial| Some(trial.strategy) == self.forced);
            let at = forced.or(due).or(best).unwrap_or(0);
            // A scan needs more rows than Gets do to show its speed.
            let trial_step = if known[at].strategy == Strategy::Gets { 4 * FIRST_STEP } else { 16 * FIRST_STEP };
            let wanted = if best == Some(at) { self.step } else { self.step.min(trial_step) };
            // Each step is a request to HDFS for each file, so those are as large as memory allows.
            let wanted = if self.table.gets_are_cheapest() { rows.len() } else { wanted };
            let wanted = self.rows_in_a_reply(rows.iter().take(wanted)).unwrap_or(wanted);
            let part;
            (part, rows) = rows.split_at(rows.len().min(wanted));
            let (keys, started): (Vec<&[u8]>, _) = (part.iter().map(|row| row.key).collect(), Instant::now());
            // Whatever is wrong beyond a slow scan, the Gets will meet it too.
            let scanned = match known[at].strategy {
                Strategy::Gets => None,
                Strategy::ScanByTime => self.by_scan(&keys, self.since..self.until).ok(),
                Strategy::ScanOfAll => self.by_scan(&keys, 0..i64::MAX).ok(),
            };
            let found = scanned.map_or_else(|| self.comparison.get(self.table, &keys), Ok)?;

            let took = started.elapsed();
            self.trials.iter_mut().for_each(|trial| trial.rest = trial.rest.saturating_sub(took));
            // A few rows say more of the round trip than of the strategy.
            if 2 * part.len() >= wanted || took > SCAN_LIMIT {
                self.trials[at].seconds_a_row = took.as_secs_f64() / part.len() as f64;
                self.trials[at].rest = took * RETRY_AFTER;
            }
            self.step =
                if took.as_secs() < 2 { (4 * self.step).min(LARGEST_STEP) } else { (self.step / 4).max(FIRST_STEP) };
            let times = || found.iter().flatten().map(|stored| stored.row().timestamp());
            self.since = times().fold(self.since, i64::min);
            self.until = times().max().map_or(self.until, |newest| newest.saturating_add(1));
            found
                .iter()
                .zip(&mut positions)
                .try_for_each(|(stored, at)| visit(at, stored.as_ref().map(RowBuf::row)))?;
        }
        Ok(())
    }

    /// `None` if all of them fit. A server sends the key again with each cell.
    fn rows_in_a_reply<'r>(&self, rows: impl Iterator<Item = &'r Row<'r>>) -> Option<usize> {
        let per_cell = |row: &Row| if self.table.gets_are_cheapest() { 32 } else { row.key.len() + 40 };
        let len = |row: &Row| row.packed_len() + self.comparison.cells.len() * per_cell(row);
        let mut totals = rows.scan(0, |total, row| {
            *total += len(row);
            Some(*total)
        });
        totals.position(|total| total >= self.reply_bytes).map(|last| last + 1)
    }

    fn query(&self, times: Range<i64>) -> Query {
        let (times, reply_bytes) = (Some(times), Some(self.reply_bytes));
        Query { times, reply_bytes, one_try_within: Some(SCAN_LIMIT), ..self.comparison.query() }
    }

    fn by_scan(&self, keys: &[&[u8]], times: Range<i64>) -> Result<Vec<Option<RowBuf>>> {
        let span = KeyRange { start: EscapedBytes(keys[0].into()), end: KeyRange::after(keys[keys.len() - 1]) };
        let (mut rest, mut found) = (Some(span.clone()), vec![None; keys.len()]);
        // Past this many rows, most are not ours, and Gets are cheaper.
        let mut budget = 20 * keys.len();
        while rest.is_some() && budget > 0 {
            let rows = self.table.scan(&mut rest, &self.query(times.clone()), budget)?;
            budget = budget.saturating_sub(rows.len());
            for row in rows {
                if let Ok(at) = keys.binary_search(&row.key()) {
                    found[at] = Some(self.comparison.align(&row));
                }
            }
        }
        let reached = rest.map_or(keys.len(), |rest| keys.partition_point(|key| **key < *rest.start));

        let keys_at = |positions: &[usize]| positions.iter().map(|&at| keys[at]).collect::<Vec<_>>();
        let with_cells_in = |query: Query, mut suspects: Vec<usize>| {
            let is_pointless = suspects.is_empty() || query.times.as_ref().is_some_and(Range::is_empty);
            if is_pointless || self.table.scan(&mut Some(span.clone()), &query, 1)?.is_empty() {
                return Ok(Vec::new());
            }
            let mut stored = self.table.get(&keys_at(&suspects), &query)?.into_iter();
            suspects.retain(|_| stored.next().flatten().is_some());
            Ok::<_, crate::Error>(suspects)
        };
        // An older cell shows only where the scan found none. A newer one, or a delete marker, hides what it found.
        let has_gaps = |&at: &usize| {
            found[at].as_ref().is_none_or(|stored: &RowBuf| stored.row().values().any(|value| value.is_none()))
        };
        let mut unsettled = with_cells_in(self.query(0..times.start), (0..reached).filter(has_gaps).collect())?;
        unsettled
            .extend(with_cells_in(Query { is_raw: true, ..self.query(times.end..i64::MAX) }, (0..reached).collect())?);
        unsettled.extend(reached..keys.len());
        unsettled.sort_unstable();
        unsettled.dedup();
        for (&at, stored) in unsettled.iter().zip(self.comparison.get(self.table, &keys_at(&unsettled))?) {
            found[at] = stored;
        }
        Ok(found)
    }
}

/// What a scan that the caller can do without may take.
#[derive(Clone, Copy)]
pub(crate) struct ScanLimit {
    pub rows: u64,
    /// Beyond what one call may take.
    pub time: Duration,
}

/// Every row of a live table in a key range.
pub(crate) struct TableScan<'a> {
    table: &'a dyn StoredRows,
    comparison: &'a Comparison<'a>,
    rest: Option<KeyRange>,
    query: Query,
    /// The rows that it may still give, and when it must end.
    limit: Option<(u64, Instant)>,
    batch: Vec<RowBuf>,
}

impl<'a> TableScan<'a> {
    pub fn new(table: &'a dyn StoredRows, comparison: &'a Comparison<'a>, range: KeyRange, reply_bytes: usize) -> Self {
        let query = Query { reply_bytes: Some(reply_bytes), ..comparison.query() };
        Self { table, comparison, rest: Some(range), query, limit: None, batch: Vec::new() }
    }

    /// Only the keys of the rows with a cell of these times. It can give some that a later marker hides.
    pub fn keys_within(mut self, times: Range<i64>) -> Self {
        (self.query.times, self.query.needs_only_keys) = (Some(times), true);
        self
    }

    /// It ends early at the limit, or if a server is slow.
    pub fn up_to(mut self, limit: Option<ScanLimit>) -> Self {
        self.query.one_try_within = limit.map(|_| SCAN_LIMIT);
        Self { limit: limit.map(|limit| (limit.rows, Instant::now() + SCAN_LIMIT + limit.time)), ..self }
    }

    /// Once it has ended.
    pub fn was_cut_short(&self) -> bool {
        self.rest.is_some()
    }
}

impl RowStream for TableScan<'_> {
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>> {
        if self.limit.is_some_and(|(rows, deadline)| rows == 0 || Instant::now() > deadline) {
            return Ok(None);
        }
        let mut rest = self.rest.clone();
        let rows = match self.table.scan(&mut rest, &self.query, LARGEST_STEP) {
            Err(Error::Cluster { .. }) if self.limit.is_some() => return Ok(None),
            rows => rows?,
        };
        self.rest = rest.filter(|_| !rows.is_empty());
        self.limit.iter_mut().for_each(|(left, _)| *left = left.saturating_sub(rows.len() as u64));
        self.batch = rows.iter().map(|stored| self.comparison.align(stored)).collect();
        Ok((!rows.is_empty()).then(|| self.batch.iter().map(RowBuf::row).collect()))
    }
}
