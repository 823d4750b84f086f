//! Parquet files. The library inflates and decodes the pages; the footer and the meaning of types are read here.

mod encodings;
mod metadata;
mod notes;
mod pages;
mod schema;
mod thrift;

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Fields};
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_field_levels, parquet_to_arrow_schema};
use parquet::basic::CompressionCodec;
use parquet::column::page::{PageIterator, PageReader};
use parquet::errors::Result as ParquetResult;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, RowGroupMetaData};
use parquet::schema::types::{SchemaDescriptor, Type};

use self::metadata::{Chunk, Metadata, PageStart, RowGroup};
use self::pages::{Pages, Shared};
use self::schema::Field;
use super::convert::StoredType;
use super::footer::{Cost, DecodeRequest, Decoder, Footer, Format, VALUE_WEIGHT};
use super::guard::{Decoded, Guarded, Undecodable};
use super::times::Clock;
use super::writers::{self, Habits};
use crate::lock;
use crate::size::{KIB, MIB};
use crate::storage::ReadAt;
use crate::value::{ColumnType, Zone};

struct ParquetFile {
    columns: Vec<Field>,
    /// For each leaf; 0 where its values have no fixed length.
    fixed_lens: Vec<u64>,
    row_groups: Vec<RowGroup>,
    habits: Habits,
    zone: Option<Zone>,
    is_remote: bool,
}

pub(super) fn read_footer(file: &Arc<Guarded>) -> Decoded<Footer> {
    let end = file.size().checked_sub(8).ok_or("it is cut short")?;
    let tail = file.read_at(end..end + 8)?;
    let len = tail.strip_suffix(b"PAR1").and_then(|len| len.try_into().ok()).map(u32::from_le_bytes);
    let start = len.and_then(|len| end.checked_sub(len.into())).ok_or("it is cut short: its footer is missing")?;
    let encoded = file.read_at(start..end)?;
    let mut metadata = Metadata::parse(&encoded)?;
    let part_rows: Vec<u64> = metadata.row_groups.iter().map(|group| group.rows).collect();
    // Some writers leave the total at 0.
    if metadata.rows != 0 && i128::from(metadata.rows) != part_rows.iter().map(|&rows| i128::from(rows)).sum() {
        return Err("its row groups do not add up to its row count".into());
    }
    let root = Field::tree(std::mem::take(&mut metadata.elements))?;
    if metadata.row_groups.iter().any(|group| group.chunks.len() != root.leaves.len()) {
        return Err("a row group has other columns than its schema".into());
    }

    let created_by = String::from_utf8_lossy(metadata.created_by);
    let habits = writers::of_parquet(&created_by, &root.element.name, |key| metadata.note(key));
    let zone = metadata.note("writer.time.zone").or(metadata.note("org.apache.spark.timeZone"));
    let (zone, disguised) = (zone.and_then(Zone::from_java), notes::disguised_columns(&metadata));
    let describe = |column: &Field| {
        let (name, stored) = (column.element.name.clone(), column.stored(&habits));
        let kind = if disguised.contains(&name) { ColumnType::Unsupported } else { stored.kind };
        (name, StoredType { kind, ..stored })
    };
    let mut fixed_lens = Vec::new();
    root.fixed_lens(&mut fixed_lens);
    Ok(Footer {
        columns: root.children.iter().map(describe).collect(),
        part_rows,
        writer_zone: zone.clone(),
        digest: xxhash_rust::xxh3::xxh3_64(&encoded),
        format: Box::new(ParquetFile {
            columns: root.children,
            row_groups: metadata.row_groups,
            is_remote: !file.path.is_local(),
            fixed_lens,
            habits,
            zone,
        }),
    })
}

/// Strings as views into pages and dictionaries, so that nothing is copied.
fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Binary => DataType::BinaryView,
        DataType::List(element) => DataType::List(with_views(element)),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        _ => return field.clone(),
    };
    field.as_ref().clone().with_data_type(data_type).into()
}

/// The wanted chunks of a row group, as the library asks for them.
struct Selection<'a> {
    rows: usize,
    chunks: Vec<&'a Chunk>,
    shared: Arc<Shared>,
    /// Only the schema.
    metadata: ParquetMetaData,
}

struct OneChunk(Option<Pages>);

impl Iterator for OneChunk {
    type Item = ParquetResult<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(Ok(Box::new(self.0.take()?)))
    }
}

impl PageIterator for OneChunk {}

impl RowGroups for Selection<'_> {
    fn num_rows(&self) -> usize {
        self.rows
    }

    fn column_chunks(&self, leaf: usize) -> ParquetResult<Box<dyn PageIterator>> {
        let described = self.metadata.file_metadata().schema_descr().column(leaf);
        Ok(Box::new(OneChunk(Some(Pages::new(self.shared.clone(), described, self.chunks[leaf])?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(self.metadata.row_groups().iter())
    }

    fn metadata(&self) -> &ParquetMetaData {
        &self.metadata
    }
}

impl Format for ParquetFile {
    fn costs(&self, part: usize) -> Vec<Cost> {
        let group = &self.row_groups[part];
        let add = |cost: Cost, leaf: usize| {
            let chunk = &group.chunks[leaf];
            let [packed, unpacked, values] =
                [chunk.packed_len, chunk.unpacked_len, chunk.values].map(|n| n.min(1 << 40));
            // A dictionary and a page. Writers look at a page's size only every thousand rows or so.
            let pages = unpacked.min(2 * MIB as u64 + 1024 * (unpacked / group.rows.max(1)));
            // The codec's state, and the decoder's own buffers.
            let codec = if chunk.codec == CompressionCodec::ZSTD { 256 * KIB } else { 100 * KIB };
            let read_ahead = if self.is_remote { packed.min(2 * MIB as u64) } else { 0 };
            let decoded = values.saturating_mul(VALUE_WEIGHT.max(self.fixed_lens[leaf])).min(1 << 44);
            Cost { memory: cost.memory + pages + codec as u64 + read_ahead, bytes: cost.bytes + unpacked.max(decoded) }
        };
        self.columns.iter().map(|column| column.leaves.clone().fold(Cost::default(), add)).collect()
    }

    fn open(&self, file: Arc<Guarded>, request: &DecodeRequest) -> Decoded<(Decoder, Clock)> {
        let group = &self.row_groups[request.part];
        let columns = request.columns.iter().map(|&column| &self.columns[column]);
        let chunks: Vec<&Chunk> = columns.clone().flat_map(|column| &group.chunks[column.leaves.clone()]).collect();
        if let Some(obstacle) = chunks.iter().find_map(|chunk| chunk.obstacle) {
            return Err(Undecodable::Unsupported(obstacle.into()));
        }
        let root = Type::group_type_builder("").with_fields(columns.map(Field::layout).collect::<Decoded<_>>()?);
        let schema = Arc::new(SchemaDescriptor::new(root.build()?.into()));
        let fields: Fields = parquet_to_arrow_schema(&schema, None)?.fields().iter().map(with_views).collect();
        let levels = parquet_to_arrow_field_levels(&schema, ProjectionMask::all(), Some(&fields))?;

        let shared = Arc::new(Shared {
            file: file.prefetch(chunks.iter().map(|chunk| chunk.start..chunk.start + chunk.packed_len).collect()),
            habits: self.habits,
            batch_rows: request.batch_rows as u64,
            batch_bytes: request.batch_bytes,
            page_bytes: request.block_bytes,
            weight: Default::default(),
            refusal: Default::default(),
        });
        let metadata = ParquetMetaData::new(FileMetaData::new(1, 0, None, None, schema, None), Vec::new());
        let selection = Selection { rows: group.rows as usize, chunks, shared: shared.clone(), metadata };
        let mut batches =
            ParquetRecordBatchReader::try_new_with_row_groups(&levels, &selection, request.batch_rows, None)?;
        let decoder = move || match batches.next().transpose() {
            Ok(batch) => Ok(batch.map(|batch| batch.into_parts().1)),
            Err(cause) => Err(lock(&shared.refusal).take().unwrap_or_else(|| cause.into())),
        };
        Ok((Box::new(decoder), Clock { zone: self.zone.clone(), is_java: true, ..Clock::default() }))
    }

    /// A writer gives checksums to all of a file's pages or to none.
    fn has_checksums(&self, file: &Guarded) -> Decoded<bool> {
        let mut chunks = self.row_groups.iter().flat_map(|group| &group.chunks);
        let Some(chunk) = chunks.find(|chunk| chunk.values > 0 && chunk.obstacle.is_none()) else { return Ok(false) };
        let head = file.read_at(chunk.start..chunk.start + chunk.packed_len.min(PageStart::LEN))?;
        Ok(PageStart::parse(&head).has_checksum)
    }
}
