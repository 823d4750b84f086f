//! Writes the files of some key ranges into a directory, and counts. It neither plans nor publishes.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use serde::{Deserialize, Serialize};

use super::parquet::{Closer, ParquetFiles, put_bytes};
use super::plan::{Form, Part, Plan};
use super::rows::{Rejects, add_rows};
use crate::hbase::{Query, REPLY_BYTES, StoredRow};
use crate::size::MIB;
use crate::storage::{FsPath, NewFile};
use crate::stored::TableReader;
use crate::{Progress, Result, in_parallel, join, lock};

/// With less, row groups get too small to be read well.
const MIN_MEMORY_PER_PART: usize = 8 * MIB;
const ROWS_A_CALL: usize = 10_000;
/// So many stay in the processor's cache until they are written.
const ROWS_FROM_FILES: usize = 200;
/// HDFS takes half a second to close a file, in which the next region is read.
const MAX_FILES_CLOSING: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// Those that were written.
    pub rows: u64,
    pub cells: u64,
    /// Rows that were set aside, for a value that is not of its column's type.
    pub rejected: u64,
    /// Cells, and members of JSON cells, for which the job has no column.
    pub unmapped_cells: u64,
    /// Instants whose text fits two, because the clocks went back. The earlier one was written.
    pub repeated_times: u64,
}

impl std::iter::Sum for Counts {
    fn sum<I: Iterator<Item = Self>>(counts: I) -> Self {
        counts.fold(Self::default(), |a, b| Self {
            rows: a.rows + b.rows,
            cells: a.cells + b.cells,
            rejected: a.rejected + b.rejected,
            unmapped_cells: a.unmapped_cells + b.unmapped_cells,
            repeated_times: a.repeated_times + b.repeated_times,
        })
    }
}

pub(crate) struct PartWriter<'a> {
    pub plan: &'a Plan,
    pub reader: &'a TableReader<'a>,
    pub dir: &'a FsPath,
    /// How many parts to write at once, at most.
    pub threads: usize,
    /// For all of them together, beside what the reader takes.
    pub memory: usize,
    pub progress: &'a dyn Progress,
}

impl PartWriter<'_> {
    /// The files are durable when it returns. Calls with other parts of the plan may share the directory.
    pub fn write(&self, parts: &[Part]) -> Result<Counts> {
        let first = parts.iter().map(|part| part.number).min().unwrap_or(0);
        let rejects = Rejects::new(&self.dir.join(&format!("_rejects-{first:05}.jsonl")), self.reader.table())?;
        let threads = self.threads.min(parts.len()).min(self.memory / MIN_MEMORY_PER_PART).max(1);
        let (has_failed, memory) = (AtomicBool::new(false), self.memory / threads);
        let counts = thread::scope(|scope| {
            let closing = Mutex::new(VecDeque::new());
            let close = |path: FsPath, file: Box<dyn NewFile>| {
                let mut closing = lock(&closing);
                closing.push_back(scope.spawn(move || file.close_uncached().map_err(path.failed("write"))));
                let is_full = closing.len() > MAX_FILES_CLOSING;
                closing.pop_front_if(|_| is_full).map_or(Ok(()), join)
            };
            let counts = in_parallel(parts, threads, |part| {
                let written = self.write_part(part, memory, &rejects, &close, &has_failed);
                written.inspect_err(|_| has_failed.store(true, Relaxed))
            });
            let closed = lock(&closing).drain(..).try_for_each(join);
            counts.and_then(|counts| closed.map(|()| counts))
        })?;
        rejects.close()?;
        Ok(counts.into_iter().sum())
    }

    fn write_part(
        &self,
        part: &Part,
        memory: usize,
        rejects: &Rejects,
        close: Closer,
        has_failed: &AtomicBool,
    ) -> Result<Counts> {
        let Plan { form, times, .. } = self.plan;
        let mut files = ParquetFiles::new(part_name(self.dir, part.number), &form.fields(), memory, close)?;
        let whole_rows = Query { reply_bytes: Some(REPLY_BYTES.min(memory / 16)), ..form.query() };
        let query = Query { times: times.clone(), ..whole_rows.clone() };
        // In a line for a row, a cell from outside the time range would pass for NULL, so those rows are read again whole.
        let rereader = (times.is_some() && matches!(form, Form::Rows { .. })).then(|| self.reader.rows());
        let (stored, mut rest, mut counts) = (self.reader.rows(), Some(part.range.clone()), Counts::default());
        while rest.is_some() && !has_failed.load(Relaxed) {
            self.progress.check_interrupt()?;
            let limit = if stored.gets_are_cheapest() && rereader.is_none() { ROWS_FROM_FILES } else { ROWS_A_CALL };
            let mut rows = stored.scan(&mut rest, &query, limit)?;
            if let Some(rereader) = &rereader {
                let keys: Vec<&[u8]> = rows.iter().map(StoredRow::key).collect();
                rows = rereader.get(&keys, &whole_rows)?.into_iter().flatten().collect();
            }
            match form {
                Form::Cells { .. } => add_cells(&rows, &mut files, &mut counts)?,
                Form::Rows { columns, max_rejects } => {
                    add_rows(&rows, columns, &mut files, &mut counts, |row, fault| {
                        rejects.add(row, fault, *max_rejects)
                    })?;
                }
            }
            self.progress.advance(rows.len() as u64);
        }
        files.finish().map(|()| counts)
    }
}

pub(super) fn part_name(dir: &FsPath, number: usize) -> FsPath {
    dir.join(&format!("part-{number:05}"))
}

fn add_cells(rows: &[StoredRow], files: &mut ParquetFiles, counts: &mut Counts) -> Result<()> {
    for row in rows {
        let [keys, families, qualifiers, timestamps, values] = &mut files.columns[..] else {
            unreachable!("a line for a cell has five columns")
        };
        let (key, mut cells, mut bytes) = (row.key(), 0, 0);
        for cell in row.cells() {
            families.push_known(cell.key.family);
            qualifiers.push_known(cell.key.qualifier);
            timestamps.push_known(&cell.key.timestamp.to_le_bytes());
            put_bytes(values.next_value(), cell.value);
            (cells, bytes) = (cells + 1, bytes + cell.key.qualifier.len() + cell.value.len());
        }
        keys.push_next_key(key, cells);
        (counts.rows, counts.cells) = (counts.rows + 1, counts.cells + u64::from(cells));
        files.end_row(cells, key.len() + bytes)?;
    }
    Ok(())
}
