//! Parquet files.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::{Compression, ConvertedType, Type as Physical};
use parquet::file::metadata::{ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::{ChunkReader, Length};

use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use super::convert::{Calendar, Clock, Form, Stored};

use super::footer::{Cost, Decoder, Footer, Format, MAX_NESTING};
use super::guard::{Decoded, Guarded};
use crate::size::{KIB, MIB};
use crate::storage::{RangeReader, ReadAt};
use crate::value::{ColumnType, Zone};

struct Chunks(Arc<dyn ReadAt>);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Chunks {
    type T = RangeReader;

    /// Only page headers are read this way.
    fn get_read(&self, start: u64) -> parquet::errors::Result<RangeReader> {
        Ok(RangeReader::new(self.0.clone(), start, 1024))
    }

    fn get_bytes(&self, start: u64, len: usize) -> parquet::errors::Result<Bytes> {
        Ok(self.0.read_at(start..start.saturating_add(len as u64))?)
    }
}

struct ParquetFile {
    /// With the schema that [`undecorated`] gives.
    metadata: ArrowReaderMetadata,
    clock: Clock,
    is_remote: bool,
}

pub(super) fn read_footer(file: &Arc<Guarded>) -> Decoded<Footer> {
    let end = file.size().checked_sub(8).ok_or("it is cut short")?;
    let tail = file.read_at(end..end + 8)?;
    let len = tail.strip_suffix(b"PAR1").and_then(|len| len.try_into().ok()).map(u32::from_le_bytes);
    let start = len.and_then(|len| end.checked_sub(len.into())).ok_or("it is cut short: its footer is missing")?;
    let encoded = file.read_at(start..end)?;
    let metadata = ParquetMetaDataReader::decode_metadata(&encoded)?;
    let about = metadata.file_metadata().clone();
    let part_rows: Vec<u64> =
        metadata.row_groups().iter().map(|group| group.num_rows().try_into()).collect::<Result<_, _>>()?;
    // Some writers leave the total at 0.
    if about.num_rows() != 0 && about.num_rows() as u128 != part_rows.iter().map(|&rows| u128::from(rows)).sum() {
        return Err("its row groups do not add up to its row count".into());
    }

    let raw_schema = Arc::new(SchemaDescriptor::new(undecorated(&about.schema_descr().root_schema_ptr(), 0)?));
    let raw = parquet_to_arrow_schema(&raw_schema, None)?;
    let declared = parquet_to_arrow_schema(about.schema_descr(), None)?;
    let writer = Writer::of(&about);
    let describe = |(declared, raw): (&Arc<Field>, &Arc<Field>)| {
        (declared.name().clone(), writer.stored(declared.data_type(), raw.data_type()))
    };
    let columns = declared.fields().iter().zip(raw.fields()).map(describe).collect();

    let as_views = |field: &Arc<Field>| match field.data_type() {
        DataType::Binary => field.as_ref().clone().with_data_type(DataType::BinaryView),
        _ => field.as_ref().clone(),
    };
    let hint = Schema::new(raw.fields().iter().map(as_views).collect::<Vec<_>>());
    let rows = part_rows.iter().fold(0_i64, |sum, &rows| sum.saturating_add(rows as i64));
    let about_raw = FileMetaData::new(about.version(), rows, None, None, raw_schema, None);
    let metadata = Arc::new(ParquetMetaData::new(about_raw, metadata.into_builder().take_row_groups()));
    let metadata = ArrowReaderMetadata::try_new(metadata, ArrowReaderOptions::new().with_schema(hint.into()))?;
    let clock = Clock { zone: writer.zone.clone(), is_java: true };
    Ok(Footer {
        columns,
        part_rows,
        writer_zone: writer.zone,
        digest: xxhash_rust::xxh3::xxh3_64(&encoded),
        format: Box::new(ParquetFile { metadata, clock, is_remote: !file.place.is_local() }),
    })
}

/// The same layout with strings and INT96 as plain bytes. The library would refuse strings that
/// are not UTF-8, which Java writes, and would cut INT96 to the years 1677 to 2262 or to microseconds.
fn undecorated(field: &TypePtr, depth: usize) -> Decoded<TypePtr> {
    let info = field.get_basic_info();
    if field.is_group() {
        // A list or a map takes two levels.
        if depth > 2 * MAX_NESTING {
            return Err(format!("its types are nested over {MAX_NESTING} deep").into());
        }
        let fields = field.get_fields().iter().map(|field| undecorated(field, depth + 1)).collect::<Decoded<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
    }
    let plain = |physical| Type::primitive_type_builder(info.name(), physical).with_repetition(info.repetition());
    Ok(match field.get_physical_type() {
        Physical::INT96 => plain(Physical::FIXED_LEN_BYTE_ARRAY).with_length(12).build()?.into(),
        Physical::BYTE_ARRAY if info.converted_type() != ConvertedType::DECIMAL => {
            plain(Physical::BYTE_ARRAY).build()?.into()
        }
        _ => field.clone(),
    })
}

/// What the footer tells of the program that wrote the file.
struct Writer {
    zone: Option<Zone>,
    dates: Option<Calendar>,
    int96: Option<Calendar>,
    int64_instants: Option<Calendar>,
    is_impala: bool,
}

impl Writer {
    fn of(about: &FileMetaData) -> Self {
        let note = |key: &str| {
            let found = about.key_value_metadata()?.iter().find(|note| note.key == key)?;
            Some(found.value.as_deref().unwrap_or_default())
        };
        let created_by = about.created_by().unwrap_or_default();
        let calendar = |is_legacy: bool| Some(if is_legacy { Calendar::Legacy } else { Calendar::Proleptic });
        let spark_schema = note("org.apache.spark.sql.parquet.row.metadata");
        let (dates, int96, int64_instants) = if spark_schema.or(note("org.apache.spark.version")).is_some() {
            let version = note("org.apache.spark.version").unwrap_or("2");
            let dates = calendar(version < "3" || note("org.apache.spark.legacyDateTime").is_some());
            (dates, calendar(version < "3.1" || note("org.apache.spark.legacyINT96").is_some()), dates)
        } else if note("writer.time.zone").is_some() {
            let times = if note("writer.zone.conversion.legacy") == Some("true") { None } else { calendar(false) };
            (calendar(note("writer.date.proleptic") == Some("false")), times, calendar(false))
        } else if created_by.starts_with("parquet-mr") && !created_by.contains("trino") {
            let is_old_hive = about.schema().name() == "hive_schema";
            let calendar = is_old_hive.then_some(Calendar::Legacy);
            (calendar, calendar, calendar)
        } else {
            (calendar(false), calendar(false), calendar(false))
        };

        Self {
            zone: note("writer.time.zone").or(note("org.apache.spark.timeZone")).and_then(Zone::from_java),
            is_impala: created_by.starts_with("impala"),
            dates,
            int96,
            int64_instants,
        }
    }

    fn stored(&self, declared: &DataType, raw: &DataType) -> Stored {
        use ColumnType::*;
        let dated = |kind, calendar| Stored { calendar, ..Stored::plain(kind) };
        let kind = match (declared, raw) {
            (DataType::List(declared), DataType::List(raw)) => {
                return Stored::nested(vec![self.stored(declared.data_type(), raw.data_type())]);
            }
            (DataType::Map(declared, _), DataType::Map(raw, _)) => {
                return self.stored(declared.data_type(), raw.data_type());
            }
            (DataType::Struct(declared), DataType::Struct(raw)) => {
                return Stored::nested(
                    declared.iter().zip(raw).map(|(a, b)| self.stored(a.data_type(), b.data_type())).collect(),
                );
            }
            // Impala stores the wall clock; the others shift it to UTC.
            (DataType::Timestamp(..), DataType::FixedSizeBinary(_)) => {
                return Stored {
                    form: Form::Int96,
                    ..dated(if self.is_impala { Timestamp } else { Instant }, self.int96)
                };
            }
            (DataType::Timestamp(_, Some(_)), _) => return dated(Instant, self.int64_instants),
            (DataType::Date32, _) => return dated(Date, self.dates),
            (DataType::Timestamp(_, None), _) => Timestamp,
            (DataType::Null, _) => Void,
            (DataType::Boolean, _) => Boolean,
            (DataType::Int8, _) => TinyInt,
            (DataType::Int16 | DataType::UInt8, _) => SmallInt,
            (DataType::Int32 | DataType::UInt16, _) => Int,
            (DataType::Int64 | DataType::UInt32, _) => BigInt,
            (DataType::UInt64, _) => Decimal { precision: 20, scale: 0 },
            (DataType::Float32, _) => Float,
            (DataType::Float64, _) => Double,
            (&DataType::Decimal128(precision, scale), DataType::Decimal128(..)) => {
                ColumnType::decimal(precision.into(), scale as u32).unwrap_or(Unsupported)
            }
            (DataType::Utf8, _) => String,
            // Impala does not mark its strings as text.
            (DataType::Binary, _) if self.is_impala => String,
            (DataType::Binary | DataType::FixedSizeBinary(_), _) => Binary,
            _ => Unsupported,
        };
        Stored::plain(kind)
    }
}

impl ParquetFile {
    /// Each chunk of a row group, with the top-level column that it belongs to.
    fn chunks(&self, part: usize) -> impl Iterator<Item = (usize, &ColumnChunkMetaData)> {
        let chunks = self.metadata.metadata().row_group(part).columns().iter().enumerate();
        chunks.map(|(leaf, chunk)| (self.metadata.parquet_schema().get_column_root_idx(leaf), chunk))
    }
}

impl Format for ParquetFile {
    fn costs(&self, part: usize) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.metadata.schema().fields().len()];
        let rows = self.metadata.metadata().row_group(part).num_rows().max(1) as u64;
        for (column, chunk) in self.chunks(part) {
            let count = |number: i64| number.clamp(0, 1 << 40) as u64;
            let (packed, unpacked) = (count(chunk.compressed_size()), count(chunk.uncompressed_size()));
            // A dictionary and a page. Writers look at a page's size only every thousand rows or so.
            let pages = unpacked.min(2 * MIB as u64 + 1024 * (unpacked / rows));
            // The codec's state, and the decoder's own buffers.
            let codec = if matches!(chunk.compression(), Compression::ZSTD(_)) { 256 * KIB } else { 100 * KIB };
            let read_ahead = if self.is_remote { packed.min(2 * MIB as u64) } else { 0 };
            costs[column].memory += pages + codec as u64 + read_ahead;
            costs[column].bytes += unpacked.max(8 * count(chunk.num_values()));
        }
        costs
    }

    fn open(&self, file: Arc<Guarded>, part: usize, columns: &[usize], batch_rows: usize) -> Decoded<(Decoder, Clock)> {
        let mut ranges = Vec::new();
        for (_, chunk) in self.chunks(part).filter(|(column, _)| columns.binary_search(column).is_ok()) {
            if chunk.compression() == Compression::LZO {
                return Err("it is compressed with LZO, which is read from ORC only".into());
            }
            let (start, len) = chunk.byte_range();
            ranges.push(start..start + len);
        }
        let projection = ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied());
        let mut batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks(file.expecting(ranges)), self.metadata.clone())
                .with_row_groups(vec![part])
                .with_projection(projection)
                .with_batch_size(batch_rows)
                .build()?;
        let decoder = move || Ok(batches.next().transpose()?.map(|batch| batch.into_parts().1));
        Ok((Box::new(decoder), self.clock.clone()))
    }
}
