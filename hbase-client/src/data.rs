//! Rows, queries, Gets and Puts. No read fills the servers' block cache, and all calls keep to the cluster's rate.
//!
//! In a cell block, each cell is an i32 length, an i32 key length, an i32 value length, the key and the value.

use std::ops::Range;
use std::time::Duration;

use hfile_format::{Cell, CellKind, Key, RowBuilder, StoredRow};
use hfilegen_base::Result;
use hfilegen_base::size::MIB;

use crate::failure::{CallResult, Failure};
use crate::proto::{self, Action, MultiRequest, MultiResponse, MutationProto, RegionAction};
use crate::{Cluster, Region, TableClient};

const MAX_BATCH_BYTES: usize = 2 * MIB;
/// A size of reply past which a larger one is no quicker.
pub const REPLY_BYTES: usize = 4 * MIB;

fn split_cell(block: &[u8]) -> Option<(Cell<'_>, &[u8])> {
    let len = |at: usize| Some(u32::from_be_bytes(*block.get(at..)?.first_chunk()?) as usize);
    let (cell, rest) = block.split_at_checked(4 + len(0)?)?;
    let (key, value) = cell.get(12..)?.split_at_checked(len(4)?)?;
    Some((Cell::new(Key::from_flat(key)?, value.get(..len(8)?)?), rest))
}

fn push_cell(block: &mut Vec<u8>, Cell { key, value, .. }: &Cell) {
    let key = key.to_flat();
    block.extend(
        [8 + key.len() + value.len(), key.len(), value.len()].into_iter().flat_map(|len| (len as u32).to_be_bytes()),
    );
    block.extend_from_slice(&key);
    block.extend_from_slice(value);
}

fn cells_of(block: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    std::iter::successors(split_cell(block), |(_, rest)| split_cell(rest)).map(|(cell, _)| cell)
}

/// Takes so many cells off the front of a cell block.
pub(crate) fn take_row(block: &mut &[u8], cells: usize) -> CallResult<Option<StoredRow>> {
    let mut row = RowBuilder::default();
    for _ in 0..cells {
        let cell;
        (cell, *block) = split_cell(block).ok_or_else(|| Failure::Fatal("a reply's cells do not parse".into()))?;
        row.push(&cell.key, cell.value);
    }
    Ok(row.take())
}

/// Which cells to read; by default, all that an application would see.
#[derive(Clone, Default, PartialEq)]
pub struct Query {
    pub families: Vec<String>,
    pub times: Option<Range<i64>>,
    /// With delete markers and what they hide.
    pub is_raw: bool,
    /// Of each column at most; by default, one.
    pub versions: Option<u32>,
    /// Whether a scan may give just the first cell of each row.
    pub needs_only_keys: bool,
    /// Of a scan, in place of [`REPLY_BYTES`].
    pub reply_bytes: Option<usize>,
    /// For a scan that the caller can do without.
    pub one_try_within: Option<Duration>,
}

impl Query {
    pub(crate) fn columns(&self) -> Vec<proto::Column> {
        self.families.iter().map(|family| proto::Column { family: family.as_bytes().into() }).collect()
    }

    pub(crate) fn attributes(&self) -> Vec<proto::Pair> {
        self.is_raw.then(|| proto::Pair { name: b"_raw_".into(), value: vec![0xff] }).into_iter().collect()
    }

    /// The server takes the number as signed.
    pub(crate) fn max_versions(&self) -> u32 {
        self.versions.unwrap_or(1).clamp(1, i32::MAX as u32)
    }

    pub(crate) fn time_range(&self) -> Option<proto::TimeRange> {
        self.times.as_ref().map(|times| proto::TimeRange { from: times.start as u64, to: times.end as u64 })
    }
}

/// Puts and deletes, in the order of their rows.
#[derive(Default)]
pub struct Mutations {
    /// Each with where its cells end.
    items: Vec<(MutationProto, usize)>,
    cells: Vec<u8>,
}

impl Mutations {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        cells_of(&self.cells)
    }

    /// The cells are of one row.
    pub fn add<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        let (puts, deletes): (Vec<Cell>, Vec<Cell>) = cells.partition(|cell| cell.key.kind == CellKind::Put);
        for (cells, mutate_type) in [(puts, proto::PUT), (deletes, proto::DELETE)] {
            let Some(row) = cells.first().map(|cell| cell.key.row.to_vec()) else { continue };
            cells.iter().for_each(|cell| push_cell(&mut self.cells, cell));
            let mutation = MutationProto {
                row,
                mutate_type,
                durability: proto::USE_DEFAULT,
                associated_cell_count: cells.len() as i32,
            };
            self.items.push((mutation, self.cells.len()));
        }
    }
}

impl Cluster<'_> {
    /// The results of the first few actions, at least one: a server stops when its reply grows large.
    fn multi(
        &self,
        region: &Region,
        actions: impl Iterator<Item = Action>,
        cells: &[u8],
    ) -> CallResult<Vec<Option<StoredRow>>> {
        let action: Vec<Action> = actions.zip(0..).map(|(action, index)| Action { index, ..action }).collect();
        let rows = action.len();
        self.pace(&region.server, rows);
        let results = self.send_batch(region, action, cells);
        match &results {
            Ok(_) => self.grow_batches(&region.server),
            Err(Failure::Overloaded(_)) => self.shrink_batches(&region.server, rows),
            Err(_) => {}
        }
        results
    }

    fn send_batch(&self, region: &Region, action: Vec<Action>, cells: &[u8]) -> CallResult<Vec<Option<StoredRow>>> {
        let request = MultiRequest { region_action: RegionAction { region: region.specifier(), action } };
        let (reply, block): (MultiResponse, _) =
            self.call_with_cells(&region.server, "ClientService", "Multi", &request, cells, None)?;
        let reply = reply.region_action_result;
        reply.exception.map_or(Ok(()), |exception| Err(Failure::in_batch(&exception)))?;

        let (mut outcomes, mut block) = (Vec::new(), &block[..]);
        for item in reply.result_or_exception {
            let row = take_row(&mut block, item.result.map_or(0, |result| result.associated_cell_count as usize))?;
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
        if results.is_empty() { Err(Failure::Retryable("a batch was not answered".into())) } else { Ok(results) }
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
                    time_range: query.time_range(),
                    max_versions: query.max_versions(),
                    cache_blocks: false,
                };
                let in_region = rest
                    .iter()
                    .take(self.cluster.batch_rows(&region.server))
                    .take_while(|key| region.range.contains(key));
                self.cluster.multi(
                    region,
                    in_region.map(|key| Action { get: Some(get(key)), ..Action::default() }),
                    &[],
                )
            })?);
        }
        Ok(rows)
    }

    /// Every cell has its timestamp, so sending one twice does no harm.
    pub fn mutate(&self, Mutations { items, cells }: &Mutations) -> Result<()> {
        let mut done: usize = 0;
        let durability = if items.is_empty() { proto::USE_DEFAULT } else { self.durability()? };
        while let rest @ [(first, _), ..] = &items[done..] {
            let start = done.checked_sub(1).map_or(0, |last| items[last].1);
            let send = |region: &Region| {
                let fits = |(mutation, end): &&(MutationProto, usize)| {
                    end - start <= MAX_BATCH_BYTES && region.range.contains(&mutation.row)
                };
                let batch =
                    &rest[..rest.iter().take(self.cluster.batch_rows(&region.server)).take_while(fits).count().max(1)];
                let actions = batch.iter().map(|(mutation, _)| Action {
                    mutation: Some(MutationProto { durability, ..mutation.clone() }),
                    ..Action::default()
                });
                self.cluster.multi(region, actions, &cells[start..batch[batch.len() - 1].1])
            };
            done += self.at_row("write to", &first.row, send)?.len();
        }
        Ok(())
    }
}
