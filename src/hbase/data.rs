//! Gets, Scans and Puts. None of them fills the servers' block cache, and all keep to the cluster's rate.
//!
//! In a cell block, each cell is an i32 length, an i32 key length, an i32 value length, the key and the value.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use hfile_format::{Cell, CellKind, Key};

use super::failure::{Attempt, Failure};
use super::proto::{self, Action, MultiRequest, MultiResponse, MutationProto, RegionAction, ScanRequest, ScanResponse};
use super::{Cluster, Region, TableClient};
use crate::Result;
use crate::regions::KeyRange;
use crate::size::MIB;

/// Servers warn of batches over 5000 rows, and can be set to refuse them.
const MAX_BATCH_ROWS: usize = 2000;
const MAX_BATCH_BYTES: usize = 2 * MIB;
/// A size of reply past which a larger one is no quicker.
pub(crate) const REPLY_BYTES: usize = 4 * MIB;

/// The cells of a row that a query asked for, in HBase's order; at least one.
#[derive(Clone)]
pub struct StoredRow(Bytes);

fn split_cell(block: &[u8]) -> Option<(Cell<'_>, &[u8])> {
    let len = |at: usize| Some(u32::from_be_bytes(*block.get(at..)?.first_chunk()?) as usize);
    let (cell, rest) = block.split_at_checked(4 + len(0)?)?;
    let (key, value) = cell.get(12..)?.split_at_checked(len(4)?)?;
    Some((Cell::new(Key::from_flat(key)?, value.get(..len(8)?)?), rest))
}

impl StoredRow {
    /// Takes so many cells off the front of a cell block.
    fn take(block: &mut Bytes, cells: usize) -> Attempt<Option<Self>> {
        let rest = (0..cells).try_fold(&block[..], |rest, _| Some(split_cell(rest)?.1));
        let len = block.len() - rest.ok_or_else(|| Failure::Final("a reply's cells do not parse".into()))?.len();
        Ok((cells > 0).then(|| Self(block.split_to(len))))
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        std::iter::successors(split_cell(&self.0), |(_, rest)| split_cell(rest)).map(|(cell, _)| cell)
    }

    pub fn key(&self) -> &[u8] {
        self.cells().next().map_or(b"", |cell| cell.key.row)
    }

    pub fn value(&self, family: &[u8], qualifier: &[u8]) -> Option<&[u8]> {
        self.cells().find(|cell| cell.key.family == family && cell.key.qualifier == qualifier).map(|cell| cell.value)
    }
}

/// Which cells to read; by default, all that an application would see.
#[derive(Clone, Default)]
pub(crate) struct Query {
    pub families: Vec<String>,
    pub times: Option<Range<i64>>,
    /// With delete markers and what they hide.
    pub is_raw: bool,
    /// In place of the newest cell of each column.
    pub has_all_versions: bool,
    /// Every value comes empty. A raw query then has all versions.
    pub is_key_only: bool,
    /// Of a scan, in place of [`REPLY_BYTES`].
    pub reply_bytes: Option<usize>,
    /// For a scan that the caller can do without.
    pub one_try_within: Option<Duration>,
}

impl Query {
    fn columns(&self) -> Vec<proto::Column> {
        self.families.iter().map(|family| proto::Column { family: family.as_bytes().into() }).collect()
    }

    fn attributes(&self) -> Vec<proto::Pair> {
        self.is_raw.then(|| proto::Pair { name: b"_raw_".into(), value: vec![0xff] }).into_iter().collect()
    }

    fn filter(&self) -> Option<proto::Pair> {
        // The value is the filter's own message: `len_as_val = false`.
        let key_only =
            || proto::Pair { name: b"org.apache.hadoop.hbase.filter.KeyOnlyFilter".into(), value: vec![8, 0] };
        self.is_key_only.then(key_only)
    }

    fn max_versions(&self) -> Option<u32> {
        // Behind a filter, a server counts a marker as a version, and would leave out what follows it.
        (self.has_all_versions || (self.is_raw && self.is_key_only)).then_some(i32::MAX as u32)
    }

    fn time_range(&self) -> Option<proto::TimeRange> {
        self.times.as_ref().map(|times| proto::TimeRange { from: times.start as u64, to: times.end as u64 })
    }
}

/// Puts and deletes, in the order of their rows.
#[derive(Default)]
pub(crate) struct Mutations {
    /// Each with where its cells end.
    items: Vec<(MutationProto, usize)>,
    cells: Vec<u8>,
}

impl Mutations {
    /// The cells are of one row.
    pub fn add<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        let (puts, deletes): (Vec<Cell>, Vec<Cell>) = cells.partition(|cell| cell.key.kind == CellKind::Put);
        for (cells, mutate_type) in [(puts, proto::PUT), (deletes, proto::DELETE)] {
            let Some(row) = cells.first().map(|cell| cell.key.row.to_vec()) else { continue };
            for Cell { key, value, .. } in &cells {
                let key = key.to_flat();
                self.cells.extend(
                    [8 + key.len() + value.len(), key.len(), value.len()]
                        .into_iter()
                        .flat_map(|len| (len as u32).to_be_bytes()),
                );
                self.cells.extend_from_slice(&key);
                self.cells.extend_from_slice(value);
            }
            let mutation = MutationProto {
                row,
                mutate_type,
                durability: proto::SYNC_WAL,
                associated_cell_count: cells.len() as i32,
            };
            self.items.push((mutation, self.cells.len()));
        }
    }
}

impl Cluster<'_> {
    /// One call, which leaves no scanner open. Also says whether the region has more within the range.
    pub(super) fn scan_region(
        &self,
        region: &Region,
        range: &KeyRange,
        query: &Query,
        rows: usize,
    ) -> Attempt<(Vec<StoredRow>, bool)> {
        let scan = proto::Scan {
            column: query.columns(),
            attribute: query.attributes(),
            start_row: range.start.to_vec(),
            stop_row: range.end.to_vec(),
            filter: query.filter(),
            time_range: query.time_range(),
            max_versions: query.max_versions(),
            cache_blocks: false,
            // The server counts what cells take in its own memory, which is about twice what it sends.
            max_result_size: 2 * query.reply_bytes.unwrap_or(REPLY_BYTES) as u64,
        };
        let request =
            ScanRequest { region: region.specifier(), scan, number_of_rows: rows as u32, close_scanner: true };
        let (reply, mut block): (ScanResponse, _) = self
            .call_with_cells(&region.server, "ClientService", "Scan", &request, &[], query.one_try_within)
            .map_err(
                |failure| if query.one_try_within.is_some() { Failure::Final(failure.to_string()) } else { failure },
            )?;
        let rows =
            reply.cells_per_result.iter().filter_map(|&cells| StoredRow::take(&mut block, cells as usize).transpose());
        match rows.collect::<Attempt<Vec<_>>>()? {
            rows if rows.is_empty() && reply.more_results_in_region => {
                Err(Failure::Passing("a scan makes no headway".into()))
            }
            rows => Ok((rows, reply.more_results_in_region)),
        }
    }

    /// The results of the first few actions, at least one: a server stops when its reply grows large.
    fn multi(
        &self,
        region: &Region,
        actions: impl Iterator<Item = Action>,
        cells: &[u8],
    ) -> Attempt<Vec<Option<StoredRow>>> {
        let action: Vec<Action> = actions.zip(0..).map(|(action, index)| Action { index, ..action }).collect();
        self.pace(&region.server, action.len());
        let request = MultiRequest { region_action: RegionAction { region: region.specifier(), action } };
        let (reply, mut block): (MultiResponse, _) =
            self.call_with_cells(&region.server, "ClientService", "Multi", &request, cells, None)?;
        let reply = reply.region_action_result;
        reply.exception.map_or(Ok(()), |exception| Err(Failure::in_batch(&exception)))?;

        let mut outcomes = Vec::new();
        for item in reply.result_or_exception {
            let row =
                StoredRow::take(&mut block, item.result.map_or(0, |result| result.associated_cell_count as usize))?;
            outcomes.push((item.index, item.exception.map_or(Ok(row), |exception| Err(Failure::in_batch(&exception)))));
        }
        outcomes.sort_by_key(|(index, _)| *index);
        let mut results = Vec::new();
        for (index, outcome) in outcomes {
            match outcome {
                Ok(row) if index as usize == results.len() => results.push(row),
                Err(failure) if results.is_empty() => return Err(failure),
                _ => break,
            }
        }
        if results.is_empty() { Err(Failure::Passing("a batch was not answered".into())) } else { Ok(results) }
    }
}

impl TableClient<'_> {
    /// Quickest if `keys` are in order.
    pub fn get(&self, keys: &[&[u8]], query: &Query) -> Result<Vec<Option<StoredRow>>> {
        let mut rows = Vec::with_capacity(keys.len());
        while let rest @ [first, ..] = &keys[rows.len()..] {
            rows.extend(self.at_row("read", first, |region| {
                let get = |key: &&[u8]| proto::Get {
                    row: key.to_vec(),
                    column: query.columns(),
                    attribute: query.attributes(),
                    filter: query.filter(),
                    time_range: query.time_range(),
                    max_versions: query.max_versions(),
                    cache_blocks: false,
                };
                let in_region = rest.iter().take(MAX_BATCH_ROWS).take_while(|key| region.range.contains(key));
                self.cluster.multi(
                    region,
                    in_region.map(|key| Action { get: Some(get(key)), ..Action::default() }),
                    &[],
                )
            })?);
        }
        Ok(rows)
    }

    /// Up to `limit` rows from the start of `range`, which then becomes what is left of it, if anything.
    pub fn scan(&self, range: &mut Option<KeyRange>, query: &Query, limit: usize) -> Result<Vec<StoredRow>> {
        while let Some(rest) = range.take() {
            let (rows, next_start) = self.at_row("scan", &rest.start, |region| {
                let (rows, has_more) = self.cluster.scan_region(region, &rest, query, limit)?;
                self.cluster.pace(&region.server, rows.len());
                let after_last = rows.last().filter(|_| has_more).map(|last| KeyRange::after(last.key()));
                Ok((rows, after_last.unwrap_or_else(|| region.range.end.clone())))
            })?;
            *range = (!next_start.is_empty() && rest.contains(&next_start))
                .then_some(KeyRange { start: next_start, end: rest.end });
            if !rows.is_empty() {
                return Ok(rows);
            }
        }
        Ok(Vec::new())
    }

    /// Every cell has its timestamp, so sending one twice does no harm.
    pub fn mutate(&self, Mutations { items, cells }: &Mutations) -> Result<()> {
        let mut done: usize = 0;
        while let rest @ [(first, _), ..] = &items[done..] {
            let start = done.checked_sub(1).map_or(0, |last| items[last].1);
            let send = |region: &Region| {
                let fits = |(mutation, end): &&(MutationProto, usize)| {
                    end - start <= MAX_BATCH_BYTES && region.range.contains(&mutation.row)
                };
                let batch = &rest[..rest.iter().take(MAX_BATCH_ROWS).take_while(fits).count().max(1)];
                let actions =
                    batch.iter().map(|(mutation, _)| Action { mutation: Some(mutation.clone()), ..Action::default() });
                self.cluster.multi(region, actions, &cells[start..batch[batch.len() - 1].1])
            };
            done += self.at_row("write to", &first.row, send)?.len();
        }
        Ok(())
    }
}
