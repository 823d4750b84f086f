//! Integers and byte strings as HBase lays them out.
//!
//! Fixed-width integers are big-endian. Two variable-length forms occur, which agree only up
//! to 127: *leb* is protobuf's, and *vint* is Hadoop's `WritableUtils` form.

use crate::error::{Malformed, Parsed};

const CUT_SHORT: Malformed = Malformed("a field runs past the end of the block");

/// The unread part of a byte string.
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    #[inline]
    pub fn take(&mut self, len: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..len).ok_or(CUT_SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (head, rest) = self.0.split_first_chunk().ok_or(CUT_SHORT)?;
        self.0 = rest;
        Ok(*head)
    }

    #[inline]
    pub fn u8(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn len16(&mut self) -> Parsed<usize> {
        Ok(u16::from_be_bytes(self.array()?).into())
    }

    #[inline]
    pub fn len32(&mut self) -> Parsed<usize> {
        usize::try_from(i32::from_be_bytes(self.array()?)).map_err(|_| Malformed("a length is negative"))
    }

    #[inline]
    pub fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline]
    pub fn leb(&mut self) -> Parsed<usize> {
        let mut value = 0;
        for shift in (0..35).step_by(7) {
            let byte = self.u8()?;
            value |= usize::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed("a length is over five bytes long"))
    }

    pub fn vint(&mut self) -> Parsed<i64> {
        let first = self.u8()? as i8;
        let (len, flip) = match first {
            -112.. => return Ok(first.into()),
            -120.. => (-112 - first, 0),
            _ => (-120 - first, -1),
        };
        let magnitude = self.take(len as usize)?.iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte));
        Ok(magnitude ^ flip)
    }

    pub fn vint_prefixed(&mut self) -> Parsed<&'a [u8]> {
        let len = usize::try_from(self.vint()?).map_err(|_| CUT_SHORT)?;
        self.take(len)
    }
}

pub(crate) fn put_vint_prefixed(out: &mut Vec<u8>, bytes: &[u8]) {
    let len = bytes.len() as u64;
    if len < 128 {
        out.push(len as u8);
    } else {
        let skipped = len.leading_zeros() as usize / 8;
        out.push((-120 + skipped as i8) as u8);
        out.extend_from_slice(&len.to_be_bytes()[skipped..]);
    }
    out.extend_from_slice(bytes);
}

/// Appends a length that the writer's limits keep under 2 GiB.
pub(crate) fn put_len32(out: &mut Vec<u8>, len: usize) {
    out.extend_from_slice(&(len as u32).to_be_bytes());
}

/// Bytes with whatever follows them in memory.
///
/// Up to [`STRIDE`](Self::STRIDE) bytes are copied in one step, if that many are there. That spares the branch on
/// their number, which costs more than the copy.
#[derive(Clone, Copy, Debug)]
pub struct Padded<'a> {
    from_start: &'a [u8],
    len: usize,
}

impl<'a> Padded<'a> {
    /// The bytes that are copied at once.
    pub const STRIDE: usize = 32;

    /// The first `len` bytes of `from_start`, if it has as many.
    #[inline(always)]
    pub fn new(from_start: &'a [u8], len: usize) -> Option<Self> {
        (len <= from_start.len()).then_some(Self { from_start, len })
    }

    /// The bytes without what follows them.
    #[inline(always)]
    pub fn bytes(self) -> &'a [u8] {
        &self.from_start[..self.len]
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn skip(self, count: usize) -> Self {
        Self { from_start: &self.from_start[count..], len: self.len - count }
    }

    /// One branch decides on the lengths and the first bytes together: equal lengths alone are too hard to predict.
    #[inline(always)]
    pub(crate) fn equals(self, other: Padded) -> bool {
        const FIRST_BYTES: [u64; 9] = {
            let (mut masks, mut count) = ([u64::MAX; 9], 0);
            while count < 8 {
                masks[count] = (1 << (8 * count)) - 1;
                count += 1;
            }
            masks
        };
        let heads = self.from_start.first_chunk().zip(other.from_start.first_chunk());
        let head_difference = heads.map_or(0, |(a, b)| u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b));
        (self.len ^ other.len) as u64 | head_difference & FIRST_BYTES[self.len.min(8)] == 0
            && ((heads.is_some() && self.len <= 8) || self.bytes() == other.bytes())
    }
}

impl<'a> From<&'a [u8]> for Padded<'a> {
    #[inline(always)]
    fn from(bytes: &'a [u8]) -> Self {
        Self { from_start: bytes, len: bytes.len() }
    }
}

/// Writes into room that was made beforehand. Unlike a `Vec`, its position can stay in a register.
pub(crate) struct Output<'a> {
    pub buffer: &'a mut [u8],
    pub at: usize,
}

impl Output<'_> {
    #[inline(always)]
    pub fn u8(&mut self, byte: u8) {
        self.buffer[self.at] = byte;
        self.at += 1;
    }

    #[inline(always)]
    pub fn bytes(&mut self, bytes: &[u8]) {
        copy_short(&mut self.buffer[self.at..self.at + bytes.len()], bytes);
        self.at += bytes.len();
    }

    /// Needs room for [`Padded::STRIDE`] bytes, and may leave anything in what it does not take.
    #[inline(always)]
    pub fn padded(&mut self, bytes: Padded) {
        match bytes.from_start.first_chunk::<{ Padded::STRIDE }>() {
            Some(stride) if bytes.len <= Padded::STRIDE => {
                self.buffer[self.at..][..Padded::STRIDE].copy_from_slice(stride);
                self.at += bytes.len;
            }
            _ => self.bytes(bytes.bytes()),
        }
    }

    /// A short number is written either way, and then kept or not, so that nothing branches on `is_wanted`.
    #[inline(always)]
    pub fn leb_if(&mut self, is_wanted: bool, value: usize) {
        if value < 0x80 {
            self.buffer[self.at] = value as u8;
            self.at += usize::from(is_wanted);
        } else if is_wanted {
            self.leb(value);
        }
    }

    #[inline(always)]
    pub fn len32(&mut self, len: usize) {
        self.bytes(&(len as u32).to_be_bytes());
    }

    #[inline(always)]
    pub fn leb(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.u8(value as u8 | 0x80);
            value >>= 7;
        }
        self.u8(value as u8);
    }
}

/// `to.copy_from_slice(from)`, without a call to `memcpy` for the few bytes that most cells hold.
///
/// # Panics
/// If the lengths differ.
#[inline(always)]
pub fn copy_short(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        if let (Some(to), Some(from)) = (to[tail..].first_chunk_mut::<N>(), from.last_chunk::<N>()) {
            *to = *from;
        }
    }
    let len = from.len();
    assert!(to.len() == len);
    if len >= 8 {
        match len {
            ..=16 => both_ends::<8>(to, from),
            17..=32 => both_ends::<16>(to, from),
            _ => to.copy_from_slice(from),
        }
    } else if len >= 4 {
        both_ends::<4>(to, from);
    } else if len > 0 {
        (to[0], to[len / 2], to[len - 1]) = (from[0], from[len / 2], from[len - 1]);
    }
}

/// `a == b`, without a call to `memcmp` for the few bytes that most names and values have.
#[inline(always)]
pub fn equals_short(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk::<N>() && a.last_chunk::<N>() == b.last_chunk::<N>()
    }
    let len = a.len();
    len == b.len()
        && match len {
            0 => true,
            1..4 => (a[0], a[len / 2], a[len - 1]) == (b[0], b[len / 2], b[len - 1]),
            4..8 => both_ends::<4>(a, b),
            8..=16 => both_ends::<8>(a, b),
            17..=32 => both_ends::<16>(a, b),
            _ => a == b,
        }
}

/// How many leading bytes `a` and `b` share.
#[inline(always)]
pub fn common_prefix_len(a: &[u8], b: &[u8]) -> usize {
    if a.first() != b.first() {
        return 0;
    }
    let mut same = 0;
    for (x, y) in a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0) {
        let difference = u64::from_le_bytes(*x) ^ u64::from_le_bytes(*y);
        if difference != 0 {
            return same + difference.trailing_zeros() as usize / 8;
        }
        same += 8;
    }
    same + a[same..].iter().zip(&b[same..]).take_while(|(x, y)| x == y).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn vints_have_hadoops_form() {
        for (len, head) in [(127, &[0x7f][..]), (128, &[0x8f, 0x80]), (256, &[0x8e, 1, 0])] {
            let mut out = Vec::new();
            put_vint_prefixed(&mut out, &vec![0; len]);
            assert_eq!(&out[..out.len() - len], head);
            assert_eq!(Input(&out).vint_prefixed().unwrap().len(), len);
        }
        assert_eq!(Input(&[0x87, 0xff]).vint(), Ok(-256));
    }

    #[test]
    fn short_copies_and_prefixes_hold_at_every_length() {
        let from: Vec<u8> = (1..=70).collect();
        for len in 0..from.len() {
            let mut to = vec![0; from.len()];
            copy_short(&mut to[..len], &from[..len]);
            assert_eq!(to[..len], from[..len]);
            assert!(equals_short(&to[..len], &from[..len]) && !equals_short(&from[..len], &from[..=len]));
            for changed in 0..len {
                let other = [&from[..changed], &[0], &from[changed + 1..len]].concat();
                assert!(!equals_short(&other, &from[..len]));
            }
            assert_eq!(common_prefix_len(&to, &from), len);
            assert_eq!(common_prefix_len(&from[..len], &from), len);
        }
    }
}
