//! Whether work that was begun for one job still serves another, so that old and new are never mixed.

use serde_json::{Value, json};

use super::{FamilySpec, Job, JobSpec, Table, Target};
use crate::storage::Storage;
use crate::vars::var_names;
use crate::{Error, Progress, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    /// A file of the export was added, removed or rewritten.
    Input,
    /// The job gives other cells, or expects others. It says in what.
    Rules(&'static str),
}

impl Change {
    pub fn subject(self) -> String {
        match self {
            Self::Input => "the export (its files, their sizes or their times)".into(),
            Self::Rules(what) => format!("the job ({what})"),
        }
    }

    /// `problem` goes on from "has changed".
    pub fn error(self, place: impl std::fmt::Display, problem: &str) -> Error {
        let problem = format!("{} has changed {problem}", self.subject());
        if self == Self::Input { Error::export(place, problem) } else { Error::setting(place, problem) }
    }
}

impl Job {
    /// What decides the cells, but for the export's files, in parts that a user can tell apart.
    fn rules(&self) -> [(&'static str, Value); 7] {
        let each_table = |part: fn(&Table) -> Value| self.tables.iter().map(part).collect::<Value>();
        let (keys, options) = (each_table(|table| json!(table.rowkey)), &self.source.options);
        let cells =
            each_table(|table| table.families.iter().map(|family| json!([family.name, family.cells])).collect());
        // Other variables only name clusters and folders, or have been filled in.
        let used: Vec<String> = var_names(&json!([options.filter, self.timestamp, keys, cells]).to_string()).collect();
        let mut reading = options.clone();
        reading.vars.retain(|name, _| used.contains(name));
        [
            ("its path", json!(options.inputs)),
            ("`where`", json!(options.filter)),
            ("its tables or their keys", json!([each_table(|table| json!([table.name, table.role])), keys])),
            ("its columns", cells),
            ("its timestamp", json!(self.timestamp)),
            (
                "its rules for duplicates, NULLs or large cells",
                json!([self.on_duplicate, self.order_by, self.on_null, self.max_cell_size]),
            ),
            ("its variables, types, zone or calendar", json!(reading)),
        ]
    }
}

impl JobSpec {
    /// How this now differs from `earlier`, its [stated layout](Self::stated_layout) aside. It asks no cluster.
    pub(crate) fn change_from(
        &self,
        earlier: &Job,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Option<Change>> {
        let mut spec = Self { started_at: Some(earlier.started_at), ..self.clone() };
        spec.source.allow_empty |= earlier.expected.may_be_empty;
        let now = spec.resolve_cells(storage, progress)?;
        let differing = now.rules().into_iter().zip(earlier.rules()).position(|(now, then)| now != then);
        let expects_more = now.expected.rows.is_some_and(|rows| Some(rows) != earlier.expected.rows)
            || now.expected.sums.iter().any(|(column, sum)| earlier.expected.sums.get(column) != Some(sum));
        // Another path or predicate explains other files, and other files may explain other columns.
        Ok(match differing {
            None | Some(2..) if !now.source.has_files_of(&earlier.source) => Some(Change::Input),
            Some(at) => Some(Change::Rules(now.rules()[at].0)),
            None => expects_more.then_some(Change::Rules("its expected rows or sums")),
        })
    }

    /// A job with the right cells, whose files are not meant to be loaded.
    pub(crate) fn resolve_cells(mut self, storage: &Storage, progress: &dyn Progress) -> Result<Job> {
        self.table.splits = None;
        self.index.iter_mut().for_each(|index| index.splits = None);
        self.resolve(storage, &Target { takes_puts: true, ..Target::default() }, progress)
    }

    /// What it says that a build depends on, and the cells of a finished one do not: regions, file settings, and what
    /// it puts up with. Unlike a job's regions, that stays the same when a live one splits.
    pub(crate) fn stated_layout(&self) -> Value {
        let settings = |family: &FamilySpec| {
            let FamilySpec { compression, level, zstd_framing, encoding, bloom, bloom_prefix, block_size, ttl, .. } =
                family;
            json!([compression, level, zstd_framing, encoding, bloom, bloom_prefix, block_size, ttl])
        };
        let splits: Vec<_> = self.stated_splits().collect();
        let source = &self.source;
        let limits =
            json!([source.allow_empty, self.table.max_rejects, source.expect_rows.is_some(), source.expect_sum.len()]);
        json!([
            limits,
            splits,
            self.table.max_file_size,
            self.table.families.values().map(settings).collect::<Vec<_>>()
        ])
    }
}
