//! Whether a receipt is of a given job, and of its export as that is now.

use super::{Dates, Day, Receipt, Span};
use crate::job::{JobSpec, choosing_vars};
use crate::resolve::Change;
use crate::storage::Storage;
use crate::{Error, Progress, Result};

impl Receipt {
    /// Whether no variable that chose its rows has another value in `spec`.
    pub(super) fn has_vars_of(&self, spec: &JobSpec) -> bool {
        self.vars.iter().all(|(name, value)| spec.vars.get(name).is_none_or(|wanted| wanted == value))
    }

    /// The variables that choose `spec`'s rows and did not choose the receipt's: for a run of that job,
    /// only the date's.
    pub(super) fn other_vars_of(&self, spec: &JobSpec) -> Vec<String> {
        choosing_vars(spec).into_iter().filter(|name| !self.vars.contains_key(name)).collect()
    }

    /// A date as its export spells it.
    pub(super) fn spelled(&self, date: jiff::civil::Date) -> Day {
        let in_vars = || self.job.source.options.vars.values().find_map(|value| value.parse().ok());
        let known =
            self.job.dates.first().copied().or(self.dates.first().and_then(|totals| totals.date)).or_else(in_vars);
        known.map_or(Day::from(date), |day| day.on(date))
    }

    /// How `spec`, on the receipt's dates, differs from the job that was run. What it leaves open is taken from that.
    pub(super) fn change_in(&self, spec: &JobSpec, span: Option<Span>, storage: &Storage) -> Result<Option<Change>> {
        let (mut spec, options) = (spec.clone(), &self.job.source.options);
        for (name, value) in &options.vars {
            spec.vars.entry(name.clone()).or_insert(value.clone());
        }
        if let Some((span, var)) = span.zip(self.other_vars_of(&spec).pop()) {
            spec = Dates { var, from: self.spelled(span.first), span }.spec_over(&spec, span);
        }
        if spec.source.path.is_empty() {
            spec.source.path = options.inputs.clone();
        }
        spec.table.rowkey.get_or_insert(self.job.tables[0].rowkey.clone());
        spec.rule_change_from(&self.job, storage)
    }

    /// Whether the export has been deleted since it was loaded: all of it, or a batch's oldest dates.
    pub(super) fn was_export_dropped(
        &self,
        span: Option<Span>,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<bool> {
        let is_batch = span.is_some_and(|span| span.first < span.last);
        self.job.source.was_dropped(is_batch, self.job.started_at, storage, progress)
    }

    /// By the names, sizes and times of its files.
    pub(super) fn has_export_changed(
        &self,
        span: Option<Span>,
        storage: &Storage,
        progress: &dyn Progress,
    ) -> Result<bool> {
        match self.job.source.has_same_listing(storage, progress) {
            Ok(true) => return Ok(false),
            Err(Error::NoSuchInput { .. }) if self.job.source.files.is_empty() => return Ok(false),
            Ok(false) | Err(Error::NoSuchInput { .. }) => {}
            Err(other) => return Err(other),
        }
        match self.was_export_dropped(span, storage, progress) {
            // Such as a writer at work.
            Err(error) if error.fault() != crate::Fault::Environment => Ok(true),
            dropped => dropped.map(|dropped| !dropped),
        }
    }
}
