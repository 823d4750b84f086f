//! The build's keys against the table, before anything is written.

use std::collections::{BTreeSet, HashSet};
use std::sync::Mutex;

use super::left_out::LeftOut;
use super::range_check::RangeCheck;
use super::{ClusterState, Load, OnExisting, TableLoad};
use crate::artifact::FileManifest;
use crate::hbase::TableClient;
use crate::job::TableName;
use crate::regions::KeyRange;
use crate::resolve::LiveTable;
use crate::row::FamilyLayout;
use crate::storage::JsonLines;
use crate::stored::{Comparison, TableReader, UnrelatedFiles};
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

/// One table on one cluster. The fields are those of [`RangeCheck`].
pub(super) struct TableToCheck<'a> {
    pub number: usize,
    pub client: &'a TableClient<'a>,
    pub reader: Option<&'a TableReader<'a>>,
    /// Its TTLs decide only what is written.
    pub live: Option<&'a LiveTable>,
    pub kept: Option<&'a BTreeSet<EscapedBytes>>,
    pub unrelated_files: Option<&'a UnrelatedFiles>,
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
        let (built, live) = (&self.manifest.tables[number], state.live[number].as_ref());
        let families = Comparison::new(&self.manifest.job, number).query().families;
        let open = |_| TableReader::open(state.cluster, &built.name, &families, &self.options.reading);
        let reader = live.map(open).transpose()?;
        let (ranges, width) = reader.as_ref().map_or(Ok((vec![KeyRange::ALL], 1)), TableReader::regions)?;
        let cluster_id = state.cluster.id()?;
        let table = TableToCheck {
            number,
            client: &state.cluster.table(&built.name),
            reader: reader.as_ref(),
            live,
            kept: state.checked.first().map(|main| &main.kept).filter(|kept| !kept.is_empty()),
            unrelated_files: self.options.earlier_check.as_ref().and_then(|it| it.unrelated_files(cluster_id, number)),
        };
        let (mut checked, outcome) = self.check_ranges(table, ranges, width, backup);
        if outcome.is_ok() {
            checked.report.files_already_loaded = (built.files().count() - checked.needed.len()) as u64;
        }
        state.checked.push(checked);
        outcome
    }

    /// Gives what it found also if it then failed.
    pub(super) fn check_ranges(
        &self,
        table: TableToCheck,
        ranges: Vec<KeyRange>,
        width: usize,
        backup: &JsonLines,
    ) -> (Checked, Result<()>) {
        let TableToCheck { number, client, reader, live, kept, unrelated_files } = table;
        let (built, job) = (&self.manifest.tables[number], &self.manifest.job);
        let has_ttl = |name: &String| live?.families.get(name)?.settings.ttl;
        let left_out = built.families.iter().map(|_| LeftOut::default()).collect();
        let checked = Mutex::new(Checked { left_out, ..Checked::default() });
        let check = RangeCheck {
            load: self,
            number,
            table: client,
            reader,
            unrelated_files,
            comparison: Comparison::new(job, number),
            layouts: FamilyLayout::of_table(job, number),
            expires: built.families.iter().map(|family| has_ttl(&family.name).is_some()).collect(),
            kept,
            checked: &checked,
            backup,
        };
        let outcome = in_parallel(&ranges, width, |range| check.run(range)).map(drop);
        let mut checked = Checked { ranges, ..std::mem::take(&mut *lock(&checked)) };
        checked.report.read = reader.map(TableReader::source);
        (checked, outcome)
    }

    fn refuse_conflicts(&self, state: &ClusterState) -> Result<()> {
        if self.options.on_existing != OnExisting::Fail {
            return Ok(());
        }
        let mut tables = self.manifest.tables.iter().zip(&state.checked);
        tables.find_map(|(table, it)| conflict_error(&table.name, &state.cluster.name, &it.report)).map_or(Ok(()), Err)
    }
}

/// `None` if there is no conflict.
pub(super) fn conflict_error(table: &TableName, cluster: &str, report: &TableLoad) -> Option<Error> {
    if report.conflicting == 0 {
        return None;
    }
    let deleted = (report.deleted > 0).then(|| format!("deleted in {}", report.deleted));
    let columns = report.conflicts_by_column.iter().map(|(name, rows)| format!("{name} in {rows}"));
    let keys: Vec<String> = report.first_conflicts.iter().map(EscapedBytes::to_string).collect();
    let problem = format!(
        "it holds {} of the build's keys with other values{}, so nothing was loaded\n  \
        differing: {}\n  first keys: {}\n\
        Look at them with `hfilegen get`, then choose --on-existing keep or overwrite",
        report.conflicting,
        if deleted.is_some() { " or a delete marker" } else { "" },
        columns.chain(deleted).collect::<Vec<_>>().join(", "),
        keys.join(" "),
    );
    Some(Error::export(format_args!("{table} on {cluster}"), problem))
}
