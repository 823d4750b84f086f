//! Sorted runs that outlast their process, so that a merge can happen later or on another machine.
//!
//! The frames are in files named 0, 1, 2 and so on, which take the given directories in turn.
//! Their index is a protobuf message, which the caller stores and guards.

use prost::Message;

use super::run::{Frame, Location, SortedRun};
use super::spill::{Spill, SpilledBlock, kept_file};
use super::spill_file::SpillFile;
use super::{Record, SortSizes, SortStats, Sorter};
use crate::storage::FsPath;
use crate::{Error, Progress, Result, in_parallel, lock};

#[derive(Message)]
struct Index {
    #[prost(uint64, repeated, tag = 1)]
    file_lens: Vec<u64>,
    #[prost(message, repeated, tag = 2)]
    runs: Vec<RunIndex>,
}

#[derive(Message)]
struct RunIndex {
    #[prost(message, repeated, tag = 1)]
    frames: Vec<FrameIndex>,
}

#[derive(Message)]
struct FrameIndex {
    #[prost(bytes, tag = 1)]
    lower_bound: Vec<u8>,
    #[prost(uint64, tag = 2)]
    len: u64,
    #[prost(uint64, tag = 3)]
    records: u64,
    #[prost(uint32, tag = 4)]
    file: u32,
    #[prost(uint64, tag = 5)]
    offset: u64,
    /// Below `len` if the frame is compressed, with LZ4.
    #[prost(uint64, tag = 6)]
    stored_len: u64,
    /// The CRC32C of the stored bytes.
    #[prost(fixed32, tag = 7)]
    checksum: u32,
}

impl FrameIndex {
    fn of(Frame { lower_bound, len, records, location }: Frame) -> Self {
        let Location::Disk(SpilledBlock { file, checksum, offset, len: stored_len }) = location else {
            unreachable!("every run has been spilled")
        };
        let [len, records, stored_len] = [len, records, stored_len].map(|number| number as u64);
        Self { lower_bound: lower_bound.into(), len, records, file, offset, stored_len, checksum }
    }

    fn to_frame(&self, first_file: u32) -> Frame {
        let Self { len, records, offset, checksum, .. } = *self;
        let stored = SpilledBlock { file: first_file + self.file, checksum, offset, len: self.stored_len as usize };
        let lower_bound = self.lower_bound.as_slice().into();
        Frame { lower_bound, len: len as usize, records: records as usize, location: Location::Disk(stored) }
    }
}

impl Sorter {
    /// One of `shares` sorters whose runs go into `dirs`, to stay. End it with [`keep`](Self::keep).
    pub(crate) fn keeping(sizes: SortSizes, dirs: Vec<FsPath>, shares: usize) -> Self {
        Self { spill: Spill::keeping(dirs, shares), ..Self::new(sizes, Vec::new()) }
    }

    /// Writes out what is still in memory, and gives the index of all runs.
    pub(crate) fn keep(mut self, progress: &dyn Progress) -> Result<(Vec<u8>, SortStats)> {
        let rest = std::mem::take(&mut *lock(&self.in_memory));
        if !rest.is_empty() {
            self.merge_to_disk(rest, progress)?;
        }
        let (files, stats) = (&self.spill.files, self.stats());
        in_parallel(files, files.len(), SpillFile::close)?;
        let index_of = |run: SortedRun| RunIndex { frames: run.frames.into_iter().map(FrameIndex::of).collect() };
        let runs = self.on_disk.into_iter().map(index_of).collect();
        Ok((Index { file_lens: files.iter().map(SpillFile::written).collect(), runs }.encode_to_vec(), stats))
    }

    /// Takes in another sorter's kept runs, as far as they may have keys from a start up to an end of `ranges`.
    pub(crate) fn adopt(&mut self, index: &[u8], dirs: &[FsPath], ranges: &[[Vec<u8>; 2]]) -> Result<()> {
        let Index { file_lens, runs } = Index::decode(index).map_err(|cause| Error::damaged(&dirs[0], cause))?;
        let first_file = self.spill.files.len() as u32;
        for (number, &len) in file_lens.iter().enumerate() {
            let path = kept_file(dirs, number);
            if path.entry()?.is_none_or(|entry| entry.len != len) {
                return Err(Error::damaged(path, "it is missing, or has another size than it was written with"));
            }
            self.spill.files.push(SpillFile::kept(path));
        }
        for RunIndex { frames } in runs {
            let lower_bound = |at: usize| frames.get(at).map(|frame| Record::at(&frame.lower_bound).key());
            let is_needed = |&at: &usize| {
                ranges.iter().any(|[start, end]| {
                    lower_bound(at) < Some(&end[..]) && lower_bound(at + 1).is_none_or(|next| next >= &start[..])
                })
            };
            let frames = (0..frames.len()).filter(is_needed).map(|at| frames[at].to_frame(first_file)).collect();
            let run = SortedRun { frames, slab: None };
            *self.held.get_mut() += run.memory();
            self.on_disk.push(run);
        }
        Ok(())
    }
}
