//! Writing a file: cells into blocks, blocks into the file.

mod assembler;
mod block_encoder;
mod block_sink;
mod bloom_builder;
mod index_builder;
mod qualifiers;
mod row_writer;

use std::io::Write;

pub use assembler::{FileAssembler, FileSummary};
pub use block_encoder::{BlockEncoder, DataBlock};
pub use qualifiers::Qualifiers;

use crate::error::{Error, Result};
use crate::{Bloom, Cell, Compression, Encoding, MAX_ROW_LEN, Matching};

/// A file's settings. HBase reads them from the file, so they need not match the family's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WriterOptions {
    /// GZ by default, which every cluster can read.
    pub compression: Compression,
    /// FAST_DIFF by default.
    pub encoding: Encoding,
    /// ROW by default.
    pub bloom: Bloom,
    /// The unencoded size at which a data block is full: 64 KiB by default, 16 MiB at most.
    pub block_size: usize,
    /// The size at which an index block is full: 128 KiB by default, 16 MiB at most.
    pub index_block_size: usize,
    /// The file's creation and bulk-load time, in milliseconds since 1970. By default, the clock's.
    pub created_at: Option<i64>,
}

impl Default for WriterOptions {
    fn default() -> Self {
        Self {
            compression: Compression::Gz { level: 1 },
            encoding: Encoding::FastDiff,
            bloom: Bloom::Row,
            block_size: 64 << 10,
            index_block_size: 128 << 10,
            created_at: None,
        }
    }
}

impl WriterOptions {
    /// Checks the settings, as every constructor that takes them does.
    pub fn validate(&self) -> Result<()> {
        if let Some(size) = [self.block_size, self.index_block_size].iter().find(|size| !(1..=16 << 20).contains(*size))
        {
            return Err(Error::Invalid(format!("a block size must be 1 byte to 16 MiB, not {size} bytes")));
        }
        if matches!(self.bloom, Bloom::RowPrefix(len) if !(1..=MAX_ROW_LEN).contains(&len.into())) {
            return Err(Error::Invalid(format!("a Bloom filter's prefix must be 1 to {MAX_ROW_LEN} bytes long")));
        }
        self.compression.validate()
    }
}

/// Writes sorted cells of one family as an HFile v3, on the calling thread.
///
/// It writes whole blocks, so `out` needs no buffer. After an error, drop it: the file is incomplete.
pub struct Writer<W> {
    encoder: BlockEncoder,
    assembler: FileAssembler<W>,
    blocks: usize,
    /// That of the last block.
    matching: Matching,
}

impl<W: Write> Writer<W> {
    /// Starts a file for the cells of `family`.
    pub fn new(out: W, family: &[u8], options: WriterOptions) -> Result<Self> {
        let (encoder, assembler) = (BlockEncoder::new(family, options)?, FileAssembler::new(out, options)?);
        Ok(Self { encoder, assembler, blocks: 0, matching: Matching::Trial })
    }

    /// Adds a cell, which must sort after the one before it.
    pub fn append(&mut self, cell: &Cell) -> Result<()> {
        if self.encoder.unencoded_len() == 0 {
            self.assembler.require_after_last(&cell.key)?;
        }
        self.encoder.append(cell)?;
        if self.encoder.is_full() { self.finish_block() } else { Ok(()) }
    }

    /// Writes the index, the file info and the trailer, and gives `out` back, flushed.
    pub fn finish(mut self) -> Result<(W, FileSummary)> {
        self.finish_block()?;
        self.assembler.finish()
    }

    fn finish_block(&mut self) -> Result<()> {
        let is_trial = self.blocks.is_multiple_of(Matching::BLOCKS_PER_TRIAL);
        let block = self.encoder.finish_block(if is_trial { Matching::Trial } else { self.matching })?;
        let Some(block) = block else { return Ok(()) };
        (self.blocks, self.matching) = (self.blocks + 1, block.matching());
        self.assembler.append(block)
    }
}
