//! Bloom filters: chunks of bare bits among the data blocks, and a meta block that indexes them.
//!
//! Meta block: i32 version, i64 total bytes, i32 hash count, i32 hash type, i64 keys, i64 capacity,
//! i32 chunk count, vint-prefixed comparator name, then a root-form index of each chunk's first key.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use crate::error::{Error, Malformed, Parsed, Result};
use crate::file_info::{FileInfo, name};
use crate::index::{self, IndexEntry};
use crate::wire::{Input, put_len32, put_vint_prefixed};
use crate::{Escaped, Key, trailer};

const VERSION: usize = 3;
const MURMUR2: usize = 1;
/// Far above what any error rate needs; it bounds the work of one lookup.
const MAX_HASH_COUNT: usize = 128;

/// What a file's Bloom filter is asked about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bloom {
    /// No filter.
    None,
    /// The row.
    Row,
    /// The row and the qualifier.
    RowCol,
    /// So many leading bytes of the row.
    RowPrefix(u16),
}

impl Bloom {
    /// The bytes that stand for a cell in the filter.
    pub(crate) fn key<'a>(self, row: &'a [u8], qualifier: &[u8]) -> Cow<'a, [u8]> {
        match self {
            Self::None | Self::Row => row.into(),
            Self::RowPrefix(len) => row[..row.len().min(len.into())].into(),
            Self::RowCol => Key::first_on_column(row, b"", qualifier).to_flat().into(),
        }
    }

    pub(crate) fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::RowCol => Key::parse(a).ok().cmp(&Key::parse(b).ok()),
            _ => a.cmp(b),
        }
    }

    /// Bits per key and hashes per key, for one false positive in 1,000 Gets. HBase's own files allow one in 100,
    /// and reading those blocks is then half of what it takes to learn that a key is in none of ten files.
    /// A Get asks a ROWCOL filter twice, so each answer must be twice as good.
    pub(crate) fn shape(self) -> (f64, usize) {
        if self == Self::RowCol { (15.82, 11) } else { (14.38, 10) }
    }

    pub(crate) fn from_file_info(info: &FileInfo) -> Result<Self> {
        let prefix_len = info.number(name::BLOOM_PARAM).and_then(|len| u16::try_from(len).ok());
        match (info.get(name::BLOOM_TYPE), prefix_len) {
            (None | Some(b"NONE"), _) => Ok(Self::None),
            (Some(b"ROW"), _) => Ok(Self::Row),
            (Some(b"ROWCOL"), _) => Ok(Self::RowCol),
            (Some(b"ROWPREFIX_FIXED_LENGTH"), Some(len)) => Ok(Self::RowPrefix(len)),
            (Some(other), _) => Err(Error::Unsupported(format!("the Bloom filter type {}", Escaped(other)))),
        }
    }
}

impl fmt::Display for Bloom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::None => "NONE",
            Self::Row => "ROW",
            Self::RowCol => "ROWCOL",
            Self::RowPrefix(_) => "ROWPREFIX_FIXED_LENGTH",
        })
    }
}

/// The two hashes from which all of a key's bits follow.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KeyHash(i32, i32);

impl KeyHash {
    pub fn of(key: &[u8]) -> Self {
        let first = murmur2(key, 0);
        Self(first as i32, murmur2(key, first) as i32)
    }

    /// Byte positions and masks in a chunk, in Java's wrapping signed arithmetic.
    #[inline]
    pub fn bits(self, hash_count: usize, chunk_len: usize) -> impl Iterator<Item = (usize, u8)> {
        let bit_count = u64::from(chunk_len as u32 * 8);
        // Two multiplications by this give the exact remainder of any u32, and are quicker than a division.
        let inverse = u64::MAX / bit_count + 1;
        (0..hash_count as i32).map(move |i| {
            let hash = self.0.wrapping_add(i.wrapping_mul(self.1)).unsigned_abs();
            let bit = (u128::from(inverse.wrapping_mul(hash.into())) * u128::from(bit_count)) >> 64;
            (bit as usize / 8, 1 << (bit % 8))
        })
    }
}

/// MurmurHash2 as HBase has it: the tail bytes are sign-extended, so stock versions differ above 0x7F.
fn murmur2(key: &[u8], seed: u32) -> u32 {
    const M: u32 = 0x5bd1_e995;
    let (words, tail) = key.as_chunks();
    let mut hash = seed ^ key.len() as u32;
    for word in words {
        let mixed = u32::from_le_bytes(*word).wrapping_mul(M);
        hash = hash.wrapping_mul(M) ^ (mixed ^ mixed >> 24).wrapping_mul(M);
    }
    if !tail.is_empty() {
        for (i, &byte) in tail.iter().enumerate() {
            hash ^= (byte as i8 as u32) << (8 * i);
        }
        hash = hash.wrapping_mul(M);
    }
    hash = (hash ^ hash >> 13).wrapping_mul(M);
    hash ^ hash >> 15
}

#[derive(Default)]
pub(crate) struct BloomMeta {
    pub bytes: u64,
    pub hash_count: usize,
    pub keys: u64,
    pub chunks: Vec<IndexEntry>,
}

impl BloomMeta {
    pub fn to_bytes(&self, bloom: Bloom) -> Vec<u8> {
        let mut out = Vec::new();
        put_len32(&mut out, VERSION);
        out.extend_from_slice(&self.bytes.to_be_bytes());
        put_len32(&mut out, self.hash_count);
        put_len32(&mut out, MURMUR2);
        // Chunks are sized to their keys, so the capacity is the key count.
        out.extend_from_slice(&[self.keys.to_be_bytes(); 2].concat());
        put_len32(&mut out, self.chunks.len());
        let comparator = if bloom == Bloom::RowCol { trailer::COMPARATOR } else { "" };
        put_vint_prefixed(&mut out, comparator.as_bytes());
        index::put_root(&mut out, &self.chunks);
        out
    }

    /// Gives `None` for a filter built on a hash other than HBase's default.
    pub fn parse(payload: &[u8]) -> Parsed<Option<Self>> {
        let mut input = Input(payload);
        let (version, bytes, hash_count, hash_type) = (input.len32()?, input.u64()?, input.len32()?, input.len32()?);
        if version != VERSION || hash_count > MAX_HASH_COUNT {
            return Err(Malformed("the Bloom filter's settings are invalid"));
        }
        let (keys, _capacity, chunk_count) = (input.u64()?, input.u64()?, input.len32()?);
        input.vint_prefixed()?;
        let chunks = index::parse_root(&mut input, chunk_count)?;
        Ok((hash_type == MURMUR2).then_some(Self { bytes, hash_count, keys, chunks }))
    }
}
