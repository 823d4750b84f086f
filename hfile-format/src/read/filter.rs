//! Lookups in a file's Bloom filter.

use std::io::{Read, Seek};
use std::ops::Range;

use super::block_source::BlockSource;
use crate::block::BlockType;
use crate::bloom::{BloomMeta, KeyHash};
use crate::error::{Error, Result};
use crate::index::IndexEntry;
use crate::{Bloom, Key};

pub(super) struct Filter {
    pub bloom: Bloom,
    /// Where its meta block is.
    offset: u64,
    meta: BloomMeta,
    last_key: Option<Vec<u8>>,
    /// The chunk last used, and its bits.
    loaded: Option<(usize, Vec<u8>)>,
}

impl Filter {
    pub fn new(bloom: Bloom, offset: u64, meta: BloomMeta, last_key: Option<&[u8]>) -> Self {
        Self { bloom, offset, meta, last_key: last_key.map(Into::into), loaded: None }
    }

    fn chunk_for(&self, key: &[u8]) -> Option<usize> {
        if self.last_key.as_ref().is_some_and(|last| self.bloom.compare(key, last).is_gt()) {
            return None;
        }
        let is_reached = |chunk: &IndexEntry| self.bloom.compare(&chunk.key, key).is_le();
        // Keys mostly come in order.
        let is_its =
            |&at: &usize| is_reached(&self.meta.chunks[at]) && !self.meta.chunks.get(at + 1).is_some_and(is_reached);
        self.loaded_chunk().filter(is_its).or_else(|| self.meta.chunks.partition_point(is_reached).checked_sub(1))
    }

    fn loaded_chunk(&self) -> Option<usize> {
        self.loaded.as_ref().map(|(chunk, _)| *chunk)
    }

    /// The bytes of the chunks for `rows`, which are in order, but for the one that is loaded.
    pub fn spans_of<'r>(&self, rows: impl Iterator<Item = &'r [u8]>) -> Vec<Range<u64>> {
        let mut chunks: Vec<usize> = rows.filter_map(|row| self.chunk_for(&self.bloom.key(row, b""))).collect();
        chunks.dedup();
        let needed = chunks.into_iter().filter(|&chunk| Some(chunk) != self.loaded_chunk());
        needed.map(|chunk| self.meta.chunks[chunk].block).map(|block| block.offset..block.end()).collect()
    }

    /// The block that answers for a cell.
    pub fn offset_for(&self, key: Key) -> u64 {
        let chunk = self.chunk_for(&self.bloom.key(key.row, key.qualifier));
        chunk.map_or(self.offset, |chunk| self.meta.chunks[chunk].block.offset)
    }

    pub fn may_contain(&mut self, key: &[u8], blocks: &mut BlockSource<impl Read + Seek>) -> Result<bool> {
        self.may_contain_hashed(key, KeyHash::of(key), blocks)
    }

    pub fn may_contain_hashed(
        &mut self,
        key: &[u8],
        hash: KeyHash,
        blocks: &mut BlockSource<impl Read + Seek>,
    ) -> Result<bool> {
        let Some(chunk) = self.chunk_for(key) else { return Ok(false) };
        let extent = self.meta.chunks[chunk].block;
        let bits = match &mut self.loaded {
            Some((loaded, bits)) if *loaded == chunk => bits,
            other => &other.insert((chunk, blocks.follow(BlockType::BloomChunk, extent)?)).1,
        };
        if !(1..1 << 28).contains(&bits.len()) {
            return Err(Error::damaged(extent.offset, "the Bloom chunk's size is invalid"));
        }
        Ok(hash.bits(self.meta.hash_count, bits.len()).all(|(byte, mask)| bits[byte] & mask != 0))
    }
}
