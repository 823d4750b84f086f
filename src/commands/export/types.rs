//! Finds the job's columns and their types. A job file does not state them, and the exports may be long gone.

use crate::artifact::{MANIFEST, Manifest};
use crate::job::{Job, JobSpec, choosing_vars};
use crate::resolve::Target;
use crate::run::last_job_for;
use crate::storage::{FsPath, Storage};
use crate::vars::fill_in_var;
use crate::{Error, Progress, Result, Text};

pub struct TypeSources<'a> {
    pub spec: &'a JobSpec,
    /// An export or a build that the user has named.
    pub named: Option<&'a str>,
    /// Where `run` keeps its receipts.
    pub work: Option<&'a FsPath>,
}

/// The job, with nothing that concerns only a load.
fn job_over(spec: &JobSpec, storage: &Storage, progress: &dyn Progress) -> Result<(Job, String)> {
    let mut spec = spec.clone();
    (spec.source.expect_rows, spec.source.expect_sum, spec.source.allow_empty) = Default::default();
    (spec.table.timestamp, spec.table.splits, spec.table.allow_lossy_key) = (Some(Text("now".into())), None, true);
    spec.index.iter_mut().for_each(|index| index.splits = None);
    let job = spec.resolve(storage, &Target { takes_puts: true, ..Target::default() }, progress)?;
    let inputs = job.source.options.inputs.join(", ");
    Ok((job, inputs))
}

/// An export that is gone, empty or being written tells no types.
fn if_there(found: Result<(Job, String)>) -> Result<Option<(Job, String)>> {
    match found {
        Err(Error::NoSuchInput { .. } | Error::Export { .. }) => Ok(None),
        other => other.map(Some),
    }
}

impl TypeSources<'_> {
    /// The job, and where its types are from.
    pub fn find(&self, storage: &Storage, progress: &dyn Progress) -> Result<(Job, String)> {
        let (mut spec, names) = (self.spec.clone(), choosing_vars(self.spec));
        if let Some(named) = self.named {
            let path = storage.path(named)?;
            if path.join(MANIFEST).entry()?.is_some() {
                return Ok((Manifest::read(&path)?.job, path.to_string()));
            }
            (spec.source.path, spec.source.filter) = (vec![named.into()], None);
            return job_over(&spec, storage, progress);
        }
        let has_path = !spec.source.path.is_empty();
        if has_path
            && names.iter().all(|name| spec.vars.contains_key(name))
            && let Some(found) = if_there(job_over(&spec, storage, progress))?
        {
            return Ok(found);
        }
        let table = &spec.table_names()?[0];
        if let Some((job, receipt)) = self.work.map_or(Ok(None), |work| last_job_for(table, work))? {
            return Ok((job, receipt.to_string()));
        }
        // The exports of all dates that are left.
        for path in &mut spec.source.path {
            names.iter().for_each(|name| *path = fill_in_var(path, name, "*"));
        }
        (spec.source.filter, spec.source.allow_missing_columns) = (None, true);
        let found = if has_path && !names.is_empty() { if_there(job_over(&spec, storage, progress))? } else { None };
        found.ok_or_else(|| {
            let problem = "the columns' types are not known, since the job has neither an export nor a receipt. \
                Give --types-from with a build or any file of that schema, or --work with the receipts of `run`";
            Error::setting("--job", problem)
        })
    }
}
