//! The frame around every block: a header, the compressed payload, and checksums of both.
//!
//! | Bytes | Header field |
//! |---|---|
//! | 8 | magic, which gives the type |
//! | 4 | size on disk, less the header |
//! | 4 | size of the payload, uncompressed |
//! | 8 | offset of the previous block of this type, or -1 |
//! | 1 | checksum type |
//! | 4 | bytes per checksum |
//! | 4 | size of the header and the compressed payload |

use crate::error::{Malformed, Parsed};
use crate::wire::{Input, Output};

pub(crate) const HEADER_LEN: usize = 33;
/// Above any block that HBase's own limits allow by default.
pub(crate) const MAX_PAYLOAD_LEN: usize = 512 << 20;
const BYTES_PER_CHECKSUM: usize = 16384;
const NO_CHECKSUM: u8 = 0;
const CRC32: u8 = 1;
const CRC32C: u8 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BlockType {
    Data,
    EncodedData,
    LeafIndex,
    IntermediateIndex,
    RootIndex,
    Meta,
    FileInfo,
    BloomChunk,
    BloomMeta,
    DeleteFamilyBloomMeta,
}

/// In the order of the enum.
const MAGICS: [(BlockType, &[u8; 8]); 10] = [
    (BlockType::Data, b"DATABLK*"),
    (BlockType::EncodedData, b"DATABLKE"),
    (BlockType::LeafIndex, b"IDXLEAF2"),
    (BlockType::IntermediateIndex, b"IDXINTE2"),
    (BlockType::RootIndex, b"IDXROOT2"),
    (BlockType::Meta, b"METABLKc"),
    (BlockType::FileInfo, b"FILEINF2"),
    (BlockType::BloomChunk, b"BLMFBLK2"),
    (BlockType::BloomMeta, b"BLMFMET2"),
    (BlockType::DeleteFamilyBloomMeta, b"DFBLMET2"),
];

impl BlockType {
    pub const COUNT: usize = MAGICS.len();

    pub fn holds_cells(self) -> bool {
        matches!(self, Self::Data | Self::EncodedData)
    }
}

/// Where a block lies. The size counts header, payload and checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Extent {
    pub offset: u64,
    pub size: usize,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.offset + self.size as u64
    }
}

/// With the checksums.
pub(crate) fn sealed_len(checked_len: usize) -> usize {
    checked_len + checked_len.div_ceil(BYTES_PER_CHECKSUM) * 4
}

/// Finishes a block that holds room for the header and then the compressed payload.
pub(crate) fn seal(block: &mut Vec<u8>, kind: BlockType, payload_len: usize, previous: Option<u64>) {
    let checked_len = block.len();
    let len32 = |len: usize| (len as u32).to_be_bytes();
    let header = [
        &MAGICS[kind as usize].1[..],
        &len32(sealed_len(checked_len) - HEADER_LEN),
        &len32(payload_len),
        &previous.unwrap_or(u64::MAX).to_be_bytes(),
        &[CRC32C],
        &len32(BYTES_PER_CHECKSUM),
        &len32(checked_len),
    ];
    let mut out = Output { buffer: block, at: 0 };
    header.iter().for_each(|field| out.bytes(field));
    for start in (0..checked_len).step_by(BYTES_PER_CHECKSUM) {
        let checksum = crc_fast::crc32_iscsi(&block[start..checked_len.min(start + BYTES_PER_CHECKSUM)]);
        block.extend_from_slice(&checksum.to_be_bytes());
    }
}

pub(crate) struct Header {
    pub kind: BlockType,
    /// The whole block's size on disk.
    pub size: usize,
    pub payload_len: usize,
    pub previous: Option<u64>,
    checksum_type: u8,
    bytes_per_checksum: usize,
    checked_len: usize,
}

impl Header {
    pub fn parse(bytes: &[u8]) -> Parsed<Self> {
        let mut input = Input(bytes);
        let magic = input.array()?;
        let known = MAGICS.iter().find(|(_, known)| **known == magic);
        let header = Self {
            kind: known.ok_or(Malformed("no block header starts here"))?.0,
            size: input.len32()? + HEADER_LEN,
            payload_len: input.len32()?,
            previous: Some(input.u64()?).filter(|&offset| offset != u64::MAX),
            checksum_type: input.u8()?,
            bytes_per_checksum: input.len32()?,
            checked_len: input.len32()?,
        };
        if header.payload_len > MAX_PAYLOAD_LEN {
            return Err(Malformed("it claims over 512 MiB, the limit for one block"));
        }
        if !(HEADER_LEN..=header.size).contains(&header.checked_len) {
            return Err(Malformed("the sizes in its header disagree"));
        }
        Ok(header)
    }

    /// The compressed payload of `block`, once its checksums hold.
    pub fn verify<'a>(&self, block: &'a [u8]) -> Parsed<&'a [u8]> {
        let mut input = Input(block);
        let checked = input.take(self.checked_len)?;
        let checksum = match self.checksum_type {
            NO_CHECKSUM if input.0.iter().all(|&byte| byte == 0) => return Ok(&checked[HEADER_LEN..]),
            CRC32 if self.bytes_per_checksum > 0 => crc_fast::crc32_iso_hdlc,
            CRC32C if self.bytes_per_checksum > 0 => crc_fast::crc32_iscsi,
            _ => return Err(Malformed("its checksum settings are invalid")),
        };
        for slice in checked.chunks(self.bytes_per_checksum) {
            if input.array()? != checksum(slice).to_be_bytes() {
                return Err(Malformed("its checksum does not match"));
            }
        }
        Ok(&checked[HEADER_LEN..])
    }
}
