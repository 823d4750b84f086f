//! The bytes of a store file: fetched in few large reads, ahead of the merge, and found again if the file moves.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use hfilegen_base::size::{KIB, MIB};
use hfilegen_base::{Backoff, Error, Pace, Progress};
use hfilegen_fs::{FsPath, PendingRead, ReadAt};

/// Sending so many bytes costs a DataNode about as much as one more request does.
const GAP_WORTH_READING: u64 = 256 * KIB as u64;
const MAX_READ: u64 = 4 * MIB as u64;
/// For what was not announced. It covers a small file's trailer and indexes, or most blocks with their headers.
const MIN_READ: u64 = 64 * KIB as u64;
const ATTEMPTS: u32 = 3;

/// What all readers of one snapshot keep to.
#[derive(Default)]
pub struct ReadLimits {
    /// Bytes a second, for all together.
    max_bandwidth: Option<u64>,
    pace: Pace,
}

impl ReadLimits {
    pub fn new(max_bandwidth: Option<u64>) -> Self {
        Self { max_bandwidth, pace: Pace::default() }
    }
}

pub(super) struct FileSource<'a> {
    /// Where the file may be.
    paths: Vec<FsPath>,
    file: Arc<dyn ReadAt>,
    position: u64,
    /// The bytes to have under way at most.
    window: u64,
    /// What was announced: not yet asked for, under way, and last taken, with its offset.
    waiting: VecDeque<Range<u64>>,
    started: VecDeque<(Range<u64>, PendingRead)>,
    announced: (u64, Bytes),
    /// The last read that was not announced.
    unannounced: (u64, Bytes),
    limits: &'a ReadLimits,
    progress: &'a dyn Progress,
}

fn open(paths: &[FsPath]) -> io::Result<Arc<dyn ReadAt>> {
    let mut first_error = None;
    for path in paths {
        match path.open() {
            Ok(file) => return Ok(file),
            Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {}
            // We may be kept from a directory in which the file is not.
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    let gone = || io::Error::new(ErrorKind::NotFound, "it is neither in its table's directory nor in the archive");
    Err(first_error.map_or_else(gone, io::Error::other))
}

/// Joins neighbours, and those with little between them.
fn join_close(ranges: &[Range<u64>]) -> VecDeque<Range<u64>> {
    let mut joined = VecDeque::<Range<u64>>::new();
    for range in ranges.iter().filter(|range| !range.is_empty()) {
        match joined.back_mut() {
            Some(last) if range.start <= last.end.saturating_add(GAP_WORTH_READING) => {
                last.end = last.end.max(range.end)
            }
            _ => joined.push_back(range.clone()),
        }
    }
    joined
}

impl<'a> FileSource<'a> {
    pub fn open(
        paths: Vec<FsPath>,
        window: usize,
        limits: &'a ReadLimits,
        progress: &'a dyn Progress,
    ) -> io::Result<Self> {
        let (waiting, started, announced, unannounced) = Default::default();
        let (file, window) = (open(&paths)?, MIN_READ.max(window as u64));
        Ok(Self { paths, file, position: 0, window, waiting, started, announced, unannounced, limits, progress })
    }

    fn keep_pace(&self, range: &Range<u64>) -> io::Result<()> {
        let due = self.limits.max_bandwidth.map(|rate| self.limits.pace.book((range.end - range.start) as usize, rate));
        due.map_or(Ok(()), |due| self.progress.sleep_until(due))
            .and(self.progress.check_interrupt())
            .map_err(io::Error::other)
    }

    fn start_reads(&mut self) -> io::Result<()> {
        // Under a limit, small reads keep the rate even.
        let longest =
            (self.window / 2).min(self.limits.max_bandwidth.map_or(MAX_READ, |rate| MAX_READ.min(rate.div_ceil(4))));
        let mut under_way: u64 = self.started.iter().map(|(range, _)| range.end - range.start).sum();
        while under_way + longest <= self.window
            && let Some(range) = self.waiting.pop_front()
        {
            let end = range.end.min(self.file.size());
            let piece = range.start.min(end)..end.min(range.start.saturating_add(longest));
            if piece.end < end {
                self.waiting.push_front(piece.end..end);
            }
            self.keep_pace(&piece)?;
            under_way += piece.end - piece.start;
            self.started.push_back((piece.clone(), self.file.clone().start_read(piece)));
        }
        Ok(())
    }

    /// After a failure it opens the file anew, since its blocks or the file itself may have moved.
    fn finish(&mut self, range: Range<u64>, mut outcome: io::Result<Bytes>) -> io::Result<(u64, Bytes)> {
        let mut backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(2));
        for _ in 1..ATTEMPTS {
            if outcome.is_err() {
                backoff.wait(self.progress).map_err(io::Error::other)?;
                outcome = open(&self.paths).and_then(|file| {
                    self.file = file;
                    self.file.read_at(range.clone())
                });
            }
        }
        Ok((range.start, outcome?))
    }

    /// Makes one of the two buffers hold the byte at the position, which is within the file.
    fn fetch(&mut self, wanted: usize) -> io::Result<()> {
        self.start_reads()?;
        while let Some((range, read)) = self.started.pop_front_if(|(range, _)| range.start <= self.position) {
            if range.contains(&self.position) {
                self.announced = self.finish(range, read())?;
                return self.start_reads();
            }
            self.start_reads()?;
        }
        // At the end of the file it reaches back, since the trailer's reader goes on to what lies before it.
        let end = self.file.size().min(self.position + MIN_READ.max(wanted as u64));
        let range = self.position.min(end.saturating_sub(MIN_READ))..end;
        self.keep_pace(&range)?;
        self.unannounced = self.finish(range.clone(), self.file.read_at(range))?;
        Ok(())
    }

    fn buffered(&self) -> Option<&[u8]> {
        [&self.announced, &self.unannounced].into_iter().find_map(|(start, bytes)| {
            bytes.get(self.position.checked_sub(*start)? as usize..).filter(|rest| !rest.is_empty())
        })
    }
}

impl hfile_format::Source for FileSource<'_> {
    fn will_read(&mut self, ranges: &[Range<u64>]) {
        self.waiting = join_close(ranges);
        self.started.clear();
        // Neighbouring batches share a block, and a small file may be here whole.
        for (start, bytes) in [&self.announced, &self.unannounced] {
            let held = *start..start + bytes.len() as u64;
            while self.waiting.pop_front_if(|first| held.start <= first.start && first.end <= held.end).is_some() {}
        }
        // An interruption shows again at the next read.
        let _ = self.start_reads();
    }
}

impl Read for FileSource<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.buffered().is_none() && self.position < self.file.size() {
            self.fetch(out.len())?;
        }
        let len = self.buffered().unwrap_or_default().read(out)?;
        self.position += len as u64;
        Ok(len)
    }
}

impl Seek for FileSource<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(by) => self.file.size().checked_add_signed(by),
            SeekFrom::Current(by) => self.position.checked_add_signed(by),
        };
        self.position = target.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
