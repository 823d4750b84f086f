//! A decoder's arrays into columns, so that one row gives the same values from every format and writer.

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray};
use arrow::datatypes::*;

use crate::value::{
    Bytes, Civil, Column, ColumnType, DAY, Data, MILLI, RowFaults, SECOND, Zone, days_from_civil, json, put_text,
    split_seconds,
};
use crate::words::word_enum;

/// 1582-10-15, from which the two calendars agree.
pub(super) const FIRST_GREGORIAN_DAY: i64 = -141_427;
/// From 1900 on, Java's old and new time classes agree on offsets too.
pub(super) const FIRST_UNDISPUTED_TIME: i128 = -2_208_988_800 * SECOND;

word_enum! {
    /// How a file counts days before 1582.
    Calendar, "calendar" {
        /// Gregorian throughout: Spark 3, Hive 3.1 and all that is not Java.
        Proleptic = "proleptic",
        /// Julian before 1582: Spark 2, Hive 2, and Java's ORC by default.
        Legacy = "legacy",
    }
}

/// How one file stores a column.
#[derive(Clone, Debug)]
pub(super) struct Stored {
    pub kind: ColumnType,
    pub form: Form,
    /// `None` if the file does not tell.
    pub calendar: Option<Calendar>,
    /// The elements of an array, the keys and values of a map, the fields of a struct.
    pub children: Vec<Stored>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// As the array's type says.
    Plain,
    /// CHAR, with spaces at the end.
    Padded,
    /// Twelve bytes: nanoseconds of the day, then the Julian day number.
    Int96,
    /// Microseconds in a BIGINT, which is Spark's TIMESTAMP_NTZ in ORC.
    Micros,
    /// ORC's TIMESTAMP, which counts from 2015 in the writer's zone, decoded as if that were UTC.
    OrcLocal,
}

impl Stored {
    pub fn plain(kind: ColumnType) -> Self {
        Self { kind, form: Form::Plain, calendar: Some(Calendar::Proleptic), children: Vec::new() }
    }

    pub fn nested(children: Vec<Self>) -> Self {
        let is_supported = children.iter().all(|child| child.kind != ColumnType::Unsupported);
        Self { children, ..Self::plain(if is_supported { ColumnType::Json } else { ColumnType::Unsupported }) }
    }
}

/// The clock of whoever wrote a row group or stripe.
#[derive(Clone)]
pub(super) struct Clock {
    pub zone: Option<Zone>,
    pub is_java: bool,
}

pub(super) struct Converter<'a> {
    pub clock: &'a Clock,
    pub job_zone: &'a Zone,
    /// For files that do not tell.
    pub job_calendar: Option<Calendar>,
}

fn julian_to_proleptic(days: i64) -> i64 {
    if days >= FIRST_GREGORIAN_DAY { days } else { days_from_civil(Civil::julian_from_days(days)) }
}

fn julian_time_to_proleptic(wall: i128) -> i128 {
    let days = split_seconds(wall).0.div_euclid(86_400);
    wall + i128::from(julian_to_proleptic(days) - days) * DAY
}

fn ints<T: ArrowPrimitiveType<Native: Into<i64>>>(array: &dyn Array) -> Data {
    Data::Int(array.as_primitive::<T>().values().iter().map(|&value| value.into()).collect())
}

fn wide<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, factor: i128) -> Data {
    Data::Wide(array.as_primitive::<T>().values().iter().map(|&value| value.into() * factor).collect())
}

fn int96(bytes: &[u8]) -> i128 {
    const JULIAN_DAY_OF_1970: i64 = 2_440_588;
    let Some((nanos, day)) = bytes.first_chunk().zip(bytes.last_chunk()) else { return 0 };
    let (nanos, days) = (i64::from_le_bytes(*nanos), i64::from(i32::from_le_bytes(*day)) - JULIAN_DAY_OF_1970);
    // Spark's count of microseconds overflows when it writes the far future, and overflows back when it reads.
    let micros = days.wrapping_mul(86_400_000_000).wrapping_add(nanos / 1000);
    i128::from(micros) * 1000 + i128::from(nanos % 1000)
}

impl Converter<'_> {
    /// The array as a column of type `wanted`, which is the stored type or a wider one.
    pub fn convert(&self, array: &ArrayRef, stored: &Stored, wanted: ColumnType, faults: &mut RowFaults) -> Column {
        let column = self.as_stored(array, stored, faults);
        let scale = |kind: ColumnType| kind.digits().map_or(0, |(_, scale)| scale);
        match (stored.kind, wanted) {
            _ if stored.kind == wanted => column,
            (ColumnType::Void, _) => Column::all_null(wanted, column.len),
            (ColumnType::Instant, _) => column.map_to_exact(wanted, |row| self.job_zone.to_wall(column.exact(row))),
            (_, ColumnType::Decimal { .. }) => {
                let factor = 10_i128.pow((scale(wanted) - scale(stored.kind)).into());
                column.map_to_exact(wanted, |row| {
                    column.exact(row).checked_mul(factor).unwrap_or_else(|| {
                        faults.add(row, "has more digits than its type allows");
                        0
                    })
                })
            }
            _ => Column { kind: wanted, ..column },
        }
    }

    fn as_stored(&self, array: &ArrayRef, stored: &Stored, faults: &mut RowFaults) -> Column {
        let (kind, len) = (stored.kind, array.len());
        let data = match array.data_type() {
            _ if kind == ColumnType::Json => return self.nested_to_json(array, stored, faults),
            DataType::Boolean => Data::Int(array.as_boolean().values().iter().map(i64::from).collect()),
            DataType::Int8 => ints::<Int8Type>(array),
            DataType::Int16 => ints::<Int16Type>(array),
            DataType::Int32 => ints::<Int32Type>(array),
            DataType::UInt8 => ints::<UInt8Type>(array),
            DataType::UInt16 => ints::<UInt16Type>(array),
            DataType::UInt32 => ints::<UInt32Type>(array),
            DataType::Date32 => ints::<Date32Type>(array),
            DataType::Int64 if stored.form == Form::Micros => wide::<Int64Type>(array, 1000),
            DataType::Int64 => Data::Int(array.as_primitive::<Int64Type>().values().clone()),
            DataType::UInt64 => wide::<UInt64Type>(array, 1),
            DataType::Float32 => {
                Data::Float(array.as_primitive::<Float32Type>().values().iter().map(|&v| v.into()).collect())
            }
            DataType::Float64 => Data::Float(array.as_primitive::<Float64Type>().values().clone()),
            DataType::Decimal128(..) => Data::Wide(array.as_primitive::<Decimal128Type>().values().clone()),
            DataType::Timestamp(TimeUnit::Millisecond, _) => wide::<TimestampMillisecondType>(array, MILLI),
            DataType::Timestamp(TimeUnit::Microsecond, _) => wide::<TimestampMicrosecondType>(array, 1000),
            DataType::Timestamp(TimeUnit::Nanosecond, _) => wide::<TimestampNanosecondType>(array, 1),
            DataType::BinaryView => Data::Bytes(Bytes::Views(array.as_binary_view().clone())),
            DataType::Binary => Data::Bytes(Bytes::Packed(array.as_binary().clone())),
            DataType::Utf8 => Data::Bytes(Bytes::Packed(BinaryArray::from(array.as_string::<i32>().clone()))),
            DataType::FixedSizeBinary(_) => {
                let fixed = array.as_fixed_size_binary();
                match stored.form {
                    Form::Int96 => Data::Wide((0..len).map(|row| int96(fixed.value(row))).collect()),
                    _ => Data::Bytes(Bytes::Packed(fixed.iter().collect())),
                }
            }
            // Only the null type is left: a job cannot use an unsupported column.
            _ => return Column::all_null(kind, len),
        };
        let column = Column { kind, len, nulls: array.nulls().filter(|nulls| nulls.null_count() > 0).cloned(), data };
        match stored.form {
            Form::Padded => column.map_to_bytes(kind, |row, out| {
                let padded = column.bytes(row).unwrap_or_default();
                out.extend_from_slice(&padded[..padded.iter().rposition(|&byte| byte != b' ').map_or(0, |at| at + 1)]);
            }),
            Form::OrcLocal => self.rebase(self.orc_wall_clock(column), stored, faults),
            _ if kind.is_time() => self.rebase(column, stored, faults),
            _ => column,
        }
    }

    fn orc_wall_clock(&self, column: Column) -> Column {
        const YEAR_2015: i128 = 1_420_070_400 * SECOND;
        let Some(zone) = &self.clock.zone else { return column };
        let shift = zone.to_instant(YEAR_2015) - YEAR_2015;
        column.map_to_exact(column.kind, |row| {
            // ORC rounds seconds before 1970 towards zero. The decoder undid that for the wrong 1970.
            let rounding = |time: i128| if time < 0 && split_seconds(time).1 >= MILLI as u32 { SECOND } else { 0 };
            let decoded = column.exact(row);
            let instant = decoded + rounding(decoded) + shift;
            let instant = instant - rounding(instant);
            if self.clock.is_java { zone.to_legacy_wall(instant) } else { zone.to_wall(instant) }
        })
    }

    /// Moves days and times of the legacy calendar to those that bear the same name today.
    fn rebase(&self, column: Column, stored: &Stored, faults: &mut RowFaults) -> Column {
        let calendar = stored.calendar.or(self.job_calendar);
        let limit = if column.kind == ColumnType::Date { FIRST_GREGORIAN_DAY.into() } else { FIRST_UNDISPUTED_TIME };
        if calendar == Some(Calendar::Proleptic) || (0..column.len).all(|row| column.exact(row) >= limit) {
            return column;
        }
        let zone = self.clock.zone.as_ref().unwrap_or(self.job_zone);
        column.map_to_exact(column.kind, |row| {
            let value = column.exact(row);
            let rebased = match column.kind {
                _ if value >= limit => value,
                ColumnType::Date => julian_to_proleptic(value as i64).into(),
                ColumnType::Timestamp => julian_time_to_proleptic(value),
                _ => zone.to_instant(julian_time_to_proleptic(zone.to_legacy_wall(value))),
            };
            if calendar.is_none() && rebased != value {
                let problem = "is so old that it depends on the writer's calendar, which the file does not \
                    name; set --calendar to legacy (Hive 2, Spark 2) or proleptic";
                faults.add(row, problem);
            }
            rebased
        })
    }

    fn nested_to_json(&self, array: &ArrayRef, stored: &Stored, faults: &mut RowFaults) -> Column {
        let zone = self.job_zone;
        // A slice of a list still holds the elements of all rows.
        let elements = |offsets: &[i32], values: &ArrayRef| {
            values.slice(offsets[0] as usize, (offsets[array.len()] - offsets[0]) as usize)
        };
        let (offsets, arrays): (&[i32], Vec<ArrayRef>) = match array.data_type() {
            DataType::List(_) => {
                let list = array.as_list::<i32>();
                (list.value_offsets(), vec![elements(list.value_offsets(), list.values())])
            }
            DataType::Map(..) => {
                let map = array.as_map();
                (map.value_offsets(), [map.keys(), map.values()].map(|half| elements(map.value_offsets(), half)).into())
            }
            DataType::Union(fields, _) => {
                (&[], fields.iter().map(|(id, _)| array.as_union().child(id).clone()).collect())
            }
            _ => (&[], array.as_struct().columns().to_vec()),
        };
        let mut inner_faults = RowFaults::default();
        let convert = |(array, stored)| self.as_stored(array, stored, &mut inner_faults);
        let children: Vec<Column> = arrays.iter().zip(&stored.children).map(convert).collect();
        let position = |offset: i32| (offset - offsets[0]) as usize;
        for (at, problem) in inner_faults.iter() {
            faults.add(offsets.partition_point(|&offset| position(offset) <= at).checked_sub(1).unwrap_or(at), problem);
        }

        let rows = Column { nulls: array.logical_nulls(), ..Column::all_null(ColumnType::Json, array.len()) };
        let mut objects = |labels: Vec<String>| {
            let refuse = |_, row| {
                if rows.is_valid(row) {
                    faults.add(row, json::NotUtf8);
                }
            };
            json::objects(rows.len, &labels, &children, zone, refuse).finish(ColumnType::Json, rows.nulls.clone())
        };
        let brackets = match array.data_type() {
            DataType::List(_) => b"[]",
            DataType::Map(..) => b"{}",
            DataType::Struct(fields) => return objects(fields.iter().map(|field| json::label(field.name())).collect()),
            _ => return objects((0..children.len()).map(|tag| json::label(&tag.to_string())).collect()),
        };
        let (mut key, mut order) = (Vec::new(), Vec::new());
        let mut write = |row: usize, out: &mut Vec<u8>| -> Result<(), json::NotUtf8> {
            out.push(brackets[0]);
            order.clear();
            order.extend(position(offsets[row])..position(offsets[row + 1]));
            // Writers keep a map's entries in any order, and not the same one in Parquet as in ORC.
            if let [keys, _] = &children[..] {
                order.sort_by(|&a, &b| {
                    keys.scalar(a).zip(keys.scalar(b)).map_or(std::cmp::Ordering::Equal, |(a, b)| a.compare(&b))
                });
            }
            for (i, &at) in order.iter().enumerate() {
                out.extend((i > 0).then_some(b','));
                if let [keys, _] = &children[..] {
                    key.clear();
                    put_text(&mut key, keys, at, zone);
                    json::put_string(out, &key)?;
                    out.push(b':');
                }
                json::put_value(out, &children[children.len() - 1], at, zone)?;
            }
            out.push(brackets[1]);
            Ok(())
        };
        rows.map_to_bytes(ColumnType::Json, |row, out| {
            write(row, out).unwrap_or_else(|problem| faults.add(row, problem))
        })
    }
}
