//! The bytes of a stream or a footer. With a codec, they are blocks: three bytes, low first, of twice the
//! length plus 1 if it is stored as it is, and then the block.

use std::cell::RefCell;

use bytes::Bytes;

use super::proto::CompressionKind;
use crate::source::guard::Decoded;

const ENDS_EARLY: &str = "a stream ends early";

#[derive(Clone, Copy)]
pub(super) struct Codec {
    pub kind: CompressionKind,
    /// No block inflates to more.
    pub block_len: usize,
}

impl Codec {
    fn inflate(self, packed: &[u8], out: &mut [u8]) -> Decoded<usize> {
        Ok(match self.kind {
            CompressionKind::Zlib => libdeflater::Decompressor::new().deflate_decompress(packed, out)?,
            CompressionKind::Snappy => snap::raw::Decoder::new().decompress(packed, out)?,
            CompressionKind::Zstd => zstd::bulk::decompress_to_buffer(packed, out)?,
            CompressionKind::Lz4 => lz4::block::decompress_to_buffer(packed, Some(out.len() as i32), out)?,
            CompressionKind::Lzo => copy(&lzokay_native::decompress_all(packed, None)?, out)?,
            CompressionKind::None => copy(packed, out)?,
        })
    }
}

fn copy(block: &[u8], out: &mut [u8]) -> Decoded<usize> {
    out.get_mut(..block.len()).ok_or("a block is longer than the file allows")?.copy_from_slice(block);
    Ok(block.len())
}

pub(super) struct Stream {
    packed: Bytes,
    codec: Codec,
    plain: Vec<u8>,
    at: usize,
}

impl Stream {
    pub fn new(packed: Bytes, codec: Codec) -> Self {
        Self { packed, codec, plain: Vec::new(), at: 0 }
    }

    /// Inflates the next block behind what is still unread.
    #[inline(never)]
    fn refill(&mut self) -> Decoded<()> {
        // Shared, since a wide table has thousands of streams that are far shorter than a block.
        thread_local!(static BLOCK: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        self.plain.drain(..std::mem::take(&mut self.at));
        let (len, is_plain) = match (self.codec.kind, self.packed.first_chunk()) {
            (CompressionKind::None, _) if !self.packed.is_empty() => (self.packed.len().min(64 << 10), true),
            (_, Some(&[low, middle, high])) => {
                self.packed = self.packed.slice(3..);
                (u32::from_le_bytes([low, middle, high, 0]) as usize >> 1, low & 1 == 1)
            }
            _ => return Err(ENDS_EARLY.into()),
        };
        if len > self.packed.len() {
            return Err(ENDS_EARLY.into());
        }
        let packed = self.packed.split_to(len);
        let mut append = |block: &[u8]| {
            self.plain.reserve_exact(block.len());
            self.plain.extend_from_slice(block);
        };
        if is_plain {
            append(&packed);
            return Ok(());
        }
        BLOCK.with_borrow_mut(|block| {
            block.resize(self.codec.block_len, 0);
            let len = self.codec.inflate(&packed, block)?;
            append(&block[..len]);
            Ok(())
        })
    }

    /// For no more than a run of values.
    #[inline(always)]
    pub fn take(&mut self, len: usize) -> Decoded<&[u8]> {
        while self.plain.len() - self.at < len {
            self.refill()?;
        }
        self.at += len;
        Ok(&self.plain[self.at - len..self.at])
    }

    #[inline(always)]
    pub fn byte(&mut self) -> Decoded<u8> {
        Ok(self.take(1)?[0])
    }

    /// Seven bits in each byte, the lowest first.
    #[inline(always)]
    pub fn varint(&mut self) -> Decoded<u128> {
        let word = self.plain[self.at..].first_chunk().map_or(u64::MAX, |bytes| u64::from_le_bytes(*bytes));
        let ends = !word & 0x8080_8080_8080_8080;
        if ends == 0 {
            return self.long_varint();
        }
        // All bytes are read at once, and each step closes the gaps in pairs of groups.
        self.at += ends.trailing_zeros() as usize / 8 + 1;
        let bytes = word & (ends ^ (ends - 1));
        let twos = bytes & 0x007f_007f_007f_007f | (bytes & 0x7f00_7f00_7f00_7f00) >> 1;
        let fours = twos & 0x0000_3fff_0000_3fff | (twos & 0x3fff_0000_3fff_0000) >> 2;
        Ok((fours & 0x0fff_ffff | fours >> 32 << 28).into())
    }

    /// Also for one near the end of a block.
    fn long_varint(&mut self) -> Decoded<u128> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let byte = self.byte()?;
            if shift > 126 || (shift == 126 && byte > 3) {
                return Err("a number is too long".into());
            }
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
            shift += 7;
        }
    }

    /// Visits the next `len` bytes in pieces.
    pub fn visit(&mut self, mut len: usize, mut visit: impl FnMut(&[u8])) -> Decoded<()> {
        while len > 0 {
            let piece = len.min((self.plain.len() - self.at).max(1));
            visit(self.take(piece)?);
            len -= piece;
        }
        Ok(())
    }

    pub fn read(&mut self, len: usize) -> Decoded<Vec<u8>> {
        let mut bytes = Vec::with_capacity(len);
        self.visit(len, |piece| bytes.extend_from_slice(piece))?;
        Ok(bytes)
    }

    /// All of it, or `None` if that is more than `limit`.
    pub fn into_bytes(mut self, limit: usize) -> Decoded<Option<Vec<u8>>> {
        while !self.packed.is_empty() && self.plain.len() <= limit {
            self.refill()?;
        }
        Ok(Some(self.plain).filter(|plain| plain.len() <= limit))
    }
}
