//! Writing by Puts, and making sure afterwards that a Get returns what was loaded.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hfile_format::Cell;

use super::check::Checked;
use super::{ClusterState, Load, Method, OnExisting};
use crate::hbase::{Mutations, TableClient};
use crate::regions::KeyRange;
use crate::row::{FamilyLayout, RowBuf, RowStream};
use crate::stored::{Comparison, Verdict, overwrite};
use crate::{Error, Result, Unit, in_parallel};

impl Load<'_> {
    /// Replication could carry a Put from a cluster that lacks a row to one where that row is to be kept.
    pub(super) fn check_kept_rows_agree(&self, states: &[ClusterState]) -> Result<()> {
        let mut checked = states.iter().filter(|state| state.error.is_none());
        let applies = self.options.method == Method::Puts && self.options.on_existing == OnExisting::Keep;
        let Some(first) = checked.next().filter(|_| applies) else { return Ok(()) };
        let agrees = |state: &&ClusterState| state.checked.iter().zip(&first.checked).all(|(a, b)| a.kept == b.kept);
        let Some(other) = checked.find(|state| !agrees(state)) else { return Ok(()) };
        let problem = "they have different rows to keep, which replicated Puts would overwrite, so nothing was \
            written. Use `hfilegen load`, or, if neither replicates, put to one at a time";
        Err(Error::export(format_args!("{} and {}", first.cluster.name, other.cluster.name), problem))
    }

    pub(super) fn put(
        &self,
        table: &TableClient,
        number: usize,
        checked: &mut Checked,
        check_lock: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        let (built, layouts) = (&self.manifest.tables[number], FamilyLayout::of_table(&self.manifest.job, number));
        self.progress.begin(&format!("putting into {}", table.name), built.rows.written, Unit::Rows);
        let (written, width) = (AtomicU64::new(0), table.regions_across_servers()?.1);
        in_parallel(&checked.ranges, 2 * width, |range| {
            let mut files = built.families.iter().flat_map(|family| family.files_in(range));
            if !files.any(|file| checked.needed.contains(&file.name)) {
                return Ok(());
            }
            let mut cursors: Vec<_> = checked.left_out.iter().map(|rows| rows.cursor(&range.start)).collect();
            let mut rows = self.rows(number, range);
            while let Some(batch) = rows.next_batch()? {
                let (mut mutations, mut cells) = (Mutations::default(), Vec::new());
                for &row in &batch {
                    for (layout, cursor) in layouts.iter().zip(&mut cursors) {
                        if layout.cells(row).next().is_some() && !cursor.is_left_out(row.key) {
                            let family = layout.family.as_bytes();
                            cells
                                .extend(layout.cells(row).map(|cell| Cell::new(cell.key(row.key, family), cell.value)));
                        }
                    }
                    written.fetch_add((!cells.is_empty()).into(), Relaxed);
                    mutations.add(cells.drain(..));
                }
                check_lock()?;
                table.mutate(&mutations)?;
                self.progress.advance(batch.len() as u64);
            }
            Ok(())
        })?;
        checked.report.rows_put = written.into_inner();
        Ok(())
    }

    pub(super) fn post_check(&self, table: &TableClient, number: usize, checked: &mut Checked) -> Result<()> {
        let comparison = Comparison::new(&self.manifest.job, number);
        // An old cell that is newer than ours, or stands where we have a NULL, outlives the load.
        let (regions, width) = table.regions_across_servers()?;
        let restamped = in_parallel(&regions, width, |region| {
            let mut conflicts =
                checked.overwritten.range(region.range.start.clone()..).take_while(|key| region.range.contains(key));
            let Some(first) = conflicts.next() else {
                return Ok(0);
            };
            let span = KeyRange { start: first.clone(), end: KeyRange::after(conflicts.last().unwrap_or(first)) };
            let (mut rows, mut restamped) = (self.rows(number, &span), 0);
            while let Some(batch) = rows.next_batch()? {
                let conflicting = batch.into_iter().filter(|row| checked.overwritten.contains(row.key));
                restamped +=
                    overwrite(table, &comparison, conflicting.map(RowBuf::from).collect(), self.may_restamp())?;
            }
            Ok(restamped)
        })?;
        checked.report.cells_restamped = restamped.into_iter().sum();
        if self.options.is_verified_next { Ok(()) } else { self.check_first_rows(table, number, checked) }
    }

    /// A first look, not a proof: the first row of each file.
    fn check_first_rows(&self, table: &TableClient, number: usize, checked: &Checked) -> Result<()> {
        let comparison = Comparison::new(&self.manifest.job, number);
        let files = self.manifest.tables[number].files().filter(|file| checked.needed.contains(&file.name));
        let firsts: Vec<&[u8]> =
            files.map(|file| &*file.first_row).filter(|key| !checked.kept.contains(*key)).collect();
        let stored = table.get(&firsts, &comparison.query())?;
        for (key, _) in firsts.iter().zip(stored).filter(|(_, stored)| stored.is_none()) {
            let range = KeyRange::of_row(key);
            if self
                .rows(number, &range)
                .next_batch()?
                .iter()
                .flatten()
                .any(|&row| comparison.verdict(row, None) == Verdict::Missing)
            {
                let problem = format!(
                    "the row {} was written and does not show, as when it was deleted during the load. \
                    `hfilegen verify` finds all such rows",
                    range.start
                );
                return Err(Error::export(format_args!("{} on {}", table.name, table.cluster.name), problem));
            }
        }
        Ok(())
    }
}
