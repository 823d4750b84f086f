//! ORC's run-length encodings of bytes, bits and integers. Arithmetic wraps at 64 bits, as that of Java's writer does.

use arrow_buffer::{BooleanBuffer, Buffer};

use super::stream::Stream;
use crate::source::guard::Decoded;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    Bytes,
    Version1,
    Version2,
}

pub(super) struct Runs {
    stream: Stream,
    encoding: Encoding,
    is_signed: bool,
    /// What the last run held beyond what was asked for.
    spare: Vec<i64>,
}

/// The widths in bits that a five-bit code stands for.
const WIDTHS: [u8; 32] = [
    1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 26, 28, 30, 32, 40, 48, 56,
    64,
];

fn width_of(code: u8) -> usize {
    WIDTHS[usize::from(code & 31)].into()
}

#[inline(always)]
fn unzigzag(value: i64) -> i64 {
    (value as u64 >> 1) as i64 ^ -(value & 1)
}

impl Runs {
    pub fn new(stream: Stream, encoding: Encoding, is_signed: bool) -> Self {
        Self { stream, encoding, is_signed, spare: Vec::new() }
    }

    pub fn read(&mut self, len: usize) -> Decoded<Vec<i64>> {
        if len <= self.spare.len() {
            return Ok(self.spare.drain(..len).collect());
        }
        let mut values = Vec::with_capacity(len + 512);
        values.append(&mut self.spare);
        while values.len() < len {
            let header = self.stream.byte()?;
            match (self.encoding, header >> 6) {
                (Encoding::Bytes, _) => self.bytes(header, &mut values)?,
                (Encoding::Version1, _) => self.version1(header, &mut values)?,
                (_, 0) => self.short_repeat(header, &mut values)?,
                (_, kind) => {
                    let len = (usize::from(header & 1) << 8 | usize::from(self.stream.byte()?)) + 1;
                    let code = header >> 1 & 31;
                    match kind {
                        1 => self.direct(width_of(code), len, &mut values)?,
                        2 => self.patched(width_of(code), len, &mut values)?,
                        _ => self.deltas(code, len, &mut values)?,
                    }
                }
            }
        }
        self.spare.extend(values.drain(len..));
        Ok(values)
    }

    fn signed(&self, stored: i64) -> i64 {
        if self.is_signed { unzigzag(stored) } else { stored }
    }

    fn varint(&mut self) -> Decoded<i64> {
        let stored = self.stream.varint()? as i64;
        Ok(self.signed(stored))
    }

    fn big_endian(&mut self, len: usize) -> Decoded<i64> {
        Ok(self.stream.take(len)?.iter().fold(0, |sum, &byte| sum << 8 | i64::from(byte)))
    }

    /// Appends `len` numbers of `width` bits, the highest bit first.
    #[inline(always)]
    fn unpack(&mut self, width: usize, len: usize, out: &mut Vec<i64>) -> Decoded<()> {
        let bytes = self.stream.take((width * len).div_ceil(8))?;
        let word = |from: &[u8]| match from.first_chunk() {
            Some(whole) => u64::from_be_bytes(*whole),
            None => from.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)) << (64 - 8 * from.len()),
        };
        out.extend((0..len).map(|i| (word(&bytes[i * width / 8..]) << (i * width % 8) >> (64 - width)) as i64));
        Ok(())
    }

    /// A header below 128 is the length, less 3, of a run of one byte; any other is minus the number of literals.
    fn bytes(&mut self, header: u8, out: &mut Vec<i64>) -> Decoded<()> {
        if header < 128 {
            out.resize(out.len() + usize::from(header) + 3, (self.stream.byte()? as i8).into());
        } else {
            out.extend(self.stream.take(256 - usize::from(header))?.iter().map(|&byte| i64::from(byte as i8)));
        }
        Ok(())
    }

    /// As for bytes, but with varints, and a run has a step before its first value.
    fn version1(&mut self, header: u8, out: &mut Vec<i64>) -> Decoded<()> {
        if header < 128 {
            let (step, first) = (i64::from(self.stream.byte()? as i8), self.varint()?);
            out.extend((0..i64::from(header) + 3).map(|i| first.wrapping_add(i * step)));
        } else {
            for _ in header..=255 {
                out.push(self.varint()?);
            }
        }
        Ok(())
    }

    /// The header has the value's bytes, less 1, and the run's length, less 3, in three bits each.
    fn short_repeat(&mut self, header: u8, out: &mut Vec<i64>) -> Decoded<()> {
        let stored = self.big_endian(usize::from(header >> 3) + 1)?;
        out.resize(out.len() + usize::from(header & 7) + 3, self.signed(stored));
        Ok(())
    }

    fn direct(&mut self, width: usize, len: usize, out: &mut Vec<i64>) -> Decoded<()> {
        let start = out.len();
        self.unpack(width, len, out)?;
        if self.is_signed {
            out[start..].iter_mut().for_each(|value| *value = unzigzag(*value));
        }
        Ok(())
    }

    /// Two more header bytes, a base with a sign bit, each value's low bits above that base, and then
    /// for the few with more bits: the gap since the last such value, and those bits.
    fn patched(&mut self, width: usize, len: usize, out: &mut Vec<i64>) -> Decoded<()> {
        const INVALID: &str = "a run of integers has an invalid patch";
        let (third, fourth) = (self.stream.byte()?, self.stream.byte()?);
        let (base_len, patch_width, gap_width) = (usize::from(third >> 5) + 1, width_of(third), (fourth >> 5) + 1);
        let (stored, sign) = (self.big_endian(base_len)?, 1_i64 << (8 * base_len - 1));
        let base = if stored & sign == 0 { stored } else { -(stored & !sign) };
        let start = out.len();
        self.unpack(width, len, out)?;

        let entry_width = WIDTHS.iter().find(|&&fixed| fixed >= patch_width as u8 + gap_width).ok_or(INVALID)?;
        self.unpack((*entry_width).into(), usize::from(fourth & 31), out)?;
        let (values, entries) = out[start..].split_at_mut(len);
        let mut at = 0;
        for &mut entry in entries {
            at += (entry as u64 >> patch_width) as usize;
            *values.get_mut(at).ok_or(INVALID)? |= (entry & ((1 << patch_width) - 1)).unbounded_shl(width as u32);
        }
        values.iter_mut().for_each(|value| *value = value.wrapping_add(base));
        out.truncate(start + len);
        Ok(())
    }

    /// The first value and the first step, and unless all steps are equal, the size of each further one.
    fn deltas(&mut self, width_code: u8, len: usize, out: &mut Vec<i64>) -> Decoded<()> {
        let (first, step) = (self.varint()?, unzigzag(self.stream.varint()? as i64));
        if width_code == 0 {
            out.extend((0..len as i64).map(|i| first.wrapping_add(step.wrapping_mul(i))));
            return Ok(());
        }
        let mut last = first.wrapping_add(step);
        out.extend([first, last]);
        let start = out.len();
        self.unpack(width_of(width_code), len.checked_sub(2).ok_or("a run of integers is too short")?, out)?;
        for value in &mut out[start..] {
            last = if step < 0 { last.wrapping_sub(*value) } else { last.wrapping_add(*value) };
            *value = last;
        }
        Ok(())
    }
}

/// Eight to a byte, the highest first, in runs of bytes.
pub(super) struct Bits {
    bytes: Runs,
    /// The last byte read, reversed, and how many of its bits are left.
    last: (u8, usize),
}

impl Bits {
    pub fn new(stream: Stream) -> Self {
        Self { bytes: Runs::new(stream, Encoding::Bytes, false), last: (0, 0) }
    }

    pub fn read(&mut self, len: usize) -> Decoded<BooleanBuffer> {
        let (last, left) = self.last;
        let fresh = self.bytes.read(len.saturating_sub(left).div_ceil(8))?;
        let bytes: Vec<u8> = [last].into_iter().chain(fresh.iter().map(|&byte| (byte as u8).reverse_bits())).collect();
        self.last = (bytes[fresh.len()], left + 8 * fresh.len() - len);
        Ok(BooleanBuffer::new(Buffer::from_vec(bytes), 8 - left, len))
    }
}
