//! The check of one key range: which of the build's rows to write, which to leave out, and which conflict.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde_json::json;

use super::check::Checked;
use super::{Load, OnExisting};
use crate::hbase::{FileId, REPLY_BYTES, TableClient};
use crate::regions::KeyRange;
use crate::row::{FamilyLayout, Row, RowBuf, RowStream};
use crate::storage::JsonLines;
use crate::stored::{Comparison, Lookup, RawRow, StoredRows, TableReader, UnrelatedFiles, Verdict, needs_restamp};
use crate::{Error, EscapedBytes, Result, lock};

/// Their keys are held in memory.
const MAX_CONFLICTS: usize = 5_000_000;
pub(super) const CONFLICTS_SHOWN: usize = 5;

/// How the table stands to one row of the build.
enum RowState {
    Absent,
    /// It has the row's values. `is_older` if under an older timestamp.
    Present {
        is_older: bool,
    },
    /// It lacks the whole families of these cells.
    Incomplete(Vec<usize>),
    /// With the cells that have other values; none if the row was deleted. `is_hidden` if by something newer.
    Conflict {
        cells: Vec<usize>,
        is_hidden: bool,
    },
    /// An index entry that is not there, for a row that is kept with other values.
    OfKeptRow,
}

pub(super) struct RangeCheck<'a> {
    pub load: &'a Load<'a>,
    pub number: usize,
    pub table: &'a TableClient<'a>,
    /// `None` if the table is yet to be created.
    pub reader: Option<&'a TableReader<'a>>,
    /// Those of an earlier check, which are not read again.
    pub unrelated_files: Option<&'a UnrelatedFiles>,
    pub comparison: Comparison<'a>,
    pub layouts: Vec<FamilyLayout<'a>>,
    /// For each family, whether it has a TTL.
    pub expires: Vec<bool>,
    /// For an index, the rows of its table that will be left out.
    pub kept: Option<&'a BTreeSet<EscapedBytes>>,
    pub checked: &'a Mutex<Checked>,
    pub backup: &'a JsonLines,
}

impl RangeCheck<'_> {
    pub fn run(&self, range: &KeyRange) -> Result<()> {
        let built = &self.load.manifest.tables[self.number];
        let mut files = built.families.iter().flat_map(|family| family.files_in(range)).peekable();
        if files.peek().is_none() {
            return Ok(());
        }
        let is_read = |file: &FileId| self.unrelated_files.is_none_or(|files| !files.contains(file));
        let mut stored = self.reader.map(|reader| reader.rows_in(&is_read));
        if stored.as_ref().map(|rows| rows.is_empty(range, &self.comparison.raw_query())).transpose()? == Some(true) {
            stored = None;
        }
        if self.kept.is_none() && stored.is_none() {
            lock(self.checked).needed.extend(files.map(|file| file.name.clone()));
            return Ok(());
        }
        let mut lookup = stored.as_deref().map(|stored| (stored, Lookup::new(stored, &self.comparison, REPLY_BYTES)));
        let (mut rows, mut expects_absent) = (self.load.rows(self.number, range), true);
        while let Some(batch) = rows.next_batch()? {
            let mut states: Vec<RowState> =
                batch.iter().map(|&row| self.state(row, None, &RawRow::default())).collect();
            if let Some((stored, lookup)) = &mut lookup {
                self.look_up(&batch, &mut states, *stored, lookup, &mut expects_absent)?;
            }
            self.record_conflicts(&batch, &states)?;
            self.record_writes(&batch, &states);
            self.load.progress.advance(batch.len() as u64);
        }
        let uses = stored.as_ref().and_then(|stored| stored.take_file_uses()).into_iter().flatten();
        lock(self.checked).report.unrelated_files.extend(uses.filter(|file| file.cells_found == 0).map(|file| file.id));
        Ok(())
    }

    /// One raw Get settles an absent key, and one lookup an equal row. So it starts with what most rows were so far.
    fn look_up(
        &self,
        batch: &[Row],
        states: &mut [RowState],
        table: &dyn StoredRows,
        lookup: &mut Lookup,
        expects_absent: &mut bool,
    ) -> Result<()> {
        const FIRST_PART: usize = 64;
        let middle = if table.gets_are_cheapest() { 0 } else { batch.len().min(FIRST_PART) };
        for part in [0..middle, middle..batch.len()].into_iter().filter(|part| !part.is_empty()) {
            let get_raw = |positions: &mut dyn Iterator<Item = usize>| {
                self.comparison.get_raw(table, &positions.map(|at| batch[at].key).collect::<Vec<_>>())
            };
            let mut suspects: Vec<usize> = part.clone().collect();
            if *expects_absent {
                let mut raw = get_raw(&mut part.clone())?.into_iter();
                suspects.retain(|_| raw.next().is_some_and(|raw| !raw.is_empty()));
            }
            let (rows, mut unmatched) = (Vec::from_iter(suspects.iter().map(|&at| batch[at])), Vec::new());
            lookup.for_each(&rows, |at, stored| {
                if self.comparison.verdict(rows[at], stored).is_match() {
                    states[suspects[at]] = self.state(rows[at], stored, &RawRow::default());
                } else {
                    unmatched.push((suspects[at], stored.map(RowBuf::from)));
                }
                Ok(())
            })?;
            for ((at, stored), raw) in unmatched.iter().zip(get_raw(&mut unmatched.iter().map(|(at, _)| *at))?) {
                states[*at] = self.state(batch[*at], stored.as_ref().map(RowBuf::row), &raw);
            }
            *expects_absent = 2 * states[part.clone()]
                .iter()
                .filter(|state| matches!(state, RowState::Absent | RowState::OfKeptRow))
                .count()
                > part.len();
        }
        Ok(())
    }

    fn state(&self, row: Row, stored: Option<Row>, raw: &RawRow) -> RowState {
        let is_of_kept_row =
            self.kept.is_some_and(|kept| self.comparison.pointer(row).is_some_and(|key| kept.contains(key)));
        match self.comparison.verdict(row, stored) {
            Verdict::Equal | Verdict::Same => RowState::Present {
                is_older: !is_of_kept_row && stored.is_some_and(|stored| stored.timestamp() < row.timestamp()),
            },
            _ if is_of_kept_row => RowState::OfKeptRow,
            Verdict::Different(cells) => RowState::Conflict { cells, is_hidden: raw.hides(row, stored) },
            _ if !raw.is_empty() && raw.is_deleted(row, stored) => {
                RowState::Conflict { cells: Vec::new(), is_hidden: raw.hides(row, stored) }
            }
            Verdict::Incomplete(cells) => RowState::Incomplete(cells),
            Verdict::Missing => RowState::Absent,
        }
    }

    /// A row that is there is not written again: an update that is still on its way could lose to the copy, and a Delete
    /// of the newest version would uncover it. Only under a TTL is the newer timestamp the point of the load.
    fn writes(&self, state: &RowState, family: usize) -> bool {
        match state {
            RowState::Absent => true,
            RowState::Present { is_older } => *is_older && self.expires[family],
            RowState::Incomplete(cells) => {
                cells.iter().any(|&at| self.comparison.cells[at].0.name == self.layouts[family].family)
            }
            RowState::Conflict { .. } => self.overwrites(state),
            RowState::OfKeptRow => false,
        }
    }

    fn overwrites(&self, state: &RowState) -> bool {
        let options = self.load.options;
        options.on_existing == OnExisting::Overwrite
            && matches!(state, RowState::Conflict { is_hidden, .. } if !(*is_hidden && options.keeps_newer))
    }

    fn record_writes(&self, batch: &[Row], states: &[RowState]) {
        let span =
            KeyRange { start: EscapedBytes(batch[0].key.into()), end: KeyRange::after(batch[batch.len() - 1].key) };
        for (number, family) in self.load.manifest.tables[self.number].families.iter().enumerate() {
            let in_family =
                batch.iter().zip(states).filter(|(row, _)| self.layouts[number].cells(**row).next().is_some());
            let rows: Vec<(&[u8], bool)> =
                in_family.map(|(row, state)| (row.key, !self.writes(state, number))).collect();
            let (mut rest, mut checked) = (&rows[..], lock(self.checked));
            for file in family.files_in(&span) {
                let in_file;
                (in_file, rest) = rest.split_at(rest.partition_point(|(key, _)| **key <= *file.last_row));
                let has = |left_out: bool| in_file.iter().any(|row| row.1 == left_out).then(|| file.name.clone());
                checked.needed.extend(has(false));
                checked.with_rows_left_out.extend(has(true));
                checked.left_out[number].add(in_file);
            }
        }
    }

    fn record_conflicts(&self, batch: &[Row], states: &[RowState]) -> Result<()> {
        let (options, rows) = (self.load.options, batch.iter().map(|row| row.key).zip(states));
        let keys = |is_wanted: &dyn Fn(&RowState) -> bool| -> Vec<&[u8]> {
            rows.clone().filter(|(_, state)| is_wanted(state)).map(|(key, _)| key).collect()
        };
        let (conflicts, overwritten) =
            (keys(&|state| matches!(state, RowState::Conflict { .. })), keys(&|state| self.overwrites(state)));
        let hidden =
            keys(&|state| self.overwrites(state) && matches!(state, RowState::Conflict { is_hidden: true, .. }))
                .first()
                .copied();
        if let Some(key) = hidden.filter(|_| !self.load.may_restamp()) {
            return Err(needs_restamp(self.table, key));
        }
        if !options.checks_only {
            self.save(&overwritten)?;
        }

        let mut checked = lock(self.checked);
        checked.restamps |= hidden.is_some();
        let report = &mut checked.report;
        for state in states {
            report.same += u64::from(matches!(state, RowState::Present { .. }));
            let RowState::Conflict { cells, .. } = state else { continue };
            report.conflicting += 1;
            report.deleted += u64::from(cells.is_empty());
            cells
                .iter()
                .for_each(|&cell| *report.conflicts_by_column.entry(self.comparison.cell_name(cell)).or_default() += 1);
        }
        report.first_conflicts.extend(conflicts.iter().take(CONFLICTS_SHOWN).map(|key| EscapedBytes(key.to_vec())));
        report.first_conflicts.sort();
        report.first_conflicts.truncate(CONFLICTS_SHOWN);

        if options.on_existing != OnExisting::Fail {
            let kept = keys(&|state| {
                matches!(state, RowState::Conflict { .. } | RowState::OfKeptRow) && !self.overwrites(state)
            });
            checked.kept.extend(kept.into_iter().map(|key| EscapedBytes(key.into())));
            checked.overwritten.extend(overwritten.into_iter().map(|key| EscapedBytes(key.into())));
        }
        if checked.kept.len() + checked.overwritten.len() > MAX_CONFLICTS {
            let problem = format!(
                "over {MAX_CONFLICTS} rows exist with other values, the most that one load can handle. Load a part at a time"
            );
            return Err(Error::export(&self.table.name, problem));
        }
        Ok(())
    }

    fn save(&self, keys: &[&[u8]]) -> Result<()> {
        let text = |bytes: &[u8]| EscapedBytes(bytes.into());
        for stored in self.table.get(keys, &self.comparison.query())?.iter().flatten() {
            let cell = |cell: hfile_format::Cell| json!({ "family": text(cell.key.family), "qualifier": text(cell.key.qualifier), "timestamp": cell.key.timestamp, "value": text(cell.value) });
            let cells: Vec<_> = stored.cells().map(cell).collect();
            self.backup.write(&json!({ "cluster": self.table.cluster.name, "table": self.table.name, "key": text(stored.key()), "cells": cells }))?;
        }
        Ok(())
    }
}
