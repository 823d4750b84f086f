//! Fetches blocks by offset, checked and decompressed.

use std::io::{Read, Seek, SeekFrom};

use crate::block::{BlockType, Extent, HEADER_LEN, Header};
use crate::error::{Error, Result};
use crate::{Codec, ZstdFraming};

pub(super) struct Block {
    pub kind: BlockType,
    pub extent: Extent,
    pub previous: Option<u64>,
    pub payload: Vec<u8>,
}

pub(super) struct BlockSource<R> {
    pub source: R,
    pub codec: Codec,
    /// Where the trailer starts.
    pub end: u64,
    /// That of the last ZSTD block read.
    pub zstd_framing: Option<ZstdFraming>,
    /// Where `source` stands, if known. A seek would empty the caller's `BufReader`.
    position: Option<u64>,
    stored: Vec<u8>,
}

impl<R: Read + Seek> BlockSource<R> {
    pub fn new(source: R, codec: Codec, end: u64) -> Self {
        Self { source, codec, end, zstd_framing: None, position: None, stored: Vec::new() }
    }

    pub fn read(&mut self, offset: u64) -> Result<Block> {
        let fits = |size: usize| offset.checked_add(size as u64).is_some_and(|end| end <= self.end);
        let past_end = || Error::damaged(offset, "it runs past the end of the file");
        if !fits(HEADER_LEN) {
            return Err(past_end());
        }
        if self.position.take() != Some(offset) {
            self.source.seek(SeekFrom::Start(offset))?;
        }
        let mut head = [0; HEADER_LEN];
        self.source.read_exact(&mut head)?;
        let header = Header::parse(&head).map_err(|fault| fault.at(offset))?;
        if !fits(header.size) {
            return Err(past_end());
        }
        self.stored.resize(header.size, 0);
        self.stored[..HEADER_LEN].copy_from_slice(&head);
        self.source.read_exact(&mut self.stored[HEADER_LEN..])?;
        let extent = Extent { offset, size: header.size };
        self.position = Some(extent.end());

        let packed = header.verify(&self.stored).map_err(|fault| fault.at(offset))?;
        if self.codec == Codec::Zstd && header.payload_len > 0 {
            self.zstd_framing = Some(ZstdFraming::of(packed));
        }
        let payload = self.codec.decompress(packed, header.payload_len).map_err(|fault| fault.at(offset))?;
        Ok(Block { kind: header.kind, extent, previous: header.previous, payload })
    }

    pub fn read_as(&mut self, kind: BlockType, offset: u64) -> Result<Block> {
        let block = self.read(offset)?;
        if block.kind != kind {
            return Err(Error::damaged(
                offset,
                format!("it is a {:?} block, where a {kind:?} block belongs", block.kind),
            ));
        }
        Ok(block)
    }

    /// The payload of a block that an index points to.
    pub fn follow(&mut self, kind: BlockType, extent: Extent) -> Result<Vec<u8>> {
        let block = self.read_as(kind, extent.offset)?;
        if block.extent != extent {
            return Err(Error::damaged(extent.offset, "its size is not the one that the index gives"));
        }
        Ok(block.payload)
    }
}
