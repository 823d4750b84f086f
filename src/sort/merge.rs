//! Merges runs a window at a time, with every thread at work on each window.
//!
//! Frames are taken in the order of their lower bounds. Whatever sorts below the next lower bound can have
//! nothing before it in a frame not yet taken, so it is ready. That leaves part of at most one
//! frame of each run for the next window, however the keys are spread.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use rayon::prelude::*;

use super::run::{Frame, Location, SortedRun};
use super::spill::Spill;
use super::{Record, order};
use crate::Result;

/// The memory that a record costs in a window besides its bytes, here and to whoever takes it.
const RECORD_OVERHEAD: usize = 96;
const PAGE_LEN: usize = 4096;

/// The frames of a run that are yet to be taken; never none.
struct Rest<'s> {
    run: &'s SortedRun,
    frames: &'s [Frame],
}

impl<'s> Rest<'s> {
    fn lower_bound(&self) -> Record<'s> {
        Record::at(&self.frames[0].lower_bound)
    }
}

impl Ord for Rest<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        self.lower_bound().compare(other.lower_bound())
    }
}

impl PartialOrd for Rest<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Rest<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Rest<'_> {}

/// A frame that has been taken, and how much of it has been given out.
struct Open<'s> {
    run: &'s SortedRun,
    frame: &'s Frame,
    /// Empty for a frame in memory.
    buffer: Vec<u8>,
    given: usize,
    /// The frames after it in its run.
    later: &'s [Frame],
}

pub struct Merge<'s> {
    spill: &'s Spill,
    window: usize,
    runs_on_disk: usize,
    start: Vec<u8>,
    /// As a record.
    end: Option<Vec<u8>>,
    waiting: BinaryHeap<Reverse<Rest<'s>>>,
    open: Vec<Open<'s>>,
    spare_buffers: Vec<Vec<u8>>,
    entries: Vec<u128>,
    is_done: bool,
}

impl<'s> Merge<'s> {
    pub(super) fn new(
        runs: impl Iterator<Item = &'s SortedRun> + Clone,
        spill: &'s Spill,
        window: usize,
        start: &[u8],
        end: Option<&[u8]>,
    ) -> Self {
        let from_start = |run: &'s SortedRun| {
            let first =
                run.frames.partition_point(|frame| Record::at(&frame.lower_bound).key() < start).saturating_sub(1);
            (!run.frames.is_empty()).then(|| Reverse(Rest { run, frames: &run.frames[first..] }))
        };
        Self {
            spill,
            window,
            runs_on_disk: runs.clone().filter(|run| run.slab.is_none()).count(),
            start: start.into(),
            end: end.map(|key| Record::encode(key, &[], &[])),
            waiting: runs.filter_map(from_start).collect(),
            open: Vec::new(),
            spare_buffers: Vec::new(),
            entries: Vec::new(),
            is_done: false,
        }
    }

    /// Takes only a share of the memory, for when so many merges run side by side.
    pub fn share_window(&mut self, merges: usize) {
        self.window = self.window.div_ceil(merges);
    }

    /// The next records, in order; they may be none. Gives `None` at the end.
    pub fn next_window(&mut self) -> Result<Option<Vec<Record<'_>>>> {
        if self.is_done {
            return Ok(None);
        }
        let spent = self.open.extract_if(.., |open| open.given == open.frame.len);
        self.spare_buffers.extend(spent.map(|open| open.buffer).filter(|buffer| !buffer.is_empty()));
        let already_read = self.open.len();
        let next_floor = self.take_frames();
        self.is_done = next_floor.is_none();

        let (spill, start, lead) = (self.spill, self.start.as_slice(), 2 * self.window / self.runs_on_disk.max(1));
        let limit = next_floor.or(self.end.as_deref().map(Record::at));
        let parts: Vec<Vec<Record>> = (self.open.par_iter_mut().enumerate())
            .map(|(i, Open { run, frame, buffer, given, later })| {
                let bytes = match &frame.location {
                    Location::Memory(at) => &run.slab.as_deref().unwrap_or_default()[*at..at + frame.len],
                    Location::Disk(stored) => {
                        if i >= already_read {
                            // The disk can start on what is needed about two windows from now.
                            later.get(lead / frame.len).iter().for_each(|frame| spill.will_read(frame));
                            buffer.resize(frame.len, 0);
                            spill.read_frame(stored, buffer)?;
                        }
                        buffer
                    }
                };
                let mut ready = Vec::with_capacity(frame.records);
                let may_precede_start = Record::at(&frame.lower_bound).key() < start;
                // No record needs comparing if even the next frame starts within the limit.
                let limit = limit.filter(|&limit| {
                    later.first().is_none_or(|next| Record::at(&next.lower_bound).compare(limit).is_gt())
                });
                for record in Record::all(&bytes[*given..]) {
                    if limit.is_some_and(|limit| record.compare(limit).is_ge()) {
                        break;
                    }
                    *given += record.bytes().len();
                    if !may_precede_start || record.key() >= start {
                        ready.push(record);
                    }
                }
                Ok(ready)
            })
            .collect::<Result<_>>()?;

        let records = parts.concat();
        let mut follows_previous = vec![true; records.len()];
        let starts = parts
            .into_iter()
            .filter(|part| !part.is_empty())
            .scan(0, |at, part| Some(std::mem::replace(at, *at + part.len())));
        starts.for_each(|start| follows_previous[start] = false);
        order::merge(&records, &follows_previous, &mut self.entries);
        Ok(Some(self.entries.par_iter().with_min_len(4096).map(|&entry| records[order::position(entry)]).collect()))
    }

    /// Opens a window's worth of frames, and gives the lower bound of the next one within the range.
    fn take_frames(&mut self) -> Option<Record<'s>> {
        let mut taken = 0;
        loop {
            let lower_bound = self.waiting.peek()?.0.lower_bound();
            if self.end.as_deref().is_some_and(|end| lower_bound.compare(Record::at(end)).is_ge()) {
                return None;
            }
            if taken >= self.window {
                return Some(lower_bound);
            }
            let Reverse(Rest { run, frames }) = self.waiting.pop()?;
            let (frame, frames) = frames.split_first()?;
            if !frames.is_empty() {
                self.waiting.push(Reverse(Rest { run, frames }));
            }
            let is_on_disk = matches!(frame.location, Location::Disk(_));
            // A buffer that grew would take twice its size, and in time all would be as large as the largest frame.
            let fits = |buffer: &Vec<u8>| (frame.len..=4 * frame.len + PAGE_LEN).contains(&buffer.capacity());
            let new = || Vec::with_capacity(frame.len.next_multiple_of(PAGE_LEN));
            let buffer =
                if is_on_disk { self.spare_buffers.pop().filter(fits).unwrap_or_else(new) } else { Vec::new() };
            self.open.push(Open { run, frame, buffer, given: 0, later: frames });
            taken += frame.len + frame.records * RECORD_OVERHEAD;
        }
    }
}
