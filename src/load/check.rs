//! The build's keys against the table, before anything is written.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use serde_json::json;

use super::{Load, OnExisting, Site, TableLoad};
use crate::build::{RowStream, TableManifest};
use crate::diff::{Comparison, KeyDigest, Lookup, Verdict};
use crate::hbase::{REPLY_BYTES, TableClient};
use crate::job::{CellValue, Role};
use crate::json_lines::JsonLines;
use crate::mapping::Row;
use crate::regions::KeyRange;
use crate::words::Binary;
use crate::{Error, Result, Unit, in_parallel, lock};

/// Their keys are held in memory.
const MAX_CONFLICTS: usize = 5_000_000;
const CONFLICTS_SHOWN: usize = 5;

/// What is to be done for one table.
#[derive(Default)]
pub(super) struct Checked {
    pub report: TableLoad,
    /// The names of the files that have a row which the table lacks.
    pub needed: HashSet<String>,
    /// The rows to leave out, or to overwrite.
    pub conflicts: BTreeSet<Binary>,
    pub keeps_conflicts: bool,
}

impl Checked {
    pub fn has_rows_to_leave_out(&self, file: &crate::build::FileManifest) -> bool {
        self.keeps_conflicts && self.conflicts.range(file.first_row.clone()..=file.last_row.clone()).next().is_some()
    }

    fn need(&mut self, built: &TableManifest, range: &KeyRange) {
        self.needed
            .extend(built.families.iter().flat_map(|family| family.files_in(range)).map(|file| file.name.clone()));
    }
}

impl Load<'_> {
    pub(super) fn check_rows(&self, site: &mut Site, backup: &JsonLines) -> Result<()> {
        let total = self.manifest.tables.iter().map(|table| table.rows.written).sum();
        self.progress.begin(&format!("checking {}", site.cluster.name), total, Unit::Rows);
        site.checked.clear();
        let outcome = (0..self.manifest.tables.len()).try_for_each(|number| self.check_table(site, number, backup));
        // A conflict stops all clusters, even if this one failed after showing it.
        self.refuse_conflicts(site).and(outcome)
    }

    fn check_table(&self, site: &mut Site, number: usize, backup: &JsonLines) -> Result<()> {
        let (built, checked) = (&self.manifest.tables[number], Mutex::<Checked>::default());
        let (table, exists) = (site.cluster.table(&built.name), site.exists[number]);
        let kept = site.checked.first().map(|main| &main.conflicts);
        let kept = kept.filter(|kept| self.options.on_existing == OnExisting::Keep && !kept.is_empty());
        let comparison = Comparison::new(&self.manifest.job, number);
        let check =
            RangeCheck { load: self, number, table: &table, exists, comparison, kept, checked: &checked, backup };
        let outcome = if exists {
            let (regions, width) = table.regions_across_servers()?;
            in_parallel(&regions, width, |region| check.run(&region.range)).map(drop)
        } else {
            check.run(&KeyRange::ALL)
        };
        let mut checked = std::mem::take(&mut *lock(&checked));
        checked.keeps_conflicts = self.options.on_existing == OnExisting::Keep;
        if outcome.is_ok() {
            checked.report.files_already_loaded = (built.files().count() - checked.needed.len()) as u64;
        }
        site.checked.push(checked);
        outcome
    }

    fn refuse_conflicts(&self, site: &Site) -> Result<()> {
        let conflicting =
            self.manifest.tables.iter().zip(&site.checked).find(|(_, checked)| checked.report.conflicting > 0);
        let Some((table, Checked { report, .. })) =
            conflicting.filter(|_| self.options.on_existing == OnExisting::Fail)
        else {
            return Ok(());
        };
        let columns: Vec<String> =
            report.conflicts_by_column.iter().map(|(name, rows)| format!("{name} in {rows}")).collect();
        let keys: Vec<String> = report.first_conflicts.iter().map(Binary::to_string).collect();
        let problem = format!(
            "it holds {} of the build's keys with other values, so nothing was loaded\n  differing: {}\n  first keys: {}\n\
            Look at them with `hfilegen get`, then choose --on-existing keep or overwrite",
            report.conflicting,
            columns.join(", "),
            keys.join(" "),
        );
        Err(Error::export(format_args!("{} on {}", table.name, site.cluster.name), problem))
    }
}

struct RangeCheck<'a> {
    load: &'a Load<'a>,
    number: usize,
    table: &'a TableClient<'a>,
    exists: bool,
    comparison: Comparison<'a>,
    /// For an index, the rows of its table that will be left out.
    kept: Option<&'a BTreeSet<Binary>>,
    checked: &'a Mutex<Checked>,
    backup: &'a JsonLines,
}

impl RangeCheck<'_> {
    fn run(&self, range: &KeyRange) -> Result<()> {
        let (built, kept) = (&self.load.manifest.tables[self.number], self.kept);
        if built.families.iter().all(|family| family.files_in(range).is_empty()) {
            return Ok(());
        }
        let is_empty =
            !self.exists || self.table.scan(&mut Some(range.clone()), &self.comparison.query(), 1)?.is_empty();
        if kept.is_none() && is_empty {
            lock(self.checked).need(built, range);
            return Ok(());
        }

        let pointer = self.comparison.cells.iter().position(|(_, rule)| matches!(rule.value, CellValue::KeyOf(_)));
        let points_to_kept = |row: Row| {
            kept.zip(pointer)
                .is_some_and(|(kept, at)| row.values().nth(at).flatten().is_some_and(|key| kept.contains(key)))
        };
        let (mut rows, mut lookup) =
            (self.load.rows(self.number, range), Lookup::new(self.table, &self.comparison, REPLY_BYTES));
        while let Some(batch) = rows.next_batch()? {
            let (mut needed, mut left_out, mut conflicts, mut same) = (Vec::new(), Vec::new(), Vec::new(), 0);
            let mut staying_different = KeyDigest::default();
            let mut judge = |at: usize, stored: Option<Row>| {
                let row = batch[at];
                let verdict = self.comparison.verdict(row, stored);
                same += u64::from(stored.is_some() && matches!(verdict, Verdict::Equal | Verdict::Same));
                match verdict {
                    Verdict::Equal if stored.is_none_or(|stored| stored.timestamp() >= row.timestamp()) => {}
                    Verdict::Equal | Verdict::Same if points_to_kept(row) => left_out.push(row.key),
                    _ if points_to_kept(row) => {
                        left_out.push(row.key);
                        staying_different.add(row.key);
                    }
                    // A non-unique entry has its row's key in its own, so it can differ only if that row does.
                    Verdict::Different(cells) if self.comparison.table.role != Role::Index => {
                        conflicts.push((row.key, cells))
                    }
                    _ => needed.push(row.key),
                }
                Ok(())
            };
            match is_empty {
                true => (0..batch.len()).try_for_each(|at| judge(at, None)),
                false => lookup.for_each(&batch, judge),
            }?;
            if self.load.options.on_existing == OnExisting::Overwrite && !self.load.options.checks_only {
                self.save(&conflicts.iter().map(|(key, _)| *key).collect::<Vec<_>>())?;
                needed.extend(conflicts.iter().map(|(key, _)| *key));
            }
            if self.load.options.on_existing == OnExisting::Keep {
                conflicts.iter().for_each(|(key, _)| staying_different.add(key));
                lock(self.checked).report.left_out.merge(staying_different);
            }
            self.record(&needed, &left_out, &conflicts, same)?;
            self.load.progress.advance(batch.len() as u64);
        }
        Ok(())
    }

    fn save(&self, keys: &[&[u8]]) -> Result<()> {
        let text = |bytes: &[u8]| Binary(bytes.into());
        for stored in self.table.get(keys, &self.comparison.query())?.iter().flatten() {
            let cell = |cell: hfile_format::Cell| json!({ "family": text(cell.key.family), "qualifier": text(cell.key.qualifier), "timestamp": cell.key.timestamp, "value": text(cell.value) });
            let cells: Vec<_> = stored.cells().map(cell).collect();
            self.backup.write(&json!({ "cluster": self.table.cluster.name, "table": self.table.name, "key": text(stored.key()), "cells": cells }))?;
        }
        Ok(())
    }

    fn record(&self, needed: &[&[u8]], left_out: &[&[u8]], conflicts: &[(&[u8], Vec<usize>)], same: u64) -> Result<()> {
        let mut checked = lock(self.checked);
        // A batch is small beside a file, so its span rarely takes in a file that is not needed.
        if let Some((first, last)) = needed.iter().min().zip(needed.iter().max()) {
            checked.need(
                &self.load.manifest.tables[self.number],
                &KeyRange { start: Binary(first.to_vec()), end: KeyRange::after(last) },
            );
        }
        let report = &mut checked.report;
        report.same += same;
        report.conflicting += conflicts.len() as u64;
        for &cell in conflicts.iter().flat_map(|(_, cells)| cells) {
            *report.conflicts_by_column.entry(self.comparison.cell_name(cell)).or_default() += 1;
        }
        report.first_conflicts.extend(conflicts.iter().take(CONFLICTS_SHOWN).map(|(key, _)| Binary(key.to_vec())));
        report.first_conflicts.sort();
        report.first_conflicts.truncate(CONFLICTS_SHOWN);

        if self.load.options.on_existing != OnExisting::Fail {
            checked
                .conflicts
                .extend(conflicts.iter().map(|(key, _)| key).chain(left_out).map(|key| Binary(key.to_vec())));
        }
        if checked.conflicts.len() > MAX_CONFLICTS {
            let problem = format!(
                "over {MAX_CONFLICTS} rows exist with other values, the most that one load can handle. Load a part at a time"
            );
            return Err(Error::export(&self.table.name, problem));
        }
        Ok(())
    }
}
