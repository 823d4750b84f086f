//! Builds the Bloom filter from the hashes that each data block brings.
//!
//! A chunk covers whole data blocks and is sized to its keys, which a reader allows: it takes
//! a chunk's bit count from its length.

use std::io::Write;

use super::DataBlock;
use super::block_sink::BlockSink;
use crate::Bloom;
use crate::block::BlockType;
use crate::bloom::{BloomMeta, KeyHash};
use crate::error::Result;
use crate::file_info::{FileInfo, name};
use crate::index::IndexEntry;

/// About HBase's 128 KiB of bits.
const KEYS_PER_CHUNK: usize = 70_000;

pub(super) struct BloomBuilder {
    bloom: Bloom,
    meta: BloomMeta,
    hashes: Vec<KeyHash>,
    chunk_first_key: Vec<u8>,
    last_key: Vec<u8>,
}

impl BloomBuilder {
    pub fn new(bloom: Bloom) -> Self {
        let meta = BloomMeta { hash_count: bloom.shape().1, ..BloomMeta::default() };
        Self { bloom, meta, hashes: Vec::new(), chunk_first_key: Vec::new(), last_key: Vec::new() }
    }

    pub fn add(&mut self, block: &DataBlock, sink: &mut BlockSink<impl Write>) -> Result<()> {
        if self.bloom == Bloom::None {
            return Ok(());
        }
        if self.hashes.len() >= KEYS_PER_CHUNK {
            self.write_chunk(sink)?;
        }
        // A key that spans two blocks goes in once, but into both chunks if they end between the two.
        let first_key = self.bloom.key(&block.first.row, &block.first.qualifier);
        let already_in = !self.hashes.is_empty() && *first_key == self.last_key;
        if self.hashes.is_empty() {
            self.chunk_first_key = first_key.into();
        }
        self.hashes.extend(&block.hashes[already_in.into()..]);
        self.last_key = self.bloom.key(&block.last.row, &block.last.qualifier).into();
        Ok(())
    }

    pub fn write_chunk(&mut self, sink: &mut BlockSink<impl Write>) -> Result<()> {
        if self.hashes.is_empty() {
            return Ok(());
        }
        let len = (self.hashes.len() as f64 * self.bloom.shape().0 / 8.0).ceil() as usize;
        let mut bits = vec![0; len];
        self.meta.keys += self.hashes.len() as u64;
        self.meta.bytes += len as u64;
        for hash in self.hashes.drain(..) {
            hash.bits(self.meta.hash_count, len).for_each(|(byte, mask)| bits[byte] |= mask);
        }
        let block = sink.write(BlockType::BloomChunk, &bits)?;
        self.meta.chunks.push(IndexEntry { block, key: self.chunk_first_key.clone() });
        Ok(())
    }

    /// Adds the filter's properties to `info`, and gives the payload of its meta block.
    pub fn finish(self, info: &mut FileInfo) -> Option<Vec<u8>> {
        if self.meta.chunks.is_empty() {
            return None;
        }
        info.set(name::BLOOM_TYPE, self.bloom.to_string());
        info.set(name::LAST_BLOOM_KEY, self.last_key);
        if let Bloom::RowPrefix(len) = self.bloom {
            info.set(name::BLOOM_PARAM, i32::from(len).to_be_bytes());
        }
        Some(self.meta.to_bytes(self.bloom))
    }
}
