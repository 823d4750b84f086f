//! Merges runs a window at a time, with every thread at work on each window.
//!
//! Frames are taken in the order of their lower bounds. Whatever sorts below the next lower bound can have
//! nothing before it in a frame not yet taken, so it is ready. That leaves part of at most one
//! frame of each run for the next window, however the keys are spread.

use std::cmp::{Ordering, Reverse};
use std::collections::BinaryHeap;

use hfile_format::common_prefix_len;
use rayon::prelude::*;

use super::Record;
use super::order::Unsorted;
use super::run::{Frame, Location, SortedRun};
use super::spill::Spill;
use crate::Result;

/// The memory that a record costs in a window besides its bytes, here and to whoever takes it.
const RECORD_OVERHEAD: usize = 112;
/// The least of a window that is worth a thread of its own.
const PART_LEN: usize = 1 << 20;
const PAGE_LEN: usize = 4096;
const CACHE_LINE_LEN: usize = 64;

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
    is_loaded: bool,
    given: usize,
    records_left: usize,
    /// The frames after it in its run.
    later: &'s [Frame],
}

impl<'s> Open<'s> {
    /// Empty for a frame on disk.
    fn in_memory(&self) -> &'s [u8] {
        match self.frame.location {
            Location::Memory(at) => &self.run.slab.as_deref().unwrap_or_default()[at..at + self.frame.len],
            Location::Disk(_) => &[],
        }
    }

    /// Brings the frame into the cache, the first time. The disk can start on the one `lead` bytes on.
    fn load(&mut self, spill: &Spill, lead: usize) -> Result<()> {
        if std::mem::replace(&mut self.is_loaded, true) {
            return Ok(());
        }
        let Location::Disk(stored) = &self.frame.location else {
            // These loads overlap. A walk from record to record would wait for each in turn.
            std::hint::black_box(self.in_memory().iter().step_by(CACHE_LINE_LEN).fold(0, |all, byte| all | byte));
            return Ok(());
        };
        self.later.get(lead / self.frame.len).iter().for_each(|frame| spill.will_read(frame));
        self.buffer.resize(self.frame.len, 0);
        spill.read_frame(stored, &mut self.buffer)
    }

    /// Gives out the records below `limit`, of which those from `start` on go into `ready`.
    fn give<'r>(&'r mut self, start: &[u8], limit: Option<Record>, ready: &mut Unsorted<'r>) {
        let bytes = if self.buffer.is_empty() { self.in_memory() } else { &self.buffer };
        let may_precede_start = Record::at(&self.frame.lower_bound).key() < start;
        // No record needs comparing if even the next frame starts within the limit.
        let limit = limit.filter(|&limit| {
            self.later.first().is_none_or(|next| Record::at(&next.lower_bound).compare(limit).is_gt())
        });
        let mut follows_previous = false;
        for record in Record::all(&bytes[self.given..]) {
            if limit.is_some_and(|limit| record.compare(limit).is_ge()) {
                break;
            }
            self.given += record.bytes().len();
            self.records_left -= 1;
            if !may_precede_start || record.key() >= start {
                ready.push(record, std::mem::replace(&mut follows_previous, true));
            }
        }
    }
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
    /// No record that is yet to be given has a lower key.
    floor: Vec<u8>,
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
            floor: start.into(),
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

        let next_floor = self.take_frames();
        self.is_done = next_floor.is_none();

        // The disk is asked for what is needed about two windows from now.
        let (spill, start, lead) = (self.spill, self.start.as_slice(), 2 * self.window / self.runs_on_disk.max(1));
        let limit = next_floor.or(self.end.as_deref().map(Record::at));
        // What the window's two bounds share, all keys between them do.
        let skip = limit.map_or(0, |limit| common_prefix_len(&self.floor, limit.key()));
        next_floor.iter().for_each(|floor| floor.key().clone_into(&mut self.floor));

        let part_len = self.open.len().div_ceil(self.window.div_ceil(PART_LEN)).max(1);
        let parts = self.open.par_chunks_mut(part_len).map(|part| {
            let expected = part.iter().map(|open| open.records_left).sum::<usize>().min(self.window / RECORD_OVERHEAD);
            let mut ready = Unsorted::new(skip, expected);
            for open in part {
                open.load(spill, lead)?;
                open.give(start, limit, &mut ready);
            }
            Ok(ready)
        });
        Ok(Some(Unsorted::joined(parts.collect::<Result<_>>()?).sorted(true)))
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
            self.open.push(Open {
                run,
                frame,
                buffer,
                is_loaded: false,
                given: 0,
                records_left: frame.records,
                later: frames,
            });
            taken += frame.len + frame.records * RECORD_OVERHEAD;
        }
    }
}
