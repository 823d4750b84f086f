//! One row group or stripe, decoded in batches that stay within the memory budget whatever its rows hold.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, NullArray};

use super::footer::{DecodeRequest, Decoder, Footer, MAX_ROW_BYTES};
use super::guard::{Decoded, Guarded, Undecodable};
use super::nested::weight;
use super::times::Clock;
use crate::size::{KIB, MIB};
use crate::value::Zone;

/// Dictionaries can make a batch far larger than its footer suggests; it is then handed out in slices.
const MAX_BATCH_BYTES: u64 = 2 * MIB as u64;

/// What decoding may take, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Allowance {
    row: u64,
    /// Of several rows at once, in one part.
    batch: u64,
    /// Of a page, or of a stripe's dictionaries, beyond what the footer foretold.
    block: u64,
}

impl Allowance {
    /// For `parts` that are open at once within `memory`.
    pub fn new(memory: usize, parts: usize) -> Self {
        let row = (memory as u64 / 16).clamp(2 * MAX_BATCH_BYTES, MAX_ROW_BYTES);
        Self { row, batch: (row / parts as u64).max(2 * MAX_BATCH_BYTES), block: memory as u64 / 4 }
    }
}

pub(super) struct OpenFile {
    pub number: usize,
    pub file: Arc<Guarded>,
    pub footer: Footer,
    /// For each column of the export, its position in this file.
    pub positions: Vec<Option<usize>>,
    /// The positions to decode, rising.
    pub decoded: Vec<usize>,
    /// The job's, if it states one.
    pub stated_zone: Option<Zone>,
}

pub(super) struct OpenPart {
    pub file: Arc<OpenFile>,
    pub clock: Clock,
    /// Counted in the file, as the other rows here are.
    pub next_row: u64,
    first_row: u64,
    /// Where a sample stops.
    stop_row: u64,
    part: usize,
    allowance: Allowance,
    batch_rows: usize,
    decoder: Option<Decoder>,
    /// Decoded, and not yet handed out.
    pending: Vec<ArrayRef>,
}

fn slice(arrays: &[ArrayRef], start: usize, len: usize) -> Vec<ArrayRef> {
    arrays.iter().map(|array| array.slice(start, len)).collect()
}

impl OpenPart {
    pub fn new(file: Arc<OpenFile>, part: usize, first_row: u64, stop_row: u64, mut allowance: Allowance) -> Self {
        let costs = file.footer.format.costs(part);
        let costs = file.decoded.iter().map(|&column| costs[column]);
        allowance.block += costs.clone().map(|cost| cost.memory).sum::<u64>();
        let row_bytes = costs.map(|cost| cost.bytes).sum::<u64>() / file.footer.part_rows[part];
        // A batch should stay in the cache, yet be worth the work that each column takes.
        let batch_bytes = ((file.decoded.len() * 2 * KIB).max(128 * KIB) as u64).min(MAX_BATCH_BYTES);
        Self {
            batch_rows: (batch_bytes / row_bytes.max(1)).clamp(1, 4096) as usize,
            clock: Clock::default(),
            next_row: first_row,
            decoder: None,
            pending: Vec::new(),
            file,
            first_row,
            stop_row,
            part,
            allowance,
        }
    }

    fn rows_left(&self) -> u64 {
        self.first_row + self.file.footer.part_rows[self.part] - self.next_row
    }

    fn open(&mut self) -> Decoded<Decoder> {
        let request = DecodeRequest {
            part: self.part,
            columns: &self.file.decoded,
            batch_rows: self.batch_rows,
            batch_bytes: if self.batch_rows == 1 { self.allowance.row } else { self.allowance.batch },
            block_bytes: self.allowance.block,
            stated_zone: self.file.stated_zone.as_ref(),
        };
        let decoder;
        (decoder, self.clock) = self.file.footer.format.open(self.file.file.clone(), &request)?;
        Ok(decoder)
    }

    /// The rows from `next_row` on; no arrays at the end.
    fn decode(&mut self) -> Decoded<Vec<ArrayRef>> {
        if self.file.decoded.is_empty() {
            // Only partition columns are wanted, so only the number of rows matters.
            return Ok(vec![Arc::new(NullArray::new(self.rows_left().min(1024) as usize))]);
        }
        let mut to_skip = 0;
        loop {
            let mut decoder = self.decoder.take().map_or_else(|| self.open(), Ok)?;
            let arrays = match decoder() {
                // A decoder cannot step back, so one with smaller batches starts again.
                Err(Undecodable::LargeRows(_)) if self.batch_rows > 1 => {
                    self.batch_rows = self.batch_rows.div_ceil(16);
                    to_skip = (self.next_row - self.first_row) as usize;
                    continue;
                }
                outcome => outcome?.unwrap_or_default(),
            };
            self.decoder = Some(decoder);
            match arrays.first().map(|array| array.len()) {
                Some(len) if to_skip >= len.max(1) => to_skip -= len,
                Some(len) if to_skip > 0 && len > 0 => return Ok(slice(&arrays, to_skip, len - to_skip)),
                _ => return Ok(arrays),
            }
        }
    }

    pub fn next(&mut self) -> Decoded<Option<Vec<ArrayRef>>> {
        if self.next_row >= self.stop_row {
            return Ok(None);
        }
        let is_fresh = self.pending.is_empty();
        if is_fresh {
            self.pending = self.decode()?;
        }
        let (len, rows_left) = (self.pending.first().map_or(0, |array| array.len()), self.rows_left());
        if (len == 0) != (rows_left == 0)
            || len as u64 > rows_left
            || self.pending.iter().any(|array| array.len() != len)
        {
            return Err("its data has another number of rows than its footer says".into());
        }
        if len == 0 {
            return Ok(None);
        }

        let fits =
            |rows: usize| self.pending.iter().map(|array| weight(array, 0..rows)).sum::<u64>() <= MAX_BATCH_BYTES;
        let mut rows = if is_fresh && fits(len) { len } else { 1 };
        while rows < len && fits(len.min(2 * rows)) {
            rows = len.min(2 * rows);
        }
        if rows == 1 {
            // A plain string is not copied on its way to the sorter, which has a limit of its own.
            let nested = self.pending.iter().filter(|array| array.data_type().is_nested());
            let bytes = nested.map(|array| weight(array, 0..1)).sum();
            if bytes > self.allowance.row {
                return Err(Undecodable::LargeRows(bytes));
            }
        }
        self.next_row += rows as u64;
        if rows == len {
            return Ok(Some(std::mem::take(&mut self.pending)));
        }
        let head = slice(&self.pending, 0, rows);
        self.pending = slice(&self.pending, rows, len - rows);
        Ok(Some(head))
    }
}
