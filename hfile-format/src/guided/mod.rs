//! Snappy and LZ4 that look for repeats only where a block's cells suggest them.
//!
//! A general compressor hashes nearly every position. The encoder knows where each value starts, and what repeats in a
//! table is mostly a cell's header with the start of its value. So there are three short passes: [`guess`] pairs each
//! such place with an earlier one, [`confirm`] compares the bytes around both, and [`tokens`] writes the matches.
//! Only equal bytes make a match, so a wrong guess costs size and nothing else.

mod confirm;
mod guess;
mod outline;
#[cfg(test)]
mod tests;
mod tokens;

use std::io;

use fearless_simd::{Level, dispatch};
pub(crate) use outline::{CellMark, Outline, RowMark, column_tag};

use self::confirm::Confirmer;
use self::guess::Guesser;
use self::tokens::{Lz4, Snappy};
use crate::Codec;
use crate::codec::{ChunkCompressor, make_room};

/// How a Snappy or LZ4 block is searched for repeats. With other codecs it makes no difference.
///
/// To get the same file on any number of threads, let the blocks' positions decide: make every
/// [`BLOCKS_PER_TRIAL`](Self::BLOCKS_PER_TRIAL)th a trial, and give those after it what that one
/// [ended up with](crate::DataBlock::matching).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// Only where the cells suggest. This is several times as quick, and misses what repeats within prose.
    Guided,
    /// Everywhere, by the codec's library.
    Library,
    /// Both. The guided block is kept unless it is over 7% larger.
    Trial,
}

impl Matching {
    /// Trials then take a few percent of the time.
    pub const BLOCKS_PER_TRIAL: usize = 32;

    pub(crate) fn winner(guided_len: usize, library_len: usize) -> Self {
        if guided_len * 100 <= library_len * 107 { Self::Guided } else { Self::Library }
    }
}

/// The working memory, kept from block to block. None of it carries over into the next block's bytes.
pub(crate) struct Guide {
    codec: Codec,
    level: Level,
    guesser: Guesser,
    confirmer: Confirmer,
    /// Where the next chunk starts in the payload.
    chunk_start: usize,
}

impl Guide {
    pub fn writes(codec: Codec) -> bool {
        matches!(codec, Codec::Snappy | Codec::Lz4)
    }

    pub fn new(codec: Codec) -> Self {
        Self {
            codec,
            level: Level::new(),
            guesser: Guesser::default(),
            confirmer: Confirmer::default(),
            chunk_start: 0,
        }
    }

    /// The payload's chunks must then be compressed in order.
    pub fn start(&mut self, payload: &[u8], outline: &Outline) {
        dispatch!(self.level, simd => self.guesser.guess(simd, payload, outline));
        self.chunk_start = 0;
    }
}

impl ChunkCompressor for Guide {
    const CHUNK_LEN: usize = confirm::MAX_CHUNK_LEN;

    fn compress<'a>(&mut self, chunk: &'a [u8], out: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        let (start, guesses) = (self.chunk_start, self.guesser.guesses());
        self.chunk_start += chunk.len();
        let [first, end] =
            [start, self.chunk_start].map(|edge| guesses.partition_point(|guess| (guess.at as usize) < edge));
        let guesses = guesses.get(first..end).unwrap_or_default();
        let found = dispatch!(self.level, simd => self.confirmer.confirm(simd, chunk, start as u32, guesses));
        make_room(out, chunk.len());
        let len = match self.codec {
            Codec::Lz4 => dispatch!(self.level, _ => tokens::write::<Lz4>(&found, out)),
            _ => dispatch!(self.level, _ => tokens::write::<Snappy>(&found, out)),
        };
        Ok(&out[..len])
    }
}
