//! Appends blocks to the file, and keeps the offsets that their headers need.

use std::io::Write;

use crate::Compression;
use crate::block::{self, BlockType, Extent, HEADER_LEN};
use crate::codec::Compressor;
use crate::error::Result;

pub(super) struct BlockSink<W> {
    pub out: W,
    pub offset: u64,
    /// The headers and uncompressed payloads written so far.
    pub uncompressed_bytes: u64,
    previous: [Option<u64>; BlockType::COUNT],
    compressor: Compressor,
}

impl<W: Write> BlockSink<W> {
    pub fn new(out: W, compression: Compression) -> Result<Self> {
        let compressor = Compressor::new(compression)?;
        Ok(Self { out, offset: 0, uncompressed_bytes: 0, previous: [None; _], compressor })
    }

    pub fn write(&mut self, kind: BlockType, payload: &[u8]) -> Result<Extent> {
        let bytes = self.compressor.compress(payload)?;
        self.write_compressed(kind, bytes, payload.len())
    }

    /// `bytes` is room for the header, then the compressed payload.
    pub fn write_compressed(&mut self, kind: BlockType, mut bytes: Vec<u8>, payload_len: usize) -> Result<Extent> {
        let previous = self.previous[kind as usize].replace(self.offset);
        block::seal(&mut bytes, kind, payload_len, previous);
        self.out.write_all(&bytes)?;
        let extent = Extent { offset: self.offset, size: bytes.len() };
        self.offset = extent.end();
        self.uncompressed_bytes += (HEADER_LEN + payload_len) as u64;
        Ok(extent)
    }
}
