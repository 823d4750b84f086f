//! A table, or a part of it, as Parquet files, which appear by one rename or not at all.

mod columns;
mod key;
mod parquet;
mod plan;
mod rows;
mod types;
mod values;
mod write;

use std::ops::Range;

use hfilegen_base::unknown_name;
use serde::{Deserialize, Serialize};

pub use columns::RowColumns;
pub use plan::{Form, Part, Plan};
pub use types::TypeSources;
pub use write::Counts;
pub(crate) use write::PartWriter;

use self::parquet::ParquetFiles;
use crate::artifact::Draft;
use crate::hbase::Cluster;
use crate::job::{Job, TableName};
use crate::regions::KeyRange;
use crate::storage::{FsPath, NewFile};
use crate::stored::{ReadFrom, ReadOptions, TableReader};
use crate::value::ColumnType;
use crate::{Error, Progress, Result, Unit};

#[derive(Serialize)]
pub enum Origin {
    Table(TableName),
    /// One that exists, and stays. With it comes the table that it must be of, if any.
    Snapshot(String, Option<TableName>),
}

#[derive(Serialize)]
pub struct Request {
    pub origin: Origin,
    pub range: KeyRange,
    pub times: Option<Range<i64>>,
    pub form: Form,
}

impl Request {
    pub(crate) fn open<'c>(&self, cluster: &'c Cluster<'c>, options: &ReadOptions) -> Result<TableReader<'c>> {
        let families = self.form.query().families;
        match &self.origin {
            Origin::Snapshot(snapshot, _) => TableReader::of_snapshot(cluster, snapshot, options),
            Origin::Table(table) => {
                cluster.check_sees_all(table, &families.iter().map(String::as_str).collect::<Vec<_>>())?;
                TableReader::open(cluster, table, &families, options)
            }
        }
    }
}

/// How a job's rows are to become lines.
#[derive(Default)]
pub struct RowOptions {
    /// The position of an index among the job's, whose entries are the rows.
    pub index: Option<usize>,
    /// In place of the job's own.
    pub types: Vec<(String, ColumnType)>,
    /// The key is a column, and no column is read from it.
    pub with_key: bool,
    pub times_are_int96: bool,
    pub max_rejects: u64,
}

impl Form {
    /// A line for each row, with the columns of `job`.
    pub fn of_job(job: &Job, options: &RowOptions, progress: &dyn Progress) -> Result<Self> {
        let table = options.index.map_or(0, |index| index + 1);
        let (mut columns, left_in_key) = RowColumns::of(job, table, options.with_key, options.times_are_int96)?;
        if table == 0 && !options.with_key && !left_in_key.is_empty() {
            progress.warn(&format!(
                "no cell stores {}, and the key cannot be taken apart. The first column has the whole key",
                left_in_key.join(", ")
            ));
        }
        for (name, kind) in &options.types {
            let Some(column) = columns.columns.iter_mut().find(|column| column.name == *name) else {
                let names = columns.columns.iter().map(|column| column.name.as_str());
                return Err(Error::setting("--type", unknown_name("column", name, names)));
            };
            column.kind = kind.as_read();
        }
        Ok(Self::Rows { columns, max_rejects: options.max_rejects })
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Exported {
    pub table: TableName,
    pub read: ReadFrom,
    #[serde(flatten)]
    pub counts: Counts,
    pub files: usize,
    pub bytes: u64,
}

impl Plan {
    /// Also says how many parts to read at once.
    pub(crate) fn of(request: &Request, reader: &TableReader) -> Result<(Self, usize)> {
        let table = reader.table();
        if let Origin::Snapshot(snapshot, Some(expected)) = &request.origin
            && expected.parts() != table.parts()
        {
            return Err(Error::setting(
                "--snapshot",
                format!("`{snapshot}` is of the table {table}, not of {expected}"),
            ));
        }
        // A region server refuses an unknown family itself.
        if let Some(known) = reader.snapshot_families()
            && let Some(family) = request.form.query().families.iter().find(|family| !known.contains(family))
        {
            return Err(Error::setting(table, unknown_name("family", family, known.iter().map(String::as_str))));
        }
        let (regions, width) = reader.regions()?;
        let parts = Part::of_regions(&regions, &request.range);
        Ok((Self { form: request.form.clone(), times: request.times.clone(), parts }, width))
    }

    /// Completes the directory into which all parts have been written. Gives the number of Parquet files and their bytes.
    pub fn finish(&self, dir: &FsPath, counts: &Counts, progress: &dyn Progress) -> Result<(usize, u64)> {
        if counts.rows == 0 {
            // Spark takes a directory's schema from a file.
            let close = |path: FsPath, file: Box<dyn NewFile>| file.close().map_err(path.failed("write"));
            ParquetFiles::new(write::part_name(dir, 0), &self.form.fields(), 0, &close)?.write_empty()?;
        }
        if counts.unmapped_cells > 0 {
            let cells = counts.unmapped_cells;
            progress.warn(&format!("values that the job has no column for were left out: {cells}. --cells has them"));
        }
        if counts.repeated_times > 0 {
            progress.warn(&format!(
                "times that occur twice as the clocks go back were taken as the earlier instant: {}",
                counts.repeated_times
            ));
        }
        let files: Vec<_> = dir.list()?.into_iter().filter(|entry| entry.name.ends_with(".parquet")).collect();
        Ok((files.len(), files.iter().map(|file| file.len).sum()))
    }
}

/// Writes the files into the directory `out`, which must not exist or be empty.
/// Writing takes as much memory again as `options` gives to reading.
pub fn export(
    cluster: &Cluster,
    request: &Request,
    out: &FsPath,
    options: &ReadOptions,
    progress: &dyn Progress,
) -> Result<Exported> {
    Draft::check_vacant(out)?;
    let (reader, memory) = (request.open(cluster, options)?, options.memory);
    let (plan, threads) = Plan::of(request, &reader)?;
    let draft = Draft::temporary(out)?;
    progress.begin("exporting", 0, Unit::Rows);
    let counts =
        PartWriter { plan: &plan, reader: &reader, dir: &draft.dir, threads, memory, progress }.write(&plan.parts)?;
    let (files, bytes) = plan.finish(&draft.dir, &counts, progress)?;
    progress.check_interrupt()?;
    draft.dir.sync_dir()?;
    draft.rename()?;
    Ok(Exported { table: reader.table().clone(), read: reader.source(), counts, files, bytes })
}
