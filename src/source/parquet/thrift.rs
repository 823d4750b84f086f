//! Thrift's compact protocol, in which footers and page headers are written.
//!
//! As in Thrift's own readers, a field that is not asked for, or that has another type than expected, is skipped.

use crate::source::guard::Decoded;

const ENDS_EARLY: &str = "its footer or a page ends early";
const MAX_DEPTH: usize = 32;

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
const I64: u8 = 6;
const DOUBLE: u8 = 7;
const BINARY: u8 = 8;
const LIST: u8 = 9;
const SET: u8 = 10;
const MAP: u8 = 11;
const STRUCT: u8 = 12;
const UUID: u8 = 13;

pub(super) fn take<'a>(bytes: &mut &'a [u8], len: usize) -> Decoded<&'a [u8]> {
    Ok(bytes.split_off(..len).ok_or(ENDS_EARLY)?)
}

/// Seven bits in each byte, the lowest first.
pub(super) fn varint(bytes: &mut &[u8]) -> Decoded<u64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = take(bytes, 1)?[0];
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err("a number is too long".into())
}

pub(super) fn signed_varint(bytes: &mut &[u8]) -> Decoded<i64> {
    varint(bytes).map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
}

/// Stands before a value. Each way to read it gives nothing if the value has another type.
pub(super) struct Thrift<'a> {
    bytes: &'a [u8],
    /// The value's type, until it has been read.
    unread: Option<u8>,
    depth: usize,
}

impl<'a> Thrift<'a> {
    pub fn of_struct(bytes: &'a [u8]) -> Self {
        Self { bytes, unread: Some(STRUCT), depth: 0 }
    }

    /// The bytes that have not been read.
    pub fn len_left(&self) -> usize {
        self.bytes.len()
    }

    fn byte(&mut self) -> Decoded<u8> {
        Ok(take(&mut self.bytes, 1)?[0])
    }

    pub fn flag(&mut self) -> Option<bool> {
        self.unread.take_if(|kind| matches!(*kind, TRUE | FALSE)).map(|kind| kind == TRUE)
    }

    pub fn int(&mut self) -> Decoded<Option<i64>> {
        match self.unread.take_if(|kind| (BYTE..=I64).contains(kind)) {
            Some(I16..) => signed_varint(&mut self.bytes).map(Some),
            Some(_) => Ok(Some((self.byte()? as i8).into())),
            None => Ok(None),
        }
    }

    pub fn bytes(&mut self) -> Decoded<Option<&'a [u8]>> {
        if self.unread.take_if(|kind| *kind == BINARY).is_none() {
            return Ok(None);
        }
        let len = varint(&mut self.bytes)?;
        take(&mut self.bytes, len.try_into()?).map(Some)
    }

    /// Visits the fields of a struct or a union with their numbers.
    pub fn fields(&mut self, mut visit: impl FnMut(i64, &mut Self) -> Decoded<()>) -> Decoded<()> {
        if self.unread.take_if(|kind| *kind == STRUCT).is_none() {
            return Ok(());
        }
        let mut number = 0_i64;
        loop {
            let header = self.byte()?;
            number = match header >> 4 {
                _ if header == 0 => return Ok(()),
                0 => signed_varint(&mut self.bytes)?,
                step => number.saturating_add(step.into()),
            };
            self.visit(header & 15, |value| visit(number, value))?;
        }
    }

    /// Reads each item of a list.
    pub fn items<T>(&mut self, mut read: impl FnMut(&mut Self) -> Decoded<T>) -> Decoded<Vec<T>> {
        if self.unread.take_if(|kind| matches!(*kind, LIST | SET)).is_none() {
            return Ok(Vec::new());
        }
        let header = self.byte()?;
        let len = if header >> 4 == 15 { varint(&mut self.bytes)? } else { (header >> 4).into() };
        (0..len).map(|_| self.visit(item_type(header), &mut read)).collect()
    }

    fn visit<T>(&mut self, kind: u8, read: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<T> {
        if self.depth == MAX_DEPTH {
            return Err("its footer is nested without end".into());
        }
        (self.unread, self.depth) = (Some(kind), self.depth + 1);
        let value = read(self)?;
        self.skip()?;
        self.depth -= 1;
        Ok(value)
    }

    fn skip(&mut self) -> Decoded<()> {
        match self.unread {
            None | Some(TRUE | FALSE) => {}
            Some(BYTE..=I64) => _ = self.int()?,
            Some(DOUBLE) => _ = take(&mut self.bytes, 8)?,
            Some(UUID) => _ = take(&mut self.bytes, 16)?,
            Some(BINARY) => _ = self.bytes()?,
            Some(LIST | SET) => _ = self.items(ignore)?,
            Some(STRUCT) => self.fields(|_, _| Ok(()))?,
            Some(MAP) => {
                let len = varint(&mut self.bytes)?;
                let kinds = if len > 0 { self.byte()? } else { 0 };
                for kind in (0..len).flat_map(|_| [kinds >> 4, kinds]) {
                    self.visit(item_type(kind), ignore)?;
                }
            }
            Some(_) => return Err("its footer has a field of no known type".into()),
        }
        self.unread = None;
        Ok(())
    }
}

fn ignore(_: &mut Thrift) -> Decoded<()> {
    Ok(())
}

/// In a list or a map, a boolean takes a byte of its own.
fn item_type(header: u8) -> u8 {
    if matches!(header & 15, TRUE | FALSE) { BYTE } else { header & 15 }
}
