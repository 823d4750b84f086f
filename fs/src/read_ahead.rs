//! Keeps HDFS reads ahead of a decoder, which asks for a page at a time from many columns in turn.

use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use tokio::task::JoinHandle;

use crate::ReadAt;
use crate::hdfs::{OpenFile, RUNTIME};

/// Each range holds at most two pieces: the one being read and the next.
const PIECE_LEN: u64 = 1 << 20;

enum PieceState {
    Idle,
    Fetching(JoinHandle<io::Result<Bytes>>),
    Ready(Bytes),
}

struct Piece {
    range: Range<u64>,
    starts_range: bool,
    state: PieceState,
}

impl Drop for Piece {
    fn drop(&mut self) {
        if let PieceState::Fetching(task) = &self.state {
            task.abort();
        }
    }
}

pub(crate) struct ReadAhead {
    file: Arc<OpenFile>,
    /// In file order.
    pieces: Mutex<Vec<Piece>>,
}

impl ReadAhead {
    pub fn new(file: Arc<OpenFile>, mut ranges: Vec<Range<u64>>) -> Self {
        ranges.sort_by_key(|range| range.start);
        // Small neighbours share a request.
        ranges.dedup_by(|next, kept| {
            let joins = next.start <= kept.end && next.end.saturating_sub(kept.start) <= PIECE_LEN;
            kept.end = if joins { kept.end.max(next.end) } else { kept.end.min(next.start) };
            joins
        });
        let mut pieces = Vec::new();
        for range in ranges {
            let end = range.end.min(file.size());
            for start in (range.start..end).step_by(PIECE_LEN as usize) {
                let mut piece = Piece {
                    range: start..end.min(start + PIECE_LEN),
                    starts_range: start == range.start,
                    state: PieceState::Idle,
                };
                if piece.starts_range {
                    piece.start(&file);
                }
                pieces.push(piece);
            }
        }
        Self { file, pieces: Mutex::new(pieces) }
    }

    /// Some leading part of `range`.
    fn read_some(&self, range: Range<u64>) -> io::Result<Bytes> {
        let mut pieces = hfilegen_base::lock(&self.pieces);
        let at = pieces.partition_point(|piece| piece.range.end <= range.start);
        if !pieces.get(at).is_some_and(|piece| piece.range.contains(&range.start)) {
            return self.file.read_at(range);
        }
        pieces[at].start(&self.file);
        if let Some(next) = pieces.get_mut(at + 1).filter(|next| !next.starts_range) {
            next.start(&self.file);
        }
        // A decoder steps back a little after it has looked ahead for a page header.
        if !pieces[at].starts_range && range.start - pieces[at].range.start > PIECE_LEN / 16 {
            pieces[at - 1].state = PieceState::Idle;
        }
        if at > 1 && !pieces[at].starts_range && !pieces[at - 1].starts_range {
            pieces[at - 2].state = PieceState::Idle;
        }
        let piece = &mut pieces[at];
        let bytes = match std::mem::replace(&mut piece.state, PieceState::Idle) {
            PieceState::Fetching(task) => RUNTIME.block_on(task)??,
            PieceState::Ready(bytes) => bytes,
            PieceState::Idle => self.file.read_at(piece.range.clone())?,
        };
        piece.state = PieceState::Ready(bytes.clone());
        let offset = |position: u64| (position.min(piece.range.end) - piece.range.start) as usize;
        Ok(bytes.slice(offset(range.start)..offset(range.end)))
    }
}

impl Piece {
    fn start(&mut self, file: &Arc<OpenFile>) {
        if matches!(self.state, PieceState::Idle) {
            let (file, range) = (file.clone(), self.range.clone());
            self.state = PieceState::Fetching(RUNTIME.spawn(async move { file.fetch(range).await }));
        }
    }
}

impl ReadAt for ReadAhead {
    fn size(&self) -> u64 {
        self.file.size()
    }

    fn read_at(&self, range: Range<u64>) -> io::Result<Bytes> {
        let len = super::len_within(&range, self.size())?;
        let head = self.read_some(range.clone())?;
        if head.len() == len {
            return Ok(head);
        }
        let mut joined = Vec::with_capacity(len);
        joined.extend_from_slice(&head);
        while joined.len() < len {
            joined.extend_from_slice(&self.read_some(range.start + joined.len() as u64..range.end)?);
        }
        Ok(joined.into())
    }

    fn prefetch(self: Arc<Self>, ranges: Vec<Range<u64>>) -> Arc<dyn ReadAt> {
        self.file.clone().prefetch(ranges)
    }
}
