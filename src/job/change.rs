//! Whether work that was begun for one job still serves another, so that old and new are never mixed.

use serde_json::{Value, json};

use super::{FamilySpec, Job, JobSpec, Table, Target};
use crate::storage::Storage;
use crate::{Error, Progress, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Change {
    /// A file of the export was added, removed or rewritten.
    Input,
    /// The job gives other cells, or checks them otherwise.
    Rules,
}

impl Change {
    pub fn subject(self) -> &'static str {
        if self == Self::Input { "the export" } else { "the job" }
    }

    /// `problem` goes on from "has changed".
    pub fn error(self, place: impl std::fmt::Display, problem: &str) -> Error {
        let problem = format!("{} has changed {problem}", self.subject());
        if self == Self::Input { Error::export(place, problem) } else { Error::setting(place, problem) }
    }
}

impl Job {
    /// All but the files' layout, and what was read from the export.
    fn rules(&self) -> Value {
        let table = |table: &Table| {
            let families: Vec<_> = table.families.iter().map(|family| (&family.name, &family.cells)).collect();
            json!([table.name, table.role, table.rowkey, families])
        };
        let Self { source, started_at: _, timestamp, tables, on_duplicate, order_by, on_null, .. } = self;
        let checks = json!([self.max_rejects, self.max_cell_size, self.expected]);
        let mut options = source.options.clone();
        // Others only name clusters and folders, or have been filled in.
        let used = json!([options.filter, timestamp, tables.iter().map(table).collect::<Vec<_>>()]).to_string();
        options.vars.retain(|name, _| super::var_names(&used).any(|other| other == *name));
        json!([options, used, on_duplicate, order_by, on_null, checks])
    }
}

impl JobSpec {
    /// How this now differs from `earlier`, regions and file settings aside. It asks no cluster.
    pub(crate) fn change_from(
        &self,
        earlier: &Job,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Option<Change>> {
        let now = Self { started_at: Some(earlier.started_at), ..self.clone() }.resolve_cells(storage, progress)?;
        Ok(if now.source.options.inputs == earlier.source.options.inputs && !now.source.has_files_of(&earlier.source) {
            // Another predicate prunes other partitions.
            Some(if now.source.options.filter == earlier.source.options.filter { Change::Input } else { Change::Rules })
        } else {
            (now.rules() != earlier.rules()).then_some(Change::Rules)
        })
    }

    /// A job with the right cells, whose files are not meant to be loaded.
    pub(crate) fn resolve_cells(mut self, storage: &Storage, progress: &dyn Progress) -> Result<Job> {
        self.table.splits = None;
        self.index.iter_mut().for_each(|index| index.splits = None);
        self.resolve(storage, &Target { takes_puts: true, ..Target::default() }, progress)
    }

    /// What it says of regions and file settings. Unlike a job's, that stays the same when a live region splits.
    pub(crate) fn stated_layout(&self) -> Value {
        let settings = |family: &FamilySpec| {
            let FamilySpec { compression, level, zstd_framing, encoding, bloom, bloom_prefix, block_size, ttl, .. } =
                family;
            json!([compression, level, zstd_framing, encoding, bloom, bloom_prefix, block_size, ttl])
        };
        let splits: Vec<_> =
            [&self.table.splits].into_iter().chain(self.index.iter().map(|index| &index.splits)).collect();
        json!([splits, self.table.max_file_size, self.table.families.values().map(settings).collect::<Vec<_>>()])
    }
}
