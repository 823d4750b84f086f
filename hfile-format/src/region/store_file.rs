//! An HFile as a part of a store: its place among the others, and the half of it that a split region has.

use std::cmp::Reverse;
use std::ops::{Range, RangeInclusive};

use super::{FileError, Selection, Source};
use crate::bloom::KeyHash;
use crate::file_info::name;
use crate::{Cell, Error, Reader, Result, RowBuilder};

/// The rows of a file that belong to one daughter of a split region.
#[derive(Clone, Debug, PartialEq)]
pub enum Half {
    /// Those at or after this row.
    Top(Vec<u8>),
    /// Those before it.
    Bottom(Vec<u8>),
}

/// One of a store's files.
pub struct StoreFile<R> {
    name: String,
    reader: Reader<R>,
    half: Option<Half>,
    sequence_id: i64,
    /// Whether every cell takes the file's sequence id.
    has_one_id: bool,
    /// Reads pass it over, for a caller who knows that it holds nothing that they ask for.
    pub is_skipped: bool,
    /// How many of its cells the reads so far have found in their rows, shown or hidden.
    pub cells_found: u64,
    /// From the oldest to the newest timestamp among the first cells of the rows that Gets have found in it.
    pub times_found: Option<RangeInclusive<i64>>,
    /// Of the Gets under way, last first: the position of each row that it may hold, and where.
    planned: Vec<(usize, Range<u64>)>,
}

impl<R: Source> StoreFile<R> {
    /// `name` is the one that the store has for it, since a bulk load notes its sequence id there.
    pub fn new(name: &str, reader: Reader<R>, half: Option<Half>) -> Self {
        let info = reader.file_info();
        let in_name = name.rsplit_once("_SeqId_").and_then(|(_, rest)| rest.split_once('_')?.0.parse::<i64>().ok());
        let is_bulk_loaded = name.contains("_SeqId_") || info.get(name::BULKLOAD_TIME).is_some();
        let keeps_ids = is_bulk_loaded && info.flag(name::SKIP_RESET_SEQUENCE_ID);
        // As `HStoreFile.open` has it.
        let is_top = matches!(half, Some(Half::Top(_)));
        let stated = in_name.or(info.number(name::MAX_SEQUENCE_ID));
        let sequence_id = stated.map_or(-1, |id| id.saturating_add(is_top.into())).saturating_add(keeps_ids.into());
        Self {
            name: name.into(),
            reader,
            half,
            sequence_id,
            has_one_id: is_bulk_loaded && !keeps_ids,
            is_skipped: false,
            cells_found: 0,
            times_found: None,
            planned: Vec::new(),
        }
    }

    /// Its name in the store.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Those of the whole file, also if the store has only half of it.
    pub fn cells(&self) -> u64 {
        self.reader.trailer().cells
    }

    /// Whether it came by a bulk load, and no compaction has merged it since.
    pub fn is_bulk_loaded(&self) -> bool {
        self.has_one_id
    }

    /// The timestamps that its values may have.
    pub fn times(&self) -> RangeInclusive<i64> {
        let info = self.reader.file_info();
        let (oldest, newest) = info.time_range().unwrap_or((0, i64::MAX));
        info.earliest_put().unwrap_or(oldest)..=newest
    }

    /// Of two equal cells, the one from the file that ranks higher counts: `StoreFileComparators.SEQ_ID`.
    pub(super) fn rank(&self) -> (i64, Reverse<u64>, i64, String) {
        let loaded_at = self.reader.file_info().number(name::BULKLOAD_TIME).unwrap_or(i64::MAX);
        (self.sequence_id, Reverse(self.reader.size()), loaded_at, self.name.clone())
    }

    pub(super) fn replaced_files(&self) -> Vec<Vec<u8>> {
        self.reader.file_info().replaced_files()
    }

    pub(super) fn failed(&self, cause: Error) -> FileError {
        FileError { file: self.name.clone(), cause }
    }

    /// HBase passes over the others, and with them their markers.
    pub(super) fn has_times_of(&self, selection: &Selection) -> bool {
        let overlaps = |(oldest, newest)| selection.ends_after(oldest) && newest >= selection.times.start;
        self.reader.file_info().time_range().is_none_or(overlaps)
    }

    /// A range's part that lies in its half. An empty end is open.
    fn clip<'k>(half: &'k Option<Half>, start: &'k [u8], end: &'k [u8]) -> (&'k [u8], &'k [u8]) {
        match half {
            Some(Half::Top(split)) => (start.max(split), end),
            Some(Half::Bottom(split)) if end.is_empty() || **split < *end => (start, split),
            _ => (start, end),
        }
    }

    pub(super) fn overlaps(&self, start: &[u8], end: &[u8]) -> bool {
        let (start, end) = Self::clip(&self.half, start, end);
        self.reader.first_key().is_some_and(|first| end.is_empty() || first.row.max(start) < end)
            && self.reader.last_key().is_none_or(|last| last.row >= start)
    }

    /// The positions of those `rows` that lie in its key range. It announces the Bloom chunks for them.
    pub(super) fn narrow(&mut self, rows: &[&[u8]]) -> Vec<usize> {
        let Some(first) = self.reader.first_key() else { return Vec::new() };
        let (start, end) = Self::clip(&self.half, first.row, b"");
        let last = self.reader.last_key().map(|last| last.row);
        let is_not_past = |row: &&[u8]| last.is_none_or(|last| *row <= last) && (end.is_empty() || *row < end);
        let within = rows.partition_point(|row| *row < start)..rows.partition_point(is_not_past);
        let positions: Vec<usize> = within.filter(|&at| at == 0 || rows[at - 1] != rows[at]).collect();
        let chunks = self.reader.bloom_spans(positions.iter().map(|&at| rows[at]));
        if !chunks.is_empty() {
            self.reader.source().will_read(&chunks);
        }
        positions
    }

    /// Announces the blocks that may hold the `rows` at these positions.
    pub(super) fn plan_gets(&mut self, mut positions: Vec<usize>, rows: &[&[u8]], hashes: &[KeyHash]) -> Result<()> {
        self.reader.retain_possible(&mut positions, rows, hashes)?;
        let mut spans = self.reader.spans_of(positions.iter().map(|&at| rows[at]))?;
        self.planned = positions.into_iter().zip(spans.iter().cloned()).rev().collect();
        spans.dedup();
        self.reader.source().will_read(&spans);
        self.reader.rewind();
        Ok(())
    }

    /// Moves to the row at this position of the Gets, and says whether it has that row.
    #[inline]
    pub(super) fn move_to(&mut self, at: usize, row: &[u8]) -> Result<bool> {
        let Some((_, span)) = self.planned.pop_if(|(planned, _)| *planned == at) else { return Ok(false) };
        self.reader.enter(&span);
        let Some(time) = self.skip_to(row)? else { return Ok(false) };
        let (oldest, newest) = self.times_found.take().map_or((time, time), RangeInclusive::into_inner);
        self.times_found = Some(oldest.min(time)..=newest.max(time));
        Ok(true)
    }

    pub(super) fn plan_scan(&mut self, start: &[u8], end: &[u8]) -> Result<()> {
        let half = self.half.clone();
        let (start, end) = Self::clip(&half, start, end);
        let span = self.reader.span_between(start, end)?;
        self.reader.source().will_read(std::slice::from_ref(&span));
        self.reader.rewind();
        self.reader.enter(&span);
        self.skip_to(start).map(drop)
    }

    /// Passes the cells before `row`, and gives the next one's timestamp if it is of that row.
    #[inline]
    fn skip_to(&mut self, row: &[u8]) -> Result<Option<i64>> {
        while let Some(cell) = self.reader.peek()? {
            match cell.key.row.cmp(row) {
                std::cmp::Ordering::Less => self.reader.pass(),
                order => return Ok(order.is_eq().then_some(cell.key.timestamp)),
            }
        }
        Ok(None)
    }

    /// The next cell's row, unless that is past its half.
    #[inline]
    pub(super) fn next_key(&self) -> Result<Option<&[u8]>> {
        let is_in_half = |row: &&[u8]| !matches!(&self.half, Some(Half::Bottom(split)) if **row >= **split);
        Ok(self.reader.peeked()?.map(|cell| cell.key.row).filter(is_in_half))
    }

    /// The next cell, with the sequence id that it has in the store.
    #[inline]
    pub(super) fn next_cell(&self) -> Result<Option<Cell<'_>>> {
        let id = |cell: &Cell| if self.has_one_id { self.sequence_id } else { cell.sequence_id };
        Ok(self.reader.peeked()?.map(|cell| Cell { sequence_id: id(&cell), ..cell }))
    }

    /// Adds to `row` the cells that follow the next one and are like it, and gives the last, which then is the next one.
    #[inline]
    pub(super) fn take_alike(&mut self, row: &mut RowBuilder) -> Result<Option<Cell<'_>>> {
        let count = self.reader.take_alike(row)?;
        self.cells_found += count;
        if count > 0 { self.reader.peeked() } else { Ok(None) }
    }

    /// Passes the next cell, and gives the one after it if that is of `row` too.
    #[inline]
    pub(super) fn step_within(&mut self, row: &[u8]) -> Result<Option<Cell<'_>>> {
        self.cells_found += 1;
        self.reader.pass();
        Ok(self.reader.peek()?.filter(|cell| cell.key.row == row))
    }
}
