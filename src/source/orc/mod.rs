//! ORC files.
//!
//! We do not use orc-rust. Its decoders overflow where Java's wrap, misread negative
//! nanoseconds, cut decimals that Java rounds, and allocate whatever a file claims; and they share one private core.

mod columns;
mod proto;
mod runs;
mod stream;
mod tail;
mod tally;
mod zones;

use std::ops::Range;
use std::sync::Arc;

use self::columns::{Budget, OPEN_DECIMAL, Stripe, YEAR_2015};
use self::proto::TypeKind as Kind;
use self::proto::{CalendarKind, StreamKind};
use self::tail::Tail;
use super::convert::{Form, StoredType};
use super::footer::{Cost, DecodeRequest, Decoder, Footer, Format, VALUE_WEIGHT};
use super::guard::{Decoded, Guarded, Undecodable};
use super::times::{Calendar, Clock, Dating};
use super::writers::{calendar_of_orc_zone, is_plain_spark_type};
use crate::storage::ReadAt;
use crate::value::{ColumnType, Zone};

pub(super) fn read_footer(file: &Arc<Guarded>) -> Decoded<Footer> {
    let tail = Tail::read(file.as_ref())?;
    let root = &tail.footer.types[0];
    let named = root.field_names.iter().zip(&root.subtypes);
    Ok(Footer {
        columns: named.map(|(name, &id)| (name.clone(), tail.describe(id))).collect(),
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

    fn describe(&self, id: u32) -> StoredType {
        use ColumnType::*;
        let declared = &self.footer.types[id as usize];
        let dated = |kind, form, habit| {
            let dating = match self.footer.calendar() {
                CalendarKind::UnknownCalendar => habit,
                CalendarKind::JulianGregorian => Dating::Known(Calendar::Legacy),
                CalendarKind::ProlepticGregorian => Dating::Known(Calendar::Proleptic),
            };
            StoredType { dating, ..StoredType::new(kind, form) }
        };
        let nested = |form| StoredType::nested(form, declared.subtypes.iter().map(|&id| self.describe(id)).collect());
        // Spark and Iceberg store types that ORC lacks as others, and say so here.
        let note = |key| declared.attributes.iter().find(|note| note.key() == key).map(|note| note.value());
        let spark_type = note("spark.sql.catalyst.type");
        let kind = match declared.kind.unwrap_or(0).try_into() {
            Ok(Kind::Long) if spark_type == Some("timestamp_ntz") => {
                return StoredType::new(Timestamp, Form::Ticks(1000));
            }
            _ if spark_type.is_some_and(|name| !is_plain_spark_type(name)) => Unsupported,
            _ if note("iceberg.long-type") == Some("TIME") => Unsupported,
            Ok(Kind::Boolean) => Boolean,
            Ok(Kind::Byte) => TinyInt,
            Ok(Kind::Short) => SmallInt,
            Ok(Kind::Int) => Int,
            Ok(Kind::Long) => BigInt,
            Ok(Kind::Float) => Float,
            Ok(Kind::Double) => Double,
            Ok(Kind::Char) => return StoredType::new(String, Form::Padded),
            Ok(Kind::String | Kind::Varchar) => String,
            Ok(Kind::Binary) => Binary,
            Ok(Kind::Decimal) => {
                let stated = (declared.precision(), declared.scale());
                let (precision, scale) = if stated.0 == 0 { OPEN_DECIMAL } else { stated };
                ColumnType::decimal(precision, scale).unwrap_or(Unsupported)
            }
            Ok(Kind::Date) => return dated(Date, Form::Plain, self.habits.dates),
            Ok(Kind::Timestamp) => return dated(Timestamp, Form::OrcLocal, self.habits.times),
            Ok(Kind::TimestampInstant) => return dated(Instant, Form::Plain, self.habits.times),
            Ok(Kind::Map) => return nested(Form::Map),
            Ok(Kind::List | Kind::Struct | Kind::Union) => return nested(Form::Plain),
            Err(_) => Unsupported,
        };
        StoredType::plain(kind)
    }

    /// The zone of a stripe's timestamps; `None` if nothing tells.
    fn zone(&self, stripe: &proto::StripeFooter, request: &DecodeRequest) -> Decoded<Option<Zone>> {
        match stripe.writer_timezone() {
            "" if self.habits.uses_java_zones => Ok(request.stated_zone.cloned()),
            "" => Ok(Some(Zone::UNKNOWN)),
            name => Zone::from_java(name)
                .map(Some)
                .ok_or_else(|| Undecodable::Unsupported(format!("its times are in the zone `{name}`"))),
        }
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
            bytes.unwrap_or(0).clamp(0, 1 << 40) as u64 + VALUE_WEIGHT * statistics.number_of_values().min(1 << 36)
        };
        let ids = self.footer.types[0].subtypes.iter().map(|&id| self.ids_within(id));
        let bytes: Vec<u64> = ids.clone().map(|ids| ids.map(decoded).sum()).collect();
        // The decoder holds its streams whole, and inflates a block of each of two or so at a time.
        let share = 1.5 * stripe.data_length() as f64 / bytes.iter().sum::<u64>().max(1) as f64;
        let cost = |(bytes, ids): (u64, Range<u32>)| Cost {
            memory: (bytes as f64 * share) as u64 + bytes.min(2 * self.codec.block_len as u64) + (16 << 10),
            // A NULL takes its place too.
            bytes: bytes.max(VALUE_WEIGHT * rows * ids.len() as u64),
        };
        bytes.into_iter().zip(ids).map(cost).collect()
    }

    fn open(&self, file: Arc<Guarded>, request: &DecodeRequest) -> Decoded<(Decoder, Clock)> {
        let (number, stripe_info) = (request.part, &self.footer.stripes[request.part]);
        let misfit = || format!("the footer of stripe {} does not fit the stripe", number + 1);
        let footer_start =
            stripe_info.offset().saturating_add(stripe_info.index_length()).saturating_add(stripe_info.data_length());
        let footer = file.read_at(footer_start..footer_start.saturating_add(stripe_info.footer_length()))?;
        let footer: proto::StripeFooter = self.codec.decode(footer)?;

        let ids: Vec<u32> = request.columns.iter().map(|&column| self.column_id(column)).collect();
        let mut is_wanted = vec![false; self.footer.types.len()];
        ids.iter().flat_map(|&id| self.ids_within(id)).for_each(|id| is_wanted[id as usize] = true);
        let (mut wanted, mut offset) = (Vec::new(), stripe_info.offset());
        for stream in &footer.streams {
            let range = offset..offset.checked_add(stream.length()).ok_or_else(misfit)?;
            offset = range.end;

            let kind = StreamKind::try_from(stream.kind.unwrap_or(0)).ok();
            if let Some(kind) = kind.filter(|_| is_wanted.get(stream.column() as usize) == Some(&true)) {
                wanted.push(((stream.column(), kind), range));
            }
        }
        if offset != footer_start {
            return Err(misfit().into());
        }

        let is_time = |&id: &u32| is_wanted[id as usize] && self.footer.types[id as usize].kind() == Kind::Timestamp;
        let times: Vec<u32> = (0..is_wanted.len() as u32).filter(is_time).collect();
        let zone =
            self.zone(&footer, request).or_else(|unknown| if times.is_empty() { Ok(None) } else { Err(unknown) })?;
        let likely_calendar = calendar_of_orc_zone(footer.writer_timezone());
        let file = file.prefetch(wanted.iter().map(|(_, range)| range.clone()).collect());
        let mut stripe = Stripe {
            tail: self,
            number,
            encodings: footer.columns,
            streams: wanted.into_iter().map(|(key, range)| Ok((key, file.read_at(range)?))).collect::<Decoded<_>>()?,
            epoch: zone.as_ref().map_or(YEAR_2015, |zone| zone.to_instant(YEAR_2015)),
            dictionaries: Budget::new(request.block_bytes, Undecodable::LargeBlock),
        };
        let mut candidates = Arc::default();
        if let Some(epoch) = times.iter().filter(|_| zone.is_none()).find_map(|&id| stripe.infer_epoch(id)) {
            (stripe.epoch, candidates) = (epoch, zones::zones_with(epoch).collect());
        }
        let names = request.columns.iter().map(|&column| self.footer.types[0].field_names[column].clone());
        let mut columns =
            names.zip(ids).map(|(name, id)| Ok((name, stripe.decoder(id)?))).collect::<Decoded<Vec<_>>>()?;

        let (mut rows_left, batch_rows) = (stripe_info.number_of_rows() as usize, request.batch_rows);
        let budget = Budget::new(request.batch_bytes, Undecodable::LargeRows);
        let decoder = move || {
            let (rows, mut budget) = (rows_left.min(batch_rows), budget);
            rows_left -= rows;
            if rows > 0 {
                return columns.iter_mut().map(|(_, column)| column.read(rows, None, &mut budget).map(Some)).collect();
            }
            columns.iter().find(|(_, column)| !column.is_as_recorded()).map_or(Ok(None), |(name, _)| {
                let subject = format!("column `{name}` of stripe {}", number + 1);
                Err(format!("{subject} does not match the count or sum that its writer recorded").into())
            })
        };
        Ok((Box::new(decoder), Clock { zone, candidates, likely_calendar, is_java: self.habits.uses_java_zones }))
    }

    fn has_checksums(&self, _: &Guarded) -> Decoded<bool> {
        Ok(false)
    }
}
