//! A stream of rows into one file for each region and family.
//!
//! The pool makes blocks, a thread of the range writer appends them to files, and others close those,
//! so that no encoding waits for a disk or for HDFS.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::mpsc;
use std::thread::{self, Scope, ScopedJoinHandle};

use hfile_format::{FileAssembler, FileSummary};

use super::blocks::{BlockMaker, RegionBlock};
use crate::artifact::{FamilyManifest, FileManifest, HashingWriter};
use crate::job::{Job, Table};
use crate::regions::region_of;
use crate::row::{FamilyLayout, Row, RowStream};
use crate::storage::FsPath;
use crate::{Error, EscapedBytes, Progress, Result, join};

/// HDFS takes half a second to close a file, nearly all of it waiting. Range writers share these, down to four.
const CLOSING_AT_ONCE: usize = 16;

pub struct TableFiles {
    pub families: Vec<FamilyManifest>,
    pub rows_per_region: Vec<u64>,
}

/// Writes the rows of one of a job's tables under `dir`, on the current thread pool.
/// So many `range_writers` are at work in all, and share the memory and the open files.
pub fn write_table(
    job: &Job,
    table: usize,
    rows: &mut dyn RowStream,
    dir: &FsPath,
    range_writers: usize,
    progress: &dyn Progress,
) -> Result<TableFiles> {
    let (layouts, table) = (FamilyLayout::of_table(job, table), &job.tables[table]);
    let options: Vec<_> =
        table.families.iter().map(|family| family.settings.writer_options(job.files_created_at())).collect();
    let makers: Vec<BlockMaker> = layouts
        .into_iter()
        .zip(&options)
        .map(|(layout, options)| BlockMaker::new(layout, *options, range_writers))
        .collect();
    let mut rows_per_region = vec![0; table.splits.len() + 1];
    let unwritable = |cause| Error::hfile(dir, cause);

    thread::scope(|scope| {
        let (sender, receiver) = mpsc::sync_channel::<(usize, Vec<RegionBlock>)>(1);
        let appender = scope.spawn(move || {
            let open = table.families.iter().map(|_| None).collect();
            let families =
                table.families.iter().map(|family| FamilyManifest { name: family.name.clone(), files: Vec::new() });
            let (closing, max_closing) = (VecDeque::new(), (CLOSING_AT_ONCE / range_writers).max(4));
            let mut files = Files { scope, table, dir, options, open, closing, max_closing, done: families.collect() };
            receiver.into_iter().try_for_each(|(family, blocks)| {
                blocks.into_iter().try_for_each(|block| files.append(family, block))
            })?;
            files.finish()
        });
        let mut encode = || {
            // If a send fails, the appender has stopped, and has the error.
            let mut is_wanted = true;
            while is_wanted && let Some(batch) = rows.next_batch()? {
                let regions = divide_by_region(&batch, &table.splits);
                regions.iter().for_each(|(region, range)| rows_per_region[*region] += range.len() as u64);
                for (family, maker) in makers.iter().enumerate() {
                    let emit = |blocks| {
                        is_wanted = sender.send((family, blocks)).is_ok() && !progress.is_interrupted();
                        is_wanted
                    };
                    maker.add(&batch, &regions, emit).map_err(unwritable)?;
                }
            }
            for (family, maker) in makers.iter().enumerate() {
                let _ = sender.send((family, maker.finish().map_err(unwritable)?));
            }
            progress.check_interrupt()
        };
        let encoded = encode();
        drop(sender);
        let families = join(appender);
        encoded.and(families).map(|families| TableFiles { families, rows_per_region })
    })
}

fn divide_by_region(rows: &[Row], splits: &[EscapedBytes]) -> Vec<(usize, Range<usize>)> {
    let (mut regions, mut start) = (Vec::new(), 0);
    while let Some(first) = rows.get(start) {
        let region = region_of(splits, first.key);
        let end = splits.get(region).map_or(rows.len(), |next| rows.partition_point(|row| *row.key < **next));
        regions.push((region, start..end));
        start = end;
    }
    regions
}

struct OpenHFile {
    path: FsPath,
    region: usize,
    assembler: FileAssembler<HashingWriter>,
}

struct Files<'scope, 'env> {
    scope: &'scope Scope<'scope, 'env>,
    table: &'env Table,
    dir: &'env FsPath,
    /// These three have an item for each family.
    options: Vec<hfile_format::WriterOptions>,
    open: Vec<Option<OpenHFile>>,
    done: Vec<FamilyManifest>,
    closing: VecDeque<(usize, ScopedJoinHandle<'scope, Result<FileManifest>>)>,
    max_closing: usize,
}

fn write_error(path: &FsPath, cause: hfile_format::Error) -> Error {
    match cause {
        hfile_format::Error::Io(cause) => path.failed("write")(cause),
        other => Error::hfile(path, other),
    }
}

impl Files<'_, '_> {
    fn append(&mut self, family: usize, (region, block): RegionBlock) -> Result<()> {
        let has_ended = |file: &mut OpenHFile| {
            let starts_row = file.assembler.last_key().is_some_and(|last| last.row != block.first_key().row);
            file.region != region || (starts_row && file.assembler.written() >= self.table.max_file_size)
        };
        if let Some(file) = self.open[family].take_if(has_ended) {
            self.close(family, file)?;
        }
        let file = match &mut self.open[family] {
            Some(file) => file,
            vacant => {
                let dir = self.dir.join(&self.table.families[family].name);
                dir.create_dir()?;
                // Unique, since other key ranges may be writing into this directory too.
                let path = dir.join(&format!("_writing-{:016x}", fastrand::u64(..)));
                let assembler = FileAssembler::new(HashingWriter::create(&path)?, self.options[family]);
                vacant.insert(OpenHFile {
                    assembler: assembler.map_err(|cause| write_error(&path, cause))?,
                    path,
                    region,
                })
            }
        };
        file.assembler.append(block).map_err(|cause| write_error(&file.path, cause))
    }

    fn close(&mut self, family: usize, OpenHFile { path, assembler, .. }: OpenHFile) -> Result<()> {
        self.await_closing(self.max_closing - 1)?;
        let dir = self.dir.join(&self.table.families[family].name);
        let close = move || {
            let (out, FileSummary { cells, bytes, first_row, last_row }) =
                assembler.finish().map_err(|cause| write_error(&path, cause))?;
            let name = out.close(&path)?;
            path.rename_to(&dir.join(&name))?;
            Ok(FileManifest {
                name,
                bytes,
                cells,
                first_row: EscapedBytes(first_row),
                last_row: EscapedBytes(last_row),
            })
        };
        self.closing.push_back((family, self.scope.spawn(close)));
        Ok(())
    }

    fn await_closing(&mut self, at_most: usize) -> Result<()> {
        while self.closing.len() > at_most
            && let Some((family, closing)) = self.closing.pop_front()
        {
            self.done[family].files.push(join(closing)?);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<FamilyManifest>> {
        for family in 0..self.open.len() {
            self.open[family].take().map_or(Ok(()), |file| self.close(family, file))?;
        }
        self.await_closing(0)?;
        for family in self.done.iter().filter(|family| !family.files.is_empty()) {
            self.dir.join(&family.name).sync_dir()?;
            self.dir.sync_dir()?;
        }
        Ok(self.done)
    }
}
