//! The unit of sorting: u32 whole length, u16 key length, u16 tie-break length, u16 weight (all little-endian),
//! key, tie-break, payload. Records sort by key, then by tie-break.

use std::cmp::Ordering;

/// Where a record lies, and a note of what is asked about it on its way through a merge. Its bytes are then
/// fetched again only by whoever needs their content.
#[derive(Clone, Copy)]
pub struct Record<'a> {
    bytes: &'a [u8],
    key_len: u16,
    tie_len: u16,
    weight: u16,
    /// Of the key's two ends, where sorted neighbours nearly always differ.
    key_hash: u16,
}

impl<'a> Record<'a> {
    pub const HEADER_LEN: usize = 10;

    #[inline(always)]
    pub fn header(len: usize, key_len: usize, tie_len: usize, weight: u16) -> [u8; Record::HEADER_LEN] {
        debug_assert!(len <= u32::MAX as usize && key_len.max(tie_len) <= u16::MAX as usize);
        let mut header = [0; Self::HEADER_LEN];
        header[..8].copy_from_slice(&(len as u64 | (key_len as u64) << 32 | (tie_len as u64) << 48).to_le_bytes());
        header[8..].copy_from_slice(&weight.to_le_bytes());
        header
    }

    /// A record of weight 0.
    pub fn encode(key: &[u8], tie: &[u8], payload: &[u8]) -> Vec<u8> {
        let len = Self::HEADER_LEN + key.len() + tie.len() + payload.len();
        [&Self::header(len, key.len(), tie.len(), 0), key, tie, payload].concat()
    }

    /// The record that `bytes` starts with.
    #[inline(always)]
    pub fn at(bytes: &'a [u8]) -> Self {
        let header = &bytes[..Self::HEADER_LEN];
        let field = |at: usize| u16::from_le_bytes([header[at], header[at + 1]]);
        let len = u32::from_le_bytes([header[0], header[1], header[2], header[3]]) as usize;
        let key = &bytes[Self::HEADER_LEN..][..field(4).into()];
        let ends = match key.first_chunk().zip(key.last_chunk()) {
            Some((first, last)) => u64::from_le_bytes(*first) ^ u64::from_be_bytes(*last),
            None => key.iter().fold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        let key_hash = (ends.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as u16;
        Self { bytes: &bytes[..len], key_len: field(4), tie_len: field(6), weight: field(8), key_hash }
    }

    /// The records that fill `bytes`.
    #[inline(always)]
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let record = (!bytes.is_empty()).then(|| Self::at(bytes))?;
            bytes = &bytes[record.bytes.len()..];
            Some(record)
        })
    }

    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    /// A number that the record's maker wants to know without a look at the payload.
    #[inline(always)]
    pub fn weight(self) -> u16 {
        self.weight
    }

    #[inline(always)]
    fn key_end(self) -> usize {
        Self::HEADER_LEN + usize::from(self.key_len)
    }

    #[inline(always)]
    fn tie_end(self) -> usize {
        self.key_end() + usize::from(self.tie_len)
    }

    #[inline(always)]
    pub fn key(self) -> &'a [u8] {
        &self.bytes[Self::HEADER_LEN..self.key_end()]
    }

    #[inline(always)]
    pub fn tie(self) -> &'a [u8] {
        &self.bytes[self.key_end()..self.tie_end()]
    }

    #[inline(always)]
    pub fn payload(self) -> &'a [u8] {
        &self.bytes[self.tie_end()..]
    }

    #[inline(always)]
    pub fn has_key_of(self, other: Record) -> bool {
        self.key_hash == other.key_hash && self.key() == other.key()
    }

    #[inline(always)]
    pub fn compare(self, other: Record) -> Ordering {
        let (key, other_key) = (self.key(), other.key());
        match key.first_chunk().zip(other_key.first_chunk()) {
            Some((a, b)) if a != b => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
            _ => key.cmp(other_key).then_with(|| self.tie().cmp(other.tie())),
        }
    }
}
