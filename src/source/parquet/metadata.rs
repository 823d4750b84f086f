//! The parts of a footer and of a page header that reading needs. The numbers are those of `parquet.thrift`.

use parquet::basic::{CompressionCodec, Repetition, Type as Physical};

use super::thrift::Thrift;
use crate::source::guard::Decoded;

const INCOMPLETE: &str = "its footer is incomplete";

#[derive(Default)]
pub(super) struct Metadata<'a> {
    /// The schema's tree, depth first.
    pub elements: Vec<Element>,
    pub rows: i64,
    pub row_groups: Vec<RowGroup>,
    pub notes: Vec<(&'a [u8], &'a [u8])>,
    pub created_by: &'a [u8],
}

pub(super) struct Element {
    pub name: String,
    /// `None` for a group.
    pub physical: Option<Physical>,
    /// Of a fixed-length value; otherwise 0.
    pub len: i32,
    pub repetition: Repetition,
    pub children: usize,
    pub annotation: Annotation,
}

/// What a field's logical type says, or else its converted type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Annotation {
    None,
    Text,
    Bytes,
    Map,
    List,
    Decimal { precision: i64, scale: i64 },
    Date,
    Timestamp { nanos: u32, is_instant: bool },
    Integer { bits: i64, is_signed: bool },
    AlwaysNull,
    Unsupported,
}

pub(super) struct RowGroup {
    pub rows: u64,
    pub chunks: Vec<Chunk>,
}

pub(super) struct Chunk {
    pub codec: CompressionCodec,
    pub values: u64,
    pub start: u64,
    pub packed_len: u64,
    pub unpacked_len: u64,
    /// What it has that cannot be read.
    pub obstacle: Option<&'static str>,
}

impl<'a> Metadata<'a> {
    pub fn parse(encoded: &'a [u8]) -> Decoded<Self> {
        let mut found = Self::default();
        Thrift::of_struct(encoded).fields(|number, field| {
            match number {
                2 => found.elements = field.items(element)?,
                3 => found.rows = field.int()?.ok_or(INCOMPLETE)?,
                4 => found.row_groups = field.items(row_group)?,
                5 => found.notes = field.items(note)?,
                6 => found.created_by = field.bytes()?.unwrap_or_default(),
                _ => {}
            }
            Ok(())
        })?;
        Ok(found)
    }

    pub fn note(&self, key: &str) -> Option<&'a str> {
        str::from_utf8(self.notes.iter().find(|note| note.0 == key.as_bytes())?.1).ok()
    }
}

/// Visits the fields of a struct that are not integers, and gives those that are, by their numbers.
fn integers<'a, const N: usize>(
    value: &mut Thrift<'a>,
    mut visit: impl FnMut(i64, &mut Thrift<'a>) -> Decoded<()>,
) -> Decoded<[Option<i64>; N]> {
    let mut found = [None; N];
    value.fields(|number, field| match (field.int()?, found.get_mut(number as usize)) {
        (None, _) => visit(number, field),
        (integer, slot) => {
            slot.into_iter().for_each(|slot| *slot = integer);
            Ok(())
        }
    })?;
    Ok(found)
}

fn note<'a>(value: &mut Thrift<'a>) -> Decoded<(&'a [u8], &'a [u8])> {
    let mut pair: (&[u8], &[u8]) = (&[], &[]);
    value.fields(|number, field| {
        match number {
            1 => pair.0 = field.bytes()?.unwrap_or_default(),
            2 => pair.1 = field.bytes()?.unwrap_or_default(),
            _ => {}
        }
        Ok(())
    })?;
    Ok(pair)
}

fn element(value: &mut Thrift) -> Decoded<Element> {
    use Physical::*;
    let (mut name, mut logical) = (None, None);
    let [_, physical, len, repetition, _, children, converted, scale, precision] = integers(value, |number, field| {
        match number {
            4 => name = field.bytes()?,
            10 => logical = logical_type(field)?,
            _ => {}
        }
        Ok(())
    })?;
    let children = children.unwrap_or(0).try_into()?;
    let physicals = [BOOLEAN, INT32, INT64, INT96, FLOAT, DOUBLE, BYTE_ARRAY, FIXED_LEN_BYTE_ARRAY];
    let physical =
        physical.filter(|_| children == 0).map(|code| physicals.get(code as usize).copied().ok_or(INCOMPLETE));
    let physical = physical.transpose()?;
    let repetitions = [Repetition::REQUIRED, Repetition::OPTIONAL, Repetition::REPEATED];
    let converted = converted.map(|code| converted_type(code, precision.unwrap_or(0), scale.unwrap_or(0)));
    // parquet-mr gives "always NULL" to what has a converted type and no logical one: intervals, and a map's entries.
    let logical = logical.filter(|&logical| logical != Annotation::AlwaysNull || converted.is_none());
    Ok(Element {
        name: str::from_utf8(name.ok_or(INCOMPLETE)?)?.into(),
        len: if physical == Some(FIXED_LEN_BYTE_ARRAY) { len.unwrap_or(0).try_into()? } else { 0 },
        repetition: *repetitions.get(repetition.unwrap_or(0) as usize).ok_or(INCOMPLETE)?,
        annotation: logical.or(converted).unwrap_or(Annotation::None),
        physical,
        children,
    })
}

fn converted_type(code: i64, precision: i64, scale: i64) -> Annotation {
    match code {
        // UTF8, ENUM, JSON
        0 | 4 | 19 => Annotation::Text,
        1 | 2 => Annotation::Map,
        3 => Annotation::List,
        5 => Annotation::Decimal { precision, scale },
        6 => Annotation::Date,
        9 => Annotation::Timestamp { nanos: 1_000_000, is_instant: true },
        10 => Annotation::Timestamp { nanos: 1000, is_instant: true },
        11..=18 => Annotation::Integer { bits: 8 << ((code - 11) % 4), is_signed: code >= 15 },
        // BSON
        20 => Annotation::Bytes,
        _ => Annotation::Unsupported,
    }
}

fn logical_type(value: &mut Thrift) -> Decoded<Option<Annotation>> {
    let mut found = None;
    value.fields(|number, variant| {
        let (mut flag, mut unit) = (false, 0);
        let [_, first, second] = integers(variant, |_, field| {
            flag = field.flag().unwrap_or(flag);
            field.fields(|number, _| {
                unit = number;
                Ok(())
            })
        })?;
        found = Some(match (number, first, second) {
            // STRING, ENUM, JSON
            (1 | 4 | 12, ..) => Annotation::Text,
            (2, ..) => Annotation::Map,
            (3, ..) => Annotation::List,
            (5, Some(scale), Some(precision)) => Annotation::Decimal { precision, scale },
            (6, ..) => Annotation::Date,
            (8, ..) if (1..=3).contains(&unit) => {
                Annotation::Timestamp { nanos: 1000_u32.pow(3 - unit as u32), is_instant: flag }
            }
            (10, Some(bits), _) => Annotation::Integer { bits, is_signed: flag },
            (11, ..) => Annotation::AlwaysNull,
            // BSON, UUID
            (13 | 14, ..) => Annotation::Bytes,
            _ => Annotation::Unsupported,
        });
        Ok(())
    })?;
    Ok(found)
}

fn row_group(value: &mut Thrift) -> Decoded<RowGroup> {
    let mut chunks = Vec::new();
    let [_, _, _, rows] = integers(value, |number, field| {
        if number == 1 {
            chunks = field.items(chunk)?;
        }
        Ok(())
    })?;
    Ok(RowGroup { rows: rows.ok_or(INCOMPLETE)?.try_into()?, chunks })
}

fn chunk(value: &mut Thrift) -> Decoded<Chunk> {
    use CompressionCodec::*;
    const LAST_KNOWN_ENCODING: i64 = 9;
    let (mut figures, mut obstacle) = ([None; 12], None);
    value.fields(|number, field| {
        match number {
            3 => {
                figures = integers(field, |number, field| {
                    if number == 2 && field.items(Thrift::int)?.iter().any(|&code| code > Some(LAST_KNOWN_ENCODING)) {
                        obstacle = Some("it has an encoding of a later release of Parquet");
                    }
                    Ok(())
                })?;
            }
            8 => obstacle = Some("it has an encrypted column"),
            _ => {}
        }
        Ok(())
    })?;
    let figure =
        |number: usize| -> Decoded<u64> { Ok(figures[number].or(obstacle.map(|_| 0)).ok_or(INCOMPLETE)?.try_into()?) };
    let codecs = [UNCOMPRESSED, SNAPPY, GZIP, LZO, BROTLI, LZ4, ZSTD, LZ4_RAW];
    let codec = codecs.get(figure(4)? as usize).copied().filter(|&codec| codec != LZO);
    // Some writers give 0 for the pages that a chunk does not have.
    let starts = [figures[9], figures[11]].into_iter().flatten().filter(|&start| start > 0);
    Ok(Chunk {
        codec: codec.unwrap_or(UNCOMPRESSED),
        values: figure(5)?,
        unpacked_len: figure(6)?,
        packed_len: figure(7)?,
        start: starts.min().unwrap_or(0) as u64,
        obstacle: obstacle.or(codec.is_none().then_some("it is Parquet with LZO or an unknown codec")),
    })
}

/// What the first fields of a page's header say.
#[derive(Default)]
pub(super) struct PageStart {
    pub unpacked_len: u64,
    pub has_checksum: bool,
    /// The place of a NULL count of -1, one byte, which parquet-mr writes when it keeps no statistics.
    pub unknown_null_count: Option<usize>,
}

impl PageStart {
    /// Enough bytes to tell whether it has a checksum.
    pub const LEN: u64 = 32;

    pub fn parse(bytes: &[u8]) -> Self {
        let mut found = Self::default();
        // The rest of the header may be cut off here. The library reads all of it, and reports any damage.
        _ = Thrift::of_struct(bytes).fields(|number, field| {
            match number {
                2 => found.unpacked_len = field.int()?.unwrap_or(0) as u64,
                4 => found.has_checksum = true,
                8 => field.fields(|number, field| {
                    if number == 2 && field.int()? == Some(-1) {
                        found.unknown_null_count = Some(bytes.len() - field.len_left() - 1);
                    }
                    Ok(())
                })?,
                _ => {}
            }
            Ok(())
        });
        found
    }
}
