//! Lines into Parquet files, within a memory budget. Pages, row groups and files end only between HBase rows.

mod column;

use std::io::{self, BufWriter};
use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};

use self::column::Snappy;
pub use self::column::{ColumnWriter, put_bytes};
use crate::size::{GIB, KIB, MIB};
use crate::storage::{FsPath, NewFile};
use crate::value::ColumnType;
use crate::{Error, Result};

const PAGE_LINES: u32 = 20_000;
const PAGE_BYTES_A_COLUMN: usize = 128 * KIB;
const MAX_ROW_GROUP_BYTES: usize = 64 * MIB;
const MAX_FILE_BYTES: usize = GIB;
/// What the footer holds in memory for each column of each row group.
const CHUNK_METADATA_BYTES: usize = KIB;

/// The bytes of a decimal: as Hive writes it, and the only form that it reads.
pub fn decimal_len(precision: u8) -> usize {
    (10_u128.pow(precision.into()).ilog2() as usize + 1) / 8 + 1
}

#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub name: &'a str,
    pub kind: ColumnType,
    pub is_nullable: bool,
    pub times_are_int96: bool,
}

impl Field<'_> {
    fn to_parquet(self) -> parquet::errors::Result<TypePtr> {
        use ColumnType::*;
        let (physical, logical) = match self.kind {
            Boolean => (Physical::BOOLEAN, None),
            TinyInt => (Physical::INT32, Some(LogicalType::integer(8, true))),
            SmallInt => (Physical::INT32, Some(LogicalType::integer(16, true))),
            Int => (Physical::INT32, None),
            BigInt => (Physical::INT64, None),
            Float => (Physical::FLOAT, None),
            Double => (Physical::DOUBLE, None),
            Decimal { precision, scale } => {
                (Physical::FIXED_LEN_BYTE_ARRAY, Some(LogicalType::decimal(scale.into(), precision.into())))
            }
            Date => (Physical::INT32, Some(LogicalType::Date)),
            Timestamp | Instant if self.times_are_int96 => (Physical::INT96, None),
            Timestamp | Instant => {
                (Physical::INT64, Some(LogicalType::timestamp(self.kind == Instant, TimeUnit::MICROS)))
            }
            Binary => (Physical::BYTE_ARRAY, None),
            String | Char | Json | Void | Unsupported => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let repetition = if self.is_nullable { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let mut builder =
            Type::primitive_type_builder(self.name, physical).with_repetition(repetition).with_logical_type(logical);
        if let Decimal { precision, scale } = self.kind {
            builder = builder.with_length(decimal_len(precision) as i32);
            builder = builder.with_precision(precision.into()).with_scale(scale.into());
        }
        builder.build().map(Arc::new)
    }
}

type FileWriter = SerializedFileWriter<BufWriter<Box<dyn NewFile>>>;

/// Takes a file whose bytes have all been written.
pub type Closer<'a> = &'a (dyn Fn(FsPath, Box<dyn NewFile>) -> Result<()> + Sync);

/// The files `NAME-000.parquet`, `NAME-001.parquet` and so on. With no lines there are none.
pub struct ParquetFiles<'a> {
    pub columns: Vec<ColumnWriter>,
    /// So far in the current page.
    pub page_lines: u32,
    page_bytes: usize,
    group_lines: u64,
    memory: usize,
    snappy: Snappy,
    schema: TypePtr,
    name: FsPath,
    open: Option<FileWriter>,
    close: Closer<'a>,
    /// How many have ended.
    files: u64,
}

impl<'a> ParquetFiles<'a> {
    pub fn new(name: FsPath, fields: &[Field], memory: usize, close: Closer<'a>) -> Result<Self> {
        let fields = fields.iter().map(|field| field.to_parquet()).collect::<Result<_, _>>();
        let schema = fields.and_then(|fields| Type::group_type_builder("schema").with_fields(fields).build());
        let schema = Arc::new(schema.map_err(|cause| Error::setting("the columns", cause))?);
        let columns = SchemaDescriptor::new(schema.clone()).columns().iter().cloned().map(ColumnWriter::new).collect();
        let (page_lines, page_bytes, group_lines, open, files) = Default::default();
        let snappy = Snappy::new();
        Ok(Self { columns, page_lines, page_bytes, group_lines, memory, snappy, schema, name, open, close, files })
    }

    fn path(&self) -> FsPath {
        self.name.beside(&format!("{}-{:03}.parquet", self.name.name(), self.files))
    }

    /// Gives an I/O error its kind back, by which a full disk is known.
    fn failed(&self, cause: ParquetError) -> Error {
        let cause = match cause {
            ParquetError::External(cause) => cause.downcast().map_or_else(io::Error::other, |cause| *cause),
            other => io::Error::other(other),
        };
        self.path().failed("write")(cause)
    }

    /// Each column has been given so many more lines, with about so many bytes in all.
    #[inline]
    pub fn end_row(&mut self, lines: u32, bytes: usize) -> Result<()> {
        self.page_lines += lines;
        self.page_bytes += bytes;
        let limit = (self.columns.len() * PAGE_BYTES_A_COLUMN).min(self.memory / 16);
        if self.page_lines < PAGE_LINES && self.page_bytes < limit {
            return Ok(());
        }
        self.end_page()?;
        // A buffer may be twice the size of what it holds, and a chunk is copied on its way out.
        if self.columns.iter().map(ColumnWriter::held_bytes).sum::<usize>() >= MAX_ROW_GROUP_BYTES.min(self.memory / 4)
        {
            self.end_row_group()?;
        }
        Ok(())
    }

    fn end_page(&mut self) -> Result<()> {
        let lines = std::mem::take(&mut self.page_lines);
        (self.page_bytes, self.group_lines) = (0, self.group_lines + u64::from(lines));
        let ended = self.columns.iter_mut().try_for_each(|column| column.end_page(lines, &mut self.snappy));
        ended.map_err(|cause| self.failed(cause))
    }

    fn create(&self) -> Result<FileWriter> {
        let created_by = concat!("hfilegen version ", env!("CARGO_PKG_VERSION"), " (build release)");
        let properties = WriterProperties::builder().set_created_by(created_by.into()).build();
        let file = BufWriter::with_capacity(256 * KIB, self.path().create()?);
        SerializedFileWriter::new(file, self.schema.clone(), properties.into()).map_err(|cause| self.failed(cause))
    }

    fn end_row_group(&mut self) -> Result<()> {
        let mut file = self.open.take().map_or_else(|| self.create(), Ok)?;
        let lines = std::mem::take(&mut self.group_lines);
        let written = file.next_row_group().and_then(|mut group| {
            for column in &mut self.columns {
                let (chunk, closed) = column.end_chunk(lines, &mut self.snappy)?;
                group.append_column(&chunk, closed)?;
            }
            group.close()
        });
        written.map_err(|cause| self.failed(cause))?;
        let footer_bytes = file.flushed_row_groups().len() * self.columns.len() * CHUNK_METADATA_BYTES;
        if file.bytes_written() >= MAX_FILE_BYTES || footer_bytes >= self.memory / 8 {
            return self.end_file(file);
        }
        self.open = Some(file);
        Ok(())
    }

    fn end_file(&mut self, file: FileWriter) -> Result<()> {
        let path = self.path();
        let out = file.into_inner().map_err(|cause| self.failed(cause))?;
        let out = out.into_inner().map_err(|unflushed| path.failed("write")(unflushed.into_error()))?;
        self.files += 1;
        (self.close)(path, out)
    }

    /// Writes what is left.
    pub fn finish(&mut self) -> Result<()> {
        if self.page_lines > 0 {
            self.end_page()?;
        }
        if self.group_lines > 0 {
            self.end_row_group()?;
        }
        self.open.take().map_or(Ok(()), |file| self.end_file(file))
    }

    /// A file of the schema alone.
    pub fn write_empty(&mut self) -> Result<()> {
        self.end_file(self.create()?)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_decimal_takes_as_many_bytes_as_hive_gives_it() {
        assert_eq!([1, 2, 3, 4, 5, 9, 10, 18, 19, 38].map(super::decimal_len), [1, 1, 2, 2, 3, 4, 5, 8, 9, 16]);
    }
}
