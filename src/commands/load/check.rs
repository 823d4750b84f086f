//! The build's keys against the table, before anything is written.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use super::left_out::LeftOut;
use super::range_check::RangeCheck;
use super::{ClusterState, Load, OnExisting, TableLoad};
use crate::artifact::FileManifest;
use crate::regions::KeyRange;

use crate::row::FamilyLayout;
use crate::storage::JsonLines;
use crate::stored::{Comparison, TableReader};
use crate::{Error, EscapedBytes, Result, Unit, in_parallel, lock};

/// What is to be done for one table.
#[derive(Default)]
pub(super) struct Checked {
    pub report: TableLoad,
    /// The names of the files that have a row to write.
    pub needed: HashSet<String>,
    /// The names of those that have a row not to write.
    pub with_rows_left_out: HashSet<String>,
    /// For each family.
    pub left_out: Vec<LeftOut>,
    /// The ranges in which the table was checked.
    pub ranges: Vec<KeyRange>,
    /// The keys at which the table differs, and will go on to.
    pub kept: BTreeSet<EscapedBytes>,
    /// Those at which it differs, and is to be overwritten.
    pub overwritten: BTreeSet<EscapedBytes>,
    /// Whether overwriting them takes a higher timestamp than the job's.
    pub restamps: bool,
}

impl Checked {
    pub fn has_rows_to_leave_out(&self, file: &FileManifest) -> bool {
        self.with_rows_left_out.contains(&file.name)
    }
}

impl Load<'_> {
    pub(super) fn check_rows(&self, state: &mut ClusterState, backup: &JsonLines) -> Result<()> {
        let total = self.manifest.tables.iter().map(|table| table.rows.written).sum();
        self.progress.begin(&format!("checking {}", state.cluster.name), total, Unit::Rows);
        state.checked.clear();
        let outcome = (0..self.manifest.tables.len()).try_for_each(|number| self.check_table(state, number, backup));
        // A conflict stops all clusters, even if this one failed after showing it.
        self.refuse_conflicts(state).and(outcome)
    }

    fn check_table(&self, state: &mut ClusterState, number: usize, backup: &JsonLines) -> Result<()> {
        let (built, job) = (&self.manifest.tables[number], &self.manifest.job);
        let (table, live, comparison) =
            (state.cluster.table(&built.name), &state.live[number], Comparison::new(job, number));
        let open =
            |_| TableReader::open(state.cluster, &built.name, &comparison.query().families, &self.options.reading);
        let reader = live.as_ref().map(open).transpose()?;
        let (ranges, width) = reader.as_ref().map_or(Ok((vec![KeyRange::ALL], 1)), TableReader::regions)?;
        let has_ttl = |name: &String| live.as_ref()?.families.get(name)?.settings.ttl;
        let left_out = built.families.iter().map(|_| LeftOut::default()).collect();
        let checked = Mutex::new(Checked { left_out, ..Checked::default() });
        let kept = state.checked.first().map(|main| &main.kept);
        let check = RangeCheck {
            load: self,
            number,
            table: &table,
            reader: reader.as_ref(),
            comparison,
            layouts: FamilyLayout::of_table(job, number),
            expires: built.families.iter().map(|family| has_ttl(&family.name).is_some()).collect(),
            kept: kept.filter(|kept| !kept.is_empty()),
            checked: &checked,
            backup,
        };
        let outcome = in_parallel(&ranges, width, |range| check.run(range)).map(drop);
        let mut checked = Checked { ranges, ..std::mem::take(&mut *lock(&checked)) };
        checked.report.read = reader.as_ref().map(TableReader::source);
        if outcome.is_ok() {
            checked.report.files_already_loaded = (built.files().count() - checked.needed.len()) as u64;
        }
        state.checked.push(checked);
        outcome
    }

    fn refuse_conflicts(&self, state: &ClusterState) -> Result<()> {
        let conflicting =
            self.manifest.tables.iter().zip(&state.checked).find(|(_, checked)| checked.report.conflicting > 0);
        let Some((table, Checked { report, .. })) =
            conflicting.filter(|_| self.options.on_existing == OnExisting::Fail)
        else {
            return Ok(());
        };
        let deleted = (report.deleted > 0).then(|| format!("deleted in {}", report.deleted));
        let columns = report.conflicts_by_column.iter().map(|(name, rows)| format!("{name} in {rows}"));
        let keys: Vec<String> = report.first_conflicts.iter().map(EscapedBytes::to_string).collect();
        let problem = format!(
            "it holds {} of the build's keys with other values{}, so nothing was loaded\n  differing: {}\n  first keys: {}\n\
            Look at them with `hfilegen get`, then choose --on-existing keep or overwrite",
            report.conflicting,
            if deleted.is_some() { " or a delete marker" } else { "" },
            columns.chain(deleted).collect::<Vec<_>>().join(", "),
            keys.join(" "),
        );
        Err(Error::export(format_args!("{} on {}", table.name, state.cluster.name), problem))
    }
}
