//! A job for several dates must give each of them the cells that it would get alone.

use super::Target;
use crate::job::{CellValue, Job, JobSpec, OnNull};
use crate::source::Dataset;
use crate::storage::Storage;
use crate::value::ColumnType;
use crate::{Error, Progress, Result};

impl JobSpec {
    /// The export of each of the batch's dates, once each is known to give the same cells within `batch`.
    pub(super) fn check_dates(&self, batch: &Job, storage: &Storage, progress: &dyn Progress) -> Result<Vec<Dataset>> {
        let apart = |problem: String| {
            Error::setting(
                "--batch-days",
                format!(
                    "{problem}. Load one date at a time; if they were loaded together, move their receipt away first"
                ),
            )
        };
        if batch.calls("row_number") {
            return Err(apart("row_number() would count on from one date to the next".into()));
        }
        let mut exports = Vec::new();
        for date in &self.dates {
            let mut spec = Self { dates: vec![date.clone()], ..self.clone() };
            (spec.source.path, spec.source.filter) = (date.path.clone(), date.filter.clone());
            let export = Dataset::scan(spec.scan_options()?, storage, progress)?;
            let alone = spec.job_over(export, &Target { takes_puts: true, ..Target::default() })?;
            if let Some((name, own, widened)) = alone.undeclared_type_change(batch) {
                let problem = format!(
                    "`{name}` is {own} on {} and {widened} in its batch, which gives other keys or cells. \
                    If all dates are to have the wider type, declare it: --type '{name}={widened}'",
                    date.day
                );
                return Err(Error::setting("--type", problem));
            }
            if alone.stored_forms().values().any(|kind| *kind == ColumnType::Instant)
                && alone.source.zone != batch.source.zone
            {
                let problem =
                    format!("the files of {} name another zone than the rest of their batch; state one", date.day);
                return Err(Error::setting("--time-zone", problem));
            }
            if !alone.source.files.is_empty() && !has_cells_of(&alone, batch) {
                return Err(apart(format!(
                    "{} lacks a column of the other dates, which would change its cells",
                    date.day
                )));
            }
            exports.push(alone.source);
        }
        Ok(exports)
    }
}

/// A column that only other dates have is NULL, which makes no cell unless it is in a JSON object or a delete marker.
fn has_cells_of(alone: &Job, batch: &Job) -> bool {
    alone.tables.iter().zip(&batch.tables).all(|(own, all)| {
        let own: std::collections::HashMap<_, _> =
            own.cells().map(|(family, cell)| ((&family.name, &cell.qualifier), cell)).collect();
        all.cells().all(|(family, cell)| match own.get(&(&family.name, &cell.qualifier)) {
            Some(own) => *own == cell,
            None => batch.on_null == OnNull::Skip && matches!(cell.value, CellValue::Column(_)),
        })
    })
}
