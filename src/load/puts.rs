//! Writing by Puts, and making sure afterwards that a Get returns what was loaded.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::check::Checked;
use super::{Load, Method, OnExisting, Site};
use crate::build::RowStream;
use crate::diff::{Comparison, Lookup, Verdict, mutations_of, repair};
use crate::hbase::{REPLY_BYTES, TableClient};
use crate::mapping::{Layout, RowBuf};
use crate::regions::KeyRange;
use crate::{Error, Result, Unit, in_parallel};

impl Load<'_> {
    /// Replication could carry a Put from a cluster that lacks a row to one where that row is to be kept.
    pub(super) fn check_kept_rows_agree(&self, sites: &[Site]) -> Result<()> {
        let mut checked = sites.iter().filter(|site| site.error.is_none());
        let applies = self.options.method == Method::Puts && self.options.on_existing == OnExisting::Keep;
        let Some(first) = checked.next().filter(|_| applies) else { return Ok(()) };
        let agrees = |site: &&Site| site.checked.iter().zip(&first.checked).all(|(a, b)| a.conflicts == b.conflicts);
        let Some(other) = checked.find(|site| !agrees(site)) else { return Ok(()) };
        let problem = "they have different rows to keep, which replicated Puts would overwrite, so nothing was \
            written. Use `hfilegen load`, or, if neither replicates, put to one at a time";
        Err(Error::export(format_args!("{} and {}", first.cluster.name, other.cluster.name), problem))
    }

    pub(super) fn put(
        &self,
        table: &TableClient,
        number: usize,
        checked: &mut Checked,
        still_our_turn: &(dyn Fn() -> Result<()> + Sync),
    ) -> Result<()> {
        let (built, layouts) = (&self.manifest.tables[number], Layout::of_table(&self.manifest.job, number));
        self.progress.begin(&format!("putting into {}", table.name), built.rows.written, Unit::Rows);
        let (regions, width) = table.regions_across_servers()?;
        let written = AtomicU64::new(0);
        in_parallel(&regions, 2 * width, |region| {
            if !built
                .families
                .iter()
                .flat_map(|family| family.files_in(&region.range))
                .any(|file| checked.needed.contains(&file.name))
            {
                return Ok(());
            }
            let mut rows = self.rows(number, &region.range);
            while let Some(mut batch) = rows.next_batch()? {
                self.progress.advance(batch.len() as u64);
                batch
                    .retain(|row| self.options.on_existing != OnExisting::Keep || !checked.conflicts.contains(row.key));
                still_our_turn()?;
                written.fetch_add(batch.len() as u64, Relaxed);
                table.mutate(&mutations_of(&layouts, batch))?;
            }
            Ok(())
        })?;
        checked.report.rows_put = written.into_inner();
        Ok(())
    }

    pub(super) fn settle(&self, table: &TableClient, number: usize, checked: &Checked) -> Result<()> {
        let comparison = Comparison::new(&self.manifest.job, number);
        // An old cell that is newer than ours, or stands where we have a NULL, outlives the load.
        let (regions, width) = table.regions_across_servers()?;
        in_parallel(&regions, width, |region| {
            let mut conflicts =
                checked.conflicts.range(region.range.start.clone()..).take_while(|key| region.range.contains(key));
            let Some(first) = conflicts.next().filter(|_| self.options.on_existing == OnExisting::Overwrite) else {
                return Ok(());
            };
            let span = KeyRange { start: first.clone(), end: KeyRange::after(conflicts.last().unwrap_or(first)) };
            let (mut rows, mut lookup) = (self.rows(number, &span), Lookup::new(table, &comparison, REPLY_BYTES));
            while let Some(mut batch) = rows.next_batch()? {
                batch.retain(|row| checked.conflicts.contains(row.key));
                let mut hidden: Vec<RowBuf> = Vec::new();
                lookup.for_each(&batch, |at, stored| {
                    let row = batch[at];
                    hidden.extend((comparison.verdict(row, stored) != Verdict::Equal).then(|| row.into()));
                    Ok(())
                })?;
                repair(table, &comparison, hidden, &[])?;
            }
            Ok(())
        })?;

        // A first look, not a proof: the first row of each file.
        let files = self.manifest.tables[number].files().filter(|file| checked.needed.contains(&file.name));
        let firsts: Vec<&[u8]> =
            files.map(|file| &*file.first_row).filter(|key| !checked.conflicts.contains(*key)).collect();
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
                    "the row {} was written and does not show, as when a newer delete marker hides it. \
                    `hfilegen verify --repair` finds and mends all such rows",
                    range.start
                );
                return Err(Error::export(format_args!("{} on {}", table.name, table.cluster.name), problem));
            }
        }
        Ok(())
    }
}
