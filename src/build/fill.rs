//! Reads the export into the sorter: every thread decodes, maps and packs until memory is full, then all spill.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::rows::{KeyFilter, REJECTS_TABLE, SortedRows};
use super::{InputStats, Resources, RowSet, open_reader};
use crate::job::Job;
use crate::mapping::{Mapped, Mapping, RecordSink};
use crate::size::Size;
use crate::sort::{Filler, Record, SortSizes, Sorter};
use crate::source::{Batch, Reader, Sampling};
use crate::storage::Storage;
use crate::value::{Column, ColumnType, json};
use crate::{Error, Origin, Progress, Result, Unit, lock};

struct Worker {
    filler: Filler,
    input_stats: InputStats,
}

struct Feed<'a> {
    filler: &'a mut Filler,
    sorter: &'a Sorter,
    max_record: usize,
}

impl RecordSink for Feed<'_> {
    fn is_compact(&self) -> bool {
        true
    }

    fn reserve(&mut self, lens: &[usize]) -> Result<(usize, &mut [u8])> {
        if let Some(&len) = lens.iter().find(|&&len| len > self.max_record) {
            let (row, needed) = (Size(len as u64), Size((len as u64 * 24).next_multiple_of(64 << 20)));
            return Err(Error::setting(
                "--memory",
                format!("a row of {row} is too large for it; give {needed} or more"),
            ));
        }
        self.filler.reserve(self.sorter, lens)
    }
}

struct Shared<'a> {
    job: &'a Job,
    mapping: &'a Mapping<'a>,
    reader: &'a Reader<'a>,
    progress: &'a dyn Progress,
    is_wanted: Option<KeyFilter<'a>>,
    max_record: usize,
    read: AtomicU64,
    rejected: AtomicU64,
    has_ended: AtomicBool,
}

/// Reads and sorts all of a job's rows, for all its tables, on the current thread pool.
pub fn sort_rows<'j>(
    job: &'j Job,
    is_wanted: Option<KeyFilter<'j>>,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<SortedRows<'j>> {
    let new_sorter = |sizes| Sorter::new(sizes, resources.spill_dirs());
    let (sorter, input_stats) = fill(job, 0..job.source.rows(), is_wanted, new_sorter, storage, resources, progress)?;
    Ok(SortedRows { is_wanted, ..SortedRows::new(job, sorter, input_stats, progress)? })
}

/// Reads the row groups and stripes that start within `share` of the export's rows.
pub(crate) fn fill(
    job: &Job,
    share: Range<u64>,
    is_wanted: Option<KeyFilter>,
    new_sorter: impl FnOnce(SortSizes) -> Sorter,
    storage: &Storage,
    resources: &Resources,
    progress: &dyn Progress,
) -> Result<(Sorter, InputStats)> {
    let mapping = Mapping::new(job)?;
    let mut input_stats = InputStats::new(job, &mapping);
    let columns = mapping.columns.iter().copied().chain(input_stats.totals.columns());
    let sampling = Sampling::Share { start: share.start, end: share.end };
    let (reader, sizes) = open_reader(job, columns, sampling, storage, &RowSet::resources_beside(job, resources)?)?;

    let total_rows = share.end - share.start;
    progress.begin("reading", total_rows, Unit::Rows);
    let (read, rejected, has_ended) = Default::default();
    let shared = Shared {
        job,
        mapping: &mapping,
        reader: &reader,
        progress,
        is_wanted,
        max_record: sizes.max_record(),
        read,
        rejected,
        has_ended,
    };
    let new_worker = |_| Worker { filler: Filler::default(), input_stats: input_stats.clone() };
    let workers: Vec<Mutex<Worker>> = (0..rayon::current_num_threads()).map(new_worker).map(Mutex::new).collect();
    let mut sorter = new_sorter(sizes);
    loop {
        let outcomes = rayon::broadcast(|thread| shared.fill(&mut lock(&workers[thread.index()]), &sorter));
        outcomes.into_iter().collect::<Result<()>>()?;
        if shared.has_ended.load(Relaxed) {
            break;
        }
        let read = shared.read.load(Relaxed).max(1);
        let left = total_rows.saturating_sub(read);
        sorter.spill((sorter.record_bytes() as f64 * 1.05 * left as f64 / read as f64) as u64, progress)?;
    }
    rayon::broadcast(|thread| lock(&workers[thread.index()]).filler.flush(&sorter))
        .into_iter()
        .collect::<Result<()>>()?;

    workers.iter().for_each(|worker| input_stats.merge(&lock(worker).input_stats));

    job.source.check_unchanged(storage, progress)?;
    Ok((sorter, InputStats { rejected: shared.rejected.load(Relaxed), ..input_stats }))
}

impl Shared<'_> {
    fn fill(&self, worker: &mut Worker, sorter: &Sorter) -> Result<()> {
        let mut step = || {
            self.progress.check_interrupt()?;
            self.reader.next_batch()?.map(|batch| self.take(&batch, worker, sorter)).transpose()
        };
        while !sorter.is_full() && !self.has_ended.load(Relaxed) {
            let outcome = step();
            if !matches!(outcome, Ok(Some(()))) {
                self.has_ended.store(true, Relaxed);
                return outcome.map(drop);
            }
        }
        Ok(())
    }

    fn take(&self, batch: &Batch, worker: &mut Worker, sorter: &Sorter) -> Result<()> {
        if worker.input_stats.add(batch) > 0 {
            let mut mapped = self.mapping.map(batch);
            // Which index entries count depends on which rows of the whole table lose.
            let thinned = mapped.tables.iter_mut().enumerate().skip(self.job.index_depends_on_dedup().into());
            for (is_wanted, (number, table)) in self.is_wanted.into_iter().cycle().zip(thinned) {
                table.rows.retain(|&row| is_wanted(number, table.keys.bytes(row).unwrap_or_default()));
            }
            self.reject_rows(batch, &mapped, &mut worker.filler, sorter)?;
            self.mapping.pack(
                batch,
                &mapped,
                &mut Feed { filler: &mut worker.filler, sorter, max_record: self.max_record },
            )?;
            let counts = worker.input_stats.records.iter_mut();
            counts.zip(&mapped.tables).for_each(|(count, table)| *count += table.rows.len() as u64);
        }
        self.read.fetch_add(batch.len as u64, Relaxed);
        self.progress.advance(batch.len as u64);
        Ok(())
    }

    /// Bad rows go through the sorter too, which keeps them in the export's order and within the budget.
    fn reject_rows(&self, batch: &Batch, mapped: &Mapped, filler: &mut Filler, sorter: &Sorter) -> Result<()> {
        for (row, problem) in mapped.faults.iter().filter(|(row, _)| batch.is_match(*row)) {
            let origin = Origin { file: batch.file.url.clone(), row: batch.row_in_file(row) + 1 };
            if self.rejected.fetch_add(1, Relaxed) >= self.job.max_rejects {
                let remedy = match self.job.max_rejects {
                    0 => "Fix the export, or set such rows aside with --max-rejects N".into(),
                    budget => format!("That is more bad rows than the {budget} that --max-rejects allows"),
                };
                return Err(Error::BadRow { origin, problem: problem.into(), remedy });
            }
            let line = self.reject_line(batch, row, &origin, problem);
            filler.push(sorter, &Record::encode(&[REJECTS_TABLE], &batch.ordinal(row).to_be_bytes(), &line))?;
        }
        Ok(())
    }

    fn reject_line(&self, batch: &Batch, row: usize, origin: &Origin, problem: &str) -> Vec<u8> {
        const MAX_SHOWN: usize = 64 << 10;
        let (source, zone) = (&self.job.source, self.job.source.zone());
        let mut line =
            serde_json::json!({ "file": origin.file, "row": origin.row, "problem": problem }).to_string().into_bytes();
        line.pop();
        line.extend_from_slice(br#","values":{"#);
        let is_shown = |column: &Column| {
            column.len > 0 && column.is_valid(row) && column.bytes(row).is_none_or(|bytes| bytes.len() <= MAX_SHOWN)
        };
        // A string that is not UTF-8 is shown as Base64, like a binary value.
        let printable = |column: &Column| match column.bytes(row).map(str::from_utf8) {
            Some(Err(_)) => Column { kind: ColumnType::Binary, ..column.clone() },
            _ => column.clone(),
        };
        let shown = source.columns.iter().zip(&batch.columns).filter(|(_, values)| is_shown(values));
        for (i, (column, values)) in shown.enumerate() {
            line.extend((i > 0).then_some(b','));
            line.extend(json::label(&column.name).bytes());
            let _ = json::put_value(&mut line, &printable(values), row, &zone);
        }
        line.extend_from_slice(b"}}\n");
        line
    }
}
