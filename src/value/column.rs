//! One column of a batch of rows. Clones share their memory.

use std::sync::Arc;

use arrow_array::{BinaryArray, BinaryViewArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};

use super::ColumnType;

#[derive(Clone)]
pub(crate) struct Column {
    pub kind: ColumnType,
    pub len: usize,
    pub nulls: Option<NullBuffer>,
    pub data: Data,
}

/// The values. What stands at a NULL's position means nothing.
#[derive(Clone)]
pub(crate) enum Data {
    /// Integers, booleans, and dates as days since 1970.
    Int(ScalarBuffer<i64>),
    Float(ScalarBuffer<f64>),
    /// Decimals at their column's scale, and times as nanoseconds since 1970.
    Wide(ScalarBuffer<i128>),
    Bytes(Bytes),
}

#[derive(Clone)]
pub(crate) enum Bytes {
    /// Points into Parquet's pages and dictionaries, so that nothing is copied.
    Views(BinaryViewArray),
    Packed(BinaryArray),
    Built(Arc<BytesBuilder>),
    Constant(Arc<[u8]>),
}

impl Bytes {
    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Views(array) => array.value(row),
            Self::Packed(array) => array.value(row),
            Self::Built(built) => built.get(row),
            Self::Constant(bytes) => bytes,
        }
    }

    /// Visits the values of `rows`, numbered from 0, in a loop made for the layout.
    #[inline(always)]
    pub fn for_each(&self, rows: impl Iterator<Item = usize>, mut visit: impl FnMut(usize, &[u8])) {
        let rows = rows.enumerate();
        match self {
            Self::Views(array) => rows.for_each(|(i, row)| visit(i, array.value(row))),
            Self::Packed(array) => rows.for_each(|(i, row)| visit(i, array.value(row))),
            Self::Built(built) => rows.for_each(|(i, row)| visit(i, built.get(row))),
            Self::Constant(bytes) => rows.for_each(|(i, _)| visit(i, bytes)),
        }
    }
}

/// Values written one after another.
pub(crate) struct BytesBuilder {
    /// Append the next value here.
    pub data: Vec<u8>,
    offsets: Vec<usize>,
}

impl BytesBuilder {
    pub fn new(rows: usize, bytes_per_row: usize) -> Self {
        let mut offsets = Vec::with_capacity(rows + 1);
        offsets.push(0);
        Self { data: Vec::with_capacity(rows * bytes_per_row), offsets }
    }

    /// Each row's values of `parts`, side by side.
    pub fn joined<'a>(rows: usize, parts: impl Iterator<Item = &'a Bytes> + Clone) -> Self {
        let mut lens = vec![0; rows];
        parts.clone().for_each(|part| part.for_each(0..rows, |row, bytes| lens[row] += bytes.len()));
        let mut slots = Slots::new(&lens);
        parts.for_each(|part| part.for_each(0..rows, |row, bytes| slots.put(row, [bytes])));
        slots.filled()
    }

    #[inline(always)]
    pub fn end_value(&mut self) {
        self.offsets.push(self.data.len());
    }

    #[inline(always)]
    fn get(&self, row: usize) -> &[u8] {
        &self.data[self.offsets[row]..self.offsets[row + 1]]
    }

    pub fn finish(self, kind: ColumnType, nulls: Option<NullBuffer>) -> Column {
        Column { kind, len: self.offsets.len() - 1, nulls, data: Data::Bytes(Bytes::Built(Arc::new(self))) }
    }
}

/// Values of known lengths, written a column of pieces at a time: the branches of such a loop are easy to predict.
pub(crate) struct Slots(BytesBuilder);

impl Slots {
    pub fn new(lens: &[usize]) -> Self {
        // A row's end offset says where it starts, and moves on as the pieces go in.
        let (mut offsets, mut len) = (vec![0; lens.len() + 1], 0);
        for (offset, row_len) in offsets[1..].iter_mut().zip(lens) {
            *offset = len;
            len += row_len;
        }
        Self(BytesBuilder { offsets, data: vec![0; len] })
    }

    #[inline(always)]
    pub fn put<const N: usize>(&mut self, row: usize, pieces: [&[u8]; N]) {
        let (data, mut at) = (self.0.data.as_mut_slice(), self.0.offsets[row + 1]);
        for piece in pieces {
            hfile_format::copy_short(&mut data[at..at + piece.len()], piece);
            at += piece.len();
        }
        self.0.offsets[row + 1] = at;
    }

    /// Every row must have been given all its length.
    pub fn filled(self) -> BytesBuilder {
        self.0
    }
}

impl Column {
    pub fn constant(kind: ColumnType, len: usize, bytes: Arc<[u8]>) -> Self {
        Self { kind, len, nulls: None, data: Data::Bytes(Bytes::Constant(bytes)) }
    }

    pub fn all_null(kind: ColumnType, len: usize) -> Self {
        use ColumnType::*;
        let data = match kind {
            Boolean | TinyInt | SmallInt | Int | BigInt | Date => Data::Int(vec![0; len].into()),
            Float | Double => Data::Float(vec![0.0; len].into()),
            Decimal { .. } | Timestamp | Instant => Data::Wide(vec![0; len].into()),
            Void | String | Char | Binary | Json | Unsupported => Data::Bytes(Bytes::Constant(Arc::default())),
        };
        Self { kind, len, nulls: Some(NullBuffer::new_null(len)), data }
    }

    #[inline(always)]
    pub fn is_valid(&self, row: usize) -> bool {
        self.nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row))
    }

    /// The bytes of a text or binary value; `None` for NULL, and for the types that are not bytes.
    #[inline(always)]
    pub fn bytes(&self, row: usize) -> Option<&[u8]> {
        match &self.data {
            Data::Bytes(bytes) if self.is_valid(row) => Some(bytes.get(row)),
            _ => None,
        }
    }

    /// Visits the bytes of `rows`, numbered from 0. The column must be text or binary.
    #[inline(always)]
    pub fn for_each(&self, rows: &[usize], mut visit: impl FnMut(usize, Option<&[u8]>)) {
        let Data::Bytes(bytes) = &self.data else { unreachable!("a {} column was not made bytes", self.kind) };
        match &self.nulls {
            None => bytes.for_each(rows.iter().copied(), |i, value| visit(i, Some(value))),
            Some(nulls) => {
                bytes.for_each(rows.iter().copied(), |i, value| visit(i, nulls.is_valid(rows[i]).then_some(value)))
            }
        }
    }

    /// The number behind an integer, a decimal, a date or a time; 0 for other types.
    #[inline(always)]
    pub fn exact(&self, row: usize) -> i128 {
        match &self.data {
            Data::Int(values) => values[row].into(),
            Data::Wide(values) => values[row],
            Data::Float(_) | Data::Bytes(_) => 0,
        }
    }

    /// A column of bytes with the same NULLs, whose values `write` appends.
    #[inline(always)]
    pub fn map_to_bytes(&self, kind: ColumnType, mut write: impl FnMut(usize, &mut Vec<u8>)) -> Self {
        let mut builder = BytesBuilder::new(self.len, 32);
        for row in 0..self.len {
            if self.is_valid(row) {
                write(row, &mut builder.data);
            }
            builder.end_value();
        }
        builder.finish(kind, self.nulls.clone())
    }

    /// A column of integers, decimals or times with the same NULLs.
    #[inline(always)]
    pub fn map_to_exact(&self, kind: ColumnType, mut compute: impl FnMut(usize) -> i128) -> Self {
        let values = (0..self.len).map(|row| if self.is_valid(row) { compute(row) } else { 0 });
        let data = match kind {
            ColumnType::Decimal { .. } | ColumnType::Timestamp | ColumnType::Instant => Data::Wide(values.collect()),
            _ => Data::Int(values.map(|value| value as i64).collect()),
        };
        Self { kind, len: self.len, nulls: self.nulls.clone(), data }
    }
}

/// The rows of a batch that cannot be stored, each with the first reason found. Reasons hold no values.
#[derive(Clone, Default)]
pub(crate) struct RowFaults(std::collections::BTreeMap<usize, String>);

impl RowFaults {
    #[cold]
    pub fn add(&mut self, row: usize, problem: impl std::fmt::Display) {
        self.0.entry(row).or_insert_with(|| problem.to_string());
    }

    pub fn get(&self, row: usize) -> Option<&str> {
        self.0.get(&row).map(String::as_str)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &str)> {
        self.0.iter().map(|(row, problem)| (*row, problem.as_str()))
    }
}
