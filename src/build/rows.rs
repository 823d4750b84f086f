//! The sorted, duplicate-free rows of one table in one key range.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::sync::OnceLock;

use rayon::prelude::*;

use super::{InputStats, RowSet};
use crate::artifact::RowCounts;
use crate::job::{CellValue, Job, OnDuplicate, Role, Timestamp};
use crate::mapping::{Mapping, RecordLayout};
use crate::regions::KeyRange;
use crate::row::{Row, RowDigest, RowStream};
use crate::sort::{Merge, Record, SortStats, Sorted, Sorter};
use crate::storage::FsPath;
use crate::{Error, EscapedBytes, Progress, Result, Silent};

/// The table number of the records that hold bad rows.
pub(crate) const REJECTS_TABLE: u8 = u8::MAX;

/// Says from a table's number and a key whether that row is needed.
pub(super) type KeyFilter<'a> = &'a (dyn Fn(usize, &[u8]) -> bool + Sync);

/// All of a job's rows, sorted. Any table and any key range can be read, any number of times.
pub struct SortedRows<'j> {
    pub(super) job: &'j Job,
    pub(super) sorted: Sorted,
    pub(super) layout: RecordLayout,
    pub(super) is_wanted: Option<KeyFilter<'j>>,
    pub(crate) input_stats: InputStats,
    /// The sums of the decimal columns, over the rows that pass the predicate.
    pub totals: BTreeMap<String, String>,
    /// The rows that lost to a different one with their key, known once the whole main table has been read.
    pub(crate) losers: OnceLock<RowSet>,
}

impl<'j> SortedRows<'j> {
    /// `intake` must be that of the whole export.
    pub(crate) fn new(job: &'j Job, sorter: Sorter, input_stats: InputStats, progress: &dyn Progress) -> Result<Self> {
        let (totals, layout) = (input_stats.checked_totals(job)?, Mapping::new(job)?.record_layout());
        Ok(Self {
            job,
            sorted: sorter.finish(progress)?,
            layout,
            is_wanted: None,
            input_stats,
            totals,
            losers: OnceLock::new(),
        })
    }

    /// Of all tables, duplicates included.
    pub fn records(&self) -> u64 {
        self.input_stats.records.iter().sum()
    }

    pub(crate) fn max_ranges_at_once(&self) -> usize {
        self.sorted.max_merges.max(1)
    }

    pub fn stats(&self) -> SortStats {
        self.sorted.stats
    }

    /// Before ranges of the main table are read side by side, each of which would keep a set of losers.
    pub(crate) fn find_all_losers(&self, progress: &dyn Progress) -> Result<()> {
        self.find_losers(1, progress)
    }

    /// Reads the whole main table, if the rows of an index depend on that and it has not been read yet.
    pub(crate) fn find_losers(&self, table: usize, progress: &dyn Progress) -> Result<()> {
        if self.job.index_depends_on_dedup() && table > 0 && self.losers.get().is_none() {
            let mut main = self.rows(0, &KeyRange::ALL, &Silent)?;
            while main.next_batch()?.is_some() {
                progress.check_interrupt()?;
            }
        }
        Ok(())
    }

    /// `progress` advances by the records that the stream takes.
    pub fn rows<'s>(&'s self, table: usize, range: &KeyRange, progress: &'s dyn Progress) -> Result<TableRows<'s>> {
        self.find_losers(table, progress)?;
        let [start, end] = record_range(table, range);
        let finds_losers = self.job.index_depends_on_dedup() && table == 0 && self.losers.get().is_none();
        let losers = finds_losers.then(|| RowSet::new(self.job.source.rows()));
        let dedup = Deduplicator {
            rows: self,
            table,
            previous: None,
            has_conflict: false,
            losers,
            written: 0,
            duplicates: 0,
            superseded: 0,
        };
        let merge = self.sorted.range(&start, Some(&end));
        Ok(TableRows { merge, dedup, is_whole: *range == KeyRange::ALL, progress, digest: None })
    }

    /// Makes a file of the bad rows, if there are any.
    pub(crate) fn write_rejects(&self, path: &FsPath) -> Result<()> {
        if self.input_stats.rejected == 0 {
            return Ok(());
        }
        let (mut out, failed) = (BufWriter::new(path.create()?), path.failed("write"));
        let mut merge = self.sorted.range(&[REJECTS_TABLE], None);
        while let Some(records) = merge.next_window()? {
            records.iter().try_for_each(|record| out.write_all(record.payload())).map_err(&failed)?;
        }
        out.into_inner().map_err(|unflushed| unflushed.into_error()).and_then(|file| file.close()).map_err(failed)
    }
}

/// The start and the end of the records that hold a table's rows in `range`.
pub(crate) fn record_range(table: usize, range: &KeyRange) -> [Vec<u8>; 2] {
    let in_table = |key: &[u8]| [&[table as u8], key].concat();
    [in_table(&range.start), if range.end.is_empty() { vec![table as u8 + 1] } else { in_table(&range.end) }]
}

pub struct TableRows<'s> {
    merge: Merge<'s>,
    dedup: Deduplicator<'s>,
    /// Whether the range is all of the table.
    is_whole: bool,
    progress: &'s dyn Progress,
    digest: Option<RowDigest>,
}

impl TableRows<'_> {
    /// For reading so many ranges side by side within the budget.
    pub(crate) fn with_memory_share(mut self, streams: usize) -> Self {
        self.merge.share_window(streams);
        self
    }

    pub(crate) fn keeping_a_digest(self) -> Self {
        Self { digest: Some(RowDigest::default()), ..self }
    }

    /// Of all that came out of the sort so far, duplicates included.
    pub(crate) fn digest(&self) -> RowDigest {
        self.digest.unwrap_or_default()
    }

    /// For a part of the main table: its rows that lost to a different one, if an index needs to know.
    pub(crate) fn into_losers(self) -> Option<RowSet> {
        self.dedup.losers
    }

    /// `written`, `duplicates` and `superseded` are those of the rows given so far; the rest are the whole table's.
    pub fn counts(&self) -> RowCounts {
        let Deduplicator { rows, table, written, duplicates, superseded, .. } = self.dedup;
        let InputStats { read, matched, rejected, ref records, .. } = rows.input_stats;
        let null_keys = matched - rejected - records[table];
        RowCounts { read, written, duplicates, filtered: read - matched + null_keys, rejected, superseded, null_keys }
    }
}

impl RowStream for TableRows<'_> {
    fn next_batch(&mut self) -> Result<Option<Vec<Row<'_>>>> {
        self.progress.check_interrupt()?;
        let Some(records) = self.merge.next_window()? else {
            if let Some(losers) = self.dedup.losers.take_if(|_| self.is_whole) {
                self.dedup.rows.losers.get_or_init(|| losers);
            }
            return Ok(None);
        };
        self.progress.advance(records.len() as u64);
        let layout = self.dedup.rows.layout;
        self.digest.iter_mut().for_each(|digest| records.iter().for_each(|&record| digest.add(layout.row_of(record))));
        let mut rows = self.dedup.keep_winners(records)?;
        self.dedup.rows.is_wanted.iter().for_each(|is_wanted| rows.retain(|row| is_wanted(self.dedup.table, row.key)));
        Ok(Some(rows))
    }
}

/// Compares each row with the one before it. Of the rows with one key, the sorter puts the winner first.
struct Deduplicator<'s> {
    rows: &'s SortedRows<'s>,
    table: usize,
    /// The last record of the batch before.
    previous: Option<Vec<u8>>,
    /// Whether a row with the current key has differed from the winner.
    has_conflict: bool,
    losers: Option<RowSet>,
    written: u64,
    duplicates: u64,
    superseded: u64,
}

impl Deduplicator<'_> {
    fn keep_winners<'r>(&mut self, mut records: Vec<Record<'r>>) -> Result<Vec<Row<'r>>> {
        let (taken, layout) = (records.len() as u64, self.rows.layout);
        if let Some(losers) = self.rows.losers.get().filter(|_| self.table > 0) {
            records.retain(|&record| !losers.contains(layout.ordinal_of(record)));
            self.superseded += taken - records.len() as u64;
        }
        let carried = self.previous.take();
        let before = |i: usize| if i == 0 { carried.as_deref().map(Record::at) } else { Some(records[i - 1]) };
        let inspect = |(i, &record): (usize, &Record<'r>)| {
            (layout.row_of(record), before(i).is_some_and(|before| before.has_key_of(record)))
        };
        let (mut rows, repeats): (Vec<Row>, Vec<bool>) =
            records.par_iter().enumerate().with_min_len(2048).map(inspect).unzip();

        for (i, &repeats_key) in repeats.iter().enumerate() {
            let Some(before) = repeats_key.then(|| before(i)).flatten() else {
                self.has_conflict = false;
                continue;
            };
            self.has_conflict |= !self.are_identical(before, records[i]);
            if self.has_conflict {
                if self.table > 0 || self.rows.job.on_duplicate == OnDuplicate::Fail {
                    return Err(self.conflict(before, records[i]));
                }
                self.superseded += 1;
                self.losers.iter_mut().for_each(|losers| losers.insert(layout.ordinal_of(records[i])));
            }
        }
        if repeats.contains(&true) {
            let mut repeats = repeats.iter();
            rows.retain(|_| repeats.next() == Some(&false));
        }
        self.previous = records.last().map(|record| record.bytes().to_vec()).or(carried);
        self.written += rows.len() as u64;
        self.duplicates += taken - rows.len() as u64;
        Ok(rows)
    }

    /// A row that two dates of a batch have is one row, as it is when they are loaded one by one.
    fn are_identical(&self, a: Record, b: Record) -> bool {
        let (is_by_date, layout) = (matches!(self.rows.job.timestamp, Timestamp::ByDate(_)), self.rows.layout);
        let (row_a, row_b) = (layout.row_of(a), layout.row_of(b));
        (is_by_date || row_a.timestamp() == row_b.timestamp())
            && row_a.has_values_of(row_b)
            && layout.fingerprint_of(a) == layout.fingerprint_of(b)
    }

    fn conflict(&self, a: Record, b: Record) -> Error {
        let (job, layout) = (self.rows.job, self.rows.layout);
        let table = &job.tables[self.table];
        let values = layout.row_of(a).values().zip(layout.row_of(b).values());
        let differing: Vec<_> =
            table.cells().zip(values).filter(|(_, (a, b))| a != b).map(|((_, rule), _)| rule).collect();
        let in_key: Vec<CellValue> = Mapping::of_keys(job).map_or(Vec::new(), |mapping| {
            mapping.key_columns(self.table).map(|name| CellValue::Column(name.into())).collect()
        });
        let differ_unseen = layout.fingerprint_of(a) != layout.fingerprint_of(b);
        let remedy = if table.role != Role::Main {
            "A unique index takes one row for each key; if that is not meant, set unique = false"
        } else if differing.iter().any(|rule| in_key.contains(&rule.value)) || (differ_unseen && job.tables.len() == 1)
        {
            "Their key columns differ, so the template gives different values one key: \
            a separator occurs in the values, or a hash is cut too short. Change the rowkey"
        } else {
            "Add the column that tells them apart to the rowkey, or choose a winner with --on-duplicate first|last"
        };
        let mut columns: Vec<String> = differing.iter().map(|rule| rule.qualifier.clone()).collect();
        let is_per_row = matches!(job.timestamp, Timestamp::PerRow(_));
        columns.extend(
            (is_per_row && layout.row_of(a).timestamp() != layout.row_of(b).timestamp())
                .then(|| "the cell timestamp".into()),
        );
        columns.extend(differ_unseen.then(|| "a key column that is not stored".into()));
        let rows = Box::new([a, b].map(|record| job.source.origin(layout.ordinal_of(record))));
        Error::Conflict {
            table: table.name.to_string(),
            key: EscapedBytes(layout.row_of(a).key.into()).to_string(),
            rows,
            columns,
            remedy,
        }
    }
}
