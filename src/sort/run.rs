//! A sorted sequence of records, in memory or on disk, divided into frames.

use hfile_format::common_prefix_len;

use super::Record;
use super::slab::{Slab, SlabPool};
use super::spill::SpilledBlock;

pub(super) enum Location {
    /// An offset into the run's slab.
    Memory(usize),
    Disk(SpilledBlock),
}

pub(super) struct Frame {
    /// A short record that sorts after those of the frames before, and not after any of this one.
    pub lower_bound: Box<[u8]>,
    pub len: usize,
    pub records: usize,
    pub location: Location,
}

#[derive(Default)]
pub(super) struct SortedRun {
    pub frames: Vec<Frame>,
    pub slab: Option<Slab>,
}

/// Divides sorted records into frames of about `frame_len` bytes, and gives each with its length.
pub(super) fn cut_frames<'a, 'r>(mut records: &'a [Record<'r>], frame_len: usize) -> Vec<(&'a [Record<'r>], usize)> {
    let mut frames = Vec::new();
    while !records.is_empty() {
        let (mut count, mut len) = (0, 0);
        while count < records.len() && len < frame_len {
            len += records[count].bytes().len();
            count += 1;
        }
        let (frame, rest) = records.split_at(count);
        frames.push((frame, len));
        records = rest;
    }
    frames
}

/// The lower bound of a frame that starts with `first`, after one that ends with `previous`.
pub(super) fn lower_bound(previous: Option<Record>, first: Record) -> Box<[u8]> {
    let key = first.key();
    let same = previous.map_or(key.len(), |previous| common_prefix_len(previous.key(), key));
    if same < key.len() { Record::encode(&key[..=same], &[], &[]) } else { Record::encode(key, first.tie(), &[]) }
        .into()
}

impl SortedRun {
    pub fn record_bytes(&self) -> u64 {
        self.frames.iter().map(|frame| frame.len as u64).sum()
    }

    pub fn largest_frame(&self) -> usize {
        self.frames.iter().map(|frame| frame.len).max().unwrap_or(0)
    }

    pub fn memory(&self) -> usize {
        let index: usize = self.frames.iter().map(|frame| size_of::<Frame>() + frame.lower_bound.len() + 16).sum();
        index + self.slab.as_ref().map_or(0, |slab| slab.len())
    }

    pub fn recycle(self, pool: &SlabPool) {
        self.slab.into_iter().for_each(|slab| pool.give_back(slab));
    }
}
