//! A decoder's arrays into columns, so that one row gives the same values from every format and writer.

use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow_buffer::NullBuffer;
use arrow_schema::DataType;

use super::guard::{Decoded, Undecodable};
pub use super::times::Calendar;
use super::times::{Clock, Dating, int96, rebase};
use crate::value::{Bytes, Column, ColumnType, Data, RowFaults, Zone};

/// How one file stores a column.
#[derive(Clone, Debug)]
pub(super) struct StoredType {
    pub kind: ColumnType,
    pub form: Form,
    pub dating: Dating,
    /// The elements of an array, the keys and values of a map, the fields of a struct.
    pub children: Vec<StoredType>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// As the array's type says.
    Plain,
    /// CHAR, with spaces at the end.
    Padded,
    Int96,
    /// A time as a count of units, each of so many nanoseconds.
    Ticks(u32),
    /// A decimal's digits in any number of bytes, the highest first.
    BigEndian,
    /// ORC's TIMESTAMP: the instant at which the writer's clock showed the value.
    OrcLocal,
    /// A list of structs, each a key and a value. Arrow's own maps cannot hold a NULL key.
    Map,
    /// A struct that stands for its only field, as the groups around Parquet's lists and elements do.
    Wrapper,
}

impl StoredType {
    pub fn new(kind: ColumnType, form: Form) -> Self {
        Self { kind, form, dating: Dating::Known(Calendar::Proleptic), children: Vec::new() }
    }

    pub fn plain(kind: ColumnType) -> Self {
        Self::new(kind, Form::Plain)
    }

    pub fn nested(form: Form, children: Vec<Self>) -> Self {
        let kind = match &children[..] {
            [only] if form == Form::Wrapper => only.kind,
            _ if children.iter().any(|child| child.kind == ColumnType::Unsupported) => ColumnType::Unsupported,
            _ => ColumnType::Json,
        };
        Self { children, ..Self::new(kind, form) }
    }

    /// Levels of arrays, maps and structs.
    pub fn nesting(&self) -> usize {
        let within = self.children.iter().map(Self::nesting).max();
        within.map_or(0, |levels| levels + usize::from(self.form != Form::Wrapper))
    }
}

pub(super) struct Converter<'a> {
    pub clock: &'a Clock,
    pub job_zone: &'a Zone,
    pub job_calendar: Option<Calendar>,
}

fn ints<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Data {
    Data::Int(array.as_primitive::<T>().values().iter().map(|&value| value.into()).collect())
}

fn wide<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, factor: i128) -> Data {
    Data::Wide(array.as_primitive::<T>().values().iter().map(|&value| value.into() * factor).collect())
}

/// `None` if it does not fit.
fn from_big_endian(bytes: &[u8]) -> Option<i128> {
    let sign = bytes.first().map_or(0, |&first| i128::from(first as i8 >> 7));
    bytes.iter().try_fold(sign, |sum, &byte| Some(sum.checked_mul(256)? | i128::from(byte)))
}

impl Converter<'_> {
    /// The array as a column of type `wanted`, to which the stored type converts.
    pub fn convert(
        &self,
        array: &ArrayRef,
        stored: &StoredType,
        wanted: ColumnType,
        faults: &mut RowFaults,
    ) -> Decoded<Column> {
        Ok(self.as_stored(array, stored, faults)?.cast(wanted, self.job_zone, faults))
    }

    pub(super) fn as_stored(&self, array: &ArrayRef, stored: &StoredType, faults: &mut RowFaults) -> Decoded<Column> {
        let (kind, len) = (stored.kind, array.len());
        let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0).cloned();
        let is_decimal = matches!(kind, ColumnType::Decimal { .. });
        let unknown = || Undecodable::Unsupported(format!("it holds values of the type {}", array.data_type()));
        let data = match (array.data_type(), stored.form) {
            _ if kind == ColumnType::Unsupported => return Err(unknown()),
            (DataType::Struct(_), Form::Wrapper) => {
                let inner = self.as_stored(array.as_struct().column(0), &stored.children[0], faults)?;
                return Ok(Column { nulls: NullBuffer::union(nulls.as_ref(), inner.nulls.as_ref()), ..inner });
            }
            (DataType::Struct(_) | DataType::List(_), _) => return self.nested_to_json(array, stored, faults),
            _ if kind == ColumnType::Void => {
                let problem = "has a value, though its type says that it is always NULL";
                (0..len).filter(|&row| array.is_valid(row)).for_each(|row| faults.add(row, problem));
                return Ok(Column::all_null(kind, len));
            }
            (DataType::Int64, Form::Ticks(nanos)) => wide::<Int64Type>(array, nanos.into()),
            (DataType::Int64, _) if is_decimal => wide::<Int64Type>(array, 1),
            (DataType::Int32, _) if is_decimal => wide::<Int32Type>(array, 1),
            (DataType::Int64, _) => Data::Int(array.as_primitive::<Int64Type>().values().clone()),
            (DataType::Int32, _) => ints::<Int32Type>(array),
            (DataType::Int16, _) => ints::<Int16Type>(array),
            (DataType::Int8, _) => ints::<Int8Type>(array),
            (DataType::UInt64, _) => wide::<UInt64Type>(array, 1),
            (DataType::UInt32, _) => ints::<UInt32Type>(array),
            (DataType::UInt16, _) => ints::<UInt16Type>(array),
            (DataType::UInt8, _) => ints::<UInt8Type>(array),
            (DataType::Boolean, _) => Data::Int(array.as_boolean().values().iter().map(i64::from).collect()),
            (DataType::Float32, _) => {
                Data::Float(array.as_primitive::<Float32Type>().values().iter().map(|&v| v.into()).collect())
            }
            (DataType::Float64, _) => Data::Float(array.as_primitive::<Float64Type>().values().clone()),
            (DataType::Decimal128(..), _) => Data::Wide(array.as_primitive::<Decimal128Type>().values().clone()),
            (DataType::BinaryView, _) => Data::Bytes(Bytes::Views(array.as_binary_view().clone())),
            (DataType::Binary, _) => Data::Bytes(Bytes::Packed(array.as_binary().clone())),
            (DataType::FixedSizeBinary(_), Form::Int96) => {
                let fixed = array.as_fixed_size_binary();
                Data::Wide((0..len).map(|row| int96(fixed.value(row))).collect())
            }
            (DataType::FixedSizeBinary(_), _) => {
                Data::Bytes(Bytes::Packed(array.as_fixed_size_binary().iter().collect()))
            }
            _ => return Err(unknown()),
        };
        let column = Column { kind, len, nulls, data };
        let column = match stored.form {
            Form::Padded => column.map_to_bytes(kind, |row, out| {
                let padded = column.bytes(row).unwrap_or_default();
                out.extend_from_slice(&padded[..padded.iter().rposition(|&byte| byte != b' ').map_or(0, |at| at + 1)]);
            }),
            Form::BigEndian => column.map_to_exact(kind, |row| {
                column.bytes(row).and_then(from_big_endian).unwrap_or_else(|| {
                    faults.add(row, "has more digits than its type allows");
                    0
                })
            }),
            Form::OrcLocal => self.clock.show(column, faults),
            _ => column,
        };
        if !kind.is_time() {
            return Ok(column);
        }
        let zone = self.clock.zone.as_ref().unwrap_or(self.job_zone);
        let dating = match (stored.dating, self.clock.likely_calendar) {
            (Dating::Unknown, Some(likely)) => Dating::Likely(likely),
            (dating, _) => dating,
        };
        Ok(rebase(column, dating, self.job_calendar, zone, faults))
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    #[test]
    fn an_array_of_an_unknown_type_is_an_error_and_not_null() {
        let converter = Converter { clock: &Clock::default(), job_zone: &Zone::UNKNOWN, job_calendar: None };
        let array: ArrayRef = Arc::new(arrow_array::DurationSecondArray::from(vec![1]));
        let outcome = converter.as_stored(&array, &StoredType::plain(ColumnType::BigInt), &mut RowFaults::default());
        assert!(matches!(outcome, Err(Undecodable::Unsupported(_))));
    }
}
