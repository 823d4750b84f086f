//! ORC files.
//!
//! orc-rust decodes the streams. The footers are parsed here and handed to it in a cleaned form,
//! because it panics on zones such as `GMT+08:00`, trusts the type tree, and drops facts that we need.

mod tail;
mod tally;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, UnionFields, UnionMode};
use bytes::Bytes;
use orc_prost::Message;
use orc_rust::array_decoder::array_decoder_factory;
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::r#type::Kind;
use orc_rust::proto::{self, CalendarKind, stream};
use orc_rust::reader::ChunkReader;
use orc_rust::stripe::{Stripe, StripeMetadata};

use self::tail::Tail;
use self::tally::Tally;
use super::convert::{Calendar, Clock, Form, Stored};

use super::footer::{Cost, Decoder, Footer, Format};
use super::guard::{Decoded, Guarded};
use crate::storage::ReadAt;
use crate::value::{ColumnType, Zone};

pub(super) fn read_footer(file: &Arc<Guarded>) -> Decoded<Footer> {
    let tail = Tail::read(file.as_ref())?;
    let root = tail.footer.types.first();
    let named = root.into_iter().flat_map(|root| root.field_names.iter().zip(&root.subtypes));
    Ok(Footer {
        columns: named.map(|(name, &id)| (name.clone(), tail.describe(id).0)).collect(),
        part_rows: tail.footer.stripes.iter().map(|stripe| stripe.number_of_rows()).collect(),
        // A stripe's zone is about its wall-clock times, and says nothing of how to show instants.
        writer_zone: None,
        digest: tail.digest,
        format: Box::new(tail),
    })
}

impl Tail {
    fn column_id(&self, column: usize) -> u32 {
        self.footer.types[0].subtypes[column]
    }

    /// The ids of a type and all within it, which are numbered depth first.
    fn ids_within(&self, id: u32) -> Range<u32> {
        id..self.footer.types[id as usize].subtypes.last().map_or(id + 1, |&last| self.ids_within(last).end)
    }

    /// How a column is stored, and the array type to ask the decoder for.
    fn describe(&self, id: u32) -> (Stored, DataType) {
        use ColumnType::*;
        let declared = &self.footer.types[id as usize];
        let is_legacy = match self.footer.calendar() {
            CalendarKind::UnknownCalendar => self.is_java(),
            named => named == CalendarKind::JulianGregorian,
        };
        let calendar = Some(if is_legacy { Calendar::Legacy } else { Calendar::Proleptic });
        let spark_type = declared.attributes.iter().find(|note| note.key() == "spark.sql.catalyst.type");
        let spark_type = spark_type.map_or("", |note| note.value());
        // Nanoseconds in 128 bits hold every year with every digit.
        let nanos = DataType::Decimal128(38, 9);
        let formed = |kind, form| Stored { form, ..Stored::plain(kind) };

        let (children, types): (Vec<Stored>, Vec<DataType>) =
            declared.subtypes.iter().map(|&id| self.describe(id)).unzip();
        let field = |i: usize, name: &str, is_nullable| Field::new(name, types[i].clone(), is_nullable);
        let (kind, data_type) = match declared.kind() {
            Kind::Boolean => (Boolean, DataType::Boolean),
            Kind::Byte => (TinyInt, DataType::Int8),
            Kind::Short => (SmallInt, DataType::Int16),
            Kind::Int => (Int, DataType::Int32),
            Kind::Long if spark_type == "timestamp_ntz" => return (formed(Timestamp, Form::Micros), DataType::Int64),
            Kind::Long => (BigInt, DataType::Int64),
            Kind::Float => (Float, DataType::Float32),
            Kind::Double => (Double, DataType::Float64),
            Kind::Char => return (formed(String, Form::Padded), DataType::Utf8),
            Kind::String | Kind::Varchar => (String, DataType::Utf8),
            Kind::Binary => (Binary, DataType::Binary),
            Kind::Decimal => (
                ColumnType::decimal(declared.precision(), declared.scale()).unwrap_or(Unsupported),
                DataType::Decimal128(declared.precision() as u8, declared.scale() as i8),
            ),
            Kind::Date => return (Stored { calendar, ..Stored::plain(Date) }, DataType::Date32),
            Kind::Timestamp => return (Stored { calendar, ..formed(Timestamp, Form::OrcLocal) }, nanos),
            Kind::TimestampInstant => return (Stored { calendar, ..Stored::plain(Instant) }, nanos),
            Kind::List => (Json, DataType::List(field(0, "item", true).into())),
            Kind::Map => {
                let entries = DataType::Struct(vec![field(0, "keys", false), field(1, "values", true)].into());
                (Json, DataType::Map(Field::new("entries", entries, false).into(), false))
            }
            Kind::Struct => (
                Json,
                DataType::Struct(
                    declared.field_names.iter().enumerate().map(|(i, name)| field(i, name, true)).collect(),
                ),
            ),
            Kind::Union => {
                let variants = (0..types.len()).map(|i| (i as i8, Arc::new(field(i, &format!("_union_{i}"), true))));
                (Json, DataType::Union(variants.collect::<UnionFields>(), UnionMode::Sparse))
            }
        };
        (if kind == Json { Stored::nested(children) } else { Stored::plain(kind) }, data_type)
    }
}

/// A file with one stripe's footer replaced.
struct Patched {
    file: Arc<dyn ReadAt>,
    footer: (Range<u64>, Bytes),
}

impl ChunkReader for Patched {
    type T = io::Empty;

    fn len(&self) -> u64 {
        self.file.size()
    }

    fn get_read(&self, _: u64) -> io::Result<io::Empty> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn get_bytes(&self, start: u64, len: u64) -> io::Result<Bytes> {
        let range = start..start.saturating_add(len);
        if range == self.footer.0 { Ok(self.footer.1.clone()) } else { self.file.read_at(range) }
    }
}

impl Format for Tail {
    fn costs(&self, part: usize) -> Vec<Cost> {
        let stripe = &self.footer.stripes[part];
        let rows = stripe.number_of_rows().min(1 << 36);
        let decoded = |id: u32| {
            let Some(statistics) = self.statistics(part, id) else { return 16 * rows };
            let strings = statistics.string_statistics.as_ref().map(|strings| strings.sum());
            let bytes = strings.or(statistics.binary_statistics.as_ref().map(|binary| binary.sum()));
            bytes.unwrap_or(0).clamp(0, 1 << 40) as u64 + 8 * statistics.number_of_values().min(1 << 36)
        };
        let columns = self.footer.types.first().map_or(0, |root| root.subtypes.len());
        let bytes: Vec<u64> =
            (0..columns).map(|column| self.ids_within(self.column_id(column)).map(decoded).sum()).collect();
        // The decoder copies its streams whole, and inflates a block of each of two or so at a time.
        let share = 1.5 * stripe.data_length() as f64 / bytes.iter().sum::<u64>().max(1) as f64;
        let cost = |bytes: u64| Cost {
            memory: (bytes as f64 * share) as u64 + bytes.min(2 * self.block_len) + (16 << 10),
            bytes,
        };
        bytes.into_iter().map(cost).collect()
    }

    fn open(&self, file: Arc<Guarded>, part: usize, columns: &[usize], batch_rows: usize) -> Decoded<(Decoder, Clock)> {
        let place = StripeMetadata::try_from(&self.footer.stripes[part])?;
        let footer_range = place.footer_offset()..place.footer_offset() + place.footer_length();
        let mut footer: proto::StripeFooter = self.decode(file.read_at(footer_range.clone())?)?;
        let zone = match footer.writer_timezone.take().filter(|name| !name.is_empty()) {
            Some(name) => {
                Some(Zone::from_java(&name).ok_or_else(|| format!("it names the unknown time zone `{name}`"))?)
            }
            None => None,
        };

        let ids: Vec<u32> = columns.iter().map(|&column| self.column_id(column)).collect();
        let mut is_wanted = vec![false; self.footer.types.len()];
        ids.iter().flat_map(|&id| self.ids_within(id)).for_each(|id| is_wanted[id as usize] = true);
        let (mut ranges, mut offset) = (Vec::new(), place.offset());
        for stream in &mut footer.streams {
            let range = offset..offset.checked_add(stream.length()).ok_or("a stream's length is invalid")?;
            offset = range.end;
            let is_index = matches!(
                stream.kind(),
                stream::Kind::RowIndex | stream::Kind::BloomFilter | stream::Kind::BloomFilterUtf8
            );
            if !is_index && is_wanted.get(stream.column() as usize) == Some(&true) {
                ranges.push(range);
            } else {
                // No such column, so the library does not fetch it.
                stream.column = Some(u32::MAX);
            }
        }
        // The library allocates what a dictionary claims.
        let most_values =
            |id: usize| self.statistics(part, id as u32).map_or(1 << 28, |found| found.number_of_values());
        let is_plausible = |(id, encoding): (usize, &proto::ColumnEncoding)| {
            u64::from(encoding.dictionary_size()) <= most_values(id).max(place.number_of_rows())
        };
        if offset != footer_range.start || !footer.columns.iter().enumerate().all(is_plausible) {
            return Err(format!("the footer of stripe {} does not fit the stripe", part + 1).into());
        }

        let root = self.metadata.root_data_type();
        let projected = root.project(&ProjectionMask::roots(root, ids.iter().map(|&id| id as usize)));
        let mut patched =
            Patched { file: file.expecting(ranges), footer: (footer_range, self.frame(&footer.encode_to_vec())) };
        let stripe = Stripe::new(&mut patched, &self.metadata, &projected, &place)?;
        let open = |(column, &id)| array_decoder_factory(column, &self.describe(id).1, &stripe);
        let mut decoders = stripe.columns().iter().zip(&ids).map(open).collect::<Result<Vec<_>, _>>()?;
        let mut tallies: Vec<Tally> = columns.iter().map(|&column| Tally::expecting(self, part, column)).collect();

        let mut rows_left = place.number_of_rows() as usize;
        let decoder = move || {
            let rows = rows_left.min(batch_rows);
            if rows == 0 {
                return tallies.iter().try_for_each(Tally::check).map(|()| None);
            }
            rows_left -= rows;
            let arrays =
                decoders.iter_mut().map(|decoder| decoder.next_batch(rows, None)).collect::<Result<Vec<_>, _>>()?;
            tallies.iter_mut().zip(&arrays).for_each(|(tally, array)| tally.add(array));
            Ok(Some(arrays))
        };
        Ok((Box::new(decoder), Clock { zone, is_java: self.is_java() }))
    }
}
