//! Block compression, framed as HBase's codecs expect it.
//!
//! GZ is one gzip member. Snappy, LZ4 and one form of ZSTD use Hadoop's block framing: an i32
//! uncompressed total, then chunks, each an i32 compressed length and raw compressed bytes.

use std::{fmt, io};

use crate::block::{HEADER_LEN, sealed_len};
use crate::error::{Error, Malformed, Parsed, Result};
use crate::guided::{Guide, Matching, Outline};
use crate::wire::{Input, put_len32};

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// The codec that a file names in its trailer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names are HBase's")]
pub enum Codec {
    Gz = 1,
    None = 2,
    Snappy = 3,
    Lz4 = 4,
    Zstd = 6,
}

impl Codec {
    pub(crate) fn from_number(number: u32) -> Result<Self> {
        let name = match number {
            1 => return Ok(Self::Gz),
            2 => return Ok(Self::None),
            3 => return Ok(Self::Snappy),
            4 => return Ok(Self::Lz4),
            6 => return Ok(Self::Zstd),
            0 => "LZO",
            5 => "BZIP2",
            7 => "LZMA",
            8 => "BROTLI",
            _ => &format!("number {number}"),
        };
        Err(Error::Unsupported(format!("the codec {name}")))
    }

    /// The most that the format can expand by, which bounds what a damaged length can allocate.
    fn max_ratio(self) -> usize {
        match self {
            Self::None => 1,
            Self::Snappy => 22,
            Self::Lz4 => 256,
            Self::Gz => 1032,
            Self::Zstd => 32768,
        }
    }

    pub(crate) fn decompress(self, packed: &[u8], len: usize) -> Parsed<Vec<u8>> {
        if len > packed.len().saturating_mul(self.max_ratio()) {
            return Err(Malformed("its uncompressed size is more than its bytes can hold"));
        }
        let mut out = vec![0; len];
        let zstd = |chunk: &[u8], out: &mut [u8]| zstd::bulk::decompress_to_buffer(chunk, out).ok();
        let written = match self {
            Self::None => (packed.len() == len).then(|| out.copy_from_slice(packed)).map(|()| len),
            _ if len == 0 => Some(0),
            Self::Gz => libdeflater::Decompressor::new().gzip_decompress(packed, &mut out).ok(),
            Self::Snappy => {
                unframe(packed, &mut out, |chunk, out| snap::raw::Decoder::new().decompress(chunk, out).ok())
            }
            Self::Lz4 => unframe(packed, &mut out, |chunk, out| {
                lz4::block::decompress_to_buffer(chunk, Some(out.len().try_into().ok()?), out).ok()
            }),
            Self::Zstd => match ZstdFraming::of(packed) {
                ZstdFraming::Hadoop => zstd(packed, &mut out),
                ZstdFraming::HBase => unframe(packed, &mut out, zstd),
            },
        };
        if written == Some(len) { Ok(out) } else { Err(Malformed("it does not decompress to its stated size")) }
    }
}

impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_uppercase())
    }
}

fn unframe(packed: &[u8], out: &mut [u8], inflate: impl Fn(&[u8], &mut [u8]) -> Option<usize>) -> Option<usize> {
    let (mut input, mut written) = (Input(packed), 0);
    while written < out.len() {
        let end = written + input.len32().ok()?;
        while written < end {
            let chunk_len = input.len32().ok()?;
            written += inflate(input.take(chunk_len).ok()?, out.get_mut(written..end)?)?;
        }
    }
    Some(written)
}

/// The two layouts that share ZSTD's codec number. A server reads only the one that its
/// `hbase.io.compress.zstd.codec` setting selects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZstdFraming {
    /// A bare zstd frame, for Hadoop's native `ZStandardCodec`, which is HBase's default.
    Hadoop,
    /// Frames inside block framing, for the `ZstdCodec` classes of the `hbase-compression-*` jars.
    HBase,
}

impl ZstdFraming {
    /// Read as a block-framing total, the magic number would be over the size limit of a block.
    pub(crate) fn of(packed: &[u8]) -> Self {
        if packed.starts_with(&ZSTD_MAGIC) { Self::Hadoop } else { Self::HBase }
    }
}

/// How the writer compresses blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compression {
    /// No compression.
    None,
    /// Gzip, which every cluster can read.
    Gz {
        /// 1 (fastest) to 12.
        level: i32,
    },
    /// Snappy.
    Snappy,
    /// LZ4.
    Lz4,
    /// Zstandard.
    Zstd {
        /// 1 (fastest) to 22.
        level: i32,
        /// Must match the servers' codec class.
        framing: ZstdFraming,
    },
}

impl Compression {
    /// The codec that the trailer will name.
    pub fn codec(self) -> Codec {
        match self {
            Self::None => Codec::None,
            Self::Gz { .. } => Codec::Gz,
            Self::Snappy => Codec::Snappy,
            Self::Lz4 => Codec::Lz4,
            Self::Zstd { .. } => Codec::Zstd,
        }
    }

    pub(crate) fn validate(self) -> Result<()> {
        let (level, most) = match self {
            Self::Gz { level } => (level, 12),
            Self::Zstd { level, .. } => (level, 22),
            _ => return Ok(()),
        };
        if (1..=most).contains(&level) {
            return Ok(());
        }
        Err(Error::Invalid(format!("{} has levels 1 to {most}, not {level}", self.codec())))
    }
}

enum Engine {
    None,
    Gz(libdeflater::Compressor),
    /// Other Snappy libraries are at best 5% quicker on our blocks, or make them a fifth larger.
    Snappy(Box<snap::raw::Encoder>),
    Lz4,
    Zstd(zstd::bulk::Compressor<'static>),
}

/// A codec's working memory, kept from block to block.
pub(crate) struct Compressor {
    engine: Engine,
    /// Made when it is first needed.
    guide: Option<Guide>,
    codec: Codec,
    framed: bool,
    scratch: Vec<u8>,
}

impl Compressor {
    pub fn new(compression: Compression) -> Result<Self> {
        let (engine, framed) = match compression {
            Compression::None => (Engine::None, false),
            Compression::Gz { level } => {
                let level = libdeflater::CompressionLvl::new(level).unwrap_or_default();
                (Engine::Gz(libdeflater::Compressor::new(level)), false)
            }
            Compression::Snappy => (Engine::Snappy(Box::new(snap::raw::Encoder::new())), true),
            Compression::Lz4 => (Engine::Lz4, true),
            Compression::Zstd { level, framing } => {
                (Engine::Zstd(zstd::bulk::Compressor::new(level)?), framing == ZstdFraming::HBase)
            }
        };
        Ok(Self { engine, guide: None, codec: compression.codec(), framed, scratch: Vec::new() })
    }

    /// Gives room for a block's header and then the compressed `payload`.
    pub fn compress(&mut self, payload: &[u8]) -> io::Result<Vec<u8>> {
        block_of(payload, &mut self.engine, self.framed, &mut self.scratch)
    }

    /// As [`compress`](Self::compress), for a data block. Also gives the matching that made it.
    pub fn compress_cells(
        &mut self,
        payload: &[u8],
        outline: &Outline,
        matching: Matching,
    ) -> io::Result<(Vec<u8>, Matching)> {
        if matching == Matching::Library || !Guide::writes(self.codec) {
            return Ok((self.compress(payload)?, Matching::Library));
        }
        let guide = self.guide.get_or_insert_with(|| Guide::new(self.codec));
        guide.start(payload, outline);
        let guided = block_of(payload, guide, true, &mut self.scratch)?;
        if matching == Matching::Guided {
            return Ok((guided, matching));
        }
        let library = self.compress(payload)?;
        let winner = Matching::winner(guided.len(), library.len());
        Ok((if winner == Matching::Guided { guided } else { library }, winner))
    }
}

pub(crate) trait ChunkCompressor {
    /// The most that it takes at once, within block framing.
    const CHUNK_LEN: usize;

    fn compress<'a>(&mut self, chunk: &'a [u8], out: &'a mut Vec<u8>) -> io::Result<&'a [u8]>;
}

/// For the worst case of all four codecs.
pub(crate) fn make_room(out: &mut Vec<u8>, chunk_len: usize) {
    out.resize(out.len().max(chunk_len + chunk_len / 5 + 256), 0);
}

fn block_of<C: ChunkCompressor>(
    payload: &[u8],
    compressor: &mut C,
    framed: bool,
    scratch: &mut Vec<u8>,
) -> io::Result<Vec<u8>> {
    let mut chunks = payload.chunks(if framed { C::CHUNK_LEN } else { usize::MAX });
    let first = compressor.compress(chunks.next().unwrap_or_default(), scratch)?;
    // Nearly every block is one chunk, and then needs no more memory, even for its checksums.
    let mut block = Vec::with_capacity(sealed_len(HEADER_LEN + 2 * size_of::<u32>() + first.len()));
    block.resize(HEADER_LEN, 0);
    if framed {
        put_len32(&mut block, payload.len());
        put_len32(&mut block, first.len());
    }
    block.extend_from_slice(first);
    for chunk in chunks {
        let packed = compressor.compress(chunk, scratch)?;
        put_len32(&mut block, packed.len());
        block.extend_from_slice(packed);
    }
    Ok(block)
}

impl ChunkCompressor for Engine {
    /// HBase inflates a chunk into a fixed buffer, 256 KiB by default, which must also hold it compressed.
    const CHUNK_LEN: usize = 128 << 10;

    fn compress<'a>(&mut self, chunk: &'a [u8], out: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
        if !matches!(self, Self::None) {
            make_room(out, chunk.len());
        }
        let len = match self {
            Self::None => return Ok(chunk),
            Self::Gz(gz) => gz.gzip_compress(chunk, out).map_err(io::Error::other)?,
            Self::Snappy(snappy) => snappy.compress(chunk, out)?,
            Self::Lz4 => lz4::block::compress_to_buffer(chunk, None, false, out)?,
            Self::Zstd(zstd) => zstd.compress_to_buffer(chunk, out.as_mut_slice())?,
        };
        Ok(&out[..len])
    }
}
