//! Records in, sorted records out, under a memory budget. It knows nothing of rows or cells.
//!
//! Each thread fills a buffer that fits its cache, sorts it, and leaves it in memory as a short run.
//! When memory is full, those runs are merged into one run on disk, so the number of runs on disk
//! does not depend on the threads. The final merge reads runs of both kinds alike.

mod filler;
mod kept;
mod merge;
mod order;
mod record;
mod run;
mod slab;
mod spill;
mod spill_file;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use filler::Filler;
pub use merge::Merge;
pub use record::Record;

use self::run::SortedRun;
use self::slab::SlabPool;
use self::spill::Spill;
use crate::size::{KIB, MIB};
use crate::{Progress, Result, lock};

const INDEX_BYTES_PER_FRAME: usize = 100;

/// How a sorter divides its memory.
#[derive(Clone, Copy, Debug)]
pub struct SortSizes {
    /// One thread's buffer, and so one run in memory.
    pub slab: usize,
    /// All runs in memory, with the indexes of those on disk.
    pub resident: usize,
    /// The unit in which a run on disk is checked and read.
    pub frame: usize,
    /// The records that one step of a merge takes in.
    pub window: usize,
    /// What a merge may hold of the runs on disk: a frame of each.
    pub read_ahead: usize,
}

impl SortSizes {
    pub fn new(memory: usize, threads: usize) -> Self {
        let slab = (memory / 256).clamp(2 * MIB, 32 * MIB).min(memory / (8 * threads)).max(64 * KIB);
        let slab = 1 << slab.ilog2();
        let window = (threads * 8 * MIB).min(memory / 12);
        // The fillers' buffers are free by the time of the last merge, and whoever takes its records needs room too.
        let working = (threads * slab * 3 / 2 + window).max(3 * window);
        let read_ahead = memory / 16;
        let resident = memory.saturating_sub(working + read_ahead).max(slab);
        Self { slab, resident, frame: (memory / 2048).clamp(16 * KIB, 512 * KIB), window, read_ahead }
    }

    /// The longest record for which the budget holds.
    pub fn max_record(&self) -> usize {
        self.resident / 8
    }
}

pub struct Sorter {
    sizes: SortSizes,
    slabs: SlabPool,
    in_memory: Mutex<Vec<SortedRun>>,
    on_disk: Vec<SortedRun>,
    /// The memory that all runs hold.
    held: AtomicUsize,
    spill: Spill,
}

impl Sorter {
    /// Spill files go into `dirs`. They have no names, so they vanish with the process.
    pub fn new(sizes: SortSizes, dirs: Vec<PathBuf>) -> Self {
        let (in_memory, on_disk, held) = Default::default();
        Self { sizes, slabs: SlabPool::new(sizes.slab), in_memory, on_disk, held, spill: Spill::new(dirs) }
    }

    /// Once this is true, stop filling and call [`spill`](Self::spill).
    pub fn is_full(&self) -> bool {
        self.held.load(Relaxed) >= self.sizes.resident && !lock(&self.in_memory).is_empty()
    }

    /// The bytes of records in all runs.
    pub fn record_bytes(&self) -> u64 {
        lock(&self.in_memory).iter().chain(&self.on_disk).map(SortedRun::record_bytes).sum()
    }

    fn add(&self, run: SortedRun) {
        self.held.fetch_add(run.memory(), Relaxed);
        lock(&self.in_memory).push(run);
    }

    /// Makes room for about `expected` more bytes, or as much as it can, by writing one run to disk.
    pub fn spill(&mut self, expected: u64, progress: &dyn Progress) -> Result<()> {
        if self.on_disk.is_empty() {
            // The frames' index stays in memory, and should take at most a quarter of it.
            let frames = (self.sizes.resident / 4 / INDEX_BYTES_PER_FRAME).max(1) as u64;
            self.sizes.frame = self.sizes.frame.max((expected / frames).min(self.sizes.window as u64 / 4) as usize);
        }
        self.spill.prepare(expected + self.sizes.resident as u64)?;
        let wanted = expected.max(self.sizes.resident as u64 / 8);
        let mut in_memory = lock(&self.in_memory);
        let (mut chosen, mut freed) = (Vec::new(), 0);
        while freed < wanted
            && let Some(run) = in_memory.pop()
        {
            freed += run.record_bytes();
            chosen.push(run);
        }
        drop(in_memory);
        self.merge_to_disk(chosen, progress)
    }

    fn merge_to_disk(&mut self, runs: Vec<SortedRun>, progress: &dyn Progress) -> Result<()> {
        self.spill.prepare(runs.iter().map(SortedRun::record_bytes).sum())?;
        let merge = Merge::new(runs.iter(), &self.spill, self.sizes.window, &[], None);
        let merged = self.spill.write_run(merge, self.sizes.frame, progress)?;
        *self.held.get_mut() += merged.memory();
        self.on_disk.push(merged);
        for run in runs {
            *self.held.get_mut() -= run.memory();
            run.recycle(&self.slabs);
        }
        Ok(())
    }

    fn stats(&self) -> SortStats {
        SortStats { runs_on_disk: self.on_disk.len(), spilled_bytes: self.spill.written() }
    }

    /// Every [`Filler`] must have been flushed.
    pub fn finish(mut self, progress: &dyn Progress) -> Result<Sorted> {
        let read_ahead = |runs: &[SortedRun]| runs.iter().map(SortedRun::largest_frame).sum::<usize>();
        let free =
            |sorter: &Self| sorter.sizes.read_ahead + sorter.sizes.resident.saturating_sub(sorter.held.load(Relaxed));
        // Beside many runs, one more costs little, and makes room for every thread to merge a range of its own.
        let merges = if self.on_disk.len() >= 16 { rayon::current_num_threads() } else { 1 };
        if merges * read_ahead(&self.on_disk) > free(&self) && !lock(&self.in_memory).is_empty() {
            self.spill(u64::MAX / 2, progress)?;
        }
        let free = free(&self);
        self.slabs.release();
        // Only now is another pass worth its cost: a frame of each run would not fit.
        let limit = self.sizes.read_ahead + self.sizes.resident / 2;
        while self.on_disk.len() > 1 && read_ahead(&self.on_disk) > limit.max(free) {
            let fitting = (2..=self.on_disk.len()).take_while(|&count| read_ahead(&self.on_disk[..count]) <= limit);
            let oldest = self.on_disk.drain(..fitting.last().unwrap_or(2)).collect();
            self.merge_to_disk(oldest, progress)?;
        }
        let stats = self.stats();
        let max_merges = free / read_ahead(&self.on_disk).max(1);
        self.on_disk.append(&mut lock(&self.in_memory));
        Ok(Sorted { runs: self.on_disk, spill: self.spill, window: self.sizes.window, max_merges, stats })
    }
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct SortStats {
    pub runs_on_disk: usize,
    pub spilled_bytes: u64,
}

/// All records, ready to be read in order, any part of them and any number of times.
pub struct Sorted {
    runs: Vec<SortedRun>,
    spill: Spill,
    window: usize,
    /// How many ranges can be read side by side within the budget, each with a frame of every run.
    pub(crate) max_merges: usize,
    pub stats: SortStats,
}

impl Sorted {
    /// About how many records have a key below `key`: those of the frames that start below it.
    pub(crate) fn records_below(&self, key: &[u8]) -> u64 {
        let frames = self.runs.iter().flat_map(|run| {
            &run.frames[..run.frames.partition_point(|frame| Record::at(&frame.lower_bound).key() < key)]
        });
        frames.map(|frame| frame.records as u64).sum()
    }

    /// The records whose keys are from `start` up to, but not including, `end`.
    pub fn range(&self, start: &[u8], end: Option<&[u8]>) -> Merge<'_> {
        Merge::new(self.runs.iter(), &self.spill, self.window, start, end)
    }
}
