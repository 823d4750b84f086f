//! Runs on disk. Each frame's checksum is kept apart from it, so a lost or changed byte cannot go unseen.
//! A small spill is not compressed: LZ4 would add a third to the CPU time of the build.

use std::path::PathBuf;
use std::sync::Mutex;

use rayon::prelude::*;

use super::run::{Frame, Location, SortedRun, cut_frames, lower_bound};
use super::spill_file::SpillFile;
use super::{Merge, Record};
use crate::storage::{FsPath, free_space};
use crate::{Progress, Result, lock};

/// Past this, a spill has long left the page cache, and the disk is slower than LZ4.
const COMPRESS_ABOVE: u64 = 64 << 30;
/// Writes to one file take turns, so threads get their own, up to this many.
const MAX_FILES: usize = 16;

pub(super) struct SpilledBlock {
    pub file: u32,
    pub checksum: u32,
    pub offset: u64,
    /// Below the frame's own length if it is compressed.
    pub len: usize,
}

enum Dirs {
    Scratch(Vec<PathBuf>),
    /// With how many sorters write there in all.
    Kept(Vec<FsPath>, usize),
}

pub(super) struct Spill {
    dirs: Dirs,
    pub files: Vec<SpillFile>,
    /// How many of the files, the last ones, are written to.
    own_files: usize,
    pub compress: bool,
    /// Pairs of buffers for a frame and its compressed form.
    buffers: Mutex<Vec<(Vec<u8>, Vec<u8>)>>,
}

pub(super) fn kept_file(dirs: &[FsPath], number: usize) -> FsPath {
    dirs[number % dirs.len()].join(&number.to_string())
}

impl Spill {
    pub fn new(dirs: Vec<PathBuf>) -> Self {
        let dirs = Dirs::Scratch(dirs);
        Self { dirs, files: Vec::new(), own_files: 0, compress: false, buffers: Mutex::default() }
    }

    pub fn keeping(dirs: Vec<FsPath>, shares: usize) -> Self {
        // A network is slower than LZ4 too.
        let compress = !dirs.iter().all(FsPath::is_local);
        Self { dirs: Dirs::Kept(dirs, shares), compress, ..Self::new(Vec::new()) }
    }

    pub fn written(&self) -> u64 {
        self.files.iter().map(SpillFile::written).sum()
    }

    /// Before the first run: makes the files, and decides on compression from the bytes `expected`.
    pub fn prepare(&mut self, expected: u64) -> Result<()> {
        if self.own_files > 0 {
            return Ok(());
        }
        let (paths, shares): (Vec<PathBuf>, _) = match &self.dirs {
            Dirs::Scratch(dirs) => (dirs.clone(), 1),
            Dirs::Kept(dirs, shares) => (dirs.iter().map(|dir| dir.path().into()).collect(), *shares),
        };
        let free = paths.iter().filter_map(|dir| free_space(dir)).min().unwrap_or(u64::MAX);
        self.compress |= expected.saturating_mul(shares as u64) > COMPRESS_ABOVE.min(free / 2);
        self.own_files = rayon::current_num_threads().min(MAX_FILES).next_multiple_of(paths.len());
        for number in 0..self.own_files {
            self.files.push(match &self.dirs {
                Dirs::Scratch(dirs) => SpillFile::scratch(&dirs[number % dirs.len()])?,
                Dirs::Kept(dirs, _) => SpillFile::keeping(kept_file(dirs, number))?,
            });
        }
        Ok(())
    }

    pub fn write_run(&self, mut merge: Merge, frame_len: usize, progress: &dyn Progress) -> Result<SortedRun> {
        let mut run = SortedRun::default();
        let mut previous: Option<Vec<u8>> = None;
        while let Some(records) = merge.next_window()? {
            progress.check_interrupt()?;
            let cuts = cut_frames(&records, frame_len);
            let first_number = run.frames.len();
            let write = |(i, &(frame, len)): (usize, &(&[Record], usize))| {
                let before = if i == 0 { previous.as_deref().map(Record::at) } else { cuts[i - 1].0.last().copied() };
                let location = Location::Disk(self.write_frame(frame, first_number + i)?);
                Ok(Frame { lower_bound: lower_bound(before, frame[0]), len, records: frame.len(), location })
            };
            run.frames.append(&mut cuts.par_iter().enumerate().map(write).collect::<Result<_>>()?);
            previous = records.last().map(|last| Record::encode(last.key(), &[], &[]));
        }
        run.frames.shrink_to_fit();
        Ok(run)
    }

    fn write_frame(&self, records: &[Record], number: usize) -> Result<SpilledBlock> {
        let (mut plain, mut packed) = lock(&self.buffers).pop().unwrap_or_default();
        plain.clear();
        records.iter().for_each(|record| plain.extend_from_slice(record.bytes()));
        let mut bytes = plain.as_slice();
        if self.compress {
            packed.resize(lz4::block::compress_bound(plain.len()).unwrap_or(0), 0);
            let shorter =
                lz4::block::compress_to_buffer(&plain, None, false, &mut packed).ok().filter(|&len| len < plain.len());
            bytes = shorter.map_or(bytes, |len| &packed[..len]);
        }
        let file = self.files.len() - 1 - number % self.own_files;
        let offset = self.files[file].append(bytes)?;
        let stored =
            SpilledBlock { file: file as u32, checksum: crc_fast::crc32_iscsi(bytes), offset, len: bytes.len() };
        lock(&self.buffers).push((plain, packed));
        Ok(stored)
    }

    pub fn will_read(&self, frame: &Frame) {
        if let Location::Disk(stored) = &frame.location {
            self.files[stored.file as usize].will_read(stored.offset, stored.len);
        }
    }

    /// Fills `out`, which has the frame's length.
    pub fn read_frame(&self, stored: &SpilledBlock, out: &mut [u8]) -> Result<()> {
        let file = &self.files[stored.file as usize];
        let read = |bytes: &mut [u8]| {
            file.read(stored.offset, bytes)?;
            if crc_fast::crc32_iscsi(bytes) == stored.checksum { Ok(()) } else { Err(file.changed()) }
        };
        if stored.len == out.len() {
            return read(out);
        }
        let (plain, mut packed) = lock(&self.buffers).pop().unwrap_or_default();
        packed.resize(stored.len, 0);
        read(&mut packed)?;
        lz4::block::decompress_to_buffer(&packed, Some(out.len() as i32), out).map_err(|_| file.changed())?;
        lock(&self.buffers).push((plain, packed));
        Ok(())
    }
}
