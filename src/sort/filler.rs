//! One thread's way into the sorter.

use super::order::Unsorted;
use super::run::{Frame, Location, SortedRun, cut_frames, lower_bound};
use super::slab::Slab;
use super::{Record, Sorter};
use crate::Result;

/// Small, since a merge's window should span a few frames of every run.
const FRAME_LEN: usize = 16 << 10;
/// Tiny records would otherwise need more memory for their entries than for themselves.
const MIN_COUNTED_LEN: usize = 64;

#[derive(Default)]
pub struct Filler {
    buffer: Option<Slab>,
    len: usize,
    records: usize,
}

impl Filler {
    /// Makes room for as many records of these lengths as fit together, at least one, and says
    /// how many. The caller must write them all, one after another.
    pub fn reserve(&mut self, sorter: &Sorter, lens: &[usize]) -> Result<(usize, &mut [u8])> {
        let needed = lens.first().copied().unwrap_or(0);
        let capacity = self.buffer.as_ref().map_or(0, |buffer| buffer.len());
        if self.len + needed > capacity || self.records * MIN_COUNTED_LEN > capacity {
            self.flush(sorter)?;
        }
        let buffer = match self.buffer.take() {
            Some(buffer) if needed <= capacity => buffer,
            _ => sorter.slabs.take(needed)?,
        };
        let buffer = self.buffer.insert(buffer);
        let start = self.len;
        let fits = |len: &&usize| {
            let fits = self.len + **len <= buffer.len();
            self.len += if fits { **len } else { 0 };
            fits
        };
        let count = lens.iter().take_while(fits).count();
        self.records += count;
        Ok((count, &mut buffer[start..self.len]))
    }

    pub fn push(&mut self, sorter: &Sorter, record: &[u8]) -> Result<()> {
        self.reserve(sorter, &[record.len()])?.1.copy_from_slice(record);
        Ok(())
    }

    /// Sorts what it holds, and hands it to the sorter as a run.
    pub fn flush(&mut self, sorter: &Sorter) -> Result<()> {
        let Some(buffer) = self.buffer.as_ref().filter(|_| self.len > 0) else { return Ok(()) };
        let mut records = Unsorted::new(0, self.records);
        Record::all(&buffer[..self.len]).for_each(|record| records.push_any(record));
        let sorted = records.sorted(false);

        let mut slab = sorter.slabs.take(self.len)?;
        let (mut frames, mut previous, mut at) = (Vec::new(), None, 0);
        for (frame, len) in cut_frames(&sorted, FRAME_LEN) {
            let lower_bound = lower_bound(previous, frame[0]);
            frames.push(Frame { lower_bound, len, records: frame.len(), location: Location::Memory(at) });
            for record in frame.iter().map(|record| record.bytes()) {
                slab[at..at + record.len()].copy_from_slice(record);
                at += record.len();
            }
            previous = frame.last().copied();
        }
        sorter.add(SortedRun { frames, slab: Some(slab) });
        (self.len, self.records) = (0, 0);
        Ok(())
    }
}
