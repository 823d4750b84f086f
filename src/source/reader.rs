//! Hands out an export's rows, a batch at a time, to any number of threads.
//!
//! Threads share the open row groups and stripes, and hold one only while it decodes a batch.
//! So a single large file keeps all of them busy, and few decoders need memory.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use arrow_array::{Array, ArrayRef, UInt32Array};

use super::convert::{Converter, Form};
use super::filter::Filter;
use super::footer::Footer;
use super::guard::Decoded;
use super::part::{Allowance, OpenFile, OpenPart};
use super::schema::{column_names, identity};
use super::times::Clock;
use super::{Dataset, DatasetFile};
use crate::resources::Resources;

use crate::sort::SortSizes;
use crate::storage::Storage;
use crate::value::{Column, ColumnType, RowFaults, Zone};
use crate::{Error, Progress, Result, lock};

pub(crate) const SAMPLE_STARTS: usize = 8;

pub(crate) struct Batch<'e> {
    pub file: &'e DatasetFile,
    /// How many rows of the export come before the file.
    pub file_start: u64,
    /// The position of its first row in the file.
    pub first_row: u64,
    pub len: usize,
    /// In the export's order; empty for those that were not asked for.
    pub columns: Vec<Column>,
    /// Whether each row passes the predicate, if there is one.
    pub matches: Option<Vec<bool>>,
    pub faults: RowFaults,
    /// In a sample, each row's distance from `first_row`.
    pub picks: Option<Vec<u32>>,
}

impl Batch<'_> {
    pub fn row_in_file(&self, row: usize) -> u64 {
        self.first_row + self.picks.as_ref().map_or(row as u64, |picks| picks[row].into())
    }

    /// The row's position in the whole export.
    pub fn ordinal(&self, row: usize) -> u64 {
        self.file_start + self.row_in_file(row)
    }

    pub fn is_match(&self, row: usize) -> bool {
        self.matches.as_ref().is_none_or(|matches| matches[row])
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sampling {
    All,
    /// The row groups and stripes whose first row is from `start` up to `end` in the export.
    Share {
        start: u64,
        end: u64,
    },
    /// About one row in so many, from everywhere. All is decoded, so ask for few columns.
    OneIn(u64),
    /// The first `rows` of the row groups and stripes that hold these rows of the export.
    Heads {
        starts: [u64; SAMPLE_STARTS],
        rows: u64,
    },
}

enum ReadTask {
    File(usize),
    Part { file: Arc<OpenFile>, part: usize, first_row: u64 },
    Decode(OpenPart),
}

struct Queue {
    unopened: VecDeque<ReadTask>,
    idle: Vec<OpenPart>,
    /// Idle parts, and tasks that a thread holds.
    active: usize,
}

pub(crate) struct Reader<'e> {
    export: &'e Dataset,
    storage: &'e Storage,
    filter: Option<Filter>,
    zone: Zone,
    wanted: Vec<usize>,
    sampling: Sampling,
    file_starts: Vec<u64>,
    max_active: usize,
    allowance: Allowance,
    queue: Mutex<Queue>,
    changed: Condvar,
}

impl<'e> Reader<'e> {
    /// Reads the `columns` of the export, and those that its predicate needs.
    pub fn new(export: &'e Dataset, storage: &'e Storage, columns: &[usize], sampling: Sampling) -> Result<Self> {
        // With no file, no column is known.
        let filter = if export.files.is_empty() { None } else { Filter::for_rows(export)? };
        let mut wanted = [columns, filter.as_ref().map_or(&[], |filter| &filter.columns)].concat();
        wanted.sort_unstable();
        wanted.dedup();
        let starts = export.files.iter().scan(0, |rows, file| Some(std::mem::replace(rows, *rows + file.rows)));
        Ok(Self {
            file_starts: starts.collect(),
            queue: Mutex::new(Queue {
                unopened: (0..export.files.len()).map(ReadTask::File).collect(),
                idle: Vec::new(),
                active: 0,
            }),
            zone: export.zone(),
            max_active: 1,
            allowance: Allowance::new(1 << 30, 1),
            changed: Condvar::new(),

            export,
            storage,
            filter,
            wanted,
            sampling,
        })
    }

    /// Keeps the decoders within their share of the memory, and gives what is left for sorting.
    pub fn fit(&mut self, resources: &Resources) -> Result<SortSizes> {
        let per_part = self.wanted.iter().map(|&column| self.export.columns[column].decode_memory as usize).sum();
        let (parts, sizes) = resources.split_memory(per_part)?;
        self.max_active = parts;
        self.allowance = Allowance::new(resources.memory, parts);
        Ok(sizes)
    }

    /// `None` once all rows have been handed out.
    pub fn next_batch(&self) -> Result<Option<Batch<'e>>> {
        while let Some(task) = self.take_task() {
            // Ends the task on every path, a panic too, or the other threads would wait for ever.
            let mut guard = TaskGuard { reader: self, unfinished: None };
            let mut part = match task {
                ReadTask::File(number) => {
                    let parts = self.open_file(number)?;
                    let mut queue = lock(&self.queue);
                    parts.into_iter().rev().for_each(|part| queue.unopened.push_front(part));
                    continue;
                }
                ReadTask::Part { file, part, first_row } => self.open_part(file, part, first_row),
                ReadTask::Decode(part) => part,
            };
            let (file, first_row) = (part.file.clone(), part.next_row);
            if let Some(arrays) = file.file.decode(|| part.next())? {
                let clock = part.clock.clone();
                guard.unfinished = Some(part);
                drop(guard);
                return file.file.decode(|| self.to_batch(&file, &clock, first_row, arrays)).map(Some);
            }
        }
        Ok(None)
    }

    /// Visits the batches on all threads of the current pool, until they end or `visit` says false.
    pub fn for_each(&self, progress: &dyn Progress, visit: impl Fn(&Batch) -> Result<bool> + Sync) -> Result<()> {
        let has_ended = AtomicBool::new(false);
        let outcomes = rayon::broadcast(|_| {
            let mut outcome = Ok(true);
            while matches!(outcome, Ok(true)) && !has_ended.load(Relaxed) {
                outcome = progress
                    .check_interrupt()
                    .and_then(|()| self.next_batch()?.map_or(Ok(false), |batch| visit(&batch)));
            }
            has_ended.store(true, Relaxed);
            outcome.map(drop)
        });
        outcomes.into_iter().collect()
    }

    fn take_task(&self) -> Option<ReadTask> {
        let mut queue = lock(&self.queue);
        loop {
            if let Some(part) = queue.idle.pop() {
                return Some(ReadTask::Decode(part));
            }
            if queue.active < self.max_active
                && let Some(task) = queue.unopened.pop_front()
            {
                queue.active += 1;
                return Some(task);
            }
            if queue.active == 0 {
                return None;
            }
            queue = self.changed.wait(queue).unwrap_or_else(PoisonError::into_inner);
        }
    }

    /// Whether any of these rows of the export are wanted.
    fn is_sampled(&self, first: u64, rows: u64) -> bool {
        match self.sampling {
            Sampling::All | Sampling::OneIn(_) => true,
            Sampling::Share { start, end } => first < end && start < first + rows,
            Sampling::Heads { starts, .. } => starts.iter().any(|start| (first..first + rows).contains(start)),
        }
    }

    fn open_file(&self, number: usize) -> Result<Vec<ReadTask>> {
        let listed = &self.export.files[number];
        if !self.is_sampled(self.file_starts[number], listed.rows) {
            return Ok(Vec::new());
        }
        let (file, mut footer) = Footer::read(self.storage.path(&listed.url)?)?;
        let names = column_names(&footer, &self.export.options).ok();
        let is_same = identity(&footer, "")[..16] == listed.identity[..16];
        let Some(names) = names.filter(|_| is_same) else {
            return Err(Error::export(
                &listed.url,
                "it has changed since the job started. Run again once nothing writes there",
            ));
        };
        for (name, (_, stored)) in names.iter().zip(&mut footer.columns) {
            let is_text = matches!(stored.kind, ColumnType::String | ColumnType::Binary);
            if is_text && self.export.options.types.get(name) == Some(&ColumnType::Char) {
                stored.form = Form::Padded;
            }
        }
        let by_name: HashMap<&String, usize> = names.iter().zip(0..).collect();
        // As in Hive, the directory's value counts where a file has the column too.
        let position = |name: &String| by_name.get(name).copied().filter(|_| !listed.partition.contains_key(name));
        let positions: Vec<Option<usize>> = self.export.columns.iter().map(|column| position(&column.name)).collect();
        let mut decoded: Vec<usize> = self.wanted.iter().filter_map(|&column| positions[column]).collect();
        decoded.sort_unstable();

        let stated_zone = self.export.options.time_zone.clone();
        let file = Arc::new(OpenFile { number, file, footer, positions, decoded, stated_zone });
        let (mut tasks, mut first_row) = (Vec::new(), 0);
        for (part, &rows) in file.footer.part_rows.iter().enumerate() {
            let deciding_rows = if matches!(self.sampling, Sampling::Share { .. }) { 1 } else { rows };
            if rows > 0 && self.is_sampled(self.file_starts[number] + first_row, deciding_rows) {
                tasks.push(ReadTask::Part { file: file.clone(), part, first_row });
            }
            first_row += rows;
        }
        Ok(tasks)
    }

    fn open_part(&self, file: Arc<OpenFile>, part: usize, first_row: u64) -> OpenPart {
        let stop_row = match self.sampling {
            // The first rows may all fail the predicate, but the one at the place does not.
            Sampling::Heads { starts, rows: wanted } if self.filter.is_some() => {
                let in_file = starts.iter().filter_map(|start| start.checked_sub(self.file_starts[file.number]));
                in_file.filter(|row| *row >= first_row).min().unwrap_or(first_row) + wanted
            }
            Sampling::Heads { rows: wanted, .. } => first_row + wanted,
            _ => u64::MAX,
        };
        OpenPart::new(file, part, first_row, stop_row, self.allowance)
    }

    fn to_batch(
        &self,
        open: &OpenFile,
        clock: &Clock,
        first_row: u64,
        mut arrays: Vec<ArrayRef>,
    ) -> Decoded<Batch<'e>> {
        let (file, file_start) = (&self.export.files[open.number], self.file_starts[open.number]);
        let mut picks = None;
        if let Sampling::OneIn(step @ 2..) = self.sampling {
            // One row at random from each stretch of `step`, so that no period in the data can mislead.
            let (start, end) = (file_start + first_row, file_start + first_row + arrays[0].len() as u64);
            let chosen =
                (start / step..=end / step).map(|i| i * step + xxhash_rust::xxh3::xxh3_64(&i.to_le_bytes()) % step);
            let rows: Vec<u32> =
                chosen.filter(|row| (start..end).contains(row)).map(|row| (row - start) as u32).collect();
            arrays = arrow_select::take::take_arrays(&arrays, &UInt32Array::from(rows.clone()), None)?;
            picks = Some(rows);
        }

        let len = arrays[0].len();
        let converter = Converter { clock, job_zone: &self.zone, job_calendar: self.export.options.calendar };
        let mut columns = vec![Column::all_null(ColumnType::Void, 0); self.export.columns.len()];
        let mut faults = RowFaults::default();
        let mut undecided = Vec::new();
        for &at in &self.wanted {
            let (column, mut own_faults) = (&self.export.columns[at], RowFaults::default());
            columns[at] = match open.positions[at].and_then(|position| open.decoded.binary_search(&position).ok()) {
                Some(i) => converter.convert(
                    &arrays[i],
                    &open.footer.columns[open.decoded[i]].1,
                    column.kind,
                    &mut own_faults,
                )?,
                None => (file.partition.get(&column.name).and_then(Option::as_deref))
                    .and_then(|text| Column::parse(column.kind, len, text, &self.zone))
                    .unwrap_or_else(|| Column::all_null(column.kind, len)),
            };
            for (row, problem) in own_faults.iter() {
                faults.add(row, format_args!("the column `{}` {problem}", column.name));
                undecided.extend(self.filter.iter().filter(|filter| filter.columns.contains(&at)).map(|_| row));
            }
        }
        let mut matches = self.filter.as_ref().map(|filter| filter.matches(&columns, len, &mut faults));
        // A value that cannot be trusted must not get its row filtered out unseen.
        matches.iter_mut().for_each(|matches| undecided.iter().for_each(|&row| matches[row] = true));
        Ok(Batch { file, file_start, first_row, len, columns, matches, faults, picks })
    }
}

struct TaskGuard<'r, 'e> {
    reader: &'r Reader<'e>,
    unfinished: Option<OpenPart>,
}

impl Drop for TaskGuard<'_, '_> {
    fn drop(&mut self) {
        let mut queue = lock(&self.reader.queue);
        match self.unfinished.take() {
            Some(part) => queue.idle.push(part),
            None => queue.active -= 1,
        }
        self.reader.changed.notify_all();
    }
}
