//! Whether work that was begun for one job still serves another, so that old and new are never mixed.

use super::Target;
use crate::job::{AllowEmpty, DefaultTimestamp, Job, JobSpec};
use crate::source::Dataset;
use crate::storage::Storage;
use crate::value::ColumnType;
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
    pub fn error(self, subject: impl std::fmt::Display, problem: &str) -> Error {
        let problem = format!("{} has changed {problem}", self.subject());
        if self == Self::Input { Error::export(subject, problem) } else { Error::setting(subject, problem) }
    }
}

impl JobSpec {
    /// How this job and its export now differ from `earlier`, the [file layout](Self::file_layout) aside.
    /// It asks no cluster.
    pub(crate) fn change_from(
        &self,
        earlier: &Job,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<Option<Change>> {
        let mut spec = self.continuing(earlier);
        if earlier.expected.may_be_empty {
            spec.source.allow_empty = AllowEmpty::Yes;
        }
        let now = spec.resolve_cells(storage, progress)?;
        // Another path or predicate explains other files, and other files may explain other columns.
        if now.cell_rules().has_source_of(&earlier.cell_rules()) && !now.source.has_files_of(&earlier.source) {
            return Ok(Some(Change::Input));
        }
        Ok(rule_change(&now, earlier))
    }

    /// How this would differ from `earlier` on that job's own export, which need not be there any more.
    pub(crate) fn rule_change_from(&self, earlier: &Job, storage: &Storage) -> Result<Option<Change>> {
        let mut source: Dataset = earlier.source.clone();
        source.options = self.scan_options()?;
        source.options.inputs = storage.urls(&source.options.inputs)?;
        source.options.types = self.declared_types();
        for column in &mut source.columns {
            // What type the files have is not known where a declaration replaced it.
            let undeclared =
                if earlier.source.options.types.contains_key(&column.name) { ColumnType::Void } else { column.kind };
            column.kind = source.options.types.get(&column.name).map_or(undeclared, |kind| kind.as_read());
        }
        // A check ignores timestamps, so a job that states none is the same whatever the run was given.
        let default_timestamp = DefaultTimestamp::Kept { timestamp: earlier.timestamp.clone(), is_default: true };
        Ok(
            match (Self { default_timestamp, ..self.continuing(earlier) })
                .job_over(source, &Target { takes_puts: true, ..Target::default() })
            {
                Ok(now) => rule_change(&now, earlier),
                Err(_) => Some(Change::Rules("its keys, columns or variables")),
            },
        )
    }

    /// A job with the right values, whose timestamps are unchecked and whose files are not meant to be loaded.
    pub(crate) fn resolve_cells(&self, storage: &Storage, progress: &dyn Progress) -> Result<Job> {
        self.job_over(self.scan(storage, progress)?, &Target { takes_puts: true, ..Target::default() })
    }
}

fn rule_change(now: &Job, earlier: &Job) -> Option<Change> {
    let expects_more = now.expected.rows.is_some_and(|rows| Some(rows) != earlier.expected.rows)
        || now.expected.sums.iter().any(|(column, sum)| earlier.expected.sums.get(column) != Some(sum));
    let difference = now.cell_rules().difference_from(&earlier.cell_rules());
    difference.or(expects_more.then_some("its expected rows or sums")).map(Change::Rules)
}
